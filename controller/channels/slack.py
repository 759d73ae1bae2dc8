"""Slack: the Events API in, and `chat.postMessage` out, in the message's thread."""

import hmac
import html
import re
import time
from collections.abc import Mapping

import msgspec
from msgspec import Struct

from sfg.controller.channels.provider import Heard, NotTextError, Part, Provider, fields_of
from sfg.reconcilers.turn.messages import NotSent

_SKEW_SECONDS = 300
_BY_PEOPLE = (None, "thread_broadcast", "file_share", "me_message")


class _Kind(Struct):
    type: str
    subtype: str | None = None
    bot_id: str | None = None


class _Message(Struct):
    user: str
    channel: str
    ts: str
    text: str = ""
    thread_ts: str | None = None


class _Envelope(Struct):
    type: str
    challenge: str = ""
    team_id: str | None = None
    event_time: int = 0
    event: msgspec.Raw = msgspec.Raw(b"null")


class Slack(Provider):
    name = "Slack"
    limit = 4_000  # What Slack asks for. It breaks up longer ones itself, and cuts at 40,000.

    def size(self, text: str) -> int:
        return super().size(_escaped(text))

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        secret, stamp = self.secret("inboundSecret"), headers.get("x-slack-request-timestamp", "")
        if not re.fullmatch("[0-9]{1,12}", stamp) or abs(time.time() - int(stamp)) > _SKEW_SECONDS:
            return False
        digest = hmac.digest(secret.encode(), f"v0:{stamp}:".encode() + body, "sha256")
        given = headers.get("x-slack-signature", "")
        return hmac.compare_digest(f"v0={digest.hex()}".encode(), given.encode())

    def read(self, body: bytes) -> Heard | dict[str, str] | None:
        envelope = msgspec.json.decode(body, type=_Envelope)
        if envelope.type == "url_verification":
            return {"challenge": envelope.challenge}
        if envelope.type != "event_callback" or self.settings.team not in (None, envelope.team_id):
            return None
        kind = msgspec.json.decode(envelope.event, type=_Kind)
        if kind.type not in ("message", "app_mention") or kind.subtype not in _BY_PEOPLE:
            return None
        if kind.bot_id:
            return None
        said = msgspec.json.decode(envelope.event, type=_Message)
        if not said.text.strip():
            raise NotTextError
        thread = said.thread_ts or said.ts
        return Heard(
            # A mention comes twice, as `message` and `app_mention`, with one `ts`.
            id=f"{said.channel} {said.ts}",
            thread=f"{said.channel} {thread}",
            sender=said.user,
            text=re.sub("&(amp|lt|gt);", lambda entity: html.unescape(entity[0]), said.text),
            address={"channel": said.channel, "thread_ts": thread},
            minute=str(envelope.event_time // 60),
        )

    def prepare(self) -> None:
        self._token = self.secret("botToken")

    def send(self, part: Part) -> NotSent | None:
        url = f"{(self.settings.api_url or 'https://slack.com/api').rstrip('/')}/chat.postMessage"
        # A preview would have Slack fetch whatever address the model made up.
        plain = {"parse": "none", "link_names": False, "unfurl_links": False, "unfurl_media": False}
        body = {**part.address, "text": _escaped(part.text), **plain}
        response = self.post(url, body, Authorization=f"Bearer {self._token}")
        if isinstance(response, NotSent):
            return response
        fields = fields_of(response)
        if response.is_success and fields.get("ok") is True:
            return None
        error = fields.get("error")
        refusal = self.refusal(response.status_code, response.headers, error)
        # Slack says that with these two, some of the work may have been done.
        if not response.is_success or error in (None, "internal_error", "fatal_error"):
            return refusal
        is_passing = error in ("ratelimited", "rate_limited", "service_unavailable")
        return NotSent("transient" if is_passing else "failed", self.told("Slack refused", error))


def _escaped(text: str) -> str:
    """Every mention, and every link with a label, is written between `<` and `>`."""
    return html.escape(text, quote=False)
