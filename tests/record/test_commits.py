"""`sfg verify --commit` and `sfg blame`, over the ways in which a result reaches a branch."""

import os
import shutil

import pytest

from sfg.gitstore.provenance.blame import Blame
from sfg.gitstore.provenance.results import Results
from sfg.gitstore.provenance.verdict import Verifier
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing.seal import Keys
from sfg.gitstore.store import Store
from support.model import call, emit
from support.project import Project, chain, diamond, writes

SECRET = "a-signing-secret-for-these-tests"
FILE = "src/my café: 1.txt"
OLD = "".join(f"old {n}\n" for n in range(1, 9))
ASK = {"ask": "Fine?"}
STAGES = chain(
    f"printf 'first\\ndraft\\n' >> '{FILE}'",
    {
        "run": f"sed s/draft/second/ '{FILE}' > new; mv new '{FILE}'",
        "verify": [{"id": "there", "type": "command", "run": "test -d src"}],
    },
    ASK,
)
SETTINGS = {"branch": "main", "sandbox": "off"}


def approve(project, gate, run="r", code=0):
    project.sfg("answer", run, gate, "approve", "--continue", code=code)


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    made = Project.create(tmp_path_factory.mktemp("finished").resolve())
    made.settings |= SETTINGS
    made.request(STAGES, {FILE: OLD})
    made.sfg("reconcile", code=2)
    approve(made, "s3-1")
    return made


@pytest.fixture
def done(finished, project):
    """The approved run `r`, and a main that has moved on in the same file."""
    shutil.copytree(finished.path, project.path, symlinks=True, dirs_exist_ok=True)
    project.commit({FILE: f"top\n{OLD}"})
    return project


@pytest.fixture
def fresh(project):
    project.settings |= SETTINGS
    return project


def results(project):
    return Results(Store(Repository(project.path)))


def verify(project, revision="HEAD", secret=None, **options):
    commit = project.git("rev-parse", revision)
    return Verifier(results(project), Keys(secret), **options).verify(commit)


def blame(project, path=FILE):
    lines = (project.path / path).read_text().splitlines()
    found = Blame(results(project), Keys()).of(path, 1, len(lines))
    return {lines[n - 1]: by for first, last, by in found for n in range(first, last + 1)}


def squash(project, *message, branch="sfg/r"):
    project.git("merge", "-q", "--squash", branch)
    project.git("commit", "-qa", *(message or ["--no-edit"]))


def rebase(project, *options):
    project.git("switch", "-qc", "copy", "sfg/r")
    project.git("rebase", "-q", *options, "main")
    project.git("switch", "-q", "main")
    project.git("merge", "-q", "--ff-only", "copy")


def update_and_land(project, *options):
    project.git("switch", "-q", "sfg/r")
    project.git("merge", "-q", "--no-edit", "main")
    project.git("switch", "-q", "main")
    project.git("merge", "-q", "--no-edit", *options, "sfg/r")


LANDINGS = {
    "merge": (lambda p: p.git("merge", "-q", "--no-edit", "sfg/r"), "commit"),
    "updated": (lambda p: update_and_land(p, "--no-ff"), "commit"),
    "updated, fast-forward": (update_and_land, "commit"),
    "rebase": (rebase, "trailer"),
    "squash": (squash, "trailer"),
    "bare squash": (lambda p: squash(p, "-m", "Add things"), "patch"),
}


@pytest.mark.parametrize("way", LANDINGS)
def test_a_result_is_known_however_it_landed_and_after_the_branch_moved_on(done, way):
    land, via = LANDINGS[way]
    land(done)
    landed = done.git("rev-parse", "HEAD")
    done.git("mv", FILE, "moved")
    done.commit()
    done.git("commit-graph", "write", "--reachable")

    for revision, match in ((landed, "merge"), ("sfg/r", "merge" if "upd" in way else "result")):
        verdict = verify(done, revision)
        assert (verdict.ok, verdict.run, verdict.match) == (True, "r", match)
    [decision] = verdict.decisions
    assert (decision.by, decision.changed_since) == ("Test User <user@example.com>", [])
    assert not verify(done).ok

    done.write({"moved": "unsaved\n" + (done.path / "moved").read_text()})
    by = blame(done, "moved")
    told = [(by[line].run, by[line].stage, by[line].via) for line in ("first", "second")]
    assert told == [("r", "s1", via), ("r", "s2", via)]
    assert [word.gate for word in by["first"].approvers] == ["s3-1"]
    unknown = [by[line].unknown for line in ("unsaved", "top", "old 8")]
    assert unknown == ["uncommitted", "no_run", "no_run"]


