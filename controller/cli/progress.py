"""What `run`, `reconcile` and `watch` show: a live graph on a terminal, plain lines elsewhere."""

import contextlib
import os
import shutil
import sys
from collections.abc import Callable, Iterator, Sequence
from typing import TextIO

from sfg.catalog.text import one_line
from sfg.controller.cli import render
from sfg.controller.cli.screen import Screen
from sfg.controller.cli.terminal import silence
from sfg.controller.engine.machine.home import Desk, repository_home
from sfg.controller.telemetry.export import send_run
from sfg.gitstore import views
from sfg.gitstore.records import Outline, RunRecord
from sfg.gitstore.store import Store, Stored

_TAIL_BYTES = 2048


class Progress:
    def __init__(
        self, store: Store, screen: Screen, stream: TextIO, label: Callable[[], str] = str
    ) -> None:
        """Each line begins with what `label` gives."""
        self._store, self._screen, self._stream, self._label = store, screen, stream, label
        self._home = repository_home(store.repo)
        self._active: dict[str, tuple[Stored, Outline]] = {}
        self._noticed: set[str] = set()
        self.touched: dict[str, RunRecord] = {}
        """The runs that this controller has written to, as it left them."""

    def latest(self) -> list[RunRecord]:
        """The touched runs, read anew, since another clone may have taken one over."""
        return [self._store.record(run_id) or run for run_id, run in self.touched.items()]

    def notice(self, text: str) -> None:
        if text not in self._noticed:
            self._noticed.add(text)
            self._write(sys.stderr, [f"sfg: {one_line(text, 1000)}"])

    def recorded(self, stored: Stored, notes: Sequence[str]) -> None:
        run = stored.state.run
        send_run(self._store, stored)
        self.touched[run.id] = run
        if run.is_delivered:  # Its end has been told of already.
            self._write(self._stream, [f"{run.id}: {one_line(note, 1000)}" for note in notes])
            return
        moving = run.state in ("queued", "running") and run.reason is None
        if not self._screen.enabled:
            admission = (
                not stored.state.stages and not stored.state.gates and run.state != "running"
            )
            lines = [f"{run.id}: {one_line(note, 1000)}" for note in notes if not admission]
            lines += [f"{run.id}: {run.state}"] if admission else []
            if not moving:
                lines += render.outcome(
                    views.detail(stored.state, self._store.outline(stored), False)
                )
            self._write(self._stream, lines)
        elif moving:
            known = self._active.get(run.id)
            self._active[run.id] = stored, known[1] if known else self._store.outline(stored)
            self._screen.draw(self._live_lines)
        else:
            self._active.pop(run.id, None)
            self._screen.draw(self._live_lines)
            page = render.run_page(views.detail(stored.state, self._store.outline(stored), False))
            self._write(sys.stdout, [*page, ""])

    def _live_lines(self) -> list[str]:
        active, lines = list(self._active.values()), []
        room = shutil.get_terminal_size().lines // max(len(active), 1) - 3
        for stored, outline in active:
            run = views.detail(stored.state, outline, holder_alive=True)
            activity = dict(self._activity(stored))
            graph = render.graph(run.stages, activity) if run.state == "running" else []
            if len(graph) > room:
                busy = [stage for stage in run.stages if stage.state == "running"]
                graph = [f"  ▶ {one_line(s.id)}  {activity.get(s.id, '')}" for s in busy]
                graph.append(f"  {run.stages_ended} of {run.stages_total} stages have ended")
            lines += [render.headline(run), *graph]
        return lines

    def _activity(self, stored: Stored) -> Iterator[tuple[str, str]]:
        for stage in stored.state.stages.values():
            if stage.state == "running" and (attempt := stage.last):
                desk = Desk(self._home, stored.state.run.id, attempt.holder)
                with (
                    contextlib.suppress(OSError),
                    desk.live_log(stage.id, attempt.number).open("rb") as log,
                ):
                    log.seek(max(log.seek(0, os.SEEK_END) - _TAIL_BYTES, 0))
                    if said := log.read().decode(errors="replace").strip().splitlines():
                        yield stage.id, one_line(said[-1])

    def _write(self, stream: TextIO, lines: list[str]) -> None:
        write(stream, [self._label() + line for line in lines])


def write(stream: TextIO, lines: list[str]) -> None:
    """The work goes on even if nobody reads about it any more."""
    try:
        stream.write("".join(f"{line}\n" for line in lines))
        stream.flush()
    except OSError:
        silence(stream)
