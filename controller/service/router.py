"""The ingress of many projects: each one's routes under `/p/NAME/`."""

import contextlib
from collections.abc import Iterator

from starlette.responses import JSONResponse
from starlette.routing import Mount, Router
from starlette.types import ASGIApp, Receive, Scope, Send

_UNKNOWN = JSONResponse({"error": "Not found."}, 404)
# A sender of webhooks tries again after this, and would give up after a 404.
_CLOSED = JSONResponse({"error": "This project is not being served."}, 503, {"Retry-After": "60"})


class ProjectRouter:
    def __init__(self) -> None:
        self._open: dict[str, ASGIApp] = {}
        self.names: set[str] = set()
        """Of every project, whether it is served just now or not."""
        self.app = Router([Mount("/p/{project}", self._enter)], False, _UNKNOWN)

    @contextlib.contextmanager
    def opened(self, name: str, app: ASGIApp) -> Iterator[None]:
        self._open[name] = app
        try:
            yield
        finally:
            del self._open[name]

    async def _enter(self, scope: Scope, receive: Receive, send: Send) -> None:
        name = scope["path_params"].pop("project")
        app = self._open.get(name) or (_CLOSED if name in self.names else _UNKNOWN)
        await app(scope, receive, send)
