"""Remotes that drop out, refuse or forget, and holders that die or dawdle."""

import contextlib
import random
import re
import signal
import subprocess
from collections import Counter
from dataclasses import replace

import psutil
import pytest

from support.hosts import Host, manifest_for
from support.model import Reply, call, emit
from support.project import chain, is_running, need_sandbox, survivors, until

pytestmark = pytest.mark.slow
NAMES = [f"r{number}" for number in range(40)]
COSTLY = Reply(calls=call("bash", command="true").calls, tokens=(600_000, 0))


def many_requests(team):
    tally = team.first.signal_file("tally")
    stages = chain(*[f'echo "$SFG_RUN $SFG_STAGE" | tee -a {tally} > $SFG_STAGE'] * 2)
    team.first.settings["sandbox"] = "off"
    team.request(stages, {f"runs/{name}.run.yaml": {"pipeline": "p"} for name in NAMES}, name="r0")
    return tally, [team.clone(name) for name in "abcd"]


def test_four_clones_race_and_each_stage_runs_once(team):
    tally, clones = many_requests(team)
    racers = [clone.start("reconcile") for clone in clones]
    assert [racer.wait(200) for racer in racers] == [0] * 4
    assert team.states() == dict.fromkeys(NAMES, "succeeded")
    ran = Counter(tally.read_text().splitlines())
    assert ran == {f"{name} {stage}": 1 for name in NAMES for stage in ("s1", "s2")}
    assert sum(bool(clone.git("branch", "--list", "sfg/*")) for clone in clones) > 1


def test_with_kills_and_a_remote_that_drops_out_each_stage_has_one_result(team, project):
    project.settings["sync"] |= {"lease_seconds": 8}
    # Only a link goes away. Moving the folder itself would tear a push that git is committing.
    team.origin.path.symlink_to(team.origin.path.rename(project.scratch / "behind.git"))
    tally, clones = many_requests(team)
    tally.touch()
    watchers, chance = [clone.start("watch") for clone in clones], random.Random(5)
    for step in range(1, 7):
        until(lambda: tally.read_text().count("\n") >= step * 10, 120)  # noqa: B023
        victim = chance.randrange(4)
        watchers[victim].kill()
        watchers[victim].wait()
        if step % 2 == 0:
            with team.down():
                clones[victim].sfg("reconcile", code=1)
        watchers[victim] = clones[victim].start("watch")
    until(lambda: team.states() == dict.fromkeys(NAMES, "succeeded"), 200)
    for name in NAMES:
        assert [team.attempts(s, name).count("succeeded") for s in ("s1", "s2")] == [1, 1]
        assert team.origin.git("show", f"sfg/{name}:s1") == f"{name} s1"
    assert all(watcher.poll() is None for watcher in watchers)


def test_a_slow_holder_loses_the_swap_stops_and_keeps_its_work(team, project):
    project.settings["sync"] |= {"lease_seconds": 4}
    first = project.signal_file("first")
    team.request(chain(f"if mkdir {first}; then echo slow > by; {project.blocking()}; fi; touch z"))
    slow = project.start("reconcile")
    stage = project.await_blocked()
    claimed = team.origin.stored("run.json")["lease_until"]
    until(lambda: team.origin.stored("run.json")["lease_until"] > claimed)
    other = team.clone("other")
    assert other.json("reconcile") == {"runs": []}
    assert other.status()["state"] == "running"

    slow.send_signal(signal.SIGSTOP)
    other.start("watch")
    team.await_state("succeeded")
    slow.send_signal(signal.SIGCONT)
    assert (slow.wait(60), is_running(stage)) == (0, False)
    assert team.attempts("s1") == ["interrupted", "succeeded"]
    status = project.status()
    (kept,) = status["remote"]["set_aside"]
    assert (status["state"], project.git("show", f"{kept}^2:by")) == ("succeeded", "slow")
    assert team.origin.git("ls-tree", "--name-only", "sfg/r", "by", "z") == "z"


