"""Triggers' files, schedules, webhooks and firing by hand."""

import base64
import hmac
import json
import re
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import httpx2
import pytest
from standardwebhooks import Webhook

from sfg.catalog.errors import SfgError
from sfg.controller.cli import attending
from sfg.controller.engine.attended import Attended
from sfg.controller.sources.feed import Event
from sfg.controller.sources.keeper import Keeper
from sfg.controller.sources.watcher import Watcher
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from support.keeping import keeper_of, tick
from support.project import need_samples, until

KEEP_INPUT = {"id": "s", "entry": True, "run": 'cp "$SFG_INPUT" input.json'}
SECRET = "whsec_" + base64.b64encode(b"a secret for the tests").decode()


def files(stage=KEEP_INPUT, **triggers):
    common = {"pipeline": "p", "enabled": True}
    return {
        "p.pipeline.yaml": {"id": "p", "stages": [stage]},
        "t.task.yaml": {"id": "t", "goal": "Look"},
        **{f"{name}.trigger.yaml": {"id": name, **common, **t} for name, t in triggers.items()},
    }


def timed(cron, **more):
    return {"kind": "schedule", "task": "t", "schedule": {"cron": cron, **more}}


def hook(match=None, **config):
    event = {"source": "webhook", "match": match, "config": {"secretRef": "HOOK", **config}}
    return {"kind": "event", "event": event}


def at(text):
    return datetime.fromisoformat(text).replace(tzinfo=UTC)


def runs(project):
    return sorted(
        project.git("for-each-ref", "--format=%(refname:lstrip=3)", "refs/sfg/runs").split()
    )


def given(project, run):
    return json.loads(project.git("show", f"sfg/{run}:input.json"))


@pytest.mark.parametrize(
    ("cron", "start", "slots"),
    [
        # 02:30 does not exist on 14 March, and 01:30 comes twice on 7 November.
        ("30 2 * * *", "2027-03-13T06:00", ["20270313t0730", "20270314t0700", "20270315t0630"]),
        ("30 1 * * *", "2027-11-06T04:10", ["20271106t0530", "20271107t0530", "20271108t0630"]),
    ],
)
def test_each_slot_fires_once_across_a_clock_change_and_restarts(project, cron, start, slots):
    project.commit(files(n=timed(cron, timezone="America/New_York")))
    moments = [at(start) + timedelta(minutes=20 * step) for step in range(54 * 3)]
    for first in range(0, len(moments), 13):  # One restart falls in the repeated hour.
        assert tick(project, *moments[first : first + 13]) == {}
    assert runs(project) == [f"n-{slot}z" for slot in slots]
    assert project.git("rev-list", "--count", "refs/sfg/triggers/n") == "4"


def test_two_controllers_that_share_a_remote_fire_a_slot_once(team):
    team.first.commit(files(n=timed("0 * * * *")))
    team.push()
    clones = [team.first, team.clone("second")]
    tick(team.first, at("2027-01-01T00:30"))
    together = threading.Barrier(2, timeout=60)

    def race(clone):
        with keeper_of(clone) as keeper:
            for hour in (1, 2, 3):
                together.wait()
                keeper.tick(at(f"2027-01-01T0{hour}:00:05"))
                together.wait()
                keeper.tick(at(f"2027-01-01T0{hour}:00:06"))
            return keeper.troubles

    with ThreadPoolExecutor() as pool:
        assert list(pool.map(race, clones)) == [{}, {}]
    assert runs(team.origin) == [f"n-20270101t0{hour}00z" for hour in (1, 2, 3)]
    for run in runs(team.origin):
        assert team.origin.git("log", "--format=%s", f"refs/sfg/runs/{run}").count("Admit") == 1
    assert tick(team.clone("third", "--depth=1"), at("2027-01-01T03:30")) == {}
    assert len(runs(team.origin)) == 3


def test_downtime_is_caught_up_once_and_overlap_is_a_setting(project):
    kinds = {
        kind: timed("@hourly", timezone="UTC", overlap=kind) for kind in ("allow", "skip", "wait")
    }
    project.commit(files(**kinds))
    tick(project, at("2020-01-01T00:30"), at("2020-01-03T09:10"), at("2020-01-03T10:00"))
    first = [f"{kind}-20200101t0100z" for kind in kinds]
    assert runs(project) == sorted([*first, "allow-20200103t1000z"])
    project.sfg("reconcile")  # Its triggers come first, and find those runs unfinished.
    tick(project, datetime.now(UTC))
    assert "wait-20200103t1000z" in runs(project)
    assert "skip-20200103t1000z" not in runs(project)
    assert project.states()["allow-20200103t1100z"] == "succeeded"


