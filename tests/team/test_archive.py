"""Old runs give up their refs, and are still found."""

import json

import pytest

from support.project import chain

pytestmark = pytest.mark.slow
STAGES = chain("echo said $SFG_ATTEMPT; echo $SFG_RUN > file; echo note > $SFG_ARTIFACTS/note")


def requests(*names):
    return {f"runs/{name}.run.yaml": {"pipeline": "p"} for name in names}


def assert_found(clone):
    assert clone.status("a")["state"] == "succeeded"
    assert clone.sfg("log", "a", "s1").stdout == "said 1\n"
    assert clone.sfg("show", "a", "s1", "note").stdout == "note\n"
    assert "+a" in clone.sfg("diff", "a").stdout
    assert [run["id"] for run in clone.json("status", "--all")["runs"]][-1] == "a"
    assert "already" in clone.sfg("run", "p", "--id", "a", code=1).stderr


def test_without_a_remote(project):
    project.settings |= {"keep_runs": 2, "concurrency": {"runs": 1}}
    project.request(STAGES, requests(*"bcd"), name="a")
    project.sfg("reconcile")
    assert list(project.states()) == ["d", "c"]
    assert len(project.git("for-each-ref", "refs/sfg").splitlines()) == 2 * 2 + 3
    assert project.git("log", "--format=%p", "refs/sfg/meta/index").count(" ") == 0
    project.git("branch", "-D", "sfg/a")
    project.git("reflog", "expire", "--expire=now", "--all")
    project.git("gc", "-q", "--prune=now")
    assert_found(project)
    assert project.json("reconcile") == {"runs": []}

    project.sfg("retry", "a", "s1", "--continue")
    assert list(project.states()) == ["d", "a"]
    assert project.sfg("log", "a", "s1", "--attempt", "1").stdout == "said 1\n"
    project.commit({"runs/b.run.yaml": {"pipeline": "p", "budget_usd": 1}})
    assert "raise `generation`" in project.sfg("reconcile").stderr
    project.commit({"runs/b.run.yaml": {"pipeline": "p", "generation": 2}})
    assert [run["id"] for run in project.json("reconcile")["runs"]] == ["b.2"]


def test_a_rejected_request_folds_too_and_a_fix_still_starts_it(project):
    project.settings["keep_runs"] = 1
    project.request(STAGES, {"runs/bad.run.yaml": {"pipeline": "absent"}})
    project.sfg("reconcile", code=1)
    refs = project.refs()
    assert (project.json("reconcile"), project.refs()) == ({"runs": []}, refs)
    assert project.status("bad")["state"] == "rejected"
    project.commit(requests("bad"))
    project.sfg("reconcile")
    assert project.states() == {"bad": "succeeded"}


@pytest.mark.parametrize("prefix", ["refs/sfg/", "refs/heads/sfg-state/"])
def test_on_a_remote(team, project, prefix):
    project.settings |= {"keep_runs": 2, "concurrency": {"runs": 1}, "ref_prefix": prefix}
    team.request(STAGES, name="a")
    project.sfg("reconcile")
    earlier = team.clone("earlier")
    earlier.sfg("sync")
    project.commit(requests(*"bcd"))
    team.push()
    project.sfg("reconcile")
    assert len(team.refs(prefix)) == 2 * 2 + 3

    fresh = team.clone("fresh", "--depth=1")
    for clone in (earlier, fresh):
        assert clone.json("reconcile") == {"runs": []}
        assert list(clone.states()) == ["d", "c"]
        assert "runs/a" not in clone.refs()
    assert fresh.git("for-each-ref", f"{prefix}archive") == ""
    assert_found(fresh)
    fresh.sfg("retry", "a", "s1")
    other = team.clone("other", "--depth=1")
    other.sfg("reconcile")
    project.sfg("sync")
    assert (list(project.states()), project.sfg("log", "a", "s1").stdout) == (
        ["d", "a"],
        "said 2\n",
    )


def test_a_clone_that_fetched_before_the_fold_cannot_start_the_run_again(team, project):
    project.settings |= {"keep_runs": 1, "concurrency": {"runs": 1}}
    tally = project.signal_file("tally")
    team.request(chain(f"echo $SFG_RUN >> {tally}"), name="a")
    project.sfg("sync")
    stale = team.clone("stale")
    # Its first push is held back until the other clone has run both requests and folded one.
    stale.git("config", "remote.origin.receivepack", f"{project.blocking()}; git-receive-pack")
    late = stale.start("reconcile")
    project.await_blocked()
    project.commit(requests("b"))
    team.push()
    project.sfg("reconcile")
    assert team.states() == {"b": "succeeded"}
    project.unblock()
    assert (late.wait(60), tally.read_text()) == (0, "a\nb\n")


def test_the_note_of_unfolded_files_never_hides_a_request(project):
    project.settings["keep_runs"] = 1
    project.request(chain("true"), {f"runs/{name}.run.yaml": "pipeline: p" for name in "ab"})
    for _ in range(2):
        project.sfg("reconcile")
    note = project.path / ".git/sfg/unfolded.json"
    assert len(json.loads(note.read_text())[1]) == 1
    for generation, damage in enumerate((note.read_text(), '["cut', ""), start=2):
        note.write_text(damage)
        project.commit({"runs/a.run.yaml": {"pipeline": "p", "generation": generation}})
        assert f"to start: a.{generation}" in project.sfg("status").stdout
        project.sfg("reconcile")
    every = {run["id"] for run in project.json("status", "--all")["runs"]}
    assert every == {"r", "a", "b", "a.2", "a.3", "a.4"}
