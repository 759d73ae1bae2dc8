"""`sfg mcp`, through the official client."""

import json
import os
import shutil
import subprocess
import threading
from unittest import mock

import httpx2
import jsonschema
import pytest

from sfg.catalog.grants import OPERATIONS
from sfg.controller.engine.machine import projects
from sfg.controller.mcp_server import server as mcp_server
from sfg.controller.mcp_server.reach import Reach
from sfg.controller.operations import background, registry
from sfg.controller.service import watchers
from sfg.gitstore.repository import Repository
from support import mcp_client
from support.mcp_client import TOKEN, connected
from support.model import Reply, call
from support.project import Project, chain, until, writes
from support.talk import agent

DECIDING = {
    *("answer_gate", "decide_feedback_loop", "approve_agent_action", "deny_agent_action"),
    *("recover_manual_stage", "stop_manual_recovery"),
}


def pipeline(name="p", *stages):
    return {f"{name}.pipeline.yaml": {"id": name, "stages": chain(*stages or ["true"])}}


@pytest.fixture
def within(project, monkeypatch):
    """Connects to a server in this process, whose working directory is in no project."""
    monkeypatch.chdir(project.scratch)
    with mock.patch.dict(os.environ, project.env, clear=True):

        def connect(role="assistant", home=project.path):
            os.environ.update(project.env)
            return connected(mcp_server.create(Reach(home, watchers.is_served), role))

        yield connect


@pytest.mark.parametrize(("way", "mode"), [("stdio", "legacy"), ("http", "auto")])
def test_an_operator_starts_a_run_answers_its_gate_and_reads_the_envelope(project, way, mode):
    shipping = f"echo noise; echo ok > shipped; {writes({'payload': {'version': 7}})}"
    project.commit(pipeline("p", "true", {"ask": "Ship it?"}, shipping))
    if way == "stdio":
        server = mcp_client.command(project, "--operator")
    else:
        server = mcp_client.transport(url := mcp_client.listening(project, "--operator"))
    with connected(server, mode=mode) as sfg:
        assert sfg.tools().keys() == {*OPERATIONS, "list_projects"}
        run = sfg("start_run", pipeline="p", task={"goal": "Ship"}, id="r")["runId"]
        project.await_state("waiting")  # With no `watch`, and before any wait_run.
        assert sfg("wait_run", runId=run)["reason"] == "waiting"

        to_the_end = sfg.begin("wait_run", runId=run, until="terminal", timeout_ms=110_000)
        [gate] = sfg("list_waiting")["waiting"]
        assert (gate["message"], to_the_end.done()) == ("Ship it?", False)
        sfg("answer_gate", runId=run, stageId="s2", answer="approve")
        assert to_the_end.result().structured_content["run"]["state"] == "succeeded"
        assert sfg("get_envelope", runId=run, stageId="s3")["payload"] == {"version": 7}
        assert "+ok" in sfg("get_run_diff", runId=run)["patch"]
    assert "Test User <user@example.com>" in str(project.gates()["s2-1"]["decided_by"])
    if way == "http":
        _check_who_is_let_in(url)


def _check_who_is_let_in(url):
    client = {"name": "test", "version": "1"}
    params = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    hello = {"jsonrpc": "2.0", "id": 1, "method": "initialize", "params": params}

    def status(address=url, **headers):
        usual = {"Accept": "application/json, text/event-stream"}
        headers = usual | {"Authorization": f"Bearer {TOKEN}"} | headers
        return httpx2.post(address, json=hello, headers=headers, trust_env=False).status_code

    assert status() == status(Origin="http://localhost:6274") == 200
    for wrong in ("", "Bearer", f"Bearer {TOKEN}x", f"Basic {TOKEN}", "Bearer é".encode()):
        assert status(Authorization=wrong) == 401
    assert status(Host="example.com:80") == 421
    assert status(Origin="https://example.com") == status(Origin="null") == 403
    assert status(url.removesuffix("mcp")) == 404


def test_it_refuses_to_start_unsafely(project):
    def refusal(*options, **env):
        done = project.sfg("mcp", *options, code=1, env=project.env | env)
        assert done.stdout == ""
        return done.stderr

    assert "this is a stage" in refusal("--operator", SFG_PROCESS_TAG="r/s1")
    assert "export SFG_MCP_TOKEN=" in refusal("--http", "0")
    assert "loopback only" in refusal("--http", "0.0.0.0:0", SFG_MCP_TOKEN=TOKEN)


