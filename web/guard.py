"""Who may ask, and what a browser may do with the answer."""

import base64
import binascii
import ipaddress
import secrets
from urllib.parse import urlsplit

from fastapi.responses import PlainTextResponse, Response
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self' data:; "
    "connect-src 'self'; form-action 'self'; base-uri 'none'"
)
_HEADERS = {
    "Content-Security-Policy": f"{POLICY}; frame-ancestors 'none'",
    "Cross-Origin-Opener-Policy": "same-origin",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-store",
}


def is_loopback(host: str | None) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host or "").is_loopback
    except ValueError:
        return False


class Guard:
    def __init__(self, app: ASGIApp, token: str | None) -> None:
        self._app, self._token = app, token

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                for name, value in _HEADERS.items():
                    headers.setdefault(name, value)
            await send(message)

        if scope["type"] == "http":
            app = self._refusal(scope) or self._app
            await app({**scope, "method": "GET"}, receive, with_headers)

    def _refusal(self, scope: Scope) -> Response | None:
        headers = Headers(scope=scope)
        if self._token is None and not is_loopback(_host_in(headers)):
            # Any site can point a name of its own at 127.0.0.1, and would then be this origin.
            said = "Use localhost or 127.0.0.1. To serve under another name, set SFG_WEB_TOKEN."
            return PlainTextResponse(said, 400)
        is_known = self._token is None or secrets.compare_digest(
            _token_in(headers), self._token.encode()
        )
        if not is_known and scope["path"] != "/healthz":
            said = "Give SFG_WEB_TOKEN as the password, with any name, or as a bearer token."
            return PlainTextResponse(said, 401, {"WWW-Authenticate": 'Basic realm="sfg"'})
        if scope["method"] not in ("GET", "HEAD"):
            return PlainTextResponse("The dashboard only reads.", 405, {"Allow": "GET, HEAD"})
        return None


def _host_in(headers: Headers) -> str | None:
    try:
        address = urlsplit(f"//{headers.get('host', '')}")
    except ValueError:
        return None
    return address.hostname if address.username is None else None


def _token_in(headers: Headers) -> bytes:
    scheme, _, value = headers.get("authorization", "").encode("latin-1").partition(b" ")
    try:
        return base64.b64decode(value).partition(b":")[2] if scheme.lower() == b"basic" else value
    except binascii.Error:
        return b""
