"""What a project's ingress shares with the threads beside its controller, made on demand."""

import threading
from typing import TYPE_CHECKING, NamedTuple

from sfg.controller.engine.attended import Attended

if TYPE_CHECKING:
    from sfg.controller.agents.pool import Pool
    from sfg.controller.channels.exchange import Exchange


class Talks(NamedTuple):
    pool: "Pool"
    exchange: "Exchange"


class Front:
    def __init__(self, project: Attended) -> None:
        self.project, self._lock = project, threading.Lock()
        self._talks: Talks | None = None

    @property
    def talks(self) -> Talks:
        from sfg.controller.agents.pool import Pool
        from sfg.controller.channels.exchange import Exchange
        from sfg.controller.operations import registry

        with self._lock:
            if self._talks is None:
                pool = Pool(self.project, registry)
                self._talks = Talks(pool, Exchange(self.project, pool))
            return self._talks

    def close(self) -> None:
        if self._talks is not None:
            self._talks.exchange.close()
            self._talks.pool.close()