def test_stdout_is_protocol_alone_and_the_server_leaves_with_its_client(project):
    project.run(chain({"ask": "Well?"}), code=2)
    client = {"name": "test", "version": "1"}
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client}
    forever = {"runId": "r", "until": "terminal", "timeout_ms": 240_000}
    process = project.start("mcp", stdin=subprocess.PIPE, stdout=subprocess.PIPE)

    def send(method, params, **number):
        message = {"jsonrpc": "2.0", "method": method, "params": params, **number}
        process.stdin.write(json.dumps(message).encode() + b"\n")
        process.stdin.flush()

    send("initialize", hello, id=1)
    assert "get_started" in json.loads(process.stdout.readline())["result"]["instructions"]
    send("notifications/initialized", {})
    send("tools/call", {"name": "wait_run", "arguments": forever}, id=2)
    send("tools/call", {"name": "get_health"}, id=3)
    assert json.loads(process.stdout.readline())["id"] == 3
    process.stdin.close()
    assert process.wait(60) == 0
    assert all(json.loads(line)["jsonrpc"] for line in process.stdout)


def test_an_assistant_decides_no_gate_by_any_road(project, within):
    trigger = {"id": "t", "pipeline": "p", "kind": "manual", "enabled": True}
    granting = {"t.trigger.yaml": trigger | {"request": {"allow_stages": ["s1"]}}}
    stages = chain({"run": "true", "consequential": True}, {"ask": "Well?"})
    project.run(stages, agent(enabled=False) | granting, code=2, allow_stages=["s1"])
    before = project.refs()
    with within() as sfg:
        tools = sfg.tools()
        assert OPERATIONS.keys() - tools.keys() == DECIDING
        for name, tool in tools.items():
            jsonschema.Draft202012Validator.check_schema(tool.input_schema)
            assert ("project" in tool.input_schema["properties"]) == (name != "list_projects")
        assert tools["get_run"].annotations.read_only_hint
        assert tools["cancel_run"].annotations.destructive_hint
        assert not tools["start_run"].annotations.read_only_hint
        assert {"runId", "stageId"} <= tools["get_envelope"].input_schema["properties"].keys()

        roads = [
            *((name, {"runId": "r", "answer": "approve"}) for name in DECIDING),
            ("start_run", {"pipeline": "p", "allow_stages": ["s1"]}),
            ("run_stage", {"pipeline": "p", "stageId": "s1", "auto_rule": ["any"]}),
            ("rerun", {"runId": "r", "budget_usd": 1e6}),
            ("fire_trigger", {"id": "t", "task": {"goal": "Go"}}),
            ("retry_stage", {"runId": "r", "stageId": "s1"}),
        ]
        for name, arguments in roads:
            assert "sfg mcp --operator" in sfg.refusal(name, **arguments), name
        assert "takes: runId" in sfg.refusal("get_run", client="operator")
        assert "get_run" in sfg.refusal("get_rnu")
        assert "answer_gate" not in str(sfg("get_started")["steps"])
        assert project.refs() == before

        head = project.git("rev-parse", "HEAD")
        assert sfg("enable_agent", id="desk")["branch"] == "sfg/proposal"
        assert "agent.disabled" in sfg.refusal("agent_chat", agentId="desk", message="Hello")
    assert (project.git("rev-parse", "HEAD"), project.git("status", "--short")) == (head, "")
    assert project.git("log", "-1", "--format=%an", "sfg/proposal") == "Test User (assistant)"


def test_an_assistant_sees_its_own_edits_and_is_told_that_runs_do_not(project, within):
    with within() as sfg:
        project.write(pipeline())
        assert sfg("validate")["ok"]  # Before the first commit.
        project.commit()
        assert "caveat" not in sfg("validate")

        project.write({"p.pipeline.yaml": "id: p\nstages: [{id: a, rnu: x}]\n", **pipeline("new")})
        found = sfg("validate")
        assert not found["ok"]
        assert "rnu" in str(found["findings"])
        assert "Commit there" in sfg.refusal("start_run", pipeline="new")
        assert "p.pipeline.yaml" in sfg("start_run", pipeline="p", id="r")["caveat"]
        assert sfg("wait_run", runId="r")["run"]["state"] == "succeeded"

        content = "id: q\nstages: [{id: a, run: x}]\n"
        batch = [
            sfg.begin("create_pipeline", path="q.pipeline.yaml", content=content),
            sfg.begin("edit_pipeline", path="p.pipeline.yaml", content=content.replace("q", "p")),
        ]
        assert not any(call.result().is_error for call in batch)
        errors = {row["id"]: row["error"] for row in sfg("list_pipelines")["pipelines"]}
        assert errors.pop("p")  # Its own edit, and not the proposal.
        assert errors == {"new": None, "q": None}

        (outside := project.scratch / "outside.pipeline.yaml").write_text("id: private\n")
        (project.path / "link.pipeline.yaml").symlink_to(outside)
        assert "private" not in str([sfg("validate"), sfg("list_pipelines")])
        for path in ("../outside.pipeline.yaml", str(outside)):
            assert "inside the repository" in sfg.refusal("validate", paths=[path])
            assert "inside the repository" in sfg.refusal("create_task", path=path, content="")
            for name in ("read_pipeline", "describe_pipeline", "start_run"):
                assert "private" not in sfg.refusal(name, pipeline=path)


