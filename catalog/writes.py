"""`writes`: the paths that a stage may change."""

import re
from collections.abc import Mapping, Sequence

from sfg.catalog.text import listing

_WILDCARDS = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}


def plain(patterns: tuple[str, ...]) -> tuple[str, ...]:
    for pattern in patterns:
        if pattern.startswith("!") or re.search(r"\{.*,.*\}", pattern):
            raise ValueError(f"has `{pattern}`. List each place by itself, with only *, ** and ?")
    return patterns


def allows(writes: Sequence[str] | None, path: str) -> bool:
    return writes is None or any(re.fullmatch(_regex(p), path, re.DOTALL) for p in writes)


def owner(places: Mapping[str, Sequence[str]], path: str) -> str | None:
    """Of those that may change the path, the one that names it most closely; then the first."""

    def closeness(name: str) -> int:
        fitting = (p for p in places[name] if allows([p], path))
        return max((len(re.sub(r"[*?]|^\.$", "", p)) for p in fitting), default=0)

    return max((name for name in places if allows(places[name], path)), key=closeness, default=None)


def _regex(pattern: str) -> str:
    """A pattern that names a folder covers all in it. One that ends in a wildcard does not."""
    parts = re.split(r"(\*\*/?|[*?])", "**" if pattern == "." else pattern)
    below = "" if "*" in pattern.rpartition("/")[2] else "(?:/.*)?"
    return "".join(_WILDCARDS.get(part) or re.escape(part) for part in parts) + below


def rule(writes: Sequence[str]) -> str:
    if not writes:
        return "This stage may change no file of the project."
    return f"This stage may change only: {listing(writes, 50)}."
