"""The verbs of `sfg agents` that are about conversations."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from sfg.controller.cli.opening import open_fetched, open_store
from sfg.controller.cli.syntax import parameters as p
from sfg.controller.cli.syntax.agents import AgentId, coded_errors

app = typer.Typer()

Named = Annotated[list[str], Argument(help="A session's id.", metavar="[AGENT] SESSION")]
Gate = Annotated[
    str | None, Option(help="Only if it is this approval, as in call-1.", metavar="ID")
]
Note = Annotated[str | None, Option("--note", "-m", help="Why.", metavar="TEXT")]
Number = Annotated[int | None, Option(help="Which, if there are several.", metavar="N", min=1)]


@app.command()
def chat(
    agent: AgentId,
    message: Annotated[
        str | None,
        Option("--message", "-m", help="Say this, and exit. - reads it.", metavar="TEXT"),
    ] = None,
    session: Annotated[str | None, Option(help="Go on with that session.", metavar="ID")] = None,
    wait: Annotated[bool, Option("--wait", help="Stay while an approval is pending.")] = False,
    as_json: p.Json = False,
) -> None:
    """Talk to an agent. Without --message, each line that you type is one."""
    from sfg.controller.cli.verbs.agents import chat

    with coded_errors(as_json):
        chat.chat(open_fetched(), agent, message, session, wait=wait, as_json=as_json)


@app.command()
def sessions(
    agent: Annotated[str | None, Argument(help="Only this agent's.")] = None,
    status: Annotated[
        Literal["open", "running", "waiting", "interrupted"] | None, Option(help="Only these.")
    ] = None,
    as_json: p.Json = False,
) -> None:
    """List the conversations, and the approvals that they wait for."""
    from sfg.controller.cli.verbs.agents import transcripts

    with coded_errors(as_json):
        transcripts.listing(open_store(), agent, status, as_json=as_json)


@app.command("session")
def show_session(
    names: Named,
    last: Annotated[
        int | None, Option(help="Only so many turns.", metavar="N", min=1, max=10**9)
    ] = None,
    as_json: p.Json = False,
) -> None:
    """Print a conversation, with its tool calls and approvals."""
    from sfg.controller.cli.verbs.agents import transcripts

    with coded_errors(as_json):
        transcripts.show(open_store(), names, last, as_json=as_json)


@app.command()
def approve(names: Named, gate: Gate = None, note: Note = None, as_json: p.Json = False) -> None:
    """Allow the call that a session waits on. The turn goes on, here if nobody holds it."""
    from sfg.controller.cli.verbs.agents import chat

    with coded_errors(as_json):
        chat.decide(open_fetched(), names, "approve", gate, note, as_json=as_json)


@app.command()
def deny(names: Named, gate: Gate = None, note: Note = None, as_json: p.Json = False) -> None:
    """Refuse the call that a session waits on. The agent is told, with your note."""
    from sfg.controller.cli.verbs.agents import chat

    with coded_errors(as_json):
        chat.decide(open_fetched(), names, "reject", gate, note, as_json=as_json)


@app.command()
def stop(names: Named, as_json: p.Json = False) -> None:
    """Cancel a session's turn, and its sub-agents'. The session stays open."""
    from sfg.controller.cli.verbs.agents import chat

    with coded_errors(as_json):
        chat.stop(open_store(), names, as_json=as_json)


@app.command()
def resend(names: Named, turn: Number = None, as_json: p.Json = False) -> None:
    """Try once more to send a reply that has not reached its channel, or may not have."""
    from sfg.controller.cli.verbs.agents import chat

    with coded_errors(as_json):
        chat.settle(open_store(), names, "resend", turn, as_json=as_json)


@app.command()
def delivered(names: Named, turn: Number = None, as_json: p.Json = False) -> None:
    """Record that a reply has reached its channel after all. Nothing more of it is sent."""
    from sfg.controller.cli.verbs.agents import chat

    with coded_errors(as_json):
        chat.settle(open_store(), names, "delivered", turn, as_json=as_json)


@app.command()
def delete(
    names: Named,
    here: Annotated[bool, Option("--here", help="Only in this clone.")] = False,
    as_json: p.Json = False,
) -> None:
    """Delete a conversation for good, with its sub-agents' and its copy on the remote."""
    from sfg.controller.cli.verbs.agents import storage

    with coded_errors(as_json):
        storage.delete(open_store(), names, here=here, as_json=as_json)


@app.command()
def push(names: Named, as_json: p.Json = False) -> None:
    """Put a conversation on the remote, where whoever can clone can read it."""
    from sfg.controller.cli.verbs.agents import storage

    with coded_errors(as_json):
        storage.push(open_store(), names, as_json=as_json)


@app.command()
def fetch(as_json: p.Json = False) -> None:
    """Get the conversations that have been pushed to the remote."""
    from sfg.controller.cli.verbs.agents import storage

    with coded_errors(as_json):
        storage.fetch(open_store(), as_json=as_json)
