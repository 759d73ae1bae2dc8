"""The verbs about a run that exists: what comes next, answers, orders and delivery."""

from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli.opening import open_run, open_store
from sfg.controller.cli.syntax import parameters as p

app = typer.Typer()


@app.command("next")
def next_step(run: p.Run, as_json: p.Json = False) -> None:
    """Say what comes next in a run, and why."""
    from sfg.controller.cli.verbs import next_steps

    next_steps.tell_next(open_run(run, fresh=True), run, as_json=as_json)


@app.command()
def notes(
    commits: Annotated[str, Argument(help="A..B, or A for all since A.", metavar="RANGE")],
    as_json: p.Json = False,
) -> None:
    """Draft release notes from the runs that were merged in a range of commits."""
    from sfg.controller.cli.verbs import notes

    notes.draft_notes(open_store(), commits, as_json=as_json)


@app.command()
def answer(
    run: p.Run,
    gate: p.Gate,
    answer: Annotated[str, Argument(help="approve, reject, text, or what else the gate asks for.")],
    note: Annotated[
        str | None, Option("--note", "-m", help="Why. The next attempt is told.", metavar="TEXT")
    ] = None,
    subject: Annotated[
        str | None, Option(help="The commit that you reviewed.", metavar="COMMIT")
    ] = None,
    write: Annotated[
        bool, Option("--write", help="Write a decision file, for a pull request.")
    ] = False,
    go_on: p.Continue = False,
    key: p.Key = None,
    as_json: p.Json = False,
) -> None:
    """Answer a gate."""
    from sfg.controller.cli import driving, posting
    from sfg.controller.operations import inbox
    from sfg.gitstore.sessions.reader import Sessions

    if write and go_on:
        raise SfgError(
            "A decision file counts once it is committed, so --continue cannot act on it."
        )
    store = open_run(run, fresh=True)
    if not write and store.record(run) is None and Sessions(store).tip(run):
        from sfg.controller.cli.verbs.agents import chat

        chat.decide(store, [run], answer, gate, note, subject=subject, go_on=go_on, as_json=as_json)
        return
    entry, code = inbox.decision(store, run, gate, answer, note, subject)
    if write:
        posting.write_file(store, entry, key, as_json=as_json)
    else:
        driving.submit(store, entry, code, go_on=go_on, as_json=as_json, key=key)


@app.command()
def recover(
    run: p.Run,
    stage: p.MaybeStage = None,
    guidance: Annotated[str | None, Option(help="For the next attempt.", metavar="TEXT")] = None,
    stop: Annotated[bool, Option("--stop", help="Give up. That is final for the run.")] = False,
    go_on: p.Continue = False,
    key: p.Key = None,
    as_json: p.Json = False,
) -> None:
    """Give another attempt to a stage that waits after a failed check."""
    from sfg.controller.operations import inbox

    gate = inbox.recovery_gate(open_run(run, fresh=True), run, stage)
    answer(run, gate, "stop" if stop else "retry", guidance, go_on=go_on, key=key, as_json=as_json)


def _order(go_on: bool, key: Path | None, as_json: bool, **fields: Any) -> None:
    from sfg.controller.cli import driving
    from sfg.controller.operations import inbox
    from sfg.gitstore.inbox_records import OrderEntry

    order = OrderEntry(**fields)
    store = open_run(order.run, fresh=True)
    inbox.check_order(store, order)
    driving.submit(store, order, [], go_on=go_on, as_json=as_json, key=key)


@app.command()
def retry(
    run: p.Run,
    stage: p.MaybeStage = None,
    failed: Annotated[bool, Option("--failed", help="Only the clones that failed.")] = False,
    go_on: p.Continue = False,
    key: p.Key = None,
    as_json: p.Json = False,
) -> None:
    """Run a stage again, and all after it. Default: those that failed."""
    _order(go_on, key, as_json, verb="retry", run=run, stage=stage, failed_clones=failed)


@app.command()
def resume(
    run: p.Run,
    stage: p.Stage,
    go_on: p.Continue = False,
    key: p.Key = None,
    as_json: p.Json = False,
) -> None:
    """Let an agent that timed out or was interrupted go on where it was."""
    _order(go_on, key, as_json, verb="resume", run=run, stage=stage)


@app.command()
def abandon(
    run: p.Run,
    stage: p.Stage,
    go_on: p.Continue = False,
    key: p.Key = None,
    as_json: p.Json = False,
) -> None:
    """Stop a running stage, and mark it failed."""
    _order(go_on, key, as_json, verb="abandon", run=run, stage=stage)


@app.command()
def cancel(
    run: p.Run, go_on: p.Continue = False, key: p.Key = None, as_json: p.Json = False
) -> None:
    """Stop a run. What its stages have done so far is kept."""
    _order(go_on, key, as_json, verb="cancel", run=run)


@app.command()
def update(
    run: p.Run, go_on: p.Continue = False, key: p.Key = None, as_json: p.Json = False
) -> None:
    """Merge what has moved since a run succeeded, and run its checks again."""
    from sfg.controller.cli.verbs import update

    update.update(open_run(run, fresh=True), run, key, go_on=go_on, as_json=as_json)


@app.command()
def pr(
    run: p.Run,
    comment: Annotated[bool, Option("--comment", help="Post its summary on its issue.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print it, and send nothing.")] = False,
    as_json: p.Json = False,
) -> None:
    """Open or update a run's pull request on GitHub."""
    from sfg.controller.cli.verbs import pr

    store = open_run(run, fresh=not dry_run)
    pr.deliver(store, run, comment=comment, dry_run=dry_run, as_json=as_json)
