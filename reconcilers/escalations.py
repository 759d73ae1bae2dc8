"""Escalations: a stage on call drafts a ruling, and a person or their `auto_rule` applies it."""

from typing import Any

import msgspec

from sfg.catalog.reasons import Reason
from sfg.catalog.text import one_line
from sfg.gitstore import quorum
from sfg.gitstore.records import Answer, Brief, Gate, Replay, Ruling, as_blockers
from sfg.reconcilers import verdicts
from sfg.reconcilers.contract import as_json, verdict_in
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.ownership import Assignment, assign

_CANNOT = {
    "authority": "It needs a permission that only a person can give",
    "information": "It needs a fact that is not on record",
    "value": "It is a trade-off that nobody has ranked",
}


def refer(draft: Draft, stage_id: str) -> None:
    rule, last = draft.plan.definition(stage_id).verdict, draft.stage(stage_id).attempts[-1]
    if rule is None or (arbiter := rule.escalate_to) is None:
        _put_to_person(draft, stage_id, None)
        return
    earlier = draft.stage(arbiter).clones
    name = f"{arbiter}~{len(earlier) + 1}"
    escalation = as_json(last.envelope)
    context = {"source_stage_id": stage_id, "escalation": escalation}
    despite_halt = draft.stage(stage_id).brief.despite_halt
    replay = Replay(context=context, start_from=last.snapshot)
    draft.again(name, Brief(replay=replay, despite_halt=despite_halt))
    draft.again(arbiter, Brief(), clones=(*earlier, name))
    message = one_line(verdict_in(last.envelope).decision_needed, 1000)
    draft.edit_stage(stage_id, state="waiting", reason=Reason.ESCALATED, message=message)
    draft.edit_brief(stage_id, referred_to=name)
    draft.notes.append(f"{stage_id} escalated: {message}")


def take_rulings(draft: Draft) -> None:
    """A ruling that could not be had leaves the question to a person, and fails nothing."""
    for stage in draft.in_state("waiting"):
        name = stage.brief.referred_to
        if stage.reason != Reason.ESCALATED or draft.state_of(stage.id) != "waiting":
            continue
        if name and (drafted := draft.stage(name)).ended:
            envelope = drafted.envelope if drafted.state == "succeeded" else None
            ruling = msgspec.convert(envelope.payload, Ruling) if envelope else None
            _put_to_person(draft, stage.id, ruling)


def stand_by(draft: Draft) -> None:
    """Like a clone child, a stage on call never runs itself. It passes on no code."""
    stages = draft.plan.stages
    for arbiter in (s.id for s in stages if s.on_call and draft.state_of(s.id) == "pending"):
        clones = draft.stage(arbiter).clones
        if clones and all(draft.stage(name).ended for name in clones):
            draft.succeed(arbiter, ())
        elif not clones and all(s.on_call or draft.stage(s.id).ended for s in stages):
            draft.end_stage(arbiter, "skipped", Reason.NOT_NEEDED, "Nothing was escalated.")
        draft.ready += (name for name in clones if draft.state_of(name) == "pending")


def _put_to_person(draft: Draft, stage_id: str, ruling: Ruling | None) -> None:
    last = draft.stage(stage_id).attempts[-1]
    verdict, subject = verdict_in(last.envelope), str(last.snapshot)
    parts = [verdict.escalation_reason, verdict.decision_needed]
    parts.append(f"Options: {'; '.join(verdict.options)}." if verdict.options else "")
    if ruling and ruling.cannot_decide:
        parts.append(f"{_CANNOT[ruling.cannot_decide]}: {ruling.question}")
    elif ruling:
        parts.append(f"Proposed ({ruling.category}): {ruling.decision}")
    message = " ".join(one_line(part, 2000) for part in parts if part)
    if ruling and not verdict.veto and _is_granted(draft, stage_id, ruling):
        answer = Answer(choice="approve")
        gate = draft.add_granted(
            "escalation", stage_id, subject, message, "auto_rule", answer, ruling=ruling
        )
        draft.notes.append(f"{gate} answered by the request's auto_rule: {ruling.category}")
        apply(draft, draft.gates[gate])
    else:
        draft.wait_for_person("escalation", stage_id, subject, message, ruling=ruling)


def _is_granted(draft: Draft, stage_id: str, ruling: Ruling) -> bool:
    """A request cannot list `unclassified`, so that is never granted."""
    was_used = any((g.stage, g.authority) == (stage_id, "auto_rule") for g in draft.gates.values())
    listed = ruling.category in (draft.run.request or {}).get("auto_rule", ())
    is_barred = ruling.cannot_decide or was_used or verdicts.is_exhausted(draft, stage_id)
    return listed and not is_barred and draft.plan.definition(stage_id).approval is None


def apply(draft: Draft, gate: Gate) -> None:
    """A ruling passes nothing by itself: work runs again, knowing of it, and is judged again."""
    stage_id = str(gate.stage)
    rule, last = draft.plan.definition(stage_id).verdict, draft.stage(stage_id).attempts[-1]
    assert rule is not None
    is_taken = gate.answer is not None and gate.answer.choice == "approve"
    fixes = as_blockers(gate.ruling.fixes if gate.ruling and is_taken else ())
    # A stage that sums up others names those whose question it has passed on.
    askers = [b for b in verdict_in(last.envelope).blockers if b.stage in rule.repair]
    if rule.repair and (blockers := [*fixes, *askers]):
        assignment = assign(draft, rule.repair, blockers)
    else:
        assignment = Assignment(stage_id, {stage_id: fixes}, [])
    verdicts.send_back(draft, stage_id, assignment)


def in_force(draft: Draft) -> list[dict[str, Any]]:
    """The run's rulings, as every later attempt is told them."""
    found = []
    for gate in (gate for gate in draft.gates.values() if gate.kind == "escalation"):
        if gate.answer is not None and gate.answer.choice != "reject":
            taken = gate.ruling.decision if gate.ruling and gate.answer.choice else None
            found.append(
                {
                    "stage": gate.stage,
                    "question": gate.message,
                    "decision": " ".join(filter(None, (taken, gate.answer.text))),
                    "by": gate.authority or quorum.decided_by(gate) or "a person",
                }
            )
    return found
