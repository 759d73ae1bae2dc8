"""JSON Schemas of the file formats, for editors."""

from typing import Any

from sfg.catalog.manifest import Manifest
from sfg.catalog.model import Model
from sfg.catalog.pack import PackFile
from sfg.catalog.pipeline import Fragment, PipelineFile
from sfg.catalog.request import DecisionFile, Request, TaskFile
from sfg.catalog.stage import StageFile

FORMATS: dict[str, type[Model]] = {
    "manifest": Manifest,
    "pipeline": PipelineFile,
    "fragment": Fragment,
    "stage": StageFile,
    "task": TaskFile,
    "request": Request,
    "decision": DecisionFile,
    "pack": PackFile,
}


def json_schema(kind: str) -> dict[str, Any]:
    return {
        "$schema": "https://json-schema.org/draft/2020-12/schema",
        **FORMATS[kind].model_json_schema(),
        "title": f"sfg {kind}",
    }
