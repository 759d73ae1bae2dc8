"""The tools that read and propose triggers' files. No trigger fires, and each result says so."""

from typing import Any

from pydantic import Field

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.findings import Report
from sfg.catalog.text import one_line
from sfg.catalog.trigger import check_trigger
from sfg.catalog.unbuilt import CODE as NOT_BUILT
from sfg.controller.agents.caller import Caller
from sfg.controller.operations.discovery import locate
from sfg.controller.operations.drafting import Draft, NewFile, Revision
from sfg.controller.operations.operation import operation
from sfg.controller.tools.tool import Arguments

_INERT = "Triggers are not built yet: their files are checked, and none fires."
_NO_FIRING = {"fires": False, "caveat": _INERT}


class OfTrigger(Arguments):
    id: str = Field(description="A trigger's id or path.")


class Update(Revision, OfTrigger):
    pass


class Switch(OfTrigger):
    enabled: bool


class Firing(OfTrigger):
    task: dict[str, Any] | None = None


def _described(catalog: Catalog, path: str) -> dict[str, Any]:
    report = Report()
    root = catalog.document(path, "trigger", report)
    trigger = check_trigger(catalog, root, report) if root else None
    errors = [str(finding) for finding in report.errors]
    return (trigger.written() if trigger else {}) | {"path": path, "errors": errors}


def _path(draft: Draft, name: str) -> str:
    try:
        return draft.existing("trigger", locate(draft.catalog, "trigger", name))
    except NotFoundError as error:
        # `sfg validate` does not read these files, so the faults that hide an id are told here.
        described = (_described(draft.catalog, path) for path in draft.catalog.files("trigger"))
        faults = [found["errors"][0] for found in described if "id" not in found]
        raise NotFoundError("\n".join([str(error), *faults[:5]])) from None


@operation()
def list_triggers(caller: Caller, _: Arguments) -> dict[str, Any]:
    """List the triggers' files, each with what is wrong with it. None fires in this version."""
    catalog = Draft(caller).catalog
    found = [_described(catalog, path) for path in catalog.files("trigger")]
    return {"triggers": found, **_NO_FIRING}


@operation(OfTrigger)
def get_trigger(caller: Caller, args: OfTrigger) -> dict[str, Any]:
    """Show a trigger, with its YAML as it is written. None fires in this version."""
    path = _path(draft := Draft(caller), args.id)
    return _described(draft.catalog, path) | {"content": draft.text(path), **_NO_FIRING}


@operation(NewFile)
def create_trigger(caller: Caller, args: NewFile) -> dict[str, Any]:
    """Propose a new NAME.trigger.yaml. It has `id`, `pipeline` and `task` (both ids), `enabled`,
    and `kind`: manual, schedule with `schedule: {cron, timezone}`, or event with `event: {source,
    match, config}`. It is checked, and committed to a proposal branch for a person to merge. None
    fires in this version."""
    return Draft(caller).create("trigger", args) | _NO_FIRING


@operation(Update)
def update_trigger(caller: Caller, args: Update) -> dict[str, Any]:
    """Propose a change to a trigger's file. It is checked, and committed to a proposal branch for
    a person to merge. None fires in this version."""
    draft = Draft(caller)
    return draft.edit("trigger", _path(draft, args.id), args) | _NO_FIRING


@operation(Switch)
def set_trigger_enabled(caller: Caller, args: Switch) -> dict[str, Any]:
    """Propose switching a trigger on or off, on a branch for a person to merge. None fires in
    this version, whatever this says."""
    path = _path(draft := Draft(caller), args.id)
    root, lines = draft.catalog.document(path, "trigger", Report()), draft.text(path).split("\n")
    node = root.child("enabled") if root else None
    line = "".join(lines[node.line - 1 : node.line]) if node else ""
    # Only that word changes, so that comments and layout stay.
    if not (node and node.spelling and line.startswith(node.spelling, node.column - 1)):
        raise SfgError(f"{path} has no plain `enabled: true` or `false`. Use update_trigger.")
    before, after = line[: node.column - 1], line[node.column - 1 + len(node.spelling) :]
    lines[node.line - 1] = before + str(args.enabled).lower() + after
    whole = Revision.model_validate({"content": "\n".join(lines)})
    return draft.edit("trigger", path, whole) | _NO_FIRING


@operation(Firing)
def fire_trigger(caller: Caller, args: Firing) -> None:
    """Always refused: triggers are not built in this version. Use start_run."""
    instead = "Give its pipeline and task to start_run."
    raise SfgError(f"`{one_line(args.id)}` was not fired. {_INERT} {instead} [{NOT_BUILT}]")