def test_a_broken_pipeline_holds_its_slot_back_and_a_disabled_trigger_forgets_it(project):
    both = files(n=timed("@yearly"), off=timed("@yearly"))
    project.commit(both)
    tick(project, at("2020-06-01T00:00"))
    broken = files({"id": "s"}, off=timed("@yearly") | {"enabled": False})
    project.commit(broken)
    assert "The trigger n: Its run cannot start" in project.sfg("reconcile", code=1).stderr
    listed = {t["id"]: t for t in project.json("triggers", "list")["triggers"]}
    assert "p.pipeline.yaml" in listed["n"]["errors"][0]
    assert (listed["off"]["next_at"], runs(project)) == (None, [])
    project.commit(both)
    project.sfg("reconcile")
    ((run, state),) = project.states().items()
    assert (run[:5], state) == ("n-202", "succeeded")
    refs = project.refs()
    assert "Nothing to do" in project.sfg("reconcile").stdout
    assert project.refs() == refs
    assert f"{run} succeeded" in project.sfg("triggers", "list").stdout
    assert project.json("triggers", "list")["triggers"][0]["errors"] == []


def test_an_unfit_event_is_rejected_and_a_fault_in_the_file_holds_it_back(project):
    schema = {"type": "object", "required": ["n"]}
    stage = KEEP_INPUT | {"io": {"input": {"schema": schema}}}
    project.commit(files(stage, a=hook(), b=hook() | {"request": {"allow_stages": "absent"}}))
    with keeper_of(project) as keeper:
        fit, faulty = keeper.firer.declared()
        assert keeper.firer.fire(fit, "unfit", Event("1", {}))
        with pytest.raises(SfgError, match=r"b\.trigger\.yaml.*absent"):
            keeper.firer.fire(faulty, "held", Event("2", {"n": 1}))
    assert runs(project) == ["unfit"]
    assert project.status("unfit")["reason"] == "unfit_event"


def test_watch_fires_a_schedule_that_is_committed_while_it_runs(project):
    project.commit(files())
    project.sfg("reconcile")
    project.start("watch")
    project.commit(files(n=timed("* * * * * *", overlap="skip")))
    until(lambda: "succeeded" in project.states().values())


def test_watch_keeps_its_schedules_after_a_fault_of_any_kind(project, monkeypatch):
    def failing_once(owner, name):
        real = getattr(owner, name)

        def fail(*_):
            monkeypatch.setattr(owner, name, real)
            raise KeyError(name)

        monkeypatch.setattr(owner, name, fail)

    project.commit(files(n=timed("@yearly")))
    failing_once(Watcher, "__init__")
    failing_once(Keeper, "tick")
    said, leave = [], threading.Event()
    attended = Attended(lambda: Store(Repository(project.path)), said.append, bool, leave)
    with ThreadPoolExecutor() as pool:
        keeping = pool.submit(attending._keep, attended, attending._for_triggers(attended), 0.01)
        try:
            until(lambda: keeping.done() or "refs/sfg/triggers/n" in project.refs())
        finally:
            leave.set()
    keeping.result()
    assert said == [f"A fault in sfg: KeyError('{name}')" for name in ("__init__", "tick")]


