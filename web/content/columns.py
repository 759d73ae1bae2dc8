"""A patch as two columns, with what differs within a line marked."""

import re
from collections.abc import Iterator
from itertools import groupby, zip_longest
from typing import NamedTuple

from markupsafe import Markup

from sfg.web.content.highlight import plain

_WORDS = re.compile(r"\w+|\W")


class Row(NamedTuple):
    kind: str
    """`same`, `changed` or `hunk`."""
    old: Markup | None
    new: Markup | None


def side_by_side(patch: str) -> Iterator[Row]:
    for is_change, group in groupby(patch.split("\n")[:-1], lambda line: line[0] in "+-\\"):
        lines = list(group)
        if is_change:
            yield from (Row("changed", *_marked(*pair)) for pair in zip_longest(*_sides(lines)))
        else:
            for line in lines:
                is_same = line[0] == " "
                yield Row("same" if is_same else "hunk", text := plain(line[is_same:]), text)


def _sides(lines: list[str]) -> tuple[list[str], list[str]]:
    """Git's remark on a missing newline belongs to the line before it."""
    sides, sign = {"-": list[str](), "+": list[str]()}, " "
    for line in lines:
        if line[0] != "\\":
            sides[sign := line[0]].append(line[1:])
        elif sign in sides:
            sides[sign].append(line)
    return sides["-"], sides["+"]


def _marked(old: str | None, new: str | None) -> tuple[Markup | None, Markup | None]:
    if old is None or new is None:
        return None if old is None else plain(old), None if new is None else plain(new)
    ours, theirs = _WORDS.findall(old), _WORDS.findall(new)
    start = _shared(ours, theirs)
    end = _shared(ours[start:][::-1], theirs[start:][::-1])

    def mark(words: list[str]) -> Markup:
        stop = len(words) - end
        before, within, after = map("".join, (words[:start], words[start:stop], words[stop:]))
        if not (within and (start or end)):
            return plain("".join(words))
        return plain(before) + Markup("<mark>{}</mark>").format(plain(within)) + plain(after)

    return mark(ours), mark(theirs)


def _shared(ours: list[str], theirs: list[str]) -> int:
    """How many words both begin with."""
    pairs = enumerate(zip(ours, theirs, strict=False))
    return next((n for n, (a, b) in pairs if a != b), min(len(ours), len(theirs)))
