"""Records as JSON files, keeping whatever a newer sfg put there."""

import re
from datetime import datetime
from typing import Any, TypeVar

import msgspec

from sfg.catalog.errors import SfgError
from sfg.gitstore.objects import ObjectError, Objects
from sfg.gitstore.records import FORMAT

T = TypeVar("T")
# A time with no zone, or at an end of the calendar. Most records need no closer look than this.
_ODD_TIME = re.compile(rb'-\d\d-\d\d.(?:[\d:.]+"|(?<=(?:000|999).{8}))')


class UnreadableRecordError(SfgError):
    """Stored state that is damaged, or of a newer format. It is reported and left alone."""


def encode(value: object) -> bytes:
    return msgspec.json.format(msgspec.json.encode(value), indent=2) + b"\n"


def decode(content: bytes, kind: type[T], name: str) -> T:
    try:
        raw = msgspec.json.decode(content)
        stored = raw.get("format", FORMAT) if isinstance(raw, dict) else FORMAT
        if isinstance(stored, int) and stored > FORMAT:
            raise UnreadableRecordError(
                f"{name} has format {stored}, and this sfg reads up to {FORMAT}. Upgrade sfg."
            )
        record = msgspec.convert(raw, kind)
        if _ODD_TIME.search(content):
            _check_times(msgspec.to_builtins(record, builtin_types=[datetime]))
        return record
    except (msgspec.MsgspecError, RecursionError, UnicodeDecodeError) as error:
        raise UnreadableRecordError(f"{name} is damaged: {error}.") from None


def _check_times(value: object) -> None:
    """Refuse those that could not be compared with another, or added to."""
    if isinstance(value, datetime) and (value.tzinfo is None or not 10 <= value.year < 9990):
        raise msgspec.ValidationError(f"sfg writes no such time as {value.isoformat()}")
    if isinstance(value, dict | list | tuple):
        for item in value.values() if isinstance(value, dict) else value:
            _check_times(item)


def read_record(objects: Objects, tip: str, path: str, kind: type[T], owner: str) -> T:
    try:
        content = objects.file(tip, path)
    except ObjectError as error:
        raise UnreadableRecordError(f"{owner} cannot be read. {error}") from None
    if content is None:
        raise UnreadableRecordError(f"{owner} is damaged: it has no {path}.")
    return decode(content, kind, f"{owner}:{path}")


def encode_over(previous: bytes | None, value: object) -> bytes:
    """The record, with the fields of the file that it replaces that this version does not know."""
    if previous is None:
        return encode(value)
    stored = msgspec.json.decode(previous)
    understood = msgspec.json.decode(msgspec.json.encode(msgspec.convert(stored, type(value))))
    if stored == understood:
        return encode(value)
    return encode(_carry(stored, understood, msgspec.to_builtins(value)))


def _carry(stored: Any, understood: Any, new: Any) -> Any:
    if isinstance(stored, dict) and isinstance(understood, dict) and isinstance(new, dict):
        unknown = {key: item for key, item in stored.items() if key not in understood | new}
        return {k: _carry(stored.get(k), understood.get(k), v) for k, v in new.items()} | unknown
    if isinstance(stored, list) and isinstance(new, list | tuple):
        return [*map(_carry, stored, understood or (), new), *new[len(understood or ()) :]]
    return new
