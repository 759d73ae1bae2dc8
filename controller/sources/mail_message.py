"""From a message's bytes to an event. Whatever they hold, there is one."""

import contextlib
import hashlib
import re
from datetime import UTC, datetime
from email import policy
from email.headerregistry import Address
from email.message import EmailMessage, Message
from email.parser import BytesHeaderParser, BytesParser
from typing import Any, cast

from markdownify import markdownify

from sfg.controller.sources.feed import LONGEST_TEXT, Event

MARKED_BY = ("Message-ID", "From", "Date", "Subject")
# Without these, a stranger could send what takes minutes to parse.
_LONGEST_HEADER = 4_000
_LONGEST_HTML = 300_000
_MOST_LINES, _MOST_MULTIPARTS = 50_000, 30


class _Policy(policy.EmailPolicy):
    def header_fetch_parse(self, name: str, value: str) -> Any:
        """On malformed headers, the parser raises errors of many kinds."""
        with contextlib.suppress(Exception):
            return super().header_fetch_parse(name, value[:_LONGEST_HEADER])
        return ""


def mark_of(content: bytes) -> str:
    """Of a whole message, or of its headers alone."""
    headers = BytesHeaderParser().parsebytes(content).raw_items()
    marked = {name.lower() for name in MARKED_BY}
    said = sorted((k.lower(), v.split()) for k, v in headers if k.lower() in marked)
    return hashlib.sha256(ascii(said).encode()).hexdigest()[:16]


def event_of(content: bytes, arrived: datetime, *, is_cut: bool) -> Event:
    start = _within_limits(content)
    headers = BytesHeaderParser(policy=_Policy()).parsebytes(start)
    sender, written = _sender(headers), getattr(headers.get("Date", ""), "datetime", None)
    date = written or arrived
    text, is_whole = _text(start)
    data = {
        "from": _mended(sender.addr_spec).lower() if sender else "",
        "from_name": _mended(sender.display_name) if sender else "",
        "subject": _mended(headers.get("Subject", "")),
        "date": date.replace(tzinfo=date.tzinfo or UTC).isoformat(),
        "text": text[:LONGEST_TEXT],
        "message_id": _mended(headers.get("Message-ID", "")),
        "truncated": is_cut or start != content or not is_whole or len(text) > LONGEST_TEXT,
    }
    # Not the UID, which a server may change, nor only Message-ID, which senders omit and reuse.
    body = re.split(rb"\r?\n\r?\n", content, maxsplit=1)[-1]
    key = mark_of(content) + hashlib.sha256(body).hexdigest()[:32]
    return Event(key, data, sender=str(data["from"]) or None)


def _within_limits(content: bytes) -> bytes:
    multiparts = [found.start() for found in re.finditer(rb"(?i)multipart/", content)]
    end = multiparts[_MOST_MULTIPARTS] if len(multiparts) > _MOST_MULTIPARTS else None
    return b"".join(content[:end].splitlines(keepends=True)[:_MOST_LINES])


def _sender(message: Message) -> Address | None:
    """None unless there is exactly one: of several, each reader might believe another."""
    named = sum(name.lower() == "from" for name, _ in message.raw_items())
    found: tuple[Address, ...] = getattr(message.get("From", ""), "addresses", ())
    return found[0] if named == len(found) == 1 and found[0].domain else None


def _text(content: bytes) -> tuple[str, bool]:
    """The body, and whether that is all of it."""
    with contextlib.suppress(Exception):
        message = cast("EmailMessage", BytesParser(policy=_Policy()).parsebytes(content))
        bodies = (message.get_body((kind,)) for kind in ("plain", "html"))
        for body in (body for body in bodies if body is not None):
            payload = cast("bytes", body.get_payload(decode=True))
            try:
                text = payload.decode(body.get_content_charset("utf-8"), "replace")
            except LookupError:
                text = payload.decode(errors="replace")
            is_html = body.get_content_subtype() == "html"
            is_whole = not is_html or len(text) <= _LONGEST_HTML
            if text := _mended(as_markdown(text[:_LONGEST_HTML]) if is_html else text):
                return text, is_whole
        return "", True
    return "", False


def as_markdown(html: str) -> str:
    page = f"<html>{html}"  # Or the parser warns of what looks like a URL, or like XML.
    return markdownify(
        page, heading_style="ATX", strip=["img"], escape_underscores=False, escape_asterisks=False
    )


def _mended(text: object) -> str:
    """Raw UTF-8 in a header comes as surrogates, which JSON cannot hold."""
    raw = re.sub("[\ud800-\udc7f\udd00-\udfff\0]", "", str(text)).encode(errors="surrogateescape")
    return raw.decode(errors="replace").replace("\r\n", "\n").strip()
