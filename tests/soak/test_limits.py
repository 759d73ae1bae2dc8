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
from support.project import chain, until
from support.scale import FULL
from support.talk import agent

pytestmark = pytest.mark.slow
CAPS = {resource.RLIMIT_DATA: 1024 * limits.MIB, resource.RLIMIT_CPU: 60}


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


def includes(depth):
    files = {f"{n}.yaml": {"include": [{"local": f"./{n + 1}.yaml"}]} for n in range(1, depth)}
    last = {f"{depth}.yaml": {"stages": chain("true")}}
    return pipeline([], include=[{"local": "./1.yaml"}]) | files | last


def dataset(rows):
    graders = [{"id": "g", "type": "tool_calls", "must_not_call": ["write"]}]
    file = {"id": "e", "target": {"kind": "agent", "agent": "desk"}, "graders": graders}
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


def test_limits_on_files(project):
    cases = [(name, past) for name in IN_FILES for past in (0, 1)]
    for name, past in cases:
        limit, files, _ = IN_FILES[name]
        given = files(limit + past) | {"sfg.yaml": {"model": "anthropic/m"}}
        project.write({f"{name}{past}/{path}": content for path, content in given.items()})
    project.env["PYTHONPATH"] = os.pathsep.join(sys.path)
    said = capped(project, sys.executable, "-c", _VALIDATE, *(f"{n}{past}" for n, past in cases))
    found = dict(zip(cases, map(json.loads, said.splitlines()), strict=True))
    assert {name: found[name, 0] for name in IN_FILES if found[name, 0]} == {}
    unnamed = [name for name, case in IN_FILES.items() if case[2] not in str(found[name, 1])]
    assert {name: found[name, 1] for name in unnamed} == {}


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
def test_limits_on_what_a_stage_leaves(project, name):
    limit, stage, words = (IN_RUNS | LARGE)[name]
    for run, amount in {"at": limit, "past": limit + 1}.items():
        file = {"id": run, "stages": chain(stage(amount))}
        project.write({f"{run}.pipeline.yaml": file, f"runs/{run}.run.yaml": {"pipeline": run}})
    project.commit({".gitignore": "out\n"})
    runs = {r["id"]: r for r in json.loads(capped(project, "sfg", "reconcile", "--json"))["runs"]}
    assert runs["at"]["state"] == "succeeded", runs["at"]["message"]
    assert runs["past"]["state"] == "failed"
    assert words in runs["past"]["message"]


def test_limits_on_a_webhook(project):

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
