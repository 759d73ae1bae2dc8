"""`sfg tools`: its verbs and their options."""

import sys
from typing import Annotated

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli.opening import open_store
from sfg.controller.cli.syntax import parameters as p
from sfg.controller.cli.terminal import paint, say, say_json, table

app = typer.Typer(help="List or call sfg's own tools.", no_args_is_help=True)


@app.command("list")
def list_tools(as_json: p.Json = False) -> None:
    """List the tools that an agent can be granted, with their groups and risks."""
    from sfg.catalog.grants import OPERATIONS
    from sfg.controller.operations import registry

    offers = registry.offers(name for name in OPERATIONS if name in registry.implemented())
    tools = [(OPERATIONS[offer.name], offer) for offer in offers]
    if as_json:
        rows = [
            tool._asdict()
            | {"operator_only": tool.is_for_operators, "description": offer.description}
            | {"arguments": offer.schema}
            for tool, offer in tools
        ]
        say_json({"tools": rows})
    else:
        titles = [*(paint(title, "bold") for title in ("TOOL", "GROUP", "RISK")), "DESCRIPTION"]
        say(*table([titles, *([*tool, offer.description] for tool, offer in tools)]))


@app.command()
def call(
    name: Annotated[str, Argument(help="As `sfg tools list` prints it.")],
    arguments: Annotated[
        str, Argument(help="A JSON object. - reads it from stdin.", metavar="[JSON]")
    ] = "{}",
    as_json: Annotated[bool, Option("--json", hidden=True)] = True,
) -> None:
    """Call a tool under your own name, and print its result as JSON."""
    import json
    import os

    from sfg.controller.agents.caller import Caller
    from sfg.controller.operations import registry

    example = """They are one JSON object, as in '{"runId": "fix-login"}'."""
    try:
        given = json.loads(sys.stdin.buffer.read() if arguments == "-" else os.fsencode(arguments))
    except (ValueError, RecursionError) as error:
        raise SfgError(f"The arguments cannot be read ({error}). {example}") from None
    if not isinstance(given, dict):
        raise SfgError(f"The arguments have no names. {example}")
    say_json(registry.call(name, given, Caller(open_store())))
