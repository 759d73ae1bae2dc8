"""`*.pipeline.yaml`, and the fragments that it includes."""

from typing import Annotated, Any, ClassVar

from pydantic import Field

from sfg.catalog.hosts import HostName
from sfg.catalog.manifest import Labels
from sfg.catalog.model import Model, Text, matching
from sfg.catalog.providers import ModelName
from sfg.catalog.stage import NOT_IN_SFG, JsonSchema, Requirement, StageEntry


class Include(Model):
    local: Text
    """A fragment's path, relative to this file."""


class Fragment(Model):
    """A file of stages for pipelines to include. Its `model` and `agent` have no effect."""

    refused: ClassVar = {"schemas": "belongs in the pipeline that includes this file."}

    id: Text | None = None
    """Has no effect."""
    stages: tuple[StageEntry, ...] = ()
    """Its stages. Those that are ready start in this order."""
    include: tuple[Include, ...] = ()
    """Fragments whose stages come before its own."""
    model: ModelName | None = None
    """Has no effect: the including pipeline's counts."""
    agent: HostName | None = None
    """Has no effect: the including pipeline's counts."""


class PipelineFile(Fragment):
    refused: ClassVar = dict.fromkeys(("browser", "memories", "channels"), NOT_IN_SFG)

    id: Annotated[str, matching(r"\w[\w./-]{0,119}", "letters, digits, `-`, `_`, `.` or `/`")]
    """What requests and triggers name it by."""
    model: ModelName | None = None
    """The model of the stages that name none."""
    agent: HostName | None = None
    """The host of the stages that name none."""
    schemas: dict[str, JsonSchema] = Field({})
    """Targets of `$ref: '#/schemas/NAME'`."""
    settings: dict[str, Any] = Field({})
    """Values for `{$setting: NAME}`. Commands find them in `$SFG_INPUT`."""
    requires: tuple[Requirement, ...] = ()
    """Programs that must be on PATH before a run starts."""
    runs_on: Labels = ()
    """Labels that its controller must carry."""
