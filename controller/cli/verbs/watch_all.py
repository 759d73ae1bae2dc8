"""`sfg watch --all`. Run as a program, this is the service with no terminal."""

import contextlib
import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import ExitStack
from datetime import UTC, datetime
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO

from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.text import count, printable
from sfg.controller.cli import driving
from sfg.controller.cli.progress import Progress, write
from sfg.controller.cli.screen import Screen
from sfg.controller.cli.signals import stopped_by_signals
from sfg.controller.cli.verbs.watch import IngressPort, attended
from sfg.controller.engine.loop import Controller
from sfg.controller.engine.machine import projects
from sfg.controller.engine.slots import SLOTS, Slots
from sfg.controller.service import log_file, presence
from sfg.controller.service.supervisor import Supervisor
from sfg.gitstore.store import Store

if TYPE_CHECKING:
    from sfg.controller.service.router import ProjectRouter


def watch_all(labels: Sequence[str], ingress: str | None, slots: int | None) -> None:
    with presence.claim() as lock:
        _Service(lock, labels, slots or SLOTS, log=None).run(ingress)


class _Service:
    def __init__(self, lock: BinaryIO, labels: Sequence[str], slots: int, log: Path | None) -> None:
        self._lock, self._labels, self._slots, self._log = lock, labels, Slots(slots), log
        self._supervisor = Supervisor(self._open, self._notice, defers=log is not None)
        self._report = presence.Report(os.getpid(), log=str(log) if log else None, slots=slots)
        self._published: presence.Report | None = None
        self._router: ProjectRouter | None = None

    def run(self, ingress: str | None) -> None:
        with ExitStack() as stack:
            stack.enter_context(stopped_by_signals(self._supervisor.stop))
            port = IngressPort(ingress, stack) if ingress is not None else None
            how = "`sfg service stop` stops" if self._log else "Ctrl-C stops"
            most = count(self._slots.limit, "attempt")
            self._notice(None, f"Watching all projects, {most} at a time. {how}.")
            if not projects.registered():
                self._notice(None, "None is registered yet. `sfg projects add DIR` adds one.")
            if port:
                from sfg.controller.service.router import ProjectRouter

                self._router = ProjectRouter()
                self._report = replace(self._report, ingress=port.url)
                stack.enter_context(port.serve(self._router.app))
                self._notice(None, f"The ingress is at {port.url}/p/NAME/")
            self._supervisor.run(self._looked)
        self._notice(None, "Stopped.")

    @contextlib.contextmanager
    def _open(self, name: str, store: Store) -> Iterator[Controller]:
        progress = Progress(store, Screen(enabled=False), sys.stdout, partial(self._label, name))
        with driving.controlling(store, progress, labels=self._labels) as running:
            running.slots = self._slots
            serve = partial(self._router.opened, name) if self._router else None
            with attended(store, running, progress, serve):
                yield running

    def _label(self, name: str | None) -> str:
        moment = f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%SZ} " if self._log else ""
        return moment + (f"[{name}] " if name else "")

    def _notice(self, name: str | None, text: str) -> None:
        lines = printable(f"sfg: {text}").splitlines()
        write(sys.stderr, [self._label(name) + line for line in lines])

    def _looked(self, statuses: tuple[presence.ProjectStatus, ...]) -> None:
        if not presence.is_ours(self._lock):
            if not self._supervisor.stopping:
                self._notice(None, f"{presence.file('lock')} was deleted, so the service stops.")
                self._supervisor.stop()
            return
        if self._router:
            self._router.names = {status.name for status in statuses}
        report = replace(self._report, projects=statuses, stopping=self._supervisor.stopping)
        with contextlib.suppress(OSError):  # A full disk must not end the work.
            if report != self._published:
                with presence.turn():
                    presence.publish(report)
                self._published = report
            if self._log:
                log_file.keep_short(self._log)


if __name__ == "__main__":
    with os.fdopen(int(sys.argv[1]), "ab") as handed:
        os.set_inheritable(handed.fileno(), False)
        try:
            _Service(handed, (), SLOTS, presence.file("log")).run(None)
        except SfgError as error:
            sys.exit(f"sfg: {error}")
