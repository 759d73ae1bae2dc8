"""`sfg tools list` and `call`."""

import json
import os
import sys

from sfg.catalog.errors import SfgError
from sfg.catalog.grants import OPERATIONS
from sfg.controller.agents.caller import Caller
from sfg.controller.cli.opening import open_store
from sfg.controller.cli.terminal import paint, say, say_json, table
from sfg.controller.operations import registry


def list_tools(*, as_json: bool) -> None:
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


def call(name: str, arguments: str) -> None:
    example = """They are one JSON object, as in '{"runId": "fix-login"}'."""
    try:
        given = json.loads(sys.stdin.buffer.read() if arguments == "-" else os.fsencode(arguments))
    except (ValueError, RecursionError) as error:
        raise SfgError(f"The arguments cannot be read ({error}). {example}") from None
    if not isinstance(given, dict):
        raise SfgError(f"The arguments have no names. {example}")
    say_json(registry.call(name, given, Caller(open_store())))
