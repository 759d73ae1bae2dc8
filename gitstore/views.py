"""What can be told from records alone, in the shapes that `--json` prints. Pure."""

from collections.abc import Iterable, Sequence
from datetime import UTC, date, datetime
from typing import TYPE_CHECKING

from msgspec import Struct
from msgspec.structs import asdict

from sfg.catalog.reasons import Reason, advice_for
from sfg.gitstore import quorum
from sfg.gitstore.answers import command
from sfg.gitstore.records import (
    Answer,
    Attempt,
    Delivery,
    Envelope,
    Gate,
    Origin,
    Outline,
    Overrun,
    Question,
    Ruling,
    RunRecord,
    RunState,
    Source,
    StageOutline,
    StageRecord,
    Unit,
    Usage,
    Verification,
)

if TYPE_CHECKING:
    from sfg.catalog.manifest import Budget
    from sfg.catalog.submission import Submission


class RunSummary(Struct, frozen=True, kw_only=True):
    id: str
    pipeline: str | None = None
    state: str
    reason: str | None = None
    message: str | None = None
    advice: str | None = None
    cost_usd: float | None = None
    tokens: int = 0
    stages_total: int = 0
    stages_ended: int = 0
    branch: str | None = None
    """The branch that holds the result, if one does."""
    drift: str | None = None
    home: str = "local"
    runs_on: tuple[str, ...] = ()
    fork: dict[str, str] | None = None
    created_at: datetime | None = None
    started_at: datetime | None = None
    ended_at: datetime | None = None


class StageView(Struct, frozen=True, kw_only=True):
    id: str
    state: str
    reason: str | None
    message: str | None
    parents: tuple[str, ...]
    attempts: int
    envelope: Envelope | None
    cost_usd: float | None
    tokens: int
    started_at: datetime | None
    ended_at: datetime | None
    verify: Verification | None
    host: str | None
    model: str | None
    sandboxed: bool | None
    source: Source | None = None


class GateView(Struct, frozen=True, kw_only=True):
    id: str
    run: str
    stage: str | None
    kind: str
    state: str
    subject: str
    message: str
    question: Question | None
    conflicts: tuple[str, ...]
    opened_at: datetime
    command: str | None
    """What answers it, while it is open."""
    answer: Answer | None
    decided_by: str | None
    decided_at: datetime | None
    route: str | None
    verified: bool
    ruling: Ruling | None = None
    authority: str | None = None
    given_in: str | None = None
    needs: str | None = None
    """Who has yet to answer, where the stage has an `approval`."""
    approved_by: tuple[str, ...] = ()
    """Who has, so far."""


class RunDetail(RunSummary, frozen=True, kw_only=True):
    result: str | None
    base: str | None
    catalog_commit: str
    delivery: Delivery | None
    origin: Origin
    stages: list[StageView]
    gates: list[GateView]
    notices: list[str]
    """Why answers have not counted."""


def is_interrupted(run: RunRecord, holder_alive: bool) -> bool:
    return run.state == "running" and not holder_alive


def fork_of(run: RunRecord) -> dict[str, str] | None:
    """The run that it was forked from, and the first stage that ran again."""
    asked = (run.request or {}).get("fork")
    return {k: str(asked.get(k)) for k in ("run", "from")} if isinstance(asked, dict) else None


def summarize(run: RunRecord, holder_alive: bool, drift: str | None = None) -> RunSummary:
    state, reason, message = str(run.state), run.reason, run.message
    if is_interrupted(run, holder_alive):
        state, reason, message = "interrupted", Reason.INTERRUPTED, "Its controller has gone."
    elif state == "queued" and run.runs_on and message is None:
        message = f"For a controller labelled {', '.join(run.runs_on)}."
    return RunSummary(
        id=run.id,
        pipeline=run.pipeline,
        state=state,
        reason=reason,
        message=message,
        advice=advice_for(reason) or None,
        cost_usd=run.totals.usage.cost_usd,
        tokens=run.totals.usage.tokens,
        stages_total=run.totals.stages,
        stages_ended=run.totals.stages_ended,
        branch=run.branch if run.published else None,
        drift=drift,
        home=run.home,
        runs_on=run.runs_on,
        fork=fork_of(run),
        created_at=run.created_at,
        started_at=run.started_at,
        ended_at=run.ended_at,
    )


def detail(
    state: RunState,
    outline: Outline,
    holder_alive: bool,
    drift: str | None = None,
    notices: Sequence[str] = (),
) -> RunDetail:
    run = state.run
    interrupted = is_interrupted(run, holder_alive)
    return RunDetail(
        **asdict(summarize(run, holder_alive, drift)),
        result=run.result,
        base=run.base,
        catalog_commit=run.catalog_commit,
        delivery=run.delivery if run.is_delivered else None,
        origin=run.origin,
        stages=[
            _stage_view(node, state.stage(node.id), interrupted)
            for node in with_clones(outline, state)
        ],
        gates=[gate_view(run.id, gate) for gate in state.gates.values()],
        notices=[*(text for gate in state.gates.values() for text in gate.refusals), *notices],
    )


