"""The verbs that say where code came from. As in `main`, each does its own imports."""

from typing import Annotated

import typer
from typer import Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli import parameters as p

app = typer.Typer()


@app.command()
def verify(
    run: p.MaybeRun = None,
    commit: Annotated[
        str | None, Option(help="Ask whether this code is a run's result.", metavar="REV")
    ] = None,
    require_signed: Annotated[
        bool, Option("--require-signed", help="Also fail on what is not signed.")
    ] = False,
    as_json: p.Json = False,
) -> None:
    """Check a run's record and decisions, or that a commit is the result of a good run."""
    if commit is not None:
        from sfg.controller.cli import attesting

        attesting.verify(
            p.open_run(run), commit, run, require_signed=require_signed, as_json=as_json
        )
    elif run is not None:
        from sfg.controller.cli import verifying

        verifying.verify(p.open_run(run), run, require_signed=require_signed, as_json=as_json)
    else:
        raise SfgError("Name a run, or a commit with --commit, such as `sfg verify --commit HEAD`.")


@app.command()
def seal(run: p.Run, as_json: p.Json = False) -> None:
    """Vouch for a run as it stands, with the present secret."""
    from sfg.controller.cli import verifying

    verifying.seal(p.open_run(run), run, as_json=as_json)
