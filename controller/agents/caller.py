"""How a session reaches sfg's own tools, which are built on sessions and so cannot be imported."""

import threading
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from sfg.catalog.agent import Agent
from sfg.controller.tools.toolbox import Offer
from sfg.gitstore.sessions.records import Session
from sfg.gitstore.store import Store

Role = Literal["assistant", "operator"]


@dataclass(frozen=True)
class Caller:
    """Who calls one of sfg's own tools: an agent in a session, an MCP client, or else a person."""

    store: Store
    """For this thread alone."""
    agent: Agent | None = None
    session: Session | None = None
    stop: threading.Event = field(default_factory=threading.Event)
    """Set when nobody waits for the result any longer."""
    client: Role | None = None
    """Of `sfg mcp`. An operator counts as a person, and an assistant does not."""
    is_watched: Callable[[], bool] = lambda: False
    """Whether a `watch` is known to run here. It then takes the caller's runs."""


class Registry(Protocol):
    def offers(self, names: Iterable[str]) -> list[Offer]: ...

    def call(self, name: str, arguments: dict[str, Any], caller: Caller) -> Any:
        """A JSON value. Raises `SfgError`, and `AgentError` where there is a code for it."""
