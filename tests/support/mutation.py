"""Hypothesis strategies that spoil valid values, and a catalog with every kind of file."""

import copy
import json

from hypothesis import strategies as st

from support.project import chain

KEY = "ssh-ed25519 AAAAC3NzaC1lZDI1NTE5AAAAIHRoaXMgaXMgbm8ga2V5IGJ1dCBpdCBsb29rcyBvbmUh"
_SCHEMA = {"type": "object", "required": ["n"], "properties": {"n": {"type": "integer"}}}
_REF = {"$ref": "#/schemas/N"}
_AREAS = {"required": ["all"], "properties": {"all": {"type": "array", "items": _REF}}}
_LOOP = {"type": "loop", "to": "s0", "max_replays": 2, "on_max_replays": "wait_for_human"}
_STAGES = chain(
    {"id": "s0", "run": "true"},
    {
        "id": "s1",
        "system_prompt": "Plan à deux.",
        "role": "dev",
        "io": {"output": {"schema": _AREAS}},
    }
    | {"clone_cap": 3, "clone_mode": "parallel", "timeout_ms": 5000},
    {
        "id": "s2",
        "run": "true",
        "io": {"input": {"schema": _REF}},
        "writes": ["src/**"],
        "keep": "out",
    },
    {
        "id": "s3",
        "uses": "./s3.stage.yaml",
        "route": [{"to": "s5", "if": {"field": "n", "op": "gt", "value": 1}}],
    },
    {"id": "s4", "system_prompt": "Review.", "route": [_LOOP | {"replay_session": "new_session"}]},
    {"id": "s5", "ask": "Ship it?", "approval": {"by": ["tester@example.com"], "count": 1}},
)
CATALOG = {
    "sfg.yaml": {
        "model": "local/m",
        "providers": {"local": {"base_url": "http://a.test", "price": {"input": 1, "output": 2}}},
        "approvers": "signers",
        "catalog": {"runs": "runs", "exclude": ["old"]},
        "routing": {"roles": {"dev": "builtin"}},
        "retention": {"logs_days": 30},
    },
    "p.pipeline.yaml": {"id": "p", "stages": _STAGES, "schemas": {"N": _SCHEMA}},
    "q.pipeline.yaml": {"id": "q", "include": [{"local": "./part.yaml"}]},
    "part.yaml": {"stages": [{"id": "a", "entry": True, "run": "echo é\necho b\n", "cache": True}]},
    "s3.stage.yaml": {
        "id": "s3",
        "run": "true",
        "io": {"output": {"schema": _SCHEMA}},
        "verify": [{"id": "v", "type": "command", "run": "true"}],
    },
    "t.task.yaml": {"id": "t", "goal": "Café\nau lait\n", "input": {"n": 1}},
    "runs/r.run.yaml": {"pipeline": "p", "task": "t", "budget_usd": 2, "until": "s3"},
    "runs/f.run.yaml": {"fork": {"run": "r", "from": "s3"}, "generation": 2},
    "runs/r.decision.yaml": {"run": "r", "gate": "s5-1", "subject": "a" * 40, "answer": "approve"},
    "n.trigger.yaml": {"id": "n", "pipeline": "q", "task": "t", "kind": "schedule", "enabled": True}
    | {"schedule": {"cron": "0 3 * * 1-5", "timezone": "Europe/Oslo"}},
    "h.trigger.yaml": {"id": "h", "pipeline": "q", "kind": "event", "enabled": True}
    | {"event": {"source": "webhook", "match": {"a": 1}, "config": {"secretRef": "HOOK"}}},
    "agents/desk.agent.yaml": {
        "id": "desk",
        "name": "Desk",
        "enabled": True,
        "instructions": "Help.",
        "tools": {"builtin": ["read"], "sfg": {"groups": ["runs.read"]}},
        "channel": {"connection_id": "bot", "allow_from": ["@tester"]},
        "schedule": {"cron": "0 9 * * *", "timezone": "UTC"},
        "guardrails": {"block_patterns": ["sk-\\w+"]},
    },
    "connections.yaml": {
        "connections": [
            {"id": "bot", "provider": "telegram"}
            | {"secrets": {"botToken": "env:A", "inboundSecret": "env:B"}}
        ]
    },
    "evals/e.eval.yaml": {
        "version": 1,
        "id": "e",
        "target": {"kind": "agent", "agent": "desk"},
        "dataset": "./e.csv",
        "graders": [
            {
                "id": "f",
                "type": "reference",
                "mode": "each_mentioned",
                "expected": "expected.mentions",
            }
        ],
    },
    "evals/e.csv": "id,input,expected.mentions\nwindow,How long?,14 días\n",
    "roles/dev.md": "---\nname: dev\n---\nYou build.\n\nVoilà.\n",
    "signers": f"# Who may decide\ntester@example.com {KEY}\n",
}
PACK = {
    "sfg.yaml": {"model": "anthropic/m", "packs": {"k": {"test": "make", "deep": {"n": 2}}}},
    "packs/k/pack.yaml": {
        "settings": {
            "additionalProperties": False,
            "properties": {
                "test": {"type": "string", "minLength": 1, "x-message": "Name a command."},
                "deep": {"properties": {"n": {"type": "integer", "default": 1}}},
                "ignore": {"type": "array", "items": {"type": "string"}, "default": ["*.log"]},
            },
        },
        "schemas": {"N": {"required": ["status"], "properties": {"status": {"enum": ["PASS"]}}}},
        "notes": ["NOTES.md"],
        "ignore": {"$setting": "ignore"},
        "on_verify_fail": {"mode": "repair", "max_attempts": {"$setting": "deep.n"}}
        | {"retry_safety": "idempotent"},
    },
    "packs/k/all.pipeline.yaml": {
        "id": "k/all",
        "stages": chain({"run": {"$setting": "test"}}, {"uses": "./s2.stage.yaml"}),
    },
    "packs/k/s2.stage.yaml": {"id": "s2", "system_prompt": "Write r.md.", "role": "dev"}
    | {"reads": ["s1"], "verdict": {"repair": ["s1"], "max_repairs": 1}}
    | {"io": {"output": {"schema": _REF}}}
    | {"verify": [{"id": "v", "type": "artifact", "when": ["emit"], "basename": "r.md"}]},
    "packs/k/roles/dev.md": "---\nname: dev\n---\nYou build.\n",
    "runs/r.run.yaml": {"pipeline": "k/all", "task": {"goal": "Build."}},
}

