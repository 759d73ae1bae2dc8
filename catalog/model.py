"""The base of every file format, and the step from a YAML node to a model."""

import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache
from typing import Annotated, Any, ClassVar, NamedTuple, TypeVar, get_args

from pydantic import (
    AfterValidator,
    AliasChoices,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    ValidationError,
    model_validator,
)
from pydantic.fields import FieldInfo
from pydantic_core import ErrorDetails

from sfg.catalog.document import Node
from sfg.catalog.findings import Position, Report
from sfg.catalog.text import one_line, suggestion
from sfg.catalog.tree import resolve


class FaultError(ValueError):
    """A fault of a kind, such as `too_small`, for formats whose codes tell kinds apart."""

    def __init__(self, kind: str, problem: str) -> None:
        super().__init__(problem)
        self.kind = kind


def _allow_notes(schema: dict[str, Any], model: "type[Model]") -> None:
    properties = schema["properties"]
    for name, field in model.model_fields.items():
        usual, *others = _spellings(name, field)
        properties |= dict.fromkeys(others, properties[usual])
    for key in model.passed_over:
        properties.setdefault(key, {"description": "For people; sfg ignores it."})
    schema["patternProperties"] = {"^x-": {}}


class Model(BaseModel):
    model_config = ConfigDict(
        frozen=True,
        extra="forbid",
        defer_build=True,
        serialize_by_alias=True,
        json_schema_extra=_allow_notes,
    )

    refused: ClassVar[dict[str, str]] = {}
    """Keys that people may bring from elsewhere, each with what to do instead."""
    passed_over: ClassVar[tuple[str, ...]] = ("name", "description")
    """Keys that are notes for people."""

    @model_validator(mode="before")
    @classmethod
    def _without_notes_and_blanks(cls, data: object) -> object:
        if not isinstance(data, dict):
            return data
        known = _keys_of(cls)
        return {
            key: value
            for key, value in data.items()
            if not (key.startswith("x-") or (key in cls.passed_over and key not in known))
            and not (value is None and key in known)
        }

    def written(self) -> dict[str, Any]:
        """The model as JSON values, without the keys that have their default."""
        return self.model_dump(mode="json", exclude_defaults=True)


@cache
def _keys_of(model: type[Model]) -> dict[str, None]:
    fields = model.model_fields.items()
    return dict.fromkeys(key for name, field in fields for key in _spellings(name, field))


def _spellings(name: str, field: FieldInfo) -> list[str]:
    if isinstance(field.validation_alias, AliasChoices):
        return [str(choice) for choice in field.validation_alias.choices]
    return [field.alias or name]


def _whole(value: object) -> object:
    return int(value) if isinstance(value, float) and value.is_integer() else value


def listed(value: object) -> object:
    """One value stands for a list of one."""
    return value if isinstance(value, list | tuple | dict) else [value]


def _not_blank(text: str) -> str:
    if not text.strip():
        raise FaultError("too_small", "must not be empty")
    if "\0" in text:
        raise ValueError("must not hold a NUL character")
    return text


def _inside(path: str) -> str:
    if (normal := resolve(path)) is None:
        raise ValueError(f"must be a path inside the repository, which `{path}` is not")
    return normal


def _glob(pattern: str) -> str:
    if any("**" in part and part != "**" for part in pattern.split("/")):
        raise ValueError(
            f"has `{pattern}`, where ** must stand alone between slashes, as in **/*.js"
        )
    return pattern


def matching(pattern: str, description: str, *, is_secret: bool = False) -> AfterValidator:
    """Like `Field(pattern=...)`, with an error that says in words what is wanted."""

    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            found = "" if is_secret else f", not `{one_line(text, 80)}`"
            raise FaultError("invalid_format", f"must be {description}{found}")
        return text

    return AfterValidator(check)


Flag = StrictBool
Count = Annotated[int, Field(strict=True, ge=1, lt=2**53), BeforeValidator(_whole)]
Amount = Annotated[float, Field(strict=True, ge=0)]
Text = Annotated[str, AfterValidator(_not_blank)]
Name = Annotated[str, matching(r"\w[\w.-]{0,79}", "a name of letters, digits, `-`, `_` or `.`")]
RepoPath = Annotated[Text, AfterValidator(_inside)]
_OneOrMany = BeforeValidator(listed)
Texts = Annotated[tuple[Text, ...], _OneOrMany]
RepoPaths = Annotated[tuple[RepoPath, ...], _OneOrMany]
Globs = Annotated[tuple[Annotated[RepoPath, AfterValidator(_glob)], ...], _OneOrMany]

M = TypeVar("M", bound=Model)
Location = Sequence[str | int]


class Fault(NamedTuple):
    at: Position
    steps: Location
    kind: str
    """Pydantic's name for it, or a `FaultError`'s."""
    message: str


