"""Stopping in good order on Ctrl-C, `kill` or a closed terminal."""

import contextlib
import signal
from collections.abc import Callable, Iterator


@contextlib.contextmanager
def stopped_by_signals(
    stop: Callable[[], None], *, on_ctrl_c: Callable[[], None] | None = None
) -> Iterator[None]:
    handlers: dict[int, Callable[[], None]] = {
        signal.SIGINT: on_ctrl_c or stop,
        signal.SIGTERM: stop,
    }
    if signal.getsignal(signal.SIGHUP) != signal.SIG_IGN:  # As it is under nohup.
        handlers[signal.SIGHUP] = stop
    before = {kind: signal.signal(kind, lambda sent, _: handlers[sent]()) for kind in handlers}
    try:
        yield
    finally:
        for kind, handler in before.items():
            signal.signal(kind, handler)
