"""Keeping a thread for each registered project, and for no other."""

import contextlib
from collections.abc import Callable
from functools import partial
from queue import Empty, SimpleQueue

from sfg.catalog.errors import SfgError
from sfg.controller.engine.machine import projects
from sfg.controller.service.presence import ProjectStatus
from sfg.controller.service.project_thread import Opener, ProjectThread

_LOOK_SECONDS = 1.0
_STOPPING_LOOK_SECONDS = 0.05


class Supervisor:
    def __init__(
        self, opener: Opener, notice: Callable[[str | None, str], None], *, defers: bool
    ) -> None:
        """`notice` is given a project's name, or None, and the text."""
        self._opener, self._notice, self._defers = opener, notice, defers
        self._threads: list[ProjectThread] = []
        self._wanted: list[projects.Project] = []
        self._complaint: str | None = None
        self._wakes: SimpleQueue[None] = SimpleQueue()
        self.stopping = False

    def stop(self) -> None:
        """Safe in any thread, and in a signal handler."""
        self.stopping = True
        self._wakes.put(None)

    def run(self, looked: Callable[[tuple[ProjectStatus, ...]], None]) -> None:
        """Until `stop`, and then until every project has saved and released its runs."""
        try:
            while not self.stopping:
                self._look(self._registered())
                looked(tuple(thread.status() for thread in self._threads))
                self._wait(_LOOK_SECONDS)
        finally:
            self.stopping = True
            while self._threads:
                self._look([])
                looked(tuple(thread.status() for thread in self._threads))
                self._wait(_STOPPING_LOOK_SECONDS)

    def _wait(self, seconds: float) -> None:
        with contextlib.suppress(Empty):
            self._wakes.get(timeout=seconds)

    def _registered(self) -> list[projects.Project]:
        """While the file cannot be read, the last list stands."""
        try:
            self._wanted, self._complaint = projects.registered(), None
        except (SfgError, OSError) as error:
            if str(error) != self._complaint:
                self._notice(None, str(error))
            self._complaint = str(error)
        return self._wanted

    def _look(self, wanted: list[projects.Project]) -> None:
        for thread in self._threads:
            if thread.project not in wanted and not thread.is_dismissed:
                thread.dismiss()
                if not self.stopping:
                    self._notice(thread.project.name, "Its entry has changed or gone, so it stops.")
        self._threads = [
            thread for thread in self._threads if thread.is_busy or not thread.is_dismissed
        ]
        for project in wanted:
            # One that was renamed or moved waits until its old self has left.
            taken = (thread.project for thread in self._threads)
            if not any(project.name == old.name or project.path == old.path for old in taken):
                notice = partial(self._notice, project.name)
                self._threads.append(
                    ProjectThread(project, self._opener, notice, defers=self._defers)
                )
        self._threads.sort(key=lambda thread: thread.project.name)
        for thread in self._threads:
            thread.keep_running()