def test_a_rebase_that_lost_its_trailers_is_blamed_by_its_patches(done):
    rebase(done, "--exec", "git commit -q --amend -m Reworded")
    by = blame(done)
    assert [(by[n].stage, by[n].via) for n in ("first", "second")] == [
        ("s1", "patch"),
        ("s2", "patch"),
    ]


def test_a_pull_requests_merge_verifies_unless_something_was_added(done):
    def merge(*files):
        done.git("switch", "-q", "--detach", "main")
        done.git("merge", "-q", "--no-commit", "sfg/r")
        return done.commit(*files)

    clean, evil = merge(), merge({"extra": "Slipped in."})
    done.git("switch", "-q", "sfg/r")
    late = done.commit({"late": "After the approval."})
    done.git("switch", "-q", "main")
    done.commit({"other": "Main moves on."})
    assert verify(done, clean).ok
    assert [verify(done, commit).differs for commit in (evil, late)] == [["extra"], ["late"]]

    done.git("merge", "-q", "--no-edit", evil)
    assert [verify(done, commit).ok for commit in (evil, "HEAD")] == [False, False]
    said = done.sfg("verify", "--commit", late, code=1).stdout
    assert "The nearest is r (pipeline p). It differs in late." in said


def test_a_merge_with_another_branch_does_not_verify_even_once_it_has_landed(done):
    done.git("switch", "-qc", "other")
    done.commit({"smuggled": "Never reviewed."})
    done.git("merge", "-q", "--no-edit", "sfg/r")
    done.git("switch", "-q", "main")
    assert verify(done, "other").differs == ["smuggled"]
    done.git("merge", "-q", "--no-ff", "--no-edit", "other")
    assert verify(done, "other").differs == verify(done).differs == ["smuggled"]


def test_a_trailer_is_only_a_claim(done):
    done.git("merge", "-q", "--squash", "sfg/r")
    done.write({FILE: f"top\n{OLD}first\nedited\n"})
    done.git("commit", "-qa", "--no-edit")
    assert verify(done).differs == [FILE]
    for line, run in (("forged", "r"), ("elsewhere", "gone")):
        done.write({FILE: (done.path / FILE).read_text() + f"{line}\n"})
        done.git("commit", "-qam", f"Fix\n\nSfg-Run: {run}\nSfg-Stage: s1\nSfg-Attempt: 1")
    assert "gone cannot be read here" in verify(done).problems[0]
    by = blame(done)
    assert by["first"].stage == "s1"
    told = [(by[line].run, by[line].unknown) for line in ("edited", "forged", "elsewhere")]
    assert told == [(None, "edited"), (None, "edited"), (None, "unconfirmed")]

    shallow = done.clone("--depth=1")
    assert {by.unknown for by in blame(shallow).values()} == {"shallow"}
    assert "git fetch --unshallow" in verify(shallow).notes[0]


def test_blame_takes_a_path_as_it_is_typed(done):
    squash(done)
    name, folder = FILE.removeprefix("src/"), done.path / "src"
    said = done.sfg("blame", name, cwd=folder).stdout
    assert "Line 11: run r, stage s2, attempt 1 (a command)\n  Approved at s3-1 by Test" in said
    parts = done.json("blame", f"{FILE}:9-99")["lines"]
    assert [(p["first"], p["last"], p["stage"]) for p in parts] == [
        (9, 9, None),
        (10, 10, "s1"),
        (11, 11, "s2"),
    ]
    done.write({"new": "Untracked."})
    for typed, why in ((f"{FILE}:12", "has 11 lines"), ("src", "folder"), ("new:1", "never been")):
        assert why in done.sfg("blame", typed, code=1).stderr


def test_a_base_brings_nothing_that_is_not_on_the_branch_or_verified(done):
    def run(name, *options):
        done.sfg("run", "q", "--id", name, *options)

    def request(name, **fields):
        done.commit({f"runs/{name}.run.yaml": {"pipeline": "q", **fields}})
        done.sfg("reconcile")

    done.commit({"q.pipeline.yaml": {"id": "q", "stages": chain("touch $SFG_RUN")}})
    request("again", branch="sfg/r")
    verdict = verify(done, "sfg/r")
    assert (verdict.ok, verdict.run, verdict.builds_on[0].run) == (True, "again", "r")
    assert verdict.notes[:2] == [
        "It has no checks.",
        "Nobody approved it: no gate asked a person about its code.",
    ]
    done.git("switch", "-q", "--detach")
    squash(done, "-m", "Both rounds")
    assert verify(done).run == "again"

    done.git("switch", "-q", "sfg/r")
    pushed = done.commit({"by-a-person": "Mine."})
    done.git("switch", "-q", "main")
    request("third", branch="sfg/r")
    assert f"It builds on {pushed[:7]}" in verify(done, "sfg/r").problems[0]
    done.git("merge", "-q", "--no-edit", "sfg/r")
    assert [verify(done, commit).ok for commit in ("sfg/r", "HEAD")] == [False, False]

    done.write({"unsaved": "Not committed."})
    run("dirty", "--dirty")
    (done.path / "unsaved").unlink()
    done.git("merge", "-q", "--ff-only", "sfg/dirty")
    assert "--dirty" in verify(done).problems[0]


