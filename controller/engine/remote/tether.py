"""What ties a run to its remote while it is driven: its lease there, and its result's branch."""

import threading
from collections.abc import Callable
from datetime import UTC, datetime

from msgspec.structs import replace

from sfg.catalog import manifest
from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore import code, standing
from sfg.gitstore.records import Lease, RunRecord
from sfg.gitstore.refs import LostRaceError, Update
from sfg.gitstore.remote import RefusedError
from sfg.gitstore.store import Store
from sfg.gitstore.writer import Step
from sfg.reconcilers import sharing
from sfg.reconcilers.messages import Published


class BranchRefusedError(Exception):
    """The decision has to be made again, knowing that its result cannot go on the branch."""


class Tether:
    def __init__(self, store: Store, sync: Sync, lease: Lease, settings: manifest.Sync) -> None:
        self._store, self.sync, self._lease, self._settings = store, sync, lease, settings
        self._alarm: threading.Timer | None = None
        self._stop_at: datetime | None = None
        self._branch: Update | None = None
        self._refusal: str | None = None
        self.is_cut = False
        """The holder has lost the run, or may be about to. It records what it has, and leaves."""

    def check(self, run_id: str, stop_attempts: Callable[[], None]) -> None:
        """For a held run. The alarm serves even while the loop waits for a remote that hangs."""
        on_remote, now = self._store.record_on_remote(run_id), datetime.now(UTC)
        stop_at = sharing.must_stop_at(on_remote, self._lease, self._settings)
        if self.is_cut or stop_at is None or stop_at <= now:
            self.is_cut = True
            stop_attempts()
        elif stop_at != self._stop_at:
            self.close()
            self._stop_at = stop_at
            self._alarm = threading.Timer((stop_at - now).total_seconds(), stop_attempts)
            self._alarm.start()

    def publish(self, run: RunRecord) -> Published:
        """The branch moves later, in the push that records the run's end."""
        store, ref = self._store, f"refs/heads/{run.branch}"
        refusal, self._refusal = self._refusal, None
        if refusal is not None or code.changes_nothing(store.repo, run):
            return Published(False, refusal)
        with self.sync.reaching(run.id) as mirror:
            tips = mirror.remote.tips("HEAD", ref)
        watched = f"refs/heads/{store.layout.branch}" if store.layout.branch else tips.get("HEAD")
        if ref == watched or ref.startswith(store.prefix):
            return Published(False, f"{run.branch} is a branch that sfg reads from")
        if tips.get(ref) not in (None, run.branch_was, run.result):
            return Published(False, f"{run.branch} has other commits on {store.remote}")
        self._branch = Update(ref, tips.get(ref), run.result)
        return Published(True, None)

    def record(self, step: Step, *, durable: bool) -> None:
        """On the remote first."""
        run, (branch, self._branch) = step.stored.state.run, (self._branch, None)
        try:
            self.sync.record([step], *filter(None, [branch]), durable=durable)
        except LostRaceError:
            self.is_cut |= standing.has_diverged(self._store, run.id)
            raise
        except RefusedError as error:
            if branch is None:
                raise
            self._refusal = str(error).rstrip(".")
            self.sync.forgive(run.id)
            raise BranchRefusedError from None
        if branch is not None:
            # The local branch is a convenience, and follows only where nothing is in its way.
            code.publish(self._store.repo, self.sync.refs, replace(run, branch_was=branch.old))

    def close(self) -> None:
        if self._alarm is not None:
            self._alarm.cancel()
