"""Whatever sfg reads, it gives a result or an error of its own, and never hangs."""

import asyncio
import contextlib
import hmac
import json
import os
import re
import subprocess
import tempfile
import threading
from datetime import UTC, datetime
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import msgspec
import pytest
import yaml
from fastapi import FastAPI
from hypothesis import strategies as st
from starlette.testclient import TestClient

from sfg.catalog.approvers import signers_in, unfit_lines
from sfg.catalog.catalog import Catalog
from sfg.catalog.connections import ConnectionsFile
from sfg.catalog.findings import Report
from sfg.catalog.submission import from_file
from sfg.catalog.validation import validate
from sfg.controller.channels.imessage import IMessage
from sfg.controller.channels.provider import Heard
from sfg.controller.channels.slack import Slack
from sfg.controller.channels.telegram import Telegram
from sfg.controller.engine.attended import Attended
from sfg.controller.hosts import pricing
from sfg.controller.hosts.protocol import AttemptError, Used
from sfg.controller.ingress import inbound
from sfg.controller.ingress.hooks import Hooks
from sfg.controller.sources.mail_message import event_of
from sfg.gitstore import queries
from sfg.gitstore.codec import encode
from sfg.gitstore.records import Origin, Usage
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing import approvers, signatures, statements
from sfg.gitstore.store import Store
from support.catalogs import MemoryTree
from support.mutation import CATALOG, PACK, as_json, spoiled, torn
from support.project import ROOT, chain

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
KEYS = sorted(set(re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/formats.md").read_text())))
NOW = datetime.now(UTC)


def spoiled_files(catalog, paths):
    """Its files, and changes to one of those paths."""
    files = {
        p: v.encode() if isinstance(v, str) else yaml.dump(v).encode() for p, v in catalog.items()
    }
    assert validate(Catalog(MemoryTree(files))).findings == []

    def versions(path):
        if isinstance(valid := catalog[path], str):
            return st.tuples(st.just(path), torn(files[path]))
        return st.tuples(st.just(path), as_json(valid, KEYS, files[path]))

    return files, st.sampled_from(paths).flatmap(versions)


@pytest.mark.parametrize(
    ("given", "likeliest", "short"),
    [(CATALOG, "p.pipeline.yaml", 100), (PACK, "packs/k/pack.yaml", 40)],
    ids=["catalogs", "packs"],
)
def test_files(fuzz, given, likeliest, short):
    files, changes = spoiled_files(given, [*given, *[likeliest] * (len(given) // 3), "sfg.yaml"])

    def check(change):
        catalog = Catalog(MemoryTree(files | dict([change])))
        json.dumps((found := validate(catalog)).as_json())
        asked = from_file(catalog.tree, "runs/r.run.yaml")
        if asked.request and (plan := catalog.plan(asked.request, asked.node, Report())):
            type(plan).model_validate_json(encode(plan.written()))
        return "refused" if found.errors else "taken"

    fuzz(changes, check, short)


def test_webhooks(fuzz, inside, monkeypatch):
    monkeypatch.setenv("HOOK", "a secret")
    monkeypatch.setattr("limits.strategies.MovingWindowRateLimiter.hit", lambda *_: True)
    schema = {"properties": {"n": {"type": "integer"}, "text": {"type": "string"}}}
    stages = chain({"run": "true", "io": {"input": {"schema": schema}}})
    trigger = {"h.trigger.yaml": CATALOG["h.trigger.yaml"]}
    inside.commit({"q.pipeline.yaml": {"id": "q", "stages": stages}, **trigger})
    opened = Attended(lambda: Store(Repository(inside.path)), bool, bool, threading.Event())
    (ingress := FastAPI()).add_route("/{name}", (hooks := Hooks(opened)).receive, ["POST"])

    def check(body):
        signed = {"X-Hub-Signature-256": hmac.new(b"a secret", body, "sha256").hexdigest()}
        response = client.post("/h", content=body, headers=signed)
        assert response.status_code in (200, 202, 400), response.text
        if run := response.json().get("runId"):
            store = opened.open_store()
            if queries.run_detail(store, run).state == "queued":
                store.plan(store.load(run))
        return int(response.status_code)

    event = {"a": 1, "n": 2, "text": "é", "list": [1.5, {"b": None}], "pull": {"id": 7}}
    with contextlib.closing(hooks), TestClient(ingress) as client:
        fuzz(as_json(event), check, 30)


_PARTY = {"id": "1", "kind": "direct", "handle": "+15550100"}
PAYLOADS = {
    Slack: {"type": "event_callback", "event_time": 1, "team_id": "T", "challenge": "c"}
    | {"event": {"type": "message", "user": "U", "channel": "C", "ts": "1.1", "text": "a &lt; b"}},
    Telegram: {
        "message": {"message_id": 1, "chat": {"id": 2}, "text": "@bot hi", "date": 3}
        | {"from": {"id": 4, "username": "tester"}, "is_topic_message": True}
    },
    IMessage: {
        "type": "message.received",
        "data": {
            "object": {"id": "m", "platform": "imessage", "content": {"type": "text", "text": "hi"}}
            | {"space": _PARTY, "sentBy": _PARTY, "receivedBy": _PARTY, "createdAt": "2026"}
        },
    },
}
MAIL = (
    b"From: =?utf-8?q?T=C3=A9ster?= <tester@example.com>\r\nDate: 1 Jan 2026 00:00 +0100\r\n"
    b"Subject: Hi\r\nContent-Type: multipart/mixed; boundary=b\r\n\r\n--b\r\n"
    b"Content-Type: text/html; charset=utf-8\r\n\r\n<p>Hi</p>\r\n--b--\r\n"
)


def test_a_message_whose_content_type_breaks_the_parser_is_still_an_event():
    broken = MAIL.replace(b"boundary=b", b"bo*")
    assert event_of(broken, NOW, is_cut=False).data["subject"] == "Hi"


def test_channels_and_mail(fuzz):
    file = ConnectionsFile.model_validate(CATALOG["connections.yaml"])

    def take(_lines, _provider, heard: Heard):
        msgspec.json.encode(heard)
        return "ok"

    def check(given):
        kind, body = given
        if kind is None:
            return msgspec.json.encode(event_of(body, datetime.now(UTC), is_cut=False)) and "mail"
        (provider := kind(file.connections[0], file)).is_signed = lambda *_: True
        lines = SimpleNamespace(provider=lambda _: provider)
        exchange = SimpleNamespace(reception=SimpleNamespace(take=take))
        return int(inbound._answer(lines, exchange, "bot", {}, body).status_code)

    bodies = [st.tuples(st.just(kind), as_json(valid)) for kind, valid in PAYLOADS.items()]
    fuzz(st.one_of(*bodies, st.tuples(st.none(), torn(MAIL))), check, 200)


def test_signed_statements_and_signers(fuzz, tmp_path):
    key = tmp_path / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key], check=True)
    wanted = {"sfg": "decision", "run": "r", "subject": "a" * 40, "gate": "g", "answer": "approve"}
    signed = signatures.sign(statements.as_text(wanted), key).encode()
    listed = b'tester@example.com,b@* namespaces="sfg" ' + key.with_suffix(".pub").read_bytes()

    def check(given):
        text, signers = (part.decode(errors="replace") for part in given)
        signers_in(signers), list(unfit_lines(signers))
        statements.check_occasion(signatures.split(text)[0], wanted)
        whole = approvers.intact(text, wanted)
        assert signatures.split(whole)[0] == statements.as_text(wanted), "it holds for other words"
        roster = approvers.Roster("0" * 40, "signers", signers, ())
        return "taken" if roster.identify(whole, Origin(route="file")) else "stranger"

    either = st.tuples(torn(signed), st.just(listed)) | st.tuples(st.just(signed), torn(listed))
    fuzz(either, check, 60)


_USED = {"input_tokens": 5, "output_tokens": 1, "cached_input_tokens": 0}
_SHELL = {"type": "command_execution", "id": "1", "command": "ls", "status": "completed"}
_FROM_PI = {"role": "assistant", "stopReason": "stop", "model": "m", "provider": "p"} | {
    "content": [{"type": "text", "text": "Hi"}],
    "usage": {"input": 5, "output": 1, "cacheRead": 0, "cacheWrite": 0, "totalTokens": 6},
}
STREAMS = {
    "codex": [
        {"type": "thread.started", "thread_id": "t"},
        *({"type": f"item.{step}", "item": _SHELL} for step in ("started", "completed")),
        {"type": "item.completed", "item": {"type": "agent_message", "text": "Hi"}},
        {"type": "turn_context", "payload": {"model": "m"}},
        {
            "payload": {
                "type": "token_count",
                "info": {"last_token_usage": _USED, "total_token_usage": 6},
            }
        },
        {"type": "turn.failed", "error": {"message": "status 429"}},
    ],
    "gemini": [
        {"type": "message", "role": "assistant", "content": "Hi"},
        {"type": "tool_use", "tool_name": "ls", "tool_id": "1", "parameters": {}},
        {"type": "tool_result", "tool_id": "1", "status": "success", "output": "a"},
        {"id": "m", "model": "m", "tokens": {"input": 5, "output": 1, "cached": 0}},
        {"type": "result", "status": "error", "error": {"message": "status 429"}},
    ],
    "pi": [
        {"type": "tool_execution_start", "toolName": "ls", "toolCallId": "1"},
        {"type": "tool_execution_end", "toolCallId": "1", "isError": False, "result": _FROM_PI},
        {"type": "message_end", "message": _FROM_PI},
        {"type": "agent_settled"},
    ],
}


def test_event_streams(fuzz, tmp_path):
    """`cat` prints them as the client would, and they stand in its session file too."""

    async def turn(host, content):
        def report(event):
            if isinstance(event, Used):
                usage = pricing.usage_of(event, SimpleNamespace(key=None))
                assert msgspec.json.decode(msgspec.json.encode(usage), type=Usage).input_tokens >= 0

        home = Path(tempfile.mkdtemp(dir=tmp_path))
        client = resolve_name(f"sfg.controller.hosts.clients.{host}:Client")(
            SimpleNamespace(home=home, command=["cat"], env={"PATH": os.defpath}, report=report)
        )
        client.launch, client._chose_a_key = lambda _: ([], {}), lambda _: False
        client.write(client.session_files.replace("*", "a"), content)
        try:
            client.catch_up()
            await client.turn(content)
        except AttemptError as error:
            return error.reason.value
        finally:
            if client._process:
                await client._process.wait()

    def check(given):
        host, events = given
        lines = events if isinstance(events, list) else [events]
        return asyncio.run(turn(host, "".join(f"{json.dumps(line)}\n" for line in lines)))

    streams = [st.tuples(st.just(host), spoiled(valid)) for host, valid in STREAMS.items()]
    fuzz(st.one_of(streams), check, 60)
