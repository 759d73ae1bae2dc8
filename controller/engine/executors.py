"""Choosing a run's executor. A local run stays here, since nothing of it may reach the remote."""

import time
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import TYPE_CHECKING

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest, Temporal
from sfg.catalog.plan import Plan
from sfg.controller.engine.attempts.host import Host
from sfg.controller.engine.attempts.preparation import RunContext
from sfg.controller.engine.executor import Executor, LocalExecutor, News
from sfg.controller.engine.machine.home import Desk, repository_home
from sfg.gitstore.cache_entries import Entries
from sfg.gitstore.records import RunRecord
from sfg.gitstore.store import Store

if TYPE_CHECKING:
    from sfg.controller.engine.temporal.dispatcher import Dispatcher

_RETRY_SECONDS = 5


def uses_workers(run: RunRecord, manifest: Manifest) -> bool:
    return run.home == "remote" and manifest.executor == "temporal"


def need_temporal() -> None:
    if find_spec("temporalio") is None:
        raise SfgError(
            "Workers need Temporal's client: install sfg with its extra, `sfg[temporal]`."
        )


class Executors:
    def __init__(
        self, store: Store, host: Host, post: Callable[[News], None], notice: Callable[[str], None]
    ) -> None:
        self._store, self._host, self._post, self._notice = store, host, post, notice
        self._dispatchers: dict[Temporal, Dispatcher] = {}
        self._entries = Entries(store)
        self._retry_at = 0.0
        self.trouble: SfgError | None = None

    def is_ready(self, run: RunRecord, manifest: Manifest) -> bool:
        """Asked before a claim, so that no attempt is used up on a server that is down."""
        if not uses_workers(run, manifest):
            return True
        if time.monotonic() >= self._retry_at:
            try:
                dispatcher = self._dispatcher(manifest.temporal)
                dispatcher.submit(dispatcher.check()).result()
                self.trouble = None
            except SfgError as error:
                self.trouble, self._retry_at = error, time.monotonic() + _RETRY_SECONDS
        return self.trouble is None

    def make(self, run: RunRecord, plan: Plan, manifest: Manifest, holder: str) -> Executor:
        store, on_workers = self._store, uses_workers(run, manifest)
        is_cached = any(stage.cache for stage in plan.stages)
        if on_workers and not is_cached:
            return self._on_workers(run, manifest, holder, self._post)
        desk = Desk(repository_home(store.repo), run.id, holder)
        context = RunContext.of(store.repo, desk, plan, manifest, run.catalog_commit)
        inner: Callable[[Callable[[News], None]], Executor]
        if on_workers:
            inner = partial(self._on_workers, run, manifest, holder)
        else:
            inner = partial(LocalExecutor, context, self._host)
        if not is_cached:
            return inner(self._post)
        from sfg.controller.engine.cache.executor import CachingExecutor
        from sfg.controller.engine.cache.hits import Finder
        from sfg.controller.engine.cache.key import KeyMaker

        keys = KeyMaker(store, run, context, on_workers=on_workers)
        finder = Finder(store, self._entries, run, context)
        return CachingExecutor(run.id, store.objects, keys, finder, inner, self._post, self._notice)

    def _on_workers(
        self, run: RunRecord, manifest: Manifest, holder: str, post: Callable[[News], None]
    ) -> Executor:
        dispatcher = self._dispatcher(manifest.temporal)
        from sfg.controller.engine.temporal.executor import TemporalExecutor

        return TemporalExecutor(dispatcher, self._store, run.id, holder, post, self._notice)

    def _dispatcher(self, settings: Temporal) -> "Dispatcher":
        need_temporal()
        from sfg.controller.engine.temporal.dispatcher import Dispatcher

        if settings not in self._dispatchers:
            self._dispatchers[settings] = Dispatcher(settings)
        return self._dispatchers[settings]

    def close(self) -> None:
        for dispatcher in self._dispatchers.values():
            dispatcher.close()
