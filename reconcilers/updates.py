"""Bringing a finished run up to date: merge what has moved, then check its work again."""

from sfg.catalog.conditions import holds
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.text import listing
from sfg.gitstore.inbox_records import OrderEntry, Upstream
from sfg.gitstore.records import Attempt, Brief, Envelope, RunRecord, RunState
from sfg.reconcilers.contract import verdict_in
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.loops import sends_back
from sfg.reconcilers.routing import undecidable


def standing_result(run: RunRecord) -> str | None:
    """What an update builds on, also where the last update did not get through."""
    return run.result or next(iter(run.updating), run.updated)


def objection(_: Plan, state: RunState, order: OrderEntry) -> str | None:
    return None if order.upstream and can_update(state.run) else refusal(state.run)


def can_update(run: RunRecord) -> bool:
    return run.ended and standing_result(run) is not None


def refusal(run: RunRecord) -> str:
    return f"Only a run that has succeeded can be updated, and {run.id} is {run.state}."


def begin(draft: Draft, upstream: Upstream) -> None:
    heads = (standing_result(draft.run), upstream.branch, upstream.base)
    draft.edit_run(updating=tuple(dict.fromkeys(filter(None, heads))))
    draft.edit_run(base=upstream.base, branch_was=upstream.branch)


def is_merging(draft: Draft) -> bool:
    """True for as long as the update waits for a merge, or for a person to settle one."""
    if not (heads := draft.run.updating):
        return False
    if draft.open_gates():
        return True
    if (merged := draft.merged(heads, f"Update {draft.run.id}")) is None:
        return True
    if merged.conflicts:
        message = f"The result and what has changed since conflict in {listing(merged.conflicts)}."
        draft.wait_for_person(
            "conflict", None, merged.commit, message, conflicts=merged.conflicts, merging=heads
        )
        return True
    draft.edit_run(updating=(), updated=merged.commit)
    draft.notes.append(f"updated to {merged.commit[:7]}")
    for stage in draft.plan.stages:
        names = draft.stage(stage.id).clones or (stage.id,)
        if [name for name in names if _ask_for_recheck(draft, name)] and stage.fans_out:
            draft.again(stage.id, Brief())
    return False


def _ask_for_recheck(draft: Draft, name: str) -> bool:
    record, stage = draft.stage(name), draft.plan.definition(name)
    number = record.brief.recheck
    if record.state == "succeeded" and record.last is not None:
        number = record.last.rechecks or record.last.number
    if number is None or stage.consequential or not stage.replay_safe:
        return False
    if not (runs_again(stage, record.attempts[number - 1]) or as_recheck(stage).verify):
        return False
    draft.again(name, Brief(recheck=number), given=None)
    return True


def runs_again(stage: Stage, attempt: Attempt) -> bool:
    """A command that changed nothing was itself a check, such as a test suite."""
    return stage.kind == "command" and attempt.snapshot == attempt.input


def contradiction(stage: Stage, earlier: Envelope, now: Envelope) -> str | None:
    """How a command that ran again differs in something that the run has gone by."""
    if sends_back(now) and not sends_back(earlier):
        return "it sends the work back"
    if stage.verdict and not verdict_in(now).advances:
        return "its verdict does not pass"
    if stage.skips and (
        needed := set(earlier.payload.get("skip", ())) - set(now.payload.get("skip", ()))
    ):
        return f"{listing(sorted(needed))} would be needed"
    if (field := stage.clone_field) and now.payload.get(field) != earlier.payload.get(field):
        return "it lists other clones"
    if undecidable(stage, now.payload):
        return "its routes cannot be decided"
    for edge in stage.edges:
        if (test := edge.condition) and holds(test, now.payload) != holds(test, earlier.payload):
            return f"the route to {edge.to} goes the other way"
    return None


def as_recheck(stage: Stage) -> Stage:
    """With only its `command` checks: the others test the envelope, which a merge leaves as is."""
    commands = tuple(c for c in stage.verify if c.type == "command" and "after" in c.phases)
    return stage.model_copy(update={"verify": commands})
