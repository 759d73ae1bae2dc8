"""`run`, `rerun` and `fork`, and the options that they share."""

from collections.abc import Callable, Mapping
from functools import wraps
from inspect import signature
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple

import typer
from typer import Option

from sfg.controller.cli.opening import open_run, open_store
from sfg.controller.cli.syntax import parameters as p

if TYPE_CHECKING:
    from sfg.gitstore.store import Store

app = typer.Typer()


class NewRun(NamedTuple):
    run_id: p.NewId = None
    dirty: p.Dirty = False
    detach: Annotated[bool, Option("--detach", help="Leave it in the inbox for a controller.")] = (
        False
    )
    allow_stages: Annotated[
        list[str] | None,
        Option("--allow-stage", help="Grant a consequential stage.", metavar="STAGE"),
    ] = None
    auto_rule: Annotated[
        list[str] | None, Option(help="Apply rulings of these classes unasked.", metavar="CLASSES")
    ] = None
    until: Annotated[
        str | None, Option(help="Wait once this stage has ended.", metavar="STAGE")
    ] = None
    budget_usd: Annotated[
        float | None, Option(help="The run's budget.", metavar="USD", min=0, max=1e9)
    ] = None
    key: p.Key = None
    labels: p.Labels = None
    as_json: p.Json = False

    def start(
        self, store: "Store", pipeline: str, fields: Mapping[str, object], **more: Any
    ) -> None:
        """The options win over `fields`, the request's keys. `more` has the rest of an `Ask`."""
        from sfg.controller.cli import driving
        from sfg.controller.cli.run_request import Ask

        keys = ("allow_stages", "auto_rule", "until", "budget_usd")
        given = {key: value for key in keys if (value := getattr(self, key)) is not None}
        ask = Ask(pipeline, self.run_id, self.dirty, {**fields, **given}, **more)
        driving.run(
            store, ask, self.labels or (), detach=self.detach, as_json=self.as_json, key=self.key
        )


def _command(verb: Callable[..., None]) -> None:
    """Typer has no groups of options, so those of `NewRun` take the first parameter's place."""

    @wraps(verb)
    def command(**given: Any) -> None:
        verb(NewRun(*map(given.pop, NewRun._fields)), **given)

    _, *own = signature(verb).parameters.values()
    whole = signature(verb).replace(parameters=[*own, *signature(NewRun).parameters.values()])
    command.__signature__ = whole  # type: ignore[attr-defined]
    app.command()(command)


@_command
def run(
    new: NewRun,
    pipeline: p.Pipeline,
    task: p.Task = None,
    goal: p.Goal = None,
    inputs: p.Inputs = None,
) -> None:
    """Start one run and drive it, with no commit on your branch."""
    new.start(open_store(), pipeline, {}, task=task, goal=goal, inputs=inputs or ())


@_command
def rerun(new: NewRun, run: p.Run) -> None:
    """Start a new run with a run's task, on its pipeline as that is today."""
    from sfg.controller.operations import admission

    fields = admission.again(store := open_run(run), run)
    new.start(store, fields["pipeline"], fields)


@_command
def fork(
    new: NewRun,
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
) -> None:
    """Start a new run that shares a run's work before some stage, at no cost."""
    from sfg.controller.operations import admission, inbox

    inbox.check_encoding(run, start, model or "", agent or "")
    store = open_run(run, fresh=True)
    fields = {"fork": {"run": run, "from": start, "agent": agent, "model": model}}
    path = admission.plan_of(store, run).path
    pipeline = path if today or new.dirty else ""
    new.start(store, pipeline, fields, goal=goal, inputs=inputs or (), forks=run)
