"""The one way to listen on HOST:PORT, and to serve an ASGI app there."""

import asyncio
import contextlib
import os
import re
import socket
import threading
from collections.abc import Iterator

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line

CONNECTIONS = 256
"""Beyond these a request gets a 503, and beyond twice as many a connection is dropped."""
_STALL_SECONDS = 10
_GRACE_SECONDS = 2
_ADDRESS = re.compile(r"(?a)(?:(?:\[([\w:.%]+)\]|([\w-]+(?:\.[\w-]+)*)?):)?(\d{1,5})")


def address(typed: str, option: str) -> tuple[str, int]:
    """`HOST:PORT` or `[IPV6]:PORT`. With no host, it is loopback."""
    found = _ADDRESS.fullmatch(typed.strip())
    if not found or int(found[3]) > 65535:
        raise SfgError(
            f"{option} takes HOST:PORT, such as 127.0.0.1:8080, not `{one_line(typed)}`. "
            "Port 0 takes a free one."
        )
    return found[1] or found[2] or "127.0.0.1", int(found[3])


def check_token(variable: str, token: str) -> None:
    if not re.fullmatch(r"[!-~]{16,}", token):
        raise SfgError(
            f"{variable} must be 16 or more ASCII characters, with no space. {how_to_set(variable)}"
        )


def how_to_set(variable: str) -> str:
    return f"First: export {variable}=$(openssl rand -hex 16)"


def listen(host: str, port: int, fix: str) -> socket.socket:
    """`fix` is the sentence that names the options to change."""
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except OSError as error:
        why = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SfgError(f"Cannot listen on {host}:{port}: {why}. {fix}") from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


def url(listener: socket.socket, host: str | None = None) -> str:
    """With no slash at its end."""
    bound, port = listener.getsockname()[:2]
    host = host or bound
    return f"http://{f'[{host}]' if ':' in host else host}:{port}"


def serve(app: ASGIApp, listener: socket.socket, *, lifespan: bool = False) -> None:
    """In this thread, until a signal."""
    with contextlib.suppress(KeyboardInterrupt):
        _server(app, lifespan).run([listener])


@contextlib.contextmanager
def beside(app: ASGIApp, listener: socket.socket) -> Iterator[None]:
    """In a thread of its own, until the block ends."""
    server = _server(app, lifespan=False)
    thread = threading.Thread(target=server.run, args=([listener],), name="listener")
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()


def _server(app: ASGIApp, lifespan: bool) -> uvicorn.Server:
    config = uvicorn.Config(
        app,
        http=_DroppingStalled,
        ws="none",
        lifespan="on" if lifespan else "off",
        # An address can hold a secret, and a stranger's bad requests must not fill a log.
        access_log=False,
        log_level="error",
        server_header=False,
        limit_concurrency=CONNECTIONS,
        timeout_graceful_shutdown=_GRACE_SECONDS,
    )
    return uvicorn.Server(config)


class _DroppingStalled(H11Protocol):
    """Uvicorn waits for ever for a request's headers, and for a client that does not read."""

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._check(None)
        if len(self.connections) > 2 * CONNECTIONS:
            transport.abort()

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)

    def shutdown(self) -> None:
        super().shutdown()
        # Its handler then sees a client that has gone, and so ends before it is cancelled.
        self.loop.call_later(_GRACE_SECONDS / 2, self.transport.abort)

    def _check(self, before: object) -> None:
        unsent = self.transport.get_write_buffer_size()
        is_their_turn = self.cycle is None or self.cycle.response_complete or unsent
        now = (self.cycle, unsent) if is_their_turn else None
        if now is not None and now == before:
            self.transport.abort()
        self._timer: asyncio.TimerHandle = self.loop.call_later(_STALL_SECONDS, self._check, now)
