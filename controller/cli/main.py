"""`sfg [-C DIR] VERB`. Imports are most of a short command's time, so each verb does its own."""

import gc
import io
import os
import sys
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli import (
    agent_verbs,
    eval_verbs,
    fork_verbs,
    mcp_verbs,
    narrowing,
    provenance_verbs,
    reading_verbs,
    secrets,
    service_verbs,
    session_verbs,
    tool_verbs,
    trigger_verbs,
    upkeep_verbs,
)
from sfg.controller.cli import parameters as p
from sfg.controller.cli import stage as stage_verbs
from sfg.controller.cli.keys import Key
from sfg.controller.cli.terminal import WaitingError, say, silence, warn

app = typer.Typer(
    help="Run AI agent pipelines from git: commit a request, and sfg runs it and records it.",
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(reading_verbs.app)
app.add_typer(provenance_verbs.app)
app.add_typer(fork_verbs.app)
app.add_typer(upkeep_verbs.app)
app.add_typer(stage_verbs.app, name="stage")
app.add_typer(secrets.app, name="secrets")
agent_verbs.app.add_typer(session_verbs.app)
app.add_typer(agent_verbs.app, name="agents")
app.add_typer(eval_verbs.app, name="eval")
app.add_typer(tool_verbs.app, name="tools")
app.add_typer(trigger_verbs.app, name="triggers")
app.add_typer(mcp_verbs.app)
app.add_typer(service_verbs.projects, name="projects")
app.add_typer(service_verbs.service, name="service")


def _change_folder(folder: Path | None) -> None:
    try:
        os.chdir(folder or ".")
    except OSError as error:
        raise SfgError(f"Cannot work in {folder}: {error.strerror}.") from None


def _print_version(asked: bool) -> None:
    if asked:
        from importlib.metadata import version

        say(f"sfg {version('sfg')}")
        raise typer.Exit


@app.callback()
def _options(
    folder: Annotated[
        Path | None,
        Option("-C", help="Work as if started there.", metavar="DIR", callback=_change_folder),
    ] = None,
    version: Annotated[
        bool, Option("--version", help="Print the version.", callback=_print_version, is_eager=True)
    ] = False,
) -> None:
    pass


@app.command()
def init(
    hosts: Annotated[
        list[str] | None,
        Option("--host", help="Add a skill to these tools: claude,codex.", metavar="NAMES"),
    ] = None,
    pack: Annotated[
        str | None, Option(help="Propose settings for a pack: dev-team.", metavar="NAME")
    ] = None,
    github: Annotated[bool, Option("--github", help="Set `remote`, and write a workflow.")] = False,
    action: Annotated[
        str | None, Option(help="With --github: where sfg's action is.", metavar="OWNER/REPO@REF")
    ] = None,
    as_json: p.Json = False,
) -> None:
    """Write a manifest and a first pipeline. Nothing is overwritten."""
    from sfg.controller.cli import starting

    if action and not github:
        raise SfgError("--action goes with --github.")
    starting.init(p.open_store(), hosts or [], pack, github=github, action=action, as_json=as_json)


@app.command()
def eject(
    pack: Annotated[str, Argument(help="A pack that comes with sfg.")] = "dev-team",
    paths: Annotated[
        list[str] | None, Argument(help="Such as roles/pm.md or templates. Default: all.")
    ] = None,
    as_json: p.Json = False,
) -> None:
    """Copy a pack's files into the project, to change them. Nothing is overwritten."""
    from sfg.controller.cli import packs

    packs.eject(p.open_store(), pack, paths or [], as_json=as_json)


@app.command()
def doctor(as_json: p.Json = False) -> None:
    """Check git, the hosts, the keys and the sandbox, and give the fix for each miss."""
    from sfg.controller.cli import machine

    machine.doctor(as_json=as_json)


@app.command()
def hosts(as_json: p.Json = False) -> None:
    """List the hosts, with what each can do and where it enforces each rule."""
    from sfg.controller.cli import machine

    machine.hosts(as_json=as_json)


@app.command()
def validate(
    paths: Annotated[list[str] | None, Argument(help="Files or folders. Default: all.")] = None,
    strict: Annotated[bool, Option("--strict", help="Fail on what would have no effect.")] = False,
    as_json: p.Json = False,
) -> None:
    """Check the catalog in the working tree, and list every finding."""
    from sfg.controller.cli import authoring

    authoring.check(p.open_store(), paths or [], strict=strict, as_json=as_json)


@app.command()
def schema(
    kind: Annotated[
        str | None,
        Argument(help="manifest, pipeline, stage, task, request, agent, eval and so on."),
    ] = None,
    as_json: Annotated[bool, Option("--json", hidden=True)] = True,
) -> None:
    """Print a file format's JSON Schema, for an editor. Default: all of them, by name."""
    from sfg.controller.cli import authoring

    authoring.schema(kind)


@app.command()
def plan(
    pipeline: p.Pipeline,
    file: Annotated[Path | None, Argument(help="With --simulate: envelopes by stage.")] = None,
    simulate: Annotated[
        bool, Option("--simulate", help="Walk the scheduler. Nothing runs.")
    ] = False,
    mermaid: Annotated[bool, Option("--mermaid", help="Print the graph for Mermaid.")] = False,
    as_json: p.Json = False,
) -> None:
    """Show a pipeline's graph, its hosts and models, and where it needs a person."""
    from sfg.controller.cli import planning

    if (file and not simulate) or (mermaid and (simulate or as_json)):
        raise SfgError("A file goes with --simulate, and --mermaid with no other option.")
    loaded, catalog = planning.load(p.open_store(), pipeline)
    if simulate:
        planning.walk(loaded, catalog, file, as_json=as_json)
    else:
        planning.show(loaded, mermaid=mermaid, as_json=as_json)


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


@app.command("next")
def next_step(run: p.Run, as_json: p.Json = False) -> None:
    """Say what comes next in a run, and why."""
    from sfg.controller.cli import briefing

    briefing.tell_next(p.open_run(run, fresh=True), run, as_json=as_json)


@app.command()
def notes(
    commits: Annotated[str, Argument(help="A..B, or A for all since A.", metavar="RANGE")],
    as_json: p.Json = False,
) -> None:
    """Draft release notes from the runs that were merged in a range of commits."""
    from sfg.controller.cli import briefing

    briefing.draft_notes(p.open_store(), commits, as_json=as_json)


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
    key: Key = None,
    as_json: p.Json = False,
) -> None:
    """Answer a gate."""
    from sfg.controller.cli import driving, operating
    from sfg.gitstore.sessions import Sessions

    if write and go_on:
        raise SfgError(
            "A decision file counts once it is committed, so --continue cannot act on it."
        )
    store = p.open_run(run, fresh=True)
    if not write and store.record(run) is None and Sessions(store).tip(run):
        from sfg.controller.cli import chatting

        chatting.decide(
            store, [run], answer, gate, note, subject=subject, go_on=go_on, as_json=as_json
        )
        return
    entry, code = operating.decision(store, run, gate, answer, note, subject)
    if write:
        operating.write_file(store, entry, key, as_json=as_json)
    else:
        driving.submit(store, entry, code, go_on=go_on, as_json=as_json, key=key)


