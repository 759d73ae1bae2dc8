"""Long things, a page at a time."""

import re
from collections.abc import Sequence
from typing import Generic, NamedTuple, TypeVar

from sfg.catalog.errors import NotFoundError
from sfg.catalog.limits import KIB
from sfg.catalog.text import printable

LINES = 1_000
LONGEST_LINE = 2_000
_PAGE_OF_TEXT = re.compile(rb"(?:[^\n]*\n){1,%d}" % LINES)
_REST_OF_CHARACTER = re.compile(rb"[\x80-\xbf]{1,3}")
_MOST_BYTES = 128 * KIB
T = TypeVar("T")


class Page(NamedTuple, Generic[T]):
    items: Sequence[T]
    number: int
    last: int
    offset: int = 0
    """How many items come before."""


def check(number: int, last: int) -> None:
    if number > last:
        raise NotFoundError(f"There is no page {number}. The last is {last}.")


def page_of(items: Sequence[T], number: int, size: int) -> Page[T]:
    check(number, last := max(-(-len(items) // size), 1))
    return Page(items[(start := (number - 1) * size) : start + size], number, last, start)


def page_of_text(content: bytes, number: int | None) -> Page[str]:
    """Printable lines, of that page or else the last. A line longer than a page is broken."""
    starts = [0]
    while (end := _end_of_page(content, starts[-1])) < len(content):
        starts.append(end)
    check(number := number or len(starts), len(starts))
    start = starts[number - 1]
    text = content[start : _end_of_page(content, start)].decode(errors="replace")
    lines = printable(text).removesuffix("\n").split("\n") if text else []
    return Page(lines, number, len(starts), content.count(b"\n", 0, start))


def _end_of_page(content: bytes, start: int) -> int:
    limit = start + _MOST_BYTES
    if len(content) <= limit and content.count(b"\n", start) < LINES:
        return len(content)
    found = _PAGE_OF_TEXT.match(content, start, limit) or _REST_OF_CHARACTER.match(content, limit)
    return found.end() if found else limit


def tail(content: bytes, lines: int) -> str:
    text = content[-lines * LONGEST_LINE :].decode(errors="replace")
    return "\n".join(printable(text).rstrip("\n").split("\n")[-lines:])
