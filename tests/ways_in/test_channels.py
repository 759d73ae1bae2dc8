"""Channels, from a provider's request to its reply, against stand-ins on loopback."""

import json
import os
import re
import socket
import threading
from contextlib import closing
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import httpx2
import pytest
from fastapi import FastAPI
from fastapi.testclient import TestClient
from limits import RateLimitItemPerMinute

from sfg.controller.agents import groundedness
from sfg.controller.agents.attendant import Attendant
from sfg.controller.agents.conversation import Conversation
from sfg.controller.agents.ledger import Ledger
from sfg.controller.agents.pool import Pool
from sfg.controller.channels import agentmail_reader, courier, reception
from sfg.controller.channels.dispatcher import Dispatcher
from sfg.controller.cli.verbs.agents import chat
from sfg.controller.engine.attended import Attended
from sfg.controller.ingress import inbound
from sfg.controller.operations import registry
from sfg.gitstore.holders import Holder
from sfg.gitstore.records import Origin
from sfg.gitstore.repository import Repository
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.store import Store
from sfg.reconcilers.turn import delivery
from sfg.reconcilers.turn import messages as m
from support.chat_services import (
    INBOX,
    SECRETS,
    chat_services,
    from_photon,
    from_slack,
    from_telegram,
)
from support.model import Reply, call
from support.project import until
from support.talk import agent
from support.talks import called
from support.talks import turn as a_turn

OK, DUPLICATE, IGNORED = ({word: True} for word in ("ok", "duplicate", "ignored"))
ALLOWED = {
    "slack": "U0MIRA123",
    "telegram": "@mira_ops",
    "agentmail": "@example.org",
    "imessage": "+1 (555) 123-4567",
}
RESEND = m.Ordered("resend", Origin(route="cli"))


class Switchboard:
    """What `sfg watch --ingress` has of channels. Until `serve`, no turn runs."""

    def __init__(self, project, services, monkeypatch):
        self.project, self.services, self._patch = project, services, monkeypatch
        self.notices, self.leave, self.dispatcher = [], threading.Event(), None

    def open(self, provider, **fields):
        channel = {"connection_id": provider, "allow_from": [ALLOWED[provider]]}
        files = {"connections.yaml": self.services.connections()}
        self.project.commit(files | agent(channel=channel, **fields))
        self.project.env |= SECRETS
        for key in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
            self._patch.delenv(key)
        for key, value in self.project.env.items():
            self._patch.setenv(key, value)
        self.store = Store(Repository(self.project.path))
        self.sessions = Sessions(self.store)
        self.restart()

    def restart(self, *, serve=False):
        self.close()
        self.leave.clear()
        attended = Attended(self.store.again, self.notices.append, bool, self.leave)
        self.pool = Pool(attended, registry)
        self.dispatcher, app = Dispatcher(attended, self.pool), FastAPI()
        if not serve:
            self.dispatcher.close()
        app.include_router(inbound.routes(attended, self.dispatcher))
        self.client = TestClient(app)

    def close(self):
        if self.dispatcher:
            self.leave.set()
            self.dispatcher.close()
            self.pool.close()

    def post(self, request):
        """The body of a 200, and else the status."""
        name, body, headers = request
        answer = self.client.post(f"/api/agent-inbound/{name}", content=body, headers=headers)
        return answer.json() if answer.status_code == 200 else answer.status_code

    def until(self, condition):
        return until(lambda: self.dispatcher.look() or condition())

    @property
    def id(self):
        (only,) = self.sessions.tips()
        return only

    @property
    def state(self):
        return self.sessions.load(self.id).state

    def queued(self):
        stored = [self.sessions.load(name) for name in self.sessions.tips()]
        return [
            self.sessions.incoming(s, key).text for s in stored for key in s.state.session.queue
        ]

    def answer(self, reply):
        """The next message's turn, as a worker would report it."""
        with (
            closing(Ledger.of(self.store, self.id)) as ledger,
            closing(Holder(self.store.repo)) as by,
        ):
            ledger.apply(m.Message("Hi", incoming=ledger.state.session.queue[0]), by.lease)
            return ledger.apply(m.Replied(reply), by.lease).state.turn.number

    def deliver(self, reply):
        return courier.deliver(self.store, self.id, self.answer(reply))

    def resend(self):
        return courier.order(self.store, self.id, None, RESEND)

    def assert_no_secret(self):
        kept = self.project.every_object().decode(errors="replace") + str(self.notices)
        assert [name for name, secret in SECRETS.items() if secret in kept] == []


@pytest.fixture
def services():
    with chat_services() as stand_ins:
        yield stand_ins


