"""A signed request from outside, as a trigger's event."""

import base64
import hashlib
import hmac
from collections.abc import Mapping
from typing import Any

import msgspec
from standardwebhooks import Webhook, WebhookVerificationError
from standardwebhooks.webhooks import EmptyWebhookSecretError

from sfg.catalog import limits
from sfg.catalog.errors import SfgError
from sfg.catalog.trigger import WebhookConfig
from sfg.controller.engine.machine import personal
from sfg.controller.sources.feed import Event

MOST_BYTES = 256 * limits.KIB
_DEEPEST = 32


class ForgedError(SfgError):
    pass


class MalformedError(SfgError):
    pass


def event_in(config: WebhookConfig, headers: Mapping[str, str], body: bytes) -> Event:
    """Its key is made only of what is signed, so that a replay is the same event."""
    if not (secret := personal.variables().get(config.secretRef, "").strip()):
        raise SfgError(f"The secret is not set. Run: sfg secrets set {config.secretRef}")
    if not _is_signed(config, secret, headers, body):
        raise ForgedError("The signature is wrong, or too old.")
    try:
        data = msgspec.json.decode(body, type=dict[str, Any])
    except (msgspec.MsgspecError, UnicodeError, RecursionError):
        raise MalformedError("The body must be a JSON object, in UTF-8.") from None
    if _is_deeper(data, _DEEPEST):
        raise MalformedError(f"The body may be {_DEEPEST} levels deep at most.")
    is_numbered = config.scheme == "standard"
    return Event(headers["webhook-id"] if is_numbered else hashlib.sha256(body).hexdigest(), data)


def _is_signed(config: WebhookConfig, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    if config.scheme == "standard":
        return has_standard_signature(config.secretRef, secret, headers, body)
    digest = hmac.digest(secret.encode(), body, "sha256")
    given = headers.get(config.header, "").strip().removeprefix("sha256=").encode()
    if config.scheme == "hex":
        return hmac.compare_digest(given.lower(), digest.hex().encode())
    return hmac.compare_digest(given, base64.b64encode(digest))


def has_standard_signature(name: str, secret: str, headers: Mapping[str, str], body: bytes) -> bool:
    """As Standard Webhooks has it. `name` is what the operator knows the secret by."""
    try:
        verifier = Webhook(secret)
    except (ValueError, EmptyWebhookSecretError):
        raise SfgError(f"{name} must be `whsec_` and then base64.") from None
    try:
        verifier.verify(body, dict(headers), json_parse=False)
    except (WebhookVerificationError, ValueError, OverflowError):
        return False
    return True


def _is_deeper(value: object, levels: int) -> bool:
    if not isinstance(value, dict | list):
        return False
    items = value.values() if isinstance(value, dict) else value
    return levels == 0 or any(_is_deeper(item, levels - 1) for item in items)
