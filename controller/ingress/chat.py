"""The public web chat: its page, and the routes under `/api/public/chat/SLUG`."""

import threading
from collections.abc import Awaitable, Callable
from functools import partial
from pathlib import Path
from typing import TypeVar
from urllib.parse import quote

import anyio
import msgspec
from fastapi import APIRouter, Request
from fastapi.responses import JSONResponse, RedirectResponse, Response

from sfg.catalog.agent import Agent
from sfg.catalog.text import count
from sfg.controller.agents.listener import Listener
from sfg.controller.agents.pool import AT_ONCE, Pool
from sfg.controller.engine.attended import Attended
from sfg.controller.ingress import chat_guard as guard
from sfg.controller.ingress.bodies import read_body
from sfg.controller.ingress.chat_guard import ChatError
from sfg.controller.ingress.chat_links import Links
from sfg.controller.ingress.chat_stream import TurnStream, refusal_for
from sfg.controller.ingress.chat_threads import EmptyThreads, Threads
from sfg.gitstore.sessions.records import Turn

T = TypeVar("T")
Route = Callable[[Request], Awaitable[Response]]
_PAGE = Path(__file__).with_name("chat_page")
_ASSETS = {"chat.css": "text/css", "chat.js": "text/javascript", "icon.svg": "image/svg+xml"}
_POLICY = (
    "default-src 'none'; style-src 'self'; script-src 'self'; img-src 'self'; connect-src 'self'; "
    "form-action 'none'; base-uri 'none'; require-trusted-types-for 'script'; "
    "frame-ancestors 'self'"
)
_HEADERS = {
    "Cache-Control": "no-store",
    "Referrer-Policy": "same-origin",  # The address is the credential.
    "X-Content-Type-Options": "nosniff",
    "X-Robots-Tag": "noindex",
    "Vary": "Origin",
}
_PREFLIGHT = {
    "Access-Control-Allow-Methods": "GET, POST",
    "Access-Control-Allow-Headers": "content-type, x-visitor-id",
    "Access-Control-Max-Age": "600",
}
_BYTES_FOR_A_CHARACTER = 12  # As in "\ud83d\ude00".


class _Said(msgspec.Struct):
    text: str


def routes(project: Attended, pool: Pool) -> APIRouter:
    chat, router, api = _Chat(project, pool), APIRouter(), "/api/public/chat/{slug}"
    for method, path, route in (
        ("GET", "/chat/{slug}", chat.page),
        ("GET", "/chat/{slug}/", _without_slash),
        ("GET", "/chat/assets/{name}", _asset),
        ("GET", api, chat.about),
        ("GET", f"{api}/", chat.about),
        ("GET", f"{api}/threads", chat.threads),
        ("POST", f"{api}/threads", chat.new_thread),
        ("GET", f"{api}/threads/{{thread}}", chat.thread),
        ("POST", f"{api}/threads/{{thread}}/messages", chat.message),
    ):
        router.add_route(path, chat.guarded(route), [method])
        router.add_route(path, chat.guarded(_preflight), ["OPTIONS"])
    return router


async def _asset(request: Request) -> Response:
    if (name := request.path_params["name"]) not in _ASSETS:
        raise ChatError("unavailable", "There is no such file.")
    return Response((_PAGE / name).read_bytes(), media_type=_ASSETS[name])


async def _without_slash(request: Request) -> Response:
    return RedirectResponse(f"../{quote(request.path_params['slug'])}")


async def _preflight(_: Request) -> Response:
    return Response(status_code=204, headers=_PREFLIGHT)


