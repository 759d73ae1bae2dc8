"""`writes`: the paths that a stage may change."""

import re
from collections.abc import Iterable, Mapping, Sequence

from sfg.catalog.text import listing

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def plain(patterns: tuple[str, ...]) -> tuple[str, ...]:
    """Refuses the negations and braces that other tools' globs have."""
    for pattern in patterns:
        if pattern.startswith("!") or re.search(r"\{.*,.*\}", pattern):
            raise ValueError(f"has `{pattern}`. List each place by itself, with only *, ** and ?")
    return patterns


def allows(writes: Sequence[str] | None, path: str) -> bool:
    """The last pattern that fits decides. Only `share` makes one that starts with `!`."""
    for pattern in reversed(writes or ()):
        if re.fullmatch(_regex(pattern.removeprefix("!")), path, re.DOTALL):
            return not pattern.startswith("!")
    return writes is None


def share(own: Sequence[str], others: Iterable[str]) -> list[str]:
    """`own`, less the places within it that others name more closely: `.`, but not `web`."""
    ceded = [
        f"!{theirs}"
        for theirs in others
        if any(allows([p], theirs) and _closeness(p) < _closeness(theirs) for p in own)
    ]
    return sorted([*ceded, *own], key=_closeness) if ceded else list(own)


def _closeness(pattern: str) -> int:
    return len(re.sub(r"[*?]|^\.$|^!", "", pattern))


def owner(places: Mapping[str, Sequence[str]], path: str) -> str | None:
    """Of those that may change the path, the one that names it most closely; then the first."""

    def closeness(name: str) -> int:
        return max((_closeness(p) for p in places[name] if allows([p], path)), default=0)

    return max((name for name in places if allows(places[name], path)), key=closeness, default=None)


def _regex(pattern: str) -> str:
    """A pattern that names a folder covers all in it. One that ends in a wildcard does not."""
    parts = re.split(r"(\*\*/?|[*?])", "**" if pattern == "." else pattern)
    below = "" if "*" in pattern.rpartition("/")[2] else "(?:/.*)?"
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts) + below


def rule(writes: Sequence[str]) -> str:
    """In words, for the stage's agent."""
    if not writes:
        return "This stage may change no file of the project."
    if any(pattern.startswith("!") for pattern in writes):
        places = ("anything" if p == "." else re.sub("^!", "not ", p) for p in writes)
        return f"What this stage may change, where the last that fits wins: {listing(places, 50)}."
    return f"This stage may change only: {listing(writes, 50)}."
