"""Getting a reply to its channel, part by part, and never twice unasked."""

from datetime import datetime, timedelta
from typing import Any

from msgspec.structs import replace

from sfg.catalog.agent_codes import AgentError, Code
from sfg.gitstore.sessions.records import Delivery, SessionState
from sfg.reconcilers.turn import messages as m
from sfg.reconcilers.turn.draft import Draft

RETRY_SECONDS = (5, 30, 120)
_LONGEST_WAIT_SECONDS = 86_400


def reconcile(state: SessionState, event: m.OfDelivery | None, scene: m.Scene) -> m.Decision:
    """The state's turn is the one that is meant, last or not. The holder is its sender."""
    draft, refusal = Draft(state, scene), None
    if _delivery(draft).state == "sending" and not scene.holder_alive:
        _move(draft, "unknown", problem="sfg was ended while it was sending.")
    delivery = _delivery(draft)
    is_mine = delivery.state == "sending" and delivery.lease == scene.lease
    match event:
        case m.Sending() if is_due(delivery, draft.now):
            _move(draft, "sending", lease=scene.lease, tries=delivery.tries + 1)
            draft.durable = True
        case m.Sent(characters) if is_mine:
            after = "pending" if draft.turn.unsent[characters:].strip() else "delivered"
            _move(draft, after, sent=delivery.sent + characters, setbacks=0, problem=None)
        case m.NotSent() if is_mine:
            _record_failure(draft, event)
        case m.Ordered():
            refusal = _record_order(draft, event)
    after_all = SessionState(draft.session, draft.last)
    return m.Decision(after_all, draft.notes, refusal=refusal, durable=draft.durable)


def is_due(delivery: Delivery, now: datetime) -> bool:
    return delivery.state == "pending" and (delivery.due_at or now) <= now


def _delivery(draft: Draft) -> Delivery:
    return draft.turn.delivery or Delivery(state="delivered")


def _record_failure(draft: Draft, event: m.NotSent) -> None:
    setbacks = _delivery(draft).setbacks
    if event.fate == "transient" and setbacks < len(RETRY_SECONDS):
        seconds = min(max(RETRY_SECONDS[setbacks], event.retry_after), _LONGEST_WAIT_SECONDS)
        due_at = draft.now + timedelta(seconds=seconds)
        _move(draft, "pending", problem=event.problem, setbacks=setbacks + 1, due_at=due_at)
    else:
        _move(draft, "unknown" if event.fate == "unknown" else "failed", problem=event.problem)


def _record_order(draft: Draft, event: m.Ordered) -> AgentError | None:
    state, which = _delivery(draft).state, f"turn {draft.turn.number} of {draft.session.id}"
    if state == "delivered":
        return AgentError(Code.INVALID, f"Nothing of {which} is undelivered.")
    if state == "sending":
        return AgentError(Code.SESSION_BUSY, f"The reply of {which} is being sent just now.")
    if event.what == "delivered":
        _move(draft, "delivered", ordered_by=event.by, problem=None)
    else:  # One try. A reply that still has retries left keeps them.
        setbacks = _delivery(draft).setbacks if state == "pending" else len(RETRY_SECONDS)
        _move(draft, "pending", ordered_by=event.by, setbacks=setbacks)
    return None


def _move(draft: Draft, state: Any, **fields: Any) -> None:
    """The turn follows its reply. One that only owes a notice has failed already, and stays so."""
    session, turn = draft.session, draft.turn
    delivery = replace(_delivery(draft), state=state, **{"lease": None, "due_at": None, **fields})
    turn = replace(turn, delivery=delivery)
    if turn.reply and state in ("failed", "unknown"):
        fate = "may or may not have arrived" if state == "unknown" else "has not arrived"
        problem = f"The {'rest of the ' * bool(delivery.sent)}reply {fate}. {delivery.problem}"
        turn = replace(turn, state="failed", code=str(Code.REPLY_UNDELIVERED), problem=problem)
    elif turn.reply:
        status: Any = "succeeded" if state == "delivered" else "delivering"
        turn = replace(turn, state=status, code=None, problem=None)
    draft.last = turn  # Not by `edit_turn`: the session's state is that of its last turn.
    draft.edit_session(
        owed=tuple(n for n in session.owed if n != turn.number or state != "delivered")
    )
    draft.notes.append(f"reply of turn {turn.number} {state}")
