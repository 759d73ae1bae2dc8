"""connections.yaml, senders, splitting and the rules of delivery, on plain values."""

import json
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sfg.catalog.agent import Agent
from sfg.catalog.agent_checks import check_agent, check_connections
from sfg.catalog.catalog import Catalog
from sfg.catalog.connections_senders import canonical, is_allowed
from sfg.catalog.findings import Report
from sfg.controller.channels.splitting import next_part
from sfg.gitstore.codec import decode, encode_over
from sfg.gitstore.records import Lease, Origin
from sfg.gitstore.sessions.records import Call, Incoming, Session, SessionState, Turn
from sfg.reconcilers.turn import admission, delivery
from sfg.reconcilers.turn import messages as m
from sfg.reconcilers.turn.reconciler import reconcile
from support.catalogs import MemoryTree

SECRET = "xoxb-1234-inline"
DESK = "id: desk\nname: D\ninstructions: Help.\nchannel: {connection_id: bot, allow_from: [%s]}\n"
BOT = "connections:\n  - id: bot\n    provider: slack\n    secrets: %s\n"
NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
OLD_SESSION = {
    "format": 1,
    "id": "desk-1",
    "agent": "desk",
    "revision": 1,
    "revision_commit": "c",
    "catalog_commit": "c",
    "source": "cli",
    "created_at": NOON,
    "updated_at": NOON,
}


def findings(connections, **agents):
    files = {f"agents/{name}.agent.yaml": text for name, text in agents.items()}
    catalog, report = Catalog(MemoryTree(files | {"connections.yaml": connections})), Report()
    check_connections(catalog, report)
    for path in files:
        check_agent(catalog, catalog.document(path, "agent", report), report)
    return report.findings


@pytest.mark.parametrize(
    "secrets",
    [
        *(f"{{botToken: {SECRET}}}", f"{{botToken:{SECRET}}}", f"{{botToken: [{SECRET}]}}"),
        *(SECRET, f"[{SECRET}]", f"{{{SECRET}}}", f"{{botToken: 'env:{SECRET}'}}"),
        f"{{botToken: env:A}}\n    config: {{botToken: {SECRET}}}",
        f"{{botToken: env:A}}\n    config: {{apiUrl: 'http://a.example/{SECRET}'}}",
    ],
)
def test_an_inline_secret_is_refused_and_not_repeated(secrets):
    found = findings(BOT % secrets, desk=DESK % "U0MIRA123")
    assert [f.code for f in found if f.severity == "error"] == ["connection.invalid"]
    assert SECRET not in str(found)
    assert {f.severity for f in findings(BOT % secrets)} == {"warning"}


@pytest.mark.parametrize(
    "text", ["connections: [{id: db, provider: postgres}]", "a: !env B\n---\n[", "", "- 1"]
)
def test_another_tools_file_is_passed_over(text):
    assert findings(text) == []
    assert [f.code for f in findings(text, desk=DESK % "U0MIRA123")] == ["agent.connection_unknown"]


def test_agents_are_checked_against_their_connections():
    def said(text, **agents):
        return [(f.code, f.severity) for f in findings(text, **agents)]

    slack = BOT % "{botToken: 'store:A'}"
    assert said(slack, desk=DESK % "U0MIRA123") == []
    assert said(slack, desk=DESK % "'@mira'") == [("agent.invalid_format", "warning")]
    mail = {"provider": "agentmail", "secrets": {"apiKey": "env:A"}}
    both = [
        mail | {"id": name, "config": {"inbox": inbox}}
        for name, inbox in (("bot", "a@b.org"), ("two", "A@b.org"))
    ]
    desk, text = DESK % "'@b.org'", json.dumps({"connections": both})
    twin = desk.replace("desk", "twin").replace("bot", "two")
    assert said(text, desk=desk, twin=twin) == [("agent.channel_in_use", "error")] * 2
    other = json.dumps({"connections": [both[1], {"id": "bot", "provider": "whatsapp"}]})
    assert said(other, desk=desk) == [("agent.invalid_value", "error")]
    lacking = json.dumps({"connections": [mail | {"id": "a"}, {"id": "a", "provider": "imessage"}]})
    assert [f.message.split()[0] for f in findings(lacking)] == [
        "`config.inbox`",
        "`credential`",
        "Two",
    ]


@pytest.mark.parametrize(
    ("sender", "entry", "admitted"),
    [
        ("Mira <Mira@B.org>", "mira@b.org", True),
        ("mira@b.org", "@B.org", True),
        ("mira@notb.org", "@b.org", False),
        ("mira@b.org@evil.org", "@b.org", False),
        ("+15551234567", "+1 (555) 123-4567", True),
        ("@mira_ops", "@mira", False),
        ("id:7", "*", True),
    ],
)
def test_who_is_admitted(sender, entry, admitted):
    assert is_allowed(canonical(sender), [entry]) == admitted


