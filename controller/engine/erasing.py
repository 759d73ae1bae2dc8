"""Taking finished runs' content away for good. `sfg gc` and `sfg purge` both do it here."""

import contextlib
from collections.abc import Callable, Mapping
from datetime import UTC, datetime

import msgspec

from sfg.catalog.errors import SfgError
from sfg.controller.engine.folding import local_index
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.engine.remote.sync import MOST_RACES, Sync
from sfg.gitstore.commits import oldest_commit
from sfg.gitstore.index import HEADER, Index, erased_path
from sfg.gitstore.index_records import Loss, Mark
from sfg.gitstore.objects import Entry
from sfg.gitstore.records import RunRecord, Usage
from sfg.gitstore.refs import LostRaceError, Update
from sfg.gitstore.retention import archive, erased, sweeping
from sfg.gitstore.retention.eraser import erased_entry
from sfg.gitstore.store import Store
from sfg.gitstore.views import day_of

Losses = Mapping[str, Loss]


def is_shared(store: Store, run: RunRecord) -> bool:
    """Whether the remote has it, or has had it."""
    if run.home == "remote" or store.is_published(run):
        return True
    mark = erased.shared_mark(store, run.id)
    return mark is not None and (erased.is_summary(run) or mark == erased.mark_of(store, run.id))


def check_remote(store: Store, sync: Sync) -> None:
    """A mark counts only in the index that everybody follows."""
    if store.remote is None:
        raise SfgError("It is a remote run, and this commit's manifest has no `remote`.")
    if obstacle := sync.obstacle():
        raise SfgError(obstacle)
    if not store.is_marked():
        raise SfgError(f"{store.remote} has no sfg state yet. Run `sfg sync` first.")


def erase(store: Store, sync: Sync, choose: Callable[[], Losses]) -> Losses:
    """The remote loses all of it or none. `choose` is asked again if another writer came first."""
    for _ in range(MOST_RACES):
        with contextlib.suppress(LostRaceError):
            if any(is_shared(store, run) for run in map(store.record, choose()) if run):
                with sync.reaching("the archive") as mirror:
                    # The first may take long. The second must be no older than the index.
                    mirror.fetch_archive()
                    mirror.refresh()
                    mirror.fetch_archive()
                    return _erase(store, sync, choose)
            return _erase(store, sync, choose)
    raise LostRaceError("Others keep writing, and nothing was erased. Try again.")


def _erase(store: Store, sync: Sync, choose: Callable[[], Losses]) -> Losses:
    # Before the choice, so that a run which a retry takes up meanwhile fails the swap.
    tips, losses = store.repo.refs(store.run_ref("")), choose()
    runs = [run for run in map(store.record, losses) if run]
    shared = {run.id: run for run in runs if is_shared(store, run)}
    sync.sweeper.expected |= losses.keys()
    if shared:
        check_remote(store, sync)
        there = (store.run_ref(name) for name in shared if name in tips)
        held = [Update(ref, tip, tip) for ref in there if (tip := store.on_remote(ref))]
        sync.mirror.drop_jobs(shared)
        marked = _marked(store, store.index, {name: losses[name] for name in shared})
        sweeping.clear_remote(sync.mirror, marked, *held)
    if own := {name: loss for name, loss in losses.items() if name not in shared}:
        index = local_index(store)
        updates = [Update(index.ref, index.tip, _marked(store, index, own))]
        for name, loss in own.items():
            tip = tips.get(name)
            updates.append(Update(store.run_ref(name), tip, tip if loss == "logs" else None))
        sync.refs.update(updates, durable=True)
    sync.sweep(again=True)
    return losses


def _marked(store: Store, index: Index, losses: Losses) -> str:
    """The index's next commit: a mark for each run, and a summary of those that go whole."""
    now, keys, objects = datetime.now(UTC), sealing_keys(), store.objects
    today, header = str(day_of(now)), index.header()
    spent = header.purged_spending.get(today, Usage()) if header else Usage()
    files: dict[str, Entry | bytes] = {}
    entries = []
    for run in filter(None, map(store.record, losses)):
        mark = _mark(store, run, losses[run.id], index.mark(run.id), now)
        files[erased_path(run.id)] = keys.sealed(msgspec.json.encode(mark) + b"\n")
        if mark.is_whole:
            entries.append(erased_entry(run, mark))
            spent += Usage() if erased.is_summary(run) else run.totals.by_day.get(today, Usage())
    files |= archive.entry_files(entries)
    spending = {today: spent} if spent.calls else {}
    files[HEADER] = archive.header(objects, index.tip, purged_spending=spending)
    tree = objects.write_tree(files, index.tip)
    if index.tip and tree == objects.tree_id(index.tip):
        return index.tip
    subject = "Purge a run" if "purged" in losses.values() else "Let old content expire"
    return objects.write_commit(tree, [index.tip] if index.tip else [], subject, now)


def _mark(store: Store, run: RunRecord, loss: Loss, before: Mark | None, now: datetime) -> Mark:
    if before and before.loss == loss != "logs":
        return before
    objects, tip, ref = store.objects, store.tip(run.id), store.log_ref(run.id)
    folded = (index.get(run.id) for index in (store.own_index, store.index))
    logs = [store.repo.ref(ref), store.on_remote(ref), *(entry.logs for entry in folded if entry)]
    roots = {oldest_commit(objects, each) for each in logs if each and each in objects}
    first = before.first if before else None
    return Mark(
        run=run.id,
        loss=loss,
        at=now,
        first=oldest_commit(objects, tip) if tip and tip in objects else first,
        logs=tuple(sorted({*roots, *(before.logs if before else ())})),
        ended_at=run.ended_at or run.created_at,
    )
