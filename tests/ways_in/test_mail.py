"""E-mail triggers, against a real Dovecot."""

import contextlib
import json
import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime
from email.message import EmailMessage

import pytest

from sfg.catalog.errors import SfgError
from sfg.catalog.trigger import TriggerFile
from sfg.controller.sources import mail, mail_server
from sfg.controller.sources.feed import LONGEST_TEXT, Reading
from sfg.controller.sources.mail_message import event_of
from sfg.reconcilers.mailbox import Sighting, Watermark, past, renumbered
from support import dovecot
from support.dovecot import PASSWORD, letter
from support.project import chain, until

ARRIVED = datetime(2026, 2, 3, tzinfo=UTC)


@pytest.fixture
def imap(monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    monkeypatch.setenv("MAIL_PASSWORD", PASSWORD)
    with dovecot.installed() as server:
        yield server


def trigger(config, name="t", **match):
    event = {"source": "email.message", "config": config, "match": match}
    return {"id": name, "pipeline": "p", "kind": "event", "enabled": True, "event": event}


class Reader(contextlib.AbstractContextManager):
    """A feed with one trigger, whose cursor it keeps as git would."""

    def __init__(self, config):
        self.trigger, self.stop = TriggerFile.model_validate(trigger(config)), threading.Event()
        self.feed, self.cursor = mail.MailFeed(self.trigger.config, self.stop), None

    def events(self):
        (batch,) = self.feed.read([Reading(self.trigger, self.cursor)])
        self.cursor = json.loads(json.dumps(batch.cursor))
        assert self.cursor == batch.cursor
        return batch.events

    def subjects(self):
        return [event.data["subject"] for event in self.events()]

    def __exit__(self, *_):
        self.stop.set()
        self.feed.close()


def refusal(config):
    with Reader(config) as reader, pytest.raises(SfgError) as caught:
        reader.events()
    return str(caught.value)


def fired(project):
    """The trigger and subject of each run."""
    names = project.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/sfg/runs/").split()
    requests = ((name, project.stored("run.json", name)["request"]) for name in names)
    return sorted(f"{name[0]}:{request['event']['subject']}" for name, request in requests)


def test_no_message_is_lost_or_repeated_whatever_restarts(imap, project):
    imap.start()
    imap.deliver(letter("old"))
    project.env["MAIL_PASSWORD"] = PASSWORD
    project.commit(
        {
            "p.pipeline.yaml": {"id": "p", "stages": chain('cp "$SFG_INPUT" input.json')},
            "a.trigger.yaml": trigger(imap.config(), "a"),
            "b.trigger.yaml": trigger(imap.config(), "b", **{"from": "BOB@example.org"}),
        }
    )
    project.sfg("reconcile")
    expected = []

    def await_runs(*more):
        expected.extend(more)
        until(lambda: len(fired(project)) >= len(expected))
        assert fired(project) == sorted(expected)

    imap.deliver(letter("once", "Bob <Bob@Example.org>"))
    project.sfg("reconcile")
    assert sorted(project.states().values()) == ["succeeded"] * 2
    await_runs("a:once", "b:once")
    given = json.loads(project.git("show", f"sfg/{min(project.states())}:input.json"))
    assert given["event"]["text"] == "About once."
    refs = project.refs()
    project.sfg("reconcile")
    assert project.refs() == refs

    until(lambda: not imap.sessions())
    watch = project.start("watch")
    until(imap.sessions)
    imap.deliver(letter("pushed"))
    await_runs("a:pushed")
    assert len(imap.sessions()) == 1

    imap.drop_connections()
    imap.deliver(letter("dropped"))
    await_runs("a:dropped")

    imap.stop()
    imap.deliver(letter("down"))
    imap.lose_uids()
    imap.start()
    await_runs("a:down")

    goodbyes = imap.log.count("Logged out")
    watch.terminate()
    assert watch.wait(30) == 0
    until(lambda: imap.log.count("Logged out") > goodbyes)
    imap.deliver(letter("unwatched"))
    project.start("watch")
    await_runs("a:unwatched")

    with imap.client() as client:
        client.select_folder("INBOX", readonly=True)
        assert len(client.search("UNSEEN")) == 6
    assert PASSWORD.encode() not in project.every_object()


def test_a_mailbox_that_is_numbered_anew_is_not_replayed(imap):
    imap.start()
    imap.deliver(*(letter(f"old{n}") for n in range(30)), arrived=time.time() - 60)
    with Reader(imap.config()) as reader:
        assert reader.subjects() == []
        before = reader.cursor
        imap.deliver(letter("seen"))
        (seen,) = reader.events()
        with imap.client() as client:
            client.select_folder("INBOX")
            client.delete_messages(list(range(1, 6)))
            client.expunge()
        imap.stop()
        imap.deliver(letter("new"))
        imap.lose_uids()
        imap.start()
        with pytest.raises(SfgError, match="cannot be read"):
            reader.events()
        assert reader.subjects() == ["new"]
        assert reader.cursor["validity"] != before["validity"]
        assert reader.cursor["uid"] < before["uid"]
        assert reader.subjects() == []
        reader.cursor = before  # As after a crash between a run and its cursor.
        assert reader.events()[0] == seen


def test_new_mail_is_told_by_its_date_or_its_place():
    read = [Sighting(7, 90, "a"), Sighting(8, 100, "b"), Sighting(9, 10**9, "from the future")]
    before = past(Watermark(validity=1), read, 200)
    assert (before.uid, before.arrived) == (9, 100)

    def owed(*late):
        sightings = [Sighting(uid, *message) for uid, message in enumerate(late, 1)]
        return renumbered(before, 2, len(late), sightings).owed

    assert owed((150, "shuffled"), (100, "old"), (100, "b"), (80, "old"), (100, "new")) == (1, 5)
    assert owed((300, "old"), (300, "a"), (300, "b"), (300, "new")) == (4,)
    assert owed((80, "old"), (150, "new")) == (2,)


def test_batches_senders_and_sizes_are_limited(imap, monkeypatch):
    monkeypatch.setattr(mail, "BATCH", 3)
    imap.start()
    big = EmailMessage()
    big["From"], big["Subject"] = "ann@example.org", "big"
    big.set_content("See the file.")
    big.add_attachment(b"\0" * 3_000_000, "application", "pdf")
    strangers = ["eve@notexample.org", '"ann@example.org" <eve@evil.test>', "ann@example.org, e@x"]
    with Reader(imap.config(senders=["@Example.org", "bob@b.test"])) as reader:
        assert reader.subjects() == []
        imap.deliver(*(letter("no", sender) for sender in strangers))
        imap.deliver(b"\xff\0 no headers", bytes(big), letter("bob", "bob@b.test"), letter("last"))
        assert reader.subjects() == []
        reader.feed.wait()
        large, bob = reader.events()
        assert (large.data["text"], large.data["truncated"]) == ("See the file.", True)
        assert (bob.sender, bob.data["truncated"]) == ("bob@b.test", False)
        assert reader.subjects() == ["last"]


@pytest.mark.parametrize("server", ["", "imap_capability = IMAP4rev1"])
def test_a_wait_ends_for_mail_in_time_and_on_stop(imap, monkeypatch, server):
    imap.start(server)
    with ThreadPoolExecutor() as pool, Reader(imap.config()) as reader:
        reader.events()
        imap.deliver(letter("between"))
        pool.submit(reader.feed.wait).result(20)
        assert reader.subjects() == ["between"]
        with monkeypatch.context() as soon:
            soon.setattr(mail_server, "_POLL_SECONDS" if server else "_IDLE_SECONDS", 0.1)
            pool.submit(reader.feed.wait).result(20)
        cursor = reader.cursor
        assert (reader.subjects(), reader.cursor) == ([], cursor)
        waiting = pool.submit(reader.feed.wait)
        with pytest.raises(TimeoutError):
            waiting.result(0.3)
        reader.stop.set()
        waiting.result(20)
    until(lambda: "Logged out" in imap.log)
    assert imap.log.count("Login: ") == 1


def test_a_server_that_hangs_is_given_up_and_holds_up_no_stop(imap, monkeypatch):
    monkeypatch.setattr(mail, "_GRACE_SECONDS", 0.1)
    with socket.create_server(("127.0.0.1", 0)) as silent, ThreadPoolExecutor() as pool:
        config = imap.config(port=silent.getsockname()[1])
        with Reader(config) as reader:
            reading = pool.submit(reader.events)
            with silent.accept()[0]:
                reader.stop.set()
                assert "stopped" in str(reading.exception(20))
        monkeypatch.setattr(mail_server, "_TIMEOUT_SECONDS", 0.1)
        assert "timed out" in refusal(config)


def test_tls_is_verified_and_a_password_stays_private(imap, monkeypatch):
    imap.start()
    implicit = {"port": imap.tls_port, "tls": "implicit"}
    for way in ({}, implicit):
        assert "name a private CA with `ca_file`" in refusal(imap.config(**way, ca_file=None))
        assert "Hostname mismatch" in refusal(imap.config(**way, host="localhost"))
    assert "no readable PEM file" in refusal(imap.config(ca_file="/absent.pem"))
    assert "sfg secrets set OTHER" in refusal(imap.config(secretRef="OTHER"))
    assert "Login: " not in imap.log
    assert "doesn't exist" in refusal(imap.config(mailbox="Absent"))
    wrong = refusal(imap.config(user="zoe"))
    assert "Check `user` and MAIL_PASSWORD" in wrong
    assert PASSWORD not in wrong

    with imap.client() as client, Reader(imap.config(**implicit, mailbox="Büro")) as reader:
        client.create_folder("Büro")
        reader.events()
        client.append("Büro", letter("filed"))
        assert reader.subjects() == ["filed"]

    imap.stop()
    imap.start(tls="no")
    monkeypatch.setenv("MAIL_PASSWORD", "Paßwört")
    with Reader(imap.config(user="zoe")) as reader:
        assert reader.subjects() == []
    assert "password was not sent" in refusal(imap.config(user="zoe", tls="starttls"))
    monkeypatch.setattr(mail_server, "_is_loopback", lambda _: False)
    assert "password was not sent" in refusal(imap.config(user="zoe"))


def test_encodings_and_parts_read_right(imap):
    mixed = EmailMessage()
    mixed["From"], mixed["Subject"] = "Zoë Ångström <Zoe@example.org>", "Счёт № 7 за январь " * 4
    mixed["Date"] = "Mon, 5 Jan 2026 10:00:00 +0100"
    mixed.set_content("Grüße\naus Köln", charset="iso-8859-1", cte="quoted-printable")
    mixed.add_alternative("<p>Not this</p>", subtype="html")
    mixed.add_attachment("Nor this", filename="a.txt")
    page = EmailMessage()
    page.set_content(
        "<style>p {color: red}</style><h1>請求書</h1><script>x()</script><img src='cid:1'>"
        "<p>a_b &amp; <a href='https://example.org/1'>c</a></p>",
        subtype="html",
        charset="shift_jis",
        cte="base64",
    )
    imap.start()
    with Reader(imap.config()) as reader:
        reader.events()
        raw = "Subject: =?ISO-8859-1?Q?Caf=E9?=\n =?utf-8?B?IOKCrA==?=\n\nnaïve".encode()
        imap.deliver(bytes(mixed), bytes(page), raw, arrived=ARRIVED.timestamp())
        first, second, third = (event.data for event in reader.events())
    assert first == {
        "from": "zoe@example.org",
        "from_name": "Zoë Ångström",
        "subject": ("Счёт № 7 за январь " * 4).strip(),
        "date": "2026-01-05T10:00:00+01:00",
        "text": "Grüße\naus Köln",
        "message_id": "",
        "truncated": False,
    }
    assert second["text"] == "# 請求書\n\na_b & [c](https://example.org/1)"
    assert (third["subject"], third["text"]) == ("Café €", "naïve")
    assert datetime.fromisoformat(third["date"]) == ARRIVED


NESTED = b"".join(
    b"Content-Type: multipart/mixed; boundary=%d\n\n--%d\n" % (n, n) for n in range(1500)
)


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        (b"", {"from": "", "text": ""}),
        (
            "From: Zoë <z@x.org>\nSubject: Büro\n\n".encode(),
            {"from_name": "Zoë", "subject": "Büro"},
        ),
        (b"From: a@x.org\nFrom: b@x.org\n\nhi", {"from": "", "text": "hi"}),
        (b'From: "\nDate: 31 Feb 99999\nMessage-ID: <\nSubject: \xff\n\nhi', {"text": "hi"}),
        (b"From: " + b"(" * 9000 + b"\n\nhi", {"from": "", "text": "hi"}),
        (b"Content-Type: text/plain; charset=nonsense\n\nh\0i", {"text": "hi"}),
        (b"Content-Type: text/html\n\nhttps://example.org", {"text": "https://example.org"}),
        (b"Content-Disposition: attachment\n\nhi", {"text": "", "truncated": False}),
        (b"Subject: deep\n" + NESTED, {"subject": "deep", "truncated": True}),
        (b"\n" + b"x" * 70_000, {"text": "x" * LONGEST_TEXT, "truncated": True}),
    ],
    ids=range(10),
)
def test_any_bytes_are_an_event(content, expected):
    data = event_of(content, ARRIVED, is_cut=False).data
    assert json.dumps(data, ensure_ascii=False).encode()
    assert data | expected == data


def test_messages_with_the_same_headers_are_told_apart():
    keys = {event_of(letter("x") + end, ARRIVED, is_cut=False).key for end in (b"", b"More")}
    assert len(keys) == 2
