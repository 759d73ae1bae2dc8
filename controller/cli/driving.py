"""`reconcile` and `run`, and what other verbs need to run a controller."""

import contextlib
import io
import os
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

import typer
from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.controller.cli import attending, posting, prompting, run_request, signing
from sfg.controller.cli.progress import Progress
from sfg.controller.cli.screen import Screen
from sfg.controller.cli.signals import stopped_by_signals
from sfg.controller.cli.terminal import WaitingError, say, say_json, warn
from sfg.controller.engine.admission.backlog import mark_if_safe
from sfg.controller.engine.admission.intake import Verdict
from sfg.controller.engine.intents import Intent
from sfg.controller.engine.loop import Controller, controller
from sfg.controller.github.demand import ForgeOnDemand
from sfg.controller.hosts import perform
from sfg.controller.notifications.demand import Notifier
from sfg.controller.operations import admission
from sfg.gitstore import queries, views
from sfg.gitstore.inbox_records import InboxEntry, OrderEntry
from sfg.gitstore.records import Origin
from sfg.gitstore.refs import LostRaceError
from sfg.gitstore.signing import approvers
from sfg.gitstore.store import Store
from sfg.reconcilers import sharing
from sfg.reconcilers.request import Backlog


@contextlib.contextmanager
def working(
    store: Store, as_json: bool, backlog: Backlog | None = None, labels: Sequence[str] = ()
) -> Iterator[tuple[Controller, Progress]]:
    """A controller that reports its progress, and stops in good order on a signal."""
    live = sys.stdout.isatty() and not as_json and os.environ.get("TERM") != "dumb"
    with Screen(enabled=live) as screen:
        progress = Progress(store, screen, sys.stderr if as_json else sys.stdout)
        with (
            controlling(store, progress, backlog, labels) as running,
            stopped_by_signals(running.stop),
        ):
            yield running, progress


@contextlib.contextmanager
def controlling(
    store: Store, progress: Progress, backlog: Backlog | None = None, labels: Sequence[str] = ()
) -> Iterator[Controller]:
    """For any thread."""
    store.repo.head()
    typed = " ".join([*labels, os.environ.get("SFG_LABELS", "")])
    with controller(store, progress, perform, backlog, typed.replace(",", " ").split()) as running:
        running.forges = [
            ForgeOnDemand(store, running, progress.notice),
            Notifier(store, running, progress.notice),
        ]
        yield running


def insist_on_remote(running: Controller) -> None:
    if error := running.trouble:
        raise SfgError(
            f"{error}\nNo remote run starts until that is put right. Nothing is lost here: "
            "`sfg status` shows what is unpushed, and `sfg reconcile` carries on from here."
        )
    if error := running.forge_trouble:
        raise SfgError(f"{error}\nThe next `sfg reconcile` tries again.")


def reconcile(
    store: Store, backlog: Backlog | None, labels: Sequence[str], *, as_json: bool
) -> None:
    began = datetime.now(UTC)
    with working(store, as_json, backlog, labels) as (running, progress):
        misfires = attending.fire_triggers(store, running, progress.notice)
        running.reconcile()
        has_talked = attending.once(store, running, progress.notice)
    touched = progress.latest()
    waiting = [run for run in store.runs().records.values() if run.state == "waiting"]
    if as_json:
        shown = [*reversed(touched), *(run for run in waiting if run.id not in progress.touched)]
        say_json({"runs": [views.summarize(run, store.is_held(run)) for run in shown]})
    elif not (touched or has_talked or misfires or running.trouble or running.doubts.refused):
        for notice in queries.requests_out_of_reach(store):
            warn(notice)
        say("Nothing to do." + " `sfg status --waiting` lists what needs a person." * bool(waiting))
    insist_on_remote(running)
    if running.stopping:
        raise SfgError("Stopped. `sfg reconcile` carries on from here.")
    if any(
        r.state in ("failed", "rejected") and r.ended_at and r.ended_at >= began for r in touched
    ):
        raise typer.Exit(1)
    if running.doubts.refused:
        raise typer.Exit(1)
    if misfires or any(r.is_delivered and r.delivery and r.delivery.problem for r in touched):
        raise typer.Exit(1)
    if waiting:
        raise WaitingError


def run(
    store: Store,
    ask: run_request.Ask,
    labels: Sequence[str],
    *,
    detach: bool,
    as_json: bool,
    key: Path | None = None,
) -> None:
    admission.check_id(ask.run_id)
    with working(store, as_json, labels=labels) as (running, progress):
        home = run_request.home_of(store, running.sync, ask, detach=detach)
        commit = run_request.catalog_commit(store, ask, home, progress)
        submission = run_request.submission(store, running.intake.catalog(commit), ask)
        origin = Origin(route="cli", author=str(store.repo.user()))
        verdict = running.intake.judge(submission, origin, commit, home, for_others=detach)
        start(store, running, verdict, detach=detach, as_json=as_json, key=key)
        if detach:
            return
        running.drive(verdict.run.id)
    insist_on_remote(running)
    see_through(store, verdict.run.id, as_json, labels=labels, key=key)