def test_a_webhook_is_one_run_for_each_signed_event(project):
    project.env["HOOK"] = SECRET
    terms = {"task": "t", "request": {"budget_usd": 2}}
    project.commit(
        files(
            plain=hook({"ready": True}),
            standard=hook(scheme="standard") | terms,
            unset=hook(secretRef="ABSENT"),
            off=hook() | {"enabled": False},
        )
    )
    project.start("watch", "--ingress", "127.0.0.1:0")
    said = project.scratch / "sfg-0.out"
    url = until(lambda: re.search(r"ingress is at (\S+)", said.read_text()))[1]

    def post(name, body, key=SECRET, **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        signature = "sha256=" + hmac.new(key.encode(), body, "sha256").hexdigest()
        headers = headers or {"X-Hub-Signature-256": signature}
        address = f"{url}api/triggers/{name}/webhook"
        return httpx2.post(address, content=body, headers=headers, timeout=60, trust_env=False)

    def numbered(number, moment):
        signature = Webhook(SECRET).sign(number, moment, "{}")
        stamp = str(int(moment.timestamp()))
        named = {"webhook-id": number, "webhook-timestamp": stamp, "webhook-signature": signature}
        return post("standard", b"{}", **named)

    event = {"ready": True, "text": "$(touch x) \0 é", "none": None, "x-ray": [1.5]}
    run = post("plain", event).json()["runId"]
    assert post("plain", event).json() == {"duplicate": True, "runId": run}
    assert post("plain", {"ready": 1}).json() == {"ignored": True}
    deep = b'{"a":' + b"[" * 40 + b"]" * 40 + b"}"
    refused = [
        *(post("plain", event, key="another"), post("plain", event, nothing="1")),
        *(post("plain", b"[]"), post("plain", deep), post("plain", b'{"a":"\\ud800"}')),
        *(post("plain", b" " * 300_000), post("off", event), post("unset", event)),
        numbered("old", datetime.now(UTC) - timedelta(hours=1)),
    ]
    assert [r.status_code for r in refused] == [401, 401, 400, 400, 400, 413, 404, 503, 401]
    first, again, second = (numbered(n, datetime.now(UTC)).json()["runId"] for n in "aab")
    assert first == again != second
    until(lambda: project.states() == dict.fromkeys((run, first, second), "succeeded"))
    assert given(project, run)["event"] == given(project, run)["task"]["input"] == event
    assert (given(project, first)["event"], given(project, first)["task"]["goal"]) == ({}, "Look")
    assert project.stored("run.json", first)["request"]["budget_usd"] == 2
    assert "sfg secrets set ABSENT" in project.sfg("triggers", "list").stdout


def test_any_kind_is_fired_by_hand_or_by_a_tool(project):
    manual = {"kind": "manual"}
    granting = manual | {"task": "t", "request": {"auto_rule": "style"}}
    off = manual | {"enabled": False}
    project.commit(files(n=timed("@daily"), m=manual, off=off, granting=granting))
    run = project.json("triggers", "fire", "n")
    assert project.stored("run.json", run["id"])["origin"]["path"] == "n.trigger.yaml"
    project.sfg("triggers", "fire", "m", "--goal", "Own", "--event", '{"a": 1}', "--id", "own")
    assert (given(project, "own")["task"]["goal"], given(project, "own")["event"]) == (
        "Own",
        {"a": 1},
    )
    for args, why in (
        (["n", "--goal", "Other"], "takes no other"),
        (["m"], "Give it one"),
        (["off"], "enabled: true"),
        (["grantin"], "granting"),
    ):
        assert why in project.sfg("triggers", "fire", *args, code=1).stderr
    call = ("tools", "call", "fire_trigger", '{"id": "granting"}')
    name = json.loads(project.sfg(*call).stdout)["runId"]
    project.sfg("reconcile")
    assert project.states()[name] == "succeeded"
    project.env["SFG_PROCESS_TAG"] = "a stage"
    refusal = project.sfg(*call, code=1)
    assert "Only a person" in refusal.stdout + refusal.stderr


def test_faults_in_a_triggers_file_are_named(project):
    issues = {"source": "github.issues", "match": {"lable": "x"}, "config": {"repo": "a/b"}}
    project.write(
        files(
            a=timed("@daily") | {"deliver": "comment"},
            b=timed("@daily") | {"request": {"budget": 2, "cancel": True}},
            c=hook(scheme="md5"),
            d={"kind": "event", "event": {"source": "email.message"}},
            e={"kind": "event", "event": {"source": "gitub.issues"}},
            f={"kind": "event", "event": issues},
        )
    )
    said = project.sfg("validate", code=1).stdout
    for name, words in (
        ("a", "under `request:`"),
        *(("b", "budget_usd"), ("b", "`enabled: false`"), ("c", "'standard'")),
        *(("d", "`host`"), ("e", "warning.*`github`"), ("f", "warning.*`label`")),
    ):
        assert re.search(rf"^{name}\.trigger\.yaml:\d+:\d+: .*{words}", said, re.MULTILINE), said


def test_stageflows_five_triggers_validate_unchanged(project):
    samples = list(need_samples().rglob("*.trigger.yaml"))
    project.write({"p.pipeline.yaml": {"id": "hello", "stages": [KEEP_INPUT]}})
    project.write({"t.task.yaml": {"id": "my-task", "goal": "Look"}})
    for sample in samples:
        shutil.copy(sample, project.path)
    assert (len(samples), project.json("validate", "--strict")["findings"]) == (5, [])
