"""The generated workflow and the action, job by job, each in a fresh shallow clone."""

import shutil
import signal
import subprocess

import pytest
import yaml

from support.github import REPOSITORY, TOKEN
from support.model import KEY, call, emit
from support.project import PATH, ROOT, chain, need, need_sandbox
from support.runner import Runner

pytestmark = pytest.mark.slow
HOSTILE = "::error::planted ##[error]planted @everyone ``` <img src=x>"


def lint(folder):
    need("actionlint")
    done = subprocess.run(["actionlint"], cwd=folder, env={"PATH": PATH}, capture_output=True)
    assert done.returncode == 0, done.stdout.decode()


@pytest.fixture
def runner(github, project, team, tmp_path_factory):
    need_sandbox()
    project.settings.clear()
    project.sfg("init", "--github", "--action", "team/sfg@v1", "--host", "builtin")
    # The action installs sfg for real, and its own cache spares the other jobs that.
    return Runner(github, tmp_path_factory.getbasetemp() / "tool-cache")


def test_from_a_merged_request_to_a_second_round_on_its_pull_request(
    model, github, team, project, runner
):
    plan = call("write_stage_artifact", path="plan.md", content=f"The plan. {HOSTILE}")
    model.script("s1", *[plan, call("bash", command="env"), emit(summary=HOSTILE)] * 2)
    checked = {"verify": [{"id": "built", "type": "command", "run": "cat work; env"}]}
    stages = chain(
        {"system_prompt": "Plan."},
        {"ask": "Build it?"},
        {"run": "echo $SFG_RUN >> work", **checked},
    )
    project.write({"p.pipeline.yaml": {"id": "p", "stages": stages}})
    shutil.rmtree(project.path / ".github")
    project.sfg("init", "--github", "--action", "team/sfg@v1")
    lint(project.path)
    project.commit()
    team.push()
    runner.secrets["LOCAL_KEY"] = KEY
    jobs = [runner.run()]
    assert "Nothing to do." in jobs[-1].summary

    request = {"pipeline": "p", "task": {"goal": "Add work"}, "deliver": "pull-request"}
    merged = github.squash_merge({"runs/r.run.yaml": request})
    github.squash_merge({"later": "It lands before the job starts."})
    jobs.append(runner.run())
    [asked] = github.said(merged)
    assert all(words in asked for words in ("Build it?", "The plan.", "`/sfg approve`"))
    assert (jobs[-1].outputs["waiting"], "sfg answer r s2-1" in jobs[-1].summary) == (["r"], True)

    github.comment("stranger", "/sfg approve", merged)
    jobs.append(runner.run())
    assert team.states() == {"r": "waiting"}
    github.comment("maintainer", "/sfg approve", merged)
    jobs.append(runner.run())
    [pull] = github.pulls.values()
    gate = team.origin.stored("gates/s2-1.json")
    assert (gate["decided"]["author"], gate["verified"]) == ("maintainer", True)
    assert "answered by `maintainer`: approve" in github.said(merged)[0]
    assert (pull["title"], pull["head"], pull["base"]["ref"]) == ("Add work", "sfg/r", "main")
    assert jobs[-1].outputs["delivered"] == {"r": pull["html_url"]}
    statuses = github.statuses[team.origin.git("rev-parse", "sfg/r")]
    assert [(s["context"], s["state"]) for s in statuses] == [
        ("sfg", "success"),
        ("sfg/s3/built", "success"),
        ("sfg/verify", "success"),
    ]

    reviewer = team.clone("reviewer", "-b", "sfg/r")
    reviewer.commit({"by-a-person": "Mine."})
    reviewer.git("push", "-q")
    pull["body"] = f"A person's words.\n{pull['body']}"
    github.squash_merge({"runs/again.run.yaml": request | {"branch": "sfg/r"}})
    jobs.append(runner.run())
    assert "Build it?" in github.said(pull["number"])[0]
    project.sfg("answer", "again", "s2-1", "approve", "--write")
    github.squash_merge({})
    jobs.append(runner.run())
    assert (list(github.pulls), jobs[-1].outputs["succeeded"]) == ([pull["number"]], ["again"])
    assert pull["body"].startswith("A person's words.")
    assert (pull["body"].count("### "), "`again` succeeded" in pull["body"]) == (1, True)
    assert team.origin.git("show", "sfg/r:work", "sfg/r:by-a-person") == "r\nagain\nMine."
    last = github.statuses[team.origin.git("rev-parse", "sfg/r")][-1]
    assert (last["context"], last["state"]) == ("sfg/verify", "failure")

    assert [job.commands for job in jobs] == [[]] * len(jobs)
    assert "SFG_STAGE=s1" in model.requests[2].last
    told = "".join(r.text for r in model.requests) + "".join(job.log + job.summary for job in jobs)
    assert TOKEN not in told
    stored = team.origin.every_object()
    assert (b"SFG_STAGE=s3" in stored, TOKEN.encode() in stored, b"[redacted]" in stored) == (
        True,
        False,
        False,
    )
    assert not any(TOKEN in (job.folder / "work/.git/config").read_text() for job in jobs)


