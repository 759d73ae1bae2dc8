"""The process that a conversation's host, tools and MCP servers run in, from turn to turn.

It decides nothing: each model call and each tool call waits for the controller's word.
"""

import asyncio
import gc
import json
import os
import signal
import sys
import tempfile
import traceback
from collections.abc import Coroutine, Sequence
from contextlib import suppress
from itertools import count
from pathlib import Path
from pkgutil import resolve_name
from typing import Any, NoReturn

import msgspec

from sfg.catalog.plan import Stage
from sfg.catalog.reasons import Reason
from sfg.controller.agents import wire
from sfg.controller.agents.toolbox import GatedToolbox
from sfg.controller.engine.attempts import processes
from sfg.controller.hosts import faults, pricing, protocol
from sfg.controller.hosts.protocol import GO_ON, Attempt, AttemptError, Chat, Host
from sfg.controller.hosts.wire import take_pipes
from sfg.controller.tools.tool import ToolContext, ToolError, unreadable
from sfg.controller.tools.toolbox import Result, Toolbox
from sfg.gitstore.files import remove
from sfg.gitstore.records import Usage
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.sessions.records import Call
from sfg.reconcilers.turn.recall import Line

_MENDER = Redactor()
"""It knows no secret, and only mends what UTF-8 cannot hold."""


