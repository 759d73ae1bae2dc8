"""Triggers and agents, beside the runs that a controller drives. What is unused is not imported."""

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Protocol

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.controller.agents import settings
from sfg.controller.engine.attended import Attended
from sfg.controller.engine.loop import Controller
from sfg.controller.ingress.front import Front
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree

if TYPE_CHECKING:
    from sfg.controller.agents.attendant import Attendant

Notice = Callable[[str], None]
_LOOK_SECONDS = 1


class _Duty(Protocol):
    def look(self) -> None: ...

    def close(self) -> None: ...


def _has_triggers(store: Store, catalog: Catalog) -> bool:
    return bool(catalog.files("trigger") or store.repo.refs(f"{store.prefix}triggers/"))


def _has_agents(store: Store) -> bool:
    tip = store.watched_tip_if_any()
    is_defined = tip is not None and store.objects.entry(tip, "agents") is not None
    return is_defined or bool(store.repo.refs(f"{store.prefix}sessions/"))


def _attendant(store: Store, notice: Notice, leave: threading.Event) -> "Attendant":
    from sfg.controller.agents.attendant import Attendant
    from sfg.controller.operations import registry

    for warning in settings.unknown():
        notice(warning)
    return Attendant(store, registry, notice, leave)


def fire_triggers(store: Store, running: Controller, notice: Notice) -> list[str]:
    """Before the runs. Gives what is wrong with each trigger that could not do its work."""
    running.sync.fetch_if_due()
    tip = store.watched_tip_if_any()
    if tip is None or not _has_triggers(store, running.intake.catalog(tip)) or running.trouble:
        return []
    from sfg.controller.sources import watcher
    from sfg.controller.sources.firing import Firer
    from sfg.controller.sources.keeper import Keeper

    running.intake.settle_backlog(store.committed_at(tip))
    keeper = Keeper(Firer(store, running.sync, running.intake), notice)
    watcher.once(keeper, running.leaving)
    return [f"The trigger {name}: {why}" for name, why in keeper.troubles.items()]


def once(store: Store, running: Controller, notice: Notice) -> bool:
    """After the runs. True if an agent worked: it may have asked for a run, so they go again."""
    if running.stopping or not _has_agents(store):
        return False
    attendant = _attendant(store, notice, running.leaving)
    attendant.look()
    attendant.finish()
    project = Attended(store.again, notice, running.wake, running.leaving)
    with contextlib.closing(Front(project)) as front:
        has_worked = front.serve_channels_once() or attendant.has_worked
    if has_worked and not running.stopping:
        running.reconcile()
    return has_worked


@contextlib.contextmanager
def throughout(repo: Repository, running: Controller, notice: Notice) -> Iterator[Front]:
    """On the controller's branch: to look at another must not start its triggers or agents."""
    git_dir, branch = repo.git_dir, running.branch
    project = Attended(
        lambda: Store(Repository(git_dir), branch), notice, running.wake, running.leaving
    )
    front, pause = Front(project), min(_LOOK_SECONDS, settings.schedule_seconds())
    threads = [
        threading.Thread(target=_keep, args=(project, wanted, pause))
        for wanted in (_for_triggers(project), _for_agents(front))
    ]
    for thread in threads:
        thread.start()
    try:
        yield front
    finally:
        project.leave.set()
        for thread in threads:
            thread.join()
        front.close()


def _keep(project: Attended, wanted: Callable[[], _Duty | None], pause: float) -> None:
    duty = None
    while not project.leave.is_set():
        try:
            if duty := duty or wanted():
                duty.look()
        except (SfgError, OSError) as error:
            project.notice(str(error))
        except Exception as error:  # If this thread died, nothing would end the duty's own.
            project.notice(f"A fault in sfg: {error!r}")
        project.leave.wait(pause if duty else 5 * pause)
    if duty:
        duty.close()


def _for_triggers(project: Attended) -> Callable[[], _Duty | None]:
    store, seen = project.open_store(), None

    def wanted() -> _Duty | None:
        nonlocal seen
        if (tip := store.watched_tip_if_any()) is None or tip == seen:
            return None
        if not _has_triggers(store, Catalog(CommitTree(store.repo, tip))):
            seen = tip
            return None
        from sfg.controller.sources.watcher import Watcher

        return Watcher(project)

    return wanted


class _Agents:
    def __init__(self, front: Front, store: Store) -> None:
        self._attendant = _attendant(store, front.project.notice, front.project.leave)
        self._dispatcher = front.dispatcher

    def look(self) -> None:
        self._attendant.look()
        self._dispatcher.look()

    def close(self) -> None:
        self._attendant.finish()


def _for_agents(front: Front) -> Callable[[], _Duty | None]:
    store = front.project.open_store()
    return lambda: _Agents(front, store) if _has_agents(store) else None