def trigger(name, source, match, **config):
    event = {"source": source, "match": match, "config": {"repo": REPOSITORY, **config}}
    fields = {"id": name, "pipeline": "p", "kind": "event", "enabled": True, "event": event}
    return {f"{name}.trigger.yaml": fields | {"request": {"deliver": "pull-request"}}}


def test_a_label_leads_to_a_pull_request_and_a_review_updates_it(github, team, project, runner):
    project.write({"p.pipeline.yaml": {"id": "p", "stages": chain('cat "$SFG_INPUT" >> heard')}})
    project.write(trigger("fix", "github.issues", {"action": "labeled", "label": "sfg"}))
    project.commit(trigger("revise", "github.review", {"state": "changes_requested"}))
    team.push()
    jobs = [runner.run()]

    issue = github.open_issue("stranger", "Login fails, closes #1", HOSTILE)
    github.act("stranger", "labeled", issue, "sfg")
    github.act("maintainer", "labeled", issue, "bug")
    github.act("maintainer", "labeled", issue, "sfg")
    jobs.append(runner.run())
    [pull], [first] = github.pulls.values(), jobs[-1].outputs["succeeded"]
    assert (pull["title"], pull["head"]) == ("Login fails, closes 1", f"sfg/{first}")
    assert pull["body"].startswith(f"Closes #{issue}.")
    assert HOSTILE in team.origin.git("show", f"{pull['head']}:heard")

    remark = {"path": "heard", "line": 1, "body": "Rename this"}
    github.review("stranger", pull["number"], "CHANGES_REQUESTED", "Not a maintainer's")
    github.review("maintainer", pull["number"], "CHANGES_REQUESTED", "Nearly", [remark])
    jobs.append(runner.run())
    [second] = jobs[-1].outputs["succeeded"]
    assert (list(github.pulls), jobs[-1].outputs["delivered"]) == (
        [pull["number"]],
        {second: pull["html_url"]},
    )
    heard = team.origin.git("show", f"{pull['head']}:heard")
    assert all(words in heard for words in (HOSTILE, "Nearly", "Rename this"))
    assert f"`{second}` succeeded" in pull["body"]

    jobs.append(runner.run())
    assert ("Nothing to do." in jobs[-1].summary, len(team.states())) == (True, 2)
    assert ([job.commands for job in jobs], github.faults) == ([[]] * 4, [])


def test_the_required_check_holds_back_only_what_claims_a_run_and_does_not_verify(
    github, team, project, runner
):
    def verify(number, code=0):
        job = runner.run("verify", code=code, event={"pull_request": {"number": number}})
        assert [line.partition(" ")[0] for line in job.commands] == ["::error"] * code
        return job

    def status(ref):
        *_, last = github.statuses[team.origin.git("rev-parse", ref)]
        assert last["context"] == "sfg/verify"
        return f"{last['state']}: {last['description']}"

    runner.secrets["SFG_SIGNING_SECRET"] = "the-first-signing-secret-of-this-test"
    team.request(chain("echo fixed > fix", {"ask": "Fine?"}), deliver="pull-request", issue=1)
    runner.run(backlog="run")
    github.comment("maintainer", "/sfg approve")
    github.squash_merge({"later": "On main."})
    runner.run()
    [own] = github.pulls
    assert status("sfg/r") == "success: The result of r, approved by maintainer"

    person = team.clone("person")
    person.commit({"sfg.yaml": "ref_prefix: refs/mine", "mine": "By hand."})
    person.git("push", "-q", "origin", "HEAD:refs/pull/9/head")
    fork = {"owner": "stranger", "sha": person.git("rev-parse", "HEAD")}
    assert "a person's own" in verify(github.propose("stranger", "Mine", "sfg/r", **fork)).summary
    assert status("refs/pull/9/head").startswith("success")

    # The secret has been changed since, and a person brings the branch up to date.
    runner.secrets = {
        "SFG_SIGNING_SECRET": "the-second-signing-secret-of-this-test",
        "SFG_RETIRED_SECRETS": runner.secrets["SFG_SIGNING_SECRET"],
    }
    person.git("switch", "-q", "sfg/r")
    person.git("merge", "-q", "--no-edit", "origin/main")
    person.git("push", "-q")
    verify(own)
    assert status("sfg/r").startswith("success: The result of r")

    person.commit({"fix": "more\n", "::error::planted": ""})
    person.git("push", "-q")
    assert "It differs in ::error::planted, fix" in verify(own, code=1).summary
    assert status("sfg/r").startswith("failure: Not the result of r")

    # The approved tree, with no trailer, on a commit that it would undo.
    tree = team.origin.stored("run.json")["result"] + "^{tree}"
    undoing = person.git("commit-tree", tree, "-p", "origin/main", "-m", "Tidy")
    person.git("push", "-qf", "origin", f"{undoing}:sfg/r")
    assert "It undoes what main has changed since in later" in verify(own, code=1).summary
    assert github.faults == []


