"""The process that an agent stage runs in, with its host, its tools and its MCP servers.

Its stdout carries the messages of `wire`, and its stderr the transcript that `sfg log` shows.
"""

import asyncio
import gc
import os
import select
import signal
import sys
import tempfile
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from pkgutil import resolve_name
from typing import NoReturn

import msgspec

from sfg.catalog.plan import Stage
from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts.processes import children_suspended
from sfg.controller.hosts import wire
from sfg.controller.hosts.protocol import Host
from sfg.controller.hosts.supervisor import Supervisor
from sfg.controller.tools import registry
from sfg.controller.tools.tool import ToolContext, ToolError
from sfg.controller.tools.toolbox import Toolbox
from sfg.gitstore.files import remove

_PROMPT_SECONDS = 0.1


class Worker:
    def __init__(self) -> None:
        self._incoming, self._outgoing = wire.take_pipes()
        self._briefing = msgspec.json.decode(self._incoming.readline(), type=wire.Briefing)
        self._sockets: Path | None = None

    def _send(self, message: wire.Message) -> None:
        self._outgoing.write(msgspec.json.encode(message) + b"\n")
        self._outgoing.flush()

    def _may_call(self, save: Callable[[], None]) -> bool:
        self._send(wire.MayCall())
        with ExitStack() as while_held:
            if not select.select([self._incoming], [], [], _PROMPT_SECONDS)[0]:
                # An outside client would go on calling its model, with nobody counting.
                while_held.enter_context(children_suspended())
                save()  # SIGTERM is not heard during the wait.
            return self._incoming.readline().strip() == wire.ALLOWED

    async def work(self) -> NoReturn:
        briefing = self._briefing
        sys.path += (folder for folder in briefing.python_path if folder not in sys.path)
        adapter: type[Host] = resolve_name(briefing.adapter)
        try:
            toolbox = await self._toolbox(adapter)
        except ToolError as error:
            self._end(wire.GaveUp(Reason.MCP_FAILED, str(error)))
        relays: tuple[list[str], list[str]] = [], []
        if adapter.uses_tool_server:
            from sfg.controller.tools.server import serve

            self._sockets = Path(tempfile.mkdtemp(prefix="sfg-"))
            relays = await serve(toolbox, self._sockets)
        supervisor: Supervisor = Supervisor(
            briefing, adapter, toolbox, relays, self._send, lambda: self._may_call(supervisor.save)
        )

        def wind_up() -> None:
            supervisor.save()
            self._end(None)

        asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, wind_up)
        self._end(await supervisor.work())

    async def _toolbox(self, adapter: type[Host]) -> Toolbox:
        briefing = self._briefing
        stage = Stage.model_validate(briefing.stage)
        tools = registry.tools_for(stage, coding=not adapter.has_coding_tools)
        if briefing.servers:
            from sfg.controller.tools.remote import connect

            tools |= await connect(briefing.servers)
        context = ToolContext(
            stage,
            Path.cwd(),
            Path(briefing.run_folder),
            briefing.artifact_prefix,
            Path(briefing.library),
            briefing.exchanges,
            briefing.conflicts,
        )
        return Toolbox(tools, context)

    def _end(self, word: wire.LastWord | None) -> NoReturn:
        """At once: the controller ends every process that is left, however stuck it is."""
        if self._sockets is not None:
            remove(self._sockets)
        if word is not None:
            self._send(word)
        os._exit(0 if word else 128 + signal.SIGTERM)


if __name__ == "__main__":
    gc.set_threshold(100_000)  # Importing a provider's client makes much, and no garbage.
    sys.stderr.reconfigure(encoding="utf-8", errors="replace")  # type: ignore[union-attr]
    asyncio.run(Worker().work())
