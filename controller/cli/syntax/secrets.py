"""`sfg secrets`: the user's own secrets and MCP servers. No value is ever printed."""

import getpass
import os
import sys
from typing import Annotated

import typer
from typer import Argument

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line, printable
from sfg.controller.cli.syntax import parameters as p
from sfg.controller.cli.terminal import say, say_json

app = typer.Typer(help="Keep secrets and MCP servers of your own, outside every repository.")
Name = Annotated[str, Argument(help="Its name.")]
_LONGEST_VALUE = 64 * 1024


@app.callback(invoke_without_command=True)
def _by_default(context: typer.Context, as_json: p.Json = False) -> None:
    if context.invoked_subcommand is None:
        show(as_json)


@app.command("list")
def show(as_json: p.Json = False) -> None:
    """List the names."""
    from sfg.controller.engine import personal

    own, file = personal.load(), str(personal.path())
    if as_json:
        say_json({"file": file, "secrets": sorted(own.secrets), "servers": sorted(own.servers)})
        return
    say(*(f"secret  {name}" for name in sorted(own.secrets)))
    say(*(f"server  {one_line(name)}" for name in sorted(own.servers)))
    empty = not (own.secrets or own.servers)
    say(printable("There are none. Add one: sfg secrets set NAME" if empty else f"In {file}"))


@app.command("set")
def set_secret(name: Name) -> None:
    """Set a secret. Its value is asked for, or read from stdin, and so is in no history."""
    from sfg.controller.engine import personal

    if not (name.isidentifier() and name.isascii()):
        raise SfgError("Give only the name, like API_KEY. The value is then asked for.")
    if sys.stdin.isatty():
        value = getpass.getpass(f"{name}: ")
    else:
        value = os.fsdecode(sys.stdin.buffer.read(_LONGEST_VALUE + 1))
    value = value.removeprefix("\ufeff").strip()
    if not value or len(value) > _LONGEST_VALUE or printable(value) != value.replace("\r\n", "\n"):
        raise SfgError(f"A value is UTF-8 text of 1 to {_LONGEST_VALUE:,} characters.")
    personal.put("secrets", name, value)
    say(f"Set {name}.")


@app.command("set-server")
def set_server(
    name: Name,
    definition: Annotated[str, Argument(help="As in .mcp.json. ${NAME} takes a secret of yours.")],
) -> None:
    """Define an MCP server. It wins over a project's server of the same name."""
    from sfg.catalog.document import parse
    from sfg.catalog.findings import Report
    from sfg.catalog.mcp import CODE, Server
    from sfg.catalog.model import bind
    from sfg.controller.engine import personal

    report = Report()
    node = parse("the definition", os.fsencode(definition), report, CODE)
    if node is None or bind(Server, node, report, CODE) is None:
        raise SfgError(" ".join(finding.message for finding in report.errors))
    personal.put("mcpServers", name, node.words())
    say(f"Set {one_line(name)}.")


@app.command()
def unset(name: Name) -> None:
    """Remove a secret or a server."""
    from sfg.controller.engine import personal

    own = personal.load()
    if name not in own.secrets and name not in own.servers:
        raise SfgError(f"There is no secret or server `{name}`.")
    personal.put("secrets" if name in own.secrets else "mcpServers", name, None)
    say(f"Removed {one_line(name)}.")
