"""JSON Schemas of the file formats, for editors."""

from typing import Any

from sfg.catalog.agent import Agent
from sfg.catalog.connections import ConnectionsFile
from sfg.catalog.eval_file import EvalFile
from sfg.catalog.manifest import Manifest
from sfg.catalog.model import Model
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
    schema = FORMATS[kind].model_json_schema()
    if kind == "request":
        schema["anyOf"] = [{"required": ["pipeline"]}, {"required": ["fork"]}]
    if kind == "agent":
        older = {"type": "array", "maxItems": 1, "items": {"$ref": "#/$defs/Channel"}}
        schema["properties"]["channels"] = older | {"deprecated": True}
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **schema,
        "title": f"sfg {kind}",
    }
