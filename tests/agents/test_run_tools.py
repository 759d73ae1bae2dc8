import threading

import pytest

from support import talks
from support.model import emit
from support.project import chain, until, writes
from support.tools import AGENT, Tools


def pipeline(project, *stages, files=None):
    project.commit({"p.pipeline.yaml": {"id": "p", "stages": chain(*stages)}, **(files or {})})
    return Tools(project, "desk-a1"), Tools(project)


def test_an_agent_starts_a_run_waits_for_it_and_reads_all_of_it(project):
    work = 'seq 9000 > numbers; seq 300; seq 9000 > "$SFG_ARTIFACTS/report.txt"; ln -s /etc link'
    check = {"id": "there", "type": "command", "run": "test -s numbers"}
    agent, _ = pipeline(
        project, {"run": f"{work}; {writes({'payload': {'n': 1}})}", "verify": [check]}
    )
    project.env["GH_TOKEN"] = "a-secret-token"
    asked = agent("start_run", pipeline="p", id="r", task={"goal": "Count a-secret-token"})
    assert (asked["runId"], asked["held"]) == ("r", False)
    assert "`sfg reconcile` or `sfg watch` will act" in asked["note"]
    assert "in the inbox" in agent.refusal("get_run", runId="r")
    assert "already" in agent.refusal("start_run", pipeline="p", id="r")

    onlooker = Tools(project, "reader-b2")("wait_run", runId="r", timeout_ms=0)
    assert (onlooker["reason"], onlooker["run"]) == ("timeout", None)
    waited = agent("wait_run", runId="r")
    assert (waited["reason"], waited["run"]["state"]) == ("terminal", "succeeded")
    assert (waited["run"]["origin"]["route"], waited["run"]["origin"]["author"]) == ("inbox", AGENT)
    assert agent("get_run", runId="r") == project.json("status", "r")
    assert b"a-secret-token" not in project.every_object()

    at, numbers = {"runId": "r", "stageId": "s1"}, "".join(f"{n}\n" for n in range(1, 9001))
    assert [run["goal"] for run in agent("list_runs", state="succeeded")["runs"]] == [
        "Count [redacted]"
    ]
    assert agent("list_runs", state="failed")["runs"] == []
    envelope = agent("get_envelope", **at)
    assert envelope["payload"] == {"n": 1}
    parts = agent.read_all("read_artifact", runId="r", path=envelope["artifacts"][0])
    assert (len(parts), "".join(parts)) == (2, numbers)
    assert "".join(agent.read_all("read_checkout_file", runId="r", path="numbers")) == numbers
    patch = "".join(agent.read_all("get_run_diff", "patch", runId="r"))
    assert patch == project.sfg("diff", "r").stdout
    assert [f["path"] for f in agent("list_checkout_changes", **at)["files"]] == ["link", "numbers"]
    for path in ("link/passwd", "../project/numbers", "/etc/passwd"):
        assert "has no" in agent.refusal("read_checkout_file", runId="r", path=path)
    assert "not followed" in agent.refusal("read_checkout_file", runId="r", path="link")
    tail = agent("tail_stage_log", lines=10, **at)
    assert ("299\n300\n" in tail["text"], tail["has_earlier"]) == (True, True)
    assert agent("get_stage_verification", **at)["attempts"][0]["verify"]["state"] == "passed"
    assert [e["event"] for e in agent("list_stage_events", **at)["events"]] == [
        "started",
        "succeeded",
    ]
    assert agent("export_run", runId="r")["pipeline"]["task"]["goal"] == "Count [redacted]"


def test_an_agent_has_no_road_round_a_gate(project):
    agent, person = pipeline(project, "true", {"run": "touch shipped", "consequential": True})
    for terms in ({"allow_stages": ["s2"]}, {"auto_rule": ["scope"]}, {"budget_usd": 11}):
        assert "agent.approval_forbidden" in agent.refusal("start_run", pipeline="p", **terms)
    for field in ({"base": "sfg/desk-a1"}, {"task": {"repository": "a/b", "ref": "sfg/desk-a1"}}):
        assert "Bad arguments" in agent.refusal("start_run", pipeline="p", **field)

    person("start_run", pipeline="p", id="theirs", allow_stages=["s2"], budget_usd=500)
    assert person("wait_run", runId="theirs")["run"]["state"] == "succeeded"
    assert "forbidden" in agent.refusal("rerun", runId="theirs", allow_stages=["s2"])
    agent("rerun", runId="theirs", id="r")
    assert agent("wait_run", runId="r")["reason"] == "waiting"
    project.await_state("waiting")
    assert project.stored("run.json")["request"].keys() <= {"pipeline", "task"}

    assert "not waiting for recovery" in agent.refusal(
        "recover_manual_stage", runId="r", stageId="s2"
    )
    assert "No stage" in agent.refusal("stop_manual_recovery", runId="r")
    assert "would set it aside" in agent.refusal("retry_stage", runId="r", stageId="s1")
    assert "no such open loop" in person.refusal(
        "decide_feedback_loop", runId="r", decision="extend"
    )

    step = talks.called(0, "bash", {"command": "make"}, asked="open")
    talks.Talk(project).add(talks.turn("Build", None, step, state="waiting", ended_at=None))
    waiting = agent("list_waiting")
    assert [(g["kind"], g["takes"]) for g in waiting["waiting"]] == [("grant", "approve or reject")]
    assert [(a["sessionId"], a["tool"]) for a in waiting["approvals"]] == [("helper-a1", "bash")]
    assert agent("get_waiting_summary")["by_kind"] == {"grant": 1, "tool": 1}

    assert "must be approve or reject" in person.refusal("answer_gate", runId="r", answer="maybe")
    person("answer_gate", runId="r", stageId="s2", answer={"decision": "accept"})
    run = person("wait_run", runId="r")["run"]
    assert (run["state"], run["gates"][0]["decided_by"]) == ("succeeded", talks.PERSON)


