"""Which stages a fork shares with the run that it comes from."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.reasons import Reason
from sfg.catalog.request import Fork
from sfg.catalog.text import listing, suggestion
from sfg.gitstore.records import (
    Attempt,
    Brief,
    Gate,
    RunRecord,
    RunState,
    Source,
    StageRecord,
    Usage,
)
from sfg.reconcilers import loops, routing

_PASSED_BY = (Reason.CONDITION_FALSE, Reason.NOT_ROUTED, Reason.NOT_NEEDED, Reason.PARENT_FAILED)


class CannotForkError(SfgError):
    pass


def check_start(plan: Plan, fork: Fork) -> None:
    if (stage := plan.by_id.get(fork.stage)) is None:
        whole = fork.stage.partition("~")[0]
        hint = f" Fork from all of `{whole}`." if whole in plan.by_id else ""
        hint = hint or suggestion(fork.stage, plan.by_id) or f" It has {listing(plan.by_id)}."
        raise CannotForkError(f"`{plan.id}` has no stage `{fork.stage}`.{hint}")
    if stage.on_call:
        raise CannotForkError(f"{stage.id} is on call. Fork from the stage that escalates to it.")


def with_shared(
    source: RunState,
    plan: Plan,
    start: str,
    changes: Mapping[str, Sequence[str]],
    *,
    has_approvers: bool = False,
) -> Plan:
    """The plan with its `shared`: all that leads to `start`, and whatever else can be.

    `changes` has each stage that the source had too, with what differs in `plan`.
    """
    needed, shared = plan.ancestors(start), list[str]()
    for stage in plan.in_order:
        if stage.id == start or stage.on_call or not set(stage.parents) <= set(shared):
            continue
        why = _unfit(source, stage, changes, is_needed=stage.id in needed)
        if has_approvers and not all(g.verified or g.authority for g in _gates(source, [stage.id])):
            why = why or f"{stage.id} was answered with no approver's proof"
        if why is None:
            shared.append(stage.id)
        elif stage.id in needed:
            raise CannotForkError(f"{why}, so it cannot be shared. Fork from {stage.id}.")
    parents = plan.by_id[start].parents
    if skip := routing.why_skipped(
        [(source.stage(p), plan.by_id[p].edge_to(start)) for p in parents]
    ):
        raise CannotForkError(f"{start} would be skipped: {skip.message}.")
    if (was := source.stage(start)).reason == Reason.NOT_NEEDED and start in changes:
        raise CannotForkError(f"{start} would be skipped as not needed: {was.message}")
    return plan.model_copy(update={"shared": tuple(shared)})


def _unfit(
    source: RunState, stage: Stage, changes: Mapping[str, Sequence[str]], *, is_needed: bool
) -> str | None:
    record, run = source.stage(stage.id), source.run.id
    if stage.id not in changes:
        return f"{stage.id} is new since {run}"
    if changes[stage.id]:
        return f"{stage.id} has changed since {run}, in {listing(changes[stage.id])}"
    if not record.ended:
        return f"{stage.id} is still {record.state} in {run}"
    # A failure that leads to the fork's first stage is what that stage is there for.
    is_handled = is_needed and any("failed" in edge.on for edge in stage.edges)
    if record.state == "failed" and not is_handled:
        return f"{stage.id} failed in {run}"
    if record.state in ("skipped", "cancelled") and record.reason not in _PASSED_BY:
        return f"{stage.id} was {record.state} in {run}"
    if record.state == "succeeded" and (envelope := record.envelope):
        problem = routing.undecidable(stage, envelope.payload)
        return problem and f"A route of {stage.id} reads what it did not say in {run}"
    return None


def _gates(source: RunState, stages: Collection[str]) -> list[Gate]:
    answered = (gate for gate in source.gates.values() if gate.state == "answered")
    return [gate for gate in answered if (gate.stage or "").partition("~")[0] in stages]


def taken_over(run: RunRecord, source: RunState, plan: Plan, *, with_logs: bool) -> RunState:
    """The admitted run with the shared stages, their clones, and what was said at their gates.

    Such a gate is only a record. A grant is in a stage's brief, and no brief is taken over.
    """

    def free(stage: str, attempt: Attempt) -> Attempt:
        own = Source(via="fork", run=source.run.id, stage=stage, attempt=attempt.number)
        return replace(
            attempt,
            source=replace(attempt.source or own, via="fork"),
            usage=Usage(),
            cache_key=None,
            logs=attempt.logs if with_logs else {},
            started_at=run.created_at,
            ended_at=run.created_at,
        )

    stages = {
        name: replace(record, brief=Brief(), attempts=tuple(free(name, a) for a in record.attempts))
        for name, record in source.stages.items()
        if name.partition("~")[0] in plan.shared
    }
    attempts = sum(len(stage.attempts) for stage in stages.values())
    totals = replace(run.totals, stages_ended=len(plan.shared), attempts=attempts)
    said = _gates(source, plan.shared)
    gates = {gate.id: replace(gate, given_in=gate.given_in or source.run.id) for gate in said}
    return RunState(replace(run, totals=totals), stages, gates)


def remarks(run_id: str, source: RunState, was: Plan, plan: Plan, start: str) -> Iterator[str]:
    """What is shared, and what a person would not expect of it."""
    run, later = source.run.id, {start, *plan.descendants(start)}
    yield (
        f"{run_id} shares {listing(plan.shared) or 'no stage'} with {run}, and runs from {start}. "
        f"To compare them: sfg diff {run}..{run_id}"
    )
    beside = (s.id for s in plan.stages if not s.on_call and s.id not in {*later, *plan.shared})
    if again := [name for name in beside if source.stage(name).attempts]:
        yield f"Not shared either, as changed or not ended well: {listing(again)}."
    for stage in was.stages:
        record = source.stage(stage.id)
        if stage.id in plan.shared:
            if stage.kind == "ask" and record.attempts:
                yield f"{stage.id} was answered for {run}. That is no approval of this run."
        elif reworked := [name for name in _sent_back_to(stage, record) if name in plan.shared]:
            yield f"{listing(reworked)} is shared as it stood last, after {stage.id} sent it back."
    if plan.shared and (was.task.goal, was.task.input) != (plan.task.goal, plan.task.input):
        yield f"The shared stages worked on the task of {run}. Only the others get the new one."


def _sent_back_to(stage: Stage, record: StageRecord) -> Sequence[str]:
    if stage.loop and any(loops.sends_back(attempt.envelope) for attempt in record.attempts):
        return [stage.loop.to]
    return stage.verdict.repair if stage.verdict and record.sent_back else ()
