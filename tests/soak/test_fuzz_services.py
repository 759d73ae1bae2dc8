"""What GitHub and AgentMail answer, with one answer spoiled. No socket is opened."""

import contextlib
import json
import re
import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import httpx2
import msgspec
import pytest
from hypothesis import strategies as st

from sfg.catalog.connections import ConnectionsFile
from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.catalog.trigger import TriggerFile
from sfg.controller.channels.agentmail import AgentMail
from sfg.controller.github import required
from sfg.controller.github.resources import Pull
from sfg.controller.github.threads import Thread
from sfg.controller.sources.feed import Reading
from sfg.controller.sources.github import GitHubFeed
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.reconcilers import comments
from support.mutation import as_json

pytestmark = [pytest.mark.slow, pytest.mark.timeout(900)]
NOWHERE, AT = "http://127.0.0.1:9", "2026-01-01T00:00:00Z"
_USER, _REPO = {"login": "tester", "type": "User"}, {"id": 1, "default_branch": "main"}
_DATED = {"html_url": "u", "created_at": AT, "updated_at": AT, "user": _USER}
_ISSUE = _DATED | {"number": 1, "title": "Hi", "state": "open", "body": "b"}
_ISSUE |= {"labels": [{"name": "sfg"}], "user": {"login": "stranger"}}
_BRANCH = {"ref": "topic", "sha": "a" * 40, "user": _USER, "repo": _REPO}
_PULL = _ISSUE | {
    "number": 2,
    "head": _BRANCH,
    "base": _BRANCH | {"ref": "main"},
    "merged_at": None,
}
_LOGGED = {"id": 3, "event": "labeled", "created_at": AT, "actor": _USER, "label": {"name": "sfg"}}
_EDITS = {"rewrites": {"nodes": [{"at": AT, "by": _USER}]}, "renames": None}
# By the end of the path.
POLLED = {
    "issues": [_ISSUE | {"user": _USER}, _ISSUE | {"number": 2, "pull_request": {"url": "u"}}],
    "events": [
        _LOGGED | {"issue": _ISSUE},
        _LOGGED | {"id": 4, "event": "closed", "issue": _ISSUE},
    ],
    "pulls": [_PULL],
    r"pulls/-?\d+": _PULL,
    "reviews": [{"id": 5, "state": "APPROVED", "html_url": "u", "user": _USER, "submitted_at": AT}],
    r"pulls/.*/comments": [{"path": "f", "body": "b", "pull_request_review_id": 5, "line": 1}],
    "activity": [{"after": "a" * 40, "actor": _USER}],
    "commits/.*": {"message": "Work\n\nSfg-Run: r.2 and more"},
    "tester/permission": {"permission": "write"},
    "graphql": {"data": {"repository": {"issueOrPullRequest": _EDITS}}},
}
SAID = [
    _DATED | {"id": 1, "body": f"{comments.GATE_MARK}r s2-1 {'a' * 12} open -->\nGo on?"},
    _DATED | {"id": 2, "body": "/sfg approve r/s2-1 Fine\r\nOn Monday, A <a@b> wrote:\n> Go on?"},
]
TOO_DEEP = b'[{"x":' + b"[" * 100_000


def one_spoiled(answers):
    return st.one_of([st.tuples(st.just(key), as_json(valid)) for key, valid in answers.items()])


def answering(answers, spoiled):
    key, content = spoiled

    def answer(request):
        found = next((k for k in answers if re.search(f"/{k}$", request.url.path)), None)
        body = content if found == key else json.dumps(answers.get(found))
        return httpx2.Response(200 if found else 404, content=body, request=request)

    return answer


def trigger(source, **match):
    event = {"source": f"github.{source}", "match": match, "config": {"repo": "team/origin"}}
    return TriggerFile.model_validate(
        {"id": "t", "pipeline": "p", "kind": "event", "enabled": True, "event": event}
    )


@pytest.fixture
def feed(inside, monkeypatch):
    """Gives a feed whose client gets those answers."""
    inside.commit()
    monkeypatch.setenv("GH_TOKEN", "a-dummy-token")
    manifest = Manifest.model_validate(
        {"github": {"api_url": NOWHERE, "repository": "team/origin"}}
    )
    store, config = Store(Repository(inside.path)), trigger("issues").config
    with contextlib.closing(GitHubFeed(store, manifest, config, threading.Event())) as made:

        def with_answers(answers, spoiled):
            made.close()
            transport = httpx2.MockTransport(answering(answers, spoiled))
            made._client._http = httpx2.Client(transport=transport, trust_env=False)
            return made

        yield with_answers


