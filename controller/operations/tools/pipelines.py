"""The tools that read and propose pipelines, stages and tasks."""

from typing import Any

from pydantic import Field

from sfg.catalog import names
from sfg.catalog.document import Node
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.tree import resolve
from sfg.controller.agents.caller import Caller
from sfg.controller.operations.bounds import part_of
from sfg.controller.operations.calling import Offset
from sfg.controller.operations.drafting import Draft, Kind, NewFile, Revision, is_of_kind
from sfg.controller.operations.operation import operation
from sfg.controller.operations.tools.discovery import locate
from sfg.controller.tools.tool import Arguments

_READABLE: tuple[Kind, ...] = ("pipeline", "stage", "task")


class Reading(Arguments):
    pipeline: str = Field(description="A pipeline's id or path; or a stage's or a task's path.")
    offset: Offset = 0


class Edit(Revision):
    path: str = Field(description="From the repository's root.")


@operation(Reading)
def read_pipeline(caller: Caller, args: Reading) -> dict[str, Any]:
    """Read a pipeline's YAML as it is written, with your own proposals applied. `uses` lists the
    files of its stages, which this reads too, as it does a task's."""
    draft = Draft(caller)
    path = locate(draft.catalog, "pipeline", args.pipeline)
    root = draft.catalog.document(path, "pipeline", Report()) or Node(path)
    is_fragment = names.kind_of(path) is None and set(root.fields or "-") <= {"stages", "include"}
    if not is_fragment and not any(is_of_kind(draft.catalog, kind, path) for kind in _READABLE):
        raise SfgError(f"{path} is not the file of a pipeline, a stage or a task.")
    references = (
        item.child(key)
        for section, key in (("include", "local"), ("stages", "uses"))
        for item in root.at(section).items or ()
    )
    uses = [resolve(node.spelling, path) for node in references if node and node.spelling]
    about = {"path": path, "commit": draft.commit, "uses": list(filter(None, uses))}
    return about | part_of(draft.text(path), args.offset)


@operation(NewFile)
def create_pipeline(caller: Caller, args: NewFile) -> dict[str, Any]:
    """Propose a new NAME.pipeline.yaml. It has an `id` and `stages`. A stage has an `id` and one
    of `system_prompt` (an agent), `run` (a command) or `ask` (a person), or else `uses` a stage's
    file. Of several, the first has `entry: true`, and `route: [{to: ID}]` leads on. It is checked,
    and committed to a proposal branch: it cannot run until a person merges that."""
    return Draft(caller).create("pipeline", args)


@operation(Edit)
def edit_pipeline(caller: Caller, args: Edit) -> dict[str, Any]:
    """Propose a change to a pipeline's file. It is checked, and committed to a proposal branch:
    runs use the old one until a person merges that."""
    return Draft(caller).edit("pipeline", args.path, args)


@operation(NewFile)
def create_stage(caller: Caller, args: NewFile) -> dict[str, Any]:
    """Propose a new ID.stage.yaml, for a pipeline's `uses`. It has that `id`, one of
    `system_prompt`, `run` or `ask`, and no `entry` or `route`. It is checked, and committed to a
    proposal branch for a person to merge."""
    return Draft(caller).create("stage", args)


@operation(Edit)
def edit_stage(caller: Caller, args: Edit) -> dict[str, Any]:
    """Propose a change to a stage's own file. It is checked with the pipelines that use it, and
    committed to a proposal branch for a person to merge."""
    return Draft(caller).edit("stage", args.path, args)


@operation(NewFile)
def create_task(caller: Caller, args: NewFile) -> dict[str, Any]:
    """Propose a new NAME.task.yaml. It has an `id` and a `goal`, and may have `context`,
    `constraints` and `input`. It is checked, and committed to a proposal branch for a person to
    merge. start_run also takes a task with no file."""
    return Draft(caller).create("task", args)


@operation(Edit)
def edit_task(caller: Caller, args: Edit) -> dict[str, Any]:
    """Propose a change to a task's file. It is checked, and committed to a proposal branch for a
    person to merge."""
    return Draft(caller).edit("task", args.path, args)
