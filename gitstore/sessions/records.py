"""What is written down of an agent's conversation. Plain values, as in `records`."""

import hashlib
from datetime import datetime
from typing import Any, Literal

import msgspec
from msgspec import Struct, field

from sfg.gitstore.records import FORMAT, Gate, Lease, Origin, Usage

Capture = Literal["off", "metadata", "full"]
TurnStatus = Literal["running", "waiting", "delivering", "succeeded", "failed", "cancelled"]
"""`delivering`: the agent's work has ended, and its reply has yet to reach the channel."""
CallOutcome = Literal[
    "ran", "refused", "denied", "skipped", "aborted", "mocked", "stubbed", "would_ask_first"
]
"""The last three come only in an eval."""


class Call(Struct, frozen=True, kw_only=True):
    name: str
    """As the model wrote it."""
    grant: str
    """Such as `edit`, `pager.page`, `sfg.get_run` or `agent:helper`."""
    arguments: dict[str, Any]

    @property
    def digest(self) -> str:
        """An approval counts for this tool with these arguments, and for no other."""
        exact = msgspec.json.encode([self.grant, self.arguments], order="sorted")
        return hashlib.sha256(exact).hexdigest()[:40]


class ModelStep(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="model"):
    started_at: datetime
    ended_at: datetime
    text: str = ""
    usage: Usage = field(default_factory=Usage)


class ToolStep(Struct, frozen=True, kw_only=True, omit_defaults=True, tag="tool"):
    call: Call
    state: Literal["asking", "cleared", "running", "done"]
    """`running` is written before the call is made, so that none is made twice."""
    started_at: datetime
    ended_at: datetime | None = None
    outcome: CallOutcome | None = None
    code: str | None = None
    """Why it was refused."""
    result: str = ""
    """What the model is told."""
    failed: bool = False
    gate: Gate | None = None
    """Its approval. The gate's `subject` is the call's digest."""
    child: str | None = None
    """The sub-agent's session."""


Step = ModelStep | ToolStep


class Score(Struct, frozen=True, kw_only=True):
    value: float
    started_at: datetime
    ended_at: datetime


class Incoming(Struct, frozen=True, kw_only=True):
    """A message from a channel. It is stored before it is acknowledged."""

    key: str
    """A digest of what the provider knows it by. A second with this key is the same message."""
    sender: str
    text: str
    address: dict[str, str]
    """Where its reply goes, in the provider's terms."""


class Delivery(Struct, frozen=True, kw_only=True, omit_defaults=True):
    state: Literal["pending", "sending", "delivered", "failed", "unknown"]
    """`sending` is written before each part goes, so that none goes twice."""
    notice: str | None = None
    """What is sent for a turn that has no reply."""
    sent: int = 0
    """How many of the text's characters have arrived."""
    tries: int = 0
    setbacks: int = 0
    """How many retries the present part has used up."""
    due_at: datetime | None = None
    problem: str | None = None
    lease: Lease | None = None
    """The process that is sending."""
    ordered_by: Origin | None = None
    """Who last had it sent again, or said that it had arrived."""


class Bookmark(Struct, frozen=True, kw_only=True):
    """How far a channel's inbox has been read. It has no text, and outlasts deleted sessions."""

    at: datetime
    seen: dict[str, datetime] = {}
    """The keys of the latest messages."""


class Turn(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One message, and all that the agent did about it."""

    number: int
    state: TurnStatus
    message: str
    author: str | None = None
    started_at: datetime
    ended_at: datetime | None = None
    reply: str | None = None
    code: str | None = None
    problem: str | None = None
    """The code, in words."""
    expires_at: datetime | None = None
    """When the approval that it waits for times out."""
    stopped_by: Origin | None = None
    guarded: bool = False
    """Whether what the model said was searched for guardrail patterns."""
    blocked_by: str | None = None
    """The pattern that was found."""
    groundedness: Score | None = None
    usage: Usage = field(default_factory=Usage)
    base: str | None = None
    """The code commit that it began on."""
    incoming: str | None = None
    """The key of the channel's message that it answers."""
    is_repeat: bool = False
    """The turn before had that message too, and was cut off."""
    delivery: Delivery | None = None
    steps: tuple[Step, ...] = ()
    """Each is stored in a file of its own."""

    @property
    def ended(self) -> bool:
        return self.state not in ("running", "waiting")

    @property
    def has_replied(self) -> bool:
        return self.state in ("delivering", "succeeded")

    @property
    def unsent(self) -> str:
        """What the channel has yet to get."""
        text = self.reply or (self.delivery and self.delivery.notice) or ""
        return text[self.delivery.sent :] if self.delivery else ""

    @property
    def calls(self) -> list[ToolStep]:
        return [step for step in self.steps if isinstance(step, ToolStep)]

    @property
    def open_call(self) -> ToolStep | None:
        """Calls are taken singly, so there is one at most."""
        return next((step for step in reversed(self.calls) if step.state != "done"), None)

    @property
    def open_gate(self) -> Gate | None:
        step = self.open_call
        return step.gate if step and step.gate and step.gate.state == "open" else None


class Mock(Struct, frozen=True, kw_only=True, omit_defaults=True):
    text: str
    failed: bool = False


class Trial(Struct, frozen=True, kw_only=True):
    """The rules of an eval's session, which never asks a person."""

    tools: Literal["read_only", "mocked", "real"] = "read_only"
    approvals: Literal["record_only", "deny", "auto_approve_read"] = "record_only"
    read_only_tools: tuple[str, ...] = ()
    mocks: dict[str, Mock] = {}
    """By grant."""


class Session(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    """The agent's id, `-`, and a name."""
    agent: str
    revision: int
    """0 for an agent that comes with sfg."""
    revision_commit: str | None
    catalog_commit: str
    """Where its manifest, skills and MCP servers are read."""
    source: str
    """`cli`, `mcp`, `web`, `schedule`, `agent`, `eval` or a channel's provider."""
    author: str | None = None
    title: str = ""
    state: Literal["open", "running", "waiting"] = "open"
    backend: str = "builtin"
    model: str | None = None
    capture: Capture = "metadata"
    parent: str | None = None
    """The session whose agent called this one."""
    depth: int = 0
    trial: Trial | None = None
    turns: int = 0
    gates: int = 0
    usage: Usage = field(default_factory=Usage)
    by_hour: dict[str, Usage] = {}
    """The last 24 hours' spending, by the UTC hour as in `2026-01-31T09`."""
    approved: tuple[str, ...] = ()
    """The digests of the calls that are not asked about again."""
    code: str | None = None
    """The commit with its changes, once it has made some."""
    published: str | None = None
    """Where sfg last put its branch."""
    lease: Lease | None = None
    """The process that works on its turn. Anyone may record a decision or a stop."""
    connection: str | None = None
    queue: tuple[str, ...] = ()
    """The keys of the channel's messages that have yet to have their turns."""
    owed: tuple[int, ...] = ()
    """The turns whose replies have not reached the channel."""
    created_at: datetime
    updated_at: datetime

    @property
    def branch(self) -> str:
        return f"sfg/{self.id}"

    @property
    def proposal_branch(self) -> str:
        return f"sfg/{self.id}-proposal"


class SessionState(Struct, frozen=True):
    """All that a decision needs. Earlier turns are not among it, however many there are."""

    session: Session
    turn: Turn | None = None
    """The last."""


def agent_of(session_id: str) -> str:
    return session_id.partition("-")[0]
