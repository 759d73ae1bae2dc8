"""What the turn reconciler is told, and what it asks for."""

from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from sfg.catalog.agent import Agent
from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.manifest import Budget
from sfg.gitstore.inbox_records import DecisionEntry
from sfg.gitstore.records import Lease, Origin, Usage
from sfg.gitstore.sessions.records import Call, Incoming, Score, SessionState, ToolStep

Standing = Literal["enabled", "disabled", "archived"]


@dataclass(frozen=True, kw_only=True)
class Scene:
    """The facts beyond the session's own records."""

    now: datetime
    agent: Agent
    """The revision that the session is pinned to."""
    standing: Standing = "enabled"
    """Of the agent as it is today."""
    lease: Lease | None = None
    """That of whoever asks, if they would work on the turn."""
    holder_alive: bool = False
    budget: Budget = field(default_factory=Budget)
    others_today: Usage = field(default_factory=Usage)


class Message(NamedTuple):
    text: str
    author: str | None = None
    base: str | None = None
    """The watched branch's tip, which an agent works on until it has changes of its own."""
    incoming: str | None = None
    """Its key, if it is the first in the session's queue."""


class Arrived(NamedTuple):
    incoming: Incoming
    is_new: bool = True


class Decided(NamedTuple):
    decision: DecisionEntry
    by: Origin


class Stopped(NamedTuple):
    by: Origin


class Blocked(NamedTuple):
    """A guardrail's pattern is in the text, or could not be ruled out in time."""

    pattern: str
    is_certain: bool = True


class CallAsked(NamedTuple):
    """The model is about to be called."""

    usd: float | None = None
    """A cap on this turn, besides the budgets."""


class Thought(NamedTuple):
    text: str
    usage: Usage
    started_at: datetime
    blocked: Blocked | None = None


class Wanted(NamedTuple):
    call: Call
    trespass: str | None = None
    """What the path guard has against it."""
    unfit: str | None = None
    """Why it could not be made even if it were allowed."""


class Returned(NamedTuple):
    text: str
    failed: bool = False
    refusal: Code | None = None
    code: str | None = None
    """The commit that has the turn's changes so far."""


class CalleeWaits(NamedTuple):
    waits: bool


class Replied(NamedTuple):
    text: str
    blocked: Blocked | None = None


class Faulted(NamedTuple):
    code: Code
    problem: str


class Left(NamedTuple):
    """The holder goes away."""


class Scored(NamedTuple):
    turn: int
    score: Score | None
    usage: Usage


class Published(NamedTuple):
    commit: str


class Sending(NamedTuple):
    """The next part of a reply is about to go, if it is due."""


class Sent(NamedTuple):
    characters: int


class NotSent(NamedTuple):
    fate: Literal["transient", "failed", "unknown"]
    """The first two are sure: the provider did not take it."""
    problem: str
    retry_after: float = 0


class Ordered(NamedTuple):
    """A person's word on a reply that has not been delivered."""

    what: Literal["resend", "delivered"]
    by: Origin


OfDelivery = Sending | Sent | NotSent | Ordered
FromHolder = CallAsked | Thought | Wanted | Returned | CalleeWaits | Replied | Faulted | Left
Event = Message | Arrived | Decided | Stopped | Scored | Published | FromHolder


class Decision(NamedTuple):
    state: SessionState
    notes: list[str]
    execute: ToolStep | None = None
    """The call to make, once the state is recorded. There is no other way to have one made."""
    refusal: AgentError | None = None
    """Why the event did not count. The state may have changed all the same."""
    durable: bool = False
    again: bool = False
    """The event has not been looked at. Record this, and bring it once more."""
