"""The agent format, without git."""

import random
import re
from datetime import UTC, datetime

import jsonschema
import pytest
import yaml

from sfg.catalog import agent_builtins
from sfg.catalog.agent import Agent
from sfg.catalog.agent_checks import check_agent
from sfg.catalog.agent_rights import excess
from sfg.catalog.agent_rules import parse_agent
from sfg.catalog.agent_text import as_yaml, with_enabled
from sfg.catalog.catalog import Catalog
from sfg.catalog.cron import next_after
from sfg.catalog.document import Node
from sfg.catalog.editor import json_schema
from sfg.catalog.findings import Report
from sfg.catalog.validation import validate
from support.catalogs import MemoryTree, findings
from support.project import SAMPLES

PATH = "agents/desk.agent.yaml"
BOT = "connections: [{id: bot, provider: telegram, secrets: {botToken: env:A}}]"
LEAST = "id: desk\nname: Desk\ninstructions: Help.\n"
EVERYTHING = """\
id: desk
name: Desk
description: Answers.
greeting: Hello.
enabled: true
instructions: |
  Help.
  Be brief.
project_context: true
execution: sandbox
model: {backend: claude, id: "openrouter/a/b:free", thinking: off}
tools:
  builtin: [read, shell]
  builtin_tools: [edit]
  mcp: {pager: ["*"], wiki.v2: [search]}
  skills: [pdf]
  browser: true
  stageflow: {groups: [runs.read], tools: [retry_stage]}
approvals:
  ask_first: [stageflow.retry_stage, pager.page, "agent:helper", edit, wiki.v2.*]
  approvers: {operators: false, channel_ids: [C1]}
  timeout_minutes: 10080
  on_timeout: deny
sub_agents: [helper]
sub_agent_depth: 5
guardrails: {block_patterns: ['(?<=a)(?<n>b)\\k<n>', '[^]']}
evals: {groundedness: true}
observability: {capture: off, otlp: true}
channel: {connection_id: bot, allow_from: ["@mira_ops", +15551234567]}
web_chat:
  {enabled: true, slug: 0123456789012345, rate_limit_per_minute: 120, max_message_chars: 1}
schedule: {cron: "@daily", timezone: europe/london, message: Go.}
limits:
  {session_minutes: 1440, max_turns: 1000, cost_usd: 3, long_context: truncate, always_on: true}
"""


def agent(text=""):
    found, issues = parse_agent(PATH, (text if "name:" in text else LEAST + text).encode())
    assert issues == []
    return found


def told(found):
    return sorted((f.key, f.code.removeprefix("agent.")) for f in found)


def test_every_key_is_read_written_and_pinned():
    full = agent(EVERYTHING)
    assert (full.model.thinking, full.observability.capture) == ("off", "off")
    assert full.channel.allow_from == ("@mira_ops", "+15551234567")
    assert Agent.model_validate_json(full.model_dump_json()) == full
    assert agent(as_yaml(full).decode()) == full
    assert list(full.written()) == list(yaml.safe_load(EVERYTHING))
    spelt_out = agent("limits: {max_turns: 40}\nweb_chat: {enabled: false}\ntools: {sfg: {}}")
    assert as_yaml(spelt_out) == b"id: desk\nname: Desk\nenabled: false\ninstructions: Help.\n"


def test_the_schema_takes_what_sfg_takes():
    schema = jsonschema.Draft202012Validator(json_schema("agent"))
    older = yaml.safe_load(LEAST + "channels: [{connection_id: a}]\ntools: {stageflow: {}}")
    assert schema.is_valid(older)
    assert schema.is_valid(agent(EVERYTHING).written())
    assert not schema.is_valid(older | {"memories": []})


