"""State that the first release wrote opens whole, and goes on."""

import pytest
from starlette.testclient import TestClient

from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.web.app import create_app
from sfg.web.reader import Reader
from sfg.web.visit import Site
from support.bundle import unbundle
from support.dashboard import crawl
from support.model import Reply
from support.talk import chat

STATES = {
    **{s: s for s in ("queued", "interrupted", "waiting", "succeeded", "failed", "cancelled")},
    "rejected": "rejected",
    "skipped": "skipped",
    "answered": "waiting",
    "folded": "succeeded",
    "folded-failed": "failed",
}


def states(project):
    """But for the trigger's, which fires once a 29 February has passed."""
    runs = project.json("status", "--all")["runs"]
    return {run["id"]: run["state"] for run in runs if not run["id"].startswith("leap")}


@pytest.mark.timeout(900)
def test_it_is_read_whole_and_everything_in_it_goes_on(project, server):
    unbundle(project, server)
    refs = project.refs()
    assert "refs/sfg/runs/folded" not in refs
    assert refs.count("refs/sfg/inbox/") == 2
    assert states(project).items() >= STATES.items()
    for run in ("succeeded", "folded"):
        assert project.sfg("log", run, "s1").stdout == "said 1\n"
        assert project.sfg("show", run, "s1", "note").stdout == "note\n"
        assert f"+{run}" in project.sfg("diff", run).stdout
        assert not project.json("verify", run, code=None)["sealed"]
    assert project.gates("succeeded")["s2-1"]["answer"]["text"] == "Très bien"
    assert "gated" in project.sfg("diff", "succeeded", "folded").stdout
    site = Site(Reader(project.path, THIS_MACHINE, lambda *_: None))
    pages = crawl(TestClient(create_app(site), "http://localhost"))
    assert {a: page.status_code for a, page in pages.items() if page.status_code != 200} == {}
    assert all(f"/runs/{run}" in pages for run in STATES if not run.startswith("folded"))
    assert project.refs() == refs

    project.sfg("fork", "folded", "--from", "s2", "--id", "fork")
    assert project.git("show", "sfg/fork:last.txt") == "folded"
    project.sfg("answer", "waiting", "s2-1", "approve")
    project.sfg("retry", "failed", "s2")
    project.sfg("retry", "folded-failed", "s2")
    project.commit({"runs/rejected.run.yaml": {"pipeline": "plain"}})
    project.sfg("reconcile")
    ended = dict.fromkeys([*STATES, "posted", "fork"], "succeeded")
    ended |= {"cancelled": "cancelled", "skipped": "skipped"}
    assert states(project) == ended
    for run in ("interrupted", "failed", "folded-failed", "waiting", "answered"):
        assert project.git("show", f"sfg/{run}:last.txt") == run
        assert project.status(run)["by_id"]["s1"]["attempts"] == 1

    session = project.git("for-each-ref", "--format=%(refname:lstrip=-1)", "refs/sfg/sessions")
    server.script("desk", Reply("It was plum."))
    assert chat(project, "Which word?", f"desk-{session.removeprefix('desk-')}")["reply"]
    assert "Remember the word plum.\n" in (told := server.asked_by("desk")[0].text)
    assert "Hello, I am the desk." in told

    project.sfg("gc", "--runs-days", "0")
    assert project.json("reconcile") == {"runs": []}
    assert states(project) == ended
    project.assert_tidy()
