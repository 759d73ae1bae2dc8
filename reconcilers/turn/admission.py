"""Whether a message may start a turn, and whether the turn may call its model again."""

from datetime import timedelta

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.text import count, dollars, one_line
from sfg.gitstore.records import Usage
from sfg.gitstore.sessions.records import Session, SessionState, Turn
from sfg.gitstore.sessions.views import last_day, spent_today
from sfg.reconcilers.turn.draft import Draft
from sfg.reconcilers.turn.messages import Arrived, CallAsked, Message, Standing

MOST_MESSAGE_CHARACTERS = 200_000
MOST_QUEUED = 100


def enqueue(draft: Draft, event: Arrived) -> None:
    session = draft.session
    if not event.is_new:
        return
    if len(session.queue) >= MOST_QUEUED:
        raise AgentError(Code.SESSION_BUSY, f"{MOST_QUEUED} messages wait in {session.id}.")
    draft.edit_session(queue=(*session.queue, event.incoming.key))
    draft.notes.append(f"message queued from {session.source}")
    draft.durable = True


def next_in_queue(state: SessionState) -> str | None:
    """Not before the last reply has had its tries, so that replies arrive in order."""
    session, last = state.session, state.turn
    is_free = session.state == "open" and not (last and last.state == "delivering")
    return session.queue[0] if is_free and session.queue else None


def admit(draft: Draft, message: Message) -> None:
    session = draft.session
    if not message.text.strip() or len(message.text) > MOST_MESSAGE_CHARACTERS:
        size = f"1 to {MOST_MESSAGE_CHARACTERS:,} characters"
        raise AgentError(Code.INVALID, f"A message has {size}. Put more than that in a file.")
    check_standing(session, draft.scene.standing)
    if draft.is_busy:
        raise AgentError(
            Code.SESSION_BUSY,
            f"Turn {draft.turn.number} of {session.id} is {draft.turn.state}. Let it end, or stop "
            f"it: sfg agents stop {session.id}",
        )
    key, number = message.incoming, session.turns + 1
    if key and key != next_in_queue(SessionState(session, draft.last)):
        raise AgentError(Code.SESSION_BUSY, f"That message is not the next in {session.id}.")
    if not session.turns:  # However long the first message took to type.
        draft.edit_session(created_at=draft.now)
    reached = _limit_reached(draft) if session.turns and session.trial is None else None
    if reached and not key:
        raise AgentError(Code.LIMIT_REACHED, f"{reached} Start a new session.")
    draft.last = Turn(
        number=number,
        state="running",
        message=message.text,
        author=message.author,
        started_at=draft.now,
        base=session.code or message.base,
        incoming=key,
        is_repeat=bool(key and draft.last and draft.last.incoming == key),
    )
    title = session.title or one_line(message.text, 80)
    draft.edit_session(state="running", turns=number, title=title, lease=draft.scene.lease)
    draft.notes.append(f"turn {number} started")
    if key:
        draft.edit_session(queue=session.queue[1:])
    if reached:  # A channel's sender has no other way to hear of it than a turn's delivery.
        draft.fail(Code.LIMIT_REACHED, reached)


def check_standing(session: Session, standing: Standing) -> None:
    """By the agent as it is today, not as the session has it. An eval runs a disabled one."""
    name = session.agent
    if standing == "archived":
        raise AgentError(Code.ARCHIVED, f"The file of the agent {name} has been deleted.")
    if standing == "disabled" and session.trial is None:
        raise AgentError(Code.DISABLED, f"{name} is disabled. Enable it: sfg agents enable {name}")


def _limit_reached(draft: Draft) -> str | None:
    limits, session = draft.agent.limits, draft.session
    spent = (
        sum(last_day(session, draft.now).values(), Usage()) if limits.always_on else session.usage
    )
    if limits.cost_usd is not None and spent.priced_usd >= limits.cost_usd:
        period = " in 24 hours" * limits.always_on
        return f"The session has spent {dollars(spent.priced_usd)}{period} (`limits.cost_usd`)."
    if limits.always_on:
        return None
    if session.turns >= limits.max_turns:
        return f"The session has had its {count(limits.max_turns, 'turn')} (`limits.max_turns`)."
    if draft.now - session.created_at >= timedelta(minutes=limits.session_minutes):
        age = count(limits.session_minutes, "minute")
        return f"The session is more than {age} old (`limits.session_minutes`)."
    return None


def check_budgets(draft: Draft, event: CallAsked) -> None:
    """A turn has a run's budget, and shares the day's with the runs."""
    budget, turn = draft.scene.budget, draft.turn.usage
    today = draft.scene.others_today + spent_today(draft.session, draft.now)
    for name, spent, allowed in (
        ("The cap on this turn", turn.priced_usd, event.usd),
        ("`budget.run_usd`", turn.priced_usd, budget.run_usd),
        ("`budget.run_tokens`", turn.unpriced_tokens, budget.run_tokens),
        ("`budget.daily_usd`", today.priced_usd, budget.daily_usd),
        ("`budget.daily_tokens`", today.unpriced_tokens, budget.daily_tokens),
    ):
        if allowed is not None and spent >= allowed:
            problem = f"{name} is used up: {round(spent, 4):,} of {allowed:,}."
            return draft.fail(Code.LIMIT_REACHED, problem)
    return None
