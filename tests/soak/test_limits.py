"""Each stated limit, at its value and just past it, under a cap on memory and on CPU time."""

import hmac
import json
import os
import re
import resource
import subprocess
import sys

import httpx2
import pytest

from sfg.catalog import limits
from support.model import Reply
from support.project import chain, until
from support.scale import FULL
from support.talk import agent

pytestmark = pytest.mark.slow
CAPS = {resource.RLIMIT_DATA: 1024 * limits.MIB, resource.RLIMIT_CPU: 60}


def only_in_full(test):
    test.__test__ = FULL
    return test


@pytest.fixture
def tried(count):
    return lambda number: count("Limits", {"held at their value and one past it": number})


def cap():
    for kind, most in CAPS.items():
        resource.setrlimit(kind, (most, most))


def capped(project, *command):
    options = {"cwd": project.path, "env": project.env, "preexec_fn": cap}
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode in (0, 1), done.stderr
    assert "Traceback" not in done.stderr
    return done.stdout


def task(text):
    return {"t.task.yaml": f"id: t\ngoal: g\n{text}"}


def pipeline(stages, **keys):
    return {"p.pipeline.yaml": json.dumps({"id": "p", "stages": stages, **keys})}


def manifest(**keys):
    return {"sfg.yaml": {"model": "anthropic/m", **keys}}


def includes(depth):
    files = {f"{n}.yaml": {"include": [{"local": f"./{n + 1}.yaml"}]} for n in range(1, depth)}
    last = {f"{depth}.yaml": {"stages": chain("true")}}
    return pipeline([], include=[{"local": "./1.yaml"}]) | files | last


def dataset(rows='{"id":"c","input":"x"}', graders=1, **keys):
    grader = {"type": "tool_calls", "must_not_call": ["write"]}
    file = {"id": "e", "target": {"kind": "agent", "agent": "desk"}, **keys}
    file["graders"] = [grader | {"id": f"g{n}"} for n in range(graders)]
    return agent() | {"evals/e.eval.yaml": file | {"dataset": "e.jsonl"}, "evals/e.jsonl": rows}


def schema(values):
    stage = {"run": "true", "io": {"output": {"schema": {"$ref": "#/schemas/N"}}}}
    return pipeline(chain(stage), schemas={"N": {"examples": [0] * (values - 3)}})


# The limit, the files that have that much of it, and a word of the refusal.
IN_FILES = {
    "file": (
        limits.FILE_BYTES,
        lambda n: {"t.task.yaml": b"id: t\ngoal: g\n#".ljust(n, b"x")},
        "1 MiB",
    ),
    "values": (limits.EXPANDED_VALUES, lambda n: task(f"x-a: [{'1,' * (n - 7)}]"), "200,000"),
    "nesting": (limits.NESTING, lambda n: task(f"x-a: {'[' * (n - 1)}{']' * (n - 1)}"), "64"),
    "schema": (limits.SCHEMA_VALUES, schema, "10,000"),
    "includes": (limits.INCLUDE_DEPTH, includes, "32"),
    "stages": (limits.STAGES, lambda n: pipeline(chain(*["true"] * n)), "5,000"),
    "cases": (
        5_000,
        lambda n: dataset("".join(f'{{"id":"c{i}","input":"x"}}\n' for i in range(n))),
        "5",
    ),
    "dataset": (
        limits.DATASET_BYTES,
        lambda n: dataset(b'{"id":"c","input":"x"}'.ljust(n)),
        "16 MiB",
    ),
    "agent's name": (
        120,
        lambda n: (
            agent()
            | {"agents/desk.agent.yaml": agent()["agents/desk.agent.yaml"] | {"name": "x" * n}}
        ),
        "120",
    ),
    "description": (500, lambda n: agent(description="x" * n), "500"),
    "approval time": (10_080, lambda n: agent(approvals={"timeout_minutes": n}), "080"),
    "sub-agents": (5, lambda n: agent(sub_agent_depth=n), "5"),
    "patterns": (
        100,
        lambda n: agent(guardrails={"block_patterns": [f"a{i}" for i in range(n)]}),
        "100",
    ),
    "pattern": (1_000, lambda n: agent(guardrails={"block_patterns": ["a" * n]}), "000"),
    "session time": (1_440, lambda n: agent(limits={"session_minutes": n}), "440"),
    "turns": (1_000, lambda n: agent(limits={"max_turns": n}), "000"),
    "greeting": (500, lambda n: agent(greeting="x" * n), "500"),
    "agent's id": (64, lambda n: agent("a" * n), "64"),
    "graders": (20, lambda n: dataset(graders=n), "20"),
    "repeats": (10, lambda n: dataset(defaults={"repeats": n}), "10"),
    "concurrency": (8, lambda n: dataset(defaults={"concurrency": n}), "8"),
    "eval's turns": (30, lambda n: dataset(conversation={"max_turns": n}), "30"),
    "eval's timeout": (600_000, lambda n: dataset(conversation={"turn_timeout_ms": n}), "600"),
    "script": (40, lambda n: dataset(json.dumps({"id": "c", "input": ["x"] * n})), "40"),
    "retries": (20, lambda n: manifest(retries={"limit": n}), "20"),
    "poll": (86_400, lambda n: manifest(sync={"poll_seconds": n}), "400"),
    "lease": (86_400, lambda n: manifest(sync={"lease_seconds": n}), "400"),
}
_VALIDATE = """
import json, pathlib, sys
from sfg.catalog.catalog import Catalog
from sfg.catalog.validation import validate
from support.catalogs import MemoryTree
for folder in map(pathlib.Path, sys.argv[1:]):
    files = {str(f.relative_to(folder)): f.read_bytes() for f in folder.rglob("*.*")}
    found = validate(Catalog(MemoryTree(files))).findings
    print(json.dumps([f.message for f in found if f.severity == "error"]))
"""


