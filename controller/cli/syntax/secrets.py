"""`sfg secrets`: its verbs and their options."""

from typing import Annotated

import typer
from typer import Argument

from sfg.controller.cli.syntax import parameters as p

app = typer.Typer(help="Keep secrets and MCP servers of your own, outside every repository.")
Name = Annotated[str, Argument(help="Its name.")]


@app.callback(invoke_without_command=True)
def _by_default(context: typer.Context, as_json: p.Json = False) -> None:
    if context.invoked_subcommand is None:
        show(as_json)


@app.command("list")
def show(as_json: p.Json = False) -> None:
    """List the names."""
    from sfg.controller.cli.verbs import secrets

    secrets.list_names(as_json=as_json)


@app.command("set")
def set_secret(name: Name) -> None:
    """Set a secret. Its value is asked for, or read from stdin, and so is in no history."""
    from sfg.controller.cli.verbs import secrets

    secrets.set_secret(name)


@app.command("set-server")
def set_server(
    name: Name,
    definition: Annotated[str, Argument(help="As in .mcp.json. ${NAME} takes a secret of yours.")],
) -> None:
    """Define an MCP server. It wins over a project's server of the same name."""
    from sfg.controller.cli.verbs import secrets

    secrets.set_server(name, definition)


@app.command()
def unset(name: Name) -> None:
    """Remove a secret or a server."""
    from sfg.controller.cli.verbs import secrets

    secrets.unset(name)
