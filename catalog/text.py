"""Wording, and making other people's text safe to show."""

import re
import unicodedata
from collections.abc import Collection, Iterable

_COLOUR = re.compile(r"\x1b\[[0-9;]*[mK]")
# Controls other than tab and newline, bidirectional overrides, and bytes that were not UTF-8.
_UNPRINTABLE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """The text without its colours, and with whatever else could drive a terminal spelled out."""
    plain = _COLOUR.sub("", text).replace("\r\n", "\n")
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], plain)


def spelled_out(text: str) -> str:
    """For what a person approves: nothing is left out, and whatever would not show is named."""
    return "".join(c if c.isprintable() or c == "\n" else ascii(c)[1:-1] for c in text)


def one_line(text: str, width: int = 200) -> str:
    """The text as one printable line of at most `width` characters."""
    line = " ".join(printable(text[: width * 8]).split())
    return line if len(line) <= width else line[: width - 1] + "…"


def suggestion(word: str, known: Iterable[str]) -> str:
    """A sentence that proposes the nearest known word, with a leading space; or nothing."""
    from difflib import get_close_matches

    folded = {candidate.lower(): candidate for candidate in known}
    twins = {unicodedata.normalize(form, word.lower()) for form in ("NFC", "NFD")}
    if word.lower() not in folded and not twins.isdisjoint(folded):
        return " One looks the same, but stores its accents in another way. Rename it."
    nearest = get_close_matches(word.lower(), folded, n=1)
    return f" Did you mean `{folded[nearest[0]]}`?" if nearest else ""


def hint_for(word: str, known: Collection[str], most: int = 10) -> str:
    """The `suggestion`, or else a sentence that lists what is known, if anything is."""
    return suggestion(word, known) or (f" Known: {listing(known, most)}." if known else "")


def listing(words: Iterable[str], most: int = 10) -> str:
    """`a, b, c`, cut short where there are many."""
    every = list(words)
    shown = ", ".join(every[:most])
    return shown if len(every) <= most else f"{shown} and {len(every) - most} more"


def count(number: int, noun: str) -> str:
    """`1 stage`, or `2 stages`."""
    return f"{number:,} {noun}" + ("" if number == 1 else "s")


def span(seconds: float) -> str:
    """`4.2s`, `3m07s`, `2h05m` or `1d03h`."""
    for size, unit, part, part_unit in (
        (86400, "d", 3600, "h"),
        (3600, "h", 60, "m"),
        (60, "m", 1, "s"),
    ):
        if seconds >= size:
            return f"{seconds // size:.0f}{unit}{seconds % size // part:02.0f}{part_unit}"
    return f"{seconds:.1f}s"


def dollars(usd: float) -> str:
    return f"${usd:.2f}" if usd >= 0.1 else f"${usd:.4f}"
