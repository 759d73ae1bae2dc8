"""JSON Schemas of the file formats, for editors and for docs/formats.md.

A key is described by the docstring under its field. Pydantic can read those as each class is made,
but every command would then pay for parsing the source, so they are read here.
"""

import ast
import inspect
from functools import cache
from itertools import pairwise
from typing import Any

from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import core_schema

from sfg.catalog.agent import Agent
from sfg.catalog.connections import ConnectionsFile
from sfg.catalog.eval_file import EvalFile
from sfg.catalog.manifest import Manifest
from sfg.catalog.model import Model, listed
from sfg.catalog.pack import PackFile
from sfg.catalog.pipeline import Fragment, PipelineFile
from sfg.catalog.request import DecisionFile, Request, TaskFile
from sfg.catalog.stage import StageFile
from sfg.catalog.trigger import TriggerFile

FORMATS: dict[str, type[Model]] = {
    "manifest": Manifest,
    "pipeline": PipelineFile,
    "fragment": Fragment,
    "stage": StageFile,
    "task": TaskFile,
    "request": Request,
    "decision": DecisionFile,
    "trigger": TriggerFile,
    "pack": PackFile,
    "agent": Agent,
    "connections": ConnectionsFile,
    "eval": EvalFile,
}


def json_schema(kind: str) -> dict[str, Any]:
    schema = schema_of(FORMATS[kind])
    if kind == "request":
        schema["anyOf"] = [{"required": ["pipeline"]}, {"required": ["fork"]}]
    if kind == "agent":
        older = {"type": "array", "maxItems": 1, "items": {"$ref": "#/$defs/Channel"}}
        said = "The older form of `channel`: a list of one."
        schema["properties"]["channels"] = older | {"deprecated": True, "description": said}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": f"sfg {kind}",
    }


def schema_of(model: type[Model]) -> dict[str, Any]:
    return model.model_json_schema(schema_generator=_AsWritten)


class _AsWritten(GenerateJsonSchema):
    def model_schema(self, schema: core_schema.ModelSchema) -> JsonSchemaValue:
        described, model = super().model_schema(schema), schema["cls"]
        said = {name: text for base in model.__mro__[::-1] for name, text in _docs(base).items()}
        for name, field in model.model_fields.items():
            if name in said:
                described["properties"][field.alias or name]["description"] = said[name]
        return described

    def function_before_schema(
        self, schema: core_schema.BeforeValidatorFunctionSchema
    ) -> JsonSchemaValue:
        """Where one value stands for a list of one, an editor must take it too."""
        many = super().function_before_schema(schema)
        if schema["function"]["function"] is not listed or "items" not in many:
            return many
        forms = many["items"].get("anyOf", [many["items"]])
        return {"anyOf": [*(form for form in forms if "$ref" not in form), many]}


@cache
def _docs(model: type) -> dict[str, str]:
    """By name, the docstrings of the fields that the class itself declares."""
    if not issubclass(model, Model):
        return {}
    (definition,) = ast.parse(inspect.getsource(model)).body
    found = {}
    for pair in pairwise(ast.iter_child_nodes(definition)):
        match pair:
            case ast.AnnAssign(target=ast.Name(name)), ast.Expr(ast.Constant(str(text))):
                found[name] = text
    return found
