"""What people send to a controller through the inbox: a request, an order or a decision."""

from typing import Any, Literal

from msgspec import Struct

from sfg.gitstore.records import Handiwork


class RequestEntry(Struct, frozen=True, kw_only=True, tag="request", tag_field="kind"):
    run: str
    request: dict[str, Any]
    catalog_commit: str
    signature: str | None = None


class Upstream(Struct, frozen=True, kw_only=True):
    """Where the base and the result's branch have moved to."""

    base: str
    branch: str | None = None


class OrderEntry(Struct, frozen=True, kw_only=True, tag="order", tag_field="kind"):
    """An operator's verb."""

    run: str
    verb: Literal["cancel", "retry", "resume", "abandon", "submit", "update"]
    stage: str | None = None
    failed_clones: bool = False
    upstream: Upstream | None = None
    handiwork: Handiwork | None = None
    nonce: str | None = None
    signature: str | None = None


class DecisionEntry(Struct, frozen=True, kw_only=True, tag="decision", tag_field="kind"):
    """An answer to a gate, from the inbox or from a committed file."""

    run: str
    gate: str
    subject: str
    answer: Any
    note: str | None = None
    prompted: bool = False
    signature: str | None = None


InboxEntry = RequestEntry | OrderEntry | DecisionEntry
