"""Sending on a thread that can be left behind, so that no receiver holds up the loop."""

import threading
from collections.abc import Callable, Mapping
from typing import Protocol

from sfg.gitstore.records import Home
from sfg.reconcilers.announcing import News, Outcome


class Outlet(Protocol):
    def send(self, name: str, project: str, news: News) -> Outcome | None:
        """None if it has arrived."""


class Errand:
    """It ends at the first that fails."""

    def __init__(
        self,
        outlet: Outlet,
        project: str,
        home: Home,
        news: Mapping[str, News],
        wake: Callable[[], None],
    ) -> None:
        self.home, self.news = home, news
        self.done, self._lock = threading.Event(), threading.Lock()
        self._outcomes = dict.fromkeys(news, Outcome("unsent"))
        threading.Thread(target=self._run, args=(outlet, project, wake), daemon=True).start()

    def _run(self, outlet: Outlet, project: str, wake: Callable[[], None]) -> None:
        for name, news in self.news.items():
            with self._lock:
                if self.done.is_set():
                    break
                self._outcomes[name] = Outcome("unknown", "sfg ended before it had answered.")
            try:
                outcome = outlet.send(name, project, news)
            except Exception as error:  # Such as a bad proxy setting. Its text may hold the URL.
                outcome = Outcome("failed", f"It could not be sent ({type(error).__name__}).")
            with self._lock:
                if outcome is not None:
                    self._outcomes[name] = outcome
                    break
                del self._outcomes[name]
        self.done.set()
        wake()

    def end(self) -> dict[str, Outcome]:
        """Send no more. Gives what is not known to have arrived."""
        with self._lock:
            self.done.set()
            return dict(self._outcomes)