@pytest.mark.parametrize(
    ("text", "key", "code"),
    [
        ("colour: red", "colour", "unknown_field"),
        ("model: {name: gpt}", "model.name", "unknown_field"),
        ("tools: {stageflow: {group: [a]}}", "tools.stageflow.group", "unknown_field"),
        ("tools: {sfg: {}, stageflow: {}}", "tools.stageflow", "unknown_field"),
        ("enabled: yes", "enabled", "invalid_type"),
        ("limits: 3", "limits", "invalid_type"),
        ("execution: docker", "execution", "invalid_value"),
        ("model: {id: gpt}", "model.id", "invalid_format"),
        ("web_chat: {slug: short}", "web_chat.slug", "invalid_format"),
        (f"description: {'a' * 501}", "description", "too_big"),
        ("sub_agent_depth: 6", "sub_agent_depth", "too_big"),
        ("limits: {max_turns: 0}", "limits.max_turns", "too_small"),
        ("limits: {cost_usd: 0}", "limits.cost_usd", "too_small"),
        ("approvals: {timeout_minutes: 10081}", "approvals.timeout_minutes", "too_big"),
        ("tools: {builtin: [read, read]}", "tools.builtin", "invalid_value"),
        ("tools: {builtin: [read, bash]}", "tools.builtin.1", "invalid_value"),
        ("tools: {mcp: {pager: []}}", "tools.mcp.pager", "too_small"),
        ("tools: {mcp: {a b: [x]}}", "tools.mcp.a b", "invalid_format"),
        ("tools: {mcp: {stageflow: [x]}}", "tools.mcp.stageflow", "mcp_name_reserved"),
        ("tools: {mcp: {sfg.x: [x]}}", "tools.mcp.sfg.x", "mcp_name_reserved"),
        ("tools: {sfg: {groups: [runs]}}", "tools.sfg.groups.0", "stageflow_group_unknown"),
        ("tools: {stageflow: {tools: [a]}}", "tools.stageflow.tools.0", "stageflow_tool_unknown"),
        ("tools: {sfg: {groups: [gates.decide]}}", "tools.sfg.groups.0", "stageflow_operator_only"),
        ("tools: {sfg: {tools: [get_started]}}", "tools.sfg.tools.0", "stageflow_operator_only"),
        ("approvals: {ask_first: [edit]}", "approvals.ask_first.0", "ask_first_not_granted"),
        ("approvals: {ask_first: [a.*]}", "approvals.ask_first.0", "ask_first_not_granted"),
        (
            "approvals: {approvers: {operators: false}}",
            "approvals.approvers.operators",
            "invalid_value",
        ),
        ("sub_agents: [a, desk]", "sub_agents.1", "sub_agent_self"),
        ("guardrails: {block_patterns: ['(?i)a']}", "guardrails.block_patterns.0", "invalid_value"),
        ("guardrails: {block_patterns: ['']}", "guardrails.block_patterns.0", "too_small"),
        (f"guardrails: {{block_patterns: {'a' * 1001}}}", "guardrails.block_patterns.0", "too_big"),
        (f"guardrails: {{block_patterns: {['a'] * 101}}}", "guardrails.block_patterns", "too_big"),
        ("schedule: {message: Go}", "schedule.cron", "required"),
        ("schedule: {cron: 0 8 * *}", "schedule.cron", "invalid_value"),
        ("schedule: {cron: 0 0 30 2 *}", "schedule.cron", "invalid_value"),
        ("schedule: {cron: '@daily', timezone: ../etc}", "schedule.timezone", "invalid_value"),
        ("schedule: {cron: '@daily', timezone: Europe}", "schedule.timezone", "invalid_value"),
        ("channels: [{allow_from: [a]}]", "channels.0.connection_id", "required"),
        ("channels: [{connection_id: a}, {connection_id: b}]", "channels", "too_big"),
        (
            "channels: [{connection_id: a}]\nchannel: {connection_id: a}",
            "channels",
            "invalid_value",
        ),
    ],
    ids=lambda value: value[:30],
)
def test_an_issue_has_its_code_path_and_line(text, key, code):
    found, issues = parse_agent(PATH, (LEAST + text).encode())
    assert (found, told(issues), issues[0].line) == (None, [(key, code)], 4)


