"""The server at /mcp, for whoever has the token and calls it by a loopback name."""

import secrets
from typing import Any

from mcp.server.lowlevel import Server
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

PATH = "/mcp"


def application(server: Server[Any], host: str, token: str) -> ASGIApp:
    """It needs ASGI's lifespan."""
    # Any site can point a name of its own at 127.0.0.1, or post to it from a browser.
    hosts = [f"{name}:*" for name in (host, "localhost", "127.0.0.1", "[::1]")]
    security = TransportSecuritySettings(
        allowed_hosts=hosts, allowed_origins=[f"http://{name}" for name in hosts]
    )
    app = server.streamable_http_app(streamable_http_path=PATH, transport_security=security)
    said = "Send the header `Authorization: Bearer` with the value of SFG_MCP_TOKEN."
    refusal = PlainTextResponse(said, 401, {"WWW-Authenticate": 'Bearer realm="sfg"'})

    async def guarded(scope: Scope, receive: Receive, send: Send) -> None:
        is_let_in = scope["type"] == "lifespan" or _bears(Headers(scope=scope), token)
        await (app if is_let_in else refusal)(scope, receive, send)

    return guarded


def _bears(headers: Headers, token: str) -> bool:
    scheme, _, given = headers.get("authorization", "").encode("latin-1").partition(b" ")
    return scheme.lower() == b"bearer" and secrets.compare_digest(given, token.encode())