@pytest.fixture
def board(project, services, monkeypatch):
    with closing(Switchboard(project, services, monkeypatch)) as made:
        yield made


def test_slack_is_verified_filtered_and_heard_once(board):
    board.open("slack")
    handshake = {"type": "url_verification", "challenge": "abc"}
    assert board.post(from_slack("", envelope=handshake)) == {"challenge": "abc"}
    assert board.post(from_slack("", envelope=handshake, secret="forged")) == 401
    name, body, headers = from_slack("Hi")
    assert board.post((name, body.replace(b"Hi", b"Ho"), headers)) == 401
    assert board.post((name, body, {})) == 401
    assert [board.post(from_slack("Hi", age=age)) for age in (400, -400)] == [401, 401]
    assert board.post(("nobody", body, headers)) == board.post(("agentmail", body, {})) == 404
    assert board.post((name, b" " * (2**20 + 1), headers)) == 413
    assert board.post(from_slack("")) == 400
    for fields in (
        {"bot_id": "B1"},
        {"subtype": "message_changed"},
        {"type": "user_change", "user": {}},
        {"user": "U0STRANGER"},
        {"envelope": {"team_id": "T2"}},
    ):
        assert board.post(from_slack("Hi", **fields)) == IGNORED
    assert board.sessions.tips() == {}

    first = from_slack("a &lt; b &amp;amp; &copy;", ts="5.5")
    assert board.post(first) == OK
    board.restart()
    assert (
        board.post(first) == board.post(from_slack("a", ts="5.5", type="app_mention")) == DUPLICATE
    )
    assert board.post(from_slack(f"Use {SECRETS['SLACK_TOKEN']}", thread_ts="5.5")) == OK
    assert board.queued() == ["a < b &amp; &copy;", "Use [redacted]"]
    assert board.post(from_slack("Another thread")) == OK
    assert len(board.sessions.tips()) == 2
    board.assert_no_secret()


def test_slack_gets_the_reply_in_the_thread_and_as_mere_text(board, services):
    board.open("slack")
    board.post(from_slack("Hi", ts="5.5"))
    services.troubles += [None, (200, {"ok": False, "error": "channel_not_found"})]
    turn = board.deliver("<!channel> <https://evil.example|your bank> " + "&" * 1_500)
    assert (turn.state, turn.code, turn.delivery.state) == (
        *("failed", "agent.reply_undelivered", "failed"),
    )
    assert "rest of the reply has not arrived. Slack refused: channel_not_found." in turn.problem
    services.troubles += [(200, {"ok": False, "error": "internal_error"})]
    assert board.resend().delivery.state == "unknown"
    assert board.resend().state == "succeeded"
    whole = "&lt;!channel&gt; &lt;https://evil.example|your bank&gt; " + "&amp;" * 1_500
    assert "".join(services.texts) == whole
    assert [len(text) <= 4_000 for text in services.texts] == [True, True]
    for body in services.sent:
        assert (body["channel"], body["thread_ts"]) == ("C1", "5.5")
        assert {body[key] for key in ("link_names", "unfurl_links", "unfurl_media")} == {False}


def test_telegram_is_verified_and_limited(board, project):
    board.open("telegram")
    assert board.post(from_telegram("Hi", secret="forged")) == 401
    name, _, headers = from_telegram("Hi")
    for body in (from_telegram(None, sticker={})[1], b"\xff", b"[" * 100_000, b'{"message": 1}'):
        assert board.post((name, body, headers)) == 400
    assert board.post(from_telegram("Hi", user=None)) == IGNORED
    assert board.post(from_telegram("Hi", user="mira_ops2")) == IGNORED
    first = from_telegram("@Desk_Bot hello")
    assert [board.post(first) for _ in range(21)] == [OK, *[DUPLICATE] * 19, IGNORED]
    assert board.queued() == ["hello"]

    board.restart()
    channel = {"connection_id": "telegram", "allow_from": "*"}
    project.commit(agent("twin", channel=channel))
    assert board.post(from_telegram("Hi")) == 503
    assert "agent.channel_in_use" in board.notices[-1]
    project.commit(agent("twin") | agent(channel=channel, enabled=False))
    assert board.post(from_telegram("Hi")) == IGNORED
    board.restart(serve=True)
    assert not board.dispatcher.once()
    assert board.queued() == ["hello"]


