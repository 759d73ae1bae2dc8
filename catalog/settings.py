"""Settings: fitting what a project wrote to a pack's schema, and putting values in for `$setting`.

Only whole values are put in. Nothing is ever templated into text.
"""

from typing import Any

from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.payloads import faults, types_of
from sfg.catalog.text import hint_for, suggestion

REFERENCE, CODE = "$setting", "pack.invalid_setting"


def fitted(given: Node, schema: dict[str, Any], report: Report) -> Node:
    """With the defaults filled in, and read as leniently as any other catalog file."""
    node = _fit(given, schema, report)
    for steps, problem in faults(schema, node.data()):
        name = next((f"`{step}`" for step in reversed(steps) if isinstance(step, str)), "This")
        report.error(node.at(*steps), CODE, f"{name} does not fit: {problem}.")
    return node


def _fit(node: Node, schema: Any, report: Report) -> Node:
    kinds = types_of(schema)
    if _is_blank(node) and "object" in kinds:
        node = node.with_fields({})
    if node.fields is not None and "object" in kinds:
        return node.with_fields(_fit_fields(node, schema, report))
    if "array" in kinds and node.fields is None:
        return node.with_items([_fit(item, schema.get("items"), report) for item in _listed(node)])
    is_switch = "boolean" in kinds and isinstance(node.data(), bool)
    if "string" in kinds and node.spelling is not None and not is_switch:
        return node.as_text()
    return node


def _listed(node: Node) -> list[Node]:
    return [node] if node.items is None else node.items


def _fit_fields(node: Node, schema: dict[str, Any], report: Report) -> dict[str, Node]:
    known, others = schema.get("properties", {}), schema.get("additionalProperties")
    fields = {}
    for key, value in (node.fields or {}).items():
        if key not in known and others is False:
            hint = hint_for(key, known, most=50)
            if not key.startswith("x-"):
                report.error(node.key(key), CODE, f"Unknown key `{key}`.{hint}")
        elif not (key in known and _is_blank(value)):
            fields[key] = _fit(value, known.get(key, others), report)
    for key, rule in known.items():
        if key not in fields and isinstance(rule, dict) and "default" in rule:
            default = Node.of(rule["default"], node.path)
            fields[key] = default if _is_blank(default) else _fit(default, rule, report)
    return fields


def _is_blank(node: Node) -> bool:
    return node.text is not None and node.text.value is None


def filled(node: Node, settings: Node, report: Report) -> Node:
    """With each `{$setting: a.b}` replaced. Keys beside it are added to that mapping."""
    if node.items is not None:
        items = [filled(item, settings, report) for item in node.items]
        return node if items == node.items else node.with_items(items)
    if node.fields is None:
        return node
    fields = {key: filled(value, settings, report) for key, value in node.fields.items()}
    if (reference := fields.pop(REFERENCE, None)) is None:
        return node if fields == node.fields else node.with_fields(fields)
    found = settings
    for step in str(reference.spelling).split("."):
        if (deeper := found.child(step)) is None:
            hint = suggestion(step, found.fields or ())
            report.error(reference, CODE, f"There is no setting `{reference.spelling}`.{hint}")
            return Node.of(None, node.path)
        found = deeper
    return found.with_fields((found.fields or {}) | fields) if fields else found
