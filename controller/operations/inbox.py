"""Checking a request, an order or an answer, and posting it. Verbs and tools both do it here."""

import contextlib
from collections.abc import Callable, Sequence
from datetime import UTC, datetime

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.controller.engine.answering import as_decision
from sfg.controller.engine.remote.sync import syncing
from sfg.gitstore import decisions
from sfg.gitstore.answers import RefusedAnswerError
from sfg.gitstore.inbox_records import DecisionEntry, InboxEntry, OrderEntry, RequestEntry
from sfg.gitstore.objects import Identity
from sfg.gitstore.records import Home, Origin
from sfg.gitstore.signing import approvers
from sfg.gitstore.store import Letter, Store, Stored
from sfg.gitstore.writer import Writer
from sfg.reconcilers.orders import objection


def check_encoding(*typed: str) -> None:
    if any(text != text.encode(errors="replace").decode() for text in typed):
        raise SfgError("An argument is not valid UTF-8. Check the terminal's encoding.")


def decision(
    store: Store, run_id: str, gate_id: str, typed: str, note: str | None, subject: str | None
) -> tuple[DecisionEntry, list[str]]:
    """What was typed as a decision that counts now, and the commits that must travel with it."""
    check_encoding(typed, note or "")
    stored = store.load(run_id)
    entry, answer = as_decision(store, stored, gate_id, typed, note, subject)
    gate = stored.state.gates[gate_id]
    if gate.quorum is None:
        _check_is_first(store, stored, gate.id)
    return entry, [answer.commit] if answer.commit else []


def _check_is_first(store: Store, stored: Stored, gate_id: str) -> None:
    run = stored.state.run
    for _, other, by, _ in on_their_way(store):
        if isinstance(other, DecisionEntry) and (other.run, other.gate) == (run.id, gate_id):
            with contextlib.suppress(RefusedAnswerError):
                decisions.count(store, stored, other, by)
                raise SfgError(
                    f"{gate_id} has an answer in the inbox already. `sfg reconcile` acts on it."
                )
    if tip := store.watched_tip_if_any():
        files = decisions.review_files(store, store.committed_at(tip), {run.id: run})
        for path, other in files.counting.items():
            if (other.run, other.gate) == (run.id, gate_id):
                raise SfgError(f"{path} answers {gate_id} already. `sfg reconcile` acts on it.")


def recovery_gate(store: Store, run_id: str, stage_id: str | None) -> str:
    gates = store.load(run_id).state.gates.values()
    found = [
        g
        for g in gates
        if (g.kind, g.state) == ("recovery", "open") and stage_id in (None, g.stage)
    ]
    if len(found) > 1:
        raise SfgError(f"Name the stage: {listing(str(gate.stage) for gate in found)}.")
    if not found:
        subject = f"{stage_id} is not" if stage_id else f"No stage of {run_id} is"
        raise SfgError(f"{subject} waiting for recovery. For another failure, use `sfg retry`.")
    return found[0].id


def check_order(store: Store, order: OrderEntry) -> None:
    if order.verb == "cancel" and store.request_for(order.run):
        return
    stored = store.load(order.run)
    run = stored.state.run
    if store.objects.entry(stored.tip, "pipeline.json") is None:
        raise SfgError(f"{run.id} never started: it is {run.state}. See `sfg status {run.id}`.")
    if why := objection(store.plan(stored), stored.state, order):
        raise SfgError(why)
    if (
        order.verb == "resume"
        and stored.state.stage(str(order.stage)).state == "running"
        and store.is_held(run)
    ):
        raise SfgError(f"{order.stage} is running.")


def on_their_way(store: Store) -> list[Letter]:
    return [*store.inbox()[0], *store.outbox()]


def letters_about(store: Store, run_id: str) -> list[Letter]:
    return [letter for letter in on_their_way(store) if letter.entry.run == run_id]


def inbox_for(store: Store, entry: InboxEntry, home: Home) -> Home:
    run, letter = store.record(entry.run), store.request_for(entry.run)
    home = run.home if run else letter.home if letter else home
    if home == "remote" and store.remote is None:
        raise SfgError(f"{entry.run} is a remote run, and this commit's manifest has no `remote`.")
    if run and store.is_published(run):
        raise SfgError(f"{run.id} is published, and so is final. `sfg rerun` starts another run.")
    if not store.takes_letters(home):
        way = "a request: a new one, a higher `generation`, or `cancel: true`"
        if isinstance(entry, DecisionEntry):
            way = "a decision, which `sfg answer --write` writes"
        raise SfgError(f"The manifest has `inbox: off`, so only commits count. Commit {way}.")
    return home


def sender(store: Store, entry: InboxEntry, home: Home) -> Origin:
    """Whom a controller will take it to be from. What it would refuse is refused here."""
    by = Origin(route="inbox")
    if isinstance(entry, DecisionEntry):
        return decisions.count(store, store.load(entry.run), entry, by).by
    return approvers.prove(store, entry, by, home)


def post(
    store: Store,
    entry: InboxEntry,
    notice: Callable[[str], None],
    code: Sequence[str] = (),
    home: Home = "local",
    by: Identity | None = None,
) -> str:
    """Gives the entry in words. `home` is that of a run that does not exist yet."""
    home = inbox_for(store, entry, home)
    sender(store, entry, home)
    match entry:
        case RequestEntry():
            subject = f"Request {entry.run}"
        case OrderEntry():
            subject = f"{entry.verb.capitalize()} {entry.run} {entry.stage or ''}".strip()
        case DecisionEntry():
            subject = f"Answer {entry.gate} of {entry.run}"
    letter = Writer(store).letter(entry, home, subject, datetime.now(UTC), code, by)
    with syncing(store, notice) as sync:
        sync.refs.update([letter], durable=True)
        if home == "remote" and (error := sync.send().get(entry.run)):
            kept = f"Kept here and not sent: {subject}. `sfg sync` or a controller here sends it."
            raise SfgError(f"{error}\n{kept}")
    return subject


def is_held(store: Store, run_id: str) -> bool:
    return (run := store.record(run_id)) is not None and store.is_held(run)


def outlook(subject: str, *, held: bool) -> str:
    """What will act on an entry that has been posted."""
    actor = "Its controller" if held else "`sfg reconcile` or `sfg watch`"
    return f"Recorded: {subject}. {actor} will act on it."
