"""What follows from a person's answer, for each kind of gate."""

from collections.abc import Callable
from typing import Any

from msgspec.structs import replace

from sfg.catalog.reasons import Reason
from sfg.gitstore import answers, quorum
from sfg.gitstore.records import Answer, Envelope, Exchange, Gate, LoopVerdict, Question, Vote
from sfg.reconcilers import conclusion, escalations, failures, loops
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.messages import Decided
from sfg.reconcilers.routing import undecidable


def record_decision(draft: Draft, event: Decided) -> None:
    gate_id, by = event.decision.gate, event.by
    try:
        if event.objection:
            raise answers.RefusedAnswerError(event.objection)
        answer = answers.judge(draft.state, event.decision)
        quorum.check(gate := draft.gates[gate_id], by, answer)
    except answers.RefusedAnswerError as error:
        _record_refusal(draft, event, str(error))
        return
    draft.durable = True
    if by.route == "file" and by.blob:
        draft.edit_run(decisions=(*draft.run.decisions, by.blob))
    if gate.quorum:
        draft.edit_gate(gate_id, votes=(*gate.votes, Vote(by=by, answer=answer)))
    if not quorum.is_settled(draft.gates[gate_id], answer):
        draft.notes.append(f"{gate_id} stays open. {quorum.needs(draft.gates[gate_id])}")
        return
    draft.close_gate(gate_id, answer, by)
    draft.notes.append(
        f"{gate_id} answered by {_who(draft.gates[gate_id])}: {answer.choice or 'text'}"
    )
    gate = draft.gates[gate_id]
    _CONSEQUENCES.get(gate.kind, _answer_question)(draft, gate, answer)


def _record_refusal(draft: Draft, event: Decided, why: str) -> None:
    """A file or a comment can be judged again. An inbox entry is deleted, so this notes why."""
    if event.by.route in ("file", "github"):
        return
    said = f"An answer from {event.by.author} did not count. {why}"
    draft.notes.append(said)
    if gate := draft.gates.get(event.decision.gate):
        draft.edit_gate(gate.id, refusals=(*gate.refusals, said))


def _who(gate: Gate) -> str:
    return quorum.decided_by(gate) or (gate.decided and gate.decided.path) or "someone"


def _said(gate: Gate, verb: str, answer: Answer) -> str:
    return f"{verb} by {_who(gate)}" + (f": {answer.text}" if answer.text else ".")


def _answer_ask(draft: Draft, gate: Gate, answer: Answer) -> None:
    stage = draft.plan.definition(str(gate.stage))
    stage_id, approved, verdict = str(gate.stage), answer.choice == "approve", None
    if stage.loop:
        back = LoopVerdict(action="send_back", target=stage.loop.to)
        verdict = LoopVerdict(action="continue") if approved else back
    envelope = Envelope(
        status="success" if approved or verdict else "failure",
        summary=_said(gate, "Approved" if approved else "Rejected", answer),
        artifacts=(),
        payload={"decision": answer.choice, "note": answer.text or ""},
        feedback_loop=verdict,
    )
    reason, message = Reason.DECLINED, envelope.summary
    if envelope.status == "success":
        reason, message = Reason.CONDITION_ERROR, undecidable(stage, envelope.payload) or ""
    ending = {"ended_at": draft.now, "envelope": envelope, "snapshot": gate.subject}
    if message:
        draft.edit_attempt(stage_id, state="failed", reason=reason, message=message, **ending)
        draft.end_stage(stage_id, "failed", reason, message)
    else:
        draft.edit_attempt(stage_id, state="succeeded", **ending)
        loops.after_success(draft, stage_id)


def _answer_question(draft: Draft, gate: Gate, answer: Answer) -> None:
    assert gate.question is not None
    reply = {"promptId": gate.question.id, **_reply(gate.question, answer)}
    exchange = Exchange(kind=gate.kind, accepted=answer.choice != "reject")
    stage = draft.stage(str(gate.stage))
    assert stage.brief.resumption is not None
    resumption = replace(stage.brief.resumption, reply=reply)
    draft.edit_brief(stage.id, exchanges=(*stage.brief.exchanges, exchange), resumption=resumption)
    _go_on(draft, stage.id)


