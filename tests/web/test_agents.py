"""The pages and routes of agents and their conversations."""

import pytest

from sfg.gitstore.holders import Holder
from sfg.gitstore.sessions import erasure as session_erasure
from support import talks
from support.dashboard import crawl, links_in, words
from support.talks import SLUG, Talk, turn

pytestmark = pytest.mark.slow


@pytest.mark.parametrize(
    ("address", "phrases"),
    [
        ("/", ["need an approval waiting helper-a1", "bash make test", "Deadline:"]),
        (
            "/agents",
            [
                "draftinvalid Its file is broken.",
                "finderdisabled Finder Revision 1",
                "Its file is broken, so revision 1 stays live.",
                "Revision 2 anthropic/claude-sonnet-4-5 2 sessions",
                "0 9 * * 1-5 Europe/Oslo",
                "Comes with sfg",
            ],
        ),
        (
            "/agents/helper",
            [
                "bash shell asks first",
                "pager.page unknown asks first",
                "pager.* unknown none",
                "sfg.cancel_run destructive asks first",
                "sfg.get_run read none",
                "Revision 2live",
                "23 turns",
                "sfg agents chat helper",
            ],
        ),
        ("/agents/helper?revision=1", ["revision 1, which is not live", "Say hello."]),
        ("/agents/finder", ["Unknown key colour", "Find it."]),
        (
            "/sessions/helper-a1",
            [
                "sfg agents approve helper-a1 --gate call-1",
                "sfg agents deny helper-a1 --gate call-1",
                f"Approved by {talks.PERSON} (cli, not verified)",
                f"Denied by {talks.PERSON}",
                "refused",
                "agent.path_forbidden",
                "In finder-c3",
                "groundedness 0.75",
                "[agent.guardrail_blocked]",
                "on sfg/helper-a1",
                "$0.0160",
            ],
        ),
        ("/sessions/helper-a1/turns/1", ["approval edit approved", "eval groundedness"]),
        ("/sessions/finder-c3", ["Called from helper-a1"]),
        ("/sessions/finder-c3/turns/1", ["capture: off"]),
    ],
)
def test_what_a_page_says(talks_shown, address, phrases):
    said = words(talks_shown.get(address)).replace(" ", "")
    assert [phrase for phrase in phrases if phrase.replace(" ", "") not in said] == []


def test_approvals_are_among_what_waits_and_not_among_other_results(talks_shown):
    queries = ("state=waiting", "state=failed", "q=word", "page=2")
    found = ['id="approvals"' in talks_shown.get(f"/?{query}").text for query in queries]
    assert found == [True, False, False, False]
    assert "sfg_pending_approvals 1.0" in talks_shown.get("/metrics").text


def test_a_transcript_comes_in_pages_with_the_latest_first(talks_shown):
    pages = [talks_shown.get(f"/api/sessions/helper-b2?page={n}").json() for n in (1, 2, 3)]
    numbers = [[turn["number"] for turn in page["turns"]] for page in pages]
    assert numbers == [[*range(14, 24)], [*range(4, 14)], [1, 2, 3]]
    assert [page["next_page"] for page in pages] == [2, 3, None]
    said = words(talks_shown.get("/sessions/helper-b2?page=2"))
    assert [n for n in range(1, 24) if f"Answer {n}." in said] == numbers[1]
    assert "/sessions/helper-b2?page=2" in links_in(
        talks_shown.get("/sessions/helper-b2/turns/4").text
    )
    assert words(talks_shown.get("/sessions/helper-a1")).count("I have mended") == 1


def test_the_api(talks_shown):
    def get(address):
        return talks_shown.get(f"/api/{address}").json()

    states = {agent["id"]: agent["state"] for agent in get("agents")["agents"]}
    assert states.items() >= {("draft", "invalid"), ("finder", "disabled"), ("author", "enabled")}
    helper = get("agents/helper")
    assert [revision["number"] for revision in helper["revisions"]] == [1, 2]
    assert {"grant": "edit", "risk": "write", "asks_first": True} in helper["grants"]
    assert helper["definition"]["instructions"] == talks.HELPER["instructions"]
    assert [session["id"] for session in get("sessions?agent=finder")["sessions"]] == ["finder-c3"]
    [approval] = get("approvals")["approvals"]
    assert approval == get("sessions/helper-a1")["approval"]
    assert approval["arguments"] == {"command": "make test\nmake lint"}
    assert get("sessions/helper-a1/turns/2/trace")["spans"][0]["error"] == "agent.guardrail_blocked"


@pytest.mark.parametrize(
    "address",
    [
        "/agents/absent",
        "/agents/helper?revision=9",
        "/sessions/helper-zz",
        "/sessions/..%2F..%2Fheads%2Fmain",
        "/sessions/helper-a1/turns/0",
        "/sessions/helper-a1/turns/4",
        "/sessions/helper-a1?page=2",
        "/api/agents/Not%20an%20id",
    ],
)
def test_what_is_not_there(talks_shown, address):
    assert talks_shown.get(address).status_code == 404


def test_the_slug_is_never_shown_and_an_export_has_no_conversation(talks_shown, talked, tmp_path):
    responses = crawl(talks_shown)
    assert {response.status_code for response in responses.values()} == {200}
    routes = (talks_shown.get(f"/api/{at}") for at in ("agents", "agents/helper", "catalog"))
    assert not any(SLUG in response.text for response in (*responses.values(), *routes))

    assert talked.sfg("web", "--export", str(tmp_path)).stderr == ""
    exported = "".join(page.read_text() for page in tmp_path.rglob("*.html"))
    assert "Release helper" in exported
    for private in (SLUG, "helper-a1", "finder-c3", "nightly run", "make test", "2 sessions"):
        assert private not in exported


def test_pages_follow_what_becomes_of_conversations(project, serve):
    web = serve(project)
    assert "No agents yet" in words(web.get("/agents"))
    project.commit({"agents/helper.agent.yaml": talks.HELPER})
    hidden = "true\x1b[;mrm -r . " + "x" * 100_000 + " the end"
    asking = Talk(project).add(talks.waiting(hidden))
    approval = words(web.get("/sessions/helper-a1")).partition("sfg agents approve")[0]
    assert "true\\u001b[;mrm -r ." in approval
    assert "x the end" in approval

    holder = Holder(asking.store.repo)
    Talk(project, "helper-b2", lease=holder.lease).add(turn("Go", state="running", ended_at=None))
    held = web.get("/sessions/helper-b2")
    seen = {"If-None-Match": held.headers["etag"]}
    assert "helper-b2 running" in words(held)
    assert web.get("/sessions/helper-b2", headers=seen).status_code == 304
    holder.close()
    assert "helper-b2 interrupted" in words(web.get("/sessions/helper-b2", headers=seen))

    project.git("rm", "-q", "agents/helper.agent.yaml")
    project.commit()
    project.git("update-ref", "refs/sfg/sessions/helper/helper-c3", "HEAD")
    said = words(web.get("/agents"))
    assert "archived" in said
    assert "helper-c3 is damaged" in said
    assert "helper-b2" in words(web.get("/agents/helper"))

    session_erasure.drop(asking.store, [asking.id])
    assert web.get("/sessions/helper-a1").status_code == 404
    assert web.get("/api/approvals").json() == {"approvals": []}
