"""Keeping a tool's result small enough for a model to read. Whatever is left out is said to be."""

import json
from itertools import islice
from typing import Any

from sfg.controller.tools.tool import RESULT_BYTES

_CHARACTERS_FOR_AN_ITEM = 40
_FEWEST_KEYS = 50
_PART = RESULT_BYTES * 3 // 5


def part_of(text: str, offset: int) -> dict[str, Any]:
    """As much of a text as one result holds. `next_offset` is None at its end."""
    part = text[offset : offset + _PART]
    while _size(part) > _PART * 1.2:
        part = part[: len(part) // 2]
    end = offset + len(part)
    return {"content": part, "next_offset": end if end < len(text) else None}


def _size(value: Any) -> int:
    return len(json.dumps(value, ensure_ascii=False).encode(errors="replace"))


def fitted(value: Any) -> Any:
    """The JSON value, with its longest texts and lists cut until it fits."""
    result, room = _cut(value, None), RESULT_BYTES
    while (size := _size(result)) > RESULT_BYTES:
        if (room := room // 2) < _CHARACTERS_FOR_AN_ITEM:
            return {"truncated": True, "note": f"The result is too large ({size:,}). Ask for less."}
        result = _cut(value, room)
        if isinstance(result, dict):
            result["truncated"] = True
    return result


def _cut(value: Any, room: int | None) -> Any:
    items = room and room // _CHARACTERS_FOR_AN_ITEM
    if isinstance(value, str) and room and len(value) > room:
        return f"{value[:room]}… [{len(value) - room:,} more characters]"
    if isinstance(value, list | tuple):
        kept = [_cut(item, room) for item in value[:items]]
        return kept + [f"… [{len(value) - len(kept):,} more]"] * (len(kept) < len(value))
    if isinstance(value, dict):
        pairs = islice(value.items(), items and max(items, _FEWEST_KEYS))
        shown = {key: _cut(item, room) for key, item in pairs}
        return shown | ({"…": f"[{left:,} more]"} if (left := len(value) - len(shown)) else {})
    return value