def parts_of(text, limit):
    while text.strip():
        part, used = next_part(text, limit, lambda text: len(text.encode("utf-16-le")) // 2)
        yield part
        text = text[used:]


@given(st.lists(st.sampled_from(["a", " ", "\n", "😀", "e\u0301", "word " * 30, " " * 300])))
def test_splitting_loses_nothing_but_blanks(pieces):
    parts = list(parts_of(text := "".join(pieces), 250))
    assert "".join("".join(parts).split()) == "".join(text.split())
    assert all(part.strip() and len(part.encode("utf-16-le")) <= 500 for part in parts)


def test_a_split_prefers_paragraphs_and_keeps_accents():
    assert list(parts_of("one two three\n\n  four five", 22)) == ["one two three", "  four five"]
    assert list(parts_of("e\u0301" * 3, 5)) == ["e\u0301" * 2, "e\u0301"]


class Thread:
    """A channel's session, whose first message has begun its turn."""

    def __init__(self):
        tools = {"builtin": ["read", "write"]}
        self.agent = Agent.model_validate(
            {"id": "d", "name": "D", "instructions": "H", "tools": tools}
        )
        self.state, self.now = SessionState(Session(**OLD_SESSION)), NOON
        for key in "ab":
            self.tell(m.Arrived(Incoming(key=key, sender="s", text="Hi", address={})))
        self.tell(m.Message("Hi", incoming="a"))

    def tell(self, event):
        lease = Lease(holder="h", pid=1)
        scene = m.Scene(now=self.now, agent=self.agent, lease=lease, holder_alive=True)
        rules = delivery.reconcile if isinstance(event, m.OfDelivery) else reconcile
        decision = rules(self.state, event, scene)
        self.state = decision.state
        return decision


def test_retries_come_after_5_30_and_120_seconds_and_a_resend_is_one_try():
    thread = Thread()
    thread.tell(m.Replied("Hello"))
    for asked, wait in ((0, 5), (0, 30), (200, 200)):
        assert thread.tell(m.Sending()).durable
        thread.tell(m.NotSent("transient", "Busy.", asked))
        assert thread.state.turn.delivery.due_at == thread.now + timedelta(seconds=wait)
        assert not thread.tell(m.Sending()).notes
        assert thread.tell(m.Message("Hi", incoming="b")).refusal.code == "agent.session_busy"
        thread.now += timedelta(seconds=wait)
    assert delivery.RETRY_SECONDS[-1] == 120
    for _ in range(2):
        assert thread.state.turn.state == "delivering"
        thread.tell(m.Sending())
        assert thread.tell(m.Ordered("delivered", Origin(route="cli"))).refusal
        thread.tell(m.NotSent("transient", "Busy."))
        assert thread.state.turn.code == "agent.reply_undelivered"
        assert admission.next_in_queue(thread.state) == "b"
        assert not thread.tell(m.Sending()).notes
        thread.tell(m.Ordered("resend", Origin(route="cli")))
    thread.tell(m.Sending())
    thread.tell(m.Sent(5))
    assert (thread.state.turn.state, thread.state.session.owed) == ("succeeded", ())


@pytest.mark.parametrize(("grant", "queue"), [("read", ("a", "b")), ("write", ("b",))])
def test_a_turn_that_may_have_changed_something_is_not_repeated(grant, queue):
    thread = Thread()
    thread.tell(m.Wanted(Call(name=grant, grant=grant, arguments={})))
    thread.tell(m.Left())
    assert thread.state.session.queue == queue
    assert bool(thread.state.turn.delivery) == (grant == "write")


def test_a_full_queue_refuses_and_a_blocked_reply_is_not_sent():
    thread = Thread()
    arrivals = (Incoming(key=str(n), sender="s", text="Hi", address={}) for n in range(100))
    refused = [thread.tell(m.Arrived(each)).refusal is not None for each in arrivals]
    assert refused == [False] * 99 + [True]
    thread.tell(m.Replied("4111", m.Blocked("4111")))
    assert (thread.state.turn.delivery, thread.state.session.owed) == (None, ())


def test_records_from_before_channels_open():
    stored = json.dumps(OLD_SESSION, default=datetime.isoformat).encode()
    session = decode(stored, Session, "session.json")
    assert (session.connection, session.queue, session.owed) == (None, (), ())
    assert decode(encode_over(stored, session), Session, "session.json") == session
    turn = {"number": 1, "state": "succeeded", "message": "Hi", "started_at": NOON.isoformat()}
    assert decode(json.dumps(turn).encode(), Turn, "turn.json").delivery is None
