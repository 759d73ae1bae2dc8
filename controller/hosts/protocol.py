"""The host protocol: all that a coding agent's adapter has to know of sfg.

An adapter opens an attempt, takes turns while it reports events, and closes. The rest is the same
for every host and is done around it: the tools, reminders, budgets, parking and the guards.
"""

from abc import ABC, abstractmethod
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar, Literal, NamedTuple

from msgspec import Struct

from sfg.catalog.hosts import Login, Profile
from sfg.catalog.providers import Api
from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts.host import AttemptError
from sfg.controller.tools.toolbox import Toolbox
from sfg.reconcilers.turn.recall import Line

__all__ = [
    "Attempt",
    "AttemptError",
    "Calling",
    "Endpoint",
    "Event",
    "Host",
    "Login",
    "Profile",
    "Reason",
    "Returned",
    "Said",
    "Used",
]

GO_ON = "The last request to the model failed. Go on from where you were."


class Endpoint(Struct, frozen=True, kw_only=True):
    """Where the stage's model is served. What is None is left to the host."""

    provider: str | None = None
    model: str | None = None
    api: Api | None = None
    base_url: str | None = None
    key: str | None = None
    """None means the host's own login, whose use is counted in tokens and not in dollars."""
    price: dict[str, float | None] | None = None
    socket: str | None = None
    """In a stage with no network: a Unix socket that leads to the server."""


class Said(NamedTuple):
    text: str


class Calling(NamedTuple):
    """The agent has begun to use one of its own tools. sfg's tools report themselves."""

    id: str
    name: str
    arguments: object


class Returned(NamedTuple):
    id: str
    text: str
    failed: bool = False


class Used(NamedTuple):
    """Tokens that have not been reported before. `input` includes the cached ones."""

    input: int
    output: int
    cache_read: int = 0
    cache_write: int = 0
    model: str | None = None
    usd: float | None = None
    """What the provider or the client says was charged. Never a login's notional price."""


Event = Said | Calling | Returned | Used


class Chat(NamedTuple):
    """For a conversational agent. It may have sfg's tools, and none of the host's own."""

    thinking: Literal["off", "low", "medium", "high"]
    past: Sequence[Line]
    """For the builtin host. Another is given it as text, with its first message."""
    stream: Callable[[str], None]
    """Takes the text as it comes. With none, it is only a sign of life."""


@dataclass(kw_only=True)
class Attempt:
    worktree: Path
    home: Path
    """For the client's settings and sessions. It has the login, and the session to resume."""
    instructions: str
    endpoint: Endpoint
    command: Sequence[str]
    """What starts the client."""
    env: Mapping[str, str]
    tools: Toolbox
    tool_server: Sequence[str]
    """The command of a stdio MCP server that has `tools`."""
    guard: Sequence[str]
    """A command that takes a tool call as JSON, and exits with 2 if it breaks `writes`."""
    session: str | None
    """The session to resume. The host sets it as soon as a new one has an id."""
    reply: dict[str, Any] | None
    """The answer to the question that the session ended on. The first message has it too."""
    report: Callable[[Event], None]
    checkpoint: Callable[[], Awaitable[None]]
    """For a host that makes the model calls itself: returns if the budget allows another."""
    chat: Chat | None = None


class Host(ABC):
    profile: ClassVar[Profile]
    """A plugin declares here what it can do."""
    session_files: ClassVar[str | None] = None
    """A glob for the JSON-lines files under `home` with which another machine can resume."""
    has_coding_tools: ClassVar[bool] = True
    """Without its own, it gets sfg's: `read`, `write`, `bash` and the rest."""
    uses_tool_server: ClassVar[bool] = True
    remembers_turns: ClassVar[bool] = True
    """If not, each message comes with the transcript so far."""

    def __init__(self, attempt: Attempt) -> None:
        self.attempt = attempt

    async def open(self) -> None:  # noqa: B027
        """Write the client's settings, and start it if it lives from turn to turn."""

    @abstractmethod
    async def turn(self, message: str) -> None:
        """Return on the client's final event, or raise `AttemptError`. It may be cancelled."""

    def catch_up(self) -> None:  # noqa: B027
        """Report what the client has written only to its files. Called often, and at the end."""

    async def close(self) -> None:  # noqa: B027
        """Let the client finish writing its session. Whatever still runs is ended anyway."""
