"""Gates and ends are announced once, to a real HTTP server and through the real notify-send."""

import hmac
import socket
from datetime import UTC, datetime, timedelta

import pytest

from sfg.catalog.errors import SfgError
from sfg.catalog.notify import Receiver
from sfg.controller.engine.remote.sync import syncing
from sfg.controller.notifications import outlets
from sfg.controller.notifications.register import Register
from sfg.gitstore.announcement_records import Announced
from sfg.gitstore.records import Origin, RunRecord
from sfg.gitstore.refs import LostRaceError
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.reconcilers import announcing
from sfg.reconcilers.announcing import Outcome
from support import listeners
from support.model import call, serving
from support.project import chain, until
from support.talk import agent, chat

NOW = datetime(2026, 1, 1, tzinfo=UTC)
WEBHOOK = {"to": "webhook", "url_env": "HOOK"}
RECEIVER = Receiver(**WEBHOOK)
FAILED = RunRecord(
    id="r",
    state="failed",
    origin=Origin(route="cli"),
    catalog_commit="c",
    created_at=NOW,
    ended_at=NOW,
)
(NEWS,) = announcing.of_run(FAILED, ())


@pytest.fixture
def hook(project):
    with serving(listeners.Hook()) as server:
        project.env |= {"HOOK": f"{server.url}/hook", "SLACK": f"{server.url}/slack"}
        yield server
        server.is_open.set()


def test_each_gate_and_end_is_announced_once_and_as_text(project, hook, tmp_path):
    done = project.signal_file("done")
    question = r"--help <!channel> & <b>\n</b> key-of-the-hook?"
    project.env["PYTHONPROFILEIMPORTTIME"] = "1"
    project.request(chain("true"), name="old")
    imported = project.sfg("reconcile").stderr
    assert "notifications.demand" in imported
    assert "notifications.announcer" not in imported
    assert "announced" not in project.refs()
    del project.env["PYTHONPROFILEIMPORTTIME"]

    slack = {"to": "slack", "url_env": "SLACK", "events": "gate"}
    project.settings["notify"] = [WEBHOOK | {"key_env": "KEY"}, slack, "desktop"]
    project.env["KEY"] = "key-of-the-hook"
    project.commit(
        {
            "p.pipeline.yaml": {
                "id": "p",
                "stages": chain({"ask": question}, f"test -e {done} && touch made"),
            }
        }
    )
    assert "no desktop session" in project.sfg("run", "p", "--id", "r", code=2).stderr
    (gate,) = hook.bodies()
    said = question.replace("key-of-the-hook", "[redacted]")
    assert gate | {"event": "gate", "run": "r", "gate": "s1-1", "message": said} == gate
    ((_, headers, body),) = (post for post in hook.posts if post[0] == "/hook")
    signature = hmac.new(b"key-of-the-hook", body, "sha256").hexdigest()
    assert headers["X-Hub-Signature-256"] == f"sha256={signature}"

    with listeners.desktop(tmp_path) as (address, shown):
        project.env["DBUS_SESSION_BUS_ADDRESS"] = address
        project.sfg("reconcile", code=2)
        project.sfg(*gate["command"].split()[1:], "--continue", code=1)
        project.sfg("retry", "r", "--continue", code=1)
        done.touch()
        project.sfg("retry", "r", "--continue")
        project.commit({"runs/bad.run.yaml": {"pipeline": "absent"}})
        project.sfg("reconcile", code=1)
        project.commit({"README": "More"})
        project.sfg("reconcile", code=None)

    titles = ["r waits at s1-1", "r failed", "r failed", "r succeeded", "bad was rejected"]
    assert hook.titles() == titles
    assert hook.bodies()[3]["command"] == "sfg diff r"
    escaped = r"--help &lt;!channel&gt; &amp; &lt;b&gt;\n&lt;/b&gt; [redacted]?"
    escaped += "\nsfg answer r s1-1 approve"
    (posted,) = hook.bodies("/slack")
    assert (posted["text"], posted["mrkdwn"]) == (f"project: r waits at s1-1\n{escaped}", False)
    assert [summary for _, summary, _ in shown] == [f"sfg, project: {title}" for title in titles]
    assert shown[0] == ("sfg", "sfg, project: r waits at s1-1", escaped)
    assert hook.url.encode() not in project.every_object()


def test_clones_that_share_a_remote_announce_once(project, team, hook):
    project.settings["notify"] = WEBHOOK
    team.request(chain({"ask": "Ship?"}))
    url = project.env.pop("HOOK")
    assert "sfg secrets set HOOK" in project.sfg("reconcile", code=2).stderr
    clones = [team.clone(name, "--depth=1") for name in "abc"]
    for clone in clones:
        clone.env["HOOK"] = url
    assert [job.wait(60) for job in [clone.start("reconcile") for clone in clones[:2]]] == [2, 2]
    pushes = team.pushes
    clones[2].sfg("reconcile", code=2)
    assert (hook.titles(), team.pushes) == (["r waits at s1-1"], pushes)

    # Of two that have seen the same, only one can claim, even with the same words.
    first, second = (Store(Repository(clone.path)) for clone in clones[1:])
    with syncing(first, print) as ours, syncing(second, print) as theirs:
        winner, loser = Register(first, ours, "remote"), Register(second, theirs, "remote")
        same = winner.at(tip := winner.tip)
        winner.write(tip, same)
        with pytest.raises(LostRaceError):
            loser.write(tip, same)


