"""What a conversation and its worker say to each other: one JSON value to a line."""

from typing import Any, Literal

from msgspec import Struct

from sfg.controller.hosts.protocol import Endpoint
from sfg.controller.tools.toolbox import Offer
from sfg.gitstore.records import Usage
from sfg.gitstore.sessions.records import Call
from sfg.reconcilers.turn.recall import Line


class Attached(Struct, frozen=True, kw_only=True):
    """An MCP server."""

    config: dict[str, Any]
    granted: tuple[str, ...]
    known: list[Offer] | None
    """Its tools as they were last listed. With these, it starts only when one is called."""


class Briefing(Struct, frozen=True, kw_only=True):
    """The first line of the worker's stdin. It holds keys, so it is in no file or variable."""

    host: str
    command: list[str]
    env: dict[str, str]
    endpoint: Endpoint
    thinking: Literal["off", "low", "medium", "high"]
    instructions: str
    stage: dict[str, Any]
    builtin: tuple[str, ...]
    servers: dict[str, Attached]
    others: dict[str, Offer]
    """By grant: the tools that the controller runs."""
    run_folder: str
    home: str
    library: str


class Converse(Struct, frozen=True, tag=True):
    message: str | None
    """None goes on with the turn that `past` ends in."""
    past: list[Line] | None
    """None keeps what the host has."""


class Judge(Struct, frozen=True, tag=True):
    """One question, with no tools and no past."""

    instructions: str
    text: str


class Run(Struct, frozen=True, tag=True):
    call: Call


class Told(Struct, frozen=True, tag=True):
    """The reply to `Wants`, and with no text to `MayCall`."""

    text: str = ""
    failed: bool = False


class Close(Struct, frozen=True, tag=True):
    """Ended by a signal, a client could take its lost tools for a result, and call its model."""


Order = Converse | Judge | Run | Told | Close


class MayCall(Struct, frozen=True, tag=True):
    pass


class Delta(Struct, frozen=True, tag=True):
    text: str


class Thought(Struct, frozen=True, tag=True):
    text: str
    usage: Usage


class Wants(Struct, frozen=True, tag=True):
    call: Call
    unfit: str | None = None
    """Why it cannot be made, whatever the gate says."""


class Pauses(Struct, frozen=True, tag=True):
    """For a provider that is busy, which is not the model's silence."""


class Ran(Struct, frozen=True, tag=True):
    text: str
    failed: bool


class Listed(Struct, frozen=True, tag=True):
    server: str
    offers: list[Offer]


class Done(Struct, frozen=True, tag=True):
    reply: str


class GaveUp(Struct, frozen=True, tag=True):
    reason: str
    message: str


Report = MayCall | Delta | Thought | Wants | Pauses | Ran | Listed | Done | GaveUp
