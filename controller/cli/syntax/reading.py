"""The verbs that only read."""

from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli.opening import keeping_up, open_run, open_store
from sfg.controller.cli.syntax import parameters as p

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
    from sfg.controller.cli.verbs import status

    status.status(
        open_run(run, fresh=watch),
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
    from sfg.controller.cli.verbs import log

    if not follow:
        log.log(open_run(run), run, stage, attempt, prompt=prompt, as_json=as_json)
    elif attempt is not None or prompt or as_json:
        raise SfgError("--follow cannot go with --attempt, --prompt or --json.")
    else:
        with keeping_up(store := open_run(run, fresh=True)) as fetch:
            log.follow(store, run, stage, fetch)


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
    from sfg.controller.cli.verbs import show

    show.show(open_run(run), run, stage, artifact, attempt, checks=checks, as_json=as_json)


@app.command()
def diff(
    run: p.Run,
    name: p.StageOrRun = None,
    stage: Annotated[str | None, Argument(help="Of two runs, compare only this stage.")] = None,
    attempt: p.Attempt = None,
    stat: Annotated[bool, Option("--stat", help="Only how much changed in each file.")] = False,
    as_json: p.Json = False,
) -> None:
    """Print what a run or a stage changed, or how two runs differ.

    Given a gate, it prints what is under review there. Two runs are compared stage by stage: in
    prompt, envelope, code, time and cost. RUN_A..RUN_B means two runs, whatever stages they have.
    """
    from sfg.controller.cli.verbs import diff

    store, pair = diff.subject(run, name, stage)
    if pair is None:
        diff.diff(store, run, name, attempt, stat=stat, as_json=as_json)
    elif attempt is not None:
        raise SfgError("--attempt is for one run's stage. Leave it out to compare two runs.")
    else:
        from sfg.controller.cli.verbs import diff_runs

        diff_runs.diff(store, *pair, stat=stat, as_json=as_json)


@app.command()
def stats(
    by: Annotated[
        Literal["pipeline", "stage", "role", "host", "model"], Option(help="What to compare.")
    ] = "pipeline",
    days: Annotated[
        int, Option(help="How far back. 0 means all.", metavar="N", min=0, max=36_500)
    ] = 30,
    pipeline: Annotated[str | None, Option(help="Only its runs.", metavar="ID")] = None,
    as_json: p.Json = False,
) -> None:
    """Print pass rates, durations and costs."""
    from sfg.controller.cli.verbs import stats

    stats.stats(open_store(), by, days, pipeline, as_json=as_json)


@app.command()
def web(
    port: Annotated[int, Option(help="0 takes a free one.", metavar="N", min=0, max=65535)] = 7340,
    host: Annotated[
        str, Option(help="Any but loopback needs $SFG_WEB_TOKEN.", metavar="ADDRESS")
    ] = "127.0.0.1",
    fetch: Annotated[bool, Option("--fetch", help="Keep fetching from the remote.")] = False,
    export: Annotated[
        Path | None, Option(help="Write the pages there, and serve nothing.", metavar="DIR")
    ] = None,
    every: Annotated[bool, Option("--all", help="For all registered projects.")] = False,
) -> None:
    """Serve the read-only dashboard."""
    from sfg.controller.cli.verbs import web

    if export and fetch:
        raise SfgError("--export writes what this clone has. Run `sfg sync --archive` first.")
    if export and every:
        raise SfgError("--export writes one project. Run it in each, without --all.")
    if export:
        web.write_out(open_store(), export)
    else:
        web.serve(None if every else open_store(), host, port, fetch=fetch)
