"""`sfg eval`: its verbs and their options."""

from typing import Annotated

import typer
from typer import Argument, Option

from sfg.controller.cli.opening import open_store
from sfg.controller.cli.syntax.parameters import Dirty, Json

app = typer.Typer(help="Try an agent or a stage on a dataset.", no_args_is_help=True)
runs = typer.Typer()
app.add_typer(runs, name="runs")

Eval = Annotated[str, Argument(help="An eval's id or path.", metavar="EVAL")]
Run = Annotated[str, Argument(help="Such as refunds.3, or refunds for its last run.")]
Judge = Annotated[str | None, Option(help="The model that judges.", metavar="MODEL")]


@app.command("list")
def list_evals(as_json: Json = False) -> None:
    """List the evals, each with its last run."""
    from sfg.controller.cli.verbs.evals import definitions

    definitions.list_evals(open_store(), as_json=as_json)


@app.command()
def show(name: Eval, as_json: Json = False) -> None:
    """Show an eval: its target, graders and cases."""
    from sfg.controller.cli.verbs.evals import definitions

    definitions.show(open_store(), name, as_json=as_json)


@app.command()
def validate(
    names: Annotated[list[str] | None, Argument(help="Default: all.", metavar="[EVAL]...")] = None,
    as_json: Json = False,
) -> None:
    """Check evals, their targets and their datasets."""
    from sfg.controller.cli.verbs.evals import definitions

    definitions.validate(open_store(), names or [], as_json=as_json)


@app.command()
def datasets(as_json: Json = False) -> None:
    """List the datasets, with their cases and tags."""
    from sfg.controller.cli.verbs.evals import definitions

    definitions.datasets(open_store(), as_json=as_json)


@app.command()
def run(
    name: Eval,
    repeats: Annotated[int | None, Option(help="Of each case, 1 to 10.", metavar="N")] = None,
    model: Annotated[
        str | None, Option("--model", help="In place of the target's.", metavar="MODEL")
    ] = None,
    judge: Judge = None,
    user_model: Annotated[str | None, Option(help="Plays the user.", metavar="MODEL")] = None,
    max_cost: Annotated[float | None, Option(help="The run's cap.", metavar="USD")] = None,
    case: Annotated[list[str] | None, Option(help="Only these cases.", metavar="ID")] = None,
    tag: Annotated[list[str] | None, Option(help="Only cases so tagged.", metavar="NAME")] = None,
    label: Annotated[str | None, Option(help="A note on the run.", metavar="TEXT")] = None,
    allow_real_tools: Annotated[
        bool, Option("--allow-real-tools", help="Let an eval with `tools: real` run.")
    ] = False,
    no_wait: Annotated[bool, Option("--no-wait", help="Leave it running.")] = False,
    dirty: Dirty = False,
    as_json: Json = False,
) -> None:
    """Run an eval on HEAD. Exits 0 only if it passes."""
    from sfg.controller.cli.verbs.evals import runs
    from sfg.controller.evals.planning import Ask

    store = open_store()
    name, commit = runs.under_test(store, name, dirty=dirty)
    ask = Ask(
        eval=name,
        commit=commit,
        author=str(store.repo.user()),
        dirty=commit != store.repo.head(),
        repeats=repeats,
        model=model,
        judge=judge,
        user_model=user_model,
        max_cost_usd=max_cost,
        cases=tuple(case or ()),
        tags=tuple(tag or ()),
        label=label and label.encode(errors="replace").decode(),
        allow_real_tools=allow_real_tools,
    )
    runs.run(store, ask, wait=not no_wait, as_json=as_json)


@app.command()
def compare(a: Run, b: Run, as_json: Json = False) -> None:
    """Say whether run B improved or regressed on run A."""
    from sfg.controller.cli.verbs.evals import results

    results.compare(open_store(), a, b, as_json=as_json)


@app.command()
def sort(run: Run, judge: Judge = None, as_json: Json = False) -> None:
    """Have the judge sort a run's failures by their cause."""
    from sfg.controller.cli.verbs.evals import runs

    runs.sort(open_store(), run, judge, as_json=as_json)


@runs.callback(invoke_without_command=True)
def list_runs(
    context: typer.Context,
    name: Annotated[str | None, Option("--eval", help="Only this eval's.", metavar="ID")] = None,
    as_json: Json = False,
) -> None:
    """List evals' runs, or show, cancel or delete one."""
    if context.invoked_subcommand is None:
        from sfg.controller.cli.verbs.evals import results

        results.list_runs(open_store(), name, as_json=as_json)


@runs.command("show")
def show_run(
    run: Run,
    case: Annotated[str | None, Option(help="This case's results in full.", metavar="ID")] = None,
    as_json: Json = False,
) -> None:
    """Show a run's report and its failures."""
    from sfg.controller.cli.verbs.evals import results

    results.show(open_store(), run, case, as_json=as_json)


@runs.command()
def cancel(run: Run, as_json: Json = False) -> None:
    """Stop a run. The results that it has are kept."""
    from sfg.controller.cli.verbs.evals import runs

    runs.cancel(open_store(), run, as_json=as_json)


@runs.command()
def delete(run: Annotated[str, Argument(help="Such as refunds.3.")], as_json: Json = False) -> None:
    """Delete a run that has ended, with its results."""
    from sfg.controller.cli.verbs.evals import runs

    runs.delete(open_store(), run, as_json=as_json)
