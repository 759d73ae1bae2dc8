"""The stage cache's rules: which attempts may use it, which become entries, and for whom."""

from typing import Literal

from sfg.catalog.cache_rules import never_cached
from sfg.catalog.plan import Stage
from sfg.gitstore.records import Envelope, Merged, RunRecord
from sfg.reconcilers.contract import verdict_in
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.loops import sends_back
from sfg.reconcilers.messages import Outcome


def use(draft: Draft, stage_id: str, given: Merged) -> Literal["reuse", "store"] | None:
    """For the attempt that has just begun. Only one that starts afresh has a cache key."""
    stage, record = draft.plan.definition(stage_id), draft.stage(stage_id)
    if not stage.cache or never_cached(stage) or _is_confined(draft.run) or given.conflicts:
        return None
    brief = record.brief
    told_more = brief.repair or brief.replay or brief.resumption or brief.exchanges
    if told_more or brief.start_from or brief.handiwork or brief.recheck:
        return None
    return "store" if _is_run_again(draft, stage_id) else "reuse"


def _is_run_again(draft: Draft, stage_id: str) -> bool:
    """Whoever retries a stage, or forks a run at it, wants the work done."""
    stage, record = draft.plan.definition(stage_id), draft.stage(stage_id)
    fork = (draft.run.request or {}).get("fork") or {}
    # Clones that are made again get new ids, and so begin with a first attempt.
    is_remade = stage.clone_of is not None and draft.stage(stage.id).clones[0] != f"{stage.id}~1"
    is_named = record.brief.despite_halt or fork.get("from") in (stage.id, stage_id)
    return len(record.attempts) > 1 or is_remade or is_named


def _is_confined(run: RunRecord) -> bool:
    """Only a run on the code of a pull request's fork has no branch for its result."""
    return run.branch is None


def record_success(draft: Draft, stage_id: str, outcome: Outcome) -> None:
    """An attempt that finds fault is no entry, or it would find that fault for ever."""
    stage, envelope = draft.plan.definition(stage_id), outcome.envelope
    if outcome.source is not None:
        draft.notes.append(f"{stage_id} is cached from {outcome.source.run}")
    elif outcome.cache_key and not _finds_fault(stage, envelope):
        draft.edit_attempt(stage_id, cache_key=outcome.cache_key)


def _finds_fault(stage: Stage, envelope: Envelope | None) -> bool:
    return sends_back(envelope) or (stage.verdict is not None and not verdict_in(envelope).advances)


def may_serve(giver: RunRecord, taker: RunRecord) -> bool:
    """Nothing local reaches a remote run."""
    return not _is_confined(giver) and giver.home in ("remote", taker.home)
