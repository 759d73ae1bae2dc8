"""The triggers' webhooks. An event has its run before it is acknowledged."""

import asyncio
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from functools import cached_property
from http import HTTPStatus

from fastapi import Request
from fastapi.responses import JSONResponse
from limits import parse
from limits.storage import MemoryStorage
from limits.strategies import MovingWindowRateLimiter

from sfg.catalog.errors import SfgError
from sfg.catalog.limits import size
from sfg.catalog.trigger import Declared, WebhookConfig
from sfg.controller.engine.attended import Attended
from sfg.controller.ingress.bodies import read_body, refusal
from sfg.controller.sources import webhook
from sfg.controller.sources.feed import Event
from sfg.controller.sources.keeper import Keeper
from sfg.controller.sources.watcher import firer_for
from sfg.reconcilers import trigger as rules

_RATE = parse("60/minute")
_LATER = {"Retry-After": "60"}


class Hooks:
    def __init__(self, project: Attended) -> None:
        self._project, self._stack = project, ExitStack()
        self._thread = ThreadPoolExecutor(1)  # A store is for one thread.
        self._limiter = MovingWindowRateLimiter(MemoryStorage())

    @cached_property
    def _keeper(self) -> Keeper:
        return Keeper(self._stack.enter_context(firer_for(self._project)), self._project.notice)

    def close(self) -> None:
        self._thread.shutdown()
        self._stack.close()

    async def receive(self, request: Request) -> JSONResponse:
        if (body := await read_body(request, webhook.MOST_BYTES)) is None:
            return refusal(413, f"A body has {size(webhook.MOST_BYTES)} at most.")
        given = request.path_params["name"], request.headers, body
        return await asyncio.wrap_future(self._thread.submit(self._answer, *given))

    def _answer(self, name: str, headers: Mapping[str, str], body: bytes) -> JSONResponse:
        declared = None
        try:
            declared = next((d for d in self._keeper.firer.declared() if d.id == name), None)
            config = declared.live.config if declared and declared.live else None
            if declared and isinstance(config, WebhookConfig):
                return self._take(declared, webhook.event_in(config, headers, body))
            if not (declared and declared.errors):
                return refusal(HTTPStatus.NOT_FOUND, "There is no such webhook.")
        except webhook.ForgedError as error:
            return refusal(HTTPStatus.UNAUTHORIZED, str(error))
        except webhook.MalformedError as error:
            return refusal(HTTPStatus.BAD_REQUEST, str(error))
        except SfgError as error:
            # The cause is for the operator. The sender only has to try again.
            if declared:
                self._keeper.report(declared, error)
            else:
                self._project.notice(str(error))
        return refusal(HTTPStatus.SERVICE_UNAVAILABLE, "It cannot be taken now.", _LATER)

    def _take(self, declared: Declared, event: Event) -> JSONResponse:
        firer, trigger = self._keeper.firer, declared.live
        assert trigger is not None
        if not rules.matches(trigger, event.data):
            return JSONResponse({"ignored": True})
        if firer.store.record(run_id := rules.event_id(trigger, event.key)) is None:
            if not self._limiter.hit(_RATE, declared.id):
                return refusal(HTTPStatus.TOO_MANY_REQUESTS, f"The limit is {_RATE}.", _LATER)
            firer.get_ready()
            if firer.fire(declared, run_id, event):
                firer.note_firing(declared.id, run_id)
                firer.note_problem(declared.id, None)
                return JSONResponse({"ok": True, "runId": run_id}, HTTPStatus.ACCEPTED)
        return JSONResponse({"duplicate": True, "runId": run_id})
