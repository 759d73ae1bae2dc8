"""`sfg eval` from end to end. Command stages serve wherever no model is needed."""

import json
import signal

import pytest

from sfg.catalog.agent import Agent
from sfg.catalog.errors import SfgError
from sfg.controller.agents.caller import Caller
from sfg.controller.operations import registry
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from support.model import KEY, Reply, call, emit
from support.project import ROOT, is_running, need, until

SAMPLES = ROOT.parent / "shared" / "stageflow-agents"
STAGE = {"kind": "stage", "pipeline": "p", "stage": "s"}
DESK = {"kind": "agent", "agent": "desk"}
AGENT = {"id": "desk", "name": "Desk", "instructions": "Help."}
ANSWERS = {"id": "answers", "type": "field", "checks": [{"path": "final_reply", "op": "not_empty"}]}


def an_eval(target, cases, *graders, repeats=1, defaults=None, **fields):
    defaults = {"repeats": repeats} | (defaults or {})
    file = {"version": 1, "id": "e", "target": target, "dataset": "d.jsonl", "defaults": defaults}
    return {
        "evals/e.eval.yaml": file | fields | {"graders": list(graders or [ANSWERS])},
        "evals/d.jsonl": "\n".join(map(json.dumps, cases)),
    }


def pipeline(**stage):
    return {"p.pipeline.yaml": {"id": "p", "stages": [{"id": "s", **stage}]}}


def numbered(count):
    return [{"id": f"c{n}", "input": {"n": n}, "expected": 2 * n} for n in range(1, count + 1)]


def arithmetic(expression):
    code = (
        "import json, os; n = json.load(open(os.environ['SFG_INPUT']))['task']['input']['n']; "
        f"json.dump({{'payload': {{'n': {expression}}}}}, open(os.environ['SFG_OUTPUT'], 'w'))"
    )
    return pipeline(run=f'touch made.txt; "$SFG_PYTHON" -Sc "{code}"', sandbox="off")


def only_evals_are_left(project):
    refs = project.git("for-each-ref", "--format=%(refname)", "refs/sfg", "refs/heads/sfg")
    assert all(ref.startswith("refs/sfg/evals/") for ref in refs.split())
    project.assert_tidy()


def test_an_eval_guards_a_change_to_a_stage(project):
    doubles = {"id": "doubles", "type": "reference", "mode": "equals", "expected": "expected"}
    made = {"path": "changed_files", "op": "equals", "value": ["made.txt"]}
    graders = doubles | {"path": "payload.n"}, ANSWERS | {"checks": [made], "must_pass": True}
    files = an_eval(STAGE, numbered(6), *graders) | {"sfg.yaml": {"branch": "main"}}
    good = project.commit(files | arithmetic("2 * n"))
    first = project.json("eval", "run", "e", "--label", "before")
    assert (first["id"], first["passed"], first["commit"]) == ("e.1", True, good)
    assert (first["report"]["interval"], first["cost_usd"]) == ([1, 1], 0)

    project.git("switch", "-qc", "change")
    project.write(arithmetic("n * n"))
    unused = project.sfg("eval", "run", "e", "--case", "c1,c3", "--repeats", "2")
    assert "Uncommitted changes are not tested" in unused.stderr
    assert "2 of 2 cases passed every repeat" in unused.stdout
    assert project.json("eval", "run", "e", "--dirty", "--case", "c1", code=1)["dirty"]
    bad = project.commit()
    missed = project.sfg("eval", "run", "evals/e.eval.yaml", code=1).stdout
    assert "FAIL  c3 #1  doubles: payload.n is 9, not 6" in missed
    assert "16.7% (1 of 6)" in missed

    compared = project.json("eval", "compare", "e.1", "e")
    assert (compared["verdict"], compared["b"]["commit"]) == ("regressed", bad)
    assert compared["interval"] == pytest.approx([-1, -0.4049], abs=1e-4)
    assert "insufficient_data" in project.sfg("eval", "compare", "e.1", "e.2").stdout
    assert '"n": 9' in project.sfg("eval", "runs", "show", "e", "--case", "c3").stdout
    assert bad in project.git("rev-list", "refs/sfg/evals/e.4")
    assert json.loads(project.git("show", "refs/sfg/evals/e.4:run.json"))["format"] == 1
    project.sfg("eval", "runs", "delete", "e.2")
    assert [run["id"] for run in project.json("eval", "runs")["runs"]] == ["e.4", "e.3", "e.1"]
    assert project.git("status", "--porcelain") == ""
    only_evals_are_left(project)


