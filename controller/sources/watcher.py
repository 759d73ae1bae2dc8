"""Keeping triggers: once for `sfg reconcile`, or for good, with a thread for each feed."""

import contextlib
import threading
from collections.abc import Callable, Iterator, Sequence
from datetime import UTC, datetime
from functools import cache, partial
from typing import NamedTuple

from sfg.catalog.errors import SfgError
from sfg.catalog.trigger import Declared
from sfg.controller.engine.admission.intake import Intake
from sfg.controller.engine.attended import Attended
from sfg.controller.engine.remote.sync import syncing
from sfg.controller.sources.feed import Feed
from sfg.controller.sources.firing import Firer
from sfg.controller.sources.keeper import Keeper, Polled
from sfg.gitstore.store import Stored

_FIRST_PAUSE_SECONDS, _LONGEST_PAUSE_SECONDS = 1, 60
_MOST_READS = 20


def once(keeper: Keeper, stop: threading.Event) -> None:
    keeper.tick(datetime.now(UTC))
    for name, config in keeper.feeds().items():
        with _opening(keeper, config, stop) as feed:
            for _ in range(_MOST_READS):
                if stop.is_set() or not (keeper.read(name, feed, stop) and keeper.has_moved):
                    break


@contextlib.contextmanager
def _opening(keeper: Keeper, config: Polled, stop: threading.Event) -> Iterator[Callable[[], Feed]]:
    """On first use, so that a failure to open it is a trigger's error like any other."""
    with contextlib.ExitStack() as stack:
        yield cache(lambda: stack.enter_context(contextlib.closing(keeper.open(config, stop))))


class _Waker(NamedTuple):
    project: Attended

    def recorded(self, stored: Stored, notes: Sequence[str]) -> None:
        if (run := stored.state.run).ended:
            self.project.notice("\n".join(notes))
        else:
            self.project.notice(f"{run.origin.path} has fired {run.id}.")
        self.project.wake()

    def notice(self, text: str) -> None:
        self.project.notice(text)


@contextlib.contextmanager
def firer_for(project: Attended) -> Iterator[Firer]:
    """For the calling thread."""
    store = project.open_store()
    with syncing(store, project.notice) as sync:
        yield Firer(store, sync, Intake(store, sync, _Waker(project)))


class _Follower(NamedTuple):
    config: Polled
    readers: list[Declared]
    stop: threading.Event
    thread: threading.Thread


class Watcher:
    """For `sfg watch`. Each `look` fires the schedules, and sees that every feed is followed."""

    def __init__(self, project: Attended) -> None:
        self._project, self._stack = project, contextlib.ExitStack()
        self._keeper = Keeper(self._stack.enter_context(firer_for(project)), project.notice)
        self._followers: dict[str, _Follower] = {}

    def look(self) -> None:
        self._keeper.firer.get_ready()
        self._keeper.tick(datetime.now(UTC))
        wanted = self._keeper.feeds()
        readers = {name: self._keeper.readers(name) for name in wanted}
        for name, follower in list(self._followers.items()):
            # A new trigger needs its cursor now, or what next wakes the feed would be before it.
            is_changed = wanted.get(name) != follower.config or readers[name] != follower.readers
            if is_changed or not follower.thread.is_alive():
                follower.stop.set()
                self._followers.pop(name).thread.join()
        for name in wanted.keys() - self._followers.keys():
            stop = threading.Event()
            thread = threading.Thread(target=partial(self._follow, name, wanted[name], stop))
            self._followers[name] = _Follower(wanted[name], readers[name], stop, thread)
            thread.start()

    def _follow(self, name: str, config: Polled, stop: threading.Event) -> None:
        pause = _FIRST_PAUSE_SECONDS
        with firer_for(self._project) as firer:
            keeper = Keeper(firer, self._project.notice)
            while not stop.is_set():
                try:
                    with _opening(keeper, config, stop) as feed:
                        while not stop.is_set():
                            firer.get_ready()
                            if not keeper.read(name, feed, stop):
                                break
                            feed().wait()
                            pause = _FIRST_PAUSE_SECONDS
                except Exception as error:
                    # A thread that died would take its triggers with it, unseen.
                    said = error if isinstance(error, SfgError) else repr(error)
                    self._project.notice(f"Triggers: {said}")
                stop.wait(pause)
                pause = min(pause * 2, _LONGEST_PAUSE_SECONDS)

    def close(self) -> None:
        for follower in self._followers.values():
            follower.stop.set()
        for follower in self._followers.values():
            follower.thread.join()
        self._stack.close()
