"""Most projects have no `notify`, and should not pay for it."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from sfg.controller.engine.intents import Intent
from sfg.controller.engine.loop import Controller
from sfg.gitstore.records import RunRecord
from sfg.gitstore.store import Store

if TYPE_CHECKING:
    from sfg.controller.notifications.announcer import Announcer


class Notifier:
    trouble = None
    """A receiver's trouble is told, and changes no exit code."""

    def __init__(self, store: Store, controller: Controller, notice: Callable[[str], None]) -> None:
        self._store, self._controller, self._notice = store, controller, notice
        self._announcer: Announcer | None = None

    def exchange(self, runs: Sequence[RunRecord]) -> list[Intent]:
        store = self._store
        commit = store.watched_tip_if_any() or store.repo.head()
        manifest = self._controller.intake.catalog(commit).manifest
        if self._announcer is None and manifest.notify:
            from sfg.controller.notifications.announcer import Announcer

            self._announcer = Announcer(store, self._controller, self._notice)
        if self._announcer is not None:
            self._announcer.look(manifest, runs)
        return []

    def close(self) -> None:
        if self._announcer is not None:
            self._announcer.close()
