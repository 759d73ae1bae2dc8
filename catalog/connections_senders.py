"""Who sent a channel's message, and whether `allow_from` admits them."""

import re
from collections.abc import Iterable
from email.utils import parseaddr
from typing import NamedTuple

_ADDRESS = r"[^\s@]*@[^\s@]+\.[^\s@]+"


class Form(NamedTuple):
    pattern: str
    description: str


FORMS = {
    "slack": Form(r"[uw][a-z0-9]{7,}", "a member's id, such as U012AB3CD"),
    "telegram": Form(r"@[a-z0-9_]{5,32}", "a username, such as @mira_ops"),
    "agentmail": Form(_ADDRESS, "an address, or @example.org for a whole domain"),
    "imessage": Form(rf"\+[0-9]{{7,15}}|{_ADDRESS}", "a phone number with `+`, or an address"),
}


def canonical(sender: str) -> str:
    """In lower case, an address without its name, and a phone number without punctuation."""
    sender = sender.strip().lower()
    if re.fullmatch(r"\+[\d\s().-]+", sender):
        return re.sub(r"[^+\d]", "", sender)
    return parseaddr(sender)[1] if "<" in sender else sender


def can_match(provider: str, entry: str) -> bool:
    return entry == "*" or re.fullmatch(FORMS[provider].pattern, canonical(entry)) is not None


def is_allowed(sender: str, allow_from: Iterable[str]) -> bool:
    """`sender` is canonical. `@b.org` admits that domain, and none below it."""
    names = {"*", sender}
    if address := re.fullmatch(r"[^\s@]+(@[^\s@]+\.[^\s@]+)", sender):
        names.add(address[1])
    return any(canonical(entry) in names for entry in allow_from)