def test_a_base_that_lands_by_itself_is_no_longer_in_the_way(fresh):
    fresh.commit()
    fresh.git("switch", "-qc", "theirs")
    fresh.commit({"theirs": "A person's."})
    fresh.git("switch", "-q", "main")
    fresh.request(diamond("touch left", "touch right"), base="theirs")
    fresh.sfg("reconcile")
    assert "neither on the watched branch nor a run's" in verify(fresh, "sfg/r").problems[0]
    squash(fresh, branch="theirs")
    assert verify(fresh, "sfg/r").ok


def test_an_update_is_honest_about_the_approval_and_takes_in_nobodys_commit(done):
    done.sfg("update", "r", "--continue")
    verdict = verify(done, "sfg/r")
    assert (verdict.ok, verdict.decisions[0].changed_since) == (True, [FILE])
    assert "Nobody approved the result as it is" in verdict.notes[0]

    done.git("switch", "-q", "sfg/r")
    pushed = done.commit({"by-a-person": "Mine."})
    done.git("switch", "-q", "main")
    done.sfg("update", "r", "--continue")
    assert f"It builds on {pushed[:7]}" in verify(done, "sfg/r").problems[0]


def test_a_run_that_went_on_without_a_yes_does_not_verify(fresh):
    loop = {"type": "loop", "to": "s1", "max_replays": 1, "on_max_replays": "wait_for_human"}
    fresh.request(
        chain("echo more >> work", ASK | {"route": [loop | {"replay_session": "resume"}]})
    )
    fresh.sfg("reconcile", code=2)
    assert "r is waiting" in verify(fresh, fresh.stored("gates/s2-1.json")["subject"]).problems[0]
    for gate, answer, code in (
        ("s2-1", "reject", 2),
        ("s2-2", "reject", 2),
        ("s2-3", "continue", 0),
    ):
        fresh.sfg("answer", "r", gate, answer, "--continue", code=code)
    assert verify(fresh, "sfg/r").problems == ["s2 was not approved."]


def test_a_run_whose_judge_was_overruled_does_not_verify(fresh):
    loop = {"type": "loop", "to": "s1", "max_replays": 1, "on_max_replays": "wait_for_human"}
    judge = {
        "run": writes({"feedback_loop": {"action": "send_back", "target": "s1"}}),
        "route": [loop | {"replay_session": "resume"}],
    }
    fresh.request(chain("echo more >> work", judge))
    fresh.sfg("reconcile", code=2)
    fresh.sfg("answer", "r", "s2-1", "continue", "--continue")
    verdict = verify(fresh, "sfg/r")
    assert verdict.problems == ["s2 last sent the work back."]
    assert [(check.stage, check.state) for check in verdict.checks] == [("s2", "failed")]


def test_a_patch_names_a_run_only_if_no_other_can_have_been_its_original(fresh):
    stages = chain("echo same > work")
    fresh.request(stages)
    fresh.sfg("reconcile")
    base = fresh.git("rev-parse", "HEAD")
    squash(fresh, "-m", "No trailers")
    fresh.request(stages, name="later", base=base)
    fresh.sfg("reconcile")
    assert blame(fresh, "work")["same"].run == "r"

    fresh.git("switch", "-q", "--detach", base)
    squash(fresh, "-m", "Either's")
    by = blame(fresh, "work")["same"]
    assert (by.run, by.unknown, "later, r" in by.message) == (None, "ambiguous", True)


