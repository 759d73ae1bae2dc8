"""When a request starts, and when it does not."""

import pytest

from support.project import chain, until


@pytest.fixture
def counted(project):
    """A pipeline that notes each run of it, and a function that gives those runs."""
    file = project.signal_file("started")
    file.touch()
    project.write({"p.pipeline.yaml": {"id": "p", "stages": chain(f"echo $SFG_RUN >> {file}")}})
    return lambda: sorted(file.read_text().split())


def test_a_request_starts_once_whatever_becomes_of_its_file(project, counted):
    project.commit({"runs/r.run.yaml": "pipeline: p\ntask: {goal: Go}\n"})
    project.sfg("reconcile")
    state = project.git("for-each-ref", "refs/sfg")

    reformatted = "# Why\ntask:\n  goal: 'Go'\npipeline: p\ngeneration: 1\nx-note: hi\n"
    project.commit({"runs/r.run.yaml": reformatted})
    project.sfg("reconcile")
    (project.path / "runs/r.run.yaml").unlink()
    project.commit({"runs/done/r.run.yml": reformatted})
    project.sfg("reconcile")
    assert project.status()["drift"] is None
    (project.path / "runs/done/r.run.yml").unlink()
    project.commit()
    project.sfg("reconcile")

    assert counted() == ["r"]
    assert project.git("for-each-ref", "refs/sfg") == state


def test_an_edit_is_drift_until_the_generation_is_raised(project, counted):
    project.commit({"runs/r.run.yaml": "pipeline: p"})
    project.sfg("reconcile")
    project.commit({"runs/r.run.yaml": "pipeline: p\ntask: {goal: More}"})
    assert "raise `generation`" in project.sfg("reconcile").stderr
    assert "drift: runs/r.run.yaml has changed" in project.sfg("status").stdout
    assert "generation" in project.status()["drift"]

    project.commit({"runs/r.run.yaml": "pipeline: p\ntask: {goal: More}\ngeneration: 2"})
    project.sfg("reconcile")
    assert counted() == ["r", "r.2"]
    assert [(run["id"], run["drift"]) for run in project.json("status")["runs"]] == [
        ("r.2", None),
        ("r", None),
    ]


def test_a_rejected_request_holds_up_no_other_and_starts_once_fixed(project, counted):
    project.commit(
        {
            "runs/good.run.yaml": "pipeline: p",
            "runs/typo.run.yaml": "pipeline: p\ngeneration: 2\nbsae: main",
            "runs/broken.run.yaml": "pipeline: q",
            "q.pipeline.yaml": "id: q\nstages: [",
        }
    )
    project.sfg("reconcile", code=1)
    assert project.states() == {"good": "succeeded", "typo.2": "rejected", "broken": "rejected"}
    assert project.status("typo.2")["reason"] == "invalid_request"
    assert "runs/typo.run.yaml:3:1: Unknown key `bsae`" in project.sfg("status", "typo.2").stdout
    assert project.status("broken")["reason"] == "invalid_catalog"

    project.commit({"unrelated": "x"})
    before = project.refs()
    project.sfg("reconcile", code=0)
    assert project.refs() == before

    project.commit(
        {
            "runs/typo.run.yaml": "pipeline: p\ngeneration: 2\nbase: main",
            "q.pipeline.yaml": {"id": "q", "stages": chain("true")},
        }
    )
    project.sfg("reconcile")
    assert set(project.states().values()) == {"succeeded"}


def test_any_file_name_gives_an_id(project, counted):
    names = ("Fix Login (v1.2)", "Übung", "修复", "-x", "$(touch pwned)", "a\nb")
    project.commit({f"runs/{name}.run.yaml": "pipeline: p" for name in names})
    project.sfg("reconcile")
    assert len(counted()) == len(names)
    assert {"fix-login-v1-2", "ubung", "x", "touch-pwned", "a-b"} < set(counted())


def test_two_requests_with_one_id_are_both_named(project, counted):
    project.commit({"runs/Fix it.run.yaml": "pipeline: p", "runs/b/fix-it.run.yaml": "pipeline: p"})
    said = project.sfg("reconcile", code=1).stdout
    assert "runs/Fix it.run.yaml and runs/b/fix-it.run.yaml" in said
    assert project.status("fix-it")["reason"] == "duplicate_id"
    assert counted() == []

    project.git("rm", "-q", "runs/Fix it.run.yaml")
    project.commit()
    project.sfg("reconcile")
    assert counted() == ["fix-it"]


