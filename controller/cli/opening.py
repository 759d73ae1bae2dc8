"""Opening the store of the current folder. Without a remote, no code that fetches is imported."""

from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING

from sfg.controller.cli.terminal import warn

if TYPE_CHECKING:
    from sfg.gitstore.store import Store


def open_store() -> "Store":
    from sfg.gitstore.repository import Repository
    from sfg.gitstore.store import Store

    return Store(Repository(Path.cwd()))


def open_run(run_id: str | None, *, fresh: bool = False) -> "Store":
    """The store, with that run fetched if it is in the remote's archive, or if `fresh`."""
    store = open_store()
    if store.remote and run_id and (fresh or store.live_tip(run_id) is None):
        from sfg.controller.operations.fetching import fetch_run

        fetch_run(store, run_id, warn, fresh=fresh)
    return store


def open_fetched() -> "Store":
    """The store after a fetch. If the remote is down, as it was last seen."""
    store = open_store()
    if store.remote:
        from sfg.controller.operations.fetching import fetch_all

        fetch_all(store, warn)
    return store


def keeping_up(store: "Store") -> AbstractContextManager[Callable[[], None]]:
    """For a verb that follows a run: a function to call often, which fetches when that is due."""
    if not store.remote:
        return nullcontext(lambda: None)
    from sfg.controller.operations.fetching import following

    return following(store, warn)