def test_an_agent_recovers_a_stage_under_its_own_name(project):
    stage = {
        "run": "true",
        "verify": [{"id": "never", "type": "command", "run": "false"}],
        "on_verify_fail": {"mode": "manual", "retry_safety": "side_effecting"},
    }
    agent, _ = pipeline(project, stage)
    agent("start_run", pipeline="p", id="r")
    agent("wait_run", runId="r")
    agent("recover_manual_stage", runId="r", guidance="Try harder")
    assert "in the inbox already" in agent.refusal("stop_manual_recovery", runId="r")
    first, second = agent("wait_run", runId="r")["run"]["gates"]
    assert (first["decided_by"], first["answer"]["text"]) == (AGENT, "Try harder")
    assert second["state"] == "open"
    agent("stop_manual_recovery", runId="r", stageId="s1")
    assert agent("wait_run", runId="r")["run"]["stages"][0]["reason"] == "recovery_stopped"


def test_a_person_decides_a_loop(project):
    loop = {"type": "loop", "to": "s1", "max_replays": 1, "on_max_replays": "wait_for_human"}
    loop["replay_session"] = "new_session"
    _, person = pipeline(project, "true", {"ask": "Good?", "route": [loop]})
    person("start_run", pipeline="p", id="r")
    for _ in range(2):
        assert person("wait_run", runId="r")["reason"] == "waiting"
        person("answer_gate", runId="r", answer="reject")
    assert person("wait_run", runId="r")["run"]["gates"][-1]["kind"] == "loop"
    person("decide_feedback_loop", runId="r", decision="continue")
    assert person("wait_run", runId="r")["run"]["state"] == "succeeded"


def test_orders_reach_a_running_stage_and_a_wait_is_bounded(project):
    agent, _ = pipeline(project, f"echo begun; {project.blocking()}", "touch second", "touch third")
    agent("run_stage", pipeline="p", stageId="s2", id="r")
    assert agent("wait_run", runId="r", timeout_ms=1)["reason"] == "timeout"
    try:
        project.await_blocked()
        at = {"runId": "r", "stageId": "s1"}
        until(lambda: "begun" in agent("tail_stage_log", **at)["text"])
        (stop := threading.Event()).set()
        assert agent("wait_run", stop, runId="r", timeout_ms=240_000)["reason"] == "stopped"
        assert "not an agent" in agent.refusal("resume_stage", **at)
        assert "Cancel it first" in agent.refusal("delete_run", runId="r")
        assert "Its controller will act" in agent("abandon_stage", **at)["note"]
        assert agent("wait_run", runId="r")["run"]["state"] == "failed"
    finally:
        project.unblock()
    agent("retry_stage", runId="r")
    run = agent("wait_run", runId="r")["run"]
    assert [stage["state"] for stage in run["stages"]] == ["succeeded", "succeeded", "pending"]
    agent("cancel_run", runId="r")
    assert agent("wait_run", runId="r", until="terminal")["run"]["state"] == "cancelled"
    assert project.stored("run.json")["cancelled_by"]["author"] == AGENT


def test_a_wait_says_why_no_controller_here_can_move_the_run(project):
    project.commit({"p.pipeline.yaml": {"id": "p", "runs_on": "gpu", "stages": chain("true")}})
    agent = Tools(project, "desk-a1")
    agent("start_run", pipeline="p", id="r")
    waited = agent("wait_run", runId="r")
    assert (waited["reason"], waited["run"]["state"]) == ("stalled", "queued")
    assert "labelled gpu" in waited["note"]


def test_a_closed_inbox_takes_nothing_from_a_tool(project):
    agent, _ = pipeline(project, "true", files={"sfg.yaml": {"inbox": "off"}})
    project.sfg("reconcile")
    assert "inbox: off" in agent.refusal("start_run", pipeline="p")


def test_a_cleared_run_can_be_read_and_never_starts_again(project):
    requests = {f"runs/{name}.run.yaml": {"pipeline": "p"} for name in "abc"}
    agent, _ = pipeline(project, "true", files=requests)
    project.sfg("reconcile")
    assert agent("delete_run", runId="a")["archived"] == ["a"]
    assert agent("delete_run", runId="a")["archived"] == []
    (due,) = agent("gc_runs", keep=1, dry_run=True)["would_archive"]
    assert project.states().keys() == {"b", "c"}
    assert agent("gc_runs", keep=1)["archived"] == [due]
    assert "Nothing to do" in project.sfg("reconcile").stdout
    assert project.states().keys() == {"b", "c"} - {due}
    assert agent("get_run", runId="a")["state"] == "succeeded"


def test_with_a_remote_a_run_is_asked_for_and_cleared_there(project, team):
    agent, _ = pipeline(project, "true")
    team.push()
    project.commit({"p.pipeline.yaml": {"id": "p", "stages": chain("false")}})
    agent("start_run", pipeline="p", id="r")
    assert len(team.refs("refs/sfg/inbox/")) == 1
    run = agent("wait_run", runId="r")["run"]
    assert (run["state"], run["home"], run["origin"]["author"]) == ("succeeded", "remote", AGENT)
    team.await_state("succeeded")
    assert agent("delete_run", runId="r")["archived"] == ["r"]
    assert team.refs("refs/sfg/runs/") == []


@pytest.mark.slow
def test_clearing_a_run_does_not_free_todays_budget(project, model):
    model.script("s1", emit())
    assert project.run(chain({"system_prompt": "Go."}))["cost_usd"] > 0
    assert "today's budget" in Tools(project, "desk-a1").refusal("delete_run", runId="r")
