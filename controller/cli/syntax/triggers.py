"""`sfg triggers`: its verbs and their options."""

from typing import Annotated

import typer
from typer import Argument, Option

from sfg.controller.cli.opening import open_store
from sfg.controller.cli.syntax import parameters as p

app = typer.Typer(help="List triggers, or fire one.", no_args_is_help=True)


@app.command("list")
def list_triggers(as_json: p.Json = False) -> None:
    """List the watched branch's triggers, with their last and next firings and their errors."""
    from sfg.controller.cli.verbs import triggers

    triggers.show(open_store(), as_json=as_json)


@app.command()
def fire(
    trigger: Annotated[str, Argument(help="A trigger's id.")],
    task: p.Task = None,
    goal: p.Goal = None,
    inputs: p.Inputs = None,
    event: Annotated[
        str | None, Option(help="An event to try it with, as an object.", metavar="JSON")
    ] = None,
    run_id: p.NewId = None,
    detach: Annotated[bool, Option("--detach", help="Leave the run to a controller.")] = False,
    labels: p.Labels = None,
    key: p.Key = None,
    as_json: p.Json = False,
) -> None:
    """Fire a trigger of any kind now, and drive its run as `sfg run` does."""
    from sfg.controller.cli import run_request
    from sfg.controller.cli.verbs import triggers

    ask = run_request.Ask(trigger, run_id, False, {}, task, goal, inputs or ())
    triggers.fire(open_store(), ask, event, labels or (), detach=detach, as_json=as_json, key=key)