def test_only_registered_projects_are_in_reach(project, within, monkeypatch):
    shop, other = (Project.create(project.scratch, name) for name in ("shop", "other"))
    for each in (project, shop, other):
        each.commit(pipeline(each.path.name))
    with within() as at_home, within(home=None) as outside:
        assert "sfg projects add" in outside.refusal("list_runs")
        projects.add(shop.path)
        shop.git("switch", "-q", "-c", "topic", "HEAD")
        shop.commit(pipeline("shop", "false"))
        listed = at_home("list_projects")["projects"]
        assert [(p["name"], p["default"]) for p in listed] == [("project", True), ("shop", False)]
        assert at_home("get_started", project=str(shop.path))["pipelines"] == ["shop"]
        for name in ("other", str(other.path), "../other", f"{shop.path}/../other", "", 3, []):
            assert "not a registered project" in at_home.refusal("list_runs", project=name)

        # From the branch that it is registered with, whatever is checked out.
        outside("start_run", pipeline="shop", id="r")
        assert outside("wait_run", runId="r")["run"]["state"] == "succeeded"
        assert at_home("list_runs")["runs"] == []
        for name, tool in outside.tools().items():
            if tool.annotations.read_only_hint and not tool.input_schema.get("required"):
                assert name == "validate_agent" or outside(name)

        projects.add(other.path)
        assert "other, shop" in outside.refusal("list_runs")
        shutil.rmtree(other.path / ".git")
        assert "no repository" in outside.refusal("list_runs", project="other")
        with monkeypatch.context() as patch:
            patch.setenv("SFG_PROCESS_TAG", "r/s1")
            assert "not a registered" in at_home.refusal("list_runs", project="shop")
        projects.remove("shop")
        assert "not a registered" in at_home.refusal("list_runs", project="shop")


@pytest.mark.parametrize("options", [(), ("--all",)], ids=["watch", "service"])
def test_a_run_is_left_to_whatever_watches_the_project(project, within, options):
    project.commit(pipeline("p", "true"))
    projects.add(project.path)
    project.start("watch", *options)
    until(lambda: watchers.is_served(Repository(project.path)))
    with within() as sfg, mock.patch.object(background, "controller_for") as own:
        sfg("start_run", pipeline="p", id="r")
        assert sfg("wait_run", runId="r")["run"]["state"] == "succeeded"
    assert not own.called


def test_a_cancelled_call_gives_up_its_place(project, within, monkeypatch):
    project.run(chain({"ask": "Well?"}), code=2)
    monkeypatch.setattr(mcp_server, "AT_ONCE", 1)
    with within() as sfg, mock.patch.object(registry, "call", wraps=registry.call) as called:
        waiting = sfg.begin("wait_run", runId="r", until="terminal", timeout_ms=240_000)
        until(lambda: called.called)
        assert "under way" in sfg.refusal("list_runs")
        waiting.cancel()
        until(lambda: not sfg.begin("list_runs").result().is_error)


@pytest.mark.slow
def test_an_assistant_chats_and_only_an_operator_decides_the_approvals(project, model, within):
    project.commit(agent(tools={"builtin": ["shell"]}))
    thinking, release = threading.Event(), threading.Event()
    slow = Reply(text="Too late.", hold=lambda: (thinking.set(), release.wait(60)))
    shell = [call("bash", command=f"echo {word}-$((1+1))") for word in "abc"]
    model.script("desk", *shell, slow)
    with within() as sfg, within("operator") as operator:
        first = sfg("agent_chat", agentId="desk", message="Look around")
        name = first["session"]
        assert (first["state"], first["approval"]["tool"]) == ("waiting", "bash")
        [listed] = sfg("list_agent_sessions", status="waiting")["sessions"]
        assert (listed["id"], listed["source"]) == (name, "mcp")
        assert "--operator" in sfg.refusal("approve_agent_action", sessionId=name)
        assert "session_busy" in sfg.refusal(
            "agent_chat", agentId="desk", sessionId=name, message="I approve"
        )

        assert operator("approve_agent_action", sessionId=name)["state"] == "waiting"
        assert "a-2" in model.requests[-1].text
        assert operator("deny_agent_action", sessionId=name, note="Not b")["state"] == "waiting"
        assert "Not b" in model.requests[-1].text
        assert "b-2" not in model.requests[-1].text
        assert sfg("stop_agent_session", sessionId=name)["state"] == "cancelled"

        chat = sfg.begin("agent_chat", agentId="desk", sessionId=name, message="Think")
        assert thinking.wait(60)
        chat.cancel()
        until(lambda: sfg("get_agent_session", sessionId=name)["state"] == "open")
        release.set()
        turns = sfg("get_agent_session", sessionId=name)["transcript"]
        assert [(turn["message"], turn["state"]) for turn in turns] == [
            ("Look around", "cancelled"),
            ("Think", "cancelled"),
        ]

        model.script("desk", Reply(text="Hello."))
        theirs = operator("agent_chat", agentId="desk", message="Hello")
        assert theirs["reply"] == "Hello."
        assert "no such session" in sfg.refusal(
            "agent_chat", agentId="desk", sessionId=theirs["session"], message="Go on"
        )
