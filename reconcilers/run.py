"""The run reconciler: from a run's records and what has just happened, to what happens next.

It looks at what is, not at what changed: asked again with its own answer and no events, it changes
nothing.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from datetime import datetime, timedelta

from sfg.catalog.plan import Plan
from sfg.catalog.reasons import Reason
from sfg.gitstore.records import Delivery, Merged, RunRecord, RunState, RunStatus
from sfg.reconcilers import attempts, budgets, conclusion, gates, orders, sharing, updates
from sfg.reconcilers import messages as m
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.routing import route
from sfg.reconcilers.schedule import is_due, schedule

PATIENCE = timedelta(minutes=5)
"""The longest that a controller holds a run that only waits for a time."""


def wants_a_controller(run: RunRecord, now: datetime, patience: timedelta) -> bool:
    """Whether a run might move with no word from a person."""
    if run.state == "waiting":
        return run.wake_at is not None and run.wake_at <= now
    if run.state == "queued" and run.reason is not None and run.wake_at is not None:
        return run.wake_at - now <= patience
    return not run.ended


def decide(
    plan: Plan,
    state: RunState,
    events: Sequence[m.Event],
    situation: m.Situation,
    merge: Callable[[m.Merge], Merged],
    publish: Callable[[RunRecord], m.Published],
) -> m.Decision:
    """`reconcile`, asked again for as long as it only wants a merge or a publication.

    Both are quick and can safely be repeated, so the caller does them on the spot, and all that
    follows from one event is recorded in one commit.
    """
    notes, later, durable = list[str](), list[m.Action](), False
    while True:
        step = reconcile(plan, state, events, situation)
        state, durable = step.state, durable or step.durable
        notes += step.notes
        later += [action for action in step.actions if not isinstance(action, m.Merge | m.Publish)]
        merges = {a.commits: merge(a) for a in step.actions if isinstance(a, m.Merge)}
        events = [publish(state.run) for a in step.actions if isinstance(a, m.Publish)]
        if not merges and not events:
            return m.Decision(state, notes, later, durable)
        started = sum(isinstance(action, m.Start) for action in step.actions)
        slots, known = situation.slots - started, {**situation.merges, **merges}
        situation = replace(situation, slots=slots, merges=known)


def reconcile(
    plan: Plan, state: RunState, events: Sequence[m.Event], situation: m.Situation
) -> m.Decision:
    draft = Draft(plan, state, situation)
    for event in events:
        _record(draft, event)
    if not draft.run.ended:
        _advance(draft)
    if not draft.run.ended:
        _settle(draft)
    budgets.count_working_time(draft)
    return draft.decision()


def _record(draft: Draft, event: m.Event) -> None:
    match event:
        case m.Spent():
            budgets.record_spending(draft, event)
        case m.CallAsked():
            budgets.permit_call(draft, event)
        case m.Ended():
            attempts.record_end(draft, event)
        case m.Decided():
            gates.record_decision(draft, event)
        case m.Ordered():
            orders.record_order(draft, event)
        case m.Published():
            conclusion.record_publication(draft, event)
        case Delivery():
            conclusion.record_delivery(draft, event)


def _advance(draft: Draft) -> None:
    if attempts.call_off(draft):
        return
    if draft.run.cancelled_by is not None:
        conclusion.wind_down(draft)
        return
    budgets.expire_lapsed_gate(draft)
    if updates.is_merging(draft):
        return
    route(draft)
    while schedule(draft):
        route(draft)
    conclusion.conclude(draft)


def _settle(draft: Draft) -> None:
    """The one place that says what state an unfinished run is in, and whether it is held."""
    if any(isinstance(action, m.Merge | m.Publish) for action in draft.actions):
        return  # The decision is not complete yet.
    situation, open_gates = draft.situation, draft.open_gates()
    pending = [draft.stage(name) for name in draft.ready if draft.state_of(name) == "pending"]
    delayed = [stage for stage in pending if not is_due(draft, stage.id)]
    times = [*(stage.brief.not_before for stage in delayed), *map(budgets.lapses_at, open_gates)]
    has_work = len(delayed) < len(pending) or any(
        stage.brief.not_before and stage.brief.not_before - situation.now <= situation.patience
        for stage in delayed
    )
    draft.edit_run(wake_at=min(filter(None, times), default=None))

    if draft.in_state("running") or (has_work and situation.may_work and not draft.needs_remote):
        _hold(draft)
    elif has_work or draft.needs_remote:
        # A run that was under way stays `running`, which with no holder reads as interrupted.
        _release(draft, "running" if draft.run.state == "running" else "queued", None, None)
    elif open_gates:
        _release(draft, "waiting", Reason.GATE_OPEN, f"{open_gates[0].id}: {open_gates[0].message}")
    else:
        _release(draft, "queued", delayed[0].reason, f"{delayed[0].id}: {delayed[0].message}")


def _hold(draft: Draft) -> None:
    run, lease = draft.run, draft.situation.lease
    if run.lease != lease and not draft.notes:
        draft.notes.append("run taken over" if run.state == "running" else "run claimed")
    until = sharing.lease_end(run, lease, draft.now, draft.situation.manifest.sync)
    if until != run.lease_until and not draft.notes:
        draft.notes.append(sharing.RENEWED)
    started_at = run.started_at or draft.now
    draft.edit_run(lease_until=until)
    draft.edit_run(state="running", reason=None, message=None, lease=lease, started_at=started_at)


def _release(draft: Draft, state: RunStatus, reason: str | None, message: str | None) -> None:
    run = draft.run
    if run.state != state or run.lease == draft.situation.lease:
        draft.notes.append("run released" if state == "running" else f"run {state}")
        draft.durable = True
    started_at = run.started_at or (draft.now if state == "waiting" else None)
    draft.edit_run(state=state, reason=reason, message=message, started_at=started_at)
    draft.edit_run(lease=None, lease_until=None)
