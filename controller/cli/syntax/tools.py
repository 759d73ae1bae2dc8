"""`sfg tools`: its verbs and their options."""

from typing import Annotated

import typer
from typer import Argument, Option

from sfg.controller.cli.syntax import parameters as p

app = typer.Typer(help="List or call sfg's own tools.", no_args_is_help=True)


@app.command("list")
def list_tools(as_json: p.Json = False) -> None:
    """List the tools that an agent can be granted, with their groups and risks."""
    from sfg.controller.cli.verbs import tools

    tools.list_tools(as_json=as_json)


@app.command()
def call(
    name: Annotated[str, Argument(help="As `sfg tools list` prints it.")],
    arguments: Annotated[
        str, Argument(help="A JSON object. - reads it from stdin.", metavar="[JSON]")
    ] = "{}",
    as_json: Annotated[bool, Option("--json", hidden=True)] = True,
) -> None:
    """Call a tool under your own name, and print its result as JSON."""
    from sfg.controller.cli.verbs import tools

    tools.call(name, arguments)
