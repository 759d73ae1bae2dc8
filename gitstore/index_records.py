"""What the index holds. Like a run's records, these are plain values."""

from msgspec import Struct

from sfg.gitstore.records import FORMAT, RunRecord


class Folded(Struct, frozen=True, kw_only=True):
    """What the index keeps of a run that has no ref."""

    format: int = FORMAT
    run: RunRecord
    tip: str | None = None
    """Its last commit. None for a run that is only in the clone that made it."""
    logs: str | None = None
    month: str | None = None
    """The archive that has those commits."""


class IndexHeader(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    shared: bool = False
    """Whether this is a remote's index, and so names no local run."""