class _Chat:
    def __init__(self, project: Attended, pool: Pool) -> None:
        self._project, self._pool = project, pool
        self._origins, self._rates = guard.allowed_origins(project.notice), guard.Rates()
        self._links, self._empty = Links(project), EmptyThreads()
        # Visitors must not use up the webhooks' threads, or the channels' places in the pool.
        self._readers, self._places = anyio.CapacityLimiter(4), threading.Semaphore(AT_ONCE - 2)

    def guarded(self, route: Route) -> Route:
        async def answer(request: Request) -> Response:
            is_listed = (origin := request.headers.get("origin", "")) in self._origins
            try:
                if not (is_listed or guard.is_same_origin(request)):
                    raise ChatError("invalid", f"This page's origin is not in {guard.ORIGINS}.")
                self._rates.count_request(request)
                response = await route(request)
            except Exception as error:
                response = refusal_for(error, self._project).response()
            response.headers.update(_HEADERS)
            response.headers["Content-Security-Policy"] = " ".join([_POLICY, *self._origins])
            if is_listed:
                response.headers["Access-Control-Allow-Origin"] = origin
            return response

        return answer

    async def _agent(self, request: Request) -> Agent:
        def find() -> Agent:
            return self._links.agent_at(self._project.open_store(), request.path_params["slug"])

        return await anyio.to_thread.run_sync(find, limiter=self._readers)

    async def _with_threads(self, request: Request, use: Callable[[Threads], T]) -> T:
        def work() -> T:
            store = self._project.open_store()
            agent = self._links.agent_at(store, request.path_params["slug"])
            return use(Threads(store, agent, guard.visitor_of(request), self._empty))

        return await anyio.to_thread.run_sync(work, limiter=self._readers)

    async def page(self, request: Request) -> Response:
        """The page itself says that a chat is closed."""
        page = Response((_PAGE / "index.html").read_bytes(), media_type="text/html")
        try:
            await self._agent(request)
        except ChatError:
            page.status_code = 404
        return page

    async def about(self, request: Request) -> Response:
        agent = await self._agent(request)
        return JSONResponse({"agent": {"name": agent.name, "greeting": agent.greeting}})

    async def threads(self, request: Request) -> Response:
        return JSONResponse({"threads": await self._with_threads(request, Threads.listed)})

    async def new_thread(self, request: Request) -> Response:
        agent = await self._agent(request)
        self._rates.count(request, f"threads {agent.id}", 2 * agent.web_chat.rate_limit_per_minute)
        return JSONResponse({"thread": await self._with_threads(request, Threads.create)}, 201)

    async def thread(self, request: Request) -> Response:
        thread = request.path_params["thread"]
        return JSONResponse(await self._with_threads(request, lambda own: own.read(thread)))

    async def message(self, request: Request) -> Response:
        thread = request.path_params["thread"]
        agent, author, session_id = await self._with_threads(
            request, lambda own: (own.agent, own.author, own.session_id(thread))
        )
        text = await _text_of(request, agent.web_chat.max_message_chars)
        self._rates.count(request, f"messages {agent.id}", agent.web_chat.rate_limit_per_minute)
        return TurnStream(
            self._project,
            partial(self._take_turn, session_id, author, text),
            lambda number: self._with_threads(request, lambda own: own.turn(thread, number)),
        )

    def _take_turn(
        self, session_id: str, author: str, text: str, listener: Listener, stop: threading.Event
    ) -> Turn:
        if not self._places.acquire(blocking=False):
            raise ChatError("busy", "Many people are chatting. Try again in a moment.")
        try:
            with self._pool.holding(session_id, source="web", author=author) as conversation:
                conversation.listener, conversation.stop = listener, stop
                turn = conversation.say(text)
        finally:
            self._places.release()
        self._empty.forget(session_id)
        if turn.state in ("waiting", "failed"):
            why = f": {turn.code}" if turn.code else ""
            self._project.notice(f"{session_id}: turn {turn.number} {turn.state}{why}")
        return turn


async def _text_of(request: Request, most: int) -> str:
    body = await read_body(request, most * _BYTES_FOR_A_CHARACTER + 1024)
    try:
        text = None if body is None else msgspec.json.decode(body, type=_Said).text.strip()
    except (ValueError, RecursionError):
        raise ChatError("invalid", 'Send JSON in UTF-8, as in {"text": "Hello"}.') from None
    if text is None or len(text) > most:
        raise ChatError("message_too_long", f"A message has {count(most, 'character')} at most.")
    if not text:
        raise ChatError("invalid", "The message is empty.")
    return text
