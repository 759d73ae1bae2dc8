"""Whether this controller may take a run, and whether its machine can do the run's work."""

import time
from collections.abc import Collection

from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Plan
from sfg.catalog.reasons import Reason
from sfg.catalog.text import listing
from sfg.controller.engine.admission.obstacles import obstacles
from sfg.controller.engine.executors import uses_workers
from sfg.controller.engine.observer import Observer
from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore import standing
from sfg.gitstore.records import Lease, RunRecord
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.store import Store
from sfg.reconcilers.sharing import lacking_labels

_RECHECK_SECONDS = 30


class Fitness:
    def __init__(
        self, store: Store, sync: Sync, observer: Observer, labels: Collection[str]
    ) -> None:
        self._store, self._sync, self._observer, self._labels = store, sync, observer, labels
        self._unfit_until: dict[str, float] = {}

    def may_take(self, run_id: str, lease: Lease) -> bool:
        store, sync = self._store, self._sync
        run = store.record(run_id)
        if run is None or (run.lease != lease and store.is_held(run)):
            return False
        if store.is_published(run):
            self._observer.notice(f"{run_id} is a local run that is on the remote, so it is final.")
            return False
        if run.home == "local":
            return True
        if store.remote is None:
            self._observer.notice(f"{run_id} is a remote run, and this manifest has no `remote`.")
            return False
        if not sync.may_work(run_id):
            return False
        if standing.is_missing(store, run_id):
            self._observer.notice(
                f"{run_id} has gone from {store.remote}. `sfg sync` puts it back."
            )
            return False
        try:
            sync.fetch_archived(run_id)
        except RemoteError:
            return False
        return not standing.has_diverged(store, run_id)

    def can_work_on(self, run: RunRecord, plan: Plan, manifest: Manifest) -> bool:
        if lacking := lacking_labels(run, self._labels):
            self._observer.notice(f"{run.id} is for a controller labelled {listing(lacking)}.")
            return False
        # A local run was checked at admission. A remote one may have been admitted anywhere.
        if run.home == "local" or uses_workers(run, manifest):
            return True
        if time.monotonic() < self._unfit_until.get(run.id, 0):
            return False
        for reason, message in obstacles(self._store.repo, manifest, plan, run.base):
            if reason != Reason.DIRTY_CHECKOUT:  # It may be the run's own work, to be salvaged.
                self._observer.notice(f"{run.id} is left to another controller. {message}")
                self._unfit_until[run.id] = time.monotonic() + _RECHECK_SECONDS
                return False
        return True
