"""What `sfg projects` and `sfg service` do and print."""

from datetime import UTC, datetime
from pathlib import Path

from msgspec.structs import asdict

from sfg.catalog.errors import SfgError
from sfg.catalog.text import count, one_line, printable, span
from sfg.controller.cli.terminal import say, say_json, table
from sfg.controller.engine import projects
from sfg.controller.engine.projects import Project
from sfg.controller.service import presence

_STOP_SECONDS = 120
_NONE = "No project is registered. `sfg projects add DIR` adds one."
_NOT_RUNNING = "The service is not running."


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


def status(*, as_json: bool) -> None:
    report, log = presence.current(), presence.file("log")
    if report is None:
        last = str(log) if log.exists() else None
        if as_json:
            say_json({"running": False, "pid": None, "log": last, "projects": []})
        else:
            say(f"{_NOT_RUNNING} `sfg watch --all` or `sfg run --detach` starts it.")
            say(*([printable(f"Its last log is {last}")] if last else []))
        return
    uptime = max((datetime.now(UTC) - report.started_at).total_seconds(), 0)
    if as_json:
        say_json({"running": True, "uptime_seconds": round(uptime, 1)} | asdict(report))
        return
    doing = "is stopping" if report.stopping else "runs"
    say(f"The service {doing} as process {report.pid}, and has been up for {span(uptime)}.")
    say(printable(f"Log: {report.log or 'the output of its `sfg watch --all`'}"))
    say(*([f"Ingress: {report.ingress}/p/NAME/"] if report.ingress else []))
    rows = [[p.name, p.state, count(p.runs, "run") if p.runs else ""] for p in report.projects]
    say(*table(rows, "  "))
    say(*(printable(f"{p.name}: {p.error}") for p in report.projects if p.error))


def stop(*, as_json: bool) -> None:
    report = presence.stop(_STOP_SECONDS)
    if as_json:
        say_json({"stopped": report is not None, "pid": report and report.pid})
    else:
        say("The service has stopped. Its runs are saved and released." if report else _NOT_RUNNING)
