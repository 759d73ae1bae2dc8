"""`sfg fork` and `fork:`, with real repositories."""

import subprocess

import pytest

from support.model import emit
from support.project import chain, need, need_sandbox
from support.tools import Tools

FROM_S2 = {"run": "r", "from": "s2"}


def test_a_fork_at_the_ninth_of_ten_stages_runs_two_and_outlasts_its_original(project):
    ran = project.signal_file("ran")
    note = f"echo $SFG_STAGE | tee -a {ran} trail"
    first = {
        "run": f'{note}; echo A > "$SFG_ARTIFACTS/a"; mkdir out; echo K > out/k',
        "keep": "out",
    }
    last = f'{note}; cat "$SFG_RUN_DIR/stages/s1/attempts/1/artifacts/a" out/k "$SFG_INPUT" > seen'
    task = {"goal": "Count", "input": {"a": "kept", "b": "old"}}
    project.run(chain(first, *[note] * 8, last), {".gitignore": "out"}, task=task)
    ran.write_text("")
    project.commit({"p.pipeline.yaml": "broken: ["})
    original = ("rev-parse", "refs/sfg/runs/r", "refs/sfg/logs/r", "sfg/r")
    before = project.git(*original)

    fork = project.json("fork", "r", "--from", "s9", "--id", "f", "--input", "b=new")
    assert (fork["state"], fork["stages_ended"]) == ("succeeded", 10)
    assert ran.read_text().split() == ["s9", "s10"]
    assert project.git(*original) == before
    assert project.git("show", "sfg/f:trail") == project.git("show", "sfg/r:trail")
    seen = project.git("show", "sfg/f:seen")
    assert seen.startswith("A\nK\n")
    assert all(word in seen for word in ("Count", '"kept"', '"new"'))

    for ref in ("refs/sfg/runs/r", "refs/sfg/logs/r", "refs/heads/sfg/r"):
        project.git("update-ref", "-d", ref)
    project.git("gc", "-q", "--prune=now")
    assert "s3" in project.sfg("log", "f", "s3").stdout
    project.sfg("fork", "f", "--from", "s10", "--id", "g")
    assert project.git("show", "sfg/g:seen").startswith("A\nK\n")
    project.assert_tidy()


def test_committed_forks_start_once_they_can_and_say_why_not(project):
    project.run(chain({"ask": "Go?"}, "echo b > b"), code=2)
    project.git("branch", "mine", project.commit({"later": ""}))
    asked = {
        "f": {"fork": FROM_S2},
        "lost": {"fork": FROM_S2 | {"run": "rr"}},
        "typo": {"fork": FROM_S2 | {"from": "s22"}},
        "based": {"fork": FROM_S2, "base": "main"},
        "onto": {"fork": FROM_S2, "branch": "mine"},
        "early": {"fork": FROM_S2, "until": "s1"},
    }
    project.commit({f"runs/{name}.run.yaml": fields for name, fields in asked.items()})
    project.sfg("validate")
    project.sfg("reconcile", code=1)
    assert "s1 is still waiting in r" in project.stored("run.json", "f")["message"]
    project.sfg("answer", "r", "s1-1", "approve", "--continue")
    project.sfg("reconcile", code=1)
    runs = {run["id"]: run for run in project.json("status")["runs"]}
    assert (runs["f"]["state"], runs["f"]["drift"]) == ("succeeded", None)
    assert project.git("ls-tree", "--name-only", "sfg/f", "b", "later") == "b"
    for name, words in {
        "lost": "There is no run `rr`",
        "typo": "Did you mean `s2`?",
        "based": "Remove `base`",
        "onto": "mine has commits",
        "early": "s1 is shared",
    }.items():
        assert (runs[name]["reason"], words in runs[name]["message"]) == ("cannot_fork", True)


def test_an_updated_run_is_forked_as_it_stood_before(project):
    project.run(chain("true", "echo x >> x"))
    project.commit({"later": ""})
    project.sfg("update", "r", "--continue")
    said = project.sfg("fork", "r", "--from", "s2", "--id", "f").stderr
    assert "before its update" in said
    assert project.git("rev-parse", "sfg/f^{tree}") != project.git("rev-parse", "sfg/r^{tree}")
    assert project.git("show", "sfg/f:x") == "x"


def test_only_a_run_whose_seals_hold_is_forked_under_a_secret(project):
    project.run(chain("true", "true"))
    project.env["SFG_SIGNING_SECRET"] = "a-signing-secret-for-this-test-alone"
    assert "not sealed" in project.sfg("fork", "r", "--from", "s2", code=1).stderr
    project.sfg("seal", "r")
    project.sfg("fork", "r", "--from", "s2", "--id", "f")
    project.sfg("verify", "f")


def test_a_shared_signature_stays_one_for_the_original(project):
    need("ssh-keygen")
    key = project.scratch / "ada"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    project.settings["approvers"] = "signers"
    signers = {"signers": f"ada@example.com {key.with_suffix('.pub').read_text()}"}
    project.run(chain({"ask": "Go?"}, "touch b"), signers, code=2)
    project.sfg("answer", "r", "s1-1", "approve", "--key", key, "--continue")
    project.sfg("fork", "r", "--from", "s2", "--id", "f")
    (said,) = project.json("verify", "f")["decisions"]
    assert (said["proof"], said["given_in"], said["problem"]) == ("signature", "r", None)
    assert "signed, in r: no approval of this run" in project.sfg("verify", "f").stdout
    assert "by ada@example.com in r (inbox" in project.sfg("status", "f").stdout


