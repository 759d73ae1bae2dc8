"""`sfg projects`: the repositories that the service watches."""

from pathlib import Path

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line, printable
from sfg.controller.cli.terminal import say, say_json, table
from sfg.controller.engine.machine import projects
from sfg.controller.engine.machine.projects import Project
from sfg.controller.service import presence

_NONE = "No project is registered. `sfg projects add DIR` adds one."


def _described(project: Project) -> dict[str, object]:
    return {"name": project.name, "path": str(project.path), "branch": project.branch}


def _problem(project: Project) -> str | None:
    try:
        project.store()
    except (SfgError, OSError) as error:
        return str(error)
    return None


def add(folder: Path, name: str | None, branch: str | None, *, as_json: bool) -> None:
    before = projects.registered()
    project = projects.add(folder.expanduser().absolute(), name, branch)
    if as_json:
        say_json(_described(project) | {"changed": project not in before})
        return
    verb = "Registered already:" if project in before else "Registered"
    say(printable(f"{verb} {project.name}, at {project.path}, to be watched on {project.branch}."))
    if presence.current() is None:
        say("`sfg watch --all` watches every project.")


def list_projects(*, as_json: bool) -> None:
    errors = {project: _problem(project) for project in projects.registered()}
    if as_json:
        say_json({"projects": [_described(p) | {"error": error} for p, error in errors.items()]})
        return
    rows = [[p.name, one_line(p.branch or ""), one_line(str(p.path), 1000)] for p in errors]
    say(*(table([["PROJECT", "BRANCH", "FOLDER"], *rows]) if rows else [_NONE]))
    say(*(printable(f"{p.name}: {error}") for p, error in errors.items() if error))


def remove(name_or_path: str, *, as_json: bool) -> None:
    project = projects.remove(name_or_path)
    if as_json:
        say_json(_described(project))
    else:
        say(printable(f"Removed {project.name}. Nothing in {project.path} was touched."))
