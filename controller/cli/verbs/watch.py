"""`sfg watch`, for one project."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack
from typing import TYPE_CHECKING

from sfg.controller.cli import attending, driving
from sfg.controller.cli.progress import Progress
from sfg.controller.engine.loop import Controller
from sfg.controller.service import watchers
from sfg.gitstore.store import Store
from sfg.reconcilers.request import Backlog

if TYPE_CHECKING:
    from starlette.types import ASGIApp

Serve = Callable[["ASGIApp"], AbstractContextManager[object]]


def watch(
    store: Store, backlog: Backlog | None, labels: Sequence[str], ingress: str | None
) -> None:
    with ExitStack() as stack:
        port = IngressPort(ingress, stack) if ingress is not None else None
        running, progress = stack.enter_context(driving.working(store, False, backlog, labels))
        stack.enter_context(watchers.announced(store.repo))
        progress.notice(f"Watching {watchers.watched(store)} for requests. Ctrl-C stops.")
        stack.enter_context(attended(store, running, progress, port.serve if port else None))
        if port:
            progress.notice(f"The ingress is at {port.url}/")
        running.watch()


class IngressPort:
    """Taken before any work begins, so that a port in use stops the command at once."""

    def __init__(self, typed: str, stack: ExitStack) -> None:
        from sfg.controller.cli import listening

        host, port = listening.address(typed, "--ingress")
        listener = stack.enter_context(listening.listen(host, port, "Give --ingress another."))
        self.url = listening.url(listener, host)
        self.serve: Serve = lambda app: listening.beside(app, listener)


@contextlib.contextmanager
def attended(
    store: Store, running: Controller, progress: Progress, serve: Serve | None
) -> Iterator[None]:
    """Triggers, agents and the ingress work beside the controller until the block ends."""
    with ExitStack() as stack:
        front = stack.enter_context(attending.throughout(store.repo, running, progress.notice))
        if serve:
            from sfg.controller.ingress.app import ingress

            stack.enter_context(serve(stack.enter_context(ingress(front))))
        stack.callback(running.stop)  # First, and after an error too: turns in progress heed it.
        yield