def test_github_s_lists(fuzz, feed):
    marks = {name: {"since": 0} for name in ("openings", "log", "reviews", "pushes")}
    triggers = [trigger("issues"), trigger("label", label="sfg"), *map(trigger, ("pr", "review"))]
    readings = [Reading(each, {"marks": marks, "heads": {"2": "b" * 8}}) for each in triggers]
    assert all(batch.events for batch in feed(POLLED, ("none", b"")).read(readings))

    def check(spoiled):
        batches = feed(POLLED, spoiled).read(readings)
        msgspec.json.encode(batches)

    fuzz(one_spoiled(POLLED), check, 30)


def test_github_s_comments_and_event_file(fuzz, feed, tmp_path, monkeypatch):
    answers = {"comments": SAID, "permission": {"permission": "write"}}
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(file := tmp_path / "event.json"))

    def check(spoiled):
        if spoiled[0] == "event":
            file.write_bytes(spoiled[1])
            return required.of_the_event([])
        thread = Thread(feed(answers, spoiled)._client, 1)
        posted = comments.postings(thread.marked(comments.GATE_MARK))
        commands = comments.commands(thread.comments, posted)
        gates = [comments.gate_for(each, comments.shown_to(each, posted)) for each in commands]
        return "answered" if gates else "taken"

    assert check(("none", b"")) == "answered"
    fuzz(one_spoiled({"comments": SAID, "event": {"pull_request": {"number": 1}}}), check, 40)


@pytest.mark.parametrize(
    "body", [TOO_DEEP, json.dumps(SAID).replace("00Z", "00").encode()], ids=["deep", "no zone"]
)
def test_an_answer_that_github_would_not_give_is_refused(feed, body):
    with pytest.raises(SfgError, match="is not GitHub's"):
        Thread(feed({"comments": SAID}, ("comments", body))._client, 1).marked(comments.GATE_MARK)


def test_a_head_that_is_no_commit_s_id_is_refused(feed):
    pulls = json.dumps([_PULL | {"head": _BRANCH | {"sha": "../\n"}}]).encode()
    with pytest.raises(SfgError, match="is not GitHub's"):
        list(feed(POLLED, ("pulls", pulls))._client.pages("pulls", Pull))


def test_an_event_file_that_holds_no_event_is_named(tmp_path, monkeypatch):
    monkeypatch.setenv("GITHUB_EVENT_PATH", str(file := tmp_path / "event.json"))
    file.write_text("1")
    with pytest.raises(SfgError, match="GITHUB_EVENT_PATH"):
        required.of_the_event([])


def test_agentmail(fuzz, monkeypatch):
    listed = {"message_id": "m", "thread_id": "t", "from": "Tester <tester@example.com>"}
    listed |= {"timestamp": AT, "labels": ["received"], "subject": "Hi"}
    whole = listed | {"html": "<p>Hi <b>you</b></p>", "headers": {"Precedence": "normal"}}
    answers = {"messages": {"messages": [listed]}, "messages/.+": whole}
    frame = {"type": "event", "event_type": "message.received", "message": whole}
    connection = {"id": "mail", "provider": "agentmail", "secrets": {"apiKey": "env:A"}}
    connection["config"] = {"inbox": "desk@example.com"}
    file = ConnectionsFile.model_validate({"connections": [connection]})
    (provider := AgentMail(file.connections[0], file))._bearer = {}

    def check(spoiled):
        answer, stop = answering(answers, spoiled), threading.Event()
        socket = SimpleNamespace(send=bool, recv=lambda timeout: stop.set() or spoiled[1])
        with monkeypatch.context() as patch:
            patch.setattr("httpx2.get", lambda url, **_: answer(httpx2.Request("GET", url)))
            patch.setattr(
                "websockets.sync.client.connect", lambda *_, **__: contextlib.nullcontext(socket)
            )
            is_frame = spoiled[0] == "frame"
            mails = provider.stream(stop) if is_frame else provider.since(datetime.now(UTC))
            heard = [provider.heard(mail) for mail in mails if mail]
        msgspec.json.encode(heard)
        return "heard" if any(heard) else "ignored"

    assert check(("none", b"")) == check(("frame", json.dumps(frame))) == "heard"
    for place in ("messages", "frame"):
        with pytest.raises(SfgError):
            check((place, TOO_DEEP[1:]))
    fuzz(one_spoiled(answers | {"frame": frame}), check, 60)
