"""Agents, beside the runs that `reconcile` and `watch` drive. With none, nothing is imported."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from sfg.catalog.errors import SfgError
from sfg.controller.agents import settings
from sfg.controller.engine.loop import Controller
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store

if TYPE_CHECKING:
    from sfg.controller.agents.attendant import Attendant

Notice = Callable[[str], None]
_LOOK_SECONDS = 1


def _attendant(store: Store, notice: Notice, leave: threading.Event) -> "Attendant | None":
    tip = store.watched_tip_if_any()
    has_agents = tip is not None and store.objects.entry(tip, "agents") is not None
    if not (has_agents or store.repo.refs(f"{store.prefix}sessions/")):
        return None
    from sfg.controller.agents.attendant import Attendant
    from sfg.controller.operations import registry

    for warning in settings.unknown():
        notice(warning)
    return Attendant(store, registry, notice, leave)


def once(store: Store, running: Controller, notice: Notice) -> bool:
    """After the runs. True if an agent worked: it may have asked for a run, so they go again."""
    if running.stopping or (attendant := _attendant(store, notice, running.leaving)) is None:
        return False
    attendant.look()
    attendant.finish()
    if attendant.has_worked and not running.stopping:
        running.reconcile()
    return attendant.has_worked


@contextlib.contextmanager
def throughout(repo: Repository, notice: Notice) -> Iterator[None]:
    """On the branch that is checked out now: to look at another must not start its agents."""
    leave, store = threading.Event(), Store(Repository(repo.git_dir), repo.current_branch())
    pause = min(_LOOK_SECONDS, settings.schedule_seconds())

    def attend() -> None:
        attendant = None
        while not leave.is_set():
            try:
                if attendant := attendant or _attendant(store, notice, leave):
                    attendant.look()
            except (SfgError, OSError) as error:
                notice(str(error))
            leave.wait(pause if attendant else 5 * pause)
        if attendant:
            attendant.finish()

    thread = threading.Thread(target=attend)
    thread.start()
    try:
        yield
    finally:
        leave.set()
        thread.join()
