"""What the public chat asks of a request, and the only ways in which it says no."""

import ipaddress
import math
import os
import re
import time
from collections.abc import Callable
from typing import Any, Literal

from fastapi import Request
from fastapi.responses import JSONResponse
from limits import RateLimitItemPerMinute
from limits.storage import MemoryStorage
from limits.strategies import FixedWindowRateLimiter

from sfg.catalog.text import count, one_line

ORIGINS = "SFG_PUBLIC_CHAT_ORIGINS"
_ORIGIN = re.compile(r"https?://([a-z0-9._-]+|\[[0-9a-f:]+\])(:[0-9]{1,5})?")
_VISITOR = re.compile(r"[A-Za-z0-9_-]{16,64}")
_REQUESTS_A_MINUTE = 1200
_VISITORS_AT_AN_ADDRESS = 3
Why = Literal[
    "invalid", "unavailable", "busy", "limit_reached", "message_too_long", "rate_limited", "failed"
]
_STATUS: dict[Why, int] = {
    "invalid": 400,
    "unavailable": 404,
    "busy": 409,
    "limit_reached": 409,
    "message_too_long": 413,
    "rate_limited": 429,
    "failed": 500,
}


class ChatError(Exception):
    """Its message is for a stranger, so it is never made of another error's."""

    def __init__(self, why: Why, message: str, retry_after: int | None = None) -> None:
        self._status, self._retry_after = _STATUS[why], retry_after
        self.body: dict[str, Any] = {"code": f"web_chat.{why}", "message": message}
        if retry_after:
            self.body["retryAfterSec"] = retry_after

    def response(self) -> JSONResponse:
        headers = {"Retry-After": str(self._retry_after)} if self._retry_after else None
        return JSONResponse(self.body, self._status, headers)


def visitor_of(request: Request) -> str:
    if not _VISITOR.fullmatch(visitor := request.headers.get("x-visitor-id", "")):
        raise ChatError("invalid", "Send x-visitor-id: 16 to 64 letters, digits, `_` or `-`.")
    return visitor


def allowed_origins(notice: Callable[[str], None]) -> list[str]:
    """As browsers spell them."""
    found = []
    for typed in os.environ.get(ORIGINS, "").replace(",", " ").split():
        origin = typed.lower().rstrip("/")
        if _ORIGIN.fullmatch(origin):
            found.append(origin.removesuffix(":443" if origin.startswith("https") else ":80"))
        else:
            notice(f"{ORIGINS}: `{one_line(typed, 80)}` is ignored. Write https://HOST[:PORT].")
    return found


def is_same_origin(request: Request) -> bool:
    """A proxy may rewrite Host, but it passes on what the browser says of the request."""
    headers = request.headers
    if (origin := headers.get("origin")) in (None, "null"):
        return origin is None
    is_this_host = str(origin).partition("://")[2] == headers.get("host")
    return is_this_host or headers.get("sec-fetch-site") == "same-origin"


class Rates:
    """For one thread. Fixed windows, since `limits` keeps a moving window's keys for ever."""

    def __init__(self) -> None:
        self._limiter = FixedWindowRateLimiter(MemoryStorage())

    def count_request(self, request: Request) -> None:
        self._take({("requests", _network_of(request)): _REQUESTS_A_MINUTE})

    def count(self, request: Request, what: str, a_minute: int) -> None:
        """Anyone can make up visitors, so their address has a limit too."""
        self._take(
            {
                (what, "visitor", visitor_of(request)): a_minute,
                (what, "address", _network_of(request)): a_minute * _VISITORS_AT_AN_ADDRESS,
            }
        )

    def _take(self, allowed: dict[tuple[str, ...], int]) -> None:
        """From all or from none: what is refused uses up nothing, and is not remembered."""
        limits = [(RateLimitItemPerMinute(most), key) for key, most in allowed.items()]
        windows = [self._limiter.get_window_stats(limit, *key) for limit, key in limits]
        if resets := [window.reset_time for window in windows if not window.remaining]:
            seconds = max(math.ceil(max(resets) - time.time()), 1)
            said = f"That was too fast. Try again in {count(seconds, 'second')}."
            raise ChatError("rate_limited", said, seconds)
        for limit, key in limits:
            self._limiter.hit(limit, *key)


def _network_of(request: Request) -> str:
    """The server has already taken X-Forwarded-For from a proxy that it trusts."""
    host = request.client.host if request.client else ""
    try:
        address = ipaddress.IPv6Address(host)
    except ValueError:
        return host
    # One line has a whole /64.
    return str(address.ipv4_mapped or ipaddress.IPv6Network((int(address), 64), strict=False))
