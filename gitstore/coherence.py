"""Whether a run's files agree with each other. Each can decode, and the run be damaged still."""

from collections.abc import Iterator, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import TYPE_CHECKING

from sfg.gitstore.records import Gate, RunState, StageOutline

if TYPE_CHECKING:
    from sfg.catalog.plan import Plan, Stage


def graph_faults(stages: Sequence["Stage | StageOutline"]) -> Iterator[str]:
    parents = {stage.id: stage.parents for stage in stages}
    if len(parents) < len(stages):
        yield "two stages have one id"
    for stage in stages:
        if any(parent not in parents for parent in stage.parents):
            yield f"{stage.id} follows a stage that is not there"
    try:
        TopologicalSorter(parents).prepare()
    except CycleError:
        yield "its stages form a circle"


def contradictions(plan: "Plan", state: RunState) -> Iterator[str]:
    """Take only the first: each check counts on those before it."""
    yield from graph_faults(plan.stages)
    for stage in plan.stages:
        for route in stage.route:
            if route.to not in plan.by_id:
                yield f"{stage.id} leads to a stage that is not there"
        for parent in stage.parents:
            if (parent, stage.id) not in plan.edges:
                yield f"{stage.id} follows a stage that does not lead to it"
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
