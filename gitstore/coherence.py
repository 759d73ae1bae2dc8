"""Whether a run's files agree with each other. Each can decode, and the run be damaged still."""

from collections.abc import Iterator
from graphlib import CycleError

from sfg.catalog.plan import Plan
from sfg.gitstore.records import Gate, RunState


def contradictions(plan: Plan, state: RunState) -> Iterator[str]:
    """Take only the first: each check counts on those before it."""
    if len(plan.by_id) < len(plan.stages):
        yield "two stages have one id"
    for stage in plan.stages:
        for route in stage.route:
            if route.to not in plan.by_id:
                yield f"{stage.id} leads to a stage that is not there"
        for parent in stage.parents:
            if (parent, stage.id) not in plan.edges:
                yield f"{stage.id} follows a stage that does not lead to it"
    try:
        _ = plan.in_order
    except CycleError:
        yield "its stages form a circle"
    for name in (*state.stages, *(gate.stage for gate in state.gates.values())):
        if name is not None and name.partition("~")[0] not in plan.by_id:
            yield f"it has a record of {name!r}, which is not one of its stages"
    for record in state.stages.values():
        if record.state == "running" and not record.attempts:
            yield f"{record.id} is running with no attempt"
    for gate in state.gates.values():
        if gate.state == "open" and not _can_be_answered(gate, state):
            yield f"its gate {gate.id!r} lacks what it is about"


def _can_be_answered(gate: Gate, state: RunState) -> bool:
    match gate.kind:
        case "budget":
            return gate.overrun is not None
        case "ask" | "recovery" | "loop":
            return bool(state.stage(gate.stage or "").attempts)
        case "free_text" | "confirm" | "artifact_backed" | "multi_question":
            return gate.question is not None and gate.stage is not None
        case _:
            return True