def test_a_holder_that_cannot_renew_stops_its_attempts_even_while_a_push_hangs(team, project):
    project.settings["sync"] |= {"lease_seconds": 4}
    team.request(chain(project.blocking()))
    holder = project.start("reconcile")
    stage = project.await_blocked()
    team.hook("pre-receive", project.blocking("push"))
    until(lambda: not is_running(stage))
    project.unblock("push")
    project.unblock()
    assert (holder.wait(60), team.attempts("s1")) == (0, ["interrupted", "succeeded"])


def test_a_costly_call_is_on_the_remote_before_the_next_is_made(team, project, model):
    def costly(_):
        pushed.append(team.origin.stored("run.json")["totals"]["usage"].get("calls", 0))
        return COSTLY

    pushed, model.otherwise = [], costly
    team.request(chain({"system_prompt": "Go."}), budget_usd=1.5)
    project.sfg("reconcile", code=2)
    assert pushed == [0, 1, 2]


def test_an_agent_spends_no_further_while_the_remote_is_down(team, project, model):
    model.script("s2", COSTLY, emit())
    team.request(chain(project.blocking(), {"system_prompt": "Go."}), budget_usd=1)
    holder = project.start("reconcile")
    project.await_blocked()
    with team.down():
        project.unblock()
        until(lambda: "agents of r wait" in (project.scratch / "sfg-0.out").read_text())
        assert len(model.requests) == 1
    assert (holder.wait(60), team.attempts("s2")) == (0, ["succeeded"])


@pytest.mark.parametrize("name", ["codex", "pi"])
def test_a_client_that_never_asks_is_suspended_while_the_remote_is_down(team, project, model, name):
    host = Host(name)
    project.settings |= manifest_for(project, model, name)
    model.otherwise = Reply(calls=host.shell("sleep 0.5").calls, tokens=(20_000, 0))
    team.request(chain(project.blocking(), host.stage()), budget_usd=0.1)
    holder = project.start("reconcile")
    project.await_blocked()

    def is_suspended():
        with contextlib.suppress(psutil.NoSuchProcess):
            return any(p.status() == psutil.STATUS_STOPPED for p in survivors(project))

    with team.down():
        project.unblock()
        until(lambda: "agents of r wait" in (project.scratch / "sfg-0.out").read_text())
        until(lambda: is_suspended() or len(model.requests) > 5)
        assert len(model.requests) < 5
    assert (holder.wait(60), list(project.gates())) == (2, ["budget-1"])
    assert len(model.requests) >= 5


def test_a_waiting_agent_times_out_and_keeps_its_conversation(team, project, model):
    model.script(
        "s2", replace(COSTLY, calls=call("bash", command="echo $((6 * 7))x").calls), emit()
    )
    agent = {"system_prompt": "Go.", "timeout_ms": 15_000}
    team.request(chain(project.blocking(), agent), budget_usd=1)
    holder = project.start("reconcile")
    project.await_blocked()
    with team.down():
        project.unblock()
        assert (holder.wait(60), len(model.requests)) == (1, 1)
    project.sfg("reconcile", code=None)
    assert project.status()["reason"] == "timeout"
    project.sfg("resume", "r", "s2", "--continue")
    assert "42x" in model.requests[1].text


def test_the_locks_of_a_killed_push_are_cleared_and_the_users_are_not(team, project):
    team.request(chain("touch made"), branch="fix/it")
    project.sfg("reconcile")
    ours = ["remotes/origin/fix/it", "heads/fix/it", "remotes/origin/sfg/folded", "sfg/logs/r"]
    theirs = ["heads/topic", "remotes/origin/topic"]
    project.write({f".git/refs/{ref}.lock": "" for ref in (*ours, *theirs)})
    project.sfg("reconcile")
    refs = project.path / ".git/refs"
    assert sorted(refs.rglob("*.lock")) == [refs / f"{ref}.lock" for ref in theirs]


def test_a_consequential_stage_starts_only_once_the_remote_has_that(team, project):
    deployed = project.signal_file("deployed")
    seen = f"git -C {team.origin.path} show refs/sfg/runs/r:stages/s2/stage.json > {deployed}"
    deploy = {"run": seen, "consequential": True, "sandbox": "off"}
    team.request(chain(project.blocking(), deploy), allow_stages=["s2"])
    holder = project.start("reconcile")
    project.await_blocked()
    with team.down():
        project.unblock()
        assert (holder.wait(60), deployed.exists()) == (1, False)
        status = project.status()
        assert (status["by_id"]["s1"]["state"], status["remote"]["unpushed"]) == (
            "succeeded",
            ["r"],
        )
    project.sfg("reconcile")
    assert '"state": "running"' in deployed.read_text()
    assert team.attempts("s1") == team.attempts("s2") == ["succeeded"]


