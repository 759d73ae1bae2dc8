"""Whatever sfg reads, it gives a result or an error of its own, and never hangs."""

import asyncio
import contextlib
import hmac
import json
import os
import re
import signal
import subprocess
import tempfile
import threading
import time
import traceback
from collections import Counter
from datetime import UTC, datetime
from pathlib import Path
from pkgutil import resolve_name
from types import SimpleNamespace

import msgspec
import pytest
import yaml
from fastapi import FastAPI
from hypothesis import Phase, given, seed, settings
from hypothesis import strategies as st
from starlette.testclient import TestClient
from typer.testing import CliRunner

from sfg.catalog.approvers import signers_in, unfit_lines
from sfg.catalog.catalog import Catalog
from sfg.catalog.connections import ConnectionsFile
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.submission import from_file
from sfg.catalog.validation import validate
from sfg.controller.channels.imessage import IMessage
from sfg.controller.channels.provider import Heard
from sfg.controller.channels.slack import Slack
from sfg.controller.channels.telegram import Telegram
from sfg.controller.cli.main import WaitingError, app
from sfg.controller.engine.attended import Attended
from sfg.controller.engine.personal import THIS_MACHINE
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
from sfg.web.app import create_app
from sfg.web.reader import Reader
from sfg.web.visit import Site
from support.bundle import unbundle
from support.catalogs import MemoryTree
from support.dashboard import crawl
from support.mutation import CATALOG, spoiled, torn
from support.project import ROOT, chain
from support.scale import FULL, SEED

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
KEYS = sorted(set(re.findall(r"(?m)^\| `(\w+)` \|", (ROOT / "docs/formats.md").read_text())))
NOW = datetime.now(UTC)
_HANG_CPU_SECONDS = 20
_FULL_SECONDS = 60  # For each reader. A slow machine tries fewer of the same inputs.


class Hang(BaseException):
    pass


def _hang(*_):
    raise Hang


