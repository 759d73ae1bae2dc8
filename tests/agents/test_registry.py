import json
import re
import sys

from sfg.catalog.grants import OPERATIONS
from sfg.controller.operations import registry
from sfg.controller.operations.bounds import fitted, part_of
from sfg.controller.tools.tool import RESULT_BYTES
from support.project import ROOT, chain
from support.tools import Tools


def test_every_tool_in_the_table_is_implemented_and_described():
    assert sorted(registry.implemented()) == sorted(OPERATIONS)
    for offer in registry.offers(OPERATIONS):
        assert len(offer.description) > 20, offer.name
        assert offer.schema["type"] == "object"


def test_the_manual_lists_each_tool_under_its_group_and_risk():
    risks = ("read", "write", "destructive", "external")
    listed = {
        (name, group, risk)
        for group, cells in re.findall(r"(?m)^\| `([\w.]+)` \|(.*)\|$", _manual_table())
        for risk, cell in zip(risks, cells.split("|"), strict=True)
        for name in re.findall(r"`(\w+)`", cell)
    }
    assert listed == set(OPERATIONS.values())


def _manual_table():
    return (ROOT / "docs" / "tools.md").read_text().split("## Groups")[1].split("\n## ")[0]


def test_bad_calls_say_what_would_do(project):
    project.commit()
    person = Tools(project)
    assert "Did you mean `get_run`?" in person.refusal("get_runs")
    assert "runId: Field required" in (said := person.refusal("get_run", run="r"))
    assert "get_run takes: runId." in said
    assert "no run `r`" in person.refusal("get_run", run_id="r")
    assert "no run `../x`" in person.refusal("wait_run", runId="../x")
    assert "valid UTF-8" in person.refusal("create_task", path="a.task.yaml", content="\ud800")


def test_an_operators_tool_is_refused_to_an_agent_and_inside_a_stage(project):
    project.commit()
    reserved = [name for name, tool in OPERATIONS.items() if tool.is_for_operators]
    assert Tools(project)("get_started")["pipelines"] == []
    for name in reserved:
        assert "agent.approval_forbidden" in Tools(project, "desk-a1").refusal(name)
    project.env["SFG_PROCESS_TAG"] = "holder/r/s1/1"
    for name in reserved:
        assert "agent.approval_forbidden" in Tools(project).refusal(name)
    assert "Only a person" in project.sfg("tools", "call", "answer_gate", code=1).stderr


def test_the_command_line_lists_and_calls(project):
    project.commit({"p.pipeline.yaml": {"id": "p", "stages": chain("true")}})
    tools = {tool["name"]: tool for tool in project.json("tools", "list")["tools"]}
    assert (tools["gc_runs"]["group"], tools["gc_runs"]["risk"]) == ("runs.cleanup", "destructive")
    assert re.search(r"(?m)^get_run +runs.read +read +Show a", project.sfg("tools", "list").stdout)
    typed = '\ufeff{"pipeline": "p"}\r\n'
    done = project.sfg("tools", "call", "describe_pipeline", "-", stdin=None, input=typed)
    assert json.loads(done.stdout)["path"] == "p.pipeline.yaml"
    assert "one JSON object" in project.sfg("tools", "call", "get_run", "{runId: r}", code=1).stderr


def test_a_result_is_cut_to_size_and_says_so():
    small = {"a": ["b"] * 100}
    assert fitted(small) == small
    large = {"id": "r", "log": "é" * 10**6, "rows": [{"n": n} for n in range(10**4)]}
    result = fitted(large)
    assert len(json.dumps(result, ensure_ascii=False).encode()) <= RESULT_BYTES
    assert (result["id"], result["truncated"], result["rows"][0]) == ("r", True, {"n": 0})
    assert result["log"].endswith("more characters]")
    assert result["rows"][-1].endswith(" more]")
    for text in ("\x01" * 40_000, "語" * 40_000):
        assert fitted(part := part_of(text, 0)) == part
        assert part["next_offset"] == len(part["content"])


def test_discovery_reads_what_is_committed_and_shows_no_secret(project, model):
    schema = {"type": "object", "required": ["n"]}
    stage = {"system_prompt": "Go.", "secrets": ["DEPLOY_KEY"], "io": {"input": {"schema": schema}}}
    project.commit(
        {
            "p.pipeline.yaml": {"id": "p", "description": "Ships.", "stages": chain(stage)},
            "bad.pipeline.yaml": "id: bad\n",
            "t.task.yaml": {"id": "t", "goal": "Ship it", "input": {"n": 1}},
            ".agents/skills/tidy/SKILL.md": b"\xef\xbb\xbf---\r\ndescription: Tidies.\r\n---\r\n",
        }
    )
    project.write({"loose.pipeline.yaml": {"id": "loose", "stages": chain("true")}})
    agent = Tools(project, "desk-a1")
    bad, good = agent("list_pipelines")["pipelines"]
    assert (good["id"], good["description"], good["stages"]) == ("p", "Ships.", ["s1"])
    assert "needs `stages`" in bad["error"]
    assert agent("list_tasks")["tasks"] == [{"id": "t", "path": "t.task.yaml", "goal": "Ship it"}]
    assert agent("describe_pipeline", pipeline="p")["input"]["s1"]["required"] == ["n"]
    assert [agent("validate", paths=p)["ok"] for p in ([], ["p.pipeline.yaml"])] == [False, True]
    assert "not a path inside" in agent.refusal("validate", paths=["../x.yaml"])
    assert agent("list_models")["models"] == [{"id": "local/scripted", "pipelines": ["p"]}]
    assert [(s["name"], s["description"]) for s in agent("list_skills")["skills"]] == [
        ("tidy", "Tidies.")
    ]
    providers = agent("list_providers")["providers"]
    assert [p["id"] for p in providers if p["has_key"]] == ["local"]
    assert project.env["LOCAL_KEY"] not in str(providers)

    misses = {c["subject"] for c in agent("get_health")["checks"] if c["state"] == "miss"}
    assert misses == {"project", "DEPLOY_KEY"}
    before = project.refs()
    assert agent("preflight", pipeline="p")["reason"] == "invalid_request"
    assert not agent("preflight", pipeline="p", task_path="t")["ok"]
    project.env["DEPLOY_KEY"] = "a-deploy-key"
    assert agent("preflight", pipeline="p", task_path="t")["ok"]
    assert project.refs() == before


def test_a_real_mcp_server_is_probed_without_the_controllers_environment(project):
    echo = {"command": sys.executable, "args": [str(ROOT / "tests/support/echo_server.py")]}
    tell = 'echo "given $GIVEN, [$OTHER] other" >&2'
    broken = {"command": "sh", "args": ["-c", tell], "env": {"GIVEN": "${TOKEN}"}}
    project.commit({".mcp.json": json.dumps({"mcpServers": {"echo": echo, "broken": broken}})})
    project.env |= {"TOKEN": "a-secret-token", "OTHER": "another-secret"}
    agent = Tools(project, "desk-a1")
    assert [s["name"] for s in agent("list_project_mcp")["servers"]] == ["echo", "broken"]
    found = agent("probe_project_mcp", name="echo")
    assert [tool["name"] for tool in found["tools"]] == ["echo", "variable"]
    assert "Did you mean `echo`?" in agent.refusal("probe_project_mcp", name="ecko")
    assert "sfg secrets set TOKEN" in agent.refusal("probe_project_mcp", name="broken")
    project.env["SFG_MCP_ENV_ALLOW"] = "TOKEN"
    failed = agent("probe_project_mcp", name="broken")
    assert not failed["ok"]
    assert "given [redacted], [] other" in failed["output"]