def test_under_a_secret_only_a_sealed_record_counts_and_a_folded_one_does(fresh):
    fresh.settings["keep_runs"] = 1
    fresh.env["SFG_SIGNING_SECRET"] = SECRET
    fresh.request(chain("echo work > work", writes({"summary": "Tested"})))
    fresh.sfg("reconcile")
    del fresh.env["SFG_SIGNING_SECRET"]
    fresh.request(chain("touch other"), name="plain")
    fresh.sfg("reconcile")
    assert "refs/sfg/runs/r\n" not in fresh.refs() + "\n"
    squash(fresh, "-m", "No trailers")
    verdict = verify(fresh, secret=SECRET, require_signed=True)
    assert (verdict.ok, verdict.sealed, [c.stage for c in verdict.checks]) == (True, True, ["s2"])
    assert blame(fresh, "work")["work"].run == "r"
    assert not verify(fresh, secret=f"not-{SECRET}").ok
    assert verify(fresh, "sfg/plain").ok
    assert "not sealed" in verify(fresh, "sfg/plain", secret=SECRET).problems[0]
    assert not verify(fresh, "sfg/plain", require_signed=True).ok


def test_a_fork_answers_for_what_it_shares_and_a_purged_run_for_nothing(done):
    done.sfg("fork", "r", "--from", "s2", "--id", "f", code=2)
    approve(done, "s3-1", "f")
    done.git("merge", "-q", "--no-edit", "sfg/f")
    assert (verify(done).ok, verify(done).run) == (True, "f")
    by = blame(done)
    assert (by["first"].run, by["first"].source.run, by["second"].source) == ("f", "r", None)
    assert [word.run for word in by["first"].approvers] == ["f"]

    done.sfg("purge", "r", "--yes")
    assert (verify(done).ok, blame(done)["first"].run) == (True, "f")
    done.sfg("purge", "f", "--yes")
    assert "purged" in verify(done).problems[0]
    second = blame(done)["second"]
    assert (second.unknown, "purged" in second.message) == ("unconfirmed", True)


def test_a_shared_approval_is_not_the_forks_and_a_grant_in_advance_is_none(fresh):
    last = {"run": "echo $SFG_RUN > built", "consequential": True}
    fresh.request(chain("touch plan", ASK, last), allow_stages=["s3"])
    fresh.sfg("reconcile", code=2)
    approve(fresh, "s2-1")
    fresh.sfg("fork", "r", "--from", "s3", "--id", "f", "--allow-stage", "s3")
    said = fresh.sfg("verify", "--commit", "sfg/f").stdout
    assert "on earlier code, by Test User <user@example.com> in r (not verified)" in said
    assert "in advance, by Test User" in said
    assert "Changed since: built." in said
    assert "What was approved in r is no approval of this fork." in said


def test_a_settled_conflict_is_the_runs_work(fresh):
    fresh.request(diamond("echo left > both", "echo right > both"))
    fresh.sfg("reconcile", code=2)
    fresh.git("switch", "-q", "--detach", fresh.stored("gates/join-1.json")["subject"])
    settled = fresh.commit({"both": "left\nright\n"})
    fresh.git("switch", "-q", "main")
    fresh.sfg("answer", "r", "join-1", settled, "--continue")
    verdict = verify(fresh, "sfg/r")
    assert (verdict.ok, verdict.decisions[0].kind) == (True, "conflict")


@pytest.mark.slow
def test_cached_work_is_blamed_on_the_model_that_did_it_in_a_clone_that_must_fetch(
    model, team, project
):
    model.script("s1", call("write", path="work", content="Done\n"), emit())
    project.settings |= SETTINGS | {"keep_runs": 1}
    for name in ("r", "cached", "last"):
        team.request(chain({"system_prompt": "Go.", "cache": True}), name=name)
        project.sfg("reconcile")
    squash(project, branch="origin/sfg/cached")
    team.push()
    clone = team.clone("clone", "--single-branch")
    assert "`sfg sync --archive` fetches" in clone.sfg("blame", "sfg.yaml").stdout
    said = clone.sfg("blame", "work:1").stdout
    assert "run cached, stage s1, attempt 1 (builtin, local/scripted)" in said
    assert "Taken from the cache of run r, stage s1, attempt 1." in said
    other = team.clone("other", "--single-branch")
    assert other.json("verify", "--commit", "HEAD")["run"] == "cached"


@pytest.mark.parametrize(
    ("encoding", "real"), [("ISO-8859-1", "latin-1"), ("US-ASCII", "utf-8"), ("latin-9", "utf-8")]
)
def test_a_commit_is_blamed_on_its_author_whatever_encoding_it_names(done, encoding, real):
    done.write({FILE: "mine\n"})
    author = os.fsdecode("--author=José <jose@example.com>".encode(real))
    done.git("-c", f"i18n.commitEncoding={encoding}", "commit", "-qam", "Voilà", author)
    assert blame(done)["mine"].message.startswith("By José,")
