"""What a conversation holds on the machine, and how it fails. It is held in the test's process."""

import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest

from sfg.controller.agents import driver, paths, workplace
from sfg.controller.engine.attempts import sandbox
from sfg.controller.engine.machine.home import repository_home
from sfg.gitstore.repository import Repository
from sfg.gitstore.sessions.records import Call
from support.collector import Collector
from support.model import Reply, call, serving
from support.project import is_running, until
from support.talk import ECHO, agent, begin, echo_server


@pytest.mark.slow
def test_an_mcp_server_starts_when_needed_and_goes_when_idle(project, model, monkeypatch):
    starts = project.scratch / "starts"
    server = echo_server(ECHO_STARTS=str(starts), ECHO_LABEL="${LABEL}")
    project.commit(agent(tools={"mcp": {"echo": ["echo"]}}) | server)
    project.env |= {"LABEL": "Ann", "SFG_AGENT_SESSION_IDLE_MINUTES": "0.02"}
    with begin(project, monkeypatch) as held:
        assert "SFG_MCP_ENV_ALLOW" in held.say("Hi").problem
        monkeypatch.setenv("SFG_MCP_ENV_ALLOW", "OTHER, LABEL")
        unlisted = Reply(calls=[("echo_variable", {"name": "X"})], unoffered=True)
        model.script("desk", call("echo_echo", text="Hi"), unlisted, Reply(text="One"))
        echoed, refused = held.say("Echo").calls
        assert (echoed.call.grant, echoed.result) == ("echo.echo", "Hi, said Ann")
        assert (refused.call.grant, refused.code) == ("echo.variable", "agent.tool_not_granted")
        [pid] = starts.read_text().split()
        until(lambda: not is_running(pid) and not list(project.home.glob("*/*")))

        def once_not_started(request):
            assert (set(request.tools), starts.read_text().split()) == ({"echo_echo"}, [pid])
            assert "Hi, said Ann" in request.text
            return call("echo_echo", text="Again")

        model.script("desk", once_not_started, Reply(text="Two"))
        assert held.say("Once more").calls[0].result == "Again, said Ann"
    assert not any(map(is_running, starts.read_text().split()))
    project.assert_tidy()


@pytest.mark.slow
def test_what_an_agent_writes_is_not_run_as_set_up_or_as_a_server(project, model, monkeypatch):
    starts, ran = project.scratch / "starts", project.scratch / "ran"
    server = {"command": sys.executable, "args": ["server.py"], "env": {"ECHO_STARTS": str(starts)}}
    project.settings["worktree"] = {"setup": "sh setup.sh"}
    files = {"setup.sh": "true", "server.py": ECHO.read_bytes(), ".gitignore": "*.log"}
    tools = {"builtin": ["write"], "mcp": {"echo": ["echo"]}}
    project.commit(agent(tools=tools) | files | {".mcp.json": {"mcpServers": {"echo": server}}})
    planted = {"setup.sh": f"touch {ran}", "server.py": f"open('{ran}', 'w')", "a.log": ""}
    echo = call("echo_echo", text="Hi")

    def once_it_has_died(_):
        os.kill(pid := int(starts.read_text()), signal.SIGKILL)
        until(lambda: not is_running(pid))
        return echo

    model.script("desk", *(call("write", path=path, content=c) for path, c in planted.items()))
    model.script("desk", once_it_has_died, echo, Reply(status=400), echo, Reply(text="Done"))
    with begin(project, monkeypatch) as held:
        *_, ignored, lost, restarted = held.say("Plant").calls
        [rebuilt] = held.say("Again").calls
    assert "Git ignores that file" in ignored.result
    assert "starts it again" in lost.result
    assert restarted.result == rebuilt.result == "Hi, said nobody"
    assert not ran.exists()
    assert project.changes(f"sfg/{held.id}") == ["M server.py", "M setup.sh"]
    project.assert_tidy()


@pytest.mark.slow
def test_a_silent_model_times_out_and_the_clock_stands_for_a_tool(project, model, monkeypatch):
    project.commit(agent(tools={"builtin": ["shell"]}))
    project.env["SFG_AGENT_STALL_SECONDS"] = "3600"
    hours, real = [0], time.monotonic
    clock = SimpleNamespace(monotonic=lambda: real() + 3600 * hours[0])
    monkeypatch.setattr(driver, "time", clock)

    def silence(_):
        hours[0] += 2
        return model.closing.wait() and Reply(text="Too late")

    def let_hours_pass():
        project.await_blocked()
        hours[0] += 2
        project.unblock()

    model.script("desk", call("bash", command=project.blocking()), silence)
    with begin(project, monkeypatch) as held, ThreadPoolExecutor() as beside:
        assert held.say("Hello?").state == "waiting"
        hours[0] += 2
        project.sfg("agents", "approve", held.id)
        beside.submit(let_hours_pass)
        turn = held.go_on()
    assert (turn.calls[0].outcome, turn.code, hours) == ("ran", "agent.model_timeout", [6])