def test_a_receiver_that_fails_or_hangs_holds_up_nothing(project, hook):
    project.settings["notify"] = WEBHOOK
    hook.answers = [(500, {}), None]
    project.request(chain("true"), name="refused")
    told = project.sfg("reconcile").stderr
    assert "`webhook HOOK` was not told that refused succeeded. It answered 500." in told
    assert "may not have been told" in project.sfg("run", "p", "--id", "unknown").stderr

    hook.is_open.clear()
    watch = project.start("watch")
    until(lambda: len(hook.posts) == 3)
    project.request(chain("true"), name="meanwhile")
    project.await_state("succeeded", "meanwhile")
    watch.terminate()
    assert watch.wait(30) == 0
    hook.is_open.set()
    project.sfg("reconcile")
    expected = ["refused", "unknown", "refused", "meanwhile"]
    assert [body["run"] for body in hook.bodies()] == expected
    assert hook.bodies()[0]["id"] == hook.bodies()[2]["id"]


def test_only_a_sure_failure_is_tried_again_and_not_for_ever():
    name = announcing.id_of(NEWS, RECEIVER)

    def minutes_of_tries(*outcomes):
        announced, tries = Announced(), []
        for minute in range(25 * 60):
            now = NOW + timedelta(minutes=minute)
            if announcing.is_due(NEWS, RECEIVER, announced, now):
                outcome = outcomes[min(len(tries), len(outcomes) - 1)]
                tries.append(minute)
                announced = announcing.claimed(announced, [name], now)
                announced = announcing.settled(announced, {name: outcome} if outcome else {}, now)
        return tries

    assert minutes_of_tries(None) == minutes_of_tries(Outcome("unknown")) == [0]
    assert minutes_of_tries(Outcome("failed")) == [0, 1, 2, 7, 37, 157]
    assert len(minutes_of_tries(Outcome("unsent"), Outcome("failed"))) == 7
    assert minutes_of_tries(Outcome("failed", pause=600), None) == [0, 10]

    # What the record forgets is too old to be announced again.
    later = NOW + timedelta(days=2)
    forgotten = announcing.claimed(announcing.claimed(Announced(), [name], NOW), [], later)
    assert forgotten.entries == {}
    assert not announcing.is_due(NEWS, RECEIVER, forgotten, later)


def test_a_webhook_s_answers_are_told_apart(hook, monkeypatch, tmp_path):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))

    def send(*answers, url=hook.url):
        hook.answers = list(answers)
        monkeypatch.setenv("HOOK", f"{url}/token")
        return outlets.outlet_for(RECEIVER).send("id", "project", NEWS)

    assert send((429, {"Retry-After": "1"}), (204, {})) is None
    assert send((429, {"Retry-After": "90"})) == Outcome("failed", "It answered 429.", 90)
    assert send((307, {"Location": f"{hook.url}/elsewhere"})).fate == "failed"
    assert send((504, {})).fate == "unknown"
    assert [path for path, _, _ in hook.posts] == ["/token"] * 5
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        fate, problem, _ = send(url=f"http://127.0.0.1:{closed.getsockname()[1]}")
    assert (fate, "token" in problem) == ("failed", False)
    with pytest.raises(SfgError, match="HOOK is not an http or https URL"):
        send(url="hooks.example.org")


def test_faulty_settings_are_explained_and_quote_no_secret(project):
    url = "https://hooks.example.org/token"
    faulty = [{"to": "slack", "url_env": url}, {"to": "slack", "url": url}, "webhook"]
    project.write({"sfg.yaml": {"notify": faulty}})
    said = project.sfg("validate", code=1).stdout
    assert "not the value" in said
    assert "`url` must not be in git" in said
    assert "`to: webhook` needs `url_env`" in said
    assert url not in said


@pytest.mark.slow
def test_an_agent_s_approval_is_announced_to_who_asks_for_it(project, model, hook):
    slack = {"to": "slack", "url_env": "SLACK"}
    project.settings["notify"] = [WEBHOOK | {"events": "approval"}, slack]
    project.commit(agent(tools={"builtin": ["write"]}, approvals={"ask_first": ["write"]}))
    model.script("desk", call("write", path="a.txt", content="x"))
    chat(project, "Write it", code=2)
    for _ in range(2):
        project.sfg("reconcile", code=None)
    (asked,) = hook.bodies()
    assert asked["command"] == f"sfg agents approve {asked['session']} --gate call-1"
    assert hook.bodies("/slack") == []
