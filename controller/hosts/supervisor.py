"""Seeing one attempt through, the same way on every host: from its prompt to its last word."""

import asyncio
import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from sfg.catalog.reasons import Reason
from sfg.catalog.text import one_line
from sfg.controller.engine.attempts.host import AttemptError
from sfg.controller.hosts import faults, pricing, wire
from sfg.controller.hosts.conversation import Conversation
from sfg.controller.hosts.prompt import REMINDER
from sfg.controller.hosts.protocol import GO_ON, Attempt, Calling, Event, Host, Returned, Said, Used
from sfg.controller.tools.toolbox import Toolbox

_REMINDERS = 2
_MOST_REFUSED_EMITS = 10
_MOST_CALLS = 1_000
_MOST_TOOLS_AFTER_THE_END = 3
_SHOWN_LINES = 20
_TICK_SECONDS = 0.1
_SAVE_SECONDS = 1
_CLOSE_SECONDS = 10


class Supervisor:
    def __init__(
        self,
        briefing: wire.Briefing,
        adapter: type[Host],
        tools: Toolbox,
        relays: tuple[Sequence[str], Sequence[str]],
        send: Callable[[wire.Message], None],
        may_call: Callable[[], bool],
    ) -> None:
        self._briefing, self._tools, self._send, self._may_call = briefing, tools, send, may_call
        self._conversation = Conversation.load(Path(briefing.conversation_file), briefing.host)
        self._attempt = Attempt(
            worktree=Path.cwd(),
            home=Path(briefing.home),
            instructions=briefing.instructions,
            endpoint=briefing.endpoint,
            command=briefing.command,
            env={**os.environ, **briefing.env},
            tools=tools,
            tool_server=relays[0],
            guard=relays[1],
            session=self._conversation.restore(Path(briefing.home)),
            reply=briefing.reply,
            report=self._note,
            checkpoint=self._checkpoint,
        )
        self._host = adapter(self._attempt)
        tools.on_call = lambda *call: self._note(Calling(*call))
        tools.on_return = lambda *result: self._note(Returned(*result))
        self._talk: asyncio.Task[None] | None = None
        self._last_word: wire.LastWord | None = None
        self._heard_at = self._saved_at = time.monotonic()
        self._running: set[str] = set()
        self._calls = self._tool_uses = self._late_tool_uses = 0
        self._last_said = ""

    async def work(self) -> wire.LastWord:
        self._talk = asyncio.create_task(self._converse())
        while self._last_word is None:
            await asyncio.wait([self._talk], timeout=_TICK_SECONDS)
            if self._talk.done() and not self._talk.cancelled():
                self._talk.result()
            self._watch()
        await asyncio.wait([self._talk], timeout=_CLOSE_SECONDS)
        self.save()
        return self._last_word

    def _watch(self) -> None:
        self._host.catch_up()
        now, limit = time.monotonic(), self._briefing.silence_seconds
        # A client writes its session a moment after it has told of the event.
        if self._saved_at < self._heard_at + _SAVE_SECONDS and now > self._saved_at + _SAVE_SECONDS:
            self.save()
        if not self._running and now - self._heard_at > limit:
            message = f"Nothing came from {self._briefing.host} or its model for {limit:g}s."
            self._stop(wire.GaveUp(Reason.HOST_SILENT, message))

    def save(self) -> None:
        """Done as it goes, so that a timeout or a crash leaves the conversation."""
        self._host.catch_up()
        self._saved_at, attempt = time.monotonic(), self._attempt
        file = Path(self._briefing.conversation_file)
        self._conversation.save(file, attempt.home, self._host.session_files, attempt.session)

    def _stop(self, word: wire.LastWord) -> None:
        if self._last_word is None and self._talk is not None:
            self._settle(word)
            self._talk.cancel()

    def _settle(self, word: wire.LastWord) -> None:
        """The first word counts. A question stands whatever follows it, unlike an envelope."""
        asked = self._tools.context.asked
        self._last_word = self._last_word or (word if asked is None else wire.Waits(asked))

    async def _converse(self) -> None:
        try:
            await self._begin()
            for _ in range(_REMINDERS):
                if not self._tools.context.is_over:
                    await self._checkpoint()
                    await self._turn(REMINDER)
            self._last_word = self._last_word or self._outcome()
        except AttemptError as error:
            self._settle(wire.GaveUp(error.reason, error.message, error.retry_after))
        finally:
            await self._close()

    async def _close(self) -> None:
        with suppress(Exception):  # A client that has crashed may fail at this too.
            await self._host.close()

    async def _begin(self) -> None:
        """From the host's own session if there is one that it can use, else from the transcript."""
        briefing, attempt = self._briefing, self._attempt
        if briefing.reply is not None:
            self._show(f"The operator answered: {json.dumps(briefing.reply, ensure_ascii=False)}")
        if attempt.session is not None:
            try:
                await self._host.open()
                return await self._turn(briefing.continuation or briefing.task)
            except AttemptError as error:
                if error.reason != Reason.HOST_CRASHED or self._calls or self._tool_uses:
                    raise
                _log(f"[sfg] {error.message} Going on from the transcript.")
            await self._close()
            for file in attempt.home.glob(str(self._host.session_files)):
                file.unlink()
            attempt.session = None
        await self._host.open()
        return await self._turn(self._from_the_start(briefing.continuation))

    def _from_the_start(self, then: str | None) -> str:
        recap = self._conversation.recap() if self._conversation.transcript else None
        return "\n\n".join(filter(None, (self._briefing.task, recap, then)))

    async def _turn(self, message: str) -> None:
        """A passing fault is the controller's to retry, unless starting over would waste work."""
        retries = 0
        while True:
            if message in (REMINDER, GO_ON) and not self._host.remembers_turns:
                message = self._from_the_start(message)
            calls = self._calls
            try:
                return await self._one_turn(message)
            except AttemptError as error:
                if self._calls > calls:
                    retries = 0
                is_worth_it = (self._calls or self._tool_uses) and not self._tools.context.asked
                if not is_worth_it or (pause := faults.pause_after(error, retries)) is None:
                    raise
                retries, message = retries + 1, GO_ON
                _log(f"[sfg] {error.message} Asking again in {pause:g}s.")
            self._heard_at = time.monotonic() + pause
            await asyncio.sleep(pause)

    async def _one_turn(self, message: str) -> None:
        calls, uses, self._last_said = self._calls, self._tool_uses, ""
        self._heard_at = time.monotonic()
        self._running.clear()
        try:
            await self._host.turn(message)
        finally:
            self._host.catch_up()
            if self._calls == calls and (self._tool_uses > uses or self._last_said):
                self._calls += 1
                self._send(wire.Called(pricing.UNCOUNTED))
        if not self._tools.context.is_over and faults.is_limit_notice(self._last_said):
            raise AttemptError(Reason.USAGE_LIMIT, one_line(self._last_said, 300))

    def _outcome(self) -> wire.LastWord:
        context = self._tools.context
        if context.emitted is not None:
            return wire.Emitted(context.emitted)
        if context.asked is not None:
            return wire.Waits(context.asked)
        if context.refusals:
            message = f"No envelope was accepted. The last refusal: {context.refusals[-1]}"
            return wire.GaveUp(Reason.INVALID_ENVELOPE, message)
        return wire.GaveUp(Reason.MISSING_ENVELOPE, "missing emit_stage_envelope")

    async def _checkpoint(self) -> None:
        self._stop_at_a_limit()
        await asyncio.sleep(0)  # Where a stop takes effect.

    def _stop_at_a_limit(self) -> None:
        context = self._tools.context
        if len(context.refusals) >= _MOST_REFUSED_EMITS or self._calls >= _MOST_CALLS:
            self._stop(self._outcome())
        elif self._last_word is None and not context.is_over:
            if not self._may_call():
                self._stop(wire.Waits())
            self._heard_at = time.monotonic()  # A wait for the answer is not the host's silence.

    def _note(self, event: Event) -> None:
        self._heard_at = time.monotonic()
        match event:
            case Said(text) if text.strip():
                self._last_said = text.strip()
                self._show(self._last_said)
            case Used():
                self._calls += 1
                self._send(wire.Called(pricing.usage_of(event, self._briefing.endpoint)))
            case Calling(call, name, arguments) if call not in self._running:
                self._running.add(call)
                self._tool_uses, self._last_said = self._tool_uses + 1, ""
                self._show(f"→ {name} {one_line(json.dumps(arguments, ensure_ascii=False), 2000)}")
                self._late_tool_uses += self._tools.context.is_over
                self.save()
            case Returned(call, text, failed) if call in self._running:
                self._running.remove(call)
                self._show(f"  ✗ {one_line(text, 2000)}" if failed else _excerpt(text))
                if self._host.uses_tool_server and not self._running:
                    self._between_calls()

    def _between_calls(self) -> None:
        """The client is about to ask its model again, and will not ask sfg first."""
        if self._late_tool_uses > _MOST_TOOLS_AFTER_THE_END:
            self._stop(self._outcome())
        self._host.catch_up()
        self._stop_at_a_limit()

    def _show(self, text: str) -> None:
        self._conversation.transcript.append(text.encode(errors="replace").decode())
        _log(text)


def _excerpt(text: str) -> str:
    lines = text.splitlines()
    rest = [f"… {len(lines) - _SHOWN_LINES} more lines"] if len(lines) > _SHOWN_LINES else []
    return "\n".join(f"  {line[:2000]}" for line in [*lines[:_SHOWN_LINES], *rest])


def _log(text: str) -> None:
    print(text, file=sys.stderr, flush=True)