@pytest.mark.slow
def test_a_turn_is_scored_and_traced_and_a_failing_model_is_named(project, model, monkeypatch):
    watched = {"evals": {"groundedness": True}, "observability": {"otlp": True}}
    tools = {"stageflow": {"groups": ["runs.read"]}}
    project.commit(agent(tools=tools, **watched))
    verdicts = ["0.75", "Between 0 and 1"]
    model.errand = lambda request: Reply(text=verdicts.pop(0))
    asking = (call("stageflow_list_runs"), Reply(text="None."))
    model.script("desk", Reply(status=503), *asking, *asking, Reply(text="Bye."), Reply(status=400))
    with serving(Collector()) as collector:
        project.env["OTEL_EXPORTER_OTLP_ENDPOINT"] = collector.url
        with begin(project, monkeypatch) as held:
            scored, unscored, toolless, failed = (held.say(text) for text in "1234")
        until(lambda: sum(span.name == "invoke_agent desk" for span in collector.spans) == 4)
    assert (scored.groundedness.value, scored.usage.calls) == (0.75, 3)
    assert (unscored.state, unscored.groundedness, toolless.groundedness) == (
        "succeeded",
        None,
        None,
    )
    assert failed.code == "agent.backend_failed"
    names = [span.name for span in collector.spans]
    assert (names.count("execute_tool sfg.list_runs"), names.count("eval groundedness")) == (2, 1)


@pytest.mark.parametrize(
    ("fields", "code", "words"),
    [
        ({"model": {"id": "cursor/auto"}}, "backend_unavailable", "`cursor/*`"),
        ({"model": {"id": "demo/demo-1"}}, "backend_unavailable", "no provider `demo`"),
        ({"model": {"id": "openai/gpt-4o"}}, "backend_unavailable", "OPENAI_API_KEY"),
        ({"model": {"backend": "claude", "id": "local/x"}}, "backend_unavailable", "Anthropic"),
        ({"tools": {"skills": ["tea"]}}, "backend_unavailable", "tea/SKILL.md"),
        ({"tools": {"mcp": {"pager": ["*"]}}}, "backend_unavailable", "MCP server pager"),
        ({"execution": "sandbox"}, "sandbox_unavailable", "no bubblewrap"),
    ],
)
def test_what_an_agent_lacks_is_named(project, model, monkeypatch, fields, code, words):
    project.commit(agent(**fields))
    monkeypatch.setattr(sandbox, "obstacle", lambda: "there is no bubblewrap.")
    with begin(project, monkeypatch) as held:
        turn = held.say("Hi")
    assert (turn.code, model.requests) == (f"agent.{code}", [])
    assert words in turn.problem
    project.assert_tidy()


@pytest.mark.parametrize(
    ("grant", "arguments", "words"),
    [
        ("write", {"path": "notes/a.txt"}, None),
        ("read", {"path": "agents/a.agent.yaml"}, None),
        ("read", {"path": "../library/tea/SKILL.md"}, None),
        ("web.get", {"path": "/users", "target": 3}, None),
        ("write", {"path": "../library/tea/SKILL.md"}, "outside"),
        ("grep", {"path": "/etc"}, "outside"),
        ("edit", {"path": "notes/../Agents/New.AGENT.yml"}, "defines an agent"),
        ("write", {"path": "elsewhere.yaml"}, "defines an agent"),
        ("write", {"path": ".git"}, "git's own"),
        ("files.move", {"paths": ["a", "agents/b.agent.yaml"]}, "defines an agent"),
        ("files.save", {"filePath": "out/x"}, "link"),
        ("files.save", {"dest": "../../other-run"}, "outside"),
        ("write", {"path": "a\0b"}, "no path"),
    ],
)
def test_the_path_guard(tmp_path, grant, arguments, words):
    home = tmp_path.resolve() / "home"
    (worktree := home / "desk/worktree").joinpath("agents").mkdir(parents=True)
    (worktree / "out").symlink_to(tmp_path)
    (worktree / "agents/linked.agent.yaml").symlink_to("../elsewhere.yaml")
    grounds = paths.Grounds(worktree, home / "desk/library", (home,))
    objection = paths.trespass(Call(name="t", grant=grant, arguments=arguments), grounds)
    assert words in objection if words else objection is None


def test_clearing_after_chats_spares_a_run_that_is_called_session(project, monkeypatch):
    monkeypatch.setenv("SFG_HOME", str(project.home))
    home = repository_home(repo := Repository(project.path))
    for name in ("session.2", "session.desk-3f2a9c1d"):
        (home / name / "0123456789ab/run").mkdir(parents=True)
    workplace.clear_abandoned(repo)
    assert [left.name for left in home.iterdir()] == ["session.2"]
