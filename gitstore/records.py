"""What the controller writes down. These are plain values: nothing here touches git.

They are msgspec structs, not pydantic models, because `sfg status` reads them and must start fast.
"""

from collections.abc import Iterable, Mapping
from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

FORMAT = 1

RunStatus = Literal[
    "queued", "running", "waiting", "succeeded", "failed", "cancelled", "rejected", "skipped"
]
StageStatus = Literal[
    "pending", "running", "waiting", "succeeded", "failed", "skipped", "cancelled"
]
AttemptStatus = Literal["running", "waiting", "succeeded", "failed", "cancelled", "interrupted"]
Home = Literal["local", "remote"]
Unit = Literal["usd", "tokens", "minutes"]
UNFINISHED = ("queued", "pending", "running", "waiting")


class Usage(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What model calls took. Cached tokens are counted within `input_tokens`."""

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    priced_usd: float = 0.0
    """The cost of the calls whose price is known."""
    unpriced_calls: int = 0
    unpriced_tokens: int = 0
    uncounted_calls: int = 0
    """Those of which the host did not even say how many tokens they took."""

    @property
    def cost_usd(self) -> float | None:
        """None, not zero, if any call's price is unknown."""
        return None if self.unpriced_calls else round(self.priced_usd, 8)

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(**{f: getattr(self, f) + getattr(other, f) for f in self.__struct_fields__})

    def __sub__(self, other: "Usage") -> "Usage":
        return Usage(**{f: getattr(self, f) - getattr(other, f) for f in self.__struct_fields__})


class LoopVerdict(Struct, frozen=True, kw_only=True, omit_defaults=True):
    action: Literal["continue", "send_back"]
    target: str | None = None


class Attestation(Struct, frozen=True, kw_only=True):
    check_id: str
    items: tuple[str, ...]


class Envelope(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """A stage's account of its work: all that later stages are told of it."""

    status: Literal["success", "failure"]
    summary: str
    artifacts: tuple[str, ...]
    """Paths from the run's folder: `stages/<stage>/attempts/<n>/artifacts/<name>`."""
    payload: dict[str, Any]
    notes: str | None = None
    feedback_loop: LoopVerdict | None = None
    checklist_attestations: tuple[Attestation, ...] = ()

    @classmethod
    def failure(cls, summary: str) -> "Envelope":
        return cls(status="failure", summary=summary, artifacts=(), payload={})


class CheckResult(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    type: str
    state: Literal["passed", "failed", "error"]
    message: str
    evidence: str = ""
    exit_code: int | None = None


class Verification(Struct, frozen=True, kw_only=True):
    state: Literal["not_run", "passed", "failed", "error"]
    checks: tuple[CheckResult, ...] = ()

    @property
    def misses(self) -> tuple[CheckResult, ...]:
        return tuple(check for check in self.checks if check.state != "passed")


class Blocker(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """One thing that a verdict wants put right, and what tells whose it is."""

    text: str
    file: str | None = None
    workstream: str | None = None
    stage: str | None = None
    kind: str | None = None
    """A slug for the sort of failure, by which a recipe is found."""
    needs_person: bool = False


def as_blockers(listed: Iterable[str | Blocker]) -> list[Blocker]:
    """A payload may give one as plain text."""
    return [Blocker(text=item) if isinstance(item, str) else item for item in listed]


class Ruling(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What an `on_call` stage makes of an escalation."""

    decision: str = ""
    category: str = field(default="unclassified", name="class")
    fixes: tuple[str | Blocker, ...] = ()
    cannot_decide: Literal["authority", "information", "value"] | None = None
    question: str = ""


class Recipe(Struct, frozen=True, kw_only=True):
    """A repair that worked."""

    kind: str
    run: str
    problem: str
    fix: str
    commit: str | None


class Source(Struct, frozen=True, kw_only=True):
    """The attempt of another run whose work was taken over, at no cost."""

    via: Literal["fork", "cache"]
    run: str
    stage: str
    attempt: int


class Attempt(Struct, frozen=True, kw_only=True, omit_defaults=True):
    number: int
    state: AttemptStatus
    holder: str
    """The controller that ran it."""
    input: str
    """The code commit that it started from."""
    started_at: datetime
    ended_at: datetime | None = None
    reason: str | None = None
    message: str | None = None
    host: str | None = None
    model: str | None = None
    sandboxed: bool | None = None
    """None if it ran nothing, or its controller died before saying."""
    usage: Usage = field(default_factory=Usage)
    rechecks: int | None = None
    """After an update: the attempt whose work this one only checks again."""
    source: Source | None = None
    cache_key: str | None = None
    """Under which a later attempt may take its work over."""
    blamed: str | None = None
    """A digest of the files that its verdict blames, as they were then."""
    exit_code: int | None = None
    snapshot: str | None = None
    """The code commit that it ended in; its input, if it changed nothing."""
    artifacts: str | None = None
    kept: str | None = None
    """Like `artifacts`, the id of a tree that stands in the attempt's folder."""
    logs: dict[str, str] = {}
    """Blob ids by file name. The blobs stand under the run's log ref."""
    envelope: Envelope | None = None
    verify: Verification | None = None
    """Like the envelope, stored in a file of its own."""


class Merged(Struct, frozen=True, kw_only=True):
    commit: str
    """Where there are conflicts, it holds their markers."""
    conflicts: tuple[str, ...] = ()


class Exchange(Struct, frozen=True, kw_only=True):
    """A question that the agent asked, as far as a `gate` check cares."""

    kind: str
    accepted: bool


class Replay(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """Why a stage runs again in a loop."""

    context: dict[str, Any]
    start_from: str | None = None
    """For the loop's target: the result of the stage that sent the work back."""
    conversation: str | None = None


class Repair(Struct, frozen=True, kw_only=True, omit_defaults=True):
    of_attempt: int
    failed_checks: tuple[CheckResult, ...] = ()
    guidance: str | None = None


class Resumption(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An agent's conversation and its work, as they stood when it stopped."""

    attempt: int
    conversation: str
    artifacts: str | None = None
    same_attempt: bool = True
    reply: dict[str, Any] | None = None
    """The answer to the question that it stopped for, as the agent is given it."""


class Handiwork(Struct, frozen=True, kw_only=True):
    """What a person hands in for a stage."""

    given: str
    """The code commit that the stage began from."""
    code: str
    parcel: str
    """A commit on top of `code`, whose tree has `envelope.json` and `artifacts/`."""


class Brief(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How the stage's next attempt, or the one that runs, differs from a first."""

    start_from: str | None = None
    replay: Replay | None = None
    repair: Repair | None = None
    resumption: Resumption | None = None
    handiwork: Handiwork | None = None
    recheck: int | None = None
    """The attempt whose work stands, and is to be checked on updated code."""
    exchanges: tuple[Exchange, ...] = ()
    retries: int = 0
    """Transient failures in a row."""
    not_before: datetime | None = None
    granted: str | None = None
    """The code commit for which one start has been granted."""
    referred_to: str | None = None
    """The attempt at a ruling that it waits for."""
    despite_halt: bool = False
    """An operator asked for this stage by name, so another's failure does not hold it back."""
    order: Literal["abandon", "resume", "supersede"] | None = None
    """What is to be done when the running attempt has ended."""


class StageRecord(Struct, frozen=True, kw_only=True, omit_defaults=True):
    id: str
    state: StageStatus
    reason: str | None = None
    message: str | None = None
    attempts: tuple[Attempt, ...] = ()
    passes: tuple[str, ...] = ()
    """Once it has ended: the code commits that it passes on."""
    given: Merged | None = None
    """The code that its present line of attempts began from. None once that is set aside."""
    brief: Brief = Brief()
    replays: int = 0
    """On a loop's source: how often it has sent the work back."""
    extra_replays: int = 0
    sent_back: tuple[int, ...] = ()
    """The attempts whose verdict sent work back for repair."""
    clones: tuple[str, ...] = ()
    """On a clone child, which itself never runs: its present clones."""

    @property
    def ended(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def last(self) -> Attempt | None:
        return self.attempts[-1] if self.attempts else None

    @property
    def last_sent_back(self) -> Attempt | None:
        """The verdict before the last, if that one asked for a repair."""
        judged = [attempt for attempt in self.attempts[:-1] if attempt.state == "succeeded"]
        return judged[-1] if judged and judged[-1].number in self.sent_back else None

    @property
    def envelope(self) -> Envelope | None:
        """The envelope that stands now. A stage that is to run again has none."""
        return self.last.envelope if self.last and self.state in ("succeeded", "failed") else None


class Proof(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """That someone was a listed approver. It holds all that it takes to check that again."""

    names: tuple[str, ...]
    """All that the person goes by, in lower case."""
    at: datetime
    listed_in: str
    """The watched branch's tip at the time."""
    signature: str | None = None
    """With the text that was signed. None for a login that the forge vouched for."""
    signers: str = ""
    """The person's lines of the allowed-signers file."""


class Origin(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """How a request or a decision arrived."""

    route: Literal["file", "inbox", "cli", "prompt", "github", "trigger"]
    author: str | None = None
    """A login, a signer, or git's unverified word. None where history is too shallow to tell."""
    path: str | None = None
    """Of a file, or the address of a comment."""
    blob: str | None = None
    commit: str | None = None
    """The commit that brought it."""
    proof: Proof | None = None


class Answer(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """What a person said, as the gate's kind understands it."""

    choice: str | None = None
    text: str | None = None
    amount: float | None = None
    commit: str | None = None
    parts: "dict[str, Answer]" = {}


class Question(Struct, frozen=True, kw_only=True, omit_defaults=True):
    """An agent's call of `ask_operator`."""

    kind: Literal["free_text", "confirm", "artifact_backed", "multi_question"]
    id: str | None = None
    message: str = ""
    artifacts: tuple[str, ...] = ()
    questions: "tuple[Question, ...]" = ()


class Overrun(Struct, frozen=True, kw_only=True):
    limit: str
    """The key that raises it, in a run's `raised`."""
    unit: Unit
    spent: float
    allowed: float


class Quorum(Struct, frozen=True, kw_only=True):
    """A stage's `approval`, as it applies in one run."""

    by: tuple[str, ...] = ()
    count: int = 1
    not_requester: bool = False
    requester: tuple[str, ...] = ()
    """With `not_requester`: their names, if they signed the request."""


class Vote(Struct, frozen=True, kw_only=True):
    by: Origin
    answer: Answer


GateKind = Literal[
    "ask",
    "free_text",
    "confirm",
    "artifact_backed",
    "multi_question",
    "grant",
    "recovery",
    "conflict",
    "loop",
    "budget",
    "manual",
    "escalation",
    "until",
    "tool",
]


class Gate(Struct, frozen=True, kw_only=True):
    """Every kind of wait for a person."""

    id: str
    stage: str | None
    kind: GateKind
    state: Literal["open", "answered", "expired"]
    subject: str
    """The code commit, or the digest of the tool call, that alone an answer counts for."""
    message: str
    opened_at: datetime
    question: Question | None = None
    conflicts: tuple[str, ...] = ()
    merging: tuple[str, ...] = ()
    overrun: Overrun | None = None
    ruling: Ruling | None = None
    """What is proposed for an escalation."""
    answer: Answer | None = None
    authority: str | None = None
    """The key of the request that answered it in advance, if one did."""
    decided: Origin | None = None
    decided_at: datetime | None = None
    verified: bool = False
    """Whether the identity in `decided` was proven. Git's word for an author is no proof."""
    refusals: tuple[str, ...] = ()
    """Why answers that came through the inbox did not count."""
    artifacts: dict[str, str] = {}
    """The trees of those under review, by `<stage>/<attempt>`. A signature covers them."""
    quorum: Quorum | None = None
    votes: tuple[Vote, ...] = ()
    """With a quorum: each answer that has counted. `decided` is the last."""
    given_in: str | None = None
    """In a fork: the run in which it was answered. It is no approval of this one."""


class Lease(Struct, frozen=True, kw_only=True):
    holder: str
    """Random, so that no two claims are the same commit."""
    pid: int
    clone: str | None = None
    """In that clone, a lock tells whether the holder lives. Elsewhere only the clock does."""


class Totals(Struct, frozen=True, kw_only=True):
    stages: int = 0
    stages_ended: int = 0
    attempts: int = 0
    usage: Usage = field(default_factory=Usage)
    by_day: dict[str, Usage] = {}
    """By UTC date."""
    working_seconds: float = 0.0
    """The time in which some attempt ran, up to `counted_to`."""
    counted_to: datetime | None = None


class Delivery(Struct, frozen=True, kw_only=True):
    """What became of a run's end on GitHub."""

    run: str
    ended_at: datetime
    """Which end: a run that is retried or updated has another."""
    url: str | None = None
    problem: str | None = None
    into: str | None = None
    """The branch that the run's pull request is against."""


class RunRecord(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    pipeline: str | None = None
    state: RunStatus
    reason: str | None = None
    message: str | None = None
    request: dict[str, Any] | None = None
    request_digest: str | None = None
    origin: Origin
    home: Home = "local"
    runs_on: tuple[str, ...] = ()
    catalog_commit: str
    base: str | None = None
    branch: str | None = None
    branch_was: str | None = None
    """Where the branch must still be for sfg to move it. None: it must not exist."""
    result: str | None = None
    published: bool = False
    """Whether `branch` was set to `result`."""
    updating: tuple[str, ...] = ()
    """The commits that an update has yet to merge, the run's own result first."""
    updated: str | None = None
    """Their merge. Every later attempt starts from it, or from what follows it."""
    delivery: Delivery | None = None
    cancelled_by: Origin | None = None
    raised: dict[str, float] = {}
    """The limits that people have raised at gates."""
    budget_refused: bool = False
    decisions: tuple[str, ...] = ()
    """The blobs of the decision files that have counted."""
    nonces: tuple[str, ...] = ()
    """Of the signed orders that it has had."""
    recipes: tuple[Recipe, ...] = ()
    wake_at: datetime | None = None
    """When it can move again with no one's help."""
    lease: Lease | None = None
    lease_until: datetime | None = None
    """For a remote run: when others may take it, unless its holder has renewed."""
    totals: Totals = field(default_factory=Totals)
    created_at: datetime
    started_at: datetime | None = None
    ended_at: datetime | None = None

    @property
    def ended(self) -> bool:
        return self.state not in UNFINISHED

    @property
    def is_on_github(self) -> bool:
        asked = self.request or {}
        return "deliver" in asked or "issue" in asked or "pull/" in asked.get("base", "")

    @property
    def is_delivered(self) -> bool:
        return self.delivery is not None and self.delivery.ended_at == self.ended_at

    @property
    def awaits_delivery(self) -> bool:
        is_wanted = self.base is not None and "deliver" in (self.request or {})
        return is_wanted and self.ended and not self.is_delivered


class RunState(Struct, frozen=True):
    """All of a run's records. A stage with no record is pending."""

    run: RunRecord
    stages: Mapping[str, StageRecord] = {}
    gates: Mapping[str, Gate] = {}

    def stage(self, stage_id: str) -> StageRecord:
        return self.stages.get(stage_id) or StageRecord(id=stage_id, state="pending")


class StageOutline(Struct, frozen=True):
    id: str
    parents: tuple[str, ...] = ()


class Outline(Struct, frozen=True):
    """As much of `pipeline.json` as it takes to draw a run."""

    stages: tuple[StageOutline, ...] = ()


def artifact_folder(stage: str, attempt: int) -> str:
    """Where stages find an attempt's artifacts, from the run's folder. Stageflow's layout."""
    return f"stages/{stage}/attempts/{attempt}/artifacts"
