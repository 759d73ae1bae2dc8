"""Whether a message may start a turn, and whether the turn may call its model again."""

from datetime import timedelta

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.text import count, dollars, one_line
from sfg.gitstore.records import Usage
from sfg.gitstore.session_records import Session, Turn
from sfg.gitstore.session_views import last_day, spent_today
from sfg.reconcilers.turn.draft import Draft
from sfg.reconcilers.turn.messages import CallAsked, Message, Standing

MOST_MESSAGE_CHARACTERS = 200_000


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
    if not session.turns:  # However long the first message took to type.
        draft.edit_session(created_at=draft.now)
    elif session.trial is None and (reached := _limit_reached(draft)):
        raise AgentError(Code.LIMIT_REACHED, f"{reached} Start a new session.")
    number = session.turns + 1
    draft.last = Turn(
        number=number,
        state="running",
        message=message.text,
        author=message.author,
        started_at=draft.now,
        base=session.code or message.base,
    )
    title = session.title or one_line(message.text, 80)
    draft.edit_session(state="running", turns=number, title=title, lease=draft.scene.lease)
    draft.notes.append(f"turn {number} started")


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
