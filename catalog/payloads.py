"""Checking payloads against JSON Schemas, and the schemas themselves.

jsonschema is imported only where a schema is used: many pipelines have none.
"""

import json
from collections.abc import Iterator
from functools import cache, lru_cache
from itertools import islice
from typing import TYPE_CHECKING, Any

from sfg.catalog.document import Node
from sfg.catalog.stage import JsonSchema
from sfg.catalog.text import one_line

if TYPE_CHECKING:
    from jsonschema import ValidationError

_PATTERN_SECONDS = 2


def types_of(schema: object) -> list[str]:
    """The types that a schema names; empty if it allows any."""
    named = schema.get("type", []) if isinstance(schema, dict) else []
    return [str(name) for name in (named if isinstance(named, list) else [named])]


@lru_cache(maxsize=1024)
def fault_in(schema_json: str) -> tuple[list[str | int], str] | None:
    """What is wrong with the schema itself, after the steps that lead there."""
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
