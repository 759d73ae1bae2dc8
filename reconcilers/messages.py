"""What the run reconciler is told (events) and what it asks for (actions)."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any, Literal, NamedTuple

from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Stage
from sfg.gitstore.inbox_records import DecisionEntry, OrderEntry
from sfg.gitstore.records import (
    Attempt,
    Brief,
    Delivery,
    Envelope,
    Lease,
    Merged,
    Origin,
    Question,
    Recipe,
    RunState,
    Source,
    Usage,
    Verification,
)

CONVERSATION = "conversation.json"
"""Among an attempt's logs: what a host needs in order to go on where it stopped."""


@dataclass(frozen=True, kw_only=True)
class Outcome:
    """How an attempt ended. Its files are in git already, and are named by id."""

    state: Literal["succeeded", "failed", "interrupted", "waiting"]
    reason: str | None = None
    message: str | None = None
    retry_after: float | None = None
    question: Question | None = None
    """An attempt that waits without one was held back by a budget."""
    envelope: Envelope | None = None
    verify: Verification | None = None
    blamed: str | None = None
    exit_code: int | None = None
    sandboxed: bool | None = None
    snapshot: str | None = None
    artifacts: str | None = None
    kept: str | None = None
    logs: dict[str, str] = field(default_factory=dict)
    source: Source | None = None
    """The attempt whose work the cache gave in its place."""
    cache_key: str | None = None
    """A digest of what it was given, under which a success is cached."""


class Ended(NamedTuple):
    stage: str
    attempt: int
    outcome: Outcome


class Spent(NamedTuple):
    """One model call has been made."""

    stage: str
    attempt: int
    usage: Usage


class CallAsked(NamedTuple):
    """An attempt is about to call its model, and waits for a `Permit`."""

    stage: str


class Ordered(NamedTuple):
    order: OrderEntry
    by: Origin


class Decided(NamedTuple):
    decision: DecisionEntry
    by: Origin
    objection: str | None = None
    """What is wrong with it that only the repository could tell."""


class Published(NamedTuple):
    moved: bool
    obstacle: str | None


Event = Ended | Spent | CallAsked | Ordered | Decided | Published | Delivery


@dataclass(frozen=True, kw_only=True)
class Start:
    """Run an attempt, or go on with one. To be done only once the decision is recorded."""

    stage: str
    attempt: int
    definition: Stage
    input: str
    given: Merged
    """What the stage began from. It differs from `input` in a repair, or after a question."""
    brief: Brief = field(default_factory=Brief)
    parents: dict[str, Envelope] = field(default_factory=dict)
    read: dict[str, Envelope] = field(default_factory=dict)
    """The envelopes of the other stages that it `reads`."""
    mended: tuple[Recipe, ...] = ()
    """What those stages had sent back or had failed, which their last envelopes do not tell."""
    base: str | None = None
    rulings: list[dict[str, Any]] = field(default_factory=list)
    sent_back: list[dict[str, Any]] = field(default_factory=list)
    """Its own earlier verdicts that asked for a repair."""
    recipes: tuple[Recipe, ...] = ()
    joins_clones: bool = False
    item: Any = None
    """A clone's element of its emitter's list."""
    artifacts: dict[str, str] = field(default_factory=dict)
    """The trees of earlier artifacts, by where they go in the run's folder."""
    kept: tuple[str, ...] = ()
    """The trees of earlier kept files. A later one wins."""
    rechecked: Attempt | None = None
    """The attempt that `brief.recheck` names."""
    earlier_log: str | None = None
    earlier_usage: Usage = field(default_factory=Usage)
    """These two are the same attempt's, from before it paused."""
    cache: Literal["reuse", "store"] | None = None
    """Whether an entry may stand in for it, or it may only become one."""


class Permit(NamedTuple):
    stage: str
    allowed: bool


class Stop(NamedTuple):
    stage: str


class Salvage(NamedTuple):
    """End a dead holder's attempt, keep its partial work, and report it `Ended`."""

    stage: str


class Merge(NamedTuple):
    """Merge the commits, and ask again with the result among the situation's `merges`."""

    commits: tuple[str, ...]
    subject: str


class Publish(NamedTuple):
    """Put the result on the run's branch, and report it `Published`."""

    result: str


Action = Start | Permit | Stop | Salvage | Merge | Publish


@dataclass(frozen=True, kw_only=True)
class Situation:
    """The circumstances of one decision."""

    now: datetime
    manifest: Manifest
    lease: Lease
    """The deciding controller's."""
    may_work: bool
    """False if it is stopping, or has no room for another run."""
    slots: int
    """How many more attempts it can start."""
    patience: timedelta
    """The longest that it will hold a run that only waits for a time."""
    offline: bool = False
    """The run's remote is out of reach, so nothing may be done that has to be there first."""
    others_today: Usage = field(default_factory=Usage)
    """What all other runs have spent on this UTC day."""
    recipes: Mapping[str, Recipe] = field(default_factory=dict)
    """What earlier runs have learnt, by the kind of failure."""
    merges: Mapping[tuple[str, ...], Merged] = field(default_factory=dict)


class Decision(NamedTuple):
    state: RunState
    notes: list[str]
    """What happened, for the commit's message."""
    actions: list[Action]
    durable: bool
    """Whether this must be on the disk before anything follows from it."""
