"""Ending a run: as cancelled, as failed, or with a result on its branch."""

from msgspec.structs import replace

from sfg.catalog.reasons import Reason
from sfg.catalog.text import listing
from sfg.gitstore.records import UNFINISHED, Delivery, RunStatus, StageRecord, StageStatus, Totals
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.messages import Publish, Published
from sfg.reconcilers.routing import halting_failure


def wind_down(draft: Draft) -> None:
    """End a cancelled run, once its attempts have stopped."""
    by = draft.run.cancelled_by
    if by is not None and not draft.in_state("running"):
        _end_the_rest(draft, "cancelled", Reason.CANCELLED, "The run was cancelled.")
        end_run(draft, "cancelled", Reason.CANCELLED, f"Cancelled by {by.author or by.path}.")


def give_up(draft: Draft, refusal: str, spent: Totals) -> None:
    """End a run as the remote last saw it, since it refuses what came next."""
    why = {"reason": Reason.PUSH_REFUSED, "message": refusal}
    for stage in draft.in_state("running"):
        draft.edit_attempt(stage.id, state="failed", ended_at=draft.now, **why)
        draft.end_stage(stage.id, "failed", Reason.PUSH_REFUSED, refusal)
    _end_the_rest(draft, "skipped", Reason.HALTED, "A push was refused.")
    draft.edit_totals(usage=spent.usage, by_day=spent.by_day, counted_to=None)
    end_run(draft, "failed", Reason.PUSH_REFUSED, refusal)


def conclude(draft: Draft) -> None:
    if draft.in_state("running"):
        return
    if halted_by := halting_failure(draft):
        unfinished = [*draft.in_state("waiting"), *map(draft.stage, draft.ready)]
        if any(stage.brief.despite_halt and not stage.ended for stage in unfinished):
            return
        _end_the_rest(draft, "skipped", Reason.HALTED, f"{halted_by.id} failed")
        _fail(draft, halted_by)
    elif all(draft.state_of(stage.id) not in UNFINISHED for stage in draft.plan.stages):
        if failed := [stage for stage in draft.plan.stages if draft.state_of(stage.id) == "failed"]:
            _fail(draft, draft.stage(failed[0].id))
        elif not any(gate.kind == "conflict" for gate in draft.open_gates()):
            _deliver(draft)


def _end_the_rest(draft: Draft, state: StageStatus, reason: Reason, message: str) -> None:
    for stage in draft.plan.in_order:
        for stage_id in draft.with_clones(stage.id):
            if draft.state_of(stage_id) in UNFINISHED:
                draft.end_stage(stage_id, state, reason, message)


def _fail(draft: Draft, stage: StageRecord) -> None:
    end_run(draft, "failed", stage.reason, f"{stage.id}: {stage.message}")


def _deliver(draft: Draft) -> None:
    succeeded = [
        draft.stage(s.id) for s in draft.plan.stages if draft.state_of(s.id) == "succeeded"
    ]
    # A result that another stage built on is already part of that stage's.
    built_on = {s.last.input for s in succeeded if s.last and s.last.snapshot != s.last.input}
    results = [commit for stage in succeeded for commit in stage.passes if commit not in built_on]
    results += filter(None, [draft.run.updated])
    heads = tuple(dict.fromkeys(results)) or (str(draft.run.base),)
    if (merged := draft.merged(heads, f"Merge the results of {draft.run.id}")) is None:
        return
    if merged.conflicts:
        message = f"The stages' results conflict in {listing(merged.conflicts)}."
        draft.wait_for_person(
            "conflict", None, merged.commit, message, conflicts=merged.conflicts, merging=heads
        )
    elif draft.situation.offline:
        draft.needs_remote = True
    else:
        draft.edit_run(result=merged.commit)
        draft.actions.append(Publish(merged.commit))


def record_publication(draft: Draft, event: Published) -> None:
    run = draft.run
    if run.ended or run.result is None:
        return
    if event.moved:
        draft.edit_run(published=True, branch_was=run.result)
    if event.obstacle is None:
        end_run(draft, "succeeded", None, None)
    else:
        message = f"The result, {run.result[:12]}, is on no branch: {event.obstacle}."
        end_run(draft, "succeeded", Reason.BRANCH_NOT_UPDATED, message)


def record_delivery(draft: Draft, delivery: Delivery) -> None:
    run = draft.run
    is_news = run.awaits_delivery or (delivery.into and delivery != run.delivery)
    if is_news and delivery.ended_at == run.ended_at:
        into = delivery.into or (run.delivery and run.delivery.into)
        draft.edit_run(delivery=replace(delivery, into=into))
        said = f"delivered: {delivery.url}" if delivery.url else "nothing to deliver"
        draft.notes.append(f"not delivered: {delivery.problem}" if delivery.problem else said)


def end_run(draft: Draft, state: RunStatus, reason: str | None, message: str | None) -> None:
    for gate in draft.open_gates():
        draft.edit_gate(gate.id, state="expired")
    draft.edit_run(state=state, reason=reason, message=message, ended_at=draft.now, wake_at=None)
    draft.edit_run(lease=None, lease_until=None)
    where = (
        f", result on {draft.run.branch}" if state == "succeeded" and draft.run.published else ""
    )
    draft.notes.append(f"run {state}{where}")
    draft.durable = True
