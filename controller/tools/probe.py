"""A program that is given one MCP server on stdin, and prints which tools it has."""

import asyncio
import json
import sys
from typing import Any

from sfg.catalog.text import one_line
from sfg.controller.tools import remote
from sfg.controller.tools.tool import ToolError


async def _ask(servers: dict[str, dict[str, Any]]) -> dict[str, Any]:
    ((name, server),) = servers.items()
    try:
        tools = await remote.tools_of(name, server)
    except ToolError as error:
        return {"error": str(error)}
    return {
        "tools": [
            {"name": tool.name, "description": one_line(tool.description, 300)} for tool in tools
        ]
    }


if __name__ == "__main__":
    print(json.dumps(asyncio.run(_ask(json.loads(sys.stdin.readline())))))
