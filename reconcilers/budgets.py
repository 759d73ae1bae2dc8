"""Budgets: what has been spent, what may be, and the gate between the two."""

from collections.abc import Iterator
from datetime import UTC, datetime, time, timedelta

from sfg.gitstore.records import Gate, Overrun, Usage
from sfg.gitstore.views import day_of, limits_of, measured
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.messages import CallAsked, Permit, Spent

_NAMES = {
    "usd": "The run's budget",
    "tokens": "The run's limit for tokens of unknown price",
    "minutes": "The run's working time",
    "daily_usd": "Today's budget for all runs",
    "daily_tokens": "Today's limit for tokens of unknown price",
}


def record_spending(draft: Draft, event: Spent) -> None:
    attempt = draft.stage(event.stage).last
    if attempt is None or (attempt.number, attempt.state) != (event.attempt, "running"):
        return
    totals, usage, day = draft.run.totals, event.usage, str(day_of(draft.now))
    draft.edit_attempt(event.stage, usage=attempt.usage + usage)
    by_day = totals.by_day | {day: totals.by_day.get(day, Usage()) + usage}
    draft.edit_totals(usage=totals.usage + usage, by_day=by_day)
    cost = "" if usage.cost_usd is None else f" (${usage.cost_usd:.4f})"
    amount = "an unknown number of" if usage.uncounted_calls else f"{usage.tokens:,}"
    draft.notes.append(f"{event.stage} used {amount} tokens{cost}")


def permit_call(draft: Draft, event: CallAsked) -> None:
    draft.actions.append(Permit(event.stage, overrun(draft, spends=True) is None))


def overrun(draft: Draft, *, spends: bool) -> Overrun | None:
    """The limit that bars more work. Work that costs nothing may start at a limit, not past it."""
    for limit in _limits(draft):
        if limit.spent > limit.allowed or (spends and limit.spent == limit.allowed):
            return limit
    return None


def _limits(draft: Draft) -> Iterator[Overrun]:
    run, budget, day = draft.run, draft.situation.manifest.budget, str(day_of(draft.now))
    yield from limits_of(run, budget, _working_seconds(draft))
    if not draft.plan.agents:
        return
    today = draft.situation.others_today + run.totals.by_day.get(day, Usage())
    yield measured(run, f"daily_usd {day}", "usd", today.priced_usd, budget.daily_usd)
    yield measured(run, f"daily_tokens {day}", "tokens", today.unpriced_tokens, budget.daily_tokens)


def _working_seconds(draft: Draft) -> float:
    totals = draft.run.totals
    # The time since a holder died was not spent working.
    if totals.counted_to is None or draft.before.run.lease != draft.situation.lease:
        return totals.working_seconds
    return totals.working_seconds + max((draft.now - totals.counted_to).total_seconds(), 0)


def count_working_time(draft: Draft) -> None:
    """Only along with another change, so that a pass in which nothing happens writes nothing."""
    if draft.changed:
        counted_to = draft.now if draft.in_state("running") else None
        draft.edit_totals(working_seconds=round(_working_seconds(draft), 3), counted_to=counted_to)


def describe(limit: Overrun) -> str:
    def amount(value: float) -> str:
        if limit.unit == "usd":
            return f"${value:.2f}" if value >= 0.1 or not value else f"${value:.4g}"
        return f"{value:,.0f} tokens" if limit.unit == "tokens" else f"{value:.3g} minutes"

    name = _NAMES[limit.limit.partition(" ")[0]]
    return f"{name} is used up: {amount(limit.spent)} of {amount(limit.allowed)}."


def open_gate(draft: Draft) -> Gate | None:
    return next((gate for gate in draft.open_gates() if gate.kind == "budget"), None)


def ask_for_more(draft: Draft, limit: Overrun) -> None:
    if open_gate(draft) is None:
        draft.wait_for_person("budget", None, str(draft.run.base), describe(limit), overrun=limit)


def lapses_at(gate: Gate) -> datetime | None:
    """A daily limit's gate is not needed once its day is over."""
    if gate.overrun is None or not gate.overrun.limit.startswith("daily"):
        return None
    return datetime.combine(day_of(gate.opened_at) + timedelta(days=1), time(), UTC)


def expire_lapsed_gate(draft: Draft) -> None:
    if (gate := open_gate(draft)) and (end := lapses_at(gate)) and end <= draft.now:
        draft.edit_gate(gate.id, state="expired")
        draft.notes.append(f"{gate.id} expired: a new day has begun")
