"""Bringing a clone's index and archives to a remote that is new to it, or has lost them."""

from collections.abc import Sequence
from datetime import datetime

from sfg.gitstore.codec import read_record
from sfg.gitstore.index import HEADER, entry_path
from sfg.gitstore.index_records import Folded, IndexHeader
from sfg.gitstore.mirror import Mirror
from sfg.gitstore.records import RunRecord
from sfg.gitstore.refs import Update
from sfg.gitstore.retention import archive, erased, sweeping
from sfg.gitstore.retention.eraser import Eraser


def join(mirror: Mirror, tombstones: Sequence[RunRecord], now: datetime) -> None:
    """Make the remote's index this clone's. What the clone had folded before stays its own."""
    store, repo = mirror.store, mirror.store.repo
    index = theirs = store.on_remote(store.index.ref)
    entries = [
        Folded(run=run)
        for run in tombstones
        if not store.on_remote(store.run_ref(run.id))
        and not (theirs and store.objects.entry(theirs, entry_path(run.id)))
    ]
    header = theirs and read_record(store.objects, theirs, HEADER, IndexHeader, store.index.ref)
    if entries or not (header and header.shared):
        index = archive.index_commit(store.objects, theirs, entries, now, shared=True)
        mirror.push([Update(store.index.ref, theirs, index)])
    own = {f"archive/{name}": tip for name, tip in repo.refs(f"{store.prefix}archive/").items()}
    moves: dict[str, str | None] = {}
    for name, tip in own.items():
        aside = store.own_index.prefix + name
        moves[aside] = archive.combined(repo, repo.ref(aside), tip, now)
        moves[store.prefix + name] = None
    if store.index.has_runs or store.index.marks_id:
        moves[store.own_index.ref] = archive.combined_index(repo, store.own_index, store.index, now)
    mirror.set_refs(moves | {store.index.ref: index})
    mirror.follow()


def restore_index(mirror: Mirror, now: datetime) -> None:
    store = mirror.store
    theirs = store.on_remote(store.index.ref)
    joined = archive.combined_index(store.repo, erased.remote_index(store), store.index, now)
    both = Eraser(store, store.index.at(joined).marks()).target("meta/index", joined)
    strays = (Update(ref, tip, None) for ref, tip in mirror.remote.tips(f"{store.mirror}*").items())
    mirror.push([Update(store.index.ref, theirs, both), *strays])
    mirror.set_refs({store.index.ref: both, f"{store.mirror}overwritten": None})
    mirror.follow()
    if store.index.marks_id:
        # A clone that lacked the marks may have been the first to put its state back.
        mirror.fetch_archive()
        sweeping.clear_remote(mirror)


def restore_archives(mirror: Mirror) -> None:
    """Push whatever this clone's archives have and the remote's lack."""
    store, folder = mirror.store, f"{mirror.store.prefix}archive/"
    if not (store.index.is_shared and (names := store.repo.refs(folder))):
        return
    for month in {name.removesuffix(".logs") for name in names}:
        mirror.fetch_archive(month)
    tips = {folder + name: tip for name, tip in store.repo.refs(folder).items()}
    updates = (Update(ref, store.on_remote(ref), tip) for ref, tip in tips.items())
    mirror.push([update for update in updates if update.old != update.new])
