"""`sfg stage`: its verbs and their options."""

from typing import Annotated

import typer
from typer import Option

from sfg.controller.cli.opening import open_run, open_store
from sfg.controller.cli.syntax import parameters as p

app = typer.Typer(help="Do a stage's work yourself, or look into an attempt.", no_args_is_help=True)


@app.command("open")
def open_stage(
    run: p.Run,
    stage: p.Stage,
    attempt: p.Attempt = None,
    fresh: Annotated[bool, Option("--fresh", help="As it began, not as it was left.")] = False,
    as_json: p.Json = False,
) -> None:
    """Rebuild an attempt's or a conflict's worktree, with its prompt and environment."""
    from sfg.controller.cli.verbs import stages

    stages.open_stage(open_run(run, fresh=True), run, stage, attempt, fresh=fresh, as_json=as_json)


@app.command()
def submit(
    run: p.MaybeRun = None,
    stage: p.MaybeStage = None,
    summary: Annotated[
        str | None, Option("--summary", "-m", help="What you did.", metavar="TEXT")
    ] = None,
    failure: Annotated[bool, Option("--failure", help="Report that it cannot be done.")] = False,
    go_on: p.Continue = False,
    key: p.Key = None,
    as_json: p.Json = False,
) -> None:
    """Hand in an opened worktree. It passes the same checks as any attempt."""
    from sfg.controller.cli.verbs import stages

    store = open_store()
    stages.submit(store, run, stage, summary, key, failure=failure, go_on=go_on, as_json=as_json)


@app.command()
def close(
    run: p.MaybeRun = None,
    stage: p.MaybeStage = None,
    force: Annotated[bool, Option("--force", help="Even with work not handed in.")] = False,
    as_json: p.Json = False,
) -> None:
    """Remove an opened worktree."""
    from sfg.controller.cli.verbs import stages

    stages.close(open_store(), run, stage, force=force, as_json=as_json)
