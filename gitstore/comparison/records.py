"""What a comparison of two runs holds. These are plain values, and its JSON."""

from typing import Literal

from msgspec import Struct

from sfg.gitstore.records import Source


class Side(Struct, frozen=True, kw_only=True):
    """A stage, or the whole run, as it went in one of the two."""

    state: str
    reason: str | None
    seconds: float | None
    """Without waits for people. None until an attempt has ended."""
    cost_usd: float | None
    tokens: int
    commit: str | None
    """The code that it left."""


class StageSide(Side, frozen=True, kw_only=True):
    host: str | None
    model: str | None
    attempts: int
    source: Source | None


class RunSide(Side, frozen=True, kw_only=True):
    id: str
    pipeline: str | None
    base: str | None
    fork: dict[str, str] | None


class Difference(Struct, frozen=True, kw_only=True):
    aspect: str
    path: str | None = None
    """Of a file of the code, or an artifact."""
    added: int = 0
    removed: int = 0
    patch: str = ""
    """Unified hunks, from the first run's text to the second's."""
    lines_left_out: int = 0
    files_left_out: int = 0
    """On an entry of its own, after the files that there was room for."""
    only_in: Literal["a", "b"] | None = None
    remark: str | None = None


class StagePair(Struct, frozen=True, kw_only=True):
    id: str
    a: StageSide | None
    b: StageSide | None
    differs: list[str]
    """The facts and the aspects. Time and cost always differ, and are not among them."""
    differences: list[Difference] = []


class Comparison(Struct, frozen=True, kw_only=True):
    a: RunSide
    b: RunSide
    differs: list[str]
    differences: list[Difference]
    """In the task and in the result."""
    stages: list[StagePair]
    notices: list[str]
    """What could not be compared."""
