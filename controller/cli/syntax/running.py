"""The verbs that run a controller."""

from typing import Annotated

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli.syntax import parameters as p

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
    from sfg.controller.cli.verbs import watch

    if every and backlog:
        raise SfgError("--backlog is for one project. Run `sfg reconcile --backlog` there.")
    if slots and not every:
        raise SfgError("--slots goes with --all. For one project, set `concurrency` in sfg.yaml.")
    if every:
        watch.watch_all(labels or (), ingress, slots)
    else:
        watch.watch(p.open_store(), backlog, labels or (), ingress)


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
    from sfg.controller.cli.verbs import worker

    worker.work(p.open_store(), queues or [], slots)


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
    from sfg.controller.cli.verbs import sync

    if runs and not publish:
        raise SfgError("Runs are named only with --publish.")
    named = (runs or []) if publish else None
    sync.sync(p.open_store(), named, backlog, archive=archive, as_json=as_json)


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
    key: p.Key = None,
    labels: p.Labels = None,
    as_json: p.Json = False,
) -> None:
    """Start one run and drive it, with no commit on your branch."""
    from sfg.controller.cli import driving, run_request

    fields = run_request.options(allow, auto_rule, until, budget_usd)
    ask = run_request.Ask(pipeline, run_id, dirty, fields, task, goal, inputs or ())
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
    key: p.Key = None,
    labels: p.Labels = None,
    as_json: p.Json = False,
) -> None:
    """Start a new run with a run's task, on its pipeline as that is today."""
    from sfg.controller.cli import driving, run_request

    ask = run_request.Ask(
        "", run_id, dirty, run_request.options(allow, auto_rule, until, budget_usd)
    )
    driving.rerun(p.open_run(run), run, ask, labels or (), detach=detach, as_json=as_json, key=key)


@app.command()
def fork(
    run: p.Run,
    start: p.From,
    model: Annotated[
        str | None, Option(help="The model from that stage on.", metavar="PROVIDER/NAME")
    ] = None,
    agent: Annotated[
        str | None, Option("--agent", "--host", help="The host from that stage on.", metavar="HOST")
    ] = None,
    goal: p.Goal = None,
    inputs: p.Inputs = None,
    today: Annotated[
        bool, Option("--today", help="Use the pipeline as it is now. --dirty does too.")
    ] = False,
    dirty: p.Dirty = False,
    until: p.Until = None,
    run_id: p.NewId = None,
    detach: p.Detach = False,
    allow: p.Allow = None,
    auto_rule: p.AutoRule = None,
    budget_usd: p.BudgetUsd = None,
    labels: p.Labels = None,
    key: p.Key = None,
    as_json: p.Json = False,
) -> None:
    """Start a new run that shares a run's work before some stage, at no cost."""
    from sfg.controller.cli import driving, run_request
    from sfg.controller.operations import admission

    run_request.check_encoding(run, start, model or "", agent or "")
    store = p.open_run(run, fresh=True)
    fields = run_request.options(allow, auto_rule, until, budget_usd)
    fields["fork"] = {"run": run, "from": start, "agent": agent, "model": model}
    path = admission.plan_of(store, run).path
    ask = run_request.Ask(
        path if today or dirty else "", run_id, dirty, fields, None, goal, inputs or (), forks=run
    )
    driving.run(store, ask, labels or (), detach=detach, as_json=as_json, key=key)