def test_init_gives_the_workflow_what_triggers_need(project):
    nightly = {"id": "n", "pipeline": "p", "kind": "schedule", "enabled": True}
    nightly |= {"schedule": {"cron": "0 2 * * 7"}, "request": {"task": {"goal": "Tidy"}}}
    project.write({"n.trigger.yaml": nightly} | trigger("a", "github.pr", {}, secretRef="OTHER"))
    project.request(chain("true"), trigger("b", "github.issues", {"action": "closed"}))
    project.sfg("init", "--github", "--action", "team/sfg@v1", "--host", "builtin")
    lint(project.path)
    workflow = yaml.safe_load((project.path / ".github/workflows/sfg.yml").read_text())
    wakes, env = workflow[True], workflow["jobs"]["reconcile"]["steps"][-1]["env"]
    assert ("OTHER" in env, "GITHUB_TOKEN" in env) == (True, False)
    assert wakes["issues"]["types"] == ["closed", "labeled", "opened"]
    assert {"opened", "closed", "synchronize"} < {*wakes["pull_request_target"]["types"]}
    assert wakes["schedule"][1:] == [{"cron": "0 2 * * *"}]


def test_a_job_that_is_cancelled_or_out_of_time_hands_its_runs_on(github, team, project, runner):
    project.settings["worktree"] = {"readable": [str(project.scratch / "home/go-ahead")]}
    team.request(chain("touch first", f"touch begun; {project.blocking()}"))

    def cancel(step):
        project.await_blocked()
        step.send_signal(signal.SIGINT)

    job = runner.run(meanwhile=cancel, backlog="run")
    assert (job.outputs["unfinished"], "stopped early" in job.summary) == (["r"], True)
    assert (team.origin.stored("run.json")["lease"], team.attempts("s2")) == (None, ["interrupted"])
    assert runner.run(minutes="0.02").outputs["unfinished"] == ["r"]
    project.unblock()
    assert runner.run().outputs["succeeded"] == ["r"]
    assert team.attempts("s1") == ["succeeded"]


def test_faults_in_the_catalog_are_annotated_in_the_check_and_in_the_job(
    github, team, project, runner
):
    team.request({"stages": chain("true"), "x,y\n::error::planted": 1})
    for job in (runner.run("check", code=1), runner.run(code=1)):
        assert job.commands[0].startswith("::error file=p.pipeline.yaml,line=")
        assert [line.partition(" ")[0] for line in job.commands] == ["::error"] * 2
    assert job.outputs["failed"] == ["r"]
    team.request(chain("true", {"ask": "Go on?"}))
    assert "s2  always asks: Go on?" in runner.run("check").summary


def test_this_repository_uses_the_action_on_itself_and_its_workflows_pass_actionlint():
    lint(ROOT)
    workflow = yaml.safe_load((ROOT / ".github/workflows/sfg.yml").read_text())
    assert [job["steps"][-1]["uses"] for job in workflow["jobs"].values()] == ["./"] * 3


def test_init_adds_to_a_manifest_and_installs_the_hosts_that_are_used(project):
    stages = chain({"system_prompt": "Go.", "hosts": ["claude", "codex"], "secrets": "DEPLOY"})
    project.request(stages, {"sfg.yaml": b"# Mine.\r\nbranch: trunk"})
    assert "YOUR.ORG/sfg@main" in project.sfg("init", "--github").stdout
    assert (
        project.path / "sfg.yaml"
    ).read_bytes() == b"# Mine.\r\nbranch: trunk\r\nremote: origin\r\n"
    lint(project.path)
    workflow = yaml.safe_load((project.path / ".github/workflows/sfg.yml").read_text())
    checkout, install, action = workflow["jobs"]["reconcile"]["steps"]
    assert (checkout["with"]["ref"], action["with"]["extras"]) == ("trunk", "claude")
    assert "@openai/codex" in install["run"]
    assert [*action["env"]] == [
        "ANTHROPIC_API_KEY",
        "CLAUDE_CODE_OAUTH_TOKEN",
        "DEPLOY",
        "OPENAI_API_KEY",
        "SFG_RETIRED_SECRETS",
        "SFG_SIGNING_SECRET",
    ]
    assert project.json("init", "--github")["written"] == []


def test_init_on_a_feature_branch_watches_the_remotes_default(team, project):
    project.commit()
    team.push()
    project.git("switch", "-q", "-c", "add-sfg")
    assert '"main" is the branch' in project.sfg("init", "--github").stdout
