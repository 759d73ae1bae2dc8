"""The official MCP client, driven from a test's own thread."""

import contextlib
import json
import re
from functools import partial

import httpx2
from anyio.from_thread import start_blocking_portal
from mcp import Client, StdioServerParameters
from mcp.client.streamable_http import streamable_http_client

from support.project import until

TOKEN = "a-token-for-the-tests"


class Session:
    def __init__(self, portal, client):
        self._portal, self._client = portal, client

    def tools(self):
        return {tool.name: tool for tool in self._portal.call(self._client.list_tools).tools}

    def begin(self, tool, /, **arguments):
        """A future. To cancel it is to cancel the call."""
        return self._portal.start_task_soon(partial(self._client.call_tool, tool, arguments))

    def __call__(self, tool, /, **arguments):
        result = self.begin(tool, **arguments).result()
        assert not result.is_error, result.content[0].text
        assert json.loads(result.content[0].text) == result.structured_content
        return result.structured_content

    def refusal(self, tool, /, **arguments):
        result = self.begin(tool, **arguments).result()
        assert result.is_error, result.structured_content
        return result.content[0].text


@contextlib.contextmanager
def connected(server, **options):
    """`server` is whatever the client takes: a transport, a command, or a server in process."""
    client = Client(server, read_timeout_seconds=120, **options)
    with start_blocking_portal() as portal, contextlib.ExitStack() as stack:
        connection = portal.wrap_async_context_manager(client)
        connection.__enter__()
        stack.callback(connection.__exit__, None, None, None)  # Or it would wrap a failure.
        yield Session(portal, client)


def command(project, *options):
    return StdioServerParameters(
        command="sfg", args=["mcp", *options], env=project.env, cwd=project.path
    )


def listening(project, *options):
    """Starts `sfg mcp --http`, and gives its address."""
    project.env["SFG_MCP_TOKEN"] = TOKEN
    output = project.scratch / f"sfg-{len(project.started)}.out"
    project.start("mcp", "--http", "0", *options)
    return until(lambda: re.search(r"http://\S+", output.read_text()))[0]


@contextlib.asynccontextmanager
async def transport(url):
    headers = {"Authorization": f"Bearer {TOKEN}"}
    async with (
        httpx2.AsyncClient(headers=headers, timeout=120, trust_env=False) as http,
        streamable_http_client(url, http_client=http) as streams,
    ):
        yield streams
