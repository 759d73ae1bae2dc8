"""One project in the service: its controller in a thread, begun again whenever that ends."""

import contextlib
import threading
import time
import traceback
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.controller.engine.intents import Intent
from sfg.controller.engine.loop import Controller
from sfg.controller.engine.machine.projects import Project
from sfg.controller.service.presence import ProjectStatus, State
from sfg.controller.service.watchers import is_watched, watched
from sfg.gitstore.holders import clone_id
from sfg.gitstore.records import RunRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store

Opener = Callable[[str, Store], AbstractContextManager[Controller]]
"""Gives a project's controller, with all that works beside it."""
Notice = Callable[[str], None]
_LONGEST_PAUSE_SECONDS = 60


class ProjectThread:
    def __init__(self, project: Project, opener: Opener, notice: Notice, *, defers: bool) -> None:
        """With `defers`, it stands aside while a plain `sfg watch` runs there."""
        self.project, self._opener, self._notice, self._defers = project, opener, notice, defers
        self._thread = threading.Thread()
        self._running: Controller | None = None
        self._repo: Repository | None = None
        self._error: str | None = None
        self._is_aside = False
        self._pause, self._retry_at = 0, 0.0
        self.is_dismissed = False

    @property
    def is_busy(self) -> bool:
        return self._thread.is_alive()

    def keep_running(self) -> None:
        """Start the thread if that is due, or stop a controller that must not go on."""
        running, repo = self._running, self._repo
        if running and repo:
            is_gone = clone_id(repo) != running.holder.lease.clone
            if is_gone or (not running.runs_in_hand and self._must_defer(repo)):
                running.stop()
        elif not (self.is_busy or self.is_dismissed) and time.monotonic() >= self._retry_at:
            self._thread = threading.Thread(target=self._serve, name=self.project.name)
            self._thread.start()

    def dismiss(self) -> None:
        self.is_dismissed = True
        if running := self._running:
            running.stop()

    def status(self) -> ProjectStatus:
        running, error = self._running, self._error
        state: State = "aside" if self._is_aside else "starting"
        if running and running.has_looked:
            fault = running.fault
            state, error = "watching", str(fault) if fault else None
        state = "stopping" if self.is_dismissed else "error" if error else state
        return ProjectStatus(
            self.project.name, state, error, running.runs_in_hand if running else 0
        )

    def _must_defer(self, repo: Repository) -> bool:
        with contextlib.suppress(OSError):
            return self._defers and is_watched(repo)
        return False

    def _serve(self) -> None:
        began, before = time.monotonic(), self._error
        try:
            self._watch()
            self._error = None
        except Exception as error:  # Whatever it is, it must end no other project.
            is_expected = isinstance(error, SfgError | OSError)
            self._error = str(error) if is_expected else f"A fault in sfg: {one_line(repr(error))}"
            if time.monotonic() - began > _LONGEST_PAUSE_SECONDS:
                self._pause = 0
            if self._error != before or not self._pause:
                trace = "" if is_expected else traceback.format_exc()
                self._notice(f"{trace}{self._error} It is tried again from time to time.")
            self._pause = min(2 * self._pause or 1, _LONGEST_PAUSE_SECONDS)
        else:
            self._pause = 0
        finally:
            self._running, self._retry_at = None, time.monotonic() + self._pause

    def _watch(self) -> None:
        store = self.project.store()
        was_aside, self._is_aside = self._is_aside, self._must_defer(store.repo)
        if self._is_aside:
            if not was_aside:
                self._notice("Left to the `sfg watch` that runs there.")
            return
        with self._opener(self.project.name, store) as running:
            running.forges.append(_ManifestCheck(store, running, self._notice))
            self._repo, self._running = store.repo, running
            if not self.is_dismissed:
                running.watch()


class _ManifestCheck:
    """On each pass: stop for a restart if the layout has changed, and report a bad manifest."""

    def __init__(self, store: Store, running: Controller, notice: Notice) -> None:
        self._store, self._running, self._notice = store, running, notice
        self.trouble: SfgError | None = None

    def exchange(self, runs: Sequence[RunRecord]) -> list[Intent]:
        store, self.trouble = self._store, None
        if not self._running.has_looked:
            self._notice(f"Watching {watched(store)}.")
        own = store.repo.branch_tip(store.branch) if store.branch else None
        if own and store.layout_at(own) != store.layout and not self._running.runs_in_hand:
            self._running.stop()
        if tip := store.watched_tip_if_any():
            errors = self._running.intake.catalog(tip).manifest_report.errors
            self.trouble = SfgError(str(errors[0])) if errors else None
        return []

    def close(self) -> None:
        pass