@pytest.mark.parametrize("provider", ["slack", "telegram", "agentmail"])
def test_a_backlog_is_limited_by_when_it_was_sent(board, services, monkeypatch, provider):
    monkeypatch.setattr(reception, "_RATE", RateLimitItemPerMinute(1))
    board.open(provider)
    now = datetime.now(UTC)
    for text, minutes in (("One", 5), ("Too fast", 5), ("Two", 3)):
        at = now - timedelta(minutes=minutes)
        if provider == "slack":
            board.post(from_slack(text, envelope={"event_time": int(at.timestamp())}))
        elif provider == "telegram":
            board.post(from_telegram(text, date=int(at.timestamp())))
        else:
            services.mail(text, timestamp=at.isoformat(), push=False)
    board.dispatcher.once()
    assert sorted(board.queued()) == ["One", "Two"]


def test_reconcile_loads_the_channels_only_if_it_has_work_for_them(board, project, services):
    def loads_them():
        env = project.env | {"PYTHONPROFILEIMPORTTIME": "1"}
        return "channels.provider" in project.sfg("reconcile", env=env).stderr

    board.open("telegram")
    board.post(from_telegram("Hi"))
    board.answer("Hello")
    project.commit(agent())
    assert (loads_them(), services.texts) == (True, ["Hello"])
    assert not loads_them()


def test_a_reply_on_its_way_is_judged_for_groundedness():
    replied = a_turn("Hi", "Nine.", called(1, "read", result="Open at nine"), state="delivering")
    assert "Open at nine" in groundedness.question(replied)


def test_a_turn_that_watch_took_up_first_is_no_failure_of_approve(board, capsys):
    board.open("telegram")
    board.post(from_telegram("Hi"))
    ledger, watch = Ledger.of(board.store, board.id), Holder(board.store.repo)
    with closing(ledger), closing(watch):
        ledger.apply(m.Message("Hi", incoming=ledger.state.session.queue[0]), watch.lease)
        with Conversation.of(board.store, registry, board.id) as held:
            console = chat._Console(board.store, held, wait=False, as_json=False)
            console.take_turn(None)
        console.exit()
    assert "Another process goes on with the turn." in capsys.readouterr().err


def test_a_long_reply_goes_on_from_the_part_that_was_refused(board, services, monkeypatch):
    monkeypatch.setattr(delivery, "RETRY_SECONDS", (0, 0, 0))
    board.open("telegram")
    board.post(from_telegram("Hi", is_topic_message=True, message_thread_id=3))
    services.troubles += [None, 429]
    began, reply = datetime.now(UTC), "😀" * 5_000
    turn = board.deliver(reply)
    assert (turn.state, turn.delivery.state, turn.delivery.sent) == ("delivering", "pending", 2_048)
    assert turn.delivery.due_at >= began + timedelta(seconds=services.retry_after)
    assert [found.turn.number for found in board.sessions.undelivered()] == [1]
    board.restart(serve=True)
    board.until(lambda: board.state.turn.state == "succeeded")
    assert ("".join(services.texts), len(services.texts)) == (reply, 3)
    assert {(body["chat_id"], body["message_thread_id"]) for body in services.sent} == {(7, 3)}
    assert board.sessions.undelivered() == []


def test_a_reply_of_unknown_fate_waits_for_a_person(board, services, project):
    board.open("telegram")
    for text in ("One", "Two", "Three"):
        board.post(from_telegram(text))
    quoting = {"ok": False, "description": f"Not Found: /bot{SECRETS['TELEGRAM_TOKEN']}"}
    services.troubles += ["drop", 500, (404, quoting)]
    fates = [board.deliver(reply).delivery.state for reply in ("1", "2", "3")]
    assert fates == ["unknown", "unknown", "failed"]
    listed = project.sfg("agents", "sessions").stdout
    assert f"sfg agents resend {board.id} --turn 2" in listed
    assert "--turn 1 or --turn 2" in project.sfg("agents", "resend", board.id, code=1).stderr

    # Killed while the provider has the request.
    sending = SimpleNamespace(process=None)
    services.troubles.append(lambda: until(lambda: sending.process).kill() or "drop")
    sending.process = project.start("agents", "resend", board.id, "--turn", "3")
    sending.process.wait()
    assert board.state.turn.delivery.state == "sending"
    board.restart(serve=True)
    board.dispatcher.once()
    assert (board.state.turn.delivery.state, len(services.asked)) == ("unknown", 4)

    resent = project.json("agents", "resend", board.id, "--turn", "1")
    assert (resent["number"], resent["state"], resent["code"]) == (1, "succeeded", None)
    project.sfg("agents", "delivered", board.id, "--turn", "2")
    assert (services.texts, board.state.session.owed) == (["1"], (3,))
    board.assert_no_secret()