def test_with_the_remote_down_nothing_remote_starts_and_nothing_is_lost(team, project):
    team.request(chain({"ask": "Go on?"}))
    project.sfg("reconcile", code=2)
    team.request(chain("true"), name="later")
    with team.down():
        for verb in (["reconcile"], ["run", "p"], ["sync"], ["answer", "r", "s1-1", "approve"]):
            assert "origin cannot be reached" in project.sfg(*verb, code=1).stderr
        assert "unpushed: r." in project.sfg("status").stdout
        project.sfg("run", "p", "--dirty", "--id", "mine")
        assert project.states() == {"r": "waiting", "mine": "succeeded"}
    project.sfg("reconcile")
    assert team.states() == {"r": "succeeded", "later": "succeeded"}


def test_a_host_that_refuses_custom_refs_is_told_apart_and_the_setting_mends_it(team, project):
    team.hook("update", 'case "$1" in refs/heads/*) ;; *) echo Branches only; exit 1;; esac')
    team.request(chain("touch f"))
    said = project.sfg("reconcile", code=1).stderr
    assert all(w in said for w in ("origin refused", "Branches only", "ref_prefix: refs/heads/"))
    assert project.states() == {}
    project.settings["ref_prefix"] = "refs/heads/sfg-state/"
    project.commit()
    team.push()
    project.sfg("reconcile", "--backlog", "run")
    assert project.states() == {"r": "succeeded"}


def test_one_run_that_is_refused_damaged_or_newer_holds_up_no_other(team, project):
    team.request(chain({"ask": "Go on?"}), {"runs/newer.run.yaml": {"pipeline": "p"}})
    project.sfg("reconcile", code=2)
    origin = team.origin
    for name, content in (("r", "{"), ("newer", '{"format": 2}')):
        blob = origin.git("hash-object", "-w", "--stdin", input=content)
        tree = origin.git("mktree", input=f"100644 blob {blob}\trun.json\n")
        parent = ["-p", f"refs/sfg/runs/{name}"] * (name == "newer")
        commit = origin.git("commit-tree", tree, *parent, "-m", "Not by this sfg")
        origin.git("update-ref", f"refs/sfg/runs/{name}", commit)
    before = origin.git("rev-parse", "refs/sfg/runs/r", "refs/sfg/runs/newer")
    team.hook("update", 'test "$1" != refs/sfg/runs/big')
    team.request(chain("true"), {"runs/big.run.yaml": {"pipeline": "p"}}, name="good")
    for clone in (project, team.clone("fresh")):
        said = clone.sfg("reconcile", code=1).stderr
        assert all(words in said for words in ("damaged", "Upgrade sfg", "runs/big")), said
        assert clone.states()["good"] == "succeeded"
    assert origin.git("rev-parse", "refs/sfg/runs/r", "refs/sfg/runs/newer") == before


def test_state_that_a_mirror_push_wipes_is_not_replayed_and_is_put_back(team, project):
    project.settings["keep_runs"] = 1
    team.request(chain("echo said"), name="first")
    stale = team.clone("stale")
    stale.sfg("reconcile")
    team.request(chain("echo said"), name="second")
    project.sfg("reconcile")
    project.commit()
    team.push()
    before = team.refs()
    team.clone("careless").git("push", "-q", "--mirror")
    assert team.refs() == []

    fresh = team.clone("fresh")
    assert "first, second may have run already" in fresh.sfg("reconcile", code=1).stderr
    assert "`sfg sync` puts it back" in project.sfg("reconcile", code=1).stderr
    assert "second may have run already" in stale.sfg("sync", code=1).stderr
    assert project.json("sync")["restored"]
    assert fresh.json("reconcile") == {"runs": []}
    assert (team.refs(), fresh.sfg("log", "first", "s1").stdout) == (before, "said\n")


