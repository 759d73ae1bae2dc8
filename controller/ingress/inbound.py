"""The channels' webhooks. A message is stored before it is acknowledged, and answered after."""

from collections.abc import Mapping
from http import HTTPStatus

import msgspec
from fastapi import APIRouter, Request
from fastapi.concurrency import run_in_threadpool
from fastapi.responses import JSONResponse

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.controller.channels.directory import Directory
from sfg.controller.channels.dispatcher import Dispatcher
from sfg.controller.channels.provider import Heard, NotTextError
from sfg.controller.engine.attended import Attended
from sfg.controller.ingress.bodies import read_body, refusal

_MOST_BYTES = 2**20


def routes(project: Attended, dispatcher: Dispatcher) -> APIRouter:
    router = APIRouter()

    def answer(name: str, headers: Mapping[str, str], body: bytes) -> JSONResponse:
        try:
            return _answer(Directory(project.open_store()), dispatcher, name, headers, body)
        except (SfgError, OSError) as error:
            if isinstance(error, AgentError) and error.code == Code.UNBOUND:
                return refusal(HTTPStatus.NOT_FOUND, "There is no such connection.")
            dispatcher.tell(str(error))  # The cause is for the operator, and the provider retries.
            return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "It cannot be taken now. Try again.")

    @router.post("/api/agent-inbound/{name}")
    async def inbound(name: str, request: Request) -> JSONResponse:
        if (body := await read_body(request, _MOST_BYTES)) is None:
            return refusal(HTTPStatus(413), "A body has 1 MiB at most.")
        return await run_in_threadpool(answer, name, request.headers, body)

    return router


def _answer(
    directory: Directory, dispatcher: Dispatcher, name: str, headers: Mapping[str, str], body: bytes
) -> JSONResponse:
    provider = directory.provider(name)
    if "inboundSecret" not in provider.connection.secrets:
        return refusal(HTTPStatus.NOT_FOUND, "There is no such connection.")
    if not provider.is_signed(headers, body):
        return refusal(HTTPStatus.UNAUTHORIZED, "The signature is wrong, or too old.")
    try:
        heard = provider.read(body)
    except (NotTextError, msgspec.MsgspecError, UnicodeError, RecursionError):
        return refusal(HTTPStatus.BAD_REQUEST, "This is not a text message.")
    if isinstance(heard, Heard):
        return JSONResponse({dispatcher.reception.take(directory, provider, heard): True})
    return JSONResponse(heard or {"ignored": True})
