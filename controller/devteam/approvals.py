"""Counting approvals. They come from each reviewer's own gate, and nobody can claim one. Pure."""

from sfg.catalog.text import count, listing
from sfg.controller.devteam.gate import Gate, blockers_in, merged
from sfg.controller.devteam.given import Given
from sfg.controller.devteam.shell import Shell
from sfg.gitstore.records import Blocker

_REVIEW = "peer-review"


def approvals(given: Given, _: Shell) -> Gate:
    gate, needed = merged(_REVIEW, given.legs, given.parents), given.settings.track.approvals
    areas = list(given.payload("pre-review").get("changed", ()))
    against = {area: _saying(given, "changes_requested", area) for area in areas}
    approving = {
        area: [
            name
            for name in _saying(given, "approved", area)
            if name not in against[area] and not _objects_to_no_area(given, name)
        ]
        for area in areas
    }
    gate.summary = f"{listing(areas)}: approved, each with {count(needed, 'approval')} or more."
    gate.fields |= {
        "required_approvals": needed,
        "approvals": approving,
        "changes_requested": {area: names for area, names in against.items() if names},
    }
    if gate.waits_for_person:
        return gate  # Asking again until the answer changes would get round them.
    for area in areas:
        if against[area]:
            gate.fields["failure_reason"] = "CHANGES_REQUESTED"
            _request_changes(given, gate, area, against[area])
        elif len(approving[area]) < needed:
            gate.fields.setdefault("failure_reason", "INSUFFICIENT_APPROVALS")
            text = f"{area} has {len(approving[area])} of {needed} approvals. "
            text += f"Give your verdict, naming no areas but {listing(areas, 50)}."
            silent = [name for name in _eligible(given, area) if name not in approving[area]]
            gate.blockers += _for_reviewers(given, silent, text) or [
                Blocker(text=text, stage=_REVIEW)
            ]
    return gate


def _eligible(given: Given, area: str) -> list[str]:
    return [n for n, leg in given.legs.items() if given.settings.may_review(leg.workstream, area)]


def _saying(given: Given, verdict: str, area: str) -> list[str]:
    return [n for n in _eligible(given, area) if area in given.parents[n].payload.get(verdict, ())]


def _objects_to_no_area(given: Given, reviewer: str) -> bool:
    """Such an objection may be to anything, so none of that reviewer's approvals count."""
    named = given.parents[reviewer].payload.get("changes_requested", ())
    return any(name not in given.settings.areas for name in named)


def _for_reviewers(given: Given, names: list[str], text: str) -> list[Blocker]:
    reviewers = dict.fromkeys(given.legs[name].workstream for name in names)
    return [Blocker(text=text, stage=_REVIEW, workstream=reviewer) for reviewer in reviewers]


def _request_changes(given: Given, gate: Gate, area: str, objectors: list[str]) -> None:
    for envelope in (given.parents[name] for name in objectors):
        if not any(b.file or b.workstream for b in blockers_in(envelope.payload)):
            gate.blockers.append(Blocker(text=envelope.summary, workstream=area))
    was_rejected = any(area in earlier.get("changes_requested", ()) for earlier in given.sent_back)
    if was_rejected and not given.own_rulings:
        gate.questions.append(f"{area} is rejected a second time. Which of the blockers stand?")
        gate.blockers += _for_reviewers(given, objectors, f"Review {area} again, by the ruling.")
