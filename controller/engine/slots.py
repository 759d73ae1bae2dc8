"""One limit on the attempts of several controllers, each in a thread of its own.

A free slot goes to whoever waits and runs the fewest, and among those to whoever began one longest
ago. No attempt is ever called off to make room.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass

SLOTS = 8
# A controller with work in hand asks twice a second. One that is stuck must not hold slots back.
_SILENCE_SECONDS = 5


@dataclass
class _Share:
    held: int = 0
    running: int = 0
    began_at: float = 0
    asked_at: float = 0
    waits: bool = False


Wake = Callable[[], None]
"""Has a controller ask again, and stands for it here."""


class Slots:
    def __init__(self, limit: int) -> None:
        self.limit = limit
        self._lock = threading.Lock()
        self._shares: dict[Wake, _Share] = {}

    def claim(self, wake: Wake, running: int, most: int) -> int:
        """How many that controller may run in all, those that run included. `settle` follows."""
        with self._lock:
            own = self._shares.setdefault(wake, _Share())
            own.held = own.running = running
            own.asked_at = time.monotonic()
            dealt = {name: share.held for name, share in self._waiting().items()} | {wake: running}
            for _ in range(self._free()):
                if dealt[wake] < most:
                    dealt[self._first(dealt)] += 1
            own.held = dealt[wake]
            return own.held

    def settle(self, wake: Wake, running: int, *, waits: bool) -> None:
        """Give back what was not used. `waits` if more might have been."""
        with self._lock:
            own = self._shares[wake]
            if running > own.running:
                own.began_at = time.monotonic()
            own.held, own.waits = running, waits
            self._offer()

    def leave(self, wake: Wake) -> None:
        with self._lock:
            self._shares.pop(wake, None)
            self._offer()

    def _offer(self) -> None:
        if self._free() > 0 and (waiting := self._waiting()):
            self._first({name: share.held for name, share in waiting.items()})()

    def _free(self) -> int:
        return self.limit - sum(share.held for share in self._shares.values())

    def _waiting(self) -> dict[Wake, _Share]:
        lately = time.monotonic() - _SILENCE_SECONDS
        return {name: s for name, s in self._shares.items() if s.waits and s.asked_at > lately}

    def _first(self, held: dict[Wake, int]) -> Wake:
        return min(held, key=lambda name: (held[name], self._shares[name].began_at))
