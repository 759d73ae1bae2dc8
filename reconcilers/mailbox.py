"""How far a mailbox has been read, and where to go on once its server has numbered it anew."""

from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct
from msgspec.structs import replace

REMEMBERED = 20


class Sighting(NamedTuple):
    """A message in the mailbox."""

    uid: int
    arrived: int
    """By the server's clock, in seconds since 1970."""
    mark: str
    """A digest of its headers, by which it is known under any number."""


class Watermark(Struct, frozen=True, kw_only=True):
    validity: int
    uid: int = 0
    owed: tuple[int, ...] = ()
    """Those up to `uid` that have yet to be read."""
    arrived: int = 0
    recent: tuple[str, ...] = ()
    """The marks of the last messages read."""


def past(before: Watermark, read: Sequence[Sighting], now: int) -> Watermark:
    return replace(
        before,
        uid=max([before.uid, *(message.uid for message in read)]),
        # A date in the future would make all real mail look old.
        arrived=max([before.arrived, *(m.arrived for m in read if m.arrived <= now)]),
        recent=(*before.recent, *(message.mark for message in read))[-REMEMBERED:],
    )


def renumbered(before: Watermark, validity: int, top: int, late: Sequence[Sighting]) -> Watermark:
    """`late` has at least the messages that arrived since `before.arrived`.

    A rebuild may shuffle the order and a migration may reset the dates, so either tells new mail.
    """
    known = [message for message in late if message.mark in before.recent]
    last_known = max((message.uid for message in known), default=0)
    dates_hold = all(message.arrived <= before.arrived for message in known)
    new = [
        message.uid
        for message in late
        if message.mark not in before.recent
        and message.arrived >= before.arrived
        and (message.uid > last_known or (dates_hold and message.arrived > before.arrived))
    ]
    return replace(before, validity=validity, uid=top, owed=tuple(sorted(new)))