def start(
    store: Store,
    running: Controller,
    verdict: Verdict,
    *,
    detach: bool,
    as_json: bool,
    key: Path | None = None,
) -> None:
    """Record a run that someone has asked for here: as this controller's, or in the inbox."""
    record, plan = verdict.run, verdict.plan
    if admission.is_taken(store, record.id):
        raise SfgError(f"There is a run `{record.id}` already. Choose another --id.")
    if plan is None:
        # Nothing was asked of anyone else, so there is nothing to put on record.
        if as_json:
            say_json(views.summarize(record, holder_alive=False))
        raise SfgError(admission.why_not(record))
    # A remote run that is claimed here passes no inbox, and must still be no way round it.
    inbox = record.home if detach or record.home == "remote" else None
    entry = signing.as_needed(store, admission.entry_for(verdict), inbox, key)
    if not entry.signature and any(s.approval and s.approval.not_requester for s in plan.stages):
        try:
            entry = signing.signed(store, entry, key)
        except signing.NoKeyError:
            warn("None of your keys is listed, so `not_requester` will take one more approval.")
    if record.home == "remote" or not store.remote:
        mark_if_safe(store, running.sync)
    if detach:
        from sfg.controller.service.autostart import ensure_service

        subject = posting.post(store, entry, [record.catalog_commit], record.home)
        posting.report(store, record.id, subject, as_json=as_json)
        for line in ensure_service(store, running.sync, record.runs_on):
            warn(line)
    elif lacking := sharing.lacking_labels(record, running.labels):
        raise SfgError(
            f"{record.pipeline} is for a controller labelled {listing(lacking)}. If this is "
            "one, say so with --label. Otherwise use --detach."
        )
    else:
        origin = approvers.prove(store, entry, record.origin, inbox)
        _claim(running, verdict._replace(run=replace(record, origin=origin)))


def _claim(running: Controller, verdict: Verdict) -> None:
    """Admitted with its lease, so that no other controller takes it first."""
    record, lease = verdict.run, running.holder.lease
    settings = running.intake.catalog(record.catalog_commit).manifest.sync
    until = sharing.lease_end(record, lease, datetime.now(UTC), settings)
    claimed = verdict._replace(run=replace(record, lease=lease, lease_until=until))
    try:
        running.intake.record(claimed)
    except LostRaceError:
        running.intake.record(claimed)  # It may only be that the remote's index had moved.


def submit(
    store: Store,
    entry: InboxEntry,
    code: list[str],
    *,
    go_on: bool,
    as_json: bool,
    key: Path | None = None,
) -> None:
    """Put an intent in the inbox, and act on it here if asked to and if nobody holds the run."""
    subject = posting.post(store, entry, code, key=key)
    if not go_on or ((run := store.record(entry.run)) and store.is_held(run)):
        posting.report(store, entry.run, subject, as_json=as_json)
        return
    drive(store, entry.run, as_json)
    cancels = isinstance(entry, OrderEntry) and entry.verb == "cancel"
    see_through(store, entry.run, as_json, wanted="cancelled" if cancels else "succeeded", key=key)


def write_down(store: Store, intent: Intent) -> None:
    """For what has been done here to a finished run. Nothing is printed."""
    unseen = Progress(store, Screen(enabled=False), io.StringIO())
    with controller(store, unseen, perform) as running:
        running.drive(intent.entry.run, [intent])


def drive(store: Store, run_id: str, as_json: bool, labels: Sequence[str] = ()) -> None:
    with working(store, as_json, labels=labels) as (running, _):
        running.drive(run_id)
    insist_on_remote(running)


def see_through(
    store: Store,
    run_id: str,
    as_json: bool,
    wanted: str = "succeeded",
    labels: Sequence[str] = (),
    key: Path | None = None,
) -> None:
    """Put the run's questions to whoever is at the terminal, and exit as its state then says."""
    attended = sys.stdin.isatty() and sys.stdout.isatty() and not as_json
    while (run := store.load(run_id).state.run).state == "waiting":
        may_ask = attended and store.takes_letters(run.home)
        if not (may_ask and prompting.ask_about_gates(store, run_id, key)):
            break
        drive(store, run_id, as_json, labels)
    if as_json:
        say_json(queries.run_detail(store, run_id))
    if run.state == "waiting":
        raise WaitingError
    if not run.ended and not store.is_held(run):
        warn(f"Stopped. `sfg reconcile` carries {run_id} on from here.")
    if run.state != wanted:
        raise typer.Exit(1)
