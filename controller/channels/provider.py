"""What sfg needs of a chat service, and the HTTP that they share."""

import math
from collections.abc import Mapping
from contextlib import suppress
from http import HTTPStatus
from typing import Any, ClassVar, NamedTuple

import httpx2

from sfg.catalog.connections import Connection, ConnectionsFile
from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.controller.agents import connections
from sfg.gitstore.redaction import Redactor
from sfg.reconcilers.turn.messages import NotSent

TIMEOUT_SECONDS = 30


class Heard(NamedTuple):
    """A person's message."""

    id: str
    thread: str
    """Each has a session."""
    sender: str
    text: str
    address: dict[str, str]
    minute: str
    """When it was sent, in any spelling. A backlog comes all at once, and is no flood."""


class Part(NamedTuple):
    text: str
    address: Mapping[str, str]
    key: str
    """The same for every try at this part."""
    attempt: int


class NotTextError(SfgError):
    pass


class Provider:
    name: ClassVar[str]
    limit: ClassVar[int]
    """Of one message, as `size` measures it."""

    def __init__(self, connection: Connection, file: ConnectionsFile) -> None:
        self.connection, self.settings = connection, connection.settings
        credential = file.credential_of(connection)
        self._references = (credential.secrets if credential else {}) | connection.secrets

    def secret(self, key: str) -> str:
        return connections.secret(self._references[key])

    def size(self, text: str) -> int:
        """In UTF-16 code units, which is never less than in characters."""
        return len(text.encode("utf-16-le")) // 2

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        return False

    def read(self, body: bytes) -> Heard | dict[str, str] | None:
        """A webhook's message, or the answer to a handshake, or None for what is ignored."""
        return None

    def prepare(self) -> None:
        """Raises if this process lacks what sending takes. Another may have it."""
        raise NotImplementedError

    def send(self, part: Part) -> NotSent | None:
        raise NotImplementedError

    def post(self, url: str, body: object, **headers: str) -> httpx2.Response | NotSent:
        """No error's own words are kept: they may quote the URL, and so a token."""
        try:
            return httpx2.post(url, json=body, headers=headers, timeout=TIMEOUT_SECONDS)
        except (httpx2.HTTPError, httpx2.InvalidURL) as error:
            return self.unanswered(error)

    def unanswered(self, error: BaseException | None) -> NotSent:
        # By name, since Photon's client raises the like-named errors of another library.
        kind = type(error).__name__
        if kind in ("ConnectError", "ConnectTimeout", "ProxyError"):
            return NotSent("transient", f"{self.name} could not be reached ({kind}).")
        return NotSent("unknown", f"{self.name} did not answer ({kind}).")

    def refusal(self, status: int, headers: Mapping[str, str], why: object) -> NotSent:
        problem = self.told(f"{self.name} answered {status}", why)
        if status == HTTPStatus.TOO_MANY_REQUESTS:
            return NotSent("transient", problem, seconds_in(headers.get("retry-after")))
        is_sure = HTTPStatus.MULTIPLE_CHOICES <= status < HTTPStatus.INTERNAL_SERVER_ERROR
        return NotSent("failed" if is_sure else "unknown", problem)

    def told(self, what: str, why: object) -> str:
        """With the provider's own words, less any secret that they quote."""
        known = []
        for key in self._references:
            with suppress(SfgError):
                known.append(self.secret(key))
        words = one_line(Redactor(known).text(str(why))).rstrip(".")
        return f"{what}: {words}." if why else f"{what}."


def fields_of(response: httpx2.Response) -> dict[str, Any]:
    with suppress(ValueError):
        if isinstance(fields := response.json(), dict):
            return fields
    return {}


def seconds_in(value: object) -> float:
    """These providers all give Retry-After in seconds."""
    with suppress(ValueError):
        if math.isfinite(seconds := float(str(value))):
            return seconds
    return 0
