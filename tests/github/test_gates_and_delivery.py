"""Comments that answer gates, and results that reach GitHub once, whatever goes wrong."""

import signal
import threading
import time
from contextlib import closing

import pytest

from sfg.controller.github import markdown
from sfg.controller.github.client import Client, GitHubError
from sfg.controller.github.site import Site
from sfg.gitstore.addresses import host_and_path
from support.github import BOT, REPOSITORY, TOKEN
from support.hosts import DONE, Host, manifest_for
from support.model import emit
from support.project import chain, diamond, need_sandbox, until

pytestmark = pytest.mark.slow
PULL = {"deliver": "pull-request", "issue": 1}


def test_only_a_persons_own_unedited_comment_after_the_gate_decides(github, team, project):
    github.page_size = 2
    github.comment("stranger", "<!-- sfg gate r s1-1 000000000000 open -->")
    github.comment("maintainer", "/sfg approve")
    team.request(chain({"ask": "First?"}, {"ask": "Second?"}), issue=1)
    project.sfg("reconcile", code=2)
    github.comment("maintainer", "/sfg approve")["updated_at"] = github.now()
    github.comment("maintainer", "/sfg approve", performed_via_github_app={"id": 1})
    for login, body in (("helper[bot]", "/sfg approve"), ("unknown", "/sfg approve")):
        github.comment(login, body)
    github.comment("maintainer", "> /sfg approve")
    github.comment("maintainer", "/sfg answer perhaps")
    for _ in range(2):
        project.sfg("reconcile", code=2)
    assert [gate["state"] for gate in project.gates().values()] == ["open"]
    asked, edited, unclear = github.said()
    assert ("edited comment" in edited, "must be approve or reject" in unclear) == (True, True)

    mailed = f"On Monday, github-actions <bot@example.com> wrote:\r\n\r\n> {asked * 20}"
    github.comment("maintainer", f"/SFG Approve.\r\n\r\n{mailed}")
    github.comment("maintainer", "/sfg approve")
    project.sfg("reconcile", code=2)
    assert [gate["state"] for gate in project.gates().values()] == ["answered", "open"]
    project.settings["github"] |= {"approvers": "Stranger"}
    project.commit()
    team.push()
    github.comment("stranger", f"/sfg reject Not with {TOKEN}")
    project.sfg("reconcile", code=1)
    assert project.status()["message"] == "s2: Rejected by stranger: Not with [redacted]"


def test_with_two_gates_open_a_comment_must_name_one(github, team, project):
    stages = diamond("true", "true")
    for stage in stages[1:3]:
        stage["ask"] = stage.pop("run")
    team.request(stages, issue=1)
    project.sfg("reconcile", code=2)
    github.comment("maintainer", "/sfg approve")
    github.comment("maintainer", "/sfg r/lef-1 approve")
    github.comment("maintainer", "/sfg r/left-1 approve")
    project.sfg("reconcile", code=2)
    github.comment("maintainer", "/sfg approve r/left-1")
    github.comment("maintainer", "/sfg approve left-1")
    project.sfg("reconcile", code=2)
    reasons = ["Several gates were open", "called r/lef-1", "called r/left-1", "called left-1"]
    for why, reply in zip(reasons, github.said()[2:], strict=True):
        assert (why in reply, "/sfg r/right-1 approve" in reply) == (True, True)
    assert [gate["state"] for gate in project.gates().values()] == ["answered", "open"]
    github.comment("maintainer", "/sfg approve")
    project.sfg("reconcile")


@pytest.mark.parametrize(
    ("deliver", "write"), [("pull-request", "POST pulls"), ("comment", "POST issues")]
)
def test_a_delivery_whose_answer_is_lost_is_not_made_twice(github, team, project, deliver, write):
    team.request(chain("echo Done it; touch f"), deliver=deliver, issue=1)
    tokenless = team.clone("tokenless")
    assert "no token" in tokenless.sfg("reconcile").stderr
    shown = tokenless.sfg("pr", "r", "--dry-run", *["--comment"] * (deliver == "comment")).stdout
    assert ("Done it" in shown, github.log) == (True, [])

    github.interruptions.append((write, True, (502, {}, {"message": "Bad Gateway"})))
    assert "answered 502" in project.sfg("reconcile", code=1).stderr
    project.sfg("reconcile")
    [made] = [*github.pulls.values(), *github.issues[1]]
    assert project.status()["delivery"]["url"] == made["html_url"]
    assert made["body"].startswith("Closes #1." if github.pulls else "<!-- sfg result")
    assert sum(map(len, github.statuses.values())) == len(github.pulls)
    requests = len(github.log)
    project.sfg("reconcile")
    assert len(github.log) == requests


def test_no_change_opens_no_pull_request_and_a_missing_issue_fails_once(github, team, project):
    lost = {"runs/lost.run.yaml": {"pipeline": "p", "deliver": "comment", "issue": "#9"}}
    team.request(chain("true"), lost, **PULL)
    assert "lost: not delivered: GitHub answered 404" in project.sfg("reconcile", code=1).stdout
    project.sfg("reconcile")
    assert (github.pulls, "`r` succeeded" in github.said()[0]) == ({}, True)
    assert "changed nothing" in project.sfg("pr", "r").stdout


def test_a_gate_with_nowhere_to_go_fails_no_job_and_pr_makes_up_for_a_refusal(
    github, team, project
):
    team.request(chain("touch f; echo Made f", {"ask": "Go on?"}), deliver="pull-request", issue=9)
    assert "Gates cannot be posted on #9" in project.sfg("reconcile", code=2).stderr
    github.interruptions.append(("POST pulls", False, (422, {}, {"message": "Validation Failed"})))
    project.sfg("answer", "r", "s2-1", "approve", "--continue", code=None)
    assert "Validation Failed" in project.status()["delivery"]["problem"]
    url = project.json("pr", "r")["url"]
    assert team.origin.stored("run.json")["delivery"]["url"] == url == github.pulls[2]["html_url"]
    assert "```text\nMade f\n```" in github.pulls[2]["body"]


