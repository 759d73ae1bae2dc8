"""The verbs that run a controller or a worker, and `sync`."""

from typing import Annotated

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli.opening import open_store
from sfg.controller.cli.syntax import parameters as p

app = typer.Typer()


@app.command()
def reconcile(backlog: p.Backlog = None, labels: p.Labels = None, as_json: p.Json = False) -> None:
    """Start committed requests, and work until nothing can move."""
    from sfg.controller.cli import driving

    driving.reconcile(open_store(), backlog, labels or (), as_json=as_json)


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
    from sfg.controller.cli.verbs import watch, watch_all

    if every and backlog:
        raise SfgError("--backlog is for one project. Run `sfg reconcile --backlog` there.")
    if slots and not every:
        raise SfgError("--slots goes with --all. For one project, set `concurrency` in sfg.yaml.")
    if every:
        watch_all.watch_all(labels or (), ingress, slots)
    else:
        watch.watch(open_store(), backlog, labels or (), ingress)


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

    worker.work(open_store(), queues or [], slots)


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
    sync.sync(open_store(), named, backlog, archive=archive, as_json=as_json)
