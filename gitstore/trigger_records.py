"""What is written down of a trigger. Plain values, as in `records`."""

from datetime import datetime
from typing import Any

from msgspec import Struct

from sfg.gitstore.records import FORMAT

Cursor = dict[str, Any]
"""How far a source has been read, as JSON that only the source understands."""


class Appointment(Struct, frozen=True, kw_only=True):
    """When a schedule is next due."""

    format: int = FORMAT
    cron: str
    timezone: str
    at: datetime


class Firing(Struct, frozen=True, kw_only=True):
    run: str
    at: datetime


class Problem(Struct, frozen=True, kw_only=True):
    message: str
    since: datetime


class TriggerRecord(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    appointment: Appointment | None = None
    feed: str | None = None
    """What the cursor is of. With another repository or mailbox, it begins anew."""
    cursor: Cursor | None = None
    last: Firing | None = None
    problem: Problem | None = None
