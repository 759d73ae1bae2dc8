"""A real MCP server, on stdio or, given a port, over HTTP."""

import os
import sys
from pathlib import Path

from mcp.server.mcpserver import MCPServer

server = MCPServer("echo", log_level="WARNING")


@server.tool()
def echo(text: str) -> str:
    """Say the text back."""
    return f"{text}, said {os.environ.get('ECHO_LABEL', 'nobody')}"


@server.tool()
def variable(name: str) -> str:
    """Tell whether a variable is set."""
    return f"{name} is {'set' if name in os.environ else 'unset'}"


if "ECHO_STARTS" in os.environ:
    with Path(os.environ["ECHO_STARTS"]).open("a") as starts:
        print(os.getpid(), file=starts)
if len(sys.argv) > 1:
    server.run(sys.argv[1], host="127.0.0.1", port=int(sys.argv[2]))
else:
    server.run()
