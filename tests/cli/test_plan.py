import pytest

from support.bench import SCHEMAS, clone_chain, loop

RISK = {"required": ["risk"], "properties": {"risk": {"type": "integer"}}}
CHECKED = {
    "verify": [{"id": "tests", "type": "command", "run": "x"}],
    "on_verify_fail": {"mode": "repair", "retry_safety": "idempotent", "max_attempts": 2},
}


@pytest.fixture(autouse=True)
def _pipeline(project):
    risky = {"to": "ok", "if": {"field": "risk", "op": "gt", "value": 5}}
    stages = [
        {
            "id": "build",
            "entry": True,
            "system_prompt": "x",
            "io": {"output": {"schema": RISK}},
            "route": [risky, {"to": "list"}],
            **CHECKED,
        },
        {"id": "ok", "ask": "Risky. Go?", "route": [loop("build"), {"to": "ship"}]},
        {"id": "ship", "run": "touch ran", "consequential": True},
        *clone_chain(entry=False),
    ]
    project.write(
        {
            "p.pipeline.yaml": {
                "id": "p",
                "model": "openai/gpt-4o",
                "schemas": SCHEMAS,
                "stages": stages,
            }
        }
    )


def test_plan_shows_the_graph_the_models_and_the_people(project):
    shown = " ".join(project.sfg("plan", "p").stdout.split())
    assert "build builtin openai/gpt-4o checks tests; repairs, in up to 2 attempts" in shown
    assert "ok person if risk > 5; loops to build, up to 1 replay" in shown
    assert "each command up to 3 parallel clones" in shown
    assert "A person is needed: ok always asks: Risky. Go? ship needs a grant" in shown
    assert project.json("plan", "p.pipeline.yaml")["stages"][0]["model"] == "openai/gpt-4o"


def test_mermaid_keeps_text_as_text(project):
    lines = project.sfg("plan", "p", "--mermaid").stdout.splitlines()
    assert lines[:3] == [
        "flowchart TD",
        '  s0["build<br>builtin openai/gpt-4o"]',
        '  s1{{"ok<br>person"}}',
    ]
    assert '  s0 -->|"if risk #62; 5"| s1' in lines
    assert '  s1 -.->|"up to 1 replay"| s0' in lines


def outcome(simulated):
    return {stage["id"]: (stage["state"], stage["attempts"]) for stage in simulated["stages"]}


def test_a_simulation_generates_envelopes_and_leaves_no_trace(project):
    simulated = project.json("plan", "p", "--simulate")
    assert outcome(simulated) == {
        **dict.fromkeys(("build", "list", "each~1", "each~2", "join"), ("succeeded", 1)),
        **dict.fromkeys(("ok", "ship"), ("skipped", 0)),
    }
    assert (project.every_object(), project.home.exists()) == (b"", False)
    assert project.git("status", "--porcelain") == "?? p.pipeline.yaml"


def test_a_simulation_follows_a_file(project):
    build = [{"failed_checks": ["tests"]}, {"payload": {"risk": 9}}]
    project.write({"s.yaml": {"build": build, "ok": [{"answer": "reject"}, {}]}})
    found = outcome(project.json("plan", "p", "--simulate", "s.yaml"))
    assert [found[name] for name in ("build", "ok", "ship")] == [
        ("succeeded", 3),
        ("succeeded", 2),
        ("succeeded", 1),
    ]

    project.write({"s.yaml": {"build": {"payload": {"risk": "high"}}}})
    assert (
        "payload.risk: 'high' is not of type"
        in project.sfg("plan", "p", "--simulate", "s.yaml", code=1).stdout
    )
    project.write({"s.yaml": {"biuld": {}}})
    assert (
        "s.yaml:1:1: `p` has no stage `biuld`"
        in project.sfg("plan", "p", "--simulate", "s.yaml", code=1).stderr
    )


def test_a_scenario_that_would_have_no_effect_is_refused(project):
    project.write({"s.yaml": {"ok": {"status": "failure"}, "build~3": {}}})
    refused = project.sfg("plan", "p", "--simulate", "s.yaml", code=1).stderr
    assert "Give only `answer`" in refused
    assert "no stage `build~3`" in refused


def test_plan_spells_values_as_yaml_does_and_names_what_workstreams_own(project):
    flag = {"required": ["ok"], "properties": {"ok": {"type": "boolean"}}}
    route = [{"to": "b", "if": {"field": "ok", "op": "in", "value": [True]}}]
    owners = {"workstreams": {"api": {"paths": ["api/"]}}, "writes": ["tests/"]}
    stages = [
        {"id": "a", "entry": True, "run": "x", "io": {"output": {"schema": flag}}, "route": route},
        {"id": "b", "run": "x", **owners},
    ]
    project.write({"p.pipeline.yaml": {"id": "p", "stages": stages}})
    shown = project.sfg("plan", "p").stdout
    assert "if ok in [true]; for api; each writes its own paths and tests" in shown
