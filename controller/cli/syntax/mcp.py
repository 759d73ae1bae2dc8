"""`sfg mcp` and its options."""

from typing import Annotated

import typer
from typer import Option

app = typer.Typer()


@app.command()
def mcp(
    operator: Annotated[
        bool, Option("--operator", help="Let the client answer gates, under your name.")
    ] = False,
    http: Annotated[
        str | None,
        Option(help="Serve /mcp on loopback, behind $SFG_MCP_TOKEN.", metavar="[HOST:]PORT"),
    ] = None,
) -> None:
    """Offer sfg's tools to a coding assistant, as an MCP server on stdin and stdout."""
    from sfg.controller.cli.verbs import mcp

    mcp.serve(http, operator=operator)