def with_clones(outline: Outline, state: RunState) -> list[StageOutline]:
    """The graph as it has unfolded: a clone child's place is taken by its present clones."""

    def unfolded(stage: str) -> tuple[str, ...]:
        return state.stage(stage).clones or (stage,)

    return [
        StageOutline(stage, tuple(clone for parent in node.parents for clone in unfolded(parent)))
        for node in outline.stages
        for stage in unfolded(node.id)
    ]


def release_note(envelopes: Iterable[Envelope]) -> str | None:
    """The last that a payload gives."""
    notes = (envelope.payload.get("release_note") for envelope in envelopes)
    return next(reversed([note for note in notes if isinstance(note, str) and note.strip()]), None)


def gate_view(run_id: str, gate: Gate) -> GateView:
    return GateView(
        id=gate.id,
        run=run_id,
        stage=gate.stage,
        kind=gate.kind,
        state=gate.state,
        subject=gate.subject,
        message=gate.message,
        question=gate.question,
        conflicts=gate.conflicts,
        opened_at=gate.opened_at,
        command=command(run_id, gate) if gate.state == "open" else None,
        answer=gate.answer,
        decided_by=quorum.decided_by(gate),
        decided_at=gate.decided_at,
        route=gate.decided.route if gate.decided else None,
        verified=gate.verified,
        ruling=gate.ruling,
        authority=gate.authority,
        given_in=gate.given_in,
        needs=quorum.needs(gate),
        approved_by=tuple(str(v.by.author) for v in gate.votes if not quorum.holds_back(v.answer)),
    )


def _stage_view(node: StageOutline, stage: StageRecord, interrupted: bool) -> StageView:
    usage = total_usage(stage.attempts)
    current = stage.last if stage.state not in ("pending", "skipped") else None
    return StageView(
        id=stage.id,
        state="interrupted" if interrupted and stage.state == "running" else stage.state,
        reason=stage.reason,
        message=stage.message,
        parents=node.parents,
        attempts=len(stage.attempts),
        envelope=stage.envelope,
        cost_usd=usage.cost_usd,
        tokens=usage.tokens,
        started_at=current.started_at if current else None,
        ended_at=current.ended_at if current else None,
        verify=current.verify if current else None,
        host=current.host if current else None,
        model=current.model if current else None,
        sandboxed=current.sandboxed if current else None,
        source=current.source if current else None,
    )


def day_of(moment: datetime) -> date:
    """Budgets, filters and figures all go by UTC, so that every clone agrees."""
    return moment.astimezone(UTC).date()


def total_usage(attempts: tuple[Attempt, ...]) -> Usage:
    return sum((attempt.usage for attempt in attempts if attempt.usage.calls), Usage())


def measured(run: RunRecord, key: str, unit: Unit, spent: float, allowed: float) -> Overrun:
    """Spending against a limit, which a person may have raised."""
    return Overrun(
        limit=key, unit=unit, spent=round(spent, 8), allowed=run.raised.get(key, allowed)
    )


def limits_of(run: RunRecord, budget: "Budget", working_seconds: float) -> list[Overrun]:
    """The run's own limits, beside those of the day."""
    asked, usage = run.request or {}, run.totals.usage
    limits: list[tuple[Unit, float, float | None]] = [
        ("usd", usage.priced_usd, asked.get("budget_usd", budget.run_usd)),
        ("tokens", usage.unpriced_tokens, asked.get("budget_tokens", budget.run_tokens)),
        ("minutes", working_seconds / 60, asked.get("budget_minutes")),
    ]
    return [measured(run, u, u, spent, most) for u, spent, most in limits if most is not None]


def has_started(run: RunRecord | None) -> bool:
    """Whether the id is used up. A rejected request may still start."""
    return run is not None and run.state != "rejected"


def drift(run: RunRecord, submission: "Submission") -> str | None:
    """How a request's file has come apart from the run that has its id."""
    if submission.request is not None and submission.request.digest == run.request_digest:
        return None
    path = submission.node.path
    if run.origin.route != "file":
        return f"{path} has the id of a run that `sfg run` started. Rename the file to run it."
    if submission.request is None:
        if run.request_digest is None:
            return None
        return f"{path} is no longer valid. To run it again, fix it and raise `generation`."
    return f"{path} has changed since the run started. To run it again, raise `generation`."


def duplicate(name: str, paths: list[str]) -> str:
    return f"{' and '.join(paths)} have the same id, `{name}`, so neither counts."
