"""Telegram: a bot's webhook in, and `sendMessage` out, as plain text."""

import hmac
import re
from collections.abc import Mapping
from urllib.parse import quote

import msgspec
from msgspec import Struct, field

from sfg.controller.channels.provider import (
    Heard,
    NotTextError,
    Part,
    Provider,
    fields_of,
    seconds_in,
)
from sfg.reconcilers.turn.messages import NotSent


class _Party(Struct):
    id: int
    is_bot: bool = False
    username: str | None = None


class _Message(Struct):
    message_id: int
    chat: _Party
    text: str
    sender: _Party = field(name="from")
    date: int = 0
    is_topic_message: bool = False
    message_thread_id: int | None = None


class _Update(Struct):
    message: _Message


class Telegram(Provider):
    name = "Telegram"
    limit = 4_096

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        given = headers.get("x-telegram-bot-api-secret-token", "")
        return hmac.compare_digest(self.secret("inboundSecret").encode(), given.encode())

    def read(self, body: bytes) -> Heard | None:
        said = msgspec.json.decode(body, type=_Update).message
        if said.sender.is_bot:
            return None
        text, address = said.text, {"chat_id": str(said.chat.id)}
        if bot := self.settings.bot:
            text = re.sub(rf"(?i)^@{re.escape(bot.lstrip('@'))}[\s,:]+(?=\S)", "", text)
        if not text.strip():
            raise NotTextError
        if said.is_topic_message and said.message_thread_id:
            address["message_thread_id"] = str(said.message_thread_id)
        sender = f"@{said.sender.username}" if said.sender.username else f"id:{said.sender.id}"
        chat, minute = str(said.chat.id), str(said.date // 60)
        return Heard(f"{chat} {said.message_id}", chat, sender, text, address, minute)

    def prepare(self) -> None:
        self._token = self.secret("botToken")

    def send(self, part: Part) -> NotSent | None:
        api = (self.settings.api_url or "https://api.telegram.org").rstrip("/")
        place = {key: int(value) for key, value in part.address.items()}
        body = {**place, "text": part.text, "link_preview_options": {"is_disabled": True}}
        response = self.post(f"{api}/bot{quote(self._token, safe=':')}/sendMessage", body)
        if isinstance(response, NotSent):
            return response
        fields = fields_of(response)
        if response.is_success and fields.get("ok") is True:
            return None
        refusal = self.refusal(response.status_code, response.headers, fields.get("description"))
        wait = seconds_in((fields.get("parameters") or {}).get("retry_after"))
        return refusal._replace(retry_after=max(wait, refusal.retry_after))
