"""Verdicts: PASS and WARN advance, and a FAIL goes back to whoever owns what it blames."""

from collections.abc import Sequence

from sfg.catalog.reasons import Reason
from sfg.catalog.text import count, listing, one_line
from sfg.gitstore.records import Blocker, Brief, Replay, StageRecord
from sfg.reconcilers import loops, recipes
from sfg.reconcilers.contract import Verdict, as_json, verdict_in
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.failures import without_noise
from sfg.reconcilers.ownership import Assignment, assign


def settle(draft: Draft, stage_id: str, verdict: Verdict) -> None:
    """For a verdict that is not an escalation."""
    stage, rule = draft.stage(stage_id), draft.plan.definition(stage_id).verdict
    assert rule is not None
    last, blockers = stage.attempts[-1], verdict.blockers
    if verdict.advances:
        recipes.learn_from_verdict(draft, stage_id)
        draft.succeed(stage_id, (str(last.snapshot),))
        return

    def halt(reason: Reason, why: str = "") -> None:
        said = " ".join(one_line(blocker.text, 300) for blocker in blockers[:3]) or "It is vetoed."
        reason = Reason.VETOED if verdict.veto else reason
        draft.end_stage(stage_id, "failed", reason, f"{why} {said}".strip())

    mendable = [blocker for blocker in blockers if not blocker.needs_person]
    if verdict.reason:
        halt(Reason(verdict.reason))
    elif not mendable or (verdict.veto and mendable != blockers):
        halt(Reason.EXTERNAL_BLOCKED)
    elif not rule.repair:
        halt(Reason.VERDICT_FAILED)
    elif (assignment := assign(draft, rule.repair, mendable)).unowned:
        halt(
            Reason.NO_OWNER,
            f"Nothing in {assignment.stage} may change {listing(assignment.unowned)}.",
        )
    elif stuck := _stuck(stage, blockers):
        halt(Reason.NOT_CONVERGING, stuck)
    elif len(stage.sent_back) >= rule.max_repairs:
        halt(Reason.REPAIRS_EXHAUSTED, f"It still fails after {count(rule.max_repairs, 'repair')}.")
    else:
        draft.edit_stage(stage_id, sent_back=(*stage.sent_back, last.number))
        send_back(draft, stage_id, assignment)


def is_exhausted(draft: Draft, stage_id: str) -> bool:
    """Whether repairs have been tried and are getting nowhere, whatever the last verdict asks."""
    stage, rule = draft.stage(stage_id), draft.plan.definition(stage_id).verdict
    if rule is None or (before := stage.last_sent_back) is None:
        return False
    were, are = (_essence(verdict_in(a.envelope).blockers) for a in (before, stage.attempts[-1]))
    return len(stage.sent_back) >= rule.max_repairs or were <= are


def _essence(blockers: Sequence[Blocker]) -> set[tuple[str | None, str]]:
    return {(blocker.file, without_noise(blocker.text)) for blocker in blockers}


def _stuck(stage: StageRecord, blockers: Sequence[Blocker]) -> str | None:
    if (before := stage.last_sent_back) is None:
        return None
    if _essence(blockers) == _essence(verdict_in(before.envelope).blockers):
        return "The same blockers stand, twice running."
    if before.blamed is not None and before.blamed == stage.attempts[-1].blamed:
        return "The repair left the blamed files as they were."
    return None


def send_back(draft: Draft, source: str, assignment: Assignment) -> None:
    """The owners start from the code that was judged. The other workstreams keep their results."""
    plan, target, last = draft.plan, assignment.stage, draft.stage(source).attempts[-1]

    def brief(blockers: Sequence[Blocker], start_from: str | None = None) -> Brief:
        context = {
            "source_stage_id": source,
            "target_stage_id": target,
            "summary": last.envelope and last.envelope.summary,
            "blockers": as_json(blockers),
        }
        return Brief(replay=Replay(context=context, start_from=start_from))

    every = list(dict.fromkeys(b for share in assignment.shares.values() for b in share))
    replayed = plan.span(target, source)
    for name in sorted(replayed - {target}, key=plan.position.__getitem__):
        draft.reset(name, brief(every))
    loops.set_aside_branches(draft, plan.descendants(target) - replayed)
    if target not in assignment.shares:
        # A stage that was skipped as a whole has no legs yet, and then all of them are made.
        draft.again(target, brief(every, last.snapshot))
    for name, share in assignment.shares.items():
        draft.reset(name, brief(share, last.snapshot))
    draft.notes.append(f"{source} sent the work back to {listing(assignment.shares)}")
