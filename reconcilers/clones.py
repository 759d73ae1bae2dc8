"""Stages that fan out: a Clone Chain's child, and a stage with `hosts` or `workstreams`.

Such a stage never runs. Its record stands for its clones, and sums them up.
"""

from typing import Any

from sfg.catalog.plan import Stage
from sfg.catalog.reasons import Reason
from sfg.catalog.text import count, listing
from sfg.gitstore.records import Brief, Envelope
from sfg.reconcilers.draft import Draft


def advance(draft: Draft, child: Stage) -> None:
    """For one that its parents let run: make its clones, ready them, or end it."""
    clones = draft.stage(child.id).clones
    if not clones and any(draft.state_of(leg) == "running" for leg in child.legs):
        return  # A leg of an earlier round is still being called off.
    clones = clones or _make(draft, child)
    # Without an emitter, the stage's own defaults hold: side by side, and none may fail.
    emitter = draft.plan.by_id[child.clone_of or child.id]
    blocker = None
    for clone in clones:
        state = draft.state_of(clone)
        if state == "pending" and blocker:
            draft.end_stage(clone, "skipped", Reason.PARENT_FAILED, f"{blocker} failed")
        elif state == "pending":
            draft.ready.append(clone)
        if emitter.clone_mode == "sequential":
            if not draft.stage(clone).ended:
                return
            if state == "failed" and not emitter.allow_failures:
                blocker = clone
    if all(draft.stage(clone).ended for clone in clones):
        _sum_up(draft, child, emitter, clones)


def _make(draft: Draft, child: Stage) -> tuple[str, ...]:
    made = sum(stage_id.startswith(f"{child.id}~") for stage_id in draft.stages)
    clones = tuple(child.legs) or tuple(
        f"{child.id}~{made + n}" for n in range(1, len(_items(draft, child)) + 1)
    )
    for clone in clones:
        draft.again(clone, Brief(replay=draft.stage(child.id).brief.replay), given=None)
    draft.edit_stage(child.id, clones=clones)
    draft.notes.append(f"{child.id} has {count(len(clones), 'clone')}")
    for clone in clones:
        if why := draft.why_not_needed(clone):
            draft.end_stage(clone, "skipped", Reason.NOT_NEEDED, why)
    return clones


def _sum_up(draft: Draft, child: Stage, emitter: Stage, clones: tuple[str, ...]) -> None:
    records = [draft.stage(clone) for clone in clones]
    failed = [record for record in records if record.state == "failed"]
    results = [commit for r in records if r.state == "succeeded" for commit in r.passes]
    if failed and not (emitter.allow_failures and (results or emitter.allow_empty)):
        message = f"{listing(record.id for record in failed)} failed. {failed[0].message}"
        draft.end_stage(child.id, "failed", failed[0].reason, message)
    else:
        draft.succeed(child.id, tuple(dict.fromkeys(results)) or draft.inputs(child.id))


def _items(draft: Draft, child: Stage) -> list[Any]:
    emitter = draft.plan.by_id[str(child.clone_of)]
    envelope = draft.stage(emitter.id).envelope
    return list(envelope.payload[str(emitter.clone_field)]) if envelope else []


def item_of(draft: Draft, clone: str) -> Any:
    child = draft.plan.definition(clone)
    return _items(draft, child)[draft.stage(child.id).clones.index(clone)]


def handed_to(draft: Draft, clone: str) -> dict[str, Envelope]:
    """A clone's one prior envelope: the emitter's summary, and its own element as the payload."""
    emitter, item = str(draft.plan.definition(clone).clone_of), item_of(draft, clone)
    summary = envelope.summary if (envelope := draft.stage(emitter).envelope) else emitter
    payload = item if isinstance(item, dict) else {"item": item}
    return {emitter: Envelope(status="success", summary=summary, artifacts=(), payload=payload)}
