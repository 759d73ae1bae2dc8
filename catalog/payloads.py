"""JSON Schemas for payloads: resolving them at load, and checking values against them.

jsonschema is imported only where a schema is used: many pipelines have none.
"""

import json
from collections.abc import Callable, Iterator, Mapping
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from sfg.catalog import limits
from sfg.catalog.document import Node
from sfg.catalog.stage import JsonSchema
from sfg.catalog.text import one_line, suggestion

if TYPE_CHECKING:
    from jsonschema import ValidationError

NAMED = "#/schemas/"
_PATTERN_SECONDS = 2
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
    if fault := _fault_in(json.dumps(schema)):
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
            schema = _combine(filled, schema)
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
        return target | {
            "properties": target["properties"] | siblings["properties"],
            "required": [*dict.fromkeys([*target["required"], *siblings.get("required", ())])],
        }
    if target.keys() & siblings.keys() - {"title", "description"}:
        return target | {"allOf": [*target.get("allOf", []), siblings]}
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
        and isinstance(target.get("required"), list)
        and isinstance(siblings.get("required", []), list)
    )


def _or_null(schema: JsonSchema) -> JsonSchema:
    if "type" not in schema or schema.keys() & {"const", "allOf", "anyOf", "oneOf", "$ref"}:
        return {"anyOf": [schema, {"type": "null"}]}
    widened = schema | {"type": list(dict.fromkeys([*types_of(schema), "null"]))}
    if isinstance(schema.get("enum"), list) and None not in schema["enum"]:
        widened["enum"] = [*schema["enum"], None]
    return widened


def types_of(schema: object) -> list[str]:
    """The types that a schema names; empty if it allows any."""
    named = schema.get("type", []) if isinstance(schema, dict) else []
    return [str(name) for name in (named if isinstance(named, list) else [named])]


@lru_cache(maxsize=1024)
def _fault_in(schema_json: str) -> tuple[list[str | int], str] | None:
    import regex
    from jsonschema import exceptions
    from referencing import Registry, Resource
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012

    schema = json.loads(schema_json)
    try:
        _validator_class(schema).check_schema(schema, format_checker=None)
    except exceptions.SchemaError as error:
        return list(error.path), f"This is not valid JSON Schema: {one_line(error.message)}."

    root = Resource.from_contents(schema, default_specification=DRAFT202012)
    pending = [(root, Registry[Any]().resolver_with_root(root))]
    while pending:
        resource, resolver = pending.pop()
        part = resource.contents if isinstance(resource.contents, dict) else {}
        try:
            if "$ref" in part:
                resolver.lookup(part["$ref"])
            for pattern in [part.get("pattern", ""), *part.get("patternProperties", ())]:
                regex.compile(pattern)
        except Unresolvable:
            return [], f"`{part['$ref']}` leads nowhere. Use `#/schemas/NAME` or `#/$defs/NAME`."
        except regex.error as error:
            return [], f"The pattern `{pattern}` is not a regular expression: {error}."
        pending += [(sub, resolver.in_subresource(sub)) for sub in resource.subresources()]
    return None


def _validator_class(schema: JsonSchema) -> Any:
    from jsonschema import Draft202012Validator, validators

    if not isinstance(schema.get("$schema"), str):
        return _with_safe_patterns(Draft202012Validator)
    return _with_safe_patterns(validators.validator_for(schema, Draft202012Validator))


@cache
def _with_safe_patterns(base: Any) -> Any:
    """`regex` knows JavaScript's `\\p{L}` and `(?<name>)`, and can give up on a runaway match."""
    import regex
    from jsonschema import ValidationError, validators

    def pattern(_: object, wanted: str, value: object, __: object) -> Iterator[ValidationError]:
        if isinstance(value, str) and not regex.search(wanted, value, timeout=_PATTERN_SECONDS):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    extend: Any = validators.extend
    return extend(base, {"pattern": pattern})


def _errors(schema: JsonSchema, value: object, most: int | None = None) -> "list[ValidationError]":
    from jsonschema import ValidationError
    from referencing import Registry

    # An empty registry: a reference never reaches for the network.
    validator = _validator_class(schema)(schema, registry=Registry())
    try:
        return list(islice(validator.iter_errors(value), most))
    except (RecursionError, TimeoutError):
        return [ValidationError("checking it against the schema does not end")]


def mismatches(schema: JsonSchema | None, value: object, name: str) -> list[str]:
    """How the value, which messages call `name`, fails the schema. Empty if it fits."""
    if schema is None:
        return []
    return [
        f"{name}{error.json_path[1:]}: {one_line(error.message)}"
        for error in _errors(schema, value, 10)
    ]


def faults(schema: JsonSchema, value: object) -> list[tuple[list[str | int], str]]:
    """As `mismatches`, with the steps that lead to each. A rule's `x-message` speaks for it."""

    def said(error: "ValidationError") -> str:
        own = error.schema.get("x-message") if isinstance(error.schema, dict) else None
        return one_line(str(own or error.message))

    return [(list(error.absolute_path), said(error)) for error in _errors(schema, value)]


def scalars_wanted_as_text(schema: JsonSchema, node: Node) -> set[Node]:
    """The numbers and booleans in `node` that stand where the schema wants text."""
    found: set[Node] = set()
    pending = _errors(schema, node.data())
    while pending:
        error = pending.pop()
        pending += error.context or []
        if error.validator == "type" and "string" in types_of(error.schema):
            found.add(node.at(*error.absolute_path))
    return {scalar for scalar in found if scalar.spelling is not None}
