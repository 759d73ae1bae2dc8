"""Keeping the number of refs bounded, by folding old runs into the archive and the index."""

import contextlib
from collections.abc import Sequence
from datetime import UTC, datetime

from sfg.controller.engine.remote.sync import BATCH, Sync
from sfg.gitstore.index import Index
from sfg.gitstore.index_records import Folded
from sfg.gitstore.records import RunRecord
from sfg.gitstore.refs import LostRaceError, Update
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.retention import archive
from sfg.gitstore.store import Store
from sfg.reconcilers.archive import to_fold


def fold(store: Store, sync: Sync, keep: int) -> None:
    """Whatever is in the way now, there will be another time."""
    now = datetime.now(UTC)
    old = to_fold(store.runs().records.values(), keep, now)
    shared = {run.id: run for run in old if store.on_remote(store.run_ref(run.id))}
    own = [run for run in old if run.home == "local" and run.id not in shared]
    with contextlib.suppress(LostRaceError, RemoteError):
        for start in range(0, len(own), BATCH):
            fold_here(store, sync, own[start : start + BATCH], now)
        if shared and sync.may_work() and store.is_marked():
            sync.in_batches([*shared], lambda ids: fold_on_remote(store, sync, ids, now))


def _entry(store: Store, run_id: str, logs: str | None, now: datetime) -> Folded:
    """Read anew, since a `retry` may have come in between."""
    if (tip := store.live_tip(run_id)) is None or not (run := store.record_at(run_id, tip)).ended:
        raise LostRaceError(f"{run_id} has moved.")
    return Folded(run=run, tip=tip, logs=logs, month=f"{now:%Y-%m}")


def _removals(store: Store, entries: Sequence[Folded]) -> list[Update]:
    runs = [Update(store.run_ref(e.run.id), e.tip, None) for e in entries]
    return runs + [Update(store.log_ref(e.run.id), e.logs, None) for e in entries if e.logs]


def local_index(store: Store) -> Index:
    """Folding must neither mark a store nor put a local run where a push would find it."""
    return store.index if store.index.tip and not store.index.is_shared else store.own_index


def fold_here(store: Store, sync: Sync, runs: Sequence[RunRecord], now: datetime) -> None:
    index = local_index(store)
    entries = [_entry(store, run.id, store.repo.ref(store.log_ref(run.id)), now) for run in runs]
    updates = [*archive.folding(store.repo, index, entries, now), *_removals(store, entries)]
    sync.refs.update(updates, durable=True)


def fold_on_remote(store: Store, sync: Sync, ids: Sequence[str], now: datetime) -> None:
    with sync.reaching("the archive") as mirror:
        mirror.fetch_archive(f"{now:%Y-%m}")
        entries = [_entry(store, name, store.on_remote(store.log_ref(name)), now) for name in ids]
        entries = [e for e in entries if e.tip == store.on_remote(store.run_ref(e.run.id))]
        if not entries or store.index.tip != store.on_remote(store.index.ref):
            return
        grown = archive.folding(store.repo, store.index, entries, now)
        there = [Update(ref, store.on_remote(ref), new) for ref, _, new in grown]
        mirror.drop_jobs(entry.run.id for entry in entries)
        mirror.push([*there, *_removals(store, entries)])
        mirror.set_refs({ref: new for ref, _, new in grown})
        mirror.follow()