def test_issues_of_the_whole_file():
    for text, expected in {
        "": [("id", "required"), ("instructions", "required"), ("name", "required")],
        "- a": [("", "invalid_shape")],
        "id: [": [(None, "yaml_syntax")],
        LEAST.replace("desk", "other"): [("id", "id_mismatch")],
        LEAST.replace("desk", "new"): [("id", "invalid_value")],
        LEAST.replace("desk", "Desk"): [("id", "invalid_format")],
        LEAST.replace("Help.", "' '"): [("instructions", "too_small")],
    }.items():
        assert told(parse_agent(PATH, text.encode())[1]) == expected


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("memories: [a]", "`memories`"),
        ("ui: {present: true}", "`ui`"),
        ("tools: {functions: [a]}", "`functions`"),
        ("channel: {connection_id: a, access: open}", "`access`"),
        ("web_chat: {public_tools: true}", "`public_tools`"),
        ("channel: {connection_id: a, allow_from: [12345678]}", "numeric Telegram id"),
        ("tools: {sfg: {groups: [artifacts.read]}}", "`artifacts.read`"),
        ("tools: {sfg: {tools: [write_task]}}", "`write_task`"),
    ],
)
def test_later_additions_are_refused_by_name(text, name):
    (issue,) = parse_agent(PATH, (LEAST + text).encode())[1]
    assert f"{name} is a later addition" in issue.message


def test_warnings_follow_the_project():
    bare = findings({PATH: EVERYTHING}, "warning")
    assert told(bare) == [
        ("approvals.approvers.channel_ids", "channel_approvers_unused"),
        ("approvals.approvers.operators", "catalog.not_built"),
        ("channel.connection_id", "connection_unknown"),
        ("sub_agents.0", "sub_agent_unknown"),
        ("tools.mcp.pager", "mcp_server_unknown"),
        ("tools.mcp.wiki.v2", "mcp_server_unknown"),
        ("tools.skills.0", "skill_unknown"),
    ]
    project = {
        PATH: EVERYTHING,
        "agents/helper.agent.yml": LEAST.replace("desk", "helper"),
        ".mcp.json": '{"mcpServers": {"pager": {"command": "a"}, "wiki.v2": {"command": "b"}}}',
        ".claude/skills/pdf/SKILL.md": "Read them.",
        "connections.yaml": BOT,
    }
    *same, unfit = sorted(findings(project, "warning"), key=lambda f: f.key.startswith("channel"))
    assert same == [f for f in bare if not f.code.endswith("_unknown")]
    assert told([unfit]) == [("channel.allow_from.1", "invalid_format")]
    for text, code in {
        "tools: {builtin_tools: [bash]}": "shell_not_path_confined",
        "model: {id: cursor/auto}": "model_native_tools",
        "model: {id: nobody/x}": "model_unknown",
        "channel: {connection_id: a}": "channel_nobody_allowed",
        "channel: {connection_id: a, allow_from: '*'}": "channel_open_to_anyone",
        "web_chat: {enabled: true}\ntools: {sfg: {groups: agents.read}}": (
            "web_chat_reads_conversations"
        ),
    }.items():
        assert f"agent.{code}" in [f.code for f in findings({PATH: LEAST + text}, "warning")]


def test_what_validate_says_of_a_project():
    def codes(files):
        found = validate(Catalog(MemoryTree(files))).findings
        return [(f.code, f.severity) for f in found if f.path != "sfg.yaml" or len(files) == 1]

    assert codes({PATH: LEAST + "web_chat: {enabled: false}"}) == []
    stray = {PATH: LEAST, "vendor/agents/x.agent.yaml": "[", "vendor/x.eval.yaml": "["}
    assert codes(stray) == [
        (code, "warning") for code in ("agent.misplaced", "eval.misplaced", "eval.load_error")
    ]
    assert codes({PATH: LEAST, "evals/x.eval.yaml": "["}) == [("eval.load_error", "error")]
    assert codes({PATH: LEAST, "agents/desk.agent.yml": LEAST}) == [("agent.exists", "error")]
    shared = LEAST + "channel: {connection_id: a}"
    both = {PATH: shared, "agents/b.agent.yaml": shared.replace("desk", "b")}
    assert codes(both).count(("agent.channel_in_use", "error")) == 2
    linked = LEAST + "web_chat: {enabled: true, slug: 3f9c1a7be04d52c86a1b}"
    copied = {PATH: linked, "agents/b.agent.yaml": linked.replace("desk", "b")}
    assert codes(copied) == [("agent.web_chat_slug_shared", "warning")] * 2
    assert codes(copied | {PATH: linked.replace("3f9c", "0000")}) == []
    (found,) = validate(Catalog(MemoryTree({PATH: LEAST + "a: 1"}))).as_json()["findings"]
    assert (found["path"], found["key"], found["line"]) == (PATH, "a", 4)


