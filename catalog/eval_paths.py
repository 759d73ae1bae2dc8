"""Paths into a case or an output, such as `messages[0].text` and `payload.items[*].name`."""

import re
from typing import Any

_STEP = re.compile(r"\[([^\]]+)\]|([^.\[\]]+)")
ABSENT: Any = object()
"""Stands for an item of a `[*]` that lacks the rest of the path."""


def matches_at(value: Any, path: str) -> list[Any]:
    """One for each item that a `[*]` passes, so that an item with a part missing is noticed."""
    found = [value]
    for index, key in _STEP.findall(path.removeprefix("$.")):
        if index == "*":
            found = [item for v in found for item in (v if isinstance(v, list) else [ABSENT])]
        else:
            found = [_child(item, key or index) for item in found]
    return found


def found_at(value: Any, path: str) -> list[Any]:
    return [item for item in matches_at(value, path) if item is not ABSENT and item is not None]


def _child(value: Any, step: str) -> Any:
    if isinstance(value, dict):
        return value.get(step, ABSENT)
    if isinstance(value, list | tuple) and re.fullmatch("-?[0-9]{1,9}", step):
        return value[int(step)] if -len(value) <= int(step) < len(value) else ABSENT
    return ABSENT
