"""Who said what at a run's gates, checked again from the run's own tree."""

from typing import Literal

from msgspec import Struct

from sfg.gitstore.records import Gate
from sfg.gitstore.store import Store, Stored


class Signoff(Struct, frozen=True, kw_only=True):
    gate: str
    answer: str
    by: str | None
    proof: Literal["signature", "forge", "request", "none"]
    problem: str | None = None
    """Why it no longer holds."""


def signoffs(store: Store, stored: Stored) -> list[Signoff]:
    """One for each person's word at each answered gate."""
    return [_signoff(gate) for gate in stored.state.gates.values() if gate.state == "answered"]


def _signoff(gate: Gate) -> Signoff:
    return Signoff(
        gate=gate.id,
        answer=(gate.answer and gate.answer.choice) or "text",
        by=gate.decided.author if gate.decided else None,
        proof="request" if gate.authority else "forge" if gate.verified else "none",
    )