def test_stageflows_samples_validate_as_their_notes_say():
    if not (folder := SAMPLES.parent / "stageflow-agents").is_dir():
        pytest.skip("Stageflow's agents are not beside this checkout")
    files = {str(f.relative_to(folder)): f.read_bytes() for f in folder.glob("*/*")}
    (error,) = findings(files)
    assert (error.path, error.key) == ("agents/morning_digest.agent.yaml", "memories")
    warned = [f for f in findings(files, "warning") if f.code != "catalog.not_built"]
    assert [(f.path, f.code) for f in warned] == [
        ("agents/public_faq.agent.yaml", "agent.web_chat_slug_missing"),
        ("agents/release_ops.agent.yaml", "agent.model_unknown"),
        ("agents/support_inbox.agent.yaml", "agent.mcp_server_unknown"),
        ("agents/support_inbox.agent.yaml", "agent.connection_unknown"),
    ]
    read = (parse_agent(path, content)[0] for path, content in files.items() if "agents/" in path)
    assert sorted(a.id for a in read if a and a.enabled) == ["compliance", "release_ops"]


def test_the_built_in_agents_are_valid_and_name_only_tools_that_they_hold():
    for name in agent_builtins.IDS:
        built, report = agent_builtins.built_in(name), Report()
        check_agent(Catalog(MemoryTree({})), Node.of(built.written(), "draft"), report)
        assert [f.code for f in report.findings] == ["agent.builtin_replaced"]
        assert built.enabled
        assert built.builtin_tools == ("read", "grep", "find", "ls")
        assert {*re.findall(r"stageflow_(\w+)", built.instructions)} <= {*built.operations}
    shown = re.search(r"(?s)```yaml\n(.*?)```", agent_builtins.built_in("workshop").instructions)
    assert findings({"fix.pipeline.yaml": shown[1], "sfg.yaml": "model: openai/x"}) == []


def test_meaning_is_not_spelling():
    one = "tools: {builtin: [read, write], sfg: {tools: get_run}}\n"
    one += "approvals: {ask_first: sfg.get_run}"
    other = (
        "approvals: {ask_first: [stageflow.get_run]}\nmodel: {backend: builtin}\nchannels: []\n"
        "tools: {stageflow: {tools: [get_run]}, builtin: [write, read]}"
    )
    assert agent(one).meaning == agent(other).meaning != agent().meaning


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("id: desk # me\nname: D\n", "id: desk # me\nenabled: true\nname: D\n"),
        ("\ufeffid: desk\r\nname: D\r\n", "\ufeffid: desk\r\nenabled: true\r\nname: D\r\n"),
        ("name: é\nenabled:  False # no\nid: desk\n", "name: é\nenabled:  true # no\nid: desk\n"),
        ("id: desk\nenabled:\nname: D\n", "id: desk\nenabled: true\nname: D\n"),
        ("id: desk\nname: |\n  enabled: x\n", "id: desk\nenabled: true\nname: |\n  enabled: x\n"),
    ],
)
def test_enabling_changes_one_line(before, after):
    rest = "instructions: Help."
    assert with_enabled(PATH, (before + rest).encode(), True) == (after + rest).encode()


