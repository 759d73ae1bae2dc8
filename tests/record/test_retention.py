"""`sfg gc` and `sfg purge`: the content is really gone, and stays gone."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from sfg.catalog.manifest import Retention
from sfg.controller.engine import erasing
from sfg.controller.engine.remote.sync import syncing
from sfg.gitstore.codec import encode
from sfg.gitstore.evals.records import EvalRun
from sfg.gitstore.records import Origin, RunRecord, Totals, Usage
from sfg.gitstore.repository import Repository
from sfg.gitstore.retention import erased
from sfg.gitstore.sessions.records import Session
from sfg.gitstore.store import Store
from sfg.reconcilers.archive import to_expire
from support.project import chain

# What a run prints, leaves and writes is in no committed file, and names the run.
STAGES = chain(
    "echo $SFG_RUN-printed; echo $SFG_RUN-left > $SFG_ARTIFACTS/note; echo $SFG_RUN-wrote > f; "
    "echo done"
)
EVERYTHING = {"asked", "printed", "left", "wrote"}
NOW = datetime(2030, 1, 31, 12, tzinfo=UTC)


def set_up(project, stages=STAGES, **settings):
    project.settings |= settings
    project.commit({"p.pipeline.yaml": {"id": "p", "stages": stages}})


def start(project, name, *options, code=0):
    project.sfg("run", "p", "--id", name, "--goal", f"{name}-asked", *options, code=code)


def traces(clone, name):
    """What git still has of the run after pruning, among all its objects."""
    clone.git("gc", "-q", "--prune=now")
    content = clone.every_object()
    return {word for word in EVERYTHING if f"{name}-{word}".encode() in content}


def store_of(project):
    return Store(Repository(project.path))


def ended(days, **fields):
    when = NOW - timedelta(days=days)
    fields = {"state": "failed", "origin": Origin(route="file"), "base": "b"} | fields
    fields.setdefault("totals", Totals(attempts=1))
    return RunRecord(id="r", catalog_commit="c", created_at=when, ended_at=when, **fields)


@pytest.mark.parametrize(
    ("run", "loss"),
    [
        (ended(6.9), None),
        (ended(7), "logs"),
        (ended(30), "expired"),
        (ended(7, totals=Totals()), None),
        (ended(99, state="waiting"), None),
        (ended(99, state="rejected"), None),
        (ended(99, state="rejected", origin=Origin(route="inbox")), "expired"),
        (ended(99, request={"deliver": "pull-request"}), None),
        (ended(99, totals=Totals(by_day={"2030-01-31": Usage(calls=1)})), None),
    ],
)
def test_what_a_policy_takes(run, loss):
    assert to_expire(run, Retention(logs_days=7, runs_days=30), NOW) == loss
    assert to_expire(run, Retention(), NOW) is None


def test_purging_without_a_remote(project):
    set_up(project, keep_runs=1)
    project.git("config", "core.logAllRefUpdates", "always")
    for name in "abc":
        start(project, name)
    assert list(project.states()) == ["c"]
    (scratch := next(project.home.glob("*/")) / "a" / "0123456789ab" / "1").mkdir(parents=True)
    (scratch / "kept").touch()

    assert "Nothing is purged" in project.on_a_terminal("purge", "a", typed=["no"])
    assert traces(project, "a") == EVERYTHING
    said = project.on_a_terminal("purge", "a", typed=["yes"])
    assert "git branch -D sfg/a" in said
    assert "rotate" in said
    assert traces(project, "a") == {"wrote"}
    again = project.json("purge", "a", "--branch")
    assert (again["already"], again["deleted_branches"]) == (True, ["sfg/a"])
    assert traces(project, "a") == set()

    project.git("merge", "-q", "sfg/c")
    assert project.json("purge", "c", "--branch")["remains"]["refs"] == ["refs/heads/main"]
    assert (traces(project, "b"), traces(project, "c")) == (EVERYTHING, {"wrote"})
    assert project.sfg("log", "b", "s1").stdout == "b-printed\ndone\n"
    project.assert_tidy()

    status = project.status("a")
    assert (status["state"], status["reason"], status["stages"]) == ("succeeded", "purged", [])
    assert len(project.json("status", "--all")["runs"]) == 3
    assert project.json("stats")["total"]["passed"] == 3
    assert project.json("diff", "a", "b")["stages"] == []
    for verb in ("log", "retry"):
        assert "was purged" in project.sfg(verb, "a", code=1).stderr
    assert "already" in project.sfg("run", "p", "--id", "a", code=1).stderr


@pytest.mark.parametrize("name", ["folded", "live"])
def test_a_run_that_is_retried_just_after_it_was_chosen_is_spared(project, name):
    set_up(project, chain({"ask": "Go?"}), keep_runs=1)
    for each in ("folded", "live"):
        start(project, each, code=2)
        project.sfg("answer", each, "s1-1", "reject", "--continue", code=1)
    store, asked = store_of(project), []

    def choose():
        asked.append({name: "expired"} if store.record(name).ended else {})
        if len(asked) == 2:  # The last time before it acts.
            project.sfg("retry", name, "--continue", code=2)
        return asked[-1]

    with syncing(store, print) as sync:
        assert erasing.erase(store, sync, choose) == {}
    assert project.status(name)["state"] == "waiting"


def test_an_unfinished_run_is_refused_and_its_files_stay_settled(project):
    status = project.run(chain({"ask": "Go?"}), code=2)
    assert "sfg cancel r" in project.sfg("purge", "r", code=1).stderr
    assert project.json("gc", "--runs-days", "0")["expired"] == []
    gate = status["gates"][0]
    decision = {"run": "r", "gate": gate["id"], "subject": gate["subject"], "answer": "approve"}
    broken = {"runs/bad.run.yaml": {"pipeline": "absent"}}
    project.commit({"runs/go.decision.yaml": decision, **broken})
    project.sfg("reconcile", code=1)
    assert project.json("purge", "r")["remains"]["request_file"] == "runs/r.run.yaml"
    project.sfg("purge", "bad")
    refs, done = project.refs(), project.sfg("reconcile", "--json")
    assert (json.loads(done.stdout), done.stderr, project.refs()) == ({"runs": []}, "", refs)


def test_a_purged_run_still_counts_towards_the_day(project):
    set_up(project)
    start(project, "a")
    today, record = datetime.now(UTC), project.stored("run.json", "a")
    spent = {"calls": 1, "priced_usd": 2.5}
    record["totals"] |= {"usage": spent, "by_day": {str(today.date()): spent}}
    objects, tip = store_of(project).objects, project.git("rev-parse", "refs/sfg/runs/a")
    tree = objects.write_tree({"run.json": json.dumps(record).encode()}, tip)
    project.git("update-ref", "refs/sfg/runs/a", objects.write_commit(tree, [tip], "Pay", today))
    assert project.json("gc", "--runs-days=0")["spared"] == ["a"]
    for _ in range(2):
        project.sfg("purge", "a")
    assert erased.spent_today(store_of(project), today).priced_usd == 2.5
    assert store_of(project).record("a").totals.usage.cost_usd == 2.5


@pytest.mark.slow
@pytest.mark.parametrize("prefix", ["refs/sfg/", "refs/heads/sfg-state/"])
def test_no_clone_brings_a_purged_run_back(team, project, prefix):
    set_up(project, keep_runs=1, ref_prefix=prefix)
    team.push()
    start(project, "a")
    early = team.clone("early")
    early.sfg("sync")
    early.git("update-ref", "refs/sfg-unpushed/runs/a-1234567", f"{prefix}runs/a")
    with team.down():
        early.sfg("retry", "a", "s1", code=1)
    start(project, "b")
    start(project, "c")
    late = team.clone("late")
    late.sfg("sync", "--archive")
    project.git("push", "-q", "origin", f"{prefix}runs/c:{prefix}jobs/c/left")

    refs = project.refs()
    with team.down():
        assert "Nothing is purged" in project.sfg("purge", "a", code=1).stderr
    assert project.refs() == refs
    for name in "ac":
        project.sfg("purge", name, "--branch")
    assert "a has been purged" in early.sfg("reconcile").stderr
    assert late.json("sync", "--publish")["restored"] is False
    for clone in (early, late):
        clone.git("fetch", "-q", "--prune")
    for clone in (project, team.origin, early, late):
        assert traces(clone, "a") | traces(clone, "c") == set(), clone.path
    assert traces(team.origin, "b") == EVERYTHING
    assert early.sfg("log", "b", "s1").stdout == "b-printed\ndone\n"


@pytest.mark.slow
def test_a_remote_that_is_restored_from_a_stale_clone_is_cleared_again(team, project):
    set_up(project, keep_runs=1)
    team.push()
    start(project, "a")
    start(project, "b")
    stale = team.clone("stale")
    stale.sfg("sync", "--archive")
    for name in "ab":
        project.sfg("purge", name, "--branch")
    project.git("push", "-q", "origin", "--delete", *team.refs())
    assert stale.json("sync")["restored"]
    assert traces(team.origin, "a") == EVERYTHING

    assert project.json("sync")["restored"]
    assert not stale.json("sync")["restored"]
    stale.git("fetch", "-q", "--prune")
    for clone in (team.origin, project, stale):
        assert traces(clone, "a") | traces(clone, "b") == set(), clone.path


@pytest.mark.slow
def test_logs_expire_and_then_runs(team, project):
    project.settings["keep_runs"] = 1
    team.request(STAGES, name="a")
    unaware = team.clone("unaware")
    project.sfg("reconcile")
    start(project, "b")
    stale = team.clone("stale")
    stale.sfg("sync", "--archive")

    refs = project.refs()
    assert "retention: {" in project.sfg("gc").stdout
    assert project.json("gc", "--logs-days", "0", "--dry-run")["logs"] == ["a", "b"]
    assert project.refs() == refs
    assert project.json("gc", "--logs-days", "0")["logs"] == ["a", "b"]
    assert stale.json("gc", "--logs-days", "0")["logs"] == []
    for clone in (project, team.origin, stale):
        assert "printed" not in traces(clone, "a") | traces(clone, "b")
    assert "expired" in stale.sfg("log", "a", "s1", code=1).stderr
    assert stale.sfg("show", "a", "s1", "note").stdout == "a-left\n"
    stale.sfg("retry", "a", "s1", "--continue")
    project.sfg("sync")
    assert project.sfg("log", "a", "s1").stdout == "a-printed\ndone\n"

    assert project.json("gc", "--runs-days", "0")["expired"] == ["a", "b"]
    assert traces(team.origin, "a") | traces(team.origin, "b") == {"wrote"}
    assert team.refs() == ["refs/sfg/meta/index"]
    assert unaware.json("reconcile") == {"runs": []}
    assert unaware.status("a")["reason"] == "expired"


@pytest.mark.slow
def test_local_and_published_runs_and_private_logs(team, project):
    set_up(project, keep_runs=1, sync={"logs": False})
    team.push()
    other = team.clone("other")
    start(other, "twin", "--dirty")
    for name in ("twin", "shown", "hidden"):
        start(project, name, *["--dirty"] * (name != "twin"))
    project.sfg("sync", "--publish", "shown")
    with team.down():
        assert project.json("purge", "hidden", "--branch")["remote"] is None
    assert "hidden" not in team.origin.git("ls-tree", "-r", "refs/sfg/meta/index")
    assert other.json("purge", "shown")["remote"] == "origin"
    project.sfg("purge", "twin", "--branch")
    project.sfg("sync", "--publish")
    project.git("branch", "-D", "sfg/shown")
    for clone in (project, team.origin):
        assert [traces(clone, name) for name in ("twin", "shown", "hidden")] == [set()] * 3
    other.sfg("sync")
    assert other.sfg("log", "twin", "s1").stdout == "twin-printed\ndone\n"
    assert "another run" in other.sfg("sync", "--publish", "twin", code=1).stderr


@pytest.mark.slow
def test_under_a_secret_only_a_sealed_mark_destroys_a_copy(team, project):
    project.env["SFG_SIGNING_SECRET"] = "a secret that only the controllers have"
    set_up(project)
    team.push()
    start(project, "a")
    team.clone("outsider").sfg("purge", "a", "--branch")
    assert "without the signing secret's seal" in project.sfg("sync").stderr
    assert (traces(project, "a"), traces(team.origin, "a")) == (EVERYTHING, set())
    project.sfg("purge", "a", "--branch")
    project.git("fetch", "-q", "--prune")
    assert traces(project, "a") == set()


def test_a_forged_run_is_purged_unfinished(project):
    project.run(chain({"ask": "Go?"}), code=2)
    project.env["SFG_SIGNING_SECRET"] = "a secret that did not seal that run"
    project.sfg("purge", "r")
    assert store_of(project).record("r").state == "cancelled"


@pytest.mark.slow
def test_a_purge_names_the_forks_and_leaves_them_whole(project):
    set_up(project, chain(STAGES[0]["run"], "true"))
    start(project, "a")
    project.sfg("fork", "a", "--from", "s2", "--id", "b")
    project.sfg("fork", "b", "--from", "s2", "--id", "c")
    assert project.json("purge", "a", "--branch")["remains"]["runs"] == ["b", "c"]
    project.git("gc", "-q", "--prune=now")
    assert project.sfg("log", "b", "s1").stdout == "a-printed\ndone\n"


def test_idle_conversations_and_all_but_the_last_eval_run_expire(project):
    project.commit({"sfg.yaml": {"retention": {"sessions_days": 5, "evals_days": 5}}})
    objects, now = store_of(project).objects, datetime.now(UTC)
    old = now - timedelta(days=6)

    def keep(ref, file, record):
        tree = objects.write_tree({file: encode(record)})
        project.git("update-ref", f"refs/sfg/{ref}", objects.write_commit(tree, [], "Keep", now))

    pinned = {"agent": "x", "revision": 1, "revision_commit": None, "catalog_commit": "c"}
    sessions = [("idle", old, "open"), ("asks", old, "waiting"), ("new", now, "open")]
    for name, at, state in sessions:
        times = {"created_at": old, "updated_at": at}
        session = Session(id=f"x-{name}", source="cli", state=state, **pinned, **times)
        keep(f"sessions/x/x-{name}", "session.json", session)
    tested = {"eval": "e", "author": "me", "target": "agent:x", "commit": "c", "cases": 1}
    limits = {"repeats": 1, "pass_threshold": 1, "max_cost_usd": 1}
    for name in ("e.9", "e.10"):
        run = EvalRun(id=name, state="failed", created_at=old, **tested, **limits)
        keep(f"evals/{name}", "run.json", run)

    for options in (["--dry-run"], []):
        done = project.json("gc", *options)
        assert (done["sessions"], done["evals"]) == (["x-idle"], ["e.9"])
    assert len(project.git("for-each-ref", "refs/sfg").splitlines()) == 3