def test_another_clone_forks_a_folded_run_and_nothing_local_leaves(team, project):
    project.settings |= {"keep_runs": 1, "sync": {"logs": False}}
    team.request(chain("echo $((6 * 7))said; echo Done; touch a", "touch b"))
    project.sfg("reconcile")
    project.sfg("run", "p")
    assert "refs/sfg/runs/r" not in team.refs()
    other = team.clone("other", "--depth", "1")
    assert other.json("fork", "r", "--from", "s2", "--id", "f")["home"] == "remote"
    assert team.origin.git("ls-tree", "--name-only", "sfg/f", "a", "b").split() == ["a", "b"]

    project.write({"private": "UNCOMMITTED"})
    project.sfg("run", "p", "--dirty", "--id", "mine")
    (project.path / "private").unlink()
    assert project.json("fork", "mine", "--from", "s2", "--today")["home"] == "local"
    project.settings["sync"] = {"logs": True}
    asked = {"pipeline": "p", "fork": FROM_S2}
    leak = asked | {"fork": FROM_S2 | {"run": "mine"}}
    project.commit({"runs/leak.run.yaml": leak, "runs/g.run.yaml": asked})
    team.push()
    project.sfg("reconcile", code=1)
    assert (project.status("leak")["reason"], project.status("g")["state"]) == (
        "cannot_fork",
        "succeeded",
    )
    assert b"42said" in project.every_object()
    pushed = team.origin.every_object()
    assert (b"UNCOMMITTED" in pushed, b"42said" in pushed) == (False, False)


def test_a_remote_forks_catalog_is_on_the_watched_branch(team, project):
    team.request(chain("true", "true"))
    project.sfg("reconcile")
    project.git("commit", "-q", "--amend", "-m", "Rewritten")
    project.git("push", "-qf")
    assert "--today" in project.sfg("fork", "r", "--from", "s2", code=1).stderr
    project.sfg("fork", "r", "--from", "s2", "--today", "--detach", "--id", "f")
    team.clone("other").sfg("reconcile")
    assert team.origin.stored("stages/s1/stage.json", "f")["attempts"][0]["source"]["run"] == "r"
    assert team.states()["f"] == "succeeded"


def test_a_pull_request_forks_code_stays_confined(project):
    need_sandbox()
    project.request(chain("touch a", "touch b"), base="refs/pull/1/head")
    theirs = project.git("commit-tree", "-p", "HEAD", "-m", "Theirs", "HEAD^{tree}")
    project.git("update-ref", "refs/pull/1/head", theirs)
    project.sfg("reconcile")
    project.git("update-ref", "-d", "refs/pull/1/head")
    fork = project.json("fork", "r", "--from", "s2", "--today")
    assert (fork["branch"], fork["stages"][1]["sandboxed"]) == (None, True)
    project.request(chain("touch a", {"run": "touch b", "secrets": "A"}))
    assert project.json("fork", "r", "--from", "s2", "--today", code=1)["reason"] == "fork_code"


def test_an_agent_forks_only_what_is_merged_and_grants_nothing(project):
    project.run(chain("true", "true"))
    project.env["GH_TOKEN"] = "a-secret-token"
    agent, at = Tools(project, "desk-a1"), {"runId": "r", "stageId": "s2"}
    assert "forbidden" in agent.refusal("fork_run", allow_stages=["s2"], **at)
    agent("fork_run", id="f", task={"goal": "Use a-secret-token"}, **at)
    project.sfg("reconcile")
    assert project.stored("stages/s1/stage.json", "f")["attempts"][0]["source"]["run"] == "r"
    assert b"a-secret-token" not in project.every_object()
    project.write({"draft": ""})
    project.sfg("run", "p", "--dirty", "--id", "mine")
    assert "nobody has merged" in agent.refusal("fork_run", runId="mine", stageId="s2")


@pytest.mark.slow
def test_one_prompt_is_tuned_from_the_working_tree(project, model):
    stages = chain(*({"system_prompt": "Work.", "role": role} for role in "ab"), "true")
    model.script("s1", emit(summary="Planned"))
    model.script("s2", emit(), emit())
    project.run(stages, {"roles/a.md": "Plan.", "roles/b.md": "Old brief.", "tool.sh": ""})
    project.write({"roles/b.md": "New brief.", "tool.sh": "edited"})
    tuning = ("fork", "r", "--from", "s2", "--dirty", "--until", "s2")
    said = project.sfg(*tuning, "--model", "local/other", "--id", "f", code=2).stderr
    assert "without edits to tool.sh" in said
    asked = model.requests[-1]
    assert (len(model.requests), asked.body["model"]) == (3, "other")
    assert all(words in asked.text for words in ("New brief.", "Planned"))
    assert project.status("f")["cost_usd"] == project.status()["by_id"]["s2"]["cost_usd"]
    project.write({"roles/a.md": "Plan better."})
    assert "s1 has changed since r, in roles/a.md" in project.sfg(*tuning, code=1).stderr
