"""Taking ready stages as far as they can go: to a gate, to a failure, or to a start."""

from sfg.catalog.payloads import mismatches
from sfg.catalog.reasons import Reason
from sfg.catalog.text import listing
from sfg.gitstore.records import Answer, Brief, Merged
from sfg.reconcilers import budgets, dispatch
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.failures import was_cut_off


def schedule(draft: Draft) -> bool:
    """In the order of declaration. True if a stage failed instead, which changes the routes."""
    if not draft.situation.may_work:
        return False
    position = draft.plan.position
    for stage_id in sorted(draft.ready, key=lambda name: position[name.partition("~")[0]]):
        stage = draft.plan.definition(stage_id)
        if stage.consequential and draft.situation.offline:
            draft.needs_remote = True
            continue
        # A person can be asked while every slot is taken.
        needs_person = stage.kind == "ask" or stage.agent == "manual" or stage.consequential
        if draft.starts >= draft.situation.slots and not needs_person:
            continue
        if is_due(draft, stage_id) and not _take_up(draft, stage_id):
            break
        if draft.state_of(stage_id) == "failed":
            return True
    return False


def is_due(draft: Draft, stage_id: str) -> bool:
    not_before = draft.stage(stage_id).brief.not_before
    return not_before is None or not_before <= draft.now


def _take_up(draft: Draft, stage_id: str) -> bool:
    """False if a merge has had to be asked for first."""
    stage, record = draft.plan.definition(stage_id), draft.stage(stage_id)
    if problems := _input_problems(draft, stage_id):
        draft.end_stage(stage_id, "failed", Reason.INPUT_MISMATCH, "; ".join(problems))
        return True
    heads = draft.inputs(stage_id)
    given = record.given if record.brief.start_from else None
    sources = [name for parent in stage.parents for name in draft.stage(parent).clones or [parent]]
    given = given or draft.merged(heads, f"Merge {listing(sources, 4)}")
    if given is None:
        return False
    commit = record.brief.start_from or given.commit
    if given.conflicts and (stage.on_conflict == "gate" or stage.kind == "ask"):
        message = f"The changes of {listing(sources)} conflict in {listing(given.conflicts)}."
        draft.wait_for_person(
            "conflict", stage_id, commit, message, conflicts=given.conflicts, merging=heads
        )
    elif stage.kind == "ask":
        dispatch.ask(draft, stage_id, given)
    elif stage.agent == "manual" and not _is_done(record.brief):
        dispatch.await_handiwork(draft, stage_id, commit, given)
    elif _is_affordable(draft, stage_id):
        _start_if_granted(draft, stage_id, commit, given)
    return True


def _is_done(brief: Brief) -> bool:
    """Whether the work is there already, so that the attempt only checks it."""
    return brief.handiwork is not None or brief.recheck is not None


def _input_problems(draft: Draft, stage_id: str) -> list[str]:
    if (schema := draft.plan.definition(stage_id).input_schema) is None:
        return []
    return [
        problem
        for parent, envelope in dispatch.parent_envelopes(draft, stage_id).items()
        if envelope.status == "success"
        for problem in mismatches(schema, envelope.payload, f"{parent}'s payload")
    ]


def _is_affordable(draft: Draft, stage_id: str) -> bool:
    is_agent = draft.plan.definition(stage_id).kind == "agent"
    limit = budgets.overrun(draft, spends=is_agent and not _is_done(draft.stage(stage_id).brief))
    if limit is None:
        return True
    if draft.run.budget_refused:
        draft.end_stage(stage_id, "failed", Reason.BUDGET_SPENT, budgets.describe(limit))
    else:
        budgets.ask_for_more(draft, limit)
        draft.ready.remove(stage_id)
    return False


def _start_if_granted(draft: Draft, stage_id: str, commit: str, given: Merged) -> None:
    stage, brief = draft.plan.definition(stage_id), draft.stage(stage_id).brief
    cut_off = was_cut_off(draft.stage(stage_id))
    goes_on = brief.resumption is not None and brief.resumption.same_attempt and not cut_off
    needs_grant = stage.consequential and brief.granted != commit and not goes_on
    is_listed = stage.id in (draft.run.request or {}).get("allow_stages", ())
    allowed = is_listed and not cut_off and stage.approval is None
    question = f"Start {stage_id}, which is consequential?"
    if needs_grant and not allowed:
        if cut_off:
            question = (
                f"{stage_id} was cut off, and may have had part of its effect. Start it again?"
            )
        draft.wait_for_person("grant", stage_id, commit, question)
    elif draft.starts < draft.situation.slots:
        if needs_grant:
            answer = Answer(choice="approve", text="By the request's `allow_stages`.")
            draft.add_granted("grant", stage_id, commit, question, "allow_stages", answer)
        dispatch.start(draft, stage_id, commit, given)
