"""The tools that read conversations, hold them, and decide their approvals."""

from typing import Any, Literal

from pydantic import Field

from sfg.catalog.agent_codes import AgentError, Code
from sfg.controller.agents import operating
from sfg.controller.agents.caller import Caller
from sfg.controller.agents.conversation import Conversation
from sfg.controller.operations import registry
from sfg.controller.operations.operation import operation
from sfg.controller.operations.proposals import author_of
from sfg.controller.tools.tool import Arguments
from sfg.gitstore.records import Origin
from sfg.gitstore.sessions import views as session_views
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import Session, agent_of

_DEEPEST = 5


def _origin(caller: Caller) -> Origin:
    author = caller.agent.id if caller.agent else str(author_of(caller))
    return Origin(route="cli", author=author)


class Listing(Arguments):
    agent_id: str | None = None
    status: Literal["open", "running", "waiting", "interrupted"] | None = None
    limit: int = Field(50, ge=1, le=200)


@operation(Listing)
def list_agent_sessions(caller: Caller, args: Listing) -> dict[str, Any]:
    """List conversations with agents, the latest first."""
    sessions = Sessions(caller.store)
    found = sessions.listed(args.agent_id).sessions
    every = (session_views.summary(session, sessions.is_held(session)) for session in found)
    return {"sessions": [s for s in every if args.status in (None, s["state"])][: args.limit]}


class Named(Arguments):
    session_id: str


class Reading(Named):
    last: int = Field(10, ge=1, le=100, description="How many turns, from the end.")


@operation(Reading)
def get_agent_session(caller: Caller, args: Reading) -> dict[str, Any]:
    """Read a conversation: its messages, replies, tool calls and any pending approval."""
    sessions = Sessions(caller.store)
    return sessions.detail(sessions.load(args.session_id), args.last)


class Chat(Arguments):
    agent_id: str
    message: str
    session_id: str | None = Field(None, description="To go on with a conversation.")


@operation(Chat)
def agent_chat(caller: Caller, args: Chat) -> dict[str, Any]:
    """Send an agent a message, and get its turn: the reply, or the approval that it waits for."""
    store, own, author = caller.store, caller.session, _origin(caller).author
    if own is not None and own.depth >= _DEEPEST:
        raise AgentError(Code.DELEGATE_DEPTH_EXCEEDED, "Agents may not call agents any deeper.")
    if args.session_id is None:
        source = "agent" if own else "mcp"
        held = Conversation.begin(
            store,
            registry,
            args.agent_id,
            source=source,
            author=author,
            parent=own,
            stop=caller.stop,
        )
    else:
        session = Sessions(store).load(args.session_id).state.session
        if agent_of(session.id) != args.agent_id or not _may_go_on(caller, session):
            raise AgentError(Code.SESSION_NOT_FOUND, "You have no such session with that agent.")
        held = Conversation.of(store, registry, session.id, stop=caller.stop)
    with held:
        held.author = author
        held.say(args.message)
    return Sessions(store).outcome(held.state)


def _may_go_on(caller: Caller, session: Session) -> bool:
    """A person's session holds what they approved, which is not for a model to use."""
    if caller.client == "assistant":
        return (session.source, session.author) == ("mcp", _origin(caller).author)
    return caller.session is None or session.parent == caller.session.id


@operation(Named)
def stop_agent_session(caller: Caller, args: Named) -> dict[str, Any]:
    """Cancel the turn that a conversation is in. The conversation stays open."""
    stopped = operating.stop(caller.store, args.session_id, _origin(caller))
    return Sessions(caller.store).outcome(stopped)


class Deciding(Named):
    gate_id: str | None = Field(None, description="Only if it is this approval, as in call-1.")
    note: str | None = None


def _decide(caller: Caller, args: Deciding, answer: str) -> dict[str, Any]:
    store, sessions, by = caller.store, Sessions(caller.store), _origin(caller)
    state = operating.decide(store, args.session_id, answer, by, gate=args.gate_id, note=args.note)
    root = sessions.outermost(state).session
    with Conversation.of(store, registry, root.id, stop=caller.stop) as held:
        held.go_on()
    return sessions.outcome(held.state)


@operation(Deciding)
def approve_agent_action(caller: Caller, args: Deciding) -> dict[str, Any]:
    """Allow the tool call that a conversation waits on. Its turn goes on."""
    return _decide(caller, args, "approve")


@operation(Deciding)
def deny_agent_action(caller: Caller, args: Deciding) -> dict[str, Any]:
    """Refuse the tool call that a conversation waits on. The agent is told, with the note."""
    return _decide(caller, args, "reject")
