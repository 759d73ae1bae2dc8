"""The tools that tell what a project has. Only an MCP client sees the working tree."""

import contextlib
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic import Field

from sfg.catalog import briefs, validation
from sfg.catalog.catalog import Catalog, Kind
from sfg.catalog.describing import plan_json
from sfg.catalog.document import Node, parse
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.findings import Report
from sfg.catalog.providers import WELL_KNOWN
from sfg.catalog.text import one_line
from sfg.catalog.tree import UnreadableError
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.machine import personal
from sfg.controller.hosts.equipment import OWN_SKILLS, key_variables
from sfg.controller.operations import health, working_tree
from sfg.controller.operations.calling import is_person
from sfg.controller.operations.drafting import inside
from sfg.controller.operations.operation import operation
from sfg.controller.operations.proposals import catalog_at, seen_by
from sfg.controller.tools.tool import Arguments


class OfPipeline(Arguments):
    pipeline: str = Field(description="A pipeline's id or path.")


class Files(Arguments):
    paths: list[str] = Field([], max_length=100, description="Files or folders. Default: all.")


def _seen(caller: Caller) -> tuple[Catalog, dict[str, Any]]:
    """The caller's catalog, and which that is."""
    if caller.client and caller.store.repo.checkout:
        return working_tree.seen_in(caller)
    commit = seen_by(caller)
    which = {"commit": commit, "with_proposal": commit != caller.store.watched_tip()}
    return catalog_at(caller, commit), which


def locate(catalog: Catalog, kind: Kind, name: str) -> str:
    report = Report()
    if (path := catalog.locate(kind, Node.of(name, "(arguments)"), report)) is None:
        raise NotFoundError(report.errors[0].message)
    return path


def _said(root: Node | None, key: str) -> str | None:
    node = root.child(key) if root else None
    return one_line(node.spelling, 300) if node and node.spelling else None


@operation()
def get_started(caller: Caller, _: Arguments) -> dict[str, Any]:
    """Say what this project has, and which tools to call first."""
    catalog, which = _seen(caller)
    pipelines = list(catalog.ids("pipeline"))
    steps = [
        "get_health tells what this machine lacks.",
        "describe_pipeline shows a pipeline's stages, and the input that it takes."
        if pipelines
        else "There is no pipeline. create_pipeline proposes one, for a person to merge.",
        "start_run asks for a run, and wait_run follows it until it ends or needs a person.",
        "list_waiting shows the questions, and answer_gate answers one."
        if is_person(caller)
        else "list_waiting shows the questions, each with the command for the user to answer it.",
        "get_envelope, read_artifact and get_run_diff give the results.",
    ]
    return which | {"pipelines": pipelines, "tasks": list(catalog.ids("task")), "steps": steps}


@operation()
def get_health(caller: Caller, _: Arguments) -> dict[str, Any]:
    """Check git, the catalog, the hosts, the keys and the sandbox, and give the fix for each
    miss. No model is called."""
    store = caller.store
    checks = dict.fromkeys(
        health.checks(lambda: (store.repo, catalog_at(caller, store.watched_tip())))
    )
    is_well = all(check.state != "miss" for check in checks)
    return {"ok": is_well, "checks": [check._asdict() for check in checks]}


@operation()
def list_pipelines(caller: Caller, _: Arguments) -> dict[str, Any]:
    """List the pipelines, each with its stages, or with the first thing that is wrong with it."""
    catalog, which = _seen(caller)
    rows = []
    for name, paths in catalog.ids("pipeline").items():
        for path in paths:
            plan = catalog.pipeline(path, report := Report())
            about = _said(catalog.document(path, "pipeline", Report()), "description")
            rows.append(
                {"id": name, "path": path, "description": about}
                | {"stages": [stage.id for stage in plan.stages] if plan else []}
                | {"error": next(map(str, report.errors), None)}
            )
    return which | {"pipelines": rows}