@pytest.fixture
def fuzz(request, capsys):
    """Tries inputs, and fails with one for each place that raised what is not an `SfgError`."""

    def run(inputs, check, short, full):
        faults, counts, began = {}, Counter(), time.monotonic()

        @settings(max_examples=short, phases=[Phase.generate], derandomize=False)
        @given(inputs)
        def each(value):
            signal.setitimer(signal.ITIMER_VIRTUAL, _HANG_CPU_SECONDS)
            try:
                counts[check(value) or "taken"] += 1
            except SfgError:
                counts["refused"] += 1
            except (Exception, Hang) as error:
                frames = traceback.extract_tb(error.__traceback__)
                ours = [
                    f"{f.filename}:{f.lineno}" for f in frames if "site-packages" not in f.filename
                ]
                faults.setdefault(ours[-1], f"{error!r:.300} via {ours[-3:-1]} on {value!r:.1500}")
            finally:
                signal.setitimer(signal.ITIMER_VIRTUAL, 0)

        before = signal.signal(signal.SIGVTALRM, _hang)
        for batch in range(full // short if FULL else 1):
            seed(f"{SEED} {batch}")(each)()
            if time.monotonic() - began > _FULL_SECONDS:
                break
        signal.signal(signal.SIGVTALRM, before)
        with capsys.disabled() if FULL else contextlib.nullcontext():
            print(f"\n{request.node.name}, seed {SEED}: {counts.total()} inputs, {dict(counts)}")
        assert not faults, "\n\n".join(f"{at}: {what}" for at, what in faults.items())
        assert counts.total() < 30 or len(counts) > 1, "every input met the same fate"

    return run


@pytest.fixture
def inside(project, monkeypatch):
    """The project, with its environment in place of the test's."""
    for key in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(key)
    for key, value in project.env.items():
        monkeypatch.setenv(key, value)
    monkeypatch.chdir(project.path)
    return project


def as_json(valid):
    """Mostly well-formed."""
    formed = spoiled(valid).map(lambda value: json.dumps(value).encode())
    return st.one_of(formed, formed.map(bytes), formed.map(bytes), torn(json.dumps(valid).encode()))


def test_catalogs(fuzz):
    files = {
        p: v.encode() if isinstance(v, str) else yaml.dump(v).encode() for p, v in CATALOG.items()
    }
    assert validate(Catalog(MemoryTree(files))).findings == []

    def versions(path):
        if isinstance(valid := CATALOG[path], str):
            return st.tuples(st.just(path), torn(files[path]))
        formed = spoiled(valid, KEYS).map(lambda v: json.dumps(v, ensure_ascii=False).encode())
        return st.tuples(st.just(path), st.one_of(formed, formed.map(bytes), torn(files[path])))

    def check(change):
        catalog = Catalog(MemoryTree(files | dict([change])))
        json.dumps((found := validate(catalog)).as_json())
        asked = from_file(catalog.tree, "runs/r.run.yaml")
        if asked.request and (plan := catalog.plan(asked.request, asked.node, Report())):
            type(plan).model_validate_json(encode(plan.written()))
        return "refused" if found.errors else "taken"

    paths = st.sampled_from([*CATALOG, *["p.pipeline.yaml"] * 6, "sfg.yaml"])
    fuzz(paths.flatmap(versions), check, 150, 2000)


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
        fuzz(as_json(event), check, 30, 300)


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
    fuzz(st.one_of(*bodies, st.tuples(st.none(), torn(MAIL))), check, 200, 4000)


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
    fuzz(either, check, 60, 1000)


def test_stored_records(fuzz, inside, server, monkeypatch):
    """One record of the first release's state is spoiled. Then it is shown, and reconciled."""
    unbundle(inside, server)
    monkeypatch.setenv("HTTPS_PROXY", server.url)
    store = Store(Repository(inside.path))
    tips = {f"refs/sfg/{name}": tip for name, tip in store.repo.refs("refs/sfg/").items()}
    # A first attempt of `interrupted` would sleep.
    records = {
        (ref, path): store.objects.read(entry.id)
        for ref, tip in tips.items()
        for path, entry in store.objects.walk(tip)
        if path.endswith(".json") and not re.search("/(archive|logs)/|/interrupted", ref)
    }
    site = Site(Reader(inside.path, THIS_MACHINE, lambda *_: None))
    pages = list(crawl(TestClient(create_app(site), "http://localhost")))

    def check(given):
        (ref, path), content = given
        tree = store.objects.write_tree({path: content}, tips[ref])
        wanted = tips | {ref: store.objects.write_commit(tree, [tips[ref]], "Spoil", NOW)}
        gone = inside.git(
            "for-each-ref", "--format=%(refname)", "refs/sfg", "refs/heads/sfg"
        ).split()
        moves = [f"delete {r}" for r in gone if r not in wanted]
        moves += [f"update {r} {tip}" for r, tip in wanted.items()]
        inside.git("update-ref", "--stdin", input="\n".join([*moves, ""]))
        kind, name = ref.split("/")[2], ref.split("/")[-1]
        verbs = {
            "runs": [("status", name), ("next", name), ("verify", name), ("diff", name, "folded")],
            "sessions": [("agents", "sessions", "desk")],
            "triggers": [("triggers", "list")],
        }.get(kind, [("status", "folded"), ("gc", "--runs-days", "0", "--dry-run")])
        site = Site(Reader(inside.path, THIS_MACHINE, lambda *_: None))
        client = TestClient(create_app(site), "http://localhost")
        for address in ["/", *[page for page in pages if name in page][:3]]:
            client.get(address)
        said = [sfg(*verb) for verb in [("status", "--all"), ("stats",), *verbs, ("reconcile",)]]
        return "reported" if re.search("damaged|cannot be read", "".join(said)) else "taken"

    def versions(place):
        return st.tuples(st.just(place), as_json(json.loads(records[place])))

    fuzz(st.sampled_from(sorted(records)).flatmap(versions), check, 8, 80)


def sfg(*args):
    """In this process. What the command line would not explain is raised."""
    result = CliRunner().invoke(app, args)
    if not isinstance(result.exception, SfgError | WaitingError | SystemExit | None):
        raise result.exception
    return f"{result.output}{result.exception}"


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
    fuzz(st.one_of(streams), check, 100, 2000)
