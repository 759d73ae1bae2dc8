"""Reading what a stranger sends, up to a limit, and turning it down."""

import asyncio
from collections.abc import Mapping

from fastapi import Request
from fastapi.responses import JSONResponse
from starlette.requests import ClientDisconnect

_SECONDS = 30


async def read_body(request: Request, limit: int) -> bytes | None:
    """None if it is longer, or does not arrive. The rest is left unread."""
    body = bytearray()
    try:
        async with asyncio.timeout(_SECONDS):
            async for piece in request.stream():
                body += piece
                if len(body) > limit:
                    return None
    except (TimeoutError, ClientDisconnect):
        return None
    return bytes(body)


def refusal(status: int, message: str, headers: Mapping[str, str] | None = None) -> JSONResponse:
    return JSONResponse({"message": message}, status, headers)
