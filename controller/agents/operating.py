"""What a person does to a session: decide its approval, or stop its turn."""

from contextlib import closing

from sfg.catalog.agent_codes import AgentError, Code
from sfg.controller.agents import settings
from sfg.controller.agents.ledger import Ledger
from sfg.gitstore.inbox_records import DecisionEntry
from sfg.gitstore.records import Origin
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import SessionState
from sfg.gitstore.store import Store
from sfg.reconcilers.turn import messages as m


def decide(
    store: Store,
    session_id: str,
    answer: str,
    by: Origin,
    *,
    gate: str | None = None,
    note: str | None = None,
    subject: str | None = None,
) -> SessionState:
    """For a session that waits for a sub-agent, it is the sub-agent's approval that is decided."""
    if settings.is_in_a_stage():
        raise AgentError(Code.APPROVAL_FORBIDDEN, "Only a person can decide an approval.")
    sessions = Sessions(store)
    state = sessions.innermost(sessions.load(session_id).state)
    calls = state.turn.calls if state.turn else []
    asked = [step.gate for step in calls if step.gate and gate in (None, step.gate.id)]
    decision = DecisionEntry(
        run=state.session.id,
        gate=asked[-1].id if asked else gate or "",
        subject=subject or (asked[-1].subject if asked else ""),
        answer=answer,
        note=note,
    )
    with closing(Ledger.of(store, state.session.id)) as ledger:
        return ledger.apply(m.Decided(decision, by)).state


def stop(store: Store, session_id: str, by: Origin) -> SessionState:
    """Its sub-agents stop too. Whoever holds the turn sees that, and ends what is running."""
    with closing(Ledger.of(store, session_id)) as ledger:
        state = ledger.apply(m.Stopped(by)).state
        ledger.publish()
    stop_callee(store, state, by)
    return state


def stop_callee(store: Store, state: SessionState, by: Origin) -> None:
    """For a turn that has ended while a sub-agent worked for it."""
    for step in state.turn.calls if state.turn else ():
        if step.outcome == "aborted" and step.child and Sessions(store).tip(step.child):
            stop(store, step.child, by)
