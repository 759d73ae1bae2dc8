"""A long reply, as messages that a provider takes."""

import re
import unicodedata
from bisect import bisect_right
from collections.abc import Callable

_JOINER = "\u200d"
# A first line keeps its indent, within reason. No provider takes a message that is only blanks.
_LEADING = re.compile(r"(\s*\n)?(\s{100,})?")


def next_part(text: str, limit: int, size: Callable[[str], int]) -> tuple[str, int]:
    """Up to the last paragraph, line or word that fits, and how much of the text that uses."""
    rest = _LEADING.sub("", text, count=1)
    end = bisect_right(range(1, min(len(rest), limit) + 1), limit, key=lambda n: size(rest[:n]))
    if end < len(rest):
        gaps = (rest.rfind(gap, end // 2, end) + 1 for gap in ("\n\n", "\n", " "))
        whole = (n for n in range(end, end // 2, -1) if not _clings(rest[n - 1], rest[n]))
        end = next(filter(None, gaps), 0) or next(whole, end)
    return rest[:end].rstrip(), len(text) - len(rest) + end


def _clings(before: str, after: str) -> bool:
    """An accent to its letter, or the pieces of an emoji to each other."""
    return _JOINER in (before, after) or unicodedata.category(after) in ("Mn", "Mc", "Me", "Sk")
