"""A failure's class decides the response: retry, wait, repair, ask a person, or stop."""

import re
from datetime import timedelta
from itertools import takewhile

from msgspec.structs import replace

from sfg.catalog.reasons import Reason
from sfg.gitstore.records import Attempt, Brief, Repair, Resumption, StageRecord
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.messages import CONVERSATION

TRANSIENT = (Reason.MODEL_UNAVAILABLE, Reason.HOST_CRASHED, Reason.HOST_SILENT, Reason.WORKER_LOST)
_NOT_ITS_DOING = (*TRANSIENT, Reason.USAGE_LIMIT, Reason.INTERRUPTED, Reason.SUPERSEDED)
_USAGE_LIMIT_WAIT = timedelta(minutes=15)
_LONGEST_WAIT = timedelta(days=7)
# What differs between two runs of a check that found the same thing.
_NOISE = re.compile(
    r"\d+(\.\d+)? ?(m?s|sec(ond)?s?)\b|\d+:\d\d:\d\d(\.\d+)?|0x[0-9a-f]+|\S*/worktree|attempts/\d+"
)


def respond(draft: Draft, stage_id: str, retry_after: float | None) -> None:
    """To the stage's last attempt, which failed."""
    stage, retries = draft.stage(stage_id), draft.situation.manifest.retries
    assert stage.last is not None
    reason, done = stage.last.reason, stage.brief.retries
    asked = timedelta(seconds=min(retry_after or 0, _LONGEST_WAIT.total_seconds()))
    if reason == Reason.USAGE_LIMIT:
        _retry_later(draft, _keeping_its_work(stage, stage.last), asked or _USAGE_LIMIT_WAIT, done)
    elif reason in TRANSIENT and done < retries.limit:
        backoff = timedelta(milliseconds=min(retries.backoff_ms * 2**done, 3_600_000))
        _retry_later(draft, stage, max(asked, backoff), done + 1)
    elif reason in (Reason.VERIFY_FAILED, Reason.FORBIDDEN_WRITE) and not stage.last.rechecks:
        _after_failed_checks(draft, stage, stage.last)
    else:
        draft.end_stage(stage_id, "failed", reason, stage.last.message)


def _keeping_its_work(stage: StageRecord, last: Attempt) -> StageRecord:
    """A subscription runs out in the middle of long work, and would again if that began anew."""
    has_work = last.usage.calls and can_resume(stage)
    return replace(stage, brief=going_on(stage)) if has_work else stage


def can_resume(stage: StageRecord) -> bool:
    return stage.last is not None and CONVERSATION in stage.last.logs and bool(stage.last.snapshot)


def going_on(stage: StageRecord) -> Brief:
    """For going on with its last attempt: in that one's conversation, from its snapshot."""
    last = stage.attempts[-1]
    where = Resumption(
        attempt=last.number, conversation=last.logs[CONVERSATION], artifacts=last.artifacts
    )
    return replace(stage.brief, start_from=last.snapshot, resumption=where)


def starting_over(stage: StageRecord) -> Brief:
    """For a new attempt in place of one that did not finish: the same brief, from the same code."""
    brief = stage.brief
    resumption = brief.resumption and replace(brief.resumption, same_attempt=False)
    return replace(brief, resumption=resumption, granted=None, order=None, not_before=None)


def was_cut_off(stage: StageRecord) -> bool:
    """Whether its last attempt was ended from outside, with who knows how much of it done."""
    last = stage.last
    cuts = (*_NOT_ITS_DOING, Reason.TIMEOUT, Reason.ABANDONED, Reason.PUSH_REFUSED)
    return last is not None and (last.state == "cancelled" or last.reason in cuts)


def _retry_later(draft: Draft, stage: StageRecord, wait: timedelta, retries: int) -> None:
    assert stage.last is not None
    brief = replace(starting_over(stage), retries=retries, not_before=draft.now + wait)
    message = f"{stage.last.message} Trying again at {brief.not_before:%H:%M:%S} UTC."
    draft.again(stage.id, brief, reason=stage.last.reason, message=message)
    draft.notes.append(
        f"{stage.id} will be retried in {wait.total_seconds():g}s: {stage.last.message}"
    )


def _after_failed_checks(draft: Draft, stage: StageRecord, attempt: Attempt) -> None:
    recovery = draft.plan.definition(stage.id).on_verify_fail
    tried = [a for a in stage.attempts if a.reason not in _NOT_ITS_DOING]
    if recovery and recovery.counts == "round":
        tried = list(takewhile(lambda a: a.state != "succeeded", reversed(tried)))
    if recovery and recovery.mode == "manual":
        draft.wait_for_person("recovery", stage.id, str(attempt.snapshot), str(attempt.message))
    elif recovery is None or len(tried) >= (recovery.max_attempts or 0):
        draft.end_stage(stage.id, "failed", attempt.reason, attempt.message)
    elif stuck := _stuck(stage, attempt):
        draft.end_stage(stage.id, "failed", Reason.NOT_CONVERGING, f"{stuck} {attempt.message}")
    else:
        repair(draft, stage.id, guidance=None)
        draft.notes.append(f"{stage.id} needs a repair: {attempt.message}")


def repair(draft: Draft, stage_id: str, guidance: str | None) -> None:
    """Have the next attempt know what failed, and start from its code unless that broke a guard."""
    stage, recovery = draft.stage(stage_id), draft.plan.definition(stage_id).on_verify_fail
    last = stage.attempts[-1]
    shown = (
        last.verify.misses if last.verify and recovery and recovery.include_failed_checks else ()
    )
    note = Repair(of_attempt=last.number, failed_checks=shown, guidance=guidance)
    replay = stage.brief.replay and replace(stage.brief.replay, conversation=None)
    draft.again(
        stage_id,
        Brief(
            start_from=None if last.reason == Reason.FORBIDDEN_WRITE else last.snapshot,
            repair=note,
            replay=replay,
            despite_halt=stage.brief.despite_halt,
        ),
    )


def _stuck(stage: StageRecord, attempt: Attempt) -> str | None:
    if stage.brief.repair is None:
        return None
    before = stage.attempts[stage.brief.repair.of_attempt - 1]
    same_files = attempt.snapshot == before.snapshot and attempt.artifacts == before.artifacts
    if same_files and _claims(attempt) == _claims(before):
        return "The repair changed nothing."
    if _blockers(attempt) == _blockers(before):
        return "The same checks failed in the same way, twice running."
    return None


def _claims(attempt: Attempt) -> object:
    return attempt.envelope and (attempt.envelope.payload, attempt.envelope.checklist_attestations)


def _blockers(attempt: Attempt) -> list[tuple[str, str]]:
    misses = attempt.verify.misses if attempt.verify else ()
    return [(check.id, without_noise(f"{check.message}\n{check.evidence}")) for check in misses]


def without_noise(evidence: str) -> str:
    return _NOISE.sub("", evidence)