def test_requests_that_will_not_start_are_pointed_out(project, counted):
    project.commit(
        {"vendor/x.run.yaml": "pipeline: p", "runs/y.yaml": "pipeline: p", ".gitignore": "hid*"}
    )
    project.write({"runs/new.run.yaml": "pipeline: p", "runs/hidden.run.yaml": "pipeline: p"})
    assert "runs/new.run.yaml has changes that are not committed" in project.sfg("reconcile").stderr
    said = project.sfg("status").stdout
    assert counted() == []
    assert "no effect: vendor/x.run.yaml" in said
    assert "runs/y.yaml is not a request" in said
    assert "runs/new.run.yaml has changes that are not committed" in said
    assert "runs/hidden.run.yaml is ignored" in said


def test_the_manifest_can_move_the_requests_the_branch_and_the_refs(project, counted):
    manifest = {"catalog": {"runs": "ops"}, "branch": "main", "ref_prefix": "refs/heads/state"}
    project.commit(
        {"sfg.yaml": manifest, "ops/a.run.yaml": "pipeline: p", "runs/b.run.yaml": "pipeline: p"}
    )
    project.git("checkout", "-qb", "topic")
    project.commit({"ops/c.run.yaml": "pipeline: p"})
    project.sfg("reconcile")
    assert project.states() == {"a": "succeeded"}
    assert "refs/heads/state/runs/a" in project.refs()
    assert "refs/sfg" not in project.refs()


def test_a_request_cancelled_in_advance_never_runs(project, counted):
    project.commit({"runs/r.run.yaml": "pipeline: p\ncancel: true"})
    project.sfg("reconcile")
    project.commit({"runs/r.run.yaml": "pipeline: p"})
    project.sfg("reconcile")
    assert (project.status()["state"], project.status()["drift"], counted()) == (
        "cancelled",
        None,
        [],
    )


@pytest.mark.parametrize(
    ("files", "fields", "reason", "named"),
    [
        ({}, {"task": {"checkout": "../other"}}, "unsupported", "`checkout: ../other`"),
        ({}, {"task": {"repository": "a/b", "ref": "x"}}, "unsupported", "`repository: a/b`"),
        ({}, {"base": "--nowhere"}, "unknown_base", "--nowhere"),
        ({"sfg.yaml": "modle: a/b"}, {}, "invalid_catalog", "sfg.yaml:1:1"),
    ],
)
def test_a_run_that_cannot_be_honoured_is_refused_by_name(project, files, fields, reason, named):
    run = project.run(chain("true"), files, code=1, **fields)
    assert (run["state"], run["reason"]) == ("rejected", reason)
    assert named in run["message"]


def test_an_unknown_provider_is_refused_before_any_stage(project):
    run = project.run(chain("true", {"system_prompt": "Go", "model": "antropic/x"}), code=1)
    assert run["reason"] == "unknown_provider"
    assert "Did you mean `anthropic`?" in run["message"]


@pytest.fixture
def backlog(project, counted):
    project.commit({"runs/old.run.yaml": "pipeline: p"})
    project.commit({"runs/new.run.yaml": "pipeline: p"})


@pytest.mark.usefixtures("backlog")
@pytest.mark.parametrize(("choice", "old"), [("run", "succeeded"), ("skip", "skipped")])
def test_lost_state_does_not_replay_history(project, counted, choice, old):
    refused = project.sfg("reconcile", code=1).stderr
    assert "old may have run already" in refused
    assert "`--backlog run` or `--backlog skip`" in refused
    assert "refs/sfg" not in project.refs()

    project.sfg("reconcile", "--backlog", choice)
    project.sfg("reconcile")
    assert project.states() == {"old": old, "new": "succeeded"}


@pytest.mark.usefixtures("backlog")
def test_no_other_verb_opens_the_way_to_a_replay(project, counted):
    project.sfg("init")
    project.sfg("run", "p", "--id", "mine")
    project.sfg("reconcile", code=1)
    project.sfg("watch", code=1)
    assert counted() == ["mine"]