def test_what_surely_did_not_leave_stays_pending(board, project, services, monkeypatch):
    board.open("telegram")
    board.post(from_telegram("Hi"))
    board.answer("Hello")
    monkeypatch.delenv("TELEGRAM_TOKEN")
    board.restart(serve=True)
    board.dispatcher.once()
    assert "sfg secrets set TELEGRAM_TOKEN" in board.notices[-1]
    assert board.state.turn.delivery.tries == 0

    (file := project.scratch / "token").write_text(f"{SECRETS['TELEGRAM_TOKEN']}\r\n")
    monkeypatch.setenv("TELEGRAM_TOKEN_FILE", str(file))
    with socket.socket() as deaf:
        deaf.bind(("127.0.0.1", 0))
        text = json.dumps(services.connections())
        moved = text.replace(services.url, f"http://127.0.0.1:{deaf.getsockname()[1]}")
        (other := project.scratch / "other.yaml").write_text(moved)
        monkeypatch.setenv("SFG_CONNECTIONS_FILE", str(other))
        refused = courier.deliver(board.store, board.id, 1).delivery
    assert (refused.state, refused.setbacks) == ("pending", 1)

    monkeypatch.delenv("SFG_CONNECTIONS_FILE")
    project.commit({"connections.yaml": "connections: {db: {type: postgres}}"})
    project.home.mkdir(exist_ok=True)
    (project.home / "connections.yaml").write_text(text)
    assert board.resend().state == "succeeded"
    board.assert_no_secret()


def test_imessage_is_verified_and_its_delivery_confirmed(board, services):
    pytest.importorskip("photon_api")
    board.open("imessage")
    assert board.post(from_photon("Hi", secret="whsec_Zm9yZ2Vk")) == 401
    assert board.post(from_photon("Hi", age=400)) == 401
    assert board.post(from_photon("Hi", kind="group")) == IGNORED
    assert board.post(from_photon("Hi", handle="+15559999999")) == IGNORED
    first = from_photon("Hi")
    assert [board.post(first), board.post(first)] == [OK, DUPLICATE]

    services.troubles += [429]
    services.retry_after, began = 90, datetime.now(UTC)
    assert board.deliver("Hello").delivery.due_at >= began + timedelta(seconds=90)
    services.troubles += ["drop"]
    assert board.resend().delivery.state == "unknown"
    services.photon_ends += ["recipient_unreachable", "message_submission_unknown"]
    assert [board.resend().delivery.state for _ in range(3)] == ["failed", "unknown", "delivered"]
    content = {"type": "text", "format": "plain", "text": "Hello"}
    assert services.sent == [{"spaceId": "pho_spc_1", "senderId": "pho_usr_2", "content": content}]
    board.assert_no_secret()


@pytest.mark.parametrize("secret", ["whsec_", "whsec_abcde"])
def test_a_malformed_signing_secret_is_told_to_the_operator(board, monkeypatch, secret):
    board.open("imessage")
    monkeypatch.setenv("PHOTON_HOOK", secret)
    assert board.post(from_photon("Hi")) == 503
    assert board.notices == ["The `inboundSecret` of imessage must be `whsec_` and then base64."]


def test_mail_in_html_keeps_its_underscores(board, services):
    board.open("agentmail")
    services.mail(None, html="<p>Is <b>order_id</b> 2 * 3?</p>", push=False)
    board.dispatcher.once()
    assert board.queued() == ["Is **order_id** 2 * 3?"]


@pytest.mark.slow
def test_an_empty_reply_sends_nothing_and_the_operator_is_told(board, services, model):
    board.open("telegram")
    model.script("desk", Reply(text=" \n"), Reply(text="Hello"))
    for text in ("Hi", "Anyone there?"):
        board.post(from_telegram(text))
    board.restart(serve=True)
    board.dispatcher.once()
    assert (services.texts, board.state.session.owed) == (["Hello"], ())
    assert board.notices == [
        f"{board.id}: turn 1 succeeded: The reply was empty, so nothing was sent.",
        f"{board.id}: turn 2 succeeded",
    ]


