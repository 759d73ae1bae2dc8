"""Agents' revisions in real repositories, and the verbs and tools that make them."""

from datetime import UTC, datetime

import pytest

from sfg.catalog.agent_codes import AgentError
from sfg.controller.agents.caller import Caller
from sfg.controller.operations import registry
from sfg.gitstore.definitions import Definitions
from sfg.gitstore.git import Git
from sfg.gitstore.repository import Repository
from sfg.gitstore.sessions.records import Session
from sfg.gitstore.store import Store

PATH = "agents/desk.agent.yaml"


def desk(instructions="One.", more=""):
    return f"# The desk.\nid: desk\nname: Desk\ninstructions: {instructions}\n{more}"


def at_head(project):
    repo = Repository(project.path)
    return Definitions(repo, repo.head())


def said(project, agent_id="desk"):
    return [(r.number, r.agent.instructions) for r in at_head(project).history(agent_id)]


def code_of(function, *args, **keys):
    with pytest.raises(AgentError) as raised:
        function(*args, **keys)
    return raised.value.code.removeprefix("agent.")


def test_a_revision_is_a_change_of_meaning(project):
    project.commit({PATH: "id: ["})
    assert code_of(at_head(project).live, "desk") == "invalid"
    first = project.commit({PATH: desk()})
    project.commit({PATH: "name: Desk\nid: desk\nenabled: false\ninstructions: 'One.'"})
    project.git("mv", PATH, other := "agents/desk.agent.yml")
    project.commit()
    live = at_head(project).live("desk")
    assert (live.number, live.commit, live.source) == (1, first, "file")
    assert live.author == "Test User <user@example.com>"

    project.commit({other: desk("Two.", "memories: [a]")})
    broken = at_head(project).get("desk")
    assert (broken.path, broken.live, broken.findings[0].key) == (other, live, "memories")
    project.commit({other: desk()})
    project.commit({other: desk("Two.")})
    assert said(project) == [(1, "One."), (2, "Two.")]

    project.git("rm", "-q", other)
    project.commit()
    assert code_of(at_head(project).live, "desk") == "archived"
    assert (at_head(project).ids(), len(said(project))) == (["author", "workshop"], 2)
    project.commit({PATH: "{}"})
    assert code_of(at_head(project).live, "desk") == "invalid"
    project.commit({PATH: desk("Two.")})
    assert at_head(project).live("desk").number == 3
    for name in ("nobody", "*", "../desk", "a\0"):
        assert code_of(at_head(project).get, name) == "not_found"
    project.commit({"sfg.yaml": "catalog: {exclude: [agents]}"})
    assert code_of(at_head(project).live, "desk") == "archived"


def test_a_merge_is_one_revision_with_the_source_of_its_work(project):
    project.commit({PATH: desk()})
    project.git("checkout", "-qb", "side")
    project.commit({PATH: desk("Draft.")})
    project.write({PATH: desk("Two.")})
    project.git("commit", "-qam", "Reword\n\nSfg-Source: author")
    project.commit({"other": "x"})
    project.git("checkout", "-q", "main")
    project.git("merge", "-q", "--no-ff", "-m", "Merge", "side")
    live = at_head(project).live("desk")
    assert said(project) == [(1, "One."), (2, "Two.")]
    assert (live.commit, live.source) == (project.git("rev-parse", "HEAD"), "author")


def test_a_shallow_clone_counts_from_its_cut(project):
    for text in ("One.", "Two."):
        project.commit({PATH: desk(text)})
    clone = project.clone("--depth=1")
    assert said(clone) == [(1, "Two.")]
    assert "--unshallow" in clone.sfg("agents", "history", "desk").stderr
    clone.git("fetch", "-q", "--unshallow")
    assert said(clone) == [(1, "One."), (2, "Two.")]


def test_links_and_huge_files_are_broken_edits(project):
    project.commit({PATH: desk(), "elsewhere.yaml": desk("Two.")})
    project.commit({PATH: desk("a" * 2**20)})
    assert "larger than" in at_head(project).get("desk").findings[0].message
    (project.path / PATH).unlink()
    (project.path / PATH).symlink_to("../elsewhere.yaml")
    project.commit()
    assert "link" in at_head(project).get("desk").findings[0].message
    assert said(project) == [(1, "One.")]


def test_asking_again_runs_no_git(project, monkeypatch):
    project.commit({PATH: desk()})
    live = at_head(project).live("desk")
    monkeypatch.delattr(Git, "start")
    assert at_head(project).live("desk") == live
    assert at_head(project).live("workshop").number == 0


def test_a_file_takes_the_place_of_a_built_in_agent(project):
    project.commit({"agents/author.agent.yaml": desk().replace("id: desk", "id: author")})
    assert at_head(project).live("author").number == 1
    project.git("rm", "-qr", "agents")
    project.commit()
    assert at_head(project).live("author").source == "builtin"


