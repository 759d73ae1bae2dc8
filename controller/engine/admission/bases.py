"""From the name of the code that a run builds on to its commit, at admission and at an update."""

from sfg.catalog.request import pull_request_in
from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore.records import Home
from sfg.gitstore.store import Store


class Bases:
    """As the runs of one home see them."""

    def __init__(self, store: Store, sync: Sync, home: Home, watched: str) -> None:
        self._store, self._repo, self._sync = store, store.repo, sync
        self._is_local, self._watched = home == "local", watched

    def branch(self, name: str) -> str | None:
        ref = f"refs/heads/{name}"
        return self._repo.ref(ref) if self._is_local else self.commit(ref)

    def commit(self, name: str | None) -> str | None:
        """For a remote run, never one that only this clone has: the run would publish it."""
        if name is None:
            return self._watched
        if self._is_local:
            return self._repo.resolve(name)
        short = name.removeprefix(f"{self._store.remote}/")
        # Git would prefer a tag of that name, which a branch's protection does not cover.
        branches = [f"refs/heads/{short}"] * self._store.watched_layout().has_approvers
        with self._sync.reaching() as mirror:
            if found := next(filter(None, map(mirror.resolve, [*branches, short])), None):
                return found
        own = None if name.startswith("refs/") else self._repo.resolve(name)
        return own if own and self._repo.contains(self._watched, own) else None

    def is_fork(self, name: str | None, commit: str | None) -> bool:
        """Whether that is a pull request's head, and on none of the repository's branches."""
        if commit is None or pull_request_in(name) is None:
            return False
        if self._is_local:
            return commit not in self._repo.refs("refs/heads/").values()
        with self._sync.reaching() as mirror:
            branches = mirror.remote.tips("refs/heads/*")
        return commit not in branches.values()
