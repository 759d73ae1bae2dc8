"""`sfg [-C DIR] VERB`. Imports are most of a short command's time, so each verb does its own."""

import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli import narrowing
from sfg.controller.cli.syntax import (
    agents,
    evals,
    mcp,
    new_run,
    orders,
    project,
    provenance,
    reading,
    running,
    secrets,
    service,
    sessions,
    stage,
    tools,
    triggers,
    upkeep,
)
from sfg.controller.cli.terminal import WaitingError, say, silence, warn

app = typer.Typer(
    help="Run AI agent pipelines from git: commit a request, and sfg runs it and records it.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(project.app)
app.add_typer(running.app)
app.add_typer(new_run.app)
app.add_typer(orders.app)
app.add_typer(reading.app)
app.add_typer(provenance.app)
app.add_typer(upkeep.app)
app.add_typer(stage.app, name="stage")
app.add_typer(secrets.app, name="secrets")
agents.app.add_typer(sessions.app)
app.add_typer(agents.app, name="agents")
app.add_typer(evals.app, name="eval")
app.add_typer(tools.app, name="tools")
app.add_typer(triggers.app, name="triggers")
app.add_typer(mcp.app)
app.add_typer(service.projects, name="projects")
app.add_typer(service.service, name="service")


def _change_folder(folder: Path | None) -> None:
    try:
        os.chdir(folder or ".")
    except OSError as error:
        raise SfgError(f"Cannot work in {folder}: {error.strerror}.") from None


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"sfg {version('sfg')}")
        raise typer.Exit


@app.callback()
def _options(
    folder: Annotated[
        Path | None,
        Option("-C", help="Work as if started there.", metavar="DIR", callback=_change_folder),
    ] = None,
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


def _exit_code() -> int:
    try:
        narrowing.narrowed(app, sys.argv[1:])(prog_name="sfg")
    except SystemExit as leaving:
        # Typer ends with 2 on a usage error, and with 1 when the reader of a pipe has gone.
        return (
            0
            if isinstance(leaving.__context__, BrokenPipeError)
            else min(int(leaving.code or 0), 1)
        )
    except WaitingError:
        return 2
    except SfgError as error:
        warn(str(error))
    except OSError as error:
        warn(f"{error.strerror or error}" + (f": {error.filename}" if error.filename else "."))
    return 1


def main() -> None:
    # Most of what start-up allocates lives until exit, and collecting it is wasted time.
    gc.set_threshold(100_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Looking for them is slow.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    code = _exit_code()
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        silence(sys.stdout)
    gc.freeze()
    sys.exit(code)