def test_limits_on_files(project, tried):
    cases = [(name, past) for name in IN_FILES for past in (0, 1)]
    for name, past in cases:
        limit, files, _ = IN_FILES[name]
        given = manifest() | files(limit + past)
        project.write({f"{name}{past}/{path}": content for path, content in given.items()})
    project.env["PYTHONPATH"] = os.pathsep.join(sys.path)
    said = capped(project, sys.executable, "-c", _VALIDATE, *(f"{n}{past}" for n, past in cases))
    found = dict(zip(cases, map(json.loads, said.splitlines()), strict=True))
    assert {name: found[name, 0] for name in IN_FILES if found[name, 0]} == {}
    unnamed = [name for name, case in IN_FILES.items() if case[2] not in str(found[name, 1])]
    assert {name: found[name, 1] for name in unnamed} == {}
    tried(len(IN_FILES))


def envelope(size):
    start = '{"summary":"s"}'
    return f"printf '%-{size}s' '{start}' > $SFG_OUTPUT"


def nested(depth):
    return f"""echo '{{"payload":{{"a":{"[" * (depth - 2)}{"]" * (depth - 2)}}}}}' > $SFG_OUTPUT"""


def many(count, folder):
    return f"mkdir -p {folder}; cd {folder}; seq {count} | xargs touch"


def spread(size, folder):
    return f"mkdir -p {folder}; cd {folder}; head -c {size} /dev/zero | split -b 25M"


IN_RUNS = {
    "envelope": (limits.ENVELOPE_BYTES, envelope, "1 MiB"),
    "envelope-depth": (limits.NESTING, nested, "64"),
    "artifacts": (limits.ARTIFACT_FILES, lambda n: many(n, "$SFG_ARTIFACTS"), "1,000"),
}
LARGE = {
    "artifact": (limits.ARTIFACT_BYTES, lambda n: f"truncate -s {n} $SFG_ARTIFACTS/a", "25 MiB"),
    "artifacts-size": (limits.ARTIFACTS_BYTES, lambda n: spread(n, "$SFG_ARTIFACTS"), "100 MiB"),
    "kept": (limits.KEPT_FILES, lambda n: {"run": many(n, "out"), "keep": "out"}, "50,000"),
    "kept-size": (
        limits.KEPT_BYTES,
        lambda n: {"run": f"mkdir out; truncate -s {n} out/a", "keep": "out"},
        "500 MiB",
    ),
}


@pytest.mark.parametrize("name", [*IN_RUNS, *[*LARGE] * FULL])
def test_limits_on_what_a_stage_leaves(project, name, tried):
    limit, stage, words = (IN_RUNS | LARGE)[name]
    for run, amount in {"at": limit, "past": limit + 1}.items():
        file = {"id": run, "stages": chain(stage(amount))}
        project.write({f"{run}.pipeline.yaml": file, f"runs/{run}.run.yaml": {"pipeline": run}})
    project.commit({".gitignore": "out\n"})
    runs = {r["id"]: r for r in json.loads(capped(project, "sfg", "reconcile", "--json"))["runs"]}
    assert runs["at"]["state"] == "succeeded", runs["at"]["message"]
    assert runs["past"]["state"] == "failed"
    assert words in runs["past"]["message"]
    tried(1)


@only_in_full
def test_the_limit_on_what_setup_brings(project, tried):
    most = limits.UNIGNORED_LOCAL_FILES
    for run, amount in {"at": most, "past": most + 1}.items():
        project.settings["worktree"] = {"setup": many(amount, "made")}
        project.request(chain("true"), name=run)
        capped(project, "sfg", "reconcile")
    assert project.states() == {"at": "succeeded", "past": "failed"}
    assert "more than 1,000" in project.status("past")["message"]
    tried(1)


@only_in_full
def test_limits_on_an_answer(project, tried):
    project.run(chain({"ask": "Go on?"}), code=2)
    approve = ("sfg", "answer", "r", "s1-1", "approve", "--continue", "--note")
    capped(project, *approve, "x" * 4_001)
    assert project.states() == {"r": "waiting"}
    capped(project, *approve, "x" * 4_000)
    assert project.gates()["s1-1"]["answer"]["text"] == "x" * 4_000
    tried(1)


