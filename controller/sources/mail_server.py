"""One read-only IMAP connection to one mailbox."""

import contextlib
import ipaddress
import selectors
import socket
import ssl
import threading
import time
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any, NamedTuple

from imapclient import IMAPClient  # type: ignore[import-untyped]
from imapclient.exceptions import LoginError  # type: ignore[import-untyped]

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.catalog.trigger_mail import MailConfig
from sfg.controller.engine.machine import personal
from sfg.controller.sources import mail_message
from sfg.controller.sources.feed import Event
from sfg.gitstore.redaction import Redactor
from sfg.reconcilers.mailbox import Sighting

LARGEST_MESSAGE = 2 * 1024 * 1024
"""In bytes. Text comes before attachments, so no more is fetched."""
_TIMEOUT_SECONDS = 30
# Servers allow 29 minutes, but routers forget a quiet connection much sooner.
_IDLE_SECONDS = 120
_POLL_SECONDS = 30
_TICK_SECONDS = 0.25
_SURVEYED_AT_ONCE = 200
_LOGOUT_SECONDS = 2


class Contents(NamedTuple):
    validity: int
    last: list[int]
    """The UIDs of the last few messages."""


class Connection:
    """After any failure it is closed, and `look` opens it again."""

    def __init__(self, config: MailConfig) -> None:
        self.config = config
        self._client: Any = None
        self._password = ""

    @contextlib.contextmanager
    def _explaining(self) -> Iterator[None]:
        """What imapclient raises for an answer that it cannot parse is of many kinds."""
        try:
            yield
        except Exception as error:
            self.close()
            raise SfgError(Redactor([self._password]).text(self._explained(error))) from None

    def _explained(self, error: Exception) -> str:
        config, said = self.config, one_line(str(error)).rstrip(".")
        where = f"{config.host}:{config.port}"
        if isinstance(error, SfgError):
            return str(error)
        if isinstance(error, ssl.SSLCertVerificationError):
            return (
                f"The certificate of {where} is not trusted: {error.verify_message.rstrip('.')}. "
                "Check `host`, or name a private CA with `ca_file`."
            )
        if isinstance(error, LoginError):
            return f"{where} refused {config.user}: {said}. Check `user` and {config.secretRef}."
        hint = " Check `host`, `port` and `tls`." * isinstance(error, OSError)
        return f"{config.mailbox} at {where} cannot be read: {said}.{hint}"

    def _open(self) -> None:
        config, context = self.config, _trust(self.config)
        self._password = password = personal.variables().get(config.secretRef, "")
        if not password:
            name = config.secretRef
            raise SfgError(f"The secret {name} is not set. `sfg secrets set {name}` sets it.")
        self._client = client = IMAPClient(
            config.host,
            config.port,
            ssl=config.has_implicit_tls,
            ssl_context=context,
            timeout=_TIMEOUT_SECONDS,
        )
        client.normalise_times = False
        if not config.has_implicit_tls:
            if client.has_capability("STARTTLS"):
                client.starttls(context)
            elif config.tls or not _is_loopback(client.socket()):
                raise SfgError(
                    f"{config.host}:{config.port} offers no STARTTLS, so the password was not "
                    "sent. Use the server's TLS port, usually 993."
                )
        # LOGIN cannot carry anything else.
        is_plain = (both := config.user + password).isascii() and both.isprintable()
        (client.login if is_plain else client.plain_login)(config.user, password)

    def look(self, few: int) -> Contents:
        with self._explaining():
            if self._client is None:
                self._open()
            found = self._client.select_folder(self.config.mailbox, readonly=True)
            count = found[b"EXISTS"]
            last = self._client.search([f"{max(count - few + 1, 1)}:*"]) if count else []
            return Contents(found[b"UIDVALIDITY"], sorted(last))

    def after(self, uid: int) -> list[int]:
        with self._explaining():
            # `*` is the last message, even if that is before the range's start.
            return sorted(n for n in self._client.search(["UID", f"{uid + 1}:*"]) if n > uid)

    def since(self, seconds: int) -> list[int]:
        """And some before: a server goes by whole days, in a zone of its own."""
        day = datetime.fromtimestamp(seconds, UTC).date() - timedelta(days=1)
        with self._explaining():
            return sorted(self._client.search(["SINCE", day] if day.year >= 1970 else ["ALL"]))

    def survey(self, uids: Sequence[int]) -> list[Sighting]:
        part = f"BODY.PEEK[HEADER.FIELDS ({' '.join(mail_message.MARKED_BY)})]<0.65536>"
        return [
            _sighting(uid, fetched)
            for start in range(0, len(uids), _SURVEYED_AT_ONCE)
            for uid, fetched in self._fetch(uids[start : start + _SURVEYED_AT_ONCE], part)
        ]

    def message(self, uid: int) -> tuple[Sighting, Event] | None:
        """None if it has been deleted since."""
        for _, fetched in self._fetch([uid], f"BODY.PEEK[]<0.{LARGEST_MESSAGE}>"):
            content, arrived = _content(fetched), _arrival(fetched)
            event = mail_message.event_of(content, arrived, is_cut=len(content) >= LARGEST_MESSAGE)
            return _sighting(uid, fetched), event
        return None

    def _fetch(self, uids: Sequence[int], part: str) -> list[tuple[int, dict[bytes, Any]]]:
        with self._explaining():
            return sorted(self._client.fetch(uids, ["INTERNALDATE", part]).items())

    def wait(self, uid: int, stop: threading.Event) -> None:
        """Until there may be a message after that one."""
        with self._explaining():
            client = self._client
            client.noop()
            if self.after(uid):  # A server does not tell again of what came before IDLE.
                return
            if not client.has_capability("IDLE"):
                stop.wait(_POLL_SECONDS)
                return
            client.idle()
            # Not `idle_check`, to which a closed connection looks like a quiet one.
            with selectors.DefaultSelector() as selector:
                selector.register(client.socket(), selectors.EVENT_READ)
                until = time.monotonic() + _IDLE_SECONDS
                while not (selector.select(_TICK_SECONDS) or stop.is_set()):
                    if time.monotonic() >= until:
                        break
            client.idle_done()

    def interrupt(self) -> None:
        """From another thread: what is under way fails at once."""
        if (client := self._client) is not None:
            with contextlib.suppress(OSError):
                client.socket().shutdown(socket.SHUT_RDWR)

    def close(self) -> None:
        client, self._client = self._client, None
        if client is not None:
            with contextlib.suppress(Exception):
                client.socket().settimeout(_LOGOUT_SECONDS)
                client.logout()
            with contextlib.suppress(OSError):
                client.shutdown()


def _trust(config: MailConfig) -> ssl.SSLContext:
    try:
        file = Path(config.ca_file).expanduser() if config.ca_file else None
        return ssl.create_default_context(cafile=file)
    except OSError as error:
        raise SfgError(f"`ca_file` {config.ca_file} is no readable PEM file: {error}.") from None


def _is_loopback(connected: socket.socket) -> bool:
    return ipaddress.ip_address(connected.getpeername()[0]).is_loopback


def _content(fetched: dict[bytes, Any]) -> bytes:
    """Servers differ in how they spell the part's name back."""
    return next((part or b"" for name, part in fetched.items() if name.startswith(b"BODY[")), b"")


def _arrival(fetched: dict[bytes, Any]) -> datetime:
    return fetched.get(b"INTERNALDATE") or datetime.now(UTC)


def _sighting(uid: int, fetched: dict[bytes, Any]) -> Sighting:
    arrived = int(_arrival(fetched).timestamp())
    return Sighting(uid, arrived, mail_message.mark_of(_content(fetched)))
