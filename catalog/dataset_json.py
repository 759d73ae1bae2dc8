"""The JSON in a dataset, whether it is a whole case or one cell."""

import json
import math
from typing import Any

from sfg.catalog import limits


class DatasetError(Exception):
    def __init__(self, line: int, message: str) -> None:
        super().__init__(message)
        self.line = line


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in pairs:
        if key in found:
            raise ValueError(f"the key {key!a} is there twice")
        found[key] = value
    return found


def _finite(typed: str) -> float:
    if not math.isfinite(number := float(typed)):
        raise ValueError(f"{typed[:20]} is not a number that JSON has")
    return number


_DECODER = json.JSONDecoder(
    object_pairs_hook=_without_repeats, parse_constant=_finite, parse_float=_finite
)


def json_value(text: str, start: int = 0) -> tuple[Any, int]:
    """The value that begins there, after any space, and where it ends."""
    start = start or len(text) - len(text.lstrip())
    try:
        value, end = _DECODER.raw_decode(text, start)
        _check(value, 0)
    except json.JSONDecodeError as error:
        raise DatasetError(error.lineno, _explain(error)) from None
    except (ValueError, RecursionError) as error:
        why = error if isinstance(error, ValueError) else "it is nested too deeply"
        line = text.count("\n", 0, start) + 1
        raise DatasetError(line, f"This cannot be used: {why}.") from None
    return value, end


def _explain(error: json.JSONDecodeError) -> str:
    here, hint = error.doc[error.pos : error.pos + 3], ""
    if here.startswith(("'", "\u201c", "\u201d")):
        hint = " JSON needs straight double quotes."
    elif here == "```":
        hint = " Remove the Markdown fence."
    elif here.startswith(("//", "/*", "#")):
        hint = " JSON has no comments. Put notes in `metadata`."
    elif here.startswith(("]", "}")) and error.doc[: error.pos].rstrip().endswith(","):
        hint = " Remove the comma after the last item."
    return f"This is not valid JSON: {error.msg.removesuffix(' at')} at column {error.colno}.{hint}"


def _check(value: object, depth: int) -> None:
    if depth > limits.NESTING:
        raise ValueError(f"it is nested deeper than the limit of {limits.NESTING}")
    if isinstance(value, str):
        if not value.isascii() and any("\ud800" <= char <= "\udfff" for char in value):
            raise ValueError("it has half of a \\u pair, which is no character")
    elif isinstance(value, dict | list):
        for item in [*value, *value.values()] if isinstance(value, dict) else value:
            _check(item, depth + 1)
