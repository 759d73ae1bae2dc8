"""`sfg mcp`: who the client counts as, which projects it reaches, and by which transport."""

import signal
import sys
from pathlib import Path

from sfg.catalog.errors import SfgError
from sfg.controller.agents.settings import is_in_a_stage
from sfg.controller.cli.terminal import say, warn
from sfg.controller.engine.machine import personal
from sfg.controller.mcp_server.reach import Reach
from sfg.controller.service import watchers
from sfg.gitstore.repository import Repository

_TOKEN = "SFG_MCP_TOKEN"


def serve(address: str | None, *, operator: bool) -> None:
    if operator and is_in_a_stage():
        raise SfgError(
            "--operator is for a person, and this is a stage or an agent's shell. Leave it out."
        )
    place = None if address is None else _place(address)
    from sfg.controller.mcp_server import http, server  # The SDK takes a second to import.

    made = server.create(_reach(), "operator" if operator else "assistant")
    if place is None:
        if sys.stdin.isatty():
            warn("This waits for an MCP client. Add `sfg mcp` to your assistant's servers.")
        signal.signal(signal.SIGINT, signal.SIG_DFL)  # The thread that reads stdin cannot stop.
        server.over_stdio(made)
        return
    from sfg.controller.cli import listening

    host, port, token = place
    with listening.listen(host, port, "Try another port with --http.") as listener:
        say(f"The MCP server is at {listening.url(listener, host)}{http.PATH} until Ctrl-C.")
        listening.serve(http.application(made, host, token), listener, lifespan=True)


def _place(address: str) -> tuple[str, int, str]:
    """The host, the port and the token."""
    from sfg.controller.cli import listening
    from sfg.web.guard import is_loopback

    host, port = listening.address(address, "--http")
    if not is_loopback(host):
        raise SfgError(
            f"Others can reach {host}, and MCP is served on loopback only. Use --http {port}, "
            "and from another machine an SSH tunnel."
        )
    listening.check_token(_TOKEN, token := personal.variables().get(_TOKEN, "").strip())
    return host, port, token


def _reach() -> Reach:
    try:
        repo = Repository(Path.cwd())
    except SfgError as error:
        warn(f"{error} Only registered projects are served.")
        return Reach(None, watchers.is_served)
    return Reach(repo.checkout or repo.git_dir, watchers.is_served)
