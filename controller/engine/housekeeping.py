"""What a controller does beside its runs: clearing up after others, folding and packing."""

import contextlib
import time
from collections.abc import Callable, Mapping

from sfg.catalog.errors import SfgError
from sfg.controller.engine.folding import fold
from sfg.controller.engine.machine import leftovers
from sfg.controller.engine.machine.home import repository_home
from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore.files import still_there
from sfg.gitstore.records import RunRecord
from sfg.gitstore.standing import UNPUSHED
from sfg.gitstore.store import Store

_FOLD_SECONDS = 60


class Housekeeping:
    def __init__(self, store: Store, sync: Sync, runs_to_keep: Callable[[], int]) -> None:
        self._store, self._repo, self._sync = store, store.repo, sync
        self._runs_to_keep = runs_to_keep
        self._was_held: dict[str, bool] | None = None
        self._next_fold = time.monotonic() + _FOLD_SECONDS
        self._has_folded = False
        self.has_written = False
        """Whether a run has had a commit since git was last asked to pack."""

    def clear_up(self, runs: dict[str, RunRecord]) -> None:
        """Not only at the start: another clone may take over, end or fold what was left here."""
        if self._was_held is None:
            self._clear_locks(runs)
        is_held = {run.id: run.lease is not None for run in runs.values()}
        if is_held != self._was_held:
            self._was_held = is_held
            left = (folder.name for folder in still_there(repository_home(self._repo), "*/"))
            runs = self._store.with_folded(runs, left)
            leftovers.clear_runs(self._repo, {r.id for r in runs.values() if r.lease is None}, runs)

    def _clear_locks(self, runs: Mapping[str, RunRecord]) -> None:
        """A push also moves the remote-tracking ref of each branch, and may be killed at that."""
        tracking = f"refs/remotes/{self._store.remote}/"
        folders = (self._store.prefix, self._store.mirror, UNPUSHED, "refs/heads/sfg/")
        branches = {f"refs/heads/{run.branch}" for run in runs.values()}

        def is_ours(ref: str) -> bool:
            ref = ref.replace(tracking, "refs/heads/", 1)
            return ref in branches or ref.startswith(folders)

        self._sync.refs.clear_locks(is_ours)

    def fold_if_due(self, runs: Mapping[str, RunRecord], *, is_lull: bool) -> None:
        """In a lull, and now and then if there never is one."""
        has_news = self.has_written or not self._has_folded
        if time.monotonic() >= self._next_fold or (is_lull and has_news):
            self._next_fold, self._has_folded = time.monotonic() + _FOLD_SECONDS, True
            if len(runs) > (keep := self._runs_to_keep()):
                fold(self._store, self._sync, keep)

    def pack(self) -> None:
        """libgit2 never does."""
        if self.has_written:
            self.has_written = False
            with contextlib.suppress(SfgError):
                self._repo.git.call("maintenance", "run", "--auto", "--quiet")
