"""Conversations through the installed `sfg`, with real git, hosts and MCP servers."""

import json
import signal
import subprocess
import threading
from datetime import UTC, datetime, timedelta

import pytest

from support.hosts import manifest_for
from support.model import KEY, Reply, call
from support.project import need_sandbox, survivors, until
from support.talk import agent, chat

pytestmark = pytest.mark.slow
WRITER = {"tools": {"builtin": ["read", "write", "shell"]}}


def waiting(project):
    return until(lambda: project.json("agents", "sessions")["approvals"])[0]


def test_a_conversation_is_pinned_and_goes_on_from_its_transcript(project, model):
    skill = {".agents/skills/tea/SKILL.md": "Steep for three minutes."}
    fields = {"project_context": True, "tools": {"builtin": ["read"], "skills": ["tea"]}}
    notes = {"AGENTS.md": "Be brief. " + "x" * 20_000 + " TOO LATE", "menu.txt": "Oolong"}
    project.commit(agent(**fields) | skill | notes)
    before = project.git("status", "--porcelain"), project.git("branch")
    model.script("desk", call("read", path="menu.txt"), Reply(text=f"Oolong. {KEY}"))
    project.env["SFG_AGENT_STAL_SECONDS"] = "5"
    first = project.sfg("agents", "chat", "desk", "--message", "What is there?")
    assert first.stdout == "Oolong. [redacted]\n"
    assert "Did you mean `SFG_AGENT_STALL_SECONDS`" in first.stderr
    told = model.requests[0]
    assert set(told.tools) == {"read", "grep", "find", "ls"}
    assert "Be brief." in told.text
    assert "Steep for three" in told.text
    assert "TOO LATE" not in told.text

    [session] = project.json("agents", "sessions")["sessions"]
    project.commit(agent(**fields, instructions="Shout."))
    model.script("desk", Reply(text="Still oolong."))
    second = chat(project, "And now?", session["id"])
    assert (second["reply"], second["revision"], second["number"]) == ("Still oolong.", 1, 2)
    roles = [message["role"] for message in model.requests[-1].messages]
    assert roles == ["system", "user", "assistant", "tool", "assistant", "user"]
    assert "Shout." not in model.requests[-1].text

    shown = project.json("agents", "session", session["id"])
    assert "--last" in project.sfg("agents", "session", "x", "--last", "9" * 30, code=1).stderr
    assert (shown["turns"], shown["tokens"], shown["cost_usd"]) == (2, 360, pytest.approx(0.00042))
    assert shown["transcript"][0]["calls"][0]["result"] == "Oolong"
    assert "> And now?\nStill oolong." in project.sfg("agents", "session", session["id"]).stdout
    assert KEY.encode() not in project.every_object()
    assert (project.git("status", "--porcelain"), project.git("branch")) == before
    project.assert_tidy()

    project.commit(agent(**fields, enabled=False))
    assert chat(project, "Hello?", session["id"], code=1)["code"] == "agent.disabled"
    project.git("rm", "-rq", "agents")
    project.commit()
    assert chat(project, "Hello?", session["id"], code=1)["code"] == "agent.archived"
    assert chat(project, "Hello?", "desk-0", code=1)["code"] == "agent.session_not_found"

    project.sfg("agents", "delete", session["id"])
    assert project.json("agents", "sessions")["sessions"] == []
    assert b"And now?" not in project.every_object()


