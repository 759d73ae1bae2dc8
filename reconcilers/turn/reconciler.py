"""One decision about a conversation: what time and crashes have done, then the event."""

from sfg.catalog import grants
from sfg.catalog.agent_codes import AgentError, Code
from sfg.gitstore.sessions.records import ModelStep, SessionState, Turn
from sfg.reconcilers.turn import admission, calls
from sfg.reconcilers.turn import messages as m
from sfg.reconcilers.turn.draft import Draft

_CUT_OFF = "Your message could not be answered, because the agent was interrupted."


def reconcile(state: SessionState, event: m.Event | None, scene: m.Scene) -> m.Decision:
    """With no event, it is only a look. A second one changes nothing."""
    draft, refusal = Draft(state, scene), None
    if draft.is_busy and draft.session.lease and not scene.holder_alive:
        _lose_holder(draft, "The process that ran the turn has died.")
    if draft.is_busy:
        calls.time_out(draft)
    if isinstance(event, m.Message) and draft.notes:
        # Only the last turn is in the state, so its end is recorded before the next begins.
        return m.Decision(SessionState(draft.session, draft.last), draft.notes, again=True)
    try:
        _record(draft, event)
    except AgentError as error:
        refusal = error
    if draft.is_busy and event is None:
        _claim(draft)
    if draft.is_busy and draft.is_mine and refusal is None:
        calls.start_cleared(draft)
    after = SessionState(draft.session, draft.last)
    return m.Decision(after, draft.notes, draft.execute, refusal, draft.durable)


def _record(draft: Draft, event: m.Event | None) -> None:
    match event:
        case m.Message():
            admission.admit(draft, event)
        case m.Arrived():
            admission.enqueue(draft, event)
        case m.Decided():
            calls.decide(draft, event)
        case m.Stopped(by) if draft.is_busy:
            draft.end("cancelled", stopped_by=by)
        case m.Scored(number, score, usage):
            draft.spend(usage)
            if draft.turn.number == number:
                draft.edit_turn(groundedness=score, usage=draft.turn.usage + usage)
            draft.notes.append(f"turn {number} judged for groundedness")
        case m.Published(commit):
            draft.edit_session(published=commit)
            draft.notes.append(f"changes on {draft.session.branch}")
        case _ if event is not None and draft.is_busy and draft.is_mine:
            _hear_holder(draft, event)  # One that has lost the turn has nothing to add to it.


def _hear_holder(draft: Draft, event: m.Event) -> None:
    match event:
        case m.CallAsked():
            admission.check_budgets(draft, event)
        case m.Thought(text, usage, began, blocked):
            kept = "" if blocked else text
            draft.add(ModelStep(started_at=began, ended_at=draft.now, text=kept, usage=usage))
            draft.edit_turn(usage=draft.turn.usage + usage)
            draft.spend(usage)
            draft.notes.append(f"the model used {usage.tokens:,} tokens")
            _guard(draft, blocked)
        case m.Wanted():
            calls.consider(draft, event)
        case m.Returned():
            calls.record_result(draft, event)
        case m.CalleeWaits(waits) if (step := draft.turn.open_call) and step.child:
            if waits != (draft.turn.state == "waiting"):
                draft.edit_turn(state="waiting" if waits else "running")
                draft.notes.append(f"{step.child} {'waits' if waits else 'goes on'}")
        case m.Replied(text, blocked):
            _guard(draft, blocked)
            if draft.is_busy and draft.turn.incoming and text.strip():
                draft.end("delivering", reply=text)
                draft.owe()
            elif draft.is_busy:
                draft.end("succeeded", reply=text)
        case m.Faulted(code, problem):
            draft.fail(code, problem)
        case m.Left():
            _lose_holder(draft, "The process that ran the turn was ended.")


def _guard(draft: Draft, blocked: m.Blocked | None) -> None:
    draft.edit_turn(guarded=bool(draft.agent.guardrails.block_patterns))
    if blocked is not None:
        why = "matched it" if blocked.is_certain else "took too long on it. Simplify the pattern"
        problem = f"The reply is withheld: a guardrail's pattern {why}."
        draft.fail(Code.GUARDRAIL_BLOCKED, problem, blocked_by=blocked.pattern)


def _lose_holder(draft: Draft, problem: str) -> None:
    """A turn outlives its holder where nothing was under way that might then happen twice."""
    step = draft.turn.open_call
    if draft.turn.state == "waiting" or (step is not None and step.state == "cleared"):
        draft.edit_session(lease=None)
        draft.notes.append("released")
    elif (key := draft.turn.incoming) and _is_safe_to_repeat(draft.turn):
        draft.fail(Code.HOST_RESTARTED, f"{problem} Its message gets another turn.")
        draft.edit_session(queue=(key, *draft.session.queue))
    else:
        draft.fail(Code.HOST_RESTARTED, f"{problem} Send the message again.")
        draft.owe(_CUT_OFF)


def _is_safe_to_repeat(turn: Turn) -> bool:
    """Once, in case it is the message that brings sfg down."""
    return not turn.is_repeat and all(grants.only_reads(step.call.grant) for step in turn.calls)


def _claim(draft: Draft) -> None:
    if draft.scene.lease is not None and draft.session.lease is None:
        draft.edit_session(lease=draft.scene.lease)
        draft.notes.append("taken up")