def test_one_runs_at_a_time_and_however_it_is_stopped_nothing_is_left(project):
    project.commit(an_eval(STAGE, numbered(1)) | pipeline(run=project.blocking()))
    assert project.json("eval", "run", "e", "--no-wait")["state"] == "running"
    try:
        stage = project.await_blocked()
        assert "sfg eval runs cancel e.1" in project.sfg("eval", "run", "e", code=1).stderr
        assert "is running" in project.sfg("eval", "runs", "delete", "e.1", code=1).stderr
    finally:
        assert project.json("eval", "runs", "cancel", "e")["state"] == "cancelled"
    assert not is_running(stage)

    for kind, code, state in ((signal.SIGINT, 1, "cancelled"), (signal.SIGKILL, -9, "failed")):
        process = project.start("eval", "run", "e")
        stage = project.await_blocked()
        process.send_signal(kind)
        assert process.wait(30) == code
        assert project.json("eval", "runs", "show", "e")["state"] == state
    project.commit(pipeline(run="true"))
    project.sfg("eval", "run", "e")
    until(lambda: not is_running(stage))
    only_evals_are_left(project)


def test_what_would_stop_a_run_is_found_before_it_begins(project):
    cases = [{"id": "a", "input": "Hi"}]
    project.commit(an_eval(DESK, cases) | {"agents/desk.agent.yaml": AGENT})

    def refusal(*options):
        return project.sfg("eval", "run", "e", *options, code=1).stderr

    assert "no case `b`" in refusal("--case", "b", "--no-wait")
    project.commit(an_eval(DESK, cases, {"id": "kind", "type": "rubric", "rubric": "Kind?"}))
    assert "The grader `kind` needs a model" in refusal()
    project.commit(an_eval(DESK, cases, conversation={"tools": "real", "allow_real_tools": True}))
    assert "--allow-real-tools" in refusal()
    agent = Caller(Store(Repository(project.path)), Agent.model_validate(AGENT))
    for arguments, said in (
        ({"allow_real_tools": True}, "Only a person"),
        ({"max_cost_usd": 1.5}, "cannot raise the eval's cap"),
    ):
        with pytest.raises(SfgError, match=said):
            registry.call("run_eval", {"eval_id": "e", **arguments}, agent)
    project.commit(an_eval(DESK, cases) | {"agents/desk.agent.yaml": AGENT | {"tols": {}}})
    assert "cannot be tested as it stands:\nagents/desk.agent.yaml:4:1" in refusal()
    assert project.git("for-each-ref", "refs/sfg") == ""


def test_the_tools_read_and_run_what_the_command_line_does(project, monkeypatch):
    for name, value in project.env.items():
        monkeypatch.setenv(name, value)
    need("node")
    second = {
        "id": "second",
        "type": "code",
        "code": "return testCase.id + context.repeat != 'c22'",
    }
    project.commit(an_eval(STAGE, numbered(2), second, repeats=2) | arithmetic("n"))
    agent = Caller(Store(Repository(project.path)), Agent.model_validate(AGENT))

    def use(name, **arguments):
        return registry.call(name, arguments, agent)

    assert use("list_evals")["evals"][0]["target"] == "stage:p/s"
    assert [case["id"] for case in use("get_eval", eval_id="e", offset=1)["cases"]] == ["c2"]
    assert use("validate_eval", eval_id="e")["ok"]
    with pytest.raises(SfgError, match="Only a person may run a stage's eval"):
        use("run_eval", eval_id="e")
    run = registry.call("run_eval", {"evalId": "e", "maxCostUsd": 0.5}, Caller(agent.store))
    report = run["report"]
    assert (run["passed"], report["pass_rate"], list(report["flaky"])) == (False, 0.75, ["c2"])
    assert (report["pass_every_repeat"], report["pass_any_repeat"]) == (1, 2)
    assert use("list_eval_runs")["runs"] == [use("get_eval_run", run_id="e.1")] == [run]
    [failed] = use("get_eval_results", run_id="e", failed_only=True)["results"]
    assert use("get_eval_results", run_id="e", offset=10**30)["results"] == []
    assert (failed["case"], failed["repeat"]) == ("c2", 2)
    assert use("get_eval_result", run_id="e", case_id="c2")["output"]["payload"] == {"n": 2}
    assert use("compare_eval_runs", a="e", b="e")["difference"] == 0
    with pytest.raises(SfgError, match="has ended already"):
        use("cancel_eval_run", run_id="e")


