"""One turn, as a visitor sees it: lines of JSON, with nothing of tools, costs or causes."""

import asyncio
import contextlib
import json
import threading
import time
from collections.abc import AsyncIterator, Awaitable, Callable

from fastapi.responses import Response
from starlette.types import Receive, Scope, Send

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.controller.agents.listener import Listener
from sfg.controller.engine.attended import Attended
from sfg.controller.ingress.chat_guard import ChatError
from sfg.controller.ingress.chat_threads import Json, reply_of
from sfg.gitstore.sessions.records import ToolStep, Turn

_LOOK_SECONDS = 0.5
# A proxy cuts a silent answer off, which would stop the turn.
_SILENCE_SECONDS = 15


def refusal_for(error: Exception, project: Attended) -> ChatError:
    """What a visitor is told of it. The operator is told what the visitor is not."""
    match error:
        case ChatError():
            return error
        case AgentError(code=Code.SESSION_BUSY):
            return ChatError("busy", "The agent is busy. Try again in a moment.")
        case AgentError(code=Code.LIMIT_REACHED):
            return ChatError("limit_reached", "This conversation is at its limit. Start a new one.")
        case AgentError(code=Code.DISABLED | Code.ARCHIVED | Code.SESSION_NOT_FOUND):
            return ChatError("unavailable", "This chat is not available.")
    project.notice(
        f"Web chat: {one_line(str(error) if isinstance(error, SfgError) else repr(error))}"
    )
    return ChatError("failed", "Something went wrong. Try again.")


class TurnStream(Response, Listener):
    """The status waits for the first line, so that an early refusal has its own."""

    def __init__(
        self,
        project: Attended,
        take: Callable[[Listener, threading.Event], Turn],
        reread: Callable[[int], Awaitable[Turn]],
    ) -> None:
        """`take` blocks until the turn has ended or waits. Its event stops the turn."""
        super().__init__(media_type="application/x-ndjson", headers={"X-Accel-Buffering": "no"})
        del self.headers["content-length"]
        self._project, self._take, self._reread = project, take, reread
        self._loop, self._stop = asyncio.get_running_loop(), threading.Event()
        self._news: asyncio.Queue[str | Turn | Exception] = asyncio.Queue()
        self._gap: str | None = None
        """What stands before the next piece of text. None before the first."""

    def text(self, piece: str) -> None:
        self._tell((self._gap or "") + piece)
        self._gap = ""

    def called(self, step: ToolStep) -> None:
        if self._gap is not None:
            self._gap = "\n\n"

    def notice(self, text: str) -> None:
        self._project.notice(text)

    def _tell(self, news: str | Turn | Exception) -> None:
        with contextlib.suppress(RuntimeError):  # The server has stopped.
            self._loop.call_soon_threadsafe(self._news.put_nowait, news)

    def _work(self) -> None:
        try:
            self._tell(self._take(self, self._stop))
        except Exception as error:
            self._tell(refusal_for(error, self._project))

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        threading.Thread(target=self._work).start()
        try:
            async with asyncio.TaskGroup() as tasks:
                answering = tasks.create_task(self._answer(scope, receive, send))
                leaving = tasks.create_task(_until_gone(receive))
                answering.add_done_callback(lambda _: leaving.cancel())
                leaving.add_done_callback(lambda _: answering.cancel())
        finally:
            self._stop.set()

    async def _answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        has_begun = False

        async def write(line: Json) -> None:
            body = json.dumps(line).encode() + b"\n"
            await send({"type": "http.response.body", "body": body, "more_body": True})

        try:
            async for line in self._lines():
                if not has_begun:
                    has_begun, start = True, {"status": 200, "headers": self.raw_headers}
                    await send({"type": "http.response.start", **start})
                await write(line)
        except Exception as error:
            refusal = refusal_for(error, self._project)
            if not has_begun:
                response = refusal.response()
                response.headers.update({**self.headers, **response.headers})
                return await response(scope, receive, send)
            await write({"type": "error", **refusal.body})
        return await send({"type": "http.response.body"})

    async def _lines(self) -> AsyncIterator[Json]:
        while isinstance(news := await self._next(), str):
            yield {"type": "delta", "text": news}
        if isinstance(news, Exception):
            raise news
        turn, due = news, 0.0
        # From here on the turn is the attendant's, and it outlasts the connection.
        while not turn.ended:
            if time.monotonic() >= due:
                due = time.monotonic() + _SILENCE_SECONDS
                yield {"type": "waiting"}
            if self._project.leave.is_set():
                return
            await asyncio.sleep(_LOOK_SECONDS)
            turn = await self._reread(turn.number)
        if turn.code == Code.LIMIT_REACHED:
            raise ChatError("limit_reached", "The agent has reached a limit. Try again later.")
        if turn.state != "succeeded":
            raise ChatError("failed", "The agent could not answer that.")
        yield {"type": "done", "message": reply_of(turn)}

    async def _next(self) -> str | Turn | Exception:
        with contextlib.suppress(TimeoutError):
            async with asyncio.timeout(_SILENCE_SECONDS):
                return await self._news.get()
        return ""


async def _until_gone(receive: Receive) -> None:
    while (await receive())["type"] != "http.disconnect":
        pass
