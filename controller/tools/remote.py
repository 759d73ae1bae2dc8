"""The tools of a stage's MCP servers, as tools of the registry's kind.

sfg is the servers' one client, and passes their tools on. So they behave alike on every host, a
server that will not start is known before any model is called, and no host sees their secrets.
"""

import asyncio
import base64
import hashlib
import mimetypes
import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import httpx2
from mcp import Client, MCPError, StdioServerParameters, types
from mcp.client.sse import sse_client
from mcp.client.streamable_http import streamable_http_client

from sfg.catalog.mcp import Server
from sfg.catalog.text import one_line
from sfg.controller.tools.tool import (
    ServerGoneError,
    Tool,
    ToolContext,
    ToolError,
    fit_name,
    shortened,
)

_CONNECT_SECONDS = 30
_connections: set[asyncio.Task[None]] = set()


async def connect(servers: Mapping[str, dict[str, Any]]) -> dict[str, Tool]:
    """The connections last as long as the process."""
    lists = await asyncio.gather(*(tools_of(name, server) for name, server in servers.items()))
    return {
        (name := fit_name(f"{server}__{tool.name}")): replace(tool, name=name)
        for server, tools in zip(servers, lists, strict=True)
        for tool in tools
    }


def _fields(written: dict[str, Any]) -> dict[str, Any]:
    return {"http_transport" if key == "httpTransport" else key: v for key, v in written.items()}


async def tools_of(name: str, written: dict[str, Any]) -> list[Tool]:
    """One server's, under the names that it gives them."""
    server = Server.model_construct(**_fields(written))
    listed: asyncio.Future[list[Tool]] = asyncio.get_running_loop().create_future()

    async def hold() -> None:
        async with Client(_transport(server)) as client:
            tools, cursor = list[Tool](), None
            while client.server_capabilities.tools is not None:
                page = await client.list_tools(cursor=cursor)
                tools += (_passed_on(name, client, tool) for tool in page.tools)
                if not (cursor := page.next_cursor):
                    break
            listed.set_result(tools)
            await asyncio.Event().wait()

    _connections.add(task := asyncio.create_task(hold()))
    either: list[asyncio.Future[Any]] = [task, listed]
    await asyncio.wait(either, timeout=_CONNECT_SECONDS, return_when=asyncio.FIRST_COMPLETED)
    if listed.done():
        return listed.result()
    why = _cause(task.exception()) if task.done() else f"no answer in {_CONNECT_SECONDS} seconds"
    task.cancel()  # Or a chat would keep one more hung server at each try.
    raise ToolError(f"The MCP server {name} did not start: {why}.")


def _transport(server: Server) -> Any:
    if server.command:
        env = {**os.environ, **server.env}
        return StdioServerParameters(
            command=server.command, args=list(server.args), env=env, cwd=server.cwd
        )
    if server.speaks_sse:
        return sse_client(str(server.url), server.headers)
    http = httpx2.AsyncClient(headers=server.headers, timeout=httpx2.Timeout(30, read=None))
    return streamable_http_client(str(server.url), http_client=http)


def _cause(error: BaseException | None) -> str:
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return one_line(str(error) or repr(error), 300).rstrip(".")


def _passed_on(server: str, client: Client, tool: types.Tool) -> Tool:
    loop = asyncio.get_running_loop()

    def run(context: ToolContext, arguments: dict[str, Any]) -> str:
        try:
            calling = client.call_tool(tool.name, arguments)
            result = asyncio.run_coroutine_threadsafe(calling, loop).result()
        except (MCPError, httpx2.HTTPError, ExceptionGroup) as error:
            is_there = isinstance(error, MCPError) and error.code != types.CONNECTION_CLOSED
            kind = ToolError if is_there else ServerGoneError
            raise kind(f"The MCP server {server} failed: {_cause(error)}.") from None
        said = "\n".join(_text_of(part, context) for part in result.content)
        text = shortened(said or str(result.structured_content or "[No output.]"))
        if result.is_error:
            raise ToolError(text)
        return text

    return Tool(tool.name, tool.description or "", lambda _: tool.input_schema, run)


def _text_of(part: types.ContentBlock, context: ToolContext) -> str:
    if isinstance(part, types.TextContent):
        return part.text
    if not isinstance(part, types.ImageContent | types.AudioContent):
        return part.model_dump_json(exclude_none=True)
    content = base64.b64decode(part.data)
    name = hashlib.sha256(content).hexdigest()[:12]
    file = context.library / f"{name}{mimetypes.guess_extension(part.mime_type) or ''}"
    file.parent.mkdir(exist_ok=True)
    file.write_bytes(content)
    return f"[The {part.type} is in {file}]"
