"""How this clone's runs stand to the remote's, as far as it has seen. Nothing here writes."""

from collections.abc import Iterator
from datetime import datetime
from functools import partial
from typing import Literal, NamedTuple

from msgspec import Struct

from sfg.catalog.names import RUN_ID
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.records import RunRecord
from sfg.gitstore.retention import erased
from sfg.gitstore.store import Store

UNPUSHED = "refs/sfg-unpushed/"
"""Under this stays what a holder had recorded when it lost its run."""


class Difference(NamedTuple):
    run_id: str
    kind: Literal["behind", "ahead", "diverged", "missing"]
    """Of this clone's. A missing run is not on the remote at all."""
    ours: str | None
    theirs: str | None
    record: RunRecord | None
    """Ours, if it can be read."""

    @property
    def is_unpushed(self) -> bool:
        return self.kind in ("ahead", "missing") and self.home == "remote"

    @property
    def home(self) -> str | None:
        return self.record.home if self.record else None


def differences(store: Store) -> Iterator[Difference]:
    folder = store.run_ref("")
    ours, theirs = store.repo.refs(folder), store.repo.refs(store.mirrored(folder))
    for run_id in sorted(filter(RUN_ID.fullmatch, ours | theirs)):
        if ours.get(run_id) == theirs.get(run_id):
            continue
        # An erased run is neither taken from the remote nor pushed to it, whoever has a copy.
        if not ((mark := erased.shared_mark(store, run_id)) and mark.is_whole):
            yield _compare(store, run_id, ours.get(run_id), theirs.get(run_id))


def has_diverged(store: Store, run_id: str) -> bool:
    theirs = store.on_remote(store.run_ref(run_id))
    return not store.repo.contains(store.tip(run_id), theirs)


def is_missing(store: Store, run_id: str) -> bool:
    """Whether a remote run has gone from the remote, and not into its archive."""
    return bool(store.live_tip(run_id)) and store.on_remote(store.run_ref(run_id)) is None


def _compare(store: Store, run_id: str, ours: str | None, theirs: str | None) -> Difference:
    try:
        record = store.record_at(run_id, ours) if ours else None
    except UnreadableRecordError:
        record = None
    found = partial(Difference, run_id, ours=ours, theirs=theirs, record=record)
    if theirs is None:
        return found("missing")
    if store.repo.contains(theirs, ours):
        return found("behind")
    if store.repo.contains(ours, theirs):
        return found("ahead")
    # A note that a request did not start holds no work, and gives way.
    if (other := store.record_on_remote(run_id)) and record and record.base is None:
        return found("behind")
    gives_way = other and record and other.base is None and record.home == "remote"
    return found("ahead" if gives_way else "diverged")


class RemoteView(Struct, frozen=True, kw_only=True):
    name: str
    fetched_at: datetime | None
    unpushed: list[str]
    """The runs of which this clone has more than the remote, entries for the inbox included."""
    diverged: list[str]
    set_aside: list[str]
    """Refs with the work of holders that lost their runs."""


def view(store: Store) -> RemoteView | None:
    if store.remote is None:
        return None
    found = list(differences(store))
    unsent = (letter.entry.run for letter in store.outbox())
    return RemoteView(
        name=store.remote,
        fetched_at=store.fetched_at(),
        unpushed=sorted({*(d.run_id for d in found if d.is_unpushed), *unsent}),
        diverged=[d.run_id for d in found if d.kind == "diverged"],
        set_aside=[f"{UNPUSHED}runs/{name}" for name in store.repo.refs(f"{UNPUSHED}runs/")],
    )