@only_in_full
def test_the_limit_on_a_message(project, model, tried):
    project.commit(agent())
    model.script("desk", Reply("Heard."))
    at, past = (chat_in(project, "x" * size) for size in (200_000, 200_001))
    assert ("Heard." in at.stdout, "200,000" in past.stdout + past.stderr) == (True, True)
    tried(1)


def chat_in(project, text):
    """By stdin, since the system takes no argument of that size."""
    options = {"cwd": project.path, "env": project.env, "preexec_fn": cap, "input": text}
    command = ["sfg", "agents", "chat", "desk"]
    return subprocess.run(command, capture_output=True, text=True, **options)


_MAIL = """
from datetime import UTC, datetime
from sfg.controller.sources.mail_message import event_of
def nested(n):
    part = b"Content-Type: multipart/mixed; boundary=b%d\\n\\n--b%d\\n"
    return b"".join(part % (i, i) for i in range(n)) + b"\\nhi"
for most, mail in (
    (50_000, lambda n: b"\\n" * n),
    (30, nested),
    (300_000, lambda n: b"Content-Type: text/html\\n\\n" + b"hi<!--".ljust(n - 3) + b"-->"),
    (65_536, lambda n: b"\\n" + b"x" * n),
):
    for size in most, most + 1:
        print(event_of(mail(size), datetime.now(UTC), is_cut=False).data["truncated"])
"""
_HOST_LINE = """
import asyncio, os, pathlib, sys, types
from sfg.controller.hosts.clients.pi import Client
from sfg.controller.hosts.protocol import AttemptError
async def turn(size):
    command = ["sh", "-c", f"printf '%{size}s\\\\n' '{sys.argv[1]}'"]
    attempt = dict(home=pathlib.Path(), command=command, env={"PATH": os.defpath}, report=bool)
    client = Client(types.SimpleNamespace(**attempt))
    client.launch = lambda _: ([], {})
    try:
        await client.turn("")
    except AttemptError as error:
        return error
    finally:
        await client.close()
    return "taken"
for size in sys.argv[2:]:
    print(asyncio.run(turn(size)))
"""


@only_in_full
def test_limits_on_a_mail(project, tried):
    assert capped(project, sys.executable, "-c", _MAIL).split() == ["False", "True"] * 4
    tried(4)


def test_the_limit_on_a_host_s_line(project, tried):
    sizes = (str(limits.HOST_LINE_BYTES + past) for past in (0, 1))
    said = capped(project, sys.executable, "-c", _HOST_LINE, '{"type":"agent_settled"}', *sizes)
    at, past = said.splitlines()
    assert (at, "64 MiB" in past) == ("taken", True), past
    tried(1)


@only_in_full
def test_the_limit_on_what_is_scanned_for_keys(project, tried):
    """Here the end of a key that lies past the limit goes unseen, as the docs say."""
    key = "'AKIA' 'ABCDEFGHIJKLMNOP'"
    for run, past in {"at": 0, "past": 1}.items():
        blanks = limits.SCANNED_BYTES - 20 + past
        file = {"id": run, "stages": chain(f"printf '%{blanks}s%s%s' '' {key} > f")}
        project.write({f"{run}.pipeline.yaml": file, f"runs/{run}.run.yaml": {"pipeline": run}})
    project.commit()
    runs = json.loads(capped(project, "sfg", "reconcile", "--json"))["runs"]
    assert {run["id"]: run["reason"] for run in runs} == {"at": "secret_in_result", "past": None}
    tried(1)


def test_limits_on_a_webhook(project, tried):
    numbers = {"properties": {"a": {"items": {"type": "integer"}}}}
    event = {"source": "webhook", "config": {"secretRef": "HOOK"}}
    trigger = {"id": "h", "pipeline": "p", "enabled": True, "kind": "event", "event": event}
    stage = {"ask": "Go?", "io": {"input": {"schema": numbers}}}
    project.commit(pipeline(chain(stage)) | {"h.trigger.yaml": trigger})
    project.env["HOOK"] = "a secret"
    project.start("watch", "--ingress", "127.0.0.1:0", preexec_fn=cap)
    said = project.scratch / "sfg-0.out"
    url = until(lambda: re.search(r"ingress is at (\S+)", said.read_text()))[1]

    def post(body):
        signed = {"X-Hub-Signature-256": hmac.new(b"a secret", body, "sha256").hexdigest()}
        options = {"content": body, "headers": signed, "timeout": 120, "trust_env": False}
        return httpx2.post(f"{url}api/triggers/h/webhook", **options).status_code

    full = b'{"a":[%s1]}' % (b"1," * 131_000)
    deep = [b'{"b":%s%s}' % (b"[" * depth, b"]" * depth) for depth in (31, 32)]
    bodies = [*deep, full.ljust(256 * limits.KIB + 1), full.ljust(256 * limits.KIB)]
    assert [post(body) for body in bodies] == [202, 400, 413, 202]
    tried(2)