def bind(
    model: type[M], node: Node, report: Report, code: str | Callable[[Location], str]
) -> M | None:
    """The node as a model, with all its faults reported.

    A model is still returned when unknown keys are the only fault, so that later checks can
    report theirs in the same pass.
    """
    bound, faults = examine(model, node)
    for fault in faults:
        report.error(fault.at, code if isinstance(code, str) else code(fault.steps), fault.message)
    return bound


def examine(model: type[M], node: Node) -> tuple[M | None, list[Fault]]:
    as_typed: set[Node] = set()
    while True:
        try:
            return model.model_validate(node.data(as_typed)), []
        except ValidationError as error:
            # Pydantic also calls a list too short when all of its items have faults.
            faults = [
                f
                for f in error.errors(include_url=False)
                if not (f["type"] == "too_short" and f["input"])
            ]
        # `1.10` or `true` where text belongs is that text.
        misread = {node.at(*_steps(fault)) for fault in faults if fault["type"] == "string_type"}
        misread = {scalar for scalar in misread if scalar.spelling is not None} - as_typed
        if not misread:
            break
        as_typed |= misread

    found = []
    for fault in faults:
        steps = _steps(fault)
        unknown = fault["type"] == "extra_forbidden"
        at = node.at(*steps[:-1]).key(str(steps[-1])) if unknown else node.at(*steps)
        kind = getattr(fault.get("ctx", {}).get("error"), "kind", fault["type"])
        found.append(Fault(at, steps, kind, _explain(model, fault)))
    if any(fault["type"] != "extra_forbidden" for fault in faults):
        return None, found
    try:
        return model.model_validate(node.data(as_typed), extra="ignore"), found
    except ValidationError:
        return None, found


def _steps(fault: ErrorDetails) -> list[str | int]:
    """The fault's path in the file. Names in brackets are a union's branches, not keys."""
    return [step for step in fault["loc"] if not str(step).startswith("[")]


_EXPECTED = {
    "bool_type": "true or false",
    "dict_type": "a mapping of keys to values",
    "float_type": "a number",
    "int_type": "a whole number",
    "model_type": "a mapping of keys to values",
    "string_type": "text",
    "tuple_type": "a list",
}
_BARE = {"bool_type": "true|false", "float_type": r"[0-9]+(\.[0-9]+)?", "int_type": "[0-9]+"}
"""What YAML reads as that type, unless it is in quotes."""


def _explain(model: type[Model], fault: ErrorDetails) -> str:
    steps, kind, context = _steps(fault), fault["type"], fault.get("ctx", {})
    key = next((step for step in reversed(steps) if isinstance(step, str)), None)
    subject = "This" if key is None else f"`{key}`"
    if key is not None and isinstance(steps[-1], int) and not kind.startswith("value"):
        subject = f"Each item of `{key}`"

    if kind == "extra_forbidden":
        return _explain_unknown(_model_at(model, steps[:-1]), str(key))
    if kind == "missing":
        return f"{subject} is required."
    if kind == "too_short":
        return f"{subject} must not be empty. Add an item, or remove the key."
    if kind == "value_error":
        problem = str(context["error"])
        return problem if problem.endswith((".", "?")) else f"{subject} {problem}."
    if kind == "literal_error":
        return f"{subject} must be {context['expected']}, not {_describe(fault['input'])}."
    if kind in _EXPECTED:
        given = fault["input"]
        is_quoted = isinstance(given, str) and kind in _BARE and re.fullmatch(_BARE[kind], given)
        fix = " Remove its quotes." if is_quoted else ""
        return f"{subject} must be {_EXPECTED[kind]}, not {_describe(given)}.{fix}"
    return f"{subject} {fault['msg'].replace('Input should', 'must')}."


def _explain_unknown(model: type[Model], key: str) -> str:
    if key in model.refused:
        return f"`{key}` {model.refused[key]}"
    if key != key.strip() or not key.isprintable():
        return f"The key {key!a} holds an invisible character. Type it again."
    known = _keys_of(model)
    return f"Unknown key `{key}`." + (suggestion(key, known) or f" Known: {', '.join(known)}.")


def _describe(value: object) -> str:
    if isinstance(value, dict):
        return "a mapping"
    if isinstance(value, list):
        return "a list"
    if isinstance(value, str):
        return f"the text `{one_line(value, 60)}`"
    return "nothing" if value is None else str(value).lower()


def _model_at(model: type[Model], steps: Location) -> type[Model]:
    for step in steps:
        for name, field in model.model_fields.items():
            if step in _spellings(name, field):
                model = next(_models_in(field.annotation), model)
                break
    return model


def _models_in(annotation: object) -> Iterator[type[Model]]:
    if isinstance(annotation, type) and issubclass(annotation, Model):
        yield annotation
    for argument in get_args(annotation):
        yield from _models_in(argument)