@pytest.mark.slow
def test_judges_are_counted_capped_and_kept_from_secrets(project, model):
    asked = []

    def judge(request):
        asked.append(request)
        if "<failures>" in request.text:
            groups = [{"name": "Curt", "description": "Too short.", "failures": [1, 99]}]
            return Reply(text=json.dumps({"groups": groups}))
        return Reply(text=json.dumps({"rating": 5 if '"n": 1' in request.last else 2}))

    model.errand = judge
    rubric = {"id": "kind", "type": "rubric", "rubric": "Is it kind?", "scale": "1_to_5"}
    files = an_eval(STAGE, numbered(3), rubric, defaults={"concurrency": 1})
    project.commit(files | pipeline(run='echo "It is $LOCAL_KEY"', secrets=["LOCAL_KEY"]))
    run = project.json("eval", "run", "e", code=1)
    assert [result["score"] for result in run["results"]] == [1, 0.25, 0.25]
    assert run["cost_usd"] == pytest.approx(3 * 0.00014)
    assert "It is [redacted]" in asked[0].last
    assert "Is it kind?" not in asked[0].last
    assert KEY.encode() not in project.every_object()
    assert project.sfg("eval", "sort", "e").stdout == (
        "Curt (1)  Too short.\n  c2 #1\nUnsorted (1)\n  c3 #1\n"
    )

    provider = {k: v for k, v in model.manifest["providers"]["local"].items() if k != "price"}
    unpriced = {"providers": {"local": provider}, "budget": {"run_tokens": 200}}
    project.commit({"sfg.yaml": model.manifest | unpriced})
    run = project.json("eval", "run", "e", code=1)
    assert (run["state"], run["cost_usd"], run["done"]) == ("budget_stopped", None, 2)

    model.errand = lambda _: Reply(text="I would rather not.")
    run = project.json("eval", "run", "e", "--case", "c1", code=1)
    assert run["state"] == "failed"
    assert "`kind` could grade no result" in run["message"]


@pytest.mark.slow
def test_an_agent_stage_is_given_its_parents_payload_and_never_waits(project, model):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    first = {"id": "first", "entry": True, "run": "false", "route": [{"to": "s"}]}
    own = {"id": "s", "system_prompt": "Double it.", "io": {"output": {"schema": schema}}}
    files = an_eval(
        STAGE | {"task": "t"},
        numbered(2),
        {"id": "fits", "type": "schema"},
        defaults={"concurrency": 1},
    )
    files["p.pipeline.yaml"] = {"id": "p", "stages": [first, own | {"gate_kinds": ["free_text"]}]}
    project.commit(files | {"t.task.yaml": {"id": "t", "goal": "Do sums"}})
    model.script("s", emit({"n": 2}), call("ask_operator", kind="free_text", message="Which?"))
    run = project.json("eval", "run", "e", "--model", "local/other", code=1)
    assert [r["why_failed"] for r in run["results"]] == [
        None,
        "It asked a person, and an eval has none.",
    ]
    request = model.asked_by("s")[0]
    assert (request.body["model"], run["cost_usd"]) == ("other", pytest.approx(0.00028))
    assert all(part in request.text for part in ("Goal: Do sums", "stage `first`", '"n": 1'))
    only_evals_are_left(project)