class Worker:
    def __init__(self) -> None:
        self._incoming, self._outgoing = take_pipes()
        self._briefing = briefing = msgspec.json.decode(
            self._incoming.readline(), type=wire.Briefing
        )
        self._adapter: type[Host] = resolve_name(
            f"sfg.controller.hosts.clients.{briefing.host}:Client"
        )
        stage, folder = Stage.model_validate(briefing.stage), Path(briefing.run_folder)
        context = ToolContext(stage, Path.cwd(), folder, "artifacts", Path(briefing.library))
        self._tools = GatedToolbox(briefing, context, self._send, self._ask)
        self._told: asyncio.Queue[wire.Told] = asyncio.Queue()
        self._one_at_a_time = asyncio.Lock()
        self._tasks: set[asyncio.Task[None]] = set()
        self._host: Host | None = None
        self._sockets: list[Path] = []
        self._unsent: list[str] = []
        self._reply: list[str] = []

    def _send(self, report: wire.Report) -> None:
        mended = _MENDER.value(msgspec.to_builtins(report))
        with suppress(BrokenPipeError):
            self._outgoing.write(msgspec.json.encode(mended) + b"\n")
            self._outgoing.flush()

    async def serve(self) -> None:
        """Until the controller has gone, however it went."""
        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, self._end)
        self._ready = asyncio.create_task(self._tools.open())
        while line := await asyncio.to_thread(self._incoming.readline):
            match order := msgspec.json.decode(line, type=wire.Order):
                case wire.Told():
                    self._told.put_nowait(order)
                case wire.Run(call):
                    self._begin(self._run(call))
                case wire.Converse(message, past):
                    self._begin(self._converse(message, past))
                case wire.Judge(instructions, text):
                    self._begin(self._judge(instructions, text))
                case wire.Close():
                    if self._host is not None:
                        with suppress(Exception):
                            await self._host.close()
                    break
        processes.end_processes(os.environ[processes.TAG])
        self._end()

    def _end(self) -> NoReturn:
        for folder in self._sockets:
            remove(folder)
        os._exit(0)

    def _begin(self, work: Coroutine[Any, Any, None]) -> None:
        async def reporting() -> None:
            try:
                await self._ready
                await work
            except AttemptError as error:
                self._send(wire.GaveUp(error.reason, error.message))
            except ToolError as error:
                self._send(wire.GaveUp(Reason.MCP_FAILED, str(error)))
            except Exception as error:  # A client's own, from the middle of a stream.
                traceback.print_exc()
                self._send(wire.GaveUp(Reason.HOST_CRASHED, f"The host failed: {error!r}"))

        self._tasks.add(task := asyncio.create_task(reporting()))
        task.add_done_callback(self._tasks.discard)

    async def _run(self, call: Call) -> None:
        self._send(wire.Ran(*await self._tools.run(call)))

    async def _request(self, report: wire.MayCall | wire.Wants) -> wire.Told:
        async with self._one_at_a_time:
            self._send(report)
            return await self._told.get()

    async def _checkpoint(self) -> None:
        await self._request(wire.MayCall())

    async def _ask(self, call: Call) -> Result:
        self._flush()
        told = await self._request(wire.Wants(call, unreadable(call.arguments)))
        self._reply = []
        if self._adapter.uses_tool_server:
            await self._checkpoint()  # The client calls its model next, without asking.
        return Result(told.text, told.failed)

    async def _converse(self, message: str | None, past: Sequence[Line] | None) -> None:
        if past is not None:
            if self._host is not None:
                await self._host.close()
            self._host = await self._open(self._briefing.instructions, self._tools, past)
            if past and self._adapter.uses_tool_server:
                message = f"{_as_text(past)}\n\n# Now\n\n{message or 'Go on from there.'}"
        assert self._host is not None
        # To a host, those very words mean that there is no new message.
        await self._turn(self._host, f"{message} " if message == GO_ON else message or GO_ON)

    async def _judge(self, instructions: str, text: str) -> None:
        judge = await self._open(instructions, Toolbox({}, self._tools.context), ())
        try:
            await self._turn(judge, text)
        finally:
            await judge.close()

    async def _open(self, instructions: str, tools: Toolbox, past: Sequence[Line]) -> Host:
        briefing = self._briefing
        relays: tuple[list[str], list[str]] = [], []
        if self._adapter.uses_tool_server:
            from sfg.controller.tools.server import serve

            self._sockets.append(Path(tempfile.mkdtemp(prefix="sfg-")))
            relays = await serve(tools, self._sockets[-1])
        attempt = Attempt(
            worktree=Path.cwd(),
            home=Path(briefing.home),
            instructions=instructions,
            endpoint=briefing.endpoint,
            command=briefing.command,
            env={**os.environ, **briefing.env},
            tools=tools,
            tool_server=relays[0],
            guard=relays[1],
            session=None,
            reply=None,
            report=self._note,
            checkpoint=self._checkpoint,
            chat=Chat(briefing.thinking, past, lambda text: self._send(wire.Delta(text))),
        )
        await (host := self._adapter(attempt)).open()
        return host

    async def _turn(self, host: Host, message: str) -> None:
        self._reply = []
        for retries in count():
            try:
                if host.uses_tool_server:
                    await self._checkpoint()
                await host.turn(message)
                break
            except AttemptError as error:
                if (pause := faults.pause_after(error, retries)) is None:
                    raise
                self._send(wire.Pauses())
                await asyncio.sleep(pause)
                message = GO_ON
        self._flush()
        self._send(wire.Done("\n\n".join(self._reply)))

    def _note(self, event: protocol.Event) -> None:
        match event:
            case protocol.Said(text) if text.strip():
                self._unsent.append(text.strip())
                self._reply.append(text.strip())
            case protocol.Used():
                self._flush(pricing.usage_of(event, self._briefing.endpoint))
            case protocol.Calling(_, name, dict(arguments)):
                # The client has no such tool, and says so itself. The gate puts it on record.
                call = Call(name=name, grant=self._tools.grant_of(name), arguments=arguments)
                self._reply = []
                self._begin(self._record(call))
            case _:
                self._send(wire.Delta(""))

    async def _record(self, call: Call) -> None:
        await self._request(wire.Wants(call, "The host has no tool of that name."))

    def _flush(self, usage: Usage | None = None) -> None:
        if self._unsent or usage is not None:
            self._send(wire.Thought("\n\n".join(self._unsent), usage or Usage()))
            self._unsent = []


def _as_text(past: Sequence[Line]) -> str:
    def shown(line: Line) -> str:
        if line.call is None:
            return f"{'User' if line.role == 'user' else 'You'}: {line.text}"
        arguments = json.dumps(line.call.arguments, ensure_ascii=False)
        return f"You called mcp__sfg__{line.call.name} with {arguments}, and got:\n{line.text}"

    return "# The conversation so far\n\n" + "\n\n".join(map(shown, past))


if __name__ == "__main__":
    gc.set_threshold(100_000)  # Importing a provider's client makes much, and no garbage.
    sys.stderr.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    asyncio.run(Worker().serve())