@operation()
def list_tasks(caller: Caller, _: Arguments) -> dict[str, Any]:
    """List the tasks that have a file, each with the start of its goal."""
    catalog, which = _seen(caller)
    rows = [
        {"id": name, "path": path, "goal": _said(catalog.document(path, "task", Report()), "goal")}
        for name, paths in catalog.ids("task").items()
        for path in paths
    ]
    return which | {"tasks": rows}


@operation(OfPipeline)
def describe_pipeline(caller: Caller, args: OfPipeline) -> dict[str, Any]:
    """Show a pipeline's stages and routes, their hosts and models, and where it needs a person.
    `input` has the schemas that a task's input must fit."""
    catalog, which = _seen(caller)
    report = Report()
    report.absorb(catalog.manifest_report)
    plan = catalog.pipeline(locate(catalog, "pipeline", args.pipeline), report)
    if plan is None or report.errors:
        raise SfgError("\n".join(["The pipeline is not valid:", *map(str, report.errors[:20])]))
    takes = {s.id: s.input_schema for s in plan.stages if not s.parents and s.input_schema}
    return which | plan_json(plan) | {"input": takes}


@operation(Files)
def validate(caller: Caller, args: Files) -> dict[str, Any]:
    """Check the catalog, with your own proposals applied, and list every finding. An MCP client
    has the working tree checked, and any other caller what is committed."""
    catalog, which = _seen(caller)
    return which | validation.validate(catalog, [inside(path) for path in args.paths]).as_json()


@operation()
def list_providers(caller: Caller, _: Arguments) -> dict[str, Any]:
    """List the model providers, with the variables that hold their keys and whether one is set.
    No key is shown or tried."""
    manifest, values = _seen(caller)[0].manifest, personal.variables()
    rows = [
        {
            "id": name,
            "api": manifest.api_of(name),
            "key_variables": (variables := key_variables(name, manifest)),
            "has_key": any(map(values.get, variables)) if variables else None,
        }
        for name in dict.fromkeys([*manifest.providers, *WELL_KNOWN])
    ]
    return {"providers": rows}


@operation()
def list_models(caller: Caller, _: Arguments) -> dict[str, Any]:
    """List the project's default model, and those that its pipelines use. No provider is asked
    what it has: any PROVIDER/NAME of one in list_providers can be named."""
    catalog = _seen(caller)[0]
    default = catalog.manifest.model
    users: dict[str, set[str]] = defaultdict(set, {default: set()} if default else {})
    for plan in filter(None, (catalog.pipeline(p, Report()) for p in catalog.files("pipeline"))):
        for model in filter(None, (stage.model for stage in plan.agents)):
            users[model].add(plan.id)
    rows = [{"id": model, "pipelines": sorted(ids)} for model, ids in users.items()]
    return {"default": default, "models": rows}


@operation()
def list_skills(caller: Caller, _: Arguments) -> dict[str, Any]:
    """List the skills that a stage or an agent can name: the project's, and this user's own."""
    found: dict[str, dict[str, Any]] = {}
    for folder, name, content in _skill_files(_seen(caller)[0]):
        about = None
        if len(parts := re.split(rb"(?m)^(?:\xef\xbb\xbf)?---\s*$", content, maxsplit=2)) == 3:
            about = _said(parse(name, parts[1], Report(), ""), "description")
        found.setdefault(name, {"name": name, "description": about, "folder": folder})
    return {"skills": list(found.values())}


def _skill_files(catalog: Catalog) -> Iterator[tuple[str, str, bytes]]:
    """In the order in which a stage looks for one."""
    for folder in briefs.SKILL_FOLDERS:
        inner = (p[len(folder) + 1 :] for p in catalog.tree.paths() if p.startswith(f"{folder}/"))
        for name in dict.fromkeys(path.partition("/")[0] for path in inner):
            with contextlib.suppress(UnreadableError):
                if (content := catalog.tree.read(f"{folder}/{name}/SKILL.md")) is not None:
                    yield folder, name, content
    for folder in OWN_SKILLS:
        for file in sorted(Path(folder).expanduser().glob("*/SKILL.md")):
            with contextlib.suppress(OSError):
                yield folder, file.parent.name, file.read_bytes()
