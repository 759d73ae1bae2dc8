"""What is written down of notifications. Plain values, as in `records`."""

from datetime import datetime

from msgspec import Struct

from sfg.gitstore.records import FORMAT


class Announcement(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing, for one receiver. It is written before the sending, and stands for it."""

    at: datetime
    tries: int = 1
    again_at: datetime | None = None
    """Set only where it has surely not arrived, and may be tried again."""
    problem: str | None = None


class Announced(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    entries: dict[str, Announcement] = {}