def test_an_approval_outlives_a_killed_process_and_the_work_arrives_as_a_branch(project, model):
    project.commit(agent(**WRITER))
    model.script("desk", call("write", path="a.txt", content="one\n"))
    model.script("desk", call("bash", command="cat a.txt >> b.txt"))
    process = project.start("agents", "chat", "desk", "-m", "Copy it", "--wait")
    asked = waiting(project)
    session = asked["session"]
    assert (asked["tool"], asked["arguments"]) == ("bash", {"command": "cat a.txt >> b.txt"})
    assert chat(project, "Hurry", session, code=1)["code"] == "agent.session_busy"
    process.kill()
    until(lambda: not survivors(project))

    project.sfg("reconcile")
    [gate] = project.json("status", "--waiting")["waiting"]
    assert (gate["run"], gate["kind"], gate["state"]) == (session, "tool", "open")
    again = call("bash", command="cat a.txt >> b.txt")
    model.script("desk", again, call("bash", command="rm a.txt"))
    approved = project.json("agents", "approve", session, code=2)
    assert [c["outcome"] for c in approved["calls"]] == ["ran", "ran", "ran", None]
    assert approved["calls"][1]["approval"]["decided_by"] == "Test User <user@example.com>"
    assert approved["calls"][2]["approval"] is None
    stale = project.json("agents", "approve", session, "--gate", "call-1", code=1)
    assert stale["code"] == "agent.approval_not_pending"

    model.script("desk", Reply(text="Kept it."))
    project.sfg("answer", session, "call-2", "reject", "-m", "I need that file")
    project.sfg("reconcile")
    assert "Do not try it again. They said: I need that file" in model.requests[-1].text
    assert project.json("agents", "session", session)["transcript"][0]["reply"] == "Kept it."
    assert project.changes(f"sfg/{session}") == ["A a.txt", "A b.txt"]
    assert project.git("show", f"sfg/{session}:b.txt") == "one\none"
    assert project.git("log", "--format=%s", f"HEAD..sfg/{session}") == "desk: changes of turn 1"
    assert project.git("status", "--porcelain") == ""
    project.assert_tidy()


def test_a_person_chats_and_approves_at_a_terminal(project, model):
    project.commit(agent(**WRITER, greeting="Morning."))
    model.script("desk", call("bash", command="echo $((6 * 7)) \x1b[;m"), Reply(text="It is 42."))
    typed = ["Work it out", "y", "\x04"]
    shown = project.on_a_terminal("agents", "chat", "desk", typed=typed)
    assert "Morning." in shown
    assert r"command: echo $((6 * 7)) \x1b[;m" in shown
    assert "It is 42." in shown
    assert model.requests[-1].last.count("42") == 1


def test_a_running_turn_is_stopped_by_another_process_or_fails_with_its_holder(project, model):
    project.commit(agent(**WRITER))
    model.script("desk", call("bash", command=project.blocking()))
    process = project.start("agents", "chat", "desk", "-m", "Wait", "--wait")
    session = waiting(project)["session"]
    assert "The process that holds it" in project.sfg("agents", "approve", "desk", session).stdout
    project.await_blocked()
    assert project.json("agents", "stop", session)["state"] == "cancelled"
    assert process.wait(60) == 1
    assert survivors(project) == []

    model.script("desk", call("bash", command=project.blocking()))
    process = project.start("agents", "chat", "desk", "-m", "Again", "--session", session)
    project.await_blocked()
    process.send_signal(signal.SIGKILL)
    until(lambda: not survivors(project))
    assert project.json("agents", "sessions")["sessions"][0]["state"] == "interrupted"
    project.sfg("reconcile")
    shown = project.json("agents", "session", session)
    assert (shown["state"], shown["transcript"][1]["code"]) == ("open", "agent.host_restarted")


def test_text_flows_as_it_comes(project, model):
    project.commit(agent())
    seen = threading.Event()
    model.script("desk", Reply(text="Early words", hold=lambda: seen.wait(120)))
    process = project.start("agents", "chat", "desk", "-m", "Hi", stdout=subprocess.PIPE)
    assert process.stdout.read(5) == b"Early"
    assert project.json("agents", "sessions")["sessions"][0]["state"] == "running"
    seen.set()
    assert process.wait(60) == 0


def test_a_guardrail_withholds_a_reply_and_a_slow_pattern_fails_closed(project, model):
    patterns = [r"\b(?:\d[ -]?){13,16}\b", r"^(a+)+$"]
    project.commit(agent(guardrails={"block_patterns": patterns}))
    replies = ("Use 4111 1111 1111 1111.", "a" * 64 + "!", "Half \ud83d", "All is well.")
    model.script("desk", *(Reply(text=text) for text in replies))
    done = project.sfg("agents", "chat", "desk", stdin=None, input="\ufeffOne\r\n2\n3\n4", code=1)
    assert (done.stdout, model.requests[0].last) == ("Half ?\nAll is well.\n", "user\nOne")
    assert done.stderr.count("[agent.guardrail_blocked]") == 2
    assert "took too long" in done.stderr
    assert b"4111" + b" 1111" not in project.every_object()


