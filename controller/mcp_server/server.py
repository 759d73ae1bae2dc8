"""sfg's own tools as an MCP server. Each call has a thread and a store of its own."""

import asyncio
import json
import logging
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from importlib.metadata import version
from pathlib import Path
from typing import Any

from mcp import types
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.catalog.grants import OPERATIONS
from sfg.catalog.text import one_line
from sfg.controller.agents.caller import Caller, Role
from sfg.controller.mcp_server import offering
from sfg.controller.mcp_server.reach import Reach
from sfg.controller.operations import registry, working_tree
from sfg.gitstore.store import Store

AT_ONCE = 32
_STARTERS = ("start_run", "run_stage", "rerun", "fork_run", "preflight", "fire_trigger", "run_eval")
_NO_OPERATOR = "You count as one only if the user starts `sfg mcp --operator`. Ask them to do this."
_LASTING = ("approve_agent_action", "deny_agent_action")
_writers: dict[Path, threading.Lock] = {}


def create(reach: Reach, role: Role) -> Server[Any]:
    offered = types.ListToolsResult(tools=offering.tools(role))
    # Python waits for these threads as it exits, so that a call which is cut off is recorded.
    threads, places = ThreadPoolExecutor(AT_ONCE), threading.Semaphore(AT_ONCE)

    async def list_tools(*_: object) -> types.ListToolsResult:
        return offered

    async def call_tool(_: object, call: types.CallToolRequestParams) -> types.CallToolResult:
        if not places.acquire(blocking=False):
            return _failure(f"{AT_ONCE} calls are under way. Let one end, or cancel it.")
        stop = threading.Event()
        job = threads.submit(_answer, reach, role, call.name, dict(call.arguments or {}), stop)
        job.add_done_callback(lambda _: places.release())
        try:
            return await asyncio.wrap_future(job)
        except asyncio.CancelledError:
            stop.set()
            raise

    return Server(
        "sfg",
        version=version("sfg"),
        instructions=offering.instructions(role),
        on_list_tools=list_tools,
        on_call_tool=call_tool,
    )


def over_stdio(server: Server[Any]) -> None:
    """Meanwhile the SDK points descriptor 1 at stderr, so nothing else can reach the client."""

    async def run() -> None:
        async with stdio_server() as (incoming, outgoing):
            await server.run(incoming, outgoing, server.create_initialization_options())

    asyncio.run(run())


def _answer(
    reach: Reach, role: Role, name: str, arguments: dict[str, Any], stop: threading.Event
) -> types.CallToolResult:
    caveat: dict[str, str] = {}
    try:
        if name == offering.LIST_PROJECTS:
            return _success(reach.as_json())
        store = reach.open(arguments.pop(offering.PROJECT, None))
        if name in _STARTERS:
            caveat = working_tree.caveat(store)
        is_watched = partial(reach.is_watched, store.repo)
        caller = Caller(store, stop=stop, client=role, is_watched=is_watched)
        with _turn_for(name, store):
            return _success(caveat | registry.call(name, arguments, caller))
    except AgentError as error:
        is_barred = error.code == Code.APPROVAL_FORBIDDEN and role == "assistant"
        return _failure(str(error), *[_NO_OPERATOR] * is_barred)
    except (SfgError, OSError) as error:
        return _failure(str(error), *caveat.values())
    except Exception as error:
        logging.getLogger(__name__).exception("%s failed", one_line(name))
        return _failure(f"A fault in sfg ({type(error).__name__}). The server's stderr has more.")


def _turn_for(name: str, store: Store) -> AbstractContextManager[object]:
    """Clients send calls in batches. Two proposals, or two requests for one id, would race."""
    tool = OPERATIONS.get(name)
    if tool is None or tool.risk in ("read", "external") or name in _LASTING:
        return nullcontext()
    return _writers.setdefault(store.repo.common_dir, threading.Lock())


def _text(text: str) -> types.TextContent:
    """A file's name need not be UTF-8, and the protocol must be."""
    return types.TextContent(type="text", text=text.encode(errors="replace").decode())


def _success(value: dict[str, Any]) -> types.CallToolResult:
    content = _text(json.dumps(value, ensure_ascii=False))
    return types.CallToolResult(content=[content], structured_content=json.loads(content.text))


def _failure(*lines: str) -> types.CallToolResult:
    return types.CallToolResult(content=[_text("\n".join(lines))], is_error=True)