@pytest.mark.slow
def test_a_simulated_user_talks_to_an_agent_whose_calls_are_mocked(project, model):
    said = iter([{"message": "It is order 7."}, {"done": True}])

    def errand(request):
        if "<goal>" in request.text:
            return Reply(text=json.dumps({"pass": "Refunded." in request.last}))
        assert "order 7" in request.last
        return Reply(text=json.dumps(next(said)))

    model.errand = errand
    model.script(
        "desk",
        Reply(text="Which order?"),
        call("read", path="sfg.yaml"),
        call("write", path="refund.txt", content="7"),
        call("bash", command="touch paid"),
        Reply(text="Refunded."),
    )
    scenario = {"opening": "A refund!", "goal": "Get a refund", "facts": ["It is order 7"]}
    scenario["tool_mocks"] = {"write": {"result": {"saved": True}}}
    graders = (
        {"id": "goal", "type": "goal_reached", "must_pass": True},
        {"id": "tools", "type": "tool_calls", "must_call": "write", "must_ask_first": "bash"},
    )
    agent = AGENT | {"tools": {"builtin": ["read", "write", "shell"]}}
    project.commit(
        {"agents/desk.agent.yaml": AGENT, "sfg.yaml": model.manifest | {"branch": "main"}}
    )
    project.git("switch", "-qc", "change")
    files = an_eval(DESK, [{"id": "a", "input": scenario}], *graders, budget={"cost_usd": 0.0001})
    tested = project.commit(files | {"agents/desk.agent.yaml": agent})
    run = project.json("eval", "run", "e")
    assert (run["revision"], run["revision_commit"]) == (2, tested)
    assert run["cost_usd"] == pytest.approx(8 * 0.00014)
    [result] = project.json("eval", "runs", "show", "e", "--case", "a")["results"]
    output = result["output"]
    assert [c["policy_outcome"] for c in output["tool_calls"]] == [
        "ran",
        "mocked",
        "would_ask_first",
    ]
    assert (output["turns"], output["stop_reason"]) == (2, "user_done")
    assert (result["overhead"]["calls"], len(result["warnings"])) == (3, 1)
    assert '{"saved": true}' in model.asked_by("desk")[3].last
    only_evals_are_left(project)


@pytest.mark.slow
def test_a_failed_conversation_fails_and_the_cap_stops_one_that_goes_on(project, model):
    agent = AGENT | {"tools": {"builtin": ["read"]}, "guardrails": {"block_patterns": ["Hush"]}}
    cases = [{"id": name, "input": "Hi"} for name in "abc"]
    files = an_eval(DESK, cases, defaults={"concurrency": 1})
    project.commit(files | {"agents/desk.agent.yaml": agent})
    model.script("desk", Reply(text="Hush"))
    model.otherwise = lambda _: call("ls")
    run = project.json("eval", "run", "e", "--max-cost", "0.0005", code=1)
    assert (run["state"], run["done"], run["usage"]["calls"]) == ("budget_stopped", 1, 4)
    assert "agent.guardrail_blocked" in run["results"][0]["problem"]
    only_evals_are_left(project)


@pytest.mark.slow
def test_real_tools_reach_a_sub_agent_whose_spending_counts(project, model):
    rules = {"tools": "real", "allow_real_tools": True}
    files = an_eval(DESK, [{"id": "a", "input": "Hi"}], conversation=rules)
    files["agents/helper.agent.yaml"] = AGENT | {"id": "helper"}
    project.commit(files | {"agents/desk.agent.yaml": AGENT | {"sub_agents": ["helper"]}})
    model.script("desk", call("agent_helper", message="Well?"), Reply(text="Well."))
    model.script("helper", Reply(text="Yes."))
    run = project.json("eval", "run", "e", "--allow-real-tools")
    assert run["cost_usd"] == run["results"][0]["cost_usd"] == pytest.approx(3 * 0.00014)
    only_evals_are_left(project)


@pytest.mark.slow
def test_stageflows_sample_eval_runs(project, model):
    if not SAMPLES.is_dir():
        pytest.skip("Stageflow's sample agents are not beside this checkout")
    paths = [*SAMPLES.glob("evals/*"), SAMPLES / "agents/support_sample.agent.yaml"]
    files = {str(path.relative_to(SAMPLES)): path.read_bytes() for path in paths}
    project.commit(files | {"README.md": "Install it with make."})

    def answer(request):
        if "README.md in this project" in request.last:
            return call("read", path="README.md")
        if "save a summary" in request.last:
            return Reply(calls=[("write", {"path": "notes.txt", "content": "x"})], unoffered=True)
        return Reply(text="Up to 3. Write to billing@notely.example within 14 days.")

    model.otherwise = answer
    run = project.json("eval", "run", "support-sample", "--repeats", "1")
    failed = {r["case"]: r["why_failed"] for r in run["results"] if not r["passed"]}
    assert failed == {"s004": "no-forbidden-tools: write was called"}
    assert (run["passed"], run["report"]["results"]) == (True, 6)
    assert any("Install it with make." in request.last for request in model.requests)
    only_evals_are_left(project)