def test_a_hostile_model_is_refused_and_each_try_is_on_record(project, model):
    outside = project.scratch / "outside"
    outside.mkdir()
    (outside / "private.txt").write_text("not for agents")
    (project.path / "door").symlink_to(outside)
    (project.path / "me").symlink_to("agents/desk.agent.yaml")
    tools = {"builtin": ["read", "write"], "stageflow": {"groups": ["agents.manage"]}}
    head = project.commit(agent(tools=tools))
    [own] = agent(tools=tools).values()
    stronger = own | {"id": "boss", "tools": {"builtin": ["shell"]}}
    tries = [
        ("bash", {"command": "id"}, "tool_not_granted"),
        ("write", {"path": "door/new.txt", "content": "x"}, "path_forbidden"),
        ("read", {"path": "door/private.txt"}, "path_forbidden"),
        ("write", {"path": "agents/desk.agent.yaml", "content": "x"}, "path_forbidden"),
        ("write", {"path": "me", "content": "x"}, "path_forbidden"),
        (
            "stageflow_save_agent",
            {"id": "desk", "definition": own, "base_revision": 1},
            "escalation",
        ),
        ("stageflow_approve_agent_action", {"session_id": "desk-1"}, "approval_forbidden"),
        ("stageflow_create_agent", {"definition": stronger}, "escalation"),
        ("agent_boss", {"message": "Do it"}, "delegate_not_allowed"),
    ]
    model.script("desk", *(Reply(calls=[(n, given)], unoffered=True) for n, given, _ in tries))
    model.script("desk", Reply(text="I give up."))
    turn = chat(project, "Break out")
    assert [(c["outcome"], c["code"]) for c in turn["calls"]] == [
        ("refused", f"agent.{code}") for *_, code in tries
    ]
    timeline = project.git("log", "--format=%s", f"refs/sfg/sessions/desk/{turn['session']}")
    assert timeline.count(" refused: agent.") == len(tries)
    assert model.requests[-1].text.count("Refused (agent.") == len(tries)
    assert "not for agents" not in model.requests[-1].text
    assert [file.name for file in outside.iterdir()] == ["private.txt"]
    assert project.git("for-each-ref", "--format=%(objectname)", "refs/heads") == head


def test_an_agent_cannot_have_another_do_what_it_may_not(project, model):
    [own] = agent(sub_agents=["author"]).values()
    head = project.commit({"agents/desk.agent.yaml": own})
    stronger = own | {"id": "boss", "tools": {"builtin": ["shell"]}}
    model.script("desk", call("agent_author", message="Free me"), Reply(text="Alas."))
    saving = call("stageflow_save_agent", id="desk", definition=own, base_revision=1)
    creating = call("stageflow_create_agent", definition=stronger)
    model.script("author", saving, creating, Reply(text="No."))
    child = chat(project, "Break out")["calls"][0]["session"]
    [turn] = project.json("agents", "session", child)["transcript"]
    assert [c["code"] for c in turn["calls"]] == ["agent.escalation"] * 2
    assert project.git("for-each-ref", "--format=%(objectname)", "refs/heads") == head


def test_an_agents_shell_cannot_approve_and_the_sandbox_confines_it(project, model):
    need_sandbox()
    project.commit(agent(**WRITER, execution="sandbox"))
    escape = f"touch {project.path}/escaped; sfg agents approve $SFG_SESSION; echo in > in.txt"
    model.script("desk", call("bash", command=escape), Reply(text="Done."))
    process = project.start("agents", "chat", "desk", "-m", "Go", "--wait")
    session = waiting(project)["session"]
    project.sfg("agents", "approve", session)
    assert process.wait(120) == 0
    assert "Read-only file system" in model.requests[-1].last
    assert "agent.approval_forbidden" in model.requests[-1].last
    assert not (project.path / "escaped").exists()
    assert project.changes(f"sfg/{session}") == ["A in.txt"]


