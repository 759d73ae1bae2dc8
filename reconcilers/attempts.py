"""Recording how attempts end. A result counts once: a repeated or late one changes nothing."""

from dataclasses import replace as amended
from datetime import timedelta

from msgspec.structs import replace

from sfg.catalog.reasons import Reason
from sfg.gitstore.records import Brief, StageRecord
from sfg.reconcilers import caching, escalations, failures, loops, recipes, verdicts
from sfg.reconcilers.contract import breach, verdict_in
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.messages import CONVERSATION, Ended, Outcome, Salvage, Stop
from sfg.reconcilers.routing import undecidable

# A shorter attempt that cost nothing is cheaper to repeat than to sync to the disk.
_WORTH_SYNCING = timedelta(seconds=1)


def record_end(draft: Draft, event: Ended) -> None:
    stage_id = event.stage
    attempt = draft.stage(stage_id).last
    if attempt is None or (attempt.number, attempt.state) != (event.attempt, "running"):
        return
    outcome = _judged(draft, stage_id, event.outcome)
    called_off = None
    if draft.stage(stage_id).brief.order == "supersede":
        called_off = Reason.SUPERSEDED, "The code that it worked on was sent back."
    elif outcome.state == "interrupted" and draft.run.cancelled_by is not None:
        called_off = Reason.CANCELLED, "The run was cancelled."
    reason, message = called_off or (outcome.reason, outcome.message)
    draft.edit_attempt(
        stage_id,
        state="cancelled" if called_off else outcome.state,
        reason=reason,
        message=message,
        ended_at=draft.now,
        envelope=outcome.envelope,
        verify=outcome.verify,
        blamed=outcome.blamed,
        exit_code=outcome.exit_code,
        sandboxed=outcome.sandboxed,
        snapshot=outcome.snapshot or attempt.snapshot,
        artifacts=outcome.artifacts or attempt.artifacts,
        kept=outcome.kept,
        logs=attempt.logs | outcome.logs,
        source=outcome.source,
    )
    draft.durable |= attempt.usage.calls > 0 or draft.now - attempt.started_at > _WORTH_SYNCING
    draft.durable |= draft.plan.definition(stage_id).consequential
    if called_off:
        draft.end_stage(stage_id, "cancelled", *called_off)
        if reason == Reason.SUPERSEDED and "~" not in stage_id:
            draft.reset(stage_id, Brief())
    elif outcome.state == "succeeded" and attempt.rechecks:
        draft.succeed(stage_id, (str(outcome.snapshot),))
    elif outcome.state == "succeeded":
        _after_success(draft, stage_id, outcome)
    elif outcome.state == "failed":
        failures.respond(draft, stage_id, outcome.retry_after)
    elif outcome.state == "waiting":
        _park(draft, stage_id, outcome)
    else:
        _after_interruption(draft, draft.stage(stage_id))


def _after_success(draft: Draft, stage_id: str, outcome: Outcome) -> None:
    recipes.learn_from_checks(draft, stage_id)
    caching.record_success(draft, stage_id, outcome)
    if draft.plan.definition(stage_id).verdict is None:
        loops.after_success(draft, stage_id)
    elif (verdict := verdict_in(outcome.envelope)).status == "ESCALATE":
        escalations.refer(draft, stage_id)
    else:
        verdicts.settle(draft, stage_id, verdict)


def _judged(draft: Draft, stage_id: str, outcome: Outcome) -> Outcome:
    """Fail closed, whatever the executor has said."""
    stage, failure = draft.plan.definition(stage_id), None
    if draft.stage(stage_id).brief.order == "abandon":
        failure = Reason.ABANDONED, "An operator abandoned it."
    elif outcome.state == "waiting" and not (outcome.snapshot and CONVERSATION in outcome.logs):
        failure = Reason.HOST_CRASHED, "It stopped to wait, and left nothing to go on from."
    elif outcome.state != "succeeded":
        pass
    elif outcome.envelope is None or outcome.snapshot is None:
        failure = Reason.MISSING_ENVELOPE, "It left no result."
    elif problem := breach(stage, outcome.envelope):
        failure = Reason.INVALID_ENVELOPE, problem
    elif problem := undecidable(stage, outcome.envelope.payload):
        failure = Reason.CONDITION_ERROR, problem
    if failure is None:
        return outcome
    return amended(outcome, state="failed", reason=failure[0], message=failure[1])


def resume(draft: Draft, stage_id: str) -> None:
    brief = failures.going_on(draft.stage(stage_id))
    draft.again(stage_id, replace(brief, order=None, retries=0, not_before=None))


def _park(draft: Draft, stage_id: str, outcome: Outcome) -> None:
    resume(draft, stage_id)
    if (question := outcome.question) is None:
        draft.notes.append(f"{stage_id} paused")
        return
    message = question.message or " ".join(part.message for part in question.questions)
    draft.wait_for_person(
        question.kind, stage_id, str(outcome.snapshot), message, question=question
    )


def _after_interruption(draft: Draft, stage: StageRecord) -> None:
    assert stage.last is not None
    if stage.brief.order == "resume" and failures.can_resume(stage):
        resume(draft, stage.id)
    else:
        brief = failures.starting_over(stage)
        draft.again(stage.id, brief, reason=stage.last.reason, message=stage.last.message)
    draft.notes.append(f"{stage.id} was interrupted")


def call_off(draft: Draft) -> bool:
    """Ask for the end of attempts that should not run. True if a dead holder left some."""
    orphaned = False
    for stage in draft.in_state("running"):
        if stage.attempts[-1].holder != draft.situation.lease.holder:
            draft.actions.append(Salvage(stage.id))
            orphaned = True
        elif draft.run.cancelled_by is not None or stage.brief.order in ("abandon", "supersede"):
            draft.actions.append(Stop(stage.id))
    return orphaned