def test_enable_and_restore_commit_one_file(project):
    project.commit({PATH: desk(), "staged": "a"})
    project.commit({PATH: desk("Two.")})
    project.write({"staged": "b", "agents/draft.agent.yaml": desk()})
    project.git("add", "staged")

    made = project.json("agents", "enable", "desk")
    assert (made["revision"], made["in_effect"]) == (3, True)
    assert project.git("show", "--format=", "--numstat") == f"1\t0\t{PATH}"
    assert project.git("status", "--porcelain") == "M  staged\n?? agents/draft.agent.yaml"
    assert "enabled already" in project.sfg("agents", "enable", "desk").stdout

    stale = project.json("agents", "restore", "desk", "1", "--base", "2", code=1)
    assert stale["code"] == "agent.conflict"
    project.sfg("agents", "restore", "desk", "1", "--base", "3")
    assert (project.path / PATH).read_text() == desk().replace("name:", "enabled: true\nname:")
    history = project.json("agents", "history", "desk")["revisions"]
    assert [(r["source"], r["changed"], r["live"]) for r in history[1:]] == [
        ("file", ["instructions"], False),
        ("console", ["enabled"], False),
        ("restore", ["instructions"], True),
    ]
    assert "draft has changes here" in project.sfg("agents", "list").stdout
    checked = project.json("agents", "validate", code=1)
    assert [f["code"] for f in checked["findings"]] == ["agent.id_mismatch"]

    project.sfg("agents", "disable", "desk", "--no-commit")
    assert "enabled: false" in (project.path / PATH).read_text()
    assert project.json("agents", "get", "desk")["enabled"]
    assert "not committed" in project.sfg("agents", "restore", "desk", "2", code=1).stderr


def test_edits_that_would_not_count_are_refused(project):
    project.commit({PATH: desk(more="enabled: true"), "sfg.yaml": "branch: main"})
    project.commit({PATH: desk(more="enabled: true\ncolour: \x20red")})
    refused = project.json("agents", "enable", "desk", code=1)
    assert (refused["code"], refused["issues"][0]["key"]) == ("agent.invalid", "colour")
    assert "sfg agents restore desk 1" in refused["message"]
    assert "revision 1 stays live" in project.sfg("agents", "list").stdout
    assert project.json("agents", "disable", "desk")["warnings"][0]["code"] == "agent.edit_undone"
    assert not at_head(project).live("desk").agent.enabled

    project.git("checkout", "-qb", "side")
    assert "`main`" in project.sfg("agents", "restore", "desk", "1", code=1).stderr
    project.git("checkout", "-q", "main")
    project.git("rm", "-q", PATH)
    project.commit()
    lock = project.path / ".git/refs/heads/main.lock"
    lock.touch()
    assert "Nothing changed" in project.sfg("agents", "restore", "desk", "1", code=1).stderr
    assert project.git("status", "--porcelain") == ""
    lock.unlink()
    project.sfg("agents", "restore", "desk", "1")
    assert not at_head(project).live("desk").agent.enabled
    assert project.git("status", "--porcelain") == ""


def test_with_a_remote_an_edit_counts_once_it_is_pushed(project):
    project.commit({PATH: desk(), "sfg.yaml": "remote: origin"})
    clone = project.clone()
    assert "once it is pushed" in clone.sfg("agents", "enable", "desk").stdout
    listed = {a["id"]: a for a in clone.json("agents", "list")["agents"]}["desk"]
    assert (listed["enabled"], listed["differs_here"]) == (False, True)
    project.git("config", "receive.denyCurrentBranch", "updateInstead")
    clone.git("push", "-q")
    project.commit({PATH: desk("Two.", "enabled: true")})
    assert "Pull" in clone.sfg("agents", "disable", "desk", code=1).stderr


class Tools:
    """sfg's own tools, as an operator or as an agent in a session."""

    def __init__(self, project, agent_id=None):
        agent = session = None
        if agent_id:
            live, now = at_head(project).live(agent_id), datetime.now(UTC)
            agent, session = (
                live.agent,
                Session(
                    id=f"{agent_id}-1",
                    agent=agent_id,
                    revision=live.number,
                    revision_commit=live.commit,
                    catalog_commit=project.git("rev-parse", "HEAD"),
                    source="cli",
                    created_at=now,
                    updated_at=now,
                ),
            )
        self.caller = Caller(Store(Repository(project.path)), agent, session)

    def __getattr__(self, name):
        return lambda **arguments: registry.call(name, arguments, self.caller)


@pytest.fixture
def alone(project, monkeypatch):
    """The project, for tools that run in this process and must not see this user's settings."""
    monkeypatch.setenv("HOME", project.env["HOME"])
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    return project


