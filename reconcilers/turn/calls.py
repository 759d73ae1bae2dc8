"""The tool gate: the path guard, then the grant, then asking a person."""

import hashlib
import json
from datetime import timedelta

from msgspec.structs import replace

from sfg.catalog import grants
from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.text import one_line
from sfg.gitstore import answers
from sfg.gitstore.records import Gate
from sfg.gitstore.sessions.records import Call, ToolStep
from sfg.reconcilers.evals import trial
from sfg.reconcilers.turn import admission
from sfg.reconcilers.turn.draft import Draft
from sfg.reconcilers.turn.messages import Decided, Returned, Wanted

MOST_CALLS = 1_000


def consider(draft: Draft, event: Wanted) -> None:
    call, session, now = event.call, draft.session, draft.now
    if len(draft.turn.calls) >= MOST_CALLS:
        return draft.fail(Code.LIMIT_REACHED, f"The turn has made {MOST_CALLS:,} tool calls.")
    step = ToolStep(call=call, state="cleared", started_at=now)
    if objection := _objection(draft, event):
        code, why = objection
        told = f"Refused ({code}). {why}"
        ended = replace(step, state="done", ended_at=now, failed=True)
        draft.add(replace(ended, outcome="refused", code=str(code), result=told))
        return draft.notes.append(f"{call.grant} refused: {code}")
    draft.add(step)
    asks = draft.agent.must_ask(call.grant) and call.digest not in session.approved
    if session.trial is not None:
        outcome, result, failed = trial.handle(session.trial, call, asks_first=asks)
        if outcome != "ran":
            draft.close_call(outcome, result, failed=failed)
            draft.notes.append(f"{call.grant} {outcome}")
    elif asks:
        _ask(draft, call)
    return None


def _objection(draft: Draft, event: Wanted) -> tuple[Code, str] | None:
    agent, grant = draft.agent, event.call.grant
    callee, operation = grants.callee_of(grant), grants.operation_of(grant)
    if draft.turn.open_call is not None:
        return Code.SESSION_BUSY, "Another call is under way. Make one at a time."
    if event.trespass:
        return Code.PATH_FORBIDDEN, event.trespass
    if operation and operation.is_for_operators:
        return Code.APPROVAL_FORBIDDEN, "Only a person can do that."
    if callee is not None and not agent.holds(grant):
        return Code.DELEGATE_NOT_ALLOWED, f"`{one_line(callee, 80)}` is not one of your sub-agents."
    if not agent.holds(grant):
        return Code.TOOL_NOT_GRANTED, f"You have no tool `{one_line(event.call.name, 80)}`."
    if callee is not None and draft.session.depth >= agent.sub_agent_depth:
        return Code.DELEGATE_DEPTH_EXCEEDED, "Agents may not call agents any deeper than this."
    return (Code.INVALID, event.unfit) if event.unfit else None


def _ask(draft: Draft, call: Call) -> None:
    number = draft.session.gates + 1
    shown = json.dumps(call.arguments, ensure_ascii=False)
    gate = Gate(
        id=f"call-{number}",
        stage=None,
        kind="tool",
        state="open",
        subject=call.digest,
        message=one_line(f"{draft.agent.id} asks to call {call.grant} with {shown}", 500),
        opened_at=draft.now,
    )
    timeout = timedelta(minutes=draft.agent.approvals.timeout_minutes)
    draft.edit_call(state="asking", gate=gate)
    draft.edit_turn(state="waiting", expires_at=draft.now + timeout)
    draft.edit_session(gates=number)
    draft.notes.append(f"{gate.id} opened: {call.grant}")


def decide(draft: Draft, event: Decided) -> None:
    decision, calls = event.decision, draft.last.calls if draft.last else []
    gate = next((s.gate for s in calls if s.gate and s.gate.id == decision.gate), None)
    if gate is None or gate.state != "open":
        if gate and gate.state == "expired" and draft.turn.state != "cancelled":
            raise AgentError(Code.APPROVAL_EXPIRED, f"{gate.id} has timed out.")
        named = f" `{one_line(decision.gate)}`" if decision.gate else ""
        raise AgentError(Code.APPROVAL_NOT_PENDING, f"{decision.run} waits for no approval{named}.")
    try:
        answer = answers.judge_at(gate, decision)
    except answers.RefusedAnswerError as error:
        raise AgentError(Code.INVALID, str(error)) from None
    if answer.choice == "approve":
        admission.check_standing(draft.session, draft.scene.standing)
    draft.edit_call(
        gate=replace(gate, state="answered", answer=answer, decided=event.by, decided_at=draft.now)
    )
    if answer.choice == "approve":
        draft.edit_call(state="cleared")
        draft.edit_turn(state="running", expires_at=None)
        draft.edit_session(approved=(*draft.session.approved, gate.subject))
    else:
        note = f" They said: {answer.text}" if answer.text else ""
        draft.close_call("denied", f"A person denied this call. Do not try it again.{note}")
    draft.notes.append(f"{gate.id} answered by {event.by.author}: {answer.choice}")
    draft.durable = True


def time_out(draft: Draft) -> None:
    gate, deadline = draft.turn.open_gate, draft.turn.expires_at
    if gate is None or deadline is None or draft.now < deadline:
        return
    draft.expire_gate()
    draft.close_call("skipped", "Nobody approved this call in time, so it was skipped.")
    draft.notes.append(f"{gate.id} expired")
    if draft.agent.approvals.on_timeout == "deny":
        draft.fail(Code.APPROVAL_EXPIRED, f"Nobody answered {gate.id} in time.")


def start_cleared(draft: Draft) -> None:
    step = draft.turn.open_call
    if step is None or step.state != "cleared":
        return
    child = None
    if callee := grants.callee_of(step.call.grant):
        # From where it is called, so that whoever goes on with the turn finds the same one.
        place = f"{draft.session.id} {draft.turn.number} {len(draft.turn.steps)}"
        child = f"{callee}-{hashlib.sha256(place.encode()).hexdigest()[:10]}"
    draft.edit_call(state="running", child=child)
    draft.execute = draft.turn.open_call
    draft.notes.append(f"{step.call.grant} started")
    draft.durable |= step.gate is not None


def record_result(draft: Draft, event: Returned) -> None:
    step = draft.turn.open_call
    if step is None or step.state != "running":
        return
    if event.refusal is not None:
        told = f"Refused ({event.refusal}). {event.text}"
        draft.close_call("refused", told, code=str(event.refusal))
    else:
        draft.close_call("ran", event.text, failed=event.failed)
    if event.code is not None and (draft.session.code or event.code != draft.turn.base):
        draft.edit_session(code=event.code)
    fate = (
        f"refused: {event.refusal}" if event.refusal else "failed" if event.failed else "returned"
    )
    draft.notes.append(f"{step.call.grant} {fate}")
