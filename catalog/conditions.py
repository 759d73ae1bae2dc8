"""A route's `if`: checked against the stage's output schema at load, and evaluated at run time."""

import operator
from collections.abc import Callable
from typing import Any

from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.payloads import types_of
from sfg.catalog.routes import Condition
from sfg.catalog.stage import JsonSchema
from sfg.catalog.text import suggestion

CODE = "pipeline.route_if_invalid"
_ORDERINGS: dict[str, Callable[[Any, Any], bool]] = {
    "gt": operator.gt,
    "gte": operator.ge,
    "lt": operator.lt,
    "lte": operator.le,
}
_SIGNS = {"eq": "==", "ne": "!=", "gt": ">", "gte": ">=", "lt": "<", "lte": "<="}


class UndecidableError(Exception):
    """The payload lacks what the condition asks about. That is a failure, never a miss."""


def holds(condition: Condition, payload: dict[str, Any]) -> bool:
    # Lists, not generators: an absent field must fail wherever it stands.
    if condition.all is not None:
        return False not in [holds(part, payload) for part in condition.all]
    if condition.any is not None:
        return True in [holds(part, payload) for part in condition.any]
    if condition.negated is not None:
        return not holds(condition.negated, payload)

    found: Any = payload
    for step in str(condition.field).split("."):
        if not isinstance(found, dict) or step not in found:
            raise UndecidableError(f"the payload has no `{condition.field}`")
        found = found[step]
    if condition.op in _ORDERINGS:
        if _type_of(found) != "number":
            raise UndecidableError(f"`{condition.field}` is not a number")
        return _ORDERINGS[condition.op](found, condition.value)
    candidates = condition.value if condition.op in ("in", "not_in") else [condition.value]
    equal = any(_type_of(found) == _type_of(value) and found == value for value in candidates)
    return equal == (condition.op in ("eq", "in"))


def describe(condition: Condition) -> str:
    if parts := condition.all or condition.any:
        return "(" + (" and " if condition.all else " or ").join(map(describe, parts)) + ")"
    if condition.negated is not None:
        return f"not {describe(condition.negated)}"
    sign = _SIGNS.get(str(condition.op), str(condition.op).replace("_", " "))
    return f"{condition.field} {sign} {_as_typed(condition.value)}"


def _as_typed(value: object) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_as_typed, value))}]"
    return str(value).lower() if isinstance(value, bool) else repr(value)


def checked(
    condition: Condition, node: Node, output: JsonSchema | None, report: Report
) -> Condition:
    """The condition, with its values read as their fields' types, and its faults reported."""
    for key in ("all", "any"):
        if parts := getattr(condition, key):
            nested = [checked(p, node.at(key, i), output, report) for i, p in enumerate(parts)]
            return condition.model_copy(update={key: tuple(nested)})
    if condition.negated is not None:
        inner = checked(condition.negated, node.at("not"), output, report)
        return condition.model_copy(update={"negated": inner})

    kind = _field_type(str(condition.field), output, node.at("field"), report) if output else None
    given = node.at("value")
    value = given.data(given.items or [given]) if kind == "string" else condition.value
    if problem := _value_problem(str(condition.op), value, kind):
        report.error(given, CODE, problem)
    return condition.model_copy(update={"value": value})


def _field_type(field: str, schema: Any, at: Node, report: Report) -> str | None:
    for step in field.split("."):
        properties = schema.get("properties", {}) if isinstance(schema, dict) else {}
        if step not in properties:
            hint = suggestion(step, properties)
            report.error(at, CODE, f"The stage's output schema has no `{field}`.{hint}")
            return None
        if step not in schema.get("required", ()):
            report.error(at, CODE, f"`{step}` may be absent. Add it to the schema's `required`.")
            return None
        schema = properties[step]
    kinds = [kind for kind in types_of(schema) if kind != "null"]
    if {"object", "array"} & set(kinds):
        report.error(at, CODE, f"`{field}` must be a string, a number or a boolean to compare.")
        return None
    return kinds[0] if len(kinds) == 1 else None


def _value_problem(op: str, value: object, kind: str | None) -> str | None:
    values = value if isinstance(value, list) else [value]
    if (op in ("in", "not_in")) != isinstance(value, list) or not values:
        return f"`{op}` takes " + ("a list of one or more values." if "in" in op else "one value.")
    wanted = "number" if kind == "integer" else kind
    if op in _ORDERINGS and {wanted or "number", _type_of(value)} != {"number"}:
        return f"`{op}` compares a number with a number."
    exact = kind == "integer" and op not in _ORDERINGS
    for item in values:
        if _type_of(item) is None or _type_of(item) != (wanted or _type_of(item)):
            return f"The field is of type {kind or 'string, number or boolean'}; this value is not."
        if exact and isinstance(item, float) and not item.is_integer():
            return "The field is an integer; this value is not."
    return None


def _type_of(value: object) -> str | None:
    """As in JSON: 3.0 equals 3, and true is no number."""
    return {bool: "boolean", int: "number", float: "number", str: "string"}.get(type(value))
