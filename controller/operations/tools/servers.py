"""The tools about a project's MCP servers. None shows a server's arguments, headers or secrets."""

import json
import os
import sys
from typing import Any

from pydantic import Field

from sfg.catalog import mcp
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.findings import Report
from sfg.catalog.text import listing, one_line, suggestion
from sfg.controller.agents import settings
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.attempts.environment import base_environment, known_secrets
from sfg.controller.engine.attempts.host import deadline_in
from sfg.controller.engine.attempts.output import Excerpt
from sfg.controller.engine.attempts.processes import TAG, DeadlineError, Process, StoppedError
from sfg.controller.engine.machine import personal
from sfg.controller.operations.operation import operation
from sfg.controller.operations.proposals import catalog_at
from sfg.controller.tools.tool import Arguments
from sfg.gitstore.objects import SFG

# In a process of its own, since a server inherits its client's environment.
_PROBE = (sys.executable, "-P", "-m", "sfg.controller.tools.probe")
_PROBE_MS = 60_000


class OfServer(Arguments):
    name: str = Field(description="As list_project_mcp gives it.")


@operation()
def list_project_mcp(caller: Caller, _: Arguments) -> dict[str, Any]:
    """List the MCP servers that a stage or an agent can name. None is started."""
    tree, own = catalog_at(caller, caller.store.watched_tip()).tree, personal.load().servers
    mcp.declared_in(tree, report := Report())
    rows = []
    for name in dict.fromkeys(mcp.server_names(tree, personal.THIS_MACHINE)):
        try:
            server = own.get(name) or mcp.project_server(tree, name)
            transport = "stdio" if server.command else "sse" if server.speaks_sse else "http"
        except SfgError:
            transport = "invalid"
        rows.append(
            {"name": name, "from": "user" if name in own else mcp.PATH, "transport": transport}
        )
    return {"servers": rows, "errors": [str(finding) for finding in report.errors]}


@operation(OfServer)
def probe_project_mcp(caller: Caller, args: OfServer) -> dict[str, Any]:
    """Start one of the MCP servers or connect to it, list its tools, and stop. None is called."""
    repo, catalog = caller.store.repo, catalog_at(caller, caller.store.watched_tip())
    if args.name not in (known := mcp.server_names(catalog.tree, personal.THIS_MACHINE)):
        hint = suggestion(args.name, known) or (f" Known: {listing(known)}." if known else "")
        raise NotFoundError(f"There is no MCP server `{one_line(args.name)}`.{hint}")
    own, env = personal.load(), base_environment(SFG)
    secrets = settings.for_servers() | own.secrets
    try:
        written = own.servers.get(args.name) or mcp.project_server(catalog.tree, args.name)
        server = written.filled(env | secrets)
    except KeyError as unset:
        raise SfgError(f"{args.name} needs a secret: sfg secrets set {unset.args[0]}") from None
    if server.command and catalog.manifest.sandbox == "required":
        raise SfgError("The manifest has `sandbox: required`, and a probe runs outside it.")

    output, answer = Excerpt(0, 1024), bytearray()
    env[TAG] = f"probe/{os.urandom(8).hex()}"
    process = Process(_PROBE, repo.needs_checkout(), env, converse=True)
    process.send(json.dumps({args.name: server.written()}).encode())
    try:
        process.wait(output.write, deadline_in(_PROBE_MS), caller.stop, answer.extend)
    except (DeadlineError, StoppedError):
        answer.clear()
    found = json.loads(answer) if answer else {"error": "The probe was cut short."}
    if "error" in found:
        found["output"] = output.content().decode(errors="replace")
    redactor = known_secrets(repo, catalog.manifest).plus(secrets.values())
    result: dict[str, Any] = redactor.value({"name": args.name, "ok": "tools" in found} | found)
    return result