def test_a_mirror_push_of_an_older_state_is_noticed_by_every_clone(team, project):
    team.request(chain({"ask": "Go on?"}))
    careless = team.clone("careless")
    careless.sfg("reconcile", code=2)
    project.sfg("answer", "r", "s1-1", "approve", "--write")
    team.request(chain("true"), name="later")
    project.sfg("reconcile")
    project.commit()
    team.push()
    careless.git("pull", "-q")
    careless.git("push", "-q", "--mirror")

    fresh = team.clone("fresh")
    assert "has lost sfg's state" in fresh.sfg("reconcile", code=1).stderr
    assert "later, r may have run already" in careless.sfg("sync", code=1).stderr
    project.sfg("sync")
    assert fresh.json("reconcile") == {"runs": []}
    assert team.states() == {"r": "succeeded", "later": "succeeded"}


def test_a_real_history_replaces_the_note_that_a_backlog_was_skipped(team, project):
    team.request(chain({"ask": "Go on?"}))
    project.sfg("reconcile", code=2)
    project.commit()
    team.push()
    hasty = team.clone("hasty")
    hasty.git("push", "-q", "--mirror")
    hasty.sfg("reconcile", "--backlog", "skip")
    project.sfg("sync")
    hasty.sfg("answer", "r", "s1-1", "approve", "--continue")
    assert team.states() == {"r": "succeeded"}


def test_what_the_remote_will_never_take_fails_its_run_and_holds_up_nothing(team, project):
    big = 'git rev-list --objects "$3" --not --all 2>&- | grep -q huge'
    named = 'git log -1 --format=%s "$3" 2>&- | grep -q unwanted'
    team.hook("update", f"if {big} || {named}; then echo Too large; exit 1; fi")
    team.request(chain("echo $SFG_RUN > huge", "true"))
    said = project.sfg("run", "p", "--id", "unwanted", "--detach", code=1).stderr
    assert "git update-ref -d refs/sfg/outbox/" in said
    project.sfg("reconcile", code=1)
    run = project.status()
    assert (run["reason"], "Too large" in run["message"]) == ("push_refused", True)
    assert (team.states(), "ref_prefix" in run["message"]) == ({"r": "failed"}, False)
    assert " huge" in project.git("rev-list", "--objects", *run["remote"]["set_aside"])
    team.hook("update", f"! {named}")
    project.sfg("retry", "r")
    team.clone("other").sfg("reconcile")
    assert (team.states(), team.refs("refs/sfg/jobs")) == ({"r": "succeeded"}, [])


def test_a_clone_whose_settings_are_outdated_works_only_on_its_local_runs(team, project):
    team.request(chain("true"))
    behind = team.clone("behind")
    behind.sfg("run", "p", "--dirty", "--id", "mine", "--detach")
    project.settings["ref_prefix"] = "refs/other/"
    team.request(chain("true"), name="later")
    assert "Pull or push" in behind.sfg("reconcile", code=1).stderr
    assert behind.states() == {"mine": "succeeded"}


def test_refs_that_a_power_cut_has_emptied_hold_up_no_other_run(team, project):
    team.request(chain("true"))
    project.sfg("reconcile")
    emptied = (".git/refs/sfg/runs/r", ".git/refs/sfg-remote/origin/meta/index")
    team.request(chain("true"), name="later")
    project.write(dict.fromkeys(emptied, ""))
    assert "runs/r is empty" in project.sfg("reconcile").stderr
    (project.path / emptied[0]).unlink()
    project.sfg("sync")
    assert project.states() == {"r": "succeeded", "later": "succeeded"}


@pytest.mark.parametrize("is_watching", [False, True])
def test_what_a_dead_holder_left_goes_though_another_clone_ends_the_run(team, project, is_watching):
    project.settings |= {"sandbox": "off", "keep_runs": 1}
    project.settings["sync"] |= {"lease_seconds": 4}
    first = project.signal_file("first")
    team.request(chain(f"if mkdir {first}; then {project.blocking()}; fi"), runs_on=["here"])
    holder = project.start("reconcile", "--label", "here")
    stage = project.await_blocked()
    holder.kill()
    holder.wait()
    if is_watching:
        project.start("watch")
        until(lambda: not is_running(stage))
    team.clone("other").start("watch", "--label", "here")
    team.await_state("succeeded")
    team.request(chain("true"), name="later")
    until(lambda: team.refs("refs/sfg/runs/") == ["refs/sfg/runs/later"])
    if not is_watching:
        project.sfg("reconcile")
    until(lambda: not is_running(stage) and not list(project.home.glob("*/r")))


