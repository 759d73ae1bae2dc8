"""`sfg fork` and its options. As in `main`, the verb does its own imports."""

from typing import Annotated

import typer
from typer import Option

from sfg.controller.cli import parameters as p
from sfg.controller.cli.keys import Key

app = typer.Typer()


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
    key: Key = None,
    as_json: p.Json = False,
) -> None:
    """Start a new run that shares a run's work before some stage, at no cost."""
    from sfg.controller.cli import asking, driving
    from sfg.controller.operations import admission

    asking.check_encoding(run, start, model or "", agent or "")
    store = p.open_run(run, fresh=True)
    fields = asking.options(allow, auto_rule, until, budget_usd)
    fields["fork"] = {"run": run, "from": start, "agent": agent, "model": model}
    path = admission.plan_of(store, run).path
    ask = asking.Ask(
        path if today or dirty else "", run_id, dirty, fields, None, goal, inputs or (), forks=run
    )
    driving.run(store, ask, labels or (), detach=detach, as_json=as_json, key=key)
