"""The stage cache, through the real program."""

import pytest

from support.model import emit
from support.project import chain

BUILD = 'cat src > out; mkdir dist; date +%N > dist/app; echo note > "$SFG_ARTIFACTS/note"'
LISTED = {"cache": {"inputs": ["src"]}}


def sources(project, run):
    """For each stage, the run that its last attempt was taken from."""
    stages = (
        project.stored(f"stages/{stage}/stage.json", run)
        for stage in project.git("ls-tree", "--name-only", f"refs/sfg/runs/{run}:stages").split()
    )
    return [stage["attempts"][-1].get("source", {}).get("run") for stage in stages]


def start(project, name, files=None, *options, code=0):
    if files:
        project.commit(files)
    done = project.sfg("run", "p", "--id", name, *options, code=code)
    return done.stdout + done.stderr


def define(project, stages, files=None):
    pipeline = {"id": "p", "stages": stages}
    project.commit({"p.pipeline.yaml": pipeline, "src": "one\n", **(files or {})})


def test_a_cached_pipeline_in_a_second_clone_runs_none(team, project):
    ran = project.signal_file("ran")
    checked = {"verify": [{"id": "c", "type": "command", "run": f"echo check >> {ran}"}]}
    stages = chain(
        {"run": f"echo s1 >> {ran}; {BUILD}", "keep": ["dist"], **checked},
        f"echo s2 >> {ran}; cp dist/app shipped",
        cache=True,
    )
    team.request(stages, {"src": "one\n", ".gitignore": "dist\n"}, name="first")
    project.sfg("reconcile")

    clone = team.clone("second")
    clone.commit({"runs/again.run.yaml": {"pipeline": "p"}})
    clone.git("push", "-q")
    assert "again: s1 is cached from first" in clone.sfg("reconcile").stdout
    assert ran.read_text().split() == ["s1", "check", "s2"]
    assert sources(team.origin, "again") == ["first", "first"]
    assert not list((clone.scratch / "sfg-home-second").glob("*/*"))

    git = team.origin.git
    assert git("diff", "--name-only", "sfg/first", "sfg/again") == "runs/again.run.yaml"
    assert git("rev-parse", "sfg/again~2") == git("rev-parse", "main")
    assert "Sfg-Run: again\nSfg-Stage: s2" in git("log", "-1", "--format=%B", "sfg/again")
    assert git("rev-parse", "refs/sfg/runs/again:stages/s1/1") == git(
        "rev-parse", "refs/sfg/runs/first:stages/s1/1"
    )

    # What one clone has done by itself is nothing to the team.
    clone.write({"src": "two\n"})
    start(clone, "mine", None, "--dirty")
    clone.commit()
    clone.git("push", "-q")
    assert "That run is local, and this one is not" in start(clone, "ours")


def test_a_retry_runs_and_its_result_is_handed_on_under_this_runs_numbers(project):
    read = 'cat dist/app "$SFG_RUN_DIR"/stages/s1/attempts/*/artifacts/note'
    stages = chain({"run": BUILD, "keep": ["dist"], "cache": True}, read + " > seen")
    define(project, stages, {".gitignore": "dist\n"})
    start(project, "a")
    project.sfg("retry", "a", "s1", "--continue")
    start(project, "b")

    assert (sources(project, "a"), sources(project, "b")) == ([None, None], ["a", None])
    envelope = project.stored("stages/s1/1/envelope.json", "b")
    assert envelope["artifacts"] == ["stages/s1/attempts/1/artifacts/note"]
    built = project.git("show", "refs/sfg/runs/a:stages/s1/2/kept/dist/app")
    assert project.git("show", "sfg/b:seen").split() == [built, "note"]
    project.assert_tidy()


def test_listed_inputs_are_merged_and_guarded(project):
    lines = "".join(f"{n}\n" for n in range(20))
    odd = "ln -s log docs/link; touch docs/$(printf 'caf\\351')"
    stage = {"run": f"cat src >> docs/log; {odd}", "writes": ["docs"], **LISTED}
    define(project, chain(stage), {"docs/log": lines, "src": "a-long-word\n"})
    start(project, "a")

    start(project, "merged", {"docs/log": f"top\n{lines}"})
    assert sources(project, "merged") == ["a"]
    assert project.changes("sfg/merged") == ['A "docs/caf\\351"', "A docs/link", "M docs/log"]
    assert project.git("show", "sfg/merged:docs/log") == f"top\n{lines}a-long-word"

    project.env["GH_TOKEN"] = "a-long-word"
    assert "A secret is in its changes" in start(project, "secret", code=1)
    del project.env["GH_TOKEN"]

    project.git("mv", "docs/log", "moved")
    assert "moved. This stage may" in start(project, "moved", {"docs/other": "x"})
    project.git("rm", "-q", "moved")
    assert "conflict with this code" in start(project, "clash", {"docs/log": f"{lines}end\n"})
    assert sources(project, "clash") == [None]


def test_code_off_the_watched_branch_leaves_no_entry_for_it(project):
    define(project, chain({"run": "sh ./tool > out", **LISTED}), {"tool": "echo good"})
    project.git("switch", "-qc", "side")
    project.commit({"tool": "echo side"})
    project.git("switch", "-q", "main")
    project.commit({"runs/side.run.yaml": {"pipeline": "p", "base": "side"}})
    project.sfg("reconcile")

    project.write({"tool": "echo dirty"})
    assert "began from another branch" in start(project, "dirty", None, "--dirty")
    assert "is cached from dirty" in start(project, "dirty-again", None, "--dirty")
    project.git("restore", "tool")
    assert "catalog is not on the watched branch" in start(project, "clean")
    assert project.git("show", "sfg/clean:out") == "good"


def test_under_a_secret_only_sealed_entries_are_used(project):
    define(project, chain("date +%N > out", cache=True))
    start(project, "plain")
    project.env["SFG_SIGNING_SECRET"] = "a secret of this test, and long enough"
    assert "It is not sealed" in start(project, "sealed")
    assert "is cached from sealed" in start(project, "hit")

    ref = "refs/sfg/runs/sealed"
    added = project.git("commit-tree", "-p", ref, "-m", "By hand", f"{ref}^{{tree}}")
    project.git("update-ref", ref, added)
    assert "See `sfg verify sealed`" in start(project, "after")
    assert sources(project, "after") == [None]


@pytest.mark.slow
def test_an_agents_hit_needs_no_key_and_costs_nothing(project, model):
    model.script("s1", emit({"answer": 42}))
    define(project, chain({"system_prompt": "Think.", "cache": True}))
    start(project, "a", None, "--goal", "Answer")
    del project.env["LOCAL_KEY"]
    start(project, "b", None, "--goal", "Answer")

    status = project.status("b")
    assert (status["cost_usd"], len(model.requests)) == (0, 1)
    assert status["by_id"]["s1"]["envelope"]["payload"] == {"answer": 42}
    assert "of a in its task" in start(project, "c", None, "--goal", "Other", code=1)