def tear_the_last_push(team, lost, then=""):
    """The remote's git dies when it has moved every ref of a run's end but those that match."""
    team.hook(
        "reference-transaction",
        f"""moved=$(cat)
        [ "$1" = committed ] && echo "$moved" | grep -q refs/heads/sfg/ && mkdir torn || exit 0
        echo "$moved" | grep -E ' {lost}' | while read old _ ref; do git update-ref $ref $old; done
        {then}
        kill -9 $PPID""",
    )


@pytest.mark.parametrize("lost", ["refs/heads/", "refs/(heads|sfg/logs)/"])
def test_a_push_that_the_remote_keeps_only_part_of_is_finished(team, project, lost):
    team.request(chain("echo said | tee f"))
    tear_the_last_push(team, lost)
    assert project.sfg("reconcile").stderr.count("another way") == 0
    assert (team.origin.path / "torn").exists()
    assert team.origin.git("show", "sfg/r:f") == "said"
    assert team.origin.git("rev-parse", "refs/sfg/logs/r") == project.git("rev-parse", "sfg/logs/r")


def test_a_branch_that_a_dying_remote_has_lost_comes_with_a_later_sync_and_only_once(team, project):
    team.request(chain("echo said > f"))
    lock = "refs/heads/sfg/r.lock"
    tear_the_last_push(team, "refs/heads/", then=f"mkdir -p refs/heads/sfg; touch {lock}")
    assert "The branch of r is still to be pushed" in project.sfg("reconcile").stderr
    assert (team.states(), team.refs("refs/heads/sfg/")) == ({"r": "succeeded"}, [])
    (team.origin.path / lock).unlink()
    project.sfg("sync")
    assert team.origin.git("show", "sfg/r:f") == "said"
    team.origin.git("branch", "-D", "sfg/r")
    project.sfg("sync")
    assert team.refs("refs/heads/sfg/") == []


def test_a_nearly_full_remote_fails_no_run_and_gets_it_once_there_is_room(team, project):
    need_sandbox()  # For a mount namespace.
    (small := project.scratch / "small").mkdir()
    team.hook(
        "cramped",
        f"""mount -t tmpfs -o size=512k tmpfs {small}
        GIT_OBJECT_DIRECTORY={small} GIT_ALTERNATE_OBJECT_DIRECTORIES=$1/objects git receive-pack $1
        cp -rn {small}/. $1/objects""",
    )
    team.request(chain("head -c 900000 /dev/urandom > big"))
    cramped = f"unshare --map-root-user --mount {team.origin.path}/hooks/cramped"
    project.git("config", "remote.origin.receivepack", cramped)
    assert "Is its disk full?" in project.sfg("reconcile", code=1).stderr
    assert team.states() == {"r": "running"}
    project.git("config", "--unset", "remote.origin.receivepack")
    project.sfg("reconcile")
    assert (project.status()["reason"], team.attempts("s1")) == (None, ["succeeded"])
    assert team.origin.git("cat-file", "-s", "sfg/r:big") == "900000"


@pytest.mark.parametrize(("left", "is_ours"), [("lock", False), ("new", True)])
def test_what_a_killed_git_left_of_packed_refs_is_named_with_its_fix(team, project, left, is_ours):
    team.request(chain({"ask": "Go on?"}, "touch f"))
    project.sfg("reconcile", code=2)
    project.sfg("answer", "r", "s1-1", "approve")
    project.git("pack-refs", "--all")
    if not is_ours:
        team.clone("other").sfg("reconcile")
    (project.path / f".git/packed-refs.{left}").touch()
    said = project.sfg("reconcile", code=1).stderr
    subprocess.run(["sh", "-c", re.search("run `(rm .*?)`", said)[1]], check=True)
    project.sfg("reconcile")
    assert (project.states(), team.attempts("s2").count("succeeded")) == ({"r": "succeeded"}, 1)
    assert [gate["state"] for gate in project.gates().values()] == ["answered"]
