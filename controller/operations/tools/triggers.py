"""The tools that read triggers, propose changes to their files, and fire them."""

from typing import Any

import msgspec
from pydantic import Field

from sfg.catalog.catalog import Catalog
from sfg.catalog.document import Node
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.findings import Report
from sfg.catalog.switching import switched
from sfg.catalog.trigger import Declared, check_trigger
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.admission.intake import Intake
from sfg.controller.operations import admission, calling
from sfg.controller.operations.drafting import Draft, NewFile, Revision
from sfg.controller.operations.operation import operation
from sfg.controller.operations.proposals import author_of
from sfg.controller.operations.tools import start
from sfg.controller.operations.tools.discovery import locate
from sfg.controller.sources.firing import Firer
from sfg.controller.tools.tool import Arguments
from sfg.gitstore import triggers

_NO_CAVEAT = {"caveat": None}
"""Nothing is left to say there, but callers read the key."""
_UNMERGED = {"fires": False, **_NO_CAVEAT}


class OfTrigger(Arguments):
    id: str = Field(description="A trigger's id or path.")


class Update(Revision, OfTrigger):
    pass


class Switch(OfTrigger):
    enabled: bool


class Firing(OfTrigger):
    task: start.InlineTask | None = Field(None, description="If it has none of its own.")


def _described(caller: Caller, catalog: Catalog, path: str) -> dict[str, Any]:
    root = catalog.document(path, "trigger", report := Report())
    if (trigger := check_trigger(catalog, root, report) if root else None) is None:
        return {"path": path, "fires": False, "errors": list(map(str, report.errors))}
    declared = Declared(trigger.id, path, trigger, report.errors)
    view = msgspec.to_builtins(triggers.view(caller.store, declared))
    return {**view, **trigger.written(), "fires": declared.live is not None}


def _path(caller: Caller, draft: Draft, name: str) -> str:
    try:
        return draft.existing("trigger", locate(draft.catalog, "trigger", name))
    except NotFoundError as error:
        # A fault may hide the id.
        described = (
            _described(caller, draft.catalog, path) for path in draft.catalog.files("trigger")
        )
        faults = [found["errors"][0] for found in described if "id" not in found]
        raise NotFoundError("\n".join([str(error), *faults[:5]])) from None


@operation()
def list_triggers(caller: Caller, _: Arguments) -> dict[str, Any]:
    """List the triggers, each with its last and next firing, and what is wrong with it."""
    catalog = Draft(caller).catalog
    found = [_described(caller, catalog, path) for path in catalog.files("trigger")]
    return {"triggers": found, "fires": any(each["fires"] for each in found), **_NO_CAVEAT}


@operation(OfTrigger)
def get_trigger(caller: Caller, args: OfTrigger) -> dict[str, Any]:
    """Show a trigger, with its YAML as it is written."""
    path = _path(caller, draft := Draft(caller), args.id)
    return _described(caller, draft.catalog, path) | {"content": draft.text(path), **_NO_CAVEAT}


@operation(NewFile)
def create_trigger(caller: Caller, args: NewFile) -> dict[str, Any]:
    """Propose a new NAME.trigger.yaml. It has `id`, `pipeline` and `task` (both ids), `enabled`,
    and `kind`: manual, schedule with `schedule: {cron, timezone}`, or event with `event: {source,
    match, config}`. It is checked, and committed to a proposal branch for a person to merge."""
    return Draft(caller).create("trigger", args) | _UNMERGED


@operation(Update)
def update_trigger(caller: Caller, args: Update) -> dict[str, Any]:
    """Propose a change to a trigger's file. It is checked, and committed to a proposal branch for
    a person to merge."""
    draft = Draft(caller)
    return draft.edit("trigger", _path(caller, draft, args.id), args) | _UNMERGED


@operation(Switch)
def set_trigger_enabled(caller: Caller, args: Switch) -> dict[str, Any]:
    """Propose switching a trigger on or off, on a branch for a person to merge."""
    path = _path(caller, draft := Draft(caller), args.id)
    if (content := switched(path, draft.text(path).encode(), args.enabled)) is None:
        raise SfgError(f"{path} has no plain `enabled: true` or `false`. Use update_trigger.")
    whole = Revision.model_validate({"content": content.decode()})
    return draft.edit("trigger", path, whole) | _UNMERGED


@operation(Firing)
def fire_trigger(caller: Caller, args: Firing) -> dict[str, Any]:
    """Fire an enabled trigger of the watched branch now, whatever its kind. Returns its run's id
    at once: follow it with wait_run."""
    store = caller.store
    task = Node.of(args.task.model_dump(exclude_none=True), "(arguments)") if args.task else None
    with start.in_step(caller) as sync:
        firer = Firer(store, sync, Intake(store, sync, calling.Notices()))
        declared, name = firer.live(args.id), admission.fresh_id(args.id)
        run, plan, *_ = verdict = firer.judge(declared, name, None, str(author_of(caller)), task)
        if plan is None:
            raise SfgError(admission.why_not(run))
        if not calling.is_person(caller):
            start.refuse_authority(run.request or {}, firer.catalog.manifest.budget)
        firer.get_ready()
        posted = calling.post(caller, admission.entry_for(verdict), [run.catalog_commit], run.home)
        firer.note_firing(declared.id, name)
    return posted
