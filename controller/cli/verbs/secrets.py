"""`sfg secrets`: the user's own secrets and MCP servers. No value is ever printed."""

import getpass
import os
import sys

from sfg.catalog.document import parse
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.mcp import CODE, Server
from sfg.catalog.model import bind
from sfg.catalog.text import one_line, printable
from sfg.controller.cli.terminal import say, say_json
from sfg.controller.engine.machine import personal

_MOST_BYTES = 64 * 1024


def list_names(*, as_json: bool) -> None:
    own, file = personal.load(), str(personal.path())
    if as_json:
        say_json({"file": file, "secrets": sorted(own.secrets), "servers": sorted(own.servers)})
        return
    say(*(f"secret  {name}" for name in sorted(own.secrets)))
    say(*(f"server  {one_line(name)}" for name in sorted(own.servers)))
    empty = not (own.secrets or own.servers)
    say(printable("There are none. Add one: sfg secrets set NAME" if empty else f"In {file}"))


def set_secret(name: str) -> None:
    if not (name.isidentifier() and name.isascii()):
        raise SfgError("Give only the name, like API_KEY. The value is then asked for.")
    if sys.stdin.isatty():
        given = os.fsencode(getpass.getpass(f"{name}: "))
    else:
        given = sys.stdin.buffer.read(_MOST_BYTES + 1)
    value = os.fsdecode(given).removeprefix("\ufeff").strip()
    if not value or len(given) > _MOST_BYTES or printable(value) != value.replace("\r\n", "\n"):
        raise SfgError(f"A value is UTF-8 text of 1 to {_MOST_BYTES:,} bytes.")
    personal.put("secrets", name, value)
    say(f"Set {name}.")


def set_server(name: str, definition: str) -> None:
    if not (name and name.isprintable()):
        raise SfgError("Give the server a name of letters, digits, - and _.")
    report = Report()
    node = parse("the definition", os.fsencode(definition), report, CODE)
    if node is None or bind(Server, node, report, CODE) is None:
        raise SfgError(" ".join(finding.message for finding in report.errors))
    personal.put("mcpServers", name, node.words())
    say(f"Set {one_line(name)}.")


def unset(name: str) -> None:
    own = personal.load()
    if name not in own.secrets and name not in own.servers:
        raise SfgError(f"There is no secret or server `{name}`.")
    personal.put("secrets" if name in own.secrets else "mcpServers", name, None)
    say(f"Removed {one_line(name)}.")
