"""Most projects have no `notify`, and should not pay for it."""

from collections.abc import Callable, Sequence

from sfg.controller.engine.intents import Intent
from sfg.controller.engine.loop import Controller
from sfg.gitstore.records import RunRecord
from sfg.gitstore.store import Store


class Notifier:
    trouble = None
    """A receiver's trouble is told, and changes no exit code."""

    def __init__(self, store: Store, controller: Controller, notice: Callable[[str], None]) -> None:
        self._store, self._controller, self._notice = store, controller, notice

    def exchange(self, runs: Sequence[RunRecord]) -> list[Intent]:
        return []

    def close(self) -> None:
        pass
