"""One record of an eval or a trigger is spoiled. Then it is read, shown and worked on."""

import re
from datetime import UTC, datetime, timedelta

import pytest

from sfg.gitstore import trigger_records
from sfg.gitstore.evals import records as eval_records
from support.keeping import tick
from support.model import Reply, call
from support.project import chain
from support.spoiling import State, fields_in, sfg

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
NOW, DAY = datetime.now(UTC), timedelta(days=1)
SAYS_YES = {"path": "final_reply", "op": "equals", "value": "Yes"}
EVAL = {
    "agents/desk.agent.yaml": {"id": "desk", "name": "Desk", "instructions": "Help."}
    | {"tools": {"builtin": ["read"]}},
    "evals/e.eval.yaml": {"version": 1, "id": "e", "dataset": "e.csv", "defaults": {"repeats": 1}}
    | {"target": {"kind": "agent", "agent": "desk"}}
    | {"graders": [{"id": "yes", "type": "field", "checks": [SAYS_YES]}]},
    "evals/e.csv": "id,input\nc,Is it so?\n",
}
TRIGGER = {
    "p.pipeline.yaml": {"id": "p", "stages": chain("true")},
    "t.task.yaml": {"id": "t", "goal": "Look"},
    "n.trigger.yaml": {"id": "n", "pipeline": "p", "task": "t", "enabled": True}
    | {"kind": "schedule", "schedule": {"cron": "0 3 * * *", "timezone": "Europe/Oslo"}},
}


def fate(said):
    return "reported" if re.search("damaged|another run|Upgrade", said) else "taken"


@pytest.fixture
def evals(model, inside):
    inside.commit(EVAL)
    model.script("desk", Reply("Yes"), call("read", path="sfg.yaml"), Reply("No"))
    inside.sfg("eval", "run", "e")
    inside.sfg("eval", "run", "e", code=1)
    return State(inside, fields_in(eval_records))


def test_a_result_with_a_broken_transcript_is_called_damaged(evals):
    show = ("eval", "runs", "show", "e.2", "--case", "c")
    assert 'read {"path": "sfg.yaml"}' in sfg(*show)
    evals.spoil(evals.edited("evals/e.2", "results/00/0000-01.json", '"role"', '"x"'))
    assert "transcript of c is damaged: Object missing required field `role`" in sfg(*show)


def test_evals_records(fuzz, evals):
    def check(change):
        evals.spoil(change)
        verbs = [("list",), ("runs",), ("compare", "e.1", "e.2"), ("runs", "show", change.name)]
        verbs.append((*verbs[-1], "--case", "c"))
        said = [sfg("eval", *verb, *flag) for verb in verbs for flag in ((), ("--json",))]
        return fate("".join([*said, sfg("gc", "--runs-days", "0", "--dry-run")]))

    fuzz(evals.changes(), check, 10)


def test_triggers_records(fuzz, inside):
    inside.commit(TRIGGER)
    assert (tick(inside, NOW), tick(inside, NOW + DAY)) == ({}, {})
    state = State(inside, fields_in(trigger_records))

    def check(change):
        state.spoil(change)
        said = sfg("triggers", "list") + sfg("triggers", "list", "--json")
        said += state.dashboard.get("/api/triggers").text
        return fate(said + "".join(tick(inside, NOW + 2 * DAY).values()))

    fuzz(state.changes(apart_from="/(meta|runs|inbox)/"), check, 15)
