"""A gate as the pack's commands give one, and the merge of several workstreams' gates. Pure."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import msgspec
from msgspec.structs import replace

from sfg.catalog.text import one_line
from sfg.controller.devteam.given import Leg
from sfg.gitstore.records import Blocker, Envelope, as_blockers

_STATUSES = ("PASS", "WARN", "FAIL", "ESCALATE")


@dataclass
class Gate:
    """Its status follows from what it holds, so the two cannot disagree."""

    summary: str
    fields: dict[str, Any] = field(default_factory=dict)
    blockers: list[Blocker] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    questions: list[str] = field(default_factory=list)
    options: list[str] = field(default_factory=list)

    @property
    def status(self) -> str:
        if self.questions:
            return "ESCALATE"
        return "FAIL" if self.blockers else "WARN" if self.warnings else "PASS"

    @property
    def waits_for_person(self) -> bool:
        return bool(self.blockers) and all(blocker.needs_person for blocker in self.blockers)

    def halt(self, text: str) -> None:
        self.blockers.append(Blocker(text=text, needs_person=True))

    def as_envelope(self) -> dict[str, Any]:
        payload = {"status": self.status, "blockers": self.blockers, "warnings": self.warnings}
        if self.questions:
            payload |= {"decision_needed": " ".join(self.questions), "options": self.options}
        trouble = [*self.questions, *(blocker.text for blocker in self.blockers)]
        warned = f" WARN: {one_line(self.warnings[0], 300)}" if self.warnings else ""
        summary = (
            f"{self.status}: {one_line(trouble[0], 300)}" if trouble else self.summary + warned
        )
        return {"summary": summary, "payload": payload | self.fields}


def blockers_in(payload: dict[str, Any]) -> list[Blocker]:
    return as_blockers(msgspec.convert(payload.get("blockers", ()), list[str | Blocker]))


def merged(stage: str, legs: Mapping[str, Leg], envelopes: Mapping[str, Envelope]) -> Gate:
    """The worst of that stage's legs. Whatever is not a well-formed gate counts as a FAIL."""
    gate = Gate("", {"workstreams": []})
    for name, leg in legs.items():
        payload, summary = envelopes[name].payload, envelopes[name].summary
        status = payload.get("status")
        own = partial(Blocker, stage=stage, workstream=leg.workstream)
        listed = blockers_in(payload)
        # What waits for a person names who raised it, since a retry must ask that leg again.
        gate.blockers += (
            own(text=b.text, file=b.file, needs_person=True)
            if b.needs_person
            else replace(b, stage=None)
            for b in listed
        )
        if status in ("PASS", "WARN") and (listed or payload.get("veto")):
            status = "FAIL"
        gate.warnings += (f"{leg.workstream}: {text}" for text in payload.get("warnings", ()))
        if payload.get("veto"):
            gate.fields["veto"] = True
            if not listed:
                gate.blockers.append(own(text=f"{name} vetoes it: {summary}", needs_person=True))
        if status == "ESCALATE":
            why, asked = payload.get("escalation_reason", ""), payload.get("decision_needed")
            gate.questions.append(f"{leg.workstream} asks: {why} {asked or summary}")
            gate.options += payload.get("options", ())
            gate.blockers.append(own(text="Go on, by the ruling on your question."))
        elif status not in _STATUSES or (status == "FAIL" and not (listed or payload.get("veto"))):
            status = "FAIL"
            gate.blockers.append(own(text=f"{name} did not pass: {summary}"))
        elif status == "WARN" and not payload.get("warnings"):
            gate.warnings.append(f"{leg.workstream}: {summary}")
        row = {"workstream": leg.workstream, "host": leg.host, "status": status}
        gate.fields["workstreams"].append(row)
    return gate
