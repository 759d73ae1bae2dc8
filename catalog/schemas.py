"""From a payload's schema as it is written to a standard JSON Schema that stands alone."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from sfg.catalog import limits
from sfg.catalog.document import Node
from sfg.catalog.payloads import fault_in, types_of
from sfg.catalog.stage import JsonSchema
from sfg.catalog.text import suggestion

NAMED = "#/schemas/"
_HOLD_A_MAP = ("properties", "patternProperties", "dependentSchemas", "$defs", "definitions")
_HOLD_SCHEMAS = (
    *("additionalItems", "additionalProperties", "allOf", "anyOf", "contains", "else", "if"),
    *("items", "not", "oneOf", "prefixItems", "propertyNames", "then"),
    *("unevaluatedItems", "unevaluatedProperties"),
)


class SchemaError(Exception):
    def __init__(self, at: Node, message: str, code: str = "stage.invalid_io") -> None:
        super().__init__(message)
        self.at, self.code = at, code


def resolve_schema(node: Node, named: Mapping[str, Node]) -> JsonSchema:
    """Standard JSON Schema: `#/schemas/NAME` filled in, and `nullable` spelled out."""
    schema: JsonSchema = _Resolver(named).resolve(node, pointer="", root="", open_refs=())
    if not isinstance(schema, dict):
        raise SchemaError(node, "A schema must be a mapping, such as `{type: object}`.")
    if fault := fault_in(json.dumps(schema)):
        steps, message = fault
        raise SchemaError(node.at(*steps), message)
    if "object" not in types_of(schema) and "type" in schema:
        raise SchemaError(node.at("type"), "A payload is an object, so this must be `object`.")
    return schema


class _Resolver:
    def __init__(self, named: Mapping[str, Node]) -> None:
        self._named = named
        self._weight = 0

    def resolve(self, node: Node, pointer: str, root: str, open_refs: tuple[str, ...]) -> Any:
        """`pointer` is where the result will stand; `root`, where its own `#` does."""
        if node.fields is None:
            return node.data()
        if len(open_refs) + pointer.count("/") > limits.NESTING:
            raise SchemaError(node, f"This is nested deeper than the limit of {limits.NESTING}.")
        schema = node.data(_meant_as_text(node))
        nullable = schema.pop("nullable", False)
        if not isinstance(nullable, bool):
            raise SchemaError(node.at("nullable"), "`nullable` must be true or false.")

        def descend(steps: tuple[str | int, ...], _: object) -> Any:
            return self.resolve(node.at(*steps), pointer + _pointer(steps), root, open_refs)

        schema = _map_subschemas(schema, descend)
        reference = schema.get("$ref")
        if isinstance(reference, str) and reference.startswith(NAMED):
            del schema["$ref"]
            target = self._follow(node.at("$ref"), reference, open_refs)
            filled = self.resolve(target, pointer, pointer, (*open_refs, reference))
            # One that is no mapping has been reported where it is written.
            schema = _combine(filled if isinstance(filled, dict) else {}, schema)
        elif isinstance(reference, str):
            schema["$ref"] = _rebase(reference, root)
        return _or_null(schema) if nullable else schema

    def _follow(self, at: Node, reference: str, open_refs: tuple[str, ...]) -> Node:
        name, code = reference.removeprefix(NAMED), "stage.unresolved_schema_ref"
        if name not in self._named:
            hint = suggestion(name, self._named) or " Add it to the pipeline's `schemas`."
            raise SchemaError(at, f"There is no schema `{name}`.{hint}", code)
        if reference in open_refs:
            raise SchemaError(at, f"`{name}` refers to itself. For that, use `$defs`.", code)
        self._weight += self._named[name].weight
        if self._weight > limits.SCHEMA_VALUES:
            raise SchemaError(
                at, f"With its references filled in, this passes {limits.SCHEMA_VALUES:,} values."
            )
        return self._named[name]


def _meant_as_text(schema: Node) -> set[Node]:
    """The scalars of a schema that can only be text, such as `1.10` in a string's `enum`."""
    keys = ["required", "pattern", "title", "description"]
    if schema.at("type").spelling == "string":
        keys += ["enum", "const", "default"]
    holders = filter(None, map(schema.child, keys))
    return {item for holder in holders for item in holder.items or [holder]}


def _map_subschemas(
    schema: JsonSchema, change: Callable[[tuple[str | int, ...], Any], Any]
) -> JsonSchema:
    changed = dict(schema)
    for key, value in schema.items():
        if key in _HOLD_A_MAP and isinstance(value, dict):
            changed[key] = {name: change((key, name), sub) for name, sub in value.items()}
        elif key in _HOLD_SCHEMAS and isinstance(value, list):
            changed[key] = [change((key, index), sub) for index, sub in enumerate(value)]
        elif key in _HOLD_SCHEMAS:
            changed[key] = change((key,), value)
    return changed


def _pointer(steps: tuple[str | int, ...]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def _rebase(reference: str, root: str) -> str:
    return f"#{root}{reference[1:]}" if reference == "#" or reference[:2] == "#/" else reference


def embedded(schema: Any, pointer: str) -> Any:
    """The schema as it must read when it stands at `pointer` within another."""
    if not isinstance(schema, dict):
        return schema
    moved = _map_subschemas(schema, lambda _, sub: embedded(sub, pointer))
    if isinstance(moved.get("$ref"), str):
        moved["$ref"] = _rebase(moved["$ref"], pointer)
    return moved


def _combine(target: JsonSchema, siblings: JsonSchema) -> JsonSchema:
    if _extends(target, siblings):
        required = [*target.get("required", ()), *siblings.get("required", ())]
        properties = target["properties"] | siblings["properties"]
        return target | {"properties": properties, "required": [*dict.fromkeys(required)]}
    if target.keys() & siblings.keys() - {"title", "description"}:
        others = target.get("allOf", [])
        # What is not a list stays as it is, to be reported with the schema's other faults.
        return target | {"allOf": [*others, siblings] if isinstance(others, list) else others}
    return target | siblings


def _extends(target: JsonSchema, siblings: JsonSchema) -> bool:
    """Whether the siblings only add properties. One flat object is easier for a model to fill."""
    own, added = target.get("properties"), siblings.get("properties")
    return (
        isinstance(own, dict)
        and isinstance(added, dict)
        and own.keys().isdisjoint(added)
        and siblings.keys() <= {"properties", "required"}
        and target.keys().isdisjoint({"additionalProperties", "unevaluatedProperties"})
        and all(_are_names(schema.get("required", [])) for schema in (target, siblings))
    )


def _are_names(required: object) -> bool:
    return isinstance(required, list) and all(isinstance(name, str) for name in required)


def _or_null(schema: JsonSchema) -> JsonSchema:
    if "type" not in schema or schema.keys() & {"const", "allOf", "anyOf", "oneOf", "$ref"}:
        return {"anyOf": [schema, {"type": "null"}]}
    widened = schema | {"type": list(dict.fromkeys([*types_of(schema), "null"]))}
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        widened["enum"] = [*schema["enum"], None]
    return widened
