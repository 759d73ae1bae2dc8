"""What the controller and an agent's worker say to each other: one JSON value to a line."""

import os
from typing import Any, BinaryIO

from msgspec import Struct

from sfg.controller.hosts.protocol import Endpoint
from sfg.gitstore.records import Exchange, Question, Usage

ALLOWED, REFUSED = b"go", b"wait"
"""The controller's replies to `MayCall`."""


class Briefing(Struct, frozen=True, kw_only=True):
    """The first line of the worker's stdin. It holds keys, so it is in no file or variable."""

    host: str
    adapter: str
    """Its class, as `module:name`."""
    python_path: list[str]
    """Where the controller found that."""
    command: list[str]
    env: dict[str, str]
    """For the client, over the stage's own."""
    endpoint: Endpoint
    servers: dict[str, dict[str, Any]]
    stage: dict[str, Any]
    instructions: str
    task: str
    continuation: str | None
    """What takes the place of `task` when the agent goes on from where it stopped."""
    reply: dict[str, Any] | None
    exchanges: tuple[Exchange, ...]
    conflicts: tuple[str, ...]
    run_folder: str
    artifact_prefix: str
    home: str
    library: str
    """A folder that the stage may read: its skill's files, and images from MCP servers."""
    conversation_file: str
    silence_seconds: float


class MayCall(Struct, frozen=True, tag=True):
    pass


class Called(Struct, frozen=True, tag=True):
    usage: Usage


class Emitted(Struct, frozen=True, tag=True):
    fields: dict[str, Any]


class GaveUp(Struct, frozen=True, tag=True):
    reason: str
    message: str
    retry_after: float | None = None


class Waits(Struct, frozen=True, tag=True):
    """For the answer to the question, or else for more budget."""

    question: Question | None = None


LastWord = Emitted | GaveUp | Waits
Message = MayCall | Called | LastWord


def take_pipes() -> tuple[BinaryIO, BinaryIO]:
    """A worker's stdin and stdout, where no library's print and no child can get at them."""
    pipes = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    return pipes
