"""What someone can do who may push to sfg's refs, and has neither the secret nor a listed key."""

import json
import subprocess

import pytest

from sfg.gitstore.objects import TREE, Entry
from sfg.gitstore.repository import Repository
from support.project import chain, need

SECRET, RUN = "a long and random secret, for controllers", "refs/sfg/runs/r"


@pytest.fixture
def person(team, project):
    """Gives a clone that has a listed key and no secret. `project` is the controller's."""
    need("ssh-keygen")
    (key := project.scratch / "home/.ssh/ada").parent.mkdir()
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    project.env["SFG_SIGNING_SECRET"] = SECRET
    project.settings |= {"approvers": "signers", "inbox": "signed"}
    project.write({"signers": f"ada@x {key.with_suffix('.pub').read_text()}"})
    return lambda: team.clone("person")


def forge(origin, files, *parents):
    """An unsealed commit on the run, with those keys of its JSON files changed."""
    objects = Repository(origin.path).objects
    changed = {
        path: json.dumps(origin.stored(path) | keys).encode() for path, keys in files.items()
    }
    tree = objects.write_tree(changed, origin.git("rev-parse", RUN))
    options = [word for parent in parents or [RUN] for word in ("-p", parent)]
    origin.git("update-ref", RUN, origin.git("commit-tree", *options, "-m", "Forged", tree))


def test_a_person_forks_without_the_secret_and_signs_no_forged_task(team, project, person):
    team.request(chain("touch a", "touch b"), task={"goal": "Genuine", "input": {"n": 1}})
    project.sfg("reconcile")
    forge(team.origin, {"pipeline.json": {"task": {"goal": "Forged"}}})
    ada, fork = person(), ("fork", "r", "--from", "s2", "--id", "f", "--input", "m=2")
    assert "`--detach`" in ada.sfg(*fork, code=1).stderr
    ada.sfg(*fork, "--detach")
    project.sfg("sync")
    assert "cannot be built on" in project.sfg("rerun", "r", code=1).stderr
    project.sfg("seal", "r", "--restore")
    project.sfg("reconcile")
    task = project.stored("pipeline.json", "f")["task"]
    assert (task["goal"], sorted(task["input"])) == ("Genuine", ["m", "n"])
    project.sfg("verify", "f", "--require-signed")


def test_a_run_that_poses_as_local_is_not_run_once_it_leaves_the_remote(team, project, person):
    ran = project.signal_file("ran")
    team.request(chain({"ask": "Go?"}, f"touch {ran}"))
    project.sfg("reconcile", code=2)
    changes = {"run.json": {"home": "local", "state": "queued"}}
    changes["gates/s1-1.json"] = {"state": "expired"}
    forge(team.origin, changes | {"stages/s1/stage.json": {"state": "pending", "attempts": []}})
    (ada := person()).sfg("sync")
    forged = ada.git("rev-parse", RUN)
    team.origin.git("update-ref", "-d", RUN)
    assert "it is final" in ada.sfg("reconcile", code=1).stderr
    assert "It is not sealed" in ada.sfg("fork", "r", "--from", "s1", "--dirty", code=1).stderr
    assert (ada.git("rev-parse", RUN), ran.exists()) == (forged, False)


def test_no_tag_stands_in_for_a_branch_and_a_signed_order_finds_a_folded_run(team, project, person):
    project.settings["keep_runs"] = 1
    team.request(chain("touch a"), base="main")
    main = team.origin.git("rev-parse", "main")
    team.origin.git("tag", "main", team.origin.git("commit-tree", "-m", "Mine", "main^{tree}"))
    project.sfg("reconcile")
    assert project.stored("run.json")["base"] == main
    project.sfg("run", "p")
    assert RUN not in team.refs()
    person().sfg("retry", "r", "s1")
    assert "ada@x asked to retry s1" in project.sfg("reconcile").stdout


def test_github_hears_nothing_of_a_forged_run(github, team, project):
    project.env["SFG_SIGNING_SECRET"] = SECRET
    team.request(chain("touch a"))
    project.sfg("reconcile")
    forge(
        team.origin, {"run.json": {"request": {"pipeline": "p", "deliver": "comment", "issue": 1}}}
    )
    assert "r is not delivered" in project.sfg("reconcile").stderr
    assert "has no seal" in project.sfg("pr", "r", code=1).stderr
    assert github.said() == []


def test_a_restore_goes_to_the_newest_seal_whatever_the_forgery_follows(team, project):
    project.env["SFG_SIGNING_SECRET"] = SECRET
    team.request(chain("touch a"))
    project.sfg("reconcile")
    origin, objects = team.origin, Repository(team.origin.path).objects
    genuine = origin.git("rev-parse", RUN)
    tree = objects.write_tree({"file": b""})
    for _ in range(1100):  # Deeper than Python recurses.
        tree = objects.write_tree({"d": Entry(tree, TREE)})
    forge(origin, {}, f"{RUN}~1", RUN, origin.git("commit-tree", "-m", "A letter", tree))
    assert genuine[:12] in project.sfg("seal", "r", "--restore").stdout
    project.sfg("verify", "r", "--require-signed")
