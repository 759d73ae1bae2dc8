"""Applying a retention policy: folding old runs, and letting logs and whole records expire."""

from datetime import UTC, datetime

from msgspec import Struct

from sfg.catalog.manifest import Retention
from sfg.controller.agents.ledger import sole_writer
from sfg.controller.engine import erasing
from sfg.controller.engine.folding import fold
from sfg.controller.engine.remote.sync import Sync
from sfg.controller.operations.inbox import on_their_way
from sfg.gitstore.evals.reader import EvalRuns
from sfg.gitstore.index_records import Loss
from sfg.gitstore.records import RunRecord
from sfg.gitstore.refs import Update
from sfg.gitstore.retention import erased
from sfg.gitstore.sessions import erasure as session_erasure
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.views import spent_today
from sfg.gitstore.store import Store
from sfg.reconcilers.archive import is_older, is_spared, to_expire, to_fold


class Collected(Struct, frozen=True, kw_only=True):
    dry_run: bool
    folded: list[str]
    not_folded: list[str]
    """Those that are not the same here as on the remote."""
    logs: list[str]
    """The runs that lose only their logs."""
    expired: list[str]
    spared: list[str]
    """Old enough, but needed for today's budget or for GitHub."""
    sessions: list[str]
    evals: list[str]


def collect(store: Store, sync: Sync, keep: int, policy: Retention, *, dry_run: bool) -> Collected:
    """To be called after a fetch."""
    now = datetime.now(UTC)
    losses = _losses(store, policy, now)
    if losses and not dry_run:
        losses = erasing.erase(store, sync, lambda: _losses(store, policy, now))
    staying = (run for run in store.runs().records.values() if losses.get(run.id) != "expired")
    due = [run.id for run in to_fold(staying, keep, now)]
    if not dry_run:
        fold(store, sync, keep)
    left = [] if dry_run else [run_id for run_id in due if store.live_tip(run_id)]
    return Collected(
        dry_run=dry_run,
        folded=[run_id for run_id in due if run_id not in left],
        not_folded=left,
        logs=[run_id for run_id, loss in losses.items() if loss == "logs"],
        expired=[run_id for run_id, loss in losses.items() if loss == "expired"],
        spared=[run.id for run in store.runs().records.values() if is_spared(run, policy, now)],
        sessions=_expire_sessions(store, policy.sessions_days, now, dry_run=dry_run),
        evals=_expire_evals(store, sync, policy.evals_days, now, dry_run=dry_run),
    )


def _losses(store: Store, policy: Retention, now: datetime) -> erasing.Losses:
    if policy.logs_days is None and policy.runs_days is None:
        return {}
    live, losses = store.runs(), dict[str, Loss]()
    spared = {*live.unreadable, *(letter.entry.run for letter in on_their_way(store))}
    for run in (store.archived().records | live.records).values():
        loss = None if run.id in spared else to_expire(run, policy, now)
        if loss and _has_yet_to_lose(store, run, loss):
            losses[run.id] = loss
    return losses


def _has_yet_to_lose(store: Store, run: RunRecord, loss: Loss) -> bool:
    if store.tip(run.id) is None:
        return False
    if run.home == "remote":
        is_in_step = store.live_tip(run.id) == store.on_remote(store.run_ref(run.id))
        if not (store.remote and is_in_step):
            return False
    mark = erased.mark_of(store, run.id)
    return not (loss == "logs" and mark and mark.covers(run.ended_at or run.created_at))


def _expire_sessions(store: Store, days: int | None, now: datetime, *, dry_run: bool) -> list[str]:
    if days is None:
        return []
    with sole_writer(store):
        sessions = Sessions(store).listed().sessions
        idle = (
            s
            for s in sessions
            if s.state == "open" and not (s.queue or s.owed or spent_today(s, now).calls)
        )
        old = [session.id for session in idle if is_older(session.updated_at, days, now)]
        session_erasure.drop(store, [] if dry_run else old)
    return old


def _expire_evals(
    store: Store, sync: Sync, days: int | None, now: datetime, *, dry_run: bool
) -> list[str]:
    """An eval's last run stays: the next is numbered after it, and compared with it."""
    if days is None:
        return []
    evals = EvalRuns(store)
    found = evals.listed()[0]
    last = {
        run.eval: run.id
        for _, run in sorted(found, key=lambda each: int(each.run.id.partition(".")[2]))
    }
    old = {
        run.id: Update(evals.ref(run.id), tip, None)
        for tip, run in found
        if run.state != "running" and run.id != last[run.eval]
        if is_older(run.ended_at or run.created_at, days, now)
    }
    if old and not dry_run:
        sync.refs.update([*old.values()])
    return [*old]