@app.command()
def recover(
    run: p.Run,
    stage: p.MaybeStage = None,
    guidance: Annotated[str | None, Option(help="For the next attempt.", metavar="TEXT")] = None,
    stop: Annotated[bool, Option("--stop", help="Give up. That is final for the run.")] = False,
    go_on: p.Continue = False,
    key: Key = None,
    as_json: p.Json = False,
) -> None:
    """Give another attempt to a stage that waits after a failed check."""
    from sfg.controller.cli import operating

    gate = operating.recovery_gate(p.open_run(run, fresh=True), run, stage)
    answer(run, gate, "stop" if stop else "retry", guidance, go_on=go_on, key=key, as_json=as_json)


def _order(go_on: bool, key: Path | None, as_json: bool, **fields: Any) -> None:
    from sfg.controller.cli import driving, operating
    from sfg.gitstore.records import OrderEntry

    order = OrderEntry(**fields)
    store = p.open_run(order.run, fresh=True)
    operating.check_order(store, order)
    driving.submit(store, order, [], go_on=go_on, as_json=as_json, key=key)


@app.command()
def retry(
    run: p.Run,
    stage: p.MaybeStage = None,
    failed: Annotated[bool, Option("--failed", help="Only the clones that failed.")] = False,
    go_on: p.Continue = False,
    key: Key = None,
    as_json: p.Json = False,
) -> None:
    """Run a stage again, and all after it. Default: those that failed."""
    _order(go_on, key, as_json, verb="retry", run=run, stage=stage, failed_clones=failed)


@app.command()
def resume(
    run: p.Run, stage: p.Stage, go_on: p.Continue = False, key: Key = None, as_json: p.Json = False
) -> None:
    """Let an agent that timed out or was interrupted go on where it was."""
    _order(go_on, key, as_json, verb="resume", run=run, stage=stage)


@app.command()
def abandon(
    run: p.Run, stage: p.Stage, go_on: p.Continue = False, key: Key = None, as_json: p.Json = False
) -> None:
    """Stop a running stage, and mark it failed."""
    _order(go_on, key, as_json, verb="abandon", run=run, stage=stage)


@app.command()
def cancel(run: p.Run, go_on: p.Continue = False, key: Key = None, as_json: p.Json = False) -> None:
    """Stop a run. What its stages have done so far is kept."""
    _order(go_on, key, as_json, verb="cancel", run=run)


@app.command()
def update(run: p.Run, go_on: p.Continue = False, key: Key = None, as_json: p.Json = False) -> None:
    """Merge what has moved since a run succeeded, and run its checks again."""
    from sfg.controller.cli import delivering

    delivering.update(p.open_run(run, fresh=True), run, key, go_on=go_on, as_json=as_json)


@app.command()
def pr(
    run: p.Run,
    comment: Annotated[bool, Option("--comment", help="Post its summary on its issue.")] = False,
    dry_run: Annotated[bool, Option("--dry-run", help="Print it, and send nothing.")] = False,
    as_json: p.Json = False,
) -> None:
    """Open or update a run's pull request on GitHub."""
    from sfg.controller.cli import delivering

    store = p.open_run(run, fresh=not dry_run)
    delivering.deliver(store, run, comment=comment, dry_run=dry_run, as_json=as_json)


def _exit_code() -> int:
    try:
        narrowing.narrowed(app, sys.argv[1:])(prog_name="sfg")
    except SystemExit as leaving:
        # Typer ends with 2 on a usage error, and with 1 when the reader of a pipe has gone.
        return (
            0
            if isinstance(leaving.__context__, BrokenPipeError)
            else min(int(leaving.code or 0), 1)
        )
    except WaitingError:
        return 2
    except SfgError as error:
        warn(str(error))
    except OSError as error:
        warn(f"{error.strerror or error}" + (f": {error.filename}" if error.filename else "."))
    return 1


def main() -> None:
    # Most of what start-up allocates lives until exit, and collecting it is wasted time.
    gc.set_threshold(100_000)
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # Looking for them is slow.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")
    code = _exit_code()
    try:
        sys.stdout.flush()
    except BrokenPipeError:
        silence(sys.stdout)
    gc.freeze()
    sys.exit(code)
