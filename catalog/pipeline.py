"""`*.pipeline.yaml`, and the fragments that it includes."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from sfg.catalog.hosts import HostName
from sfg.catalog.manifest import Labels
from sfg.catalog.model import Model, Text, matching
from sfg.catalog.providers import ModelName
from sfg.catalog.stage import NOT_IN_SFG, JsonSchema, Requirement, StageEntry


class Include(Model):
    local: Text = Field(description="A fragment's path, relative to this file.")


class Fragment(Model):
    """A file of stages for pipelines to include. Its `model` and `agent` have no effect."""

    refused: ClassVar = {"schemas": "belongs in the pipeline that includes this file."}

    id: Text | None = None
    stages: tuple[StageEntry, ...] = ()
    include: tuple[Include, ...] = Field((), description="Included stages come first.")
    model: ModelName | None = Field(None, description="For stages that name none.")
    agent: HostName | None = Field(None, description="For stages that name none.")


class PipelineFile(Fragment):
    refused: ClassVar = dict.fromkeys(("browser", "memories", "channels"), NOT_IN_SFG)

    id: Annotated[str, matching(r"\w[\w./-]{0,119}", "letters, digits, `-`, `_`, `.` or `/`")]
    schemas: dict[str, JsonSchema] = Field({}, description="Targets of `$ref: '#/schemas/NAME'`.")
    settings: dict[str, Any] = Field({}, description="For `$setting`, and for its commands.")
    requires: tuple[Requirement, ...] = ()
    runs_on: Labels = Field((), description="Labels that its controller must carry.")
