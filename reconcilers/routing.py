"""Which stages may run, given how their parents ended."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sfg.catalog.conditions import UndecidableError, describe, holds
from sfg.catalog.plan import Stage
from sfg.catalog.reasons import Reason
from sfg.catalog.routes import Route
from sfg.gitstore.records import UNFINISHED, StageRecord
from sfg.reconcilers import clones, escalations, until
from sfg.reconcilers.contract import verdict_in
from sfg.reconcilers.draft import Draft


class Skip(NamedTuple):
    reason: Reason
    message: str


def why_skipped(arrivals: Sequence[tuple[StageRecord, Route]]) -> Skip | None:
    """Why a stage is skipped, given each parent and its edge. None if it runs."""
    for parent, edge in arrivals:
        if parent.state == "failed" and "failed" not in edge.on:
            return Skip(Reason.PARENT_FAILED, f"{parent.id} failed")
    if arrivals and not any(_leads_on(parent, edge) for parent, edge in arrivals):
        parent = arrivals[0][0]
        ending = "was skipped" if parent.state == "skipped" else parent.state
        after_failure = parent.reason == Reason.PARENT_FAILED
        return Skip(
            Reason.PARENT_FAILED if after_failure else Reason.NOT_ROUTED, f"{parent.id} {ending}"
        )
    # Beside a parent that did not succeed, a false `if` does not hold a join back.
    if all(parent.state == "succeeded" or _is_passed_over(parent) for parent, _ in arrivals):
        for parent, edge in arrivals:
            if (
                edge.condition
                and parent.envelope
                and not holds(edge.condition, parent.envelope.payload)
            ):
                return Skip(Reason.CONDITION_FALSE, f"it runs only if {describe(edge.condition)}")
    return None


def _is_passed_over(stage: StageRecord) -> bool:
    return stage.state == "skipped" and stage.reason == Reason.NOT_NEEDED


def _leads_on(parent: StageRecord, edge: Route) -> bool:
    """The work goes on past a stage that was not needed, except by an `if` on its payload."""
    is_plain = "succeeded" in edge.on and edge.condition is None
    return parent.state in edge.on or (is_plain and _is_passed_over(parent))


def undecidable(stage: Stage, payload: dict[str, object]) -> str | None:
    """Why one of the stage's `if`s cannot be told from this payload, if that is so."""
    for edge in stage.edges:
        try:
            if edge.condition is not None:
                holds(edge.condition, payload)
        except UndecidableError as error:
            return f"The route to {edge.to} cannot be decided: {error}."
    return None


def route(draft: Draft) -> None:
    """Skip the pending stages that will not run, and list those that can."""
    plan, draft.ready = draft.plan, []
    escalations.take_rulings(draft)
    held_back = until.held_back(draft)
    for stage in _unblocked(draft):
        if stage.on_call or stage.id in held_back:
            continue
        # Its parents may have nothing to check, while it needs the files of one before them.
        if draft.run.updated and any(
            draft.state_of(earlier) in UNFINISHED for earlier in plan.ancestors(stage.id)
        ):
            continue
        arrivals = [(draft.stage(p), plan.edges[p, stage.id]) for p in stage.parents]
        if skip := why_skipped(arrivals) or _unhandled_above(draft, stage, arrivals):
            draft.end_stage(stage.id, "skipped", *skip)
        elif (why := draft.why_not_needed(stage.id)) and not _has_work_left(draft, stage):
            draft.end_stage(stage.id, "skipped", Reason.NOT_NEEDED, why)
        elif stage.fans_out:
            clones.advance(draft, stage)
        else:
            draft.ready.append(stage.id)
    escalations.stand_by(draft)
    if halting_failure(draft):
        draft.ready = [name for name in draft.ready if draft.stage(name).brief.despite_halt]
    else:
        until.ask_to_go_on(draft)


def _unblocked(draft: Draft) -> Iterator[Stage]:
    """The pending stages whose parents have ended. It is lazy, so a skip unblocks the next."""
    records = draft.stages
    for stage in draft.plan.in_order:
        if (record := records.get(stage.id)) and record.state != "pending":
            continue
        for parent in stage.parents:
            if parent not in records or records[parent].state in UNFINISHED:
                break
        else:
            yield stage


def _has_work_left(draft: Draft, stage: Stage) -> bool:
    """It has been sent a repair, or has asked for one that it has yet to accept."""
    record = draft.stage(stage.id)
    if (replay := record.brief.replay) and replay.start_from and "blockers" in replay.context:
        return True
    judged = [attempt.envelope for attempt in record.attempts if attempt.state == "succeeded"]
    can_ask = stage.verdict is not None and stage.verdict.repair
    return bool(can_ask and judged and not verdict_in(judged[-1]).advances)


def _unhandled_above(
    draft: Draft, join: Stage, arrivals: Sequence[tuple[StageRecord, Route]]
) -> Skip | None:
    """A branch that a failure cut short holds a join back, unless its handler leads there too."""
    plan = draft.plan
    for parent, edge in arrivals:
        if parent.reason != Reason.PARENT_FAILED or "skipped" in edge.on:
            continue
        above = plan.ancestors(join.id) | {join.id}
        for name in sorted(plan.ancestors(parent.id)):
            handlers = {route.to for route in plan.by_id[name].edges if "failed" in route.on}
            if draft.state_of(name) == "failed" and not handlers & above:
                return Skip(Reason.PARENT_FAILED, f"{name} failed")
    return None


def halting_failure(draft: Draft) -> StageRecord | None:
    """A failure, other than a clone's, that no route handles. It stops all new starts."""
    for stage in draft.in_state("failed"):
        definition = draft.plan.definition(stage.id)
        is_clone = definition.clone_of or "~" in stage.id
        if not is_clone and not any("failed" in edge.on for edge in definition.edges):
            return stage
    return None
