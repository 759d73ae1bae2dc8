"""With no scenario, every stage of a simulation succeeds."""

from datetime import UTC, datetime

import pytest

from sfg.catalog.manifest import Manifest
from sfg.catalog.scenario import Scene
from sfg.reconcilers.simulation import simulate
from support.catalogs import compiled, pipeline_file

STRICT = {
    "required": ["status", "blockers", "veto"],
    "properties": {
        "status": {"enum": ["FAIL", "PASS"]},
        "blockers": {"type": "array", "items": {"type": "string"}},
        "veto": {"type": "boolean"},
    },
}


def simulated(scenario, **judge):
    rule = {"repair": "work", "escalate_to": "arbiter"}
    stages = [
        {"id": "work", "entry": True, "run": "x", "route": [{"to": "judge"}]},
        {"id": "judge", "run": "x", "verdict": rule, **judge},
        {"id": "arbiter", "on_call": True, "run": "x"},
    ]
    plan = compiled(pipeline_file(stages))
    return simulate(plan, Manifest(), scenario, datetime(2026, 3, 1, tzinfo=UTC)).state


@pytest.mark.parametrize("judge", [{}, {"io": {"output": {"schema": STRICT}}}])
def test_a_verdict_passes(judge):
    state = simulated({}, **judge)
    assert (state.run.state, len(state.stage("work").attempts)) == ("succeeded", 1)


def test_a_stage_on_call_gives_a_ruling():
    escalation = Scene(payload={"status": "ESCALATE", "decision_needed": "Which?"})
    state = simulated({"judge": [escalation, Scene()]})
    assert (state.run.state, state.stage("arbiter~1").state) == ("succeeded", "succeeded")
