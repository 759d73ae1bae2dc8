"""What the index holds. Like a run's records, these are plain values."""

from datetime import datetime
from typing import Literal

from msgspec import Struct

from sfg.gitstore.records import FORMAT, RunRecord, Usage

Loss = Literal["logs", "expired", "purged"]
"""What a run has lost, the least first."""
GONE = "0" * 40
"""Stored as an erased run's tip. With none, an older sfg would push its copy of the run back."""


class Folded(Struct, frozen=True, kw_only=True):
    """What the index keeps of a run that has no ref."""

    format: int = FORMAT
    run: RunRecord
    tip: str | None = None
    """Its last commit. None for a run that is erased, or only in the clone that made it."""
    logs: str | None = None
    month: str | None = None
    """The archive that has those commits."""


class IndexHeader(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    shared: bool = False
    """Whether this is a remote's index, and so names no local run."""
    rewrites: int = 0
    """How often its history has been cut off, to be rid of an erased run's record."""
    purged_spending: dict[str, Usage] = {}
    """By UTC date, of the last day with a purge: the daily budget counts only runs with a ref."""


class Mark(Struct, frozen=True, kw_only=True):
    """Tells every clone to drop a run's content, and by what to know it."""

    format: int = FORMAT
    run: str
    loss: Loss
    at: datetime
    first: str | None = None
    """The run's first commit, which tells it from a local run of the same id."""
    logs: tuple[str, ...] = ()
    """The first commits of its logs, which do not name their run."""
    ended_at: datetime
    """The logs of a later retry stay."""

    @property
    def is_whole(self) -> bool:
        return self.loss != "logs"

    def covers(self, moment: datetime) -> bool:
        return moment.timestamp() <= self.ended_at.timestamp()
