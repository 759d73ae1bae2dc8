"""iMessage, through Photon: its signed webhooks in, and its Python client out."""

import time
from collections.abc import Mapping
from importlib.util import find_spec
from typing import Any

import msgspec
from msgspec import Struct

from sfg.catalog.connections import Connection, ConnectionsFile
from sfg.catalog.errors import SfgError
from sfg.controller.channels.provider import TIMEOUT_SECONDS, Heard, NotTextError, Part, Provider
from sfg.controller.sources.webhook import has_standard_signature
from sfg.reconcilers.turn.messages import NotSent

# Photon only takes a message on. How it ended is asked after each of these.
_PAUSES = (0.2, 0.5, 1, 2, 4, 8, 15)


class _Party(Struct):
    id: str
    kind: str
    handle: str = ""


class _Content(Struct):
    type: str
    text: str = ""


class _Message(Struct, rename="camel"):
    id: str
    platform: str
    content: _Content
    space: _Party
    sent_by: _Party
    received_by: _Party | None = None
    created_at: str = ""


class _Data(Struct):
    object: _Message


class _Event(Struct):
    type: str
    data: msgspec.Raw


class IMessage(Provider):
    name = "Photon"
    limit = 3_500  # Photon's contract has an error for too long a text, and no figure.

    def __init__(self, connection: Connection, file: ConnectionsFile) -> None:
        super().__init__(connection, file)
        credential = file.credential_of(connection)
        self._project = credential and credential.config.get("projectId")

    def is_signed(self, headers: Mapping[str, str], body: bytes) -> bool:
        name = f"The `inboundSecret` of {self.connection.id}"
        return has_standard_signature(name, self.secret("inboundSecret"), headers, body)

    def read(self, body: bytes) -> Heard | None:
        event = msgspec.json.decode(body, type=_Event)
        if event.type != "message.received":
            return None
        said = msgspec.json.decode(event.data, type=_Data).object
        is_direct = said.platform == "imessage" and said.space.kind == "direct"
        if not is_direct or said.received_by is None or said.sent_by.kind == "agent":
            return None
        if said.content.type != "text" or not said.content.text.strip():
            raise NotTextError
        address = {"spaceId": said.space.id, "senderId": said.received_by.id}
        sender, minute = said.sent_by.handle, said.created_at[:16]
        return Heard(said.id, sender.lower(), sender, said.content.text, address, minute)

    def prepare(self) -> None:
        if find_spec("photon_api") is None:
            raise SfgError("iMessage needs Photon's client. Install sfg's `imessage` extra.")
        from photon_api import Photon

        self._path = {"id": str(self._project or self.secret("projectId"))}
        self._key, self._client = self.secret("projectSecret"), Photon

    def send(self, part: Part) -> NotSent | None:
        from photon_api import ApiError, PhotonError
        from photon_api.rpc_generated import SendMessageInput

        content = {"type": "text", "format": "plain", "text": part.text}
        order = {
            "path": self._path,
            # With the try in it, since Photon would answer a repeated key with the old failure.
            "headers": {"idempotency-key": f"{part.key}-{part.attempt}"},
            "body": {**part.address, "content": content},
        }
        with self._client(
            base_url=self.settings.api_url or "https://api.photon.codes",
            headers={"Authorization": f"Bearer {self._key}"},
            timeout=TIMEOUT_SECONDS,
            max_attempts=1,
        ) as photon:
            try:
                taken = photon.projects.send_message(SendMessageInput.model_validate(order))
            except ApiError as error:
                return self.refusal(error.status, error.headers, error)
            except PhotonError as error:
                return self.unanswered(error.__cause__ or error)
            return self._outcome(photon, taken.model_dump(mode="json"))

    def _outcome(self, photon: Any, message: dict[str, Any]) -> NotSent | None:
        from photon_api import PhotonError
        from photon_api.rpc_generated import GetMessageInput

        asked = GetMessageInput.model_validate({"path": self._path | {"messageId": message["id"]}})
        for pause in _PAUSES:
            if message["status"] != "dispatched":
                break
            time.sleep(pause)
            try:
                message = photon.projects.get_message(asked).model_dump(mode="json")
            except PhotonError:
                continue
        if message["status"] in ("delivered", "accepted"):
            return None
        code = message.get("failure", {}).get("code")
        if code in (None, "message_submission_unknown"):
            return NotSent("unknown", "Photon took the message, and has not confirmed it.")
        problem = self.told("Photon could not deliver it", code)
        return NotSent("transient" if code == "message_rate_limited" else "failed", problem)
