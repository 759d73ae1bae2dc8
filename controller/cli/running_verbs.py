"""The verbs that run a controller. As in `main`, each does its own imports."""

from typing import Annotated

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli import parameters as p
from sfg.controller.cli.keys import Key

app = typer.Typer()


@app.command()
def reconcile(backlog: p.Backlog = None, labels: p.Labels = None, as_json: p.Json = False) -> None:
    """Start committed requests, and work until nothing can move."""
    from sfg.controller.cli import driving

    driving.reconcile(p.open_store(), backlog, labels or (), as_json=as_json)


@app.command()
def watch(
    every: Annotated[bool, Option("--all", help="For all registered projects.")] = False,
    slots: Annotated[
        int | None,
        Option(help="With --all: attempts at once. Default: 8.", metavar="N", min=1, max=1000),
    ] = None,
    ingress: Annotated[
        str | None, Option(help="Serve webhooks and public chat there.", metavar="HOST:PORT")
    ] = None,
    backlog: p.Backlog = None,
    labels: p.Labels = None,
) -> None:
    """Reconcile for good, on the branch that is checked out now."""
    from sfg.controller.cli import watching

    if every and backlog:
        raise SfgError("--backlog is for one project. Run `sfg reconcile --backlog` there.")
    if slots and not every:
        raise SfgError("--slots goes with --all. For one project, set `concurrency` in sfg.yaml.")
    if every:
        watching.watch_all(labels or (), ingress, slots)
    else:
        watching.watch(p.open_store(), backlog, labels or (), ingress)


@app.command()
def worker(
    queues: Annotated[
        list[str] | None,
        Option("--queue", help="A task queue to serve. Default: the manifest's.", metavar="NAME"),
    ] = None,
    slots: Annotated[
        int | None, Option(help="Attempts at once, for each queue.", metavar="N", min=1, max=1000)
    ] = None,
) -> None:
    """Run the attempts that controllers hand out through Temporal."""
    from sfg.controller.cli import working

    working.work(p.open_store(), queues or [], slots)


@app.command()
def sync(
    runs: Annotated[list[str] | None, Argument(help="With --publish. Default: all.")] = None,
    publish: Annotated[
        bool, Option("--publish", help="Push local runs that have ended, with their code.")
    ] = False,
    archive: Annotated[bool, Option("--archive", help="Fetch the whole archive too.")] = False,
    backlog: p.Backlog = None,
    as_json: p.Json = False,
) -> None:
    """Fetch the remote's state, and push what it lacks."""
    from sfg.controller.cli import syncing

    if runs and not publish:
        raise SfgError("Runs are named only with --publish.")
    named = (runs or []) if publish else None
    syncing.sync(p.open_store(), named, backlog, archive=archive, as_json=as_json)


@app.command()
def run(
    pipeline: p.Pipeline,
    task: p.Task = None,
    goal: p.Goal = None,
    inputs: p.Inputs = None,
    run_id: p.NewId = None,
    dirty: p.Dirty = False,
    detach: p.Detach = False,
    allow: p.Allow = None,
    auto_rule: p.AutoRule = None,
    until: p.Until = None,
    budget_usd: p.BudgetUsd = None,
    key: Key = None,
    labels: p.Labels = None,
    as_json: p.Json = False,
) -> None:
    """Start one run and drive it, with no commit on your branch."""
    from sfg.controller.cli import asking, driving

    fields = asking.options(allow, auto_rule, until, budget_usd)
    ask = asking.Ask(pipeline, run_id, dirty, fields, task, goal, inputs or ())
    driving.run(p.open_store(), ask, labels or (), detach=detach, as_json=as_json, key=key)


@app.command()
def rerun(
    run: p.Run,
    run_id: p.NewId = None,
    dirty: p.Dirty = False,
    detach: p.Detach = False,
    allow: p.Allow = None,
    auto_rule: p.AutoRule = None,
    until: p.Until = None,
    budget_usd: p.BudgetUsd = None,
    key: Key = None,
    labels: p.Labels = None,
    as_json: p.Json = False,
) -> None:
    """Start a new run with a run's task, on its pipeline as that is today."""
    from sfg.controller.cli import asking, driving

    ask = asking.Ask("", run_id, dirty, asking.options(allow, auto_rule, until, budget_usd))
    driving.rerun(p.open_run(run), run, ask, labels or (), detach=detach, as_json=as_json, key=key)
