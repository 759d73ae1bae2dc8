"""What an eval's run has spent, across its threads, and whether it has to stop."""

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from sfg.catalog.text import dollars
from sfg.controller.engine.attempts.processes import StoppedError
from sfg.gitstore.records import Usage


class Meter:
    def __init__(self, most_usd: float, most_tokens: int, stop: threading.Event) -> None:
        """`most_tokens` caps the tokens of unknown price, which no cap in dollars can hold."""
        self._most_usd, self._most_tokens, self.stop = most_usd, most_tokens, stop
        self._lock = threading.Lock()
        self._settled = Usage()
        self._open: list[Callable[[], Usage]] = []

    def add(self, usage: Usage) -> None:
        with self._lock:
            self._settled += usage

    @contextmanager
    def counting(self, so_far: Callable[[], Usage]) -> Iterator[None]:
        """For work that keeps its own count, such as a conversation."""
        with self._lock:
            self._open.append(so_far)
        try:
            yield
        finally:
            with self._lock:
                self._open.remove(so_far)
                self._settled += so_far()

    @property
    def spent(self) -> Usage:
        with self._lock:
            return sum((so_far() for so_far in self._open), self._settled)

    @property
    def usd_left(self) -> float:
        return self._most_usd - self.spent.priced_usd

    def overrun(self) -> str | None:
        spent = self.spent
        if spent.priced_usd >= self._most_usd:
            return (
                f"It spent {dollars(spent.priced_usd)}, and its cap is {dollars(self._most_usd)}."
            )
        if spent.unpriced_tokens >= self._most_tokens:
            return (
                f"It used {spent.unpriced_tokens:,} tokens of unknown price, and the manifest's "
                f"`budget.run_tokens` is {self._most_tokens:,}."
            )
        return None

    def check(self) -> None:
        """Before anything that costs."""
        if self.stop.is_set() or self.overrun():
            raise StoppedError
