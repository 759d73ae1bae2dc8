"""Fetching before a verb or a tool reads or acts. With the remote down, this clone has to do."""

import contextlib
from collections.abc import Callable, Iterator

from sfg.catalog.catalog import Catalog
from sfg.controller.engine.remote.sync import Sync, syncing
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree

Notice = Callable[[str], None]


@contextlib.contextmanager
def _if_reachable(store: Store, notice: Notice) -> Iterator[Sync]:
    with syncing(store, notice) as sync:
        try:
            yield sync
        except RemoteError as error:
            notice(f"{error} This clone's view may be out of date.")


def fetch_all(store: Store, notice: Notice) -> None:
    with _if_reachable(store, notice) as sync:
        sync.fetch()


def fetch_run(store: Store, run_id: str, notice: Notice, *, fresh: bool) -> None:
    """From the remote's archive, if it is there. With `fresh`, a remote run's latest state too."""
    with _if_reachable(store, notice) as sync:
        if fresh and ((run := store.record(run_id)) is None or run.home == "remote"):
            sync.fetch()
        sync.fetch_archived(run_id)


@contextlib.contextmanager
def following(store: Store, notice: Notice) -> Iterator[Callable[[], None]]:
    """Gives a function to call often, which fetches when that is due."""
    with syncing(store, notice) as sync:
        sync.heed(Catalog(CommitTree(store.repo, store.repo.head())).manifest.sync)
        yield sync.fetch_if_due