def _reply(question: Question, answer: Answer) -> dict[str, Any]:
    """The answer in the shape that Stageflow's prompts expect."""
    reply: dict[str, Any] = {"kind": question.kind}
    if question.questions:
        reply["answers"] = {q.id: _reply(q, answer.parts[str(q.id)]) for q in question.questions}
    if answer.choice:
        reply["decision"] = "accept" if answer.choice == "approve" else "reject"
    return reply | ({"text": answer.text} if answer.text else {})


def _go_on(draft: Draft, stage_id: str) -> None:
    draft.again(stage_id, draft.stage(stage_id).brief)


def _answer_grant(draft: Draft, gate: Gate, answer: Answer) -> None:
    if answer.choice == "approve":
        draft.edit_brief(str(gate.stage), granted=gate.subject)
        _go_on(draft, str(gate.stage))
    else:
        draft.end_stage(str(gate.stage), "failed", Reason.DECLINED, _said(gate, "Refused", answer))


def _answer_recovery(draft: Draft, gate: Gate, answer: Answer) -> None:
    if answer.choice == "approve":
        failures.repair(draft, str(gate.stage), answer.text)
    else:
        message = _said(gate, "Stopped", answer)
        draft.end_stage(str(gate.stage), "failed", Reason.RECOVERY_STOPPED, message)


def _answer_loop(draft: Draft, gate: Gate, answer: Answer) -> None:
    stage_id = str(gate.stage)
    if answer.choice == "extend":
        draft.edit_stage(stage_id, extra_replays=draft.stage(stage_id).extra_replays + 1)
        loops.send_back(draft, stage_id)
    elif answer.choice == "continue":
        draft.succeed(stage_id, (gate.subject,))
    else:
        draft.end_stage(stage_id, "failed", Reason.LOOP_EXHAUSTED, _said(gate, "Abandoned", answer))


def _answer_conflict(draft: Draft, gate: Gate, answer: Answer) -> None:
    message = f"{gate.message} {_said(gate, 'Left unsettled', answer)}"
    if gate.stage is not None and answer.commit:
        _go_on(draft, gate.stage)
    elif gate.stage is not None:
        draft.end_stage(gate.stage, "failed", Reason.MERGE_CONFLICT, message)
    elif not answer.commit:
        conclusion.end_run(draft, "failed", Reason.MERGE_CONFLICT, message)


def _answer_manual(draft: Draft, gate: Gate, answer: Answer) -> None:
    """Only a refusal comes as an answer. The work itself comes with the order `submit`."""
    draft.end_stage(str(gate.stage), "failed", Reason.DECLINED, _said(gate, "Declined", answer))


def _answer_budget(draft: Draft, gate: Gate, answer: Answer) -> None:
    assert gate.overrun is not None
    if answer.choice == "reject":
        draft.edit_run(budget_refused=True)
    else:
        doubled = 2 * max(gate.overrun.allowed, gate.overrun.spent) or 1
        draft.edit_run(raised=draft.run.raised | {gate.overrun.limit: answer.amount or doubled})


def _answer_escalation(draft: Draft, gate: Gate, answer: Answer) -> None:
    if answer.choice == "reject":
        draft.end_stage(str(gate.stage), "failed", Reason.DECLINED, _said(gate, "Stopped", answer))
    else:
        escalations.apply(draft, gate)


def _answer_until(draft: Draft, gate: Gate, answer: Answer) -> None:
    if answer.choice == "reject":
        draft.edit_run(cancelled_by=gate.decided)


_CONSEQUENCES: dict[str, Callable[[Draft, Gate, Answer], None]] = {
    "ask": _answer_ask,
    "grant": _answer_grant,
    "recovery": _answer_recovery,
    "loop": _answer_loop,
    "conflict": _answer_conflict,
    "budget": _answer_budget,
    "manual": _answer_manual,
    "escalation": _answer_escalation,
    "until": _answer_until,
}