@pytest.mark.usefixtures("backlog")
def test_a_shallow_clone_does_not_take_old_requests_for_new(project, counted):
    clone = project.clone("--depth=1")
    assert "and old may have run" in clone.sfg("reconcile", code=1).stderr
    assert clone.git("rev-list", "--count", "HEAD") == "1"

    clone.git("remote", "remove", "origin")
    assert "new, old may have run" in clone.sfg("reconcile", code=1).stderr
    assert counted() == []


def test_a_run_from_another_branch_does_not_open_the_way_either(project, counted):
    project.commit()
    project.git("branch", "side")
    project.commit({"runs/old.run.yaml": "pipeline: p"})
    project.commit()
    project.git("checkout", "-q", "side")
    project.sfg("run", "p", "--id", "mine")
    project.git("checkout", "-q", "main")
    project.sfg("reconcile", code=1)
    assert counted() == ["mine"]


def test_a_typo_in_the_manifest_does_not_hide_the_store(project):
    project.run(chain("true"), {"sfg.yaml": "ref_prefix: refs/ci/"})
    project.commit({"sfg.yaml": "ref_prefix: refs/ci/\n  oops: ["})
    project.sfg("reconcile")
    assert project.states() == {"r": "succeeded"}


def test_a_cancel_reaches_every_generation_even_from_a_file_with_a_fault(project):
    project.run(chain({"ask": "Go?"}), code=2)
    project.run(chain({"ask": "Go?"}), code=2, generation=2)
    project.commit({"runs/r.run.yaml": "pipeline: p\ngeneration: 2\ncancel: true\nreason: wrong"})
    project.sfg("reconcile")
    assert project.states() == {"r": "cancelled", "r.2": "cancelled"}


def test_a_request_that_is_still_in_the_inbox_holds_its_id_and_can_be_cancelled(project, counted):
    project.commit()
    project.sfg("run", "p", "--id", "r", "--detach")
    assert "already" in project.sfg("run", "p", "--id", "r", "--detach", code=1).stderr
    project.sfg("cancel", "r")
    project.sfg("reconcile")
    assert (project.states(), counted()) == ({"r": "cancelled"}, [])


def test_watch_starts_a_request_once_the_machine_has_what_it_requires(project):
    project.env["PATH"] += f":{project.scratch}"
    project.request(
        {"requires": [{"tool": "widget", "version": "^2.1"}], "stages": chain("widget")}
    )
    assert "`widget`, which is not on PATH" in project.sfg("reconcile", code=1).stdout
    (widget := project.scratch / "widget").write_text("#!/bin/sh\necho widget 1.9.0")
    widget.chmod(0o755)
    project.start("watch")
    until(lambda: "this one is 1.9.0" in project.stored("run.json")["message"])
    widget.write_text("#!/bin/sh\necho widget 2.4")
    project.await_state("succeeded")


def test_after_init_requests_may_pile_up(project, counted):
    project.sfg("init")
    project.commit({"runs/old.run.yaml": "pipeline: p"})
    project.commit({"runs/new.run.yaml": "pipeline: p"})
    assert "for `sfg reconcile` to start: new, old" in project.sfg("status").stdout
    assert "committed and has not started" in project.sfg("status", "new", code=1).stderr
    project.sfg("reconcile")
    assert counted() == ["new", "old"]


def test_a_run_keeps_the_catalog_that_it_started_with(project):
    project.request(chain(project.blocking(), "echo first > out"))
    controller = project.start("reconcile")
    project.await_blocked()
    project.commit({"p.pipeline.yaml": {"id": "p", "stages": chain("true", "echo second > out")}})
    project.unblock()
    assert controller.wait() == 0
    assert project.git("show", "sfg/r:out") == "first"


def test_a_detached_request_goes_through_the_inbox(project, counted):
    project.commit()
    assert "will act on it" in project.sfg("run", "p", "--id", "r", "--detach").stdout
    letter = project.git("for-each-ref", "--format=%(objectname)", "refs/sfg/inbox")
    assert "In the inbox" in project.sfg("status").stdout

    project.start("watch")
    until(counted)
    project.await_state("succeeded")
    assert "refs/sfg/inbox" not in project.refs()
    assert letter in project.git("rev-list", "refs/sfg/runs/r")
    assert project.status()["origin"]["author"] == "Test User <user@example.com>"
