"""One check of an eval, such as `contains` or `between`, against what came back."""

import json
from collections.abc import Callable
from typing import Any

from sfg.catalog.eval_graders import Test, is_number
from sfg.catalog.eval_paths import ABSENT, matches_at
from sfg.catalog.text import one_line

Search = Callable[[str, str], bool]
"""Whether the pattern is found in the text."""


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def shown(value: Any) -> str:
    return "absent" if value is ABSENT else one_line(json.dumps(value, ensure_ascii=False), 120)


def same(left: Any, right: Any) -> bool:
    """As in JSON, where 1 is 1.0 and is not true."""
    if isinstance(left, dict) and isinstance(right, dict):
        return left.keys() == right.keys() and all(same(v, right[k]) for k, v in left.items())
    if isinstance(left, list) and isinstance(right, list):
        return len(left) == len(right) and all(map(same, left, right))
    return isinstance(left, bool) == isinstance(right, bool) and bool(left == right)


def miss_at(holder: Any, path: str, test: Test, search: Search) -> str | None:
    """What fails the test, in words. Every match must pass, and there must be one."""
    wanted = test.op if test.op in ("exists", "not_empty") else f"{test.op} {shown(test.value)}"
    if not (matches := matches_at(holder, path)):
        return f"{path} has no items (wanted: {wanted})"
    missed = (found for found in matches if found is ABSENT or not _holds(found, test, search))
    return next((f"{path} is {shown(found)} (wanted: {wanted})" for found in missed), None)


def _holds(found: Any, test: Test, search: Search) -> bool:
    value, has_length = test.value, isinstance(found, str | list | dict)
    match test.op:
        case "exists":
            holds = found is not None
        case "not_empty":
            bare = found.strip() if isinstance(found, str) else found
            holds = bool(bare) if has_length else found is not None
        case "equals" | "not_equals":
            holds = same(found, value) == (test.op == "equals")
        case "contains":
            holds = _contains(found, value)
        case "matches":
            holds = found is not None and search(value, as_text(found))
        case "in":
            holds = any(same(found, option) for option in value)
        case "between":
            holds = is_number(found) and value[0] <= found <= value[1]
        case "gte" | "lte":
            holds = is_number(found) and (found >= value if test.op == "gte" else found <= value)
        case "length_gte":
            holds = has_length and len(found) >= value
        case "length_lte":
            holds = has_length and len(found) <= value
    return holds


def _contains(found: Any, value: Any) -> bool:
    if isinstance(found, list):
        return any(same(item, value) for item in found)
    return isinstance(found, str | dict) and as_text(value) in found