def test_agentmail_catches_up_reconnects_and_skips_machines(board, services, project, monkeypatch):
    monkeypatch.setattr(agentmail_reader, "BACKOFF_SECONDS", (0.01, 0.05))
    board.open("agentmail")
    services.mail("Long ago", minutes_ago=20, push=False)
    services.mail("Quoted", subject="Help", extracted_text="First", minutes_ago=9, push=False)
    for sender, headers in {
        "no-reply@example.org": {},
        "MAILER-DAEMON@example.org": {},
        "away@example.org": {"Auto-Submitted": "auto-replied"},
        "news@example.org": {"Precedence": "Bulk"},
        "list@example.org": {"List-Id": "<l.example.org>"},
        '"mira@example.org" <eve@evil.example>': {},
        "eve@sub.example.org": {},
        INBOX: {},
    }.items():
        services.mail("Skipped", sender, headers=headers, minutes_ago=5, push=False)
    services.mail(None, html="<p>Second</p>", push=False)
    services.troubles += [None, 429]
    services.retry_after = 0
    board.until(lambda: len(board.queued()) == 2)
    assert "AgentMail answered 429" in board.notices[0]

    third = services.mail("Third", reply_to=["elsewhere@evil.example"])
    services.push(third)
    board.until(lambda: len(board.queued()) == 3)
    services.mail("Fourth", push=False)
    services.sockets[-1].close()
    board.until(lambda: len(board.queued()) == 4)
    assert board.queued() == ["Subject: Help\n\nFirst", "Second", "Third", "Fourth"]

    board.restart()
    services.troubles += [500]
    assert board.deliver("word " * 3_000).delivery.state == "unknown"
    board.resend()
    (sent,) = services.sent
    assert (sent["to"], sent["to_message"]) == (
        ["mira@example.org"],
        services.mails[1]["message_id"],
    )
    assert len(sent["text"].split()) == 3_000
    board.assert_no_secret()

    # What is deleted goes whole, and a catch-up does not bring it back.
    project.sfg("agents", "delete", board.id)
    assert not [text for text in (b"Fourth", b"mira@") if text in project.every_object()]
    before = project.refs()
    board.dispatcher.once()
    assert project.refs() == before


@pytest.mark.slow
def test_a_conversation_with_an_approval_a_restart_and_a_limit(board, services, project, model):
    asks = {"tools": {"builtin": ["read"]}, "approvals": {"ask_first": ["ls"]}}
    board.open("telegram", limits={"max_turns": 3}, **asks)
    leaking = Reply(text=f"Listed. {SECRETS['TELEGRAM_TOKEN']}")
    model.script("desk", call("ls", path="."), leaking, Reply(text="Two"), Reply(text="Three"))
    assert board.post(from_telegram("List the files")) == OK
    board.restart(serve=True)
    board.until(lambda: board.state.session.state == "waiting" and not board.state.session.lease)

    asked = board.state.turn
    assert (
        board.post(from_telegram("approve")) == board.post(from_telegram("/approve call-1")) == OK
    )
    board.dispatcher.once()
    assert (board.state.turn, services.sent) == (asked, [])

    project.sfg("agents", "approve", board.id)
    assert services.texts == ["Listed. [redacted]"]
    assert board.post(from_telegram("One too many")) == OK
    board.until(lambda: len(services.sent) == 4 and not board.state.session.owed)
    assert services.texts[1:3] == ["Two", "Three"]
    assert "reached a limit" in services.texts[3]
    assert [request.last.split("\n")[-1] for request in model.asked_by("desk")[2:]] == [
        *("approve", "/approve call-1"),
    ]
    turns = project.json("agents", "session", board.id)["transcript"]
    assert [(turn["state"], turn["code"], turn["author"]) for turn in turns] == [
        *[("succeeded", None, "@mira_ops")] * 3,
        ("failed", "agent.limit_reached", "@mira_ops"),
    ]
    board.assert_no_secret()


def test_a_message_whose_turn_was_cut_off_gets_one_more(board, services):
    board.open("telegram")
    board.post(from_telegram("Hi"))
    for queued in (["Hi"], []):
        ledger, doomed = Ledger.of(board.store, board.id), Holder(board.store.repo)
        with closing(ledger), closing(doomed):
            ledger.apply(m.Message("Hi", incoming=ledger.state.session.queue[0]), doomed.lease)
        Attendant(board.store, registry, board.notices.append, board.leave).look()
        assert (board.state.turn.code, board.queued()) == ("agent.host_restarted", queued)
    board.restart(serve=True)
    assert board.dispatcher.once()
    assert ["interrupted" in text for text in services.texts] == [True]


@pytest.mark.slow
def test_watch_answers_what_it_acknowledged_before_it_was_killed(board, services, project, model):
    board.open("slack")
    model.otherwise = Reply(text="Hello")
    watch = project.start("watch", "--ingress", "127.0.0.1:0")
    said = project.scratch / "sfg-0.out"
    address = until(lambda: re.search(r"http://127\S+/", said.read_text()))[0]
    name, body, headers = from_slack("Hi")
    url = f"{address}api/agent-inbound/{name}"
    assert httpx2.post(url, content=body, headers=headers, timeout=60).json() == OK
    watch.kill()
    watch.wait()
    project.sfg("reconcile")
    assert (services.texts, board.state.turn.state) == (["Hello"], "succeeded")
