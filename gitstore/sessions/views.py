"""What can be told from a conversation's records, in the shapes that `--json` prints. Pure."""

from datetime import UTC, datetime, timedelta
from typing import Any

from sfg.gitstore import views
from sfg.gitstore.records import Usage
from sfg.gitstore.sessions.records import Delivery, Session, ToolStep, Turn


def hour_of(moment: datetime) -> str:
    return f"{moment.astimezone(UTC):%Y-%m-%dT%H}"


def last_day(session: Session, now: datetime) -> dict[str, Usage]:
    """By whole hours, so that it errs on the side of counting too much."""
    earliest = hour_of(now - timedelta(hours=24))
    return {hour: usage for hour, usage in session.by_hour.items() if hour >= earliest}


def spent_today(session: Session, now: datetime) -> Usage:
    day = str(views.day_of(now))
    return sum((usage for hour, usage in session.by_hour.items() if hour.startswith(day)), Usage())


def summary(session: Session, is_held: bool) -> dict[str, Any]:
    is_cut_off = session.state == "running" and session.lease is not None and not is_held
    return {
        "id": session.id,
        "agent": session.agent,
        "revision": session.revision,
        "state": "interrupted" if is_cut_off else session.state,
        "title": session.title,
        "source": session.source,
        "author": session.author,
        "parent": session.parent,
        "model": session.model,
        "turns": session.turns,
        "queued": len(session.queue),
        "undelivered": session.owed,
        "tokens": session.usage.tokens,
        "cost_usd": session.usage.cost_usd,
        "branch": session.branch if session.published else None,
        "created_at": session.created_at,
        "updated_at": session.updated_at,
    }


def turn_json(turn: Turn, session_id: str = "") -> dict[str, Any]:
    return {
        "number": turn.number,
        "state": turn.state,
        "message": turn.message,
        "author": turn.author,
        "reply": turn.reply,
        "code": turn.code,
        "problem": turn.problem,
        "calls": [_call_json(step, session_id) for step in turn.calls],
        "groundedness": turn.groundedness and turn.groundedness.value,
        "tokens": turn.usage.tokens,
        "cost_usd": turn.usage.cost_usd,
        "started_at": turn.started_at,
        "ended_at": turn.ended_at,
        "expires_at": turn.expires_at,
        "delivery": turn.delivery and _delivery_json(turn.delivery),
    }


def _delivery_json(delivery: Delivery) -> dict[str, Any]:
    shown = ("state", "notice", "sent", "tries", "due_at", "problem")
    return {name: getattr(delivery, name) for name in shown}


def _call_json(step: ToolStep, session_id: str) -> dict[str, Any]:
    return {
        "tool": step.call.grant,
        "arguments": step.call.arguments,
        "outcome": step.outcome,
        "code": step.code,
        "result": step.result,
        "failed": step.failed,
        "approval": step.gate and views.gate_view(session_id, step.gate),
        "session": step.child,
    }


def approval(session: Session, turn: Turn | None) -> dict[str, Any] | None:
    """The one that the session waits for, with the exact call."""
    if turn is None or turn.open_call is None or (gate := turn.open_gate) is None:
        return None
    return {
        "session": session.id,
        "agent": session.agent,
        "tool": turn.open_call.call.grant,
        "arguments": turn.open_call.call.arguments,
        "expires_at": turn.expires_at,
        "gate": views.gate_view(session.id, gate),
    }
