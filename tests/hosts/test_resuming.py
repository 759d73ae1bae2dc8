"""A parked stage's session that its client can no longer read, as after an upgrade."""

import asyncio
import json
from pathlib import Path

import claude_agent_sdk
import pytest

from sfg.catalog.plan import Stage
from sfg.controller.hosts import wire
from sfg.controller.hosts.clients import builtin
from sfg.controller.hosts.protocol import Endpoint
from sfg.controller.hosts.supervisor import Supervisor
from sfg.controller.tools import registry
from sfg.controller.tools.tool import ToolContext
from sfg.controller.tools.toolbox import Toolbox
from support.hosts import DONE, Host, manifest_for
from support.model import KEY, call, emit
from support.project import chain

pytestmark = pytest.mark.slow
CLAUDE = Path(claude_agent_sdk.__file__).with_name("_bundled") / "claude"
SPOILER = """\
#!/bin/sh
find "${folder}" -name '*.jsonl' -exec sh -c 'echo "{{}}" > "$0"' {{}} ';'
exec {program} "$@"
"""


@pytest.mark.parametrize(
    ("name", "program", "folder"),
    [
        ("claude", CLAUDE, "CLAUDE_CONFIG_DIR"),
        ("codex", "codex", "CODEX_HOME"),
        ("gemini", "gemini", "GEMINI_CLI_HOME"),
        ("pi", "pi", "PI_CODING_AGENT_DIR"),
    ],
    ids=["claude", "codex", "gemini", "pi"],
)
def test_a_client_goes_on_from_the_transcript(project, server, name, program, folder):
    host, manifest = Host(name), manifest_for(project, server, name)
    manifest["hosts"] = {name: {"command": "~/bin/client"}}
    client = SPOILER.format(folder=folder, program=program)
    project.write({"../home/bin/client": client, "sfg.yaml": manifest})
    (project.scratch / "home/bin/client").chmod(0o755)
    question = call("ask_operator", kind="confirm", message="Go on?")
    server.script("s1", host.shell("echo $((6 * 7))nd"), question, DONE, emit(), DONE)
    project.run(chain(host.stage(gate_kinds="confirm")), code=2)
    project.sfg("answer", "r", "s1-1", "approve", "--continue")
    resumed = server.requests[3].text
    assert all(said in resumed for said in ("Your work so far", "42nd", '"decision": "accept"'))


def test_so_does_the_builtin_host(server, tmp_path):
    kept = {
        "host": "builtin",
        "session": "builtin",
        "files": {"messages.jsonl": [{"kind": "of another version"}]},
        "transcript": ["It is the 42nd."],
    }
    (file := tmp_path / "logs/conversation.json").parent.mkdir()
    file.write_text(json.dumps(kept))
    stage = Stage(id="s1", system_prompt="Do the work.")
    briefing = wire.Briefing(
        **dict.fromkeys(("home", "library", "run_folder"), str(tmp_path)),
        **dict.fromkeys(("python_path", "command", "exchanges", "conflicts"), ()),
        host="builtin",
        adapter="",
        env={},
        endpoint=Endpoint(model="m", api="openai-chat", base_url=f"{server.url}/v1", key=KEY),
        servers={},
        stage=stage.written(),
        instructions="Do the work.",
        task="Stage id: s1",
        continuation="Go on.",
        reply=None,
        artifact_prefix="artifacts",
        conversation_file=str(file),
        silence_seconds=600,
    )
    context = ToolContext(stage, tmp_path, tmp_path, "artifacts", tmp_path)
    tools = Toolbox(registry.tools_for(stage), context)
    server.script("s1", emit())
    supervisor = Supervisor(briefing, builtin.Client, tools, ([], []), [].append, lambda: True)
    assert isinstance(asyncio.run(supervisor.work()), wire.Emitted)
    assert "It is the 42nd." in server.requests[0].text