def test_an_operators_tools_propose_and_a_merge_takes_effect(alone):
    head, tools = alone.commit({PATH: desk()}), Tools(alone)
    draft = {"limits": {"max_turns": 40}, "instructions": "A\nB\n", "name": "Night desk"}
    assert tools.validate_agent(definition=draft) == {"ok": True, "issues": [], "warnings": []}
    assert tools.validate_agent(yaml=desk(more="a: 1"))["issues"][0]["key"] == "a"
    assert tools.validate_agent(id="desk")["ok"]

    made = tools.create_agent(definition=draft | {"enabled": True})
    assert (made["id"], made["revision"], made["enabled"]) == ("night_desk", 1, False)
    assert "merges" in made["note"]
    assert alone.git("show", "sfg/proposal:agents/night_desk.agent.yaml") == (
        "id: night_desk\nname: Night desk\nenabled: false\ninstructions: |\n  A\n  B"
    )
    assert (alone.git("rev-parse", "HEAD"), alone.git("status", "--porcelain")) == (head, "")
    listed = tools.list_agents()["agents"]
    assert [a["id"] for a in listed if a["proposed"]] == ["night_desk"]
    assert code_of(tools.create_agent, definition=draft) == "exists"
    assert code_of(tools.create_agent, definition=draft | {"id": "../x"}) == "invalid"
    assert code_of(tools.disable_agent, id="author") == "invalid"

    def save(base, **keys):
        return tools.save_agent(id="desk", base_revision=base, definition=draft | keys)

    def slug():
        return tools.get_agent(id="desk")["definition"]["web_chat"]["slug"]

    assert save(1, name="Desk", instructions="One.")["files"] == []
    assert code_of(save, 1, id="other") == "invalid"
    assert not save(1, enabled=True, web_chat={"enabled": True})["enabled"]
    minted = slug()
    assert code_of(save, 1) == "conflict"
    assert (save(2, name="D")["revision"], slug()) == (3, minted)
    save(3, web_chat={"enabled": True, "slug": ""})
    assert slug() != minted
    tools.enable_agent(id="desk")
    assert code_of(tools.restore_agent_revision, id="desk", revision=9, base_revision=5) == (
        "revision_not_found"
    )
    assert tools.restore_agent_revision(id="desk", revision=1, base_revision=5)["enabled"]
    tools.archive_agent(id="night_desk")
    assert code_of(tools.enable_agent, id="night_desk") == "archived"

    alone.git("merge", "-q", "sfg/proposal")
    sources = [r["source"] for r in tools.list_agent_revisions(id="desk")["revisions"]]
    assert sources == ["file", "api", "api", "api", "api", "restore"]

    tools.disable_agent(id="desk")
    alone.commit({PATH: desk("Meanwhile.")})
    assert code_of(save, 7) == "conflict"


def test_no_agent_changes_itself_or_makes_a_stronger_one(alone):
    strong = {"id": "strong", "name": "S", "instructions": "Go.", "tools": {"builtin": ["write"]}}
    weak = strong | {"tools": {}}
    manager = desk(more="tools: {sfg: {groups: [agents.manage, agents.cleanup]}}")
    alone.commit({PATH: manager, "agents/strong.agent.yaml": strong})
    tools = Tools(alone, "desk")
    for name, arguments in [
        ("create_agent", {"definition": strong | {"id": "copy"}}),
        ("save_agent", {"id": "strong", "definition": strong, "base_revision": 1}),
        ("enable_agent", {"id": "strong"}),
        ("restore_agent_revision", {"id": "strong", "revision": 1, "base_revision": 1}),
        ("save_agent", {"id": "desk", "definition": weak | {"id": "desk"}, "base_revision": 1}),
        ("restore_agent_revision", {"id": "desk", "revision": 1, "base_revision": 1}),
        *((f"{verb}_agent", {"id": "desk"}) for verb in ("enable", "disable", "archive")),
    ]:
        assert code_of(getattr(tools, name), **arguments) == "escalation"
    assert alone.git("branch", "--list", "sfg/*") == ""
    assert tools.create_agent(definition=weak | {"id": "copy"})["branch"] == "sfg/desk-1-proposal"


def test_the_built_in_author_proposes_more_than_it_holds_but_only_disabled(alone):
    alone.commit({PATH: desk(more="enabled: true")})
    author, draft = Tools(alone, "author"), {"name": "Desk", "instructions": "Two."}
    wider = draft | {"tools": {"builtin": ["shell"]}}
    assert not author.create_agent(definition=wider | {"id": "b", "enabled": True})["enabled"]
    assert author.save_agent(id="desk", definition=draft, base_revision=1)["enabled"]
    assert not author.save_agent(id="desk", definition=wider, base_revision=2)["enabled"]
    assert author.list_agent_revisions(id="b")["revisions"][0]["source"] == "author"

    alone.commit({"agents/author.agent.yaml": draft | {"id": "author"}})
    namesake = Tools(alone, "author")
    assert code_of(namesake.create_agent, definition=wider | {"id": "c"}) == "escalation"
