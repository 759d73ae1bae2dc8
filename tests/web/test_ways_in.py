"""What the dashboard shows of triggers, and of replies to channels."""

from datetime import UTC, datetime

from msgspec.structs import replace

from sfg.gitstore.sessions.records import Delivery
from support.dashboard import crawl, words
from support.project import chain
from support.talks import HELPER, Talk, turn


def exported(project, folder):
    assert project.sfg("web", "--export", str(folder)).stderr == ""
    return "".join(page.read_text() for page in folder.rglob("*.html"))


def test_triggers_with_their_firings_and_errors_and_a_runs_event(project, serve, tmp_path):
    usual = {"pipeline": "p", "enabled": True}
    yearly = {"kind": "schedule", "task": "t", "schedule": {"cron": "0 3 1 1 *", "timezone": "UTC"}}
    project.commit(
        {
            "p.pipeline.yaml": {"id": "p", "stages": chain("true")},
            "t.task.yaml": {"id": "t", "goal": "Tidy up"},
            "yearly.trigger.yaml": {"id": "yearly", **usual, **yearly},
            "typo.trigger.yaml": {"id": "typo", **usual, **yearly, "pipeline": "q"},
        }
    )
    web = serve(project)
    assert "Last never Next No controller has seen it yet." in words(web.get("/triggers"))
    project.sfg("triggers", "fire", "yearly")
    event = {"subject": "<b>Help</b>"}
    project.commit({"runs/r.run.yaml": {"pipeline": "p", "event": event}})
    project.sfg("reconcile", code=None)

    listed = web.get("/api/triggers").json()
    assert listed == project.json("triggers", "list", code=None)
    run = next(each["last_run"] for each in listed["triggers"] if each["id"] == "yearly")
    said = words(web.get("/triggers"))
    assert f"Last {run} succeeded" in said
    assert f"Next {datetime.now(UTC).year + 1}-01-01 03:00 UTC" in said
    assert "No pipeline has the id q" in said
    assert "the trigger yearly in yearly.trigger.yaml" in words(web.get(f"/runs/{run}"))
    assert '"subject": "<b>Help</b>"' in words(web.get("/runs/r"))
    assert {response.status_code for response in crawl(web).values()} == {200}
    assert "yearly.trigger.yaml" in exported(project, tmp_path / "site")
    assert run in (tmp_path / "site/triggers/index.html").read_text()


def test_undelivered_replies_come_with_the_commands_that_settle_them(project, serve, tmp_path):
    project.commit({"agents/helper.agent.yaml": HELPER})
    talk, now = Talk(project, source="slack", owed=(2, 3, 4)), datetime.now(UTC)
    lost = Delivery(state="unknown", tries=1, problem="No answer for <ann>.")
    talk.add(
        turn("One", "Private 1", delivery=Delivery(state="delivered", tries=1)),
        turn("Two", "Private 2", state="failed", delivery=lost),
        turn(
            "Three",
            "Private 3",
            state="delivering",
            delivery=replace(lost, state="pending", due_at=now),
        ),
        turn("Four", "Private 4", state="delivering", delivery=Delivery(state="sending", tries=1)),
    )
    web = serve(project)
    commands = [f"sfg agents {verb} helper-a1 --turn 2" for verb in ("resend", "delivered")]
    for address in ("/", "/agents", "/sessions/helper-a1", "/sessions/helper-a1/turns/2"):
        said = words(web.get(address))
        assert all(phrase in said for phrase in (*commands, "No answer for <ann>. 1 attempt."))
        assert "--turn 1" not in said
        assert "--turn 4" not in said
    said = words(web.get("/sessions/helper-a1"))
    for state in ("delivered", "unknown", "retrying", "sending"):
        assert f"Reply to slack: {state}" in said
    listed = web.get("/api/undelivered").json()["undelivered"]
    assert [(each["session"], each["delivery"]["state"]) for each in listed] == [
        ("helper-a1", "unknown"),
        ("helper-a1", "pending"),
    ]
    copy = exported(project, tmp_path / "site")
    assert commands[0] in copy
    assert "Private" not in copy
    assert "No answer" not in copy