def test_enabling_changes_nothing_else_in_any_style():
    flow = b'{\n  "id": "desk",\n  "name": "D", # c\n  "instructions": "Help."\n}'
    assert with_enabled(PATH, flow, True) == flow.replace(b'"id"', b'"enabled": true,\n  "id"')
    shared = LEAST + "project_context: &no false\nenabled: *no\n"
    for content in (
        shared.encode(),
        LEAST.encode("utf-16"),
        LEAST.replace(": d", ":\n d").encode(),
    ):
        before = parse_agent(PATH, content)[0]
        after = parse_agent(PATH, with_enabled(PATH, content, True))[0]
        assert after.written() == before.written() | {"enabled": True}


def test_any_text_survives_a_save():
    pieces = [*"a \n\t\r:#'\"\\|é\x85\u2028\x1b\ufeff😀", "1e3", "0o7", "off", "null", "---", "<<"]
    dice = random.Random(9)
    for _ in range(500):
        text = "".join(dice.choices(pieces, k=dice.randint(1, 6)))
        saved = Agent(id="desk", name="D", instructions="a", description=text)
        assert parse_agent(PATH, as_yaml(saved)) == (saved, []), repr(text)


@pytest.mark.parametrize(
    ("cron", "after", "due"),
    [
        ("0 8 * * 1-5", "2026-07-03T07:00:00", "2026-07-06T07:00:00"),
        ("@Weekly", "2026-01-01T00:00:00", "2026-01-04T00:00:00"),
        ("*/15 * * * * ?", "2026-01-01T00:00:00.5", "2026-01-01T00:00:15"),
        ("0 0 * * sat-sun", "2026-01-03T00:00:00", "2026-01-04T00:00:00"),
        ("0 0 * * FRI#L", "2026-01-01T00:00:00", "2026-01-30T00:00:00"),
        ("0 0 */20 * MON", "2026-01-01T00:00:00", "2026-01-05T00:00:00"),
        # London skips 01:30 on the first of these days, and has it twice on the second.
        ("30 1 * * *", "2026-03-29T00:00:00", "2026-03-29T01:00:00"),
        ("30 1 * * *", "2026-10-25T01:10:00", "2026-10-26T01:30:00"),
    ],
)
def test_when_a_schedule_is_due(cron, after, due):
    after, due = (datetime.fromisoformat(text).replace(tzinfo=UTC) for text in (after, due))
    assert next_after(cron, "Europe/London", after) == due


PAGER = "tools: {mcp: {pager: '*'}}\n"


@pytest.mark.parametrize(
    ("holder", "target", "more"),
    [
        ("tools: {builtin: read}", "tools: {builtin_tools: [ls, edit]}", ["the tool edit"]),
        ("tools: {sfg: {groups: runs.read}}", "tools: {sfg: {tools: get_run}}", []),
        ("", "tools: {sfg: {groups: agents.cleanup}}", ["the tool sfg.archive_agent"]),
        (PAGER, "tools: {mcp: {pager: page}}", []),
        ("tools: {mcp: {pager: page}}", PAGER, ["all the tools of pager"]),
        (PAGER, "tools: {mcp: {pager.eu: page}}", ["the tool pager.eu.page"]),
        ("", "sub_agents: a", ["the sub-agent a"]),
        ("sub_agents: a", "sub_agents: a\nsub_agent_depth: 2", ["a `sub_agent_depth` of 2"]),
        ("", "tools: {skills: pdf, browser: true}", ["the skill pdf", "the browser"]),
        (PAGER + "approvals: {ask_first: pager.x}", PAGER, ["pager.x without asking first"]),
        (PAGER + "approvals: {ask_first: pager.x}", "tools: {mcp: {pager: y}}", []),
        (PAGER + "approvals: {ask_first: pager.x}", PAGER + "approvals: {ask_first: pager.*}", []),
        (
            PAGER + "approvals: {ask_first: pager.*}",
            PAGER + "approvals: {ask_first: pager.x}",
            ["pager.* without asking first"],
        ),
        ("execution: sandbox", "", ["execution outside the sandbox"]),
        (EVERYTHING, EVERYTHING, []),
    ],
    ids=lambda value: str(value)[:30],
)
def test_an_agent_cannot_hand_out_more_than_it_holds(holder, target, more):
    assert excess(agent(target), agent(holder)) == more
