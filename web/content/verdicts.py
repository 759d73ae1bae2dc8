"""The verdict in a payload, where there is more to say of it than that the work passed."""

from typing import Literal

import msgspec

from sfg.gitstore.records import Blocker, Envelope, as_blockers


class Verdict(msgspec.Struct):
    status: Literal["PASS", "WARN", "FAIL", "ESCALATE"]
    listed: list[str | Blocker] = msgspec.field(default_factory=list, name="blockers")
    warnings: list[str] = []
    veto: bool = False
    decision_needed: str = ""

    @property
    def blockers(self) -> list[Blocker]:
        return as_blockers(self.listed)


def verdict_of(envelope: Envelope | None) -> Verdict | None:
    """By the payload's shape, since a workstream's is judged only in the stage after it."""
    try:
        verdict = msgspec.convert(envelope and envelope.payload, Verdict)
    except msgspec.ValidationError:
        return None
    return verdict if verdict.status != "PASS" or verdict.warnings or verdict.veto else None