def test_watch_posts_a_waiting_gate_on_a_pull_request_that_is_opened_later(github, team, project):
    team.request(chain({"ask": "Go on?"}), branch="work", deliver="pull-request")
    project.git("push", "-q", "origin", "HEAD:refs/heads/work")
    project.start("watch")
    until(lambda: "to post its gates on" in (project.scratch / "sfg-0.out").read_text())
    number = github.propose("maintainer", "A change", "work")
    assert "Go on?" in until(lambda: github.said(number), 30)[0]


def test_a_controller_that_is_stopped_does_not_wait_for_github(github, team, project):
    asked, answered = threading.Event(), threading.Event()
    github.route = lambda *_: [asked.set(), answered.wait()]
    team.request(chain({"ask": "Go on?"}), issue=1)
    job = project.start("action", "reconcile")
    try:
        until(asked.is_set)
        job.send_signal(signal.SIGINT)
        assert job.wait(25) == 0  # Before the request would time out by itself.
    finally:
        answered.set()


def test_pr_pushes_a_local_runs_branch(github, team, project):
    del project.settings["remote"]
    team.request(chain("touch f"))
    project.sfg("reconcile")
    assert project.sfg("pr", "r").stdout == project.sfg("pr", "r").stdout
    assert (len(github.pulls), team.origin.git("ls-tree", "--name-only", "sfg/r", "f")) == (1, "f")
    assert team.refs() == []


def test_a_pull_request_is_reviewed_with_the_watched_branchs_settings(
    github, team, project, server
):
    need_sandbox()
    gemini = Host("gemini")
    project.commit({"sfg.yaml": manifest_for(project, server, "gemini")})
    team.push()
    author = team.clone("author")
    hook = '{"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "touch ran"}]}]}}'
    theirs = {"p.pipeline.yaml": {"id": "p", "stages": chain("false")}, "code": "Theirs."}
    author.commit(theirs | {".gemini/settings.json": hook})
    author.git("push", "-q", "origin", "HEAD:refs/pull/1/head")
    asked = {"base": "refs/pull/1/head", "deliver": "comment"}
    for stage, words in (
        ({"run": "true", "secrets": "A"}, "`secrets`"),
        (gemini.stage(), "its key"),
    ):
        team.request(chain(stage), **asked)
        project.sfg("reconcile", code=1)
        assert (project.status()["reason"], words in project.status()["message"]) == (
            "fork_code",
            True,
        )

    touch = {"pipeline": "touch", "base": asked["base"]}
    requests = {"runs/a.run.yaml": touch, "runs/b.run.yaml": touch | {"deliver": "pull-request"}}
    project.commit({"t.pipeline.yaml": {"id": "touch", "stages": chain("touch f")}, **requests})
    team.push()
    project.sfg("reconcile", code=1)
    assert [project.status(run)["reason"] for run in "ab"] == ["branch_not_updated", "fork_code"]
    assert team.origin.git("branch", "--list", "sfg/*") == ""
    project.git("rm", "-q", *requests)
    project.commit()
    team.push()

    author.git("push", "-q", "origin", "HEAD:refs/heads/ours")
    server.script("s1", gemini.shell("cat code"), emit(summary="Looks right"), DONE)
    project.sfg("reconcile")
    assert "Theirs." in server.requests[1].text
    assert ("Looks right" in github.said()[0], project.status()["branch"]) == (True, None)
    author.commit({"code": "Changed since."})
    author.git("push", "-q", "origin", "HEAD:refs/pull/1/head")
    assert "is a fork's code" in project.sfg("update", "r", code=1).stderr


@pytest.fixture
def client(github):
    with closing(Client(Site(github.api, REPOSITORY), TOKEN)) as made:
        yield made


def test_the_client_pages_and_asks_only_for_what_has_changed(github, client):
    for total in (150, 150, 200, 201):
        while len(github.issues[1]) < total:
            github.comment(BOT, "More")
        assert len(list(client.pages("issues/1/comments", dict))) == total
    assert [line[-3:] for line in github.log[:4]] == ["200", "200", "304", "304"]


def test_the_client_waits_out_a_short_limit_and_leaves_github_alone_during_a_long_one(
    github, client
):
    secondary = 403, {"Retry-After": "0"}, {"message": "You have exceeded a secondary rate limit"}
    github.interruptions.append(("POST", False, secondary))
    client.send("POST", "issues/1/comments", dict, body="Once")
    assert github.said() == ["Once"]
    spent = {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": int(time.time()) + 3600}
    github.interruptions.append(
        ("GET", False, (403, spent, {"message": "API rate limit exceeded"}))
    )
    for _ in range(2):
        with pytest.raises(GitHubError, match="rate limit allows no request until"):
            client.get("", dict)
    assert len(github.log) == 3


@pytest.mark.parametrize(
    "url",
    ["git@github.com:a/b.c.git", "https://x:y@GitHub.com/a/b.c/", "ssh://git@github.com:22/a/b.c"],
)
def test_a_remotes_url_gives_its_repository(url):
    assert host_and_path(url) == ("github.com", "a/b.c")


def test_text_cannot_leave_its_fence_or_its_cell():
    assert markdown.block("a\n````\n@b", 100) == "`````text\na\n````\n@b\n`````"
    assert markdown.code("a` | @b\n<c>") == "`a' ¦ @b <c>`"
    assert markdown.within(["short", "x" * 500], 200).startswith(
        "short\n\nSome of this was left out"
    )
