"""What a project's ingress shares with the threads beside its controller, made on demand."""

import threading
from typing import TYPE_CHECKING, NamedTuple

from sfg.controller.engine.attended import Attended

if TYPE_CHECKING:
    from sfg.controller.agents.pool import Pool
    from sfg.controller.channels.dispatcher import Dispatcher


class _Shared(NamedTuple):
    pool: "Pool"
    dispatcher: "Dispatcher"


class Front:
    """The web chat and the channels take their turns in one pool of conversations."""

    def __init__(self, project: Attended) -> None:
        self.project, self._lock = project, threading.Lock()
        self._shared: _Shared | None = None

    @property
    def pool(self) -> "Pool":
        return self._share().pool

    @property
    def dispatcher(self) -> "Dispatcher":
        return self._share().dispatcher

    def serve_channels_once(self) -> bool:
        """Whether a turn was taken, or a reply tried."""
        from sfg.controller.channels import demand

        return demand.has_work(self.project.open_store()) and self.dispatcher.once()

    def _share(self) -> _Shared:
        from sfg.controller.agents.pool import Pool
        from sfg.controller.channels.dispatcher import Dispatcher
        from sfg.controller.operations import registry

        with self._lock:
            if self._shared is None:
                pool = Pool(self.project, registry)
                self._shared = _Shared(pool, Dispatcher(self.project, pool))
            return self._shared

    def close(self) -> None:
        if self._shared is not None:
            self._shared.dispatcher.close()
            self._shared.pool.close()