ODD = [
    *(None, True, False, 0, -1, 1, 2**31, 2**63, 10**30, 0.5, -0.5, 1e308, [], {}, [[]], [None]),
    *("", " ", "\0", "\n", "é", "²", "..", ".", "/", "a/b", "~", "-x", "*", "[", "(", "{", "%s"),
    *("x" * 5000, "9" * 5000, "0" * 40, "HEAD", "#/schemas/N", "#", "${x}", "http://[", "\x1b[2J"),
    *("0001-01-01T00:00:00+14:00", "9999-12-31T23:59:59-14:00", "2026-01-01T00:00:00"),
    *({"$ref": "#"}, {"$setting": "x"}, {"": None}, "\ud800", "\u2028", "2026-02-30T00:00:00Z"),
]


def places(value, path=()):
    """Each value inside this one, with the steps to it."""
    yield path, value
    if isinstance(value, dict | list):
        for step in value if isinstance(value, dict) else range(len(value)):
            yield from places(value[step], (*path, step))


@st.composite
def spoiled(draw, valid, keys=()):
    """The value with a few parts replaced, removed, doubled or added. `keys` may be added."""
    top = [copy.deepcopy(valid)]
    chance = draw(st.randoms(use_true_random=True))  # Even, where Hypothesis favours the first.
    own = [value for _, value in places(valid)]
    for _ in range(chance.choice((1, 1, 2, 3))):
        *steps, last = chance.choice(list(places(top[0], (0,))))[0]
        holder = top
        for step in steps:
            holder = holder[step]
        alike = [v for v in (*ODD, *own) if type(v) is type(holder[last])]
        new = copy.deepcopy(chance.choice(chance.choice((ODD, own, alike or ODD, alike or ODD))))
        how = chance.choice(("set", "set", "set", "drop", "add")) if steps else "set"
        if how == "drop":
            del holder[last]
        elif how == "add" and isinstance(holder, list):
            holder.append(copy.deepcopy(holder[last]))
        else:
            holder[chance.choice(keys) if how == "add" and keys else last] = new
    return top[0]


@st.composite
def torn(draw, content):
    """The bytes with a stretch replaced."""
    start = draw(st.integers(0, len(content)))
    end = draw(st.sampled_from((start, start + 1, start + 9, len(content))))
    marks = st.sampled_from([bytes([mark]) for mark in b"\0\xff\t\r\n\"'\\&*!|>[{:,#%-"])
    deep = st.sampled_from([b"[" * 5000, b'"x":' + b"[" * 5000])
    return content[:start] + draw(marks | st.binary(max_size=20) | deep) + content[end:]


def as_json(valid, keys=(), saved=None):
    """Mostly well-formed. What is torn is `saved`, if the value is usually saved another way."""

    def dump(value):
        return json.dumps(value, ensure_ascii=False).encode(errors="backslashreplace")

    formed = spoiled(valid, keys).map(dump)
    # Hypothesis would count the same strategy only once.
    return st.one_of(formed, formed.map(bytes), formed.map(bytes), torn(saved or dump(valid)))
