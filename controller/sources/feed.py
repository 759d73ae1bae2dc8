"""What a source of events is: one repository or one mailbox, read for all of its triggers."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, Protocol, TypeVar

import msgspec

from sfg.catalog.errors import SfgError
from sfg.catalog.trigger import TriggerFile
from sfg.gitstore.trigger_records import Cursor

LONGEST_TEXT = 65_536
"""In characters, of a body in an event."""
T = TypeVar("T")


class Event(NamedTuple):
    key: str
    """The same for this event on any machine and at any time, and for no other event."""
    data: dict[str, Any]
    """What `match` is compared with, and what the stages are given."""
    label: str = ""
    """For people, in the run's id: `12` for an issue's number."""
    sender: str | None = None
    supplies: Mapping[str, Any] = {}
    """Fields of the request, such as `issue`. The trigger's own win."""


class Reading(NamedTuple):
    trigger: TriggerFile
    cursor: Cursor | None
    """None the first time: then only the cursor is set, and nothing fires."""


class Batch(NamedTuple):
    events: Sequence[Event]
    """Oldest first. Those that do not fit `match` may be among them."""
    cursor: Cursor
    """Stored once each event has its run. If nothing has happened, it equals the one before."""


class Feed(Protocol):
    """For one thread. After an `SfgError` it is asked again, later and later."""

    def read(self, readings: Sequence[Reading]) -> list[Batch]:
        """One for each, in order. The same cursors give the same events again."""

    def wait(self) -> None:
        """Until there may be news, or until the feed's `stop` is set."""

    def close(self) -> None: ...


def read_cursor(cursor: Cursor, kind: type[T]) -> T:
    try:
        return msgspec.convert(cursor, kind, str_keys=True)
    except msgspec.ValidationError as error:
        raise SfgError(
            f"A trigger's cursor is damaged: {error}. Disable the trigger, and enable it again."
        ) from None
