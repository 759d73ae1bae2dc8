"""`sfg service status` and `stop`."""

from datetime import UTC, datetime

from msgspec.structs import asdict

from sfg.catalog.text import count, printable, span
from sfg.controller.cli.terminal import say, say_json, table
from sfg.controller.service import presence

_STOP_SECONDS = 120
_NOT_RUNNING = "The service is not running."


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
