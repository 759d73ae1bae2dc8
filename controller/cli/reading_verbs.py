"""The verbs that only read. As in `main`, each does its own imports."""

from typing import Annotated

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli import parameters as p

app = typer.Typer()


@app.command()
def status(
    run: p.MaybeRun = None,
    waiting: Annotated[bool, Option("--waiting", help="Only what needs a person.")] = False,
    watch: Annotated[bool, Option("--watch", "-w", help="Keep it up to date.")] = False,
    every: Annotated[bool, Option("--all", help="With the runs in the archive.")] = False,
    as_json: p.Json = False,
) -> None:
    """List the runs, or show one as its graph of stages."""
    from sfg.controller.cli import reading

    reading.status(
        p.open_run(run, fresh=watch),
        run,
        waiting=waiting,
        watch=watch,
        every=every,
        as_json=as_json,
    )


@app.command()
def log(
    run: p.Run,
    stage: p.MaybeStage = None,
    follow: Annotated[bool, Option("--follow", "-f", help="Print output as it comes.")] = False,
    attempt: p.Attempt = None,
    prompt: Annotated[bool, Option("--prompt", help="Print what the agent was told.")] = False,
    as_json: p.Json = False,
) -> None:
    """Print the output of a stage, or of all of them."""
    from sfg.controller.cli import logs

    if not follow:
        logs.log(p.open_run(run), run, stage, attempt, prompt=prompt, as_json=as_json)
    elif attempt is not None or prompt or as_json:
        raise SfgError("--follow cannot go with --attempt, --prompt or --json.")
    else:
        with p.keeping_up(store := p.open_run(run, fresh=True)) as fetch:
            logs.follow(store, run, stage, fetch)


@app.command()
def show(
    run: p.Run,
    stage: p.MaybeStage = None,
    artifact: Annotated[str | None, Argument(help="An artifact's name or path.")] = None,
    attempt: p.Attempt = None,
    checks: Annotated[bool, Option("--checks", help="Print its checks, with evidence.")] = False,
    as_json: p.Json = False,
) -> None:
    """Print a stage's envelope, or one of its artifacts."""
    from sfg.controller.cli import reading

    reading.show(p.open_run(run), run, stage, artifact, attempt, checks=checks, as_json=as_json)


@app.command()
def diff(
    run: p.Run,
    stage: p.MaybeStage = None,
    attempt: p.Attempt = None,
    stat: Annotated[bool, Option("--stat", help="Only how much changed in each file.")] = False,
    as_json: p.Json = False,
) -> None:
    """Print what a run or a stage changed. Given a gate, what is under review there."""
    from sfg.controller.cli import reading

    reading.diff(p.open_run(run), run, stage, attempt, stat=stat, as_json=as_json)