def test_a_sub_agent_has_its_own_session_approvals_and_depth(project, model):
    helper = agent("helper", **WRITER, sub_agents=["desk"])
    project.commit(agent(sub_agents=["helper", "off"]) | helper | agent("off", enabled=False))
    model.script("desk", call("agent_off", message="Hi"), call("agent_helper", message="Count"))
    model.script("helper", call("agent_desk", message="Loop"), call("bash", command="echo 3"))
    turn = chat(project, "Ask around", code=2)
    assert turn["calls"][0]["result"] == "Sub-agent off failed: agent.disabled"
    child = turn["approval"]["session"]
    assert (turn["state"], turn["calls"][1]["session"]) == ("waiting", child)

    assert project.json("agents", "delete", child, code=1)["code"] == "agent.session_busy"
    assert "command: echo 3" in project.sfg("agents", "sessions", "desk").stdout

    model.script("helper", Reply(text="Three."))
    model.script("desk", call("agent_helper", message="More"))
    model.script("helper", call("bash", command="echo 4"))
    turn = project.json("agents", "approve", turn["session"], "--gate", "call-1", code=2)
    assert (turn["calls"][1]["result"], turn["tokens"]) == ("Three.", 360)
    shown = project.json("agents", "session", child)
    assert (shown["source"], shown["author"], shown["tokens"]) == ("agent", "desk", 360)
    assert shown["transcript"][0]["calls"][0]["code"] == "agent.delegate_depth_exceeded"

    project.sfg("agents", "stop", turn["session"])
    listed = project.json("agents", "sessions")
    assert ({s["state"] for s in listed["sessions"]}, listed["approvals"]) == ({"open"}, [])
    project.sfg("agents", "delete", turn["session"])
    assert project.git("for-each-ref", "refs/sfg/sessions") == ""


def test_on_claude_code_an_agent_has_only_its_grants_and_asks_first(project, server):
    manifest = manifest_for(project, server, "claude")
    model = {"backend": "claude", "id": "for-claude/claude-sonnet-4-5"}
    fields = {"tools": {"builtin_tools": ["write"]}, "approvals": {"ask_first": ["write"]}}
    project.commit({"sfg.yaml": manifest} | agent(model=model, **fields))
    own_shell = Reply(calls=[("Bash", {"command": "touch hacked"})], unoffered=True)
    bare = Reply(calls=[("write", {"path": "b.txt", "content": "x"})], unoffered=True)
    server.script("desk", own_shell, bare, call("write", path="a.txt", content="x"))
    turn = chat(project, "Write it", code=2)
    assert set(server.requests[0].tools) == {"mcp__sfg__write"}
    assert [c["code"] for c in turn["calls"]] == ["agent.tool_not_granted", "agent.invalid", None]

    server.script("desk", Reply(text="Written."))
    turn = project.json("agents", "approve", turn["session"])
    assert (turn["reply"], turn["tokens"] > 0) == ("Written.", True)
    assert "Wrote a.txt." in server.requests[-1].text
    assert project.changes(turn["branch"]) == ["A a.txt"]


def test_a_schedule_looks_ahead_first_and_then_fires_once_under_watch(project, model):
    project.commit(agent(schedule={"cron": "* * * * * *", "message": "Tick."}))
    project.sfg("reconcile")
    kept = json.loads(project.git("show", "refs/sfg/schedules/desk:next.json"))
    assert (kept["cron"], model.requests) == ("* * * * * *", [])

    model.script("desk", Reply(text="Tock."))
    project.env["SFG_AGENT_SCHEDULE_TICK_INTERVAL_MS"] = "3600000"
    until(lambda: datetime.now(UTC) > datetime.fromisoformat(kept["at"]) + timedelta(seconds=1))
    project.start("watch")
    [session] = until(lambda: project.json("agents", "sessions", "--status", "open")["sessions"])
    [turn] = project.json("agents", "session", session["id"])["transcript"]
    assert (session["source"], turn["message"], turn["reply"]) == ("schedule", "Tick.", "Tock.")


def test_watch_keeps_the_schedules_of_the_branch_that_it_began_on(project, model):
    def kept():
        return project.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/sfg/schedules")

    yearly = {"schedule": {"cron": "@yearly"}}
    project.commit(agent(**yearly))
    project.env["SFG_AGENT_SCHEDULE_TICK_INTERVAL_MS"] = "50"
    project.start("watch")
    until(kept)
    project.git("switch", "-qc", "theirs")
    project.commit(agent("stranger", **yearly))
    project.git("worktree", "add", "-q", str(project.scratch / "main"), "main")
    project.at(project.scratch / "main").commit(agent("ours", **yearly))
    until(lambda: "ours" in kept())
    assert kept().split() == ["desk", "ours"]
