"""What an eval tries, whether an agent or a stage."""

from typing import Any, NamedTuple, Protocol

import msgspec

from sfg.catalog.datasets import Case
from sfg.gitstore.records import Usage


class Tried(NamedTuple):
    output: dict[str, Any]
    """What the graders read."""
    problem: str | None
    seconds: float
    usage: Usage
    overhead: Usage


class Subject(Protocol):
    """Each thread has its own."""

    def attempt(self, case: Case) -> Tried:
        """Raises `StoppedError` if it was cut short, and `SfgError` if no case could work."""

    def close(self) -> None: ...


def usage_json(usage: Usage) -> dict[str, Any]:
    return msgspec.structs.asdict(usage) | {"cost_usd": usage.cost_usd}
