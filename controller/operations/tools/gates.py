"""The tools that tell what waits for a person, and those with which a person answers a run."""

import json
from collections import Counter
from typing import Any, Literal

from msgspec.structs import asdict
from pydantic import Field

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.controller.agents.caller import Caller
from sfg.controller.operations import calling, inbox
from sfg.controller.operations.operation import operation
from sfg.controller.tools.tool import Arguments
from sfg.gitstore import answers, queries
from sfg.gitstore.records import Gate
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.views import GateView


class Which(Arguments):
    run_id: str | None = None


class AtGate(calling.OfRunOrStage):
    gate_id: str | None = Field(None, description="Needed only if several are open.")
    note: str | None = Field(None, description="Why. The next attempt is told.")
    subject: str | None = Field(None, description="The commit that you reviewed.")


class Answering(AtGate):
    answer: str | dict[str, Any] = Field(description="What list_waiting says the gate takes.")


class Deciding(AtGate):
    decision: Literal["extend", "continue", "abandon"]


@operation(Which)
def list_waiting(caller: Caller, args: Which) -> dict[str, Any]:
    """List what waits for a person: the open gates of runs, and agents' calls that need approval.
    Each has the command with which a person answers it. With runId, only that run's gates."""
    gates, unreadable = _open_gates(caller, args.run_id)
    return {
        "waiting": [asdict(gate) | {"takes": answers.EXPECTED.get(gate.kind)} for gate in gates],
        "approvals": [] if args.run_id else _approvals(caller),
        "unreadable": unreadable,
    }


@operation()
def get_waiting_summary(caller: Caller, _: Arguments) -> dict[str, Any]:
    """Count what waits for a person, by kind, by run and by agent, and tell since when."""
    gates, approvals = _open_gates(caller, None)[0], _approvals(caller)
    times = [*(gate.opened_at for gate in gates), *(call["opened_at"] for call in approvals)]
    return {
        "total": len(times),
        "oldest": min(times, default=None),
        "by_kind": dict(Counter([*(gate.kind for gate in gates), *["tool"] * len(approvals)])),
        "by_run": dict(Counter(gate.run for gate in gates)),
        "by_agent": dict(Counter(call["agent"] for call in approvals)),
    }


def _open_gates(caller: Caller, run_id: str | None) -> tuple[list[GateView], dict[str, str]]:
    runs, unreadable = queries.waiting(caller.store, run_id)
    return [gate for run in runs for gate in run.gates if gate.state == "open"], unreadable


def _approvals(caller: Caller) -> list[dict[str, Any]]:
    return [
        {
            "sessionId": state.session.id,
            "agent": state.session.agent,
            "id": gate.id,
            "tool": step.call.grant,
            "arguments": step.call.arguments,
            "opened_at": gate.opened_at,
            "command": answers.command(state.session.id, gate),
        }
        for state in Sessions(caller.store).unfinished()
        if state.turn and (gate := state.turn.open_gate) and (step := state.turn.open_call)
    ]


@operation(Answering)
def answer_gate(caller: Caller, args: Answering) -> dict[str, Any]:
    """Answer an open gate of a run, under your own name. Follow it with wait_run."""
    given = args.answer
    typed = given if isinstance(given, str) else json.dumps(given, ensure_ascii=False)
    return _answer(caller, args, typed)


@operation(Deciding)
def decide_feedback_loop(caller: Caller, args: Deciding) -> dict[str, Any]:
    """Decide a loop that has used up its replays: `extend` gives it one more, `continue` goes on
    with the work as it is, and `abandon` fails the stage."""
    return _answer(caller, args, args.decision, kind="loop")


def _answer(caller: Caller, at: AtGate, typed: str, kind: str | None = None) -> dict[str, Any]:
    store = caller.store
    calling.refresh(caller, at.run_id)
    state = store.load(at.run_id).state
    found: list[Gate] = [
        gate
        for gate in ([answers.find_gate(state, at.gate_id)] if at.gate_id else state.gates.values())
        if (at.gate_id or gate.state == "open")
        and at.stage_id in (None, gate.stage)
        and kind in (None, gate.kind)
    ]
    if not found:
        raise SfgError(f"{at.run_id} has no such open {kind or 'gate'}. See list_waiting.")
    if len(found) > 1:
        raise SfgError(f"Several are open. Give `gateId`: {listing(gate.id for gate in found)}.")
    return calling.post(
        caller, *inbox.decision(store, at.run_id, found[0].id, typed, at.note, at.subject)
    )
