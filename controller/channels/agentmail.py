"""AgentMail: an inbox's stream and its list of messages in, and a reply to the sender out."""

import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from email.utils import parseaddr
from http import HTTPStatus
from typing import Any, TypeVar
from urllib.parse import quote

import httpx2
import msgspec
from msgspec import Struct, field

from sfg.catalog.errors import SfgError
from sfg.controller.channels.provider import TIMEOUT_SECONDS, Heard, Part, Provider, fields_of
from sfg.reconcilers.turn.messages import NotSent

_GARBLED = (msgspec.MsgspecError, UnicodeDecodeError, RecursionError)
_MOST_PAGES, _LARGEST_EVENT, _LONGEST_HTML = 200, 16 * 2**20, 500_000
_ROBOTS = re.compile(r"(no[-_.]?reply|do[-_.]?not[-_.]?reply|mailer-daemon|postmaster)\b")
_FOLLOWS_ON = re.compile(r"\s*(re|fwd?)\s*:", re.IGNORECASE)
T = TypeVar("T")


class Mail(Struct):
    """In a list, it has no body."""

    message_id: str
    thread_id: str
    sender: str = field(name="from")
    timestamp: str = ""
    labels: list[str] = []
    subject: str | None = None
    headers: dict[str, str] | None = None
    text: str | None = None
    html: str | None = None
    extracted_text: str | None = None
    extracted_html: str | None = None


class _Page(Struct):
    messages: list[Mail]
    next_page_token: str | None = None


class _Frame(Struct):
    type: str
    event_type: str | None = None
    message: Any = None


class BusyError(SfgError):
    def __init__(self, refusal: NotSent) -> None:
        super().__init__(refusal.problem)
        self.retry_after = refusal.retry_after


class AgentMail(Provider):
    name = "AgentMail"
    limit = 1_000_000  # One mail holds any reply.

    def _base(self, scheme: str, host: str, own: str | None) -> str:
        domain = "agentmail.eu" if self.settings.region == "eu" else "agentmail.to"
        return f"{(own or f'{scheme}://{host}.{domain}').rstrip('/')}/v0"

    def _url(self, *steps: str) -> str:
        path = ("inboxes", str(self.settings.inbox), "messages", *steps)
        quoted = (quote(step, safe="@") for step in path)
        return "/".join([self._base("https", "api", self.settings.api_url), *quoted])

    def prepare(self) -> None:
        self._bearer = {"Authorization": f"Bearer {self.secret('apiKey')}"}

    def send(self, part: Part) -> NotSent | None:
        # To the sender who was admitted, whatever Reply-To says. The mark keeps robots quiet.
        marks = {"Auto-Submitted": "auto-replied"}
        body = {"text": part.text, "to": [part.address["to"]], "headers": marks}
        headers = self._bearer | {"Idempotency-Key": part.key}
        response = self.post(self._url(part.address["message_id"], "reply"), body, **headers)
        if isinstance(response, NotSent):
            return response
        return None if response.is_success else self._refusal(response)

    def _refusal(self, response: httpx2.Response) -> NotSent:
        why = fields_of(response).get("message")
        return self.refusal(response.status_code, response.headers, why)

    def _get(self, url: str, kind: type[T], **query: str) -> T | None:
        try:
            response = httpx2.get(url, params=query, headers=self._bearer, timeout=TIMEOUT_SECONDS)
            if response.status_code == HTTPStatus.NOT_FOUND:
                return None
            if not response.is_success:
                raise BusyError(self._refusal(response))
            return msgspec.json.decode(response.content, type=kind)
        except (httpx2.HTTPError, *_GARBLED) as error:
            raise BusyError(self.unanswered(error)) from None

    def since(self, moment: datetime) -> Iterator[Mail]:
        """Oldest first. AgentMail leaves out spam, and mail that it could not authenticate."""
        query = {"after": f"{moment:%Y-%m-%dT%H:%M:%SZ}", "ascending": "true", "limit": "50"}
        for _ in range(_MOST_PAGES):
            if (page := self._get(self._url(), _Page, **query)) is None:
                raise SfgError(f"AgentMail has no inbox {self.settings.inbox} for this key.")
            yield from page.messages
            if not page.next_page_token:
                return
            query["page_token"] = page.next_page_token

    def stream(self, stop: threading.Event) -> Iterator[Mail | None]:
        """None once it has subscribed, and then each new mail, until it is stopped or fails."""
        from websockets.exceptions import WebSocketException
        from websockets.sync.client import connect

        url = self._base("wss", "ws", self.settings.stream_url)
        wanted = {"inbox_ids": [self.settings.inbox], "event_types": ["message.received"]}
        try:
            with connect(
                url, additional_headers=self._bearer, max_size=_LARGEST_EVENT, close_timeout=1
            ) as socket:
                socket.send(msgspec.json.encode({"type": "subscribe", **wanted}).decode())
                while not stop.is_set():
                    try:
                        frame = msgspec.json.decode(socket.recv(timeout=0.5), type=_Frame)
                    except TimeoutError:
                        continue
                    if frame.type == "error":
                        raise SfgError(self.told("AgentMail refused the stream", frame.message))
                    if frame.type == "subscribed":
                        yield None
                    elif frame.event_type == "message.received":
                        yield msgspec.convert(frame.message, Mail)
        except (WebSocketException, OSError, *_GARBLED) as error:
            raise SfgError(self.told("AgentMail's stream broke", error)) from None

    def heard(self, mail: Mail) -> Heard | None:
        """None for mail that no person wrote, or that has no text."""
        if not (self._is_automatic(mail) or mail.text or mail.html):
            mail = self._get(self._url(mail.message_id), Mail) or mail
        text, sender = mail.extracted_text or mail.text or "", parseaddr(mail.sender)[1]
        if not text and (page := mail.extracted_html or mail.html):
            from sfg.controller.sources.mail_message import as_markdown  # Slow to import.

            with suppress(RecursionError):
                text = as_markdown(page[:_LONGEST_HTML])
        if mail.subject and not _FOLLOWS_ON.match(mail.subject):
            text = f"Subject: {mail.subject}\n\n{text.strip()}"
        if self._is_automatic(mail) or not text.strip():
            return None
        address = {"message_id": mail.message_id, "to": sender}
        minute = mail.timestamp[:16]
        return Heard(mail.message_id, mail.thread_id, sender, text.strip(), address, minute)

    def _is_automatic(self, mail: Mail) -> bool:
        sender = parseaddr(mail.sender)[1].lower()
        headers = {
            name.lower(): text.strip().lower() for name, text in (mail.headers or {}).items()
        }
        return bool(
            sender in ("", str(self.settings.inbox).lower())
            or _ROBOTS.match(sender)
            or {"sent", "spam", "blocked", "unauthenticated"} & {*mail.labels}
            or headers.get("auto-submitted", "no") != "no"
            or headers.get("precedence") in ("bulk", "list", "junk", "auto_reply")
            or headers.keys() & {"list-id", "list-unsubscribe", "x-autoreply", "x-autorespond"}
        )
