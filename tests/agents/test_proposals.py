import os
from unittest import mock

import pytest

from sfg.catalog.errors import SfgError
from sfg.controller.agents.caller import Caller
from sfg.controller.operations import proposals
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from support.project import need_samples
from support.tools import AGENT, Tools

BRANCH = "sfg/desk-a1-proposal"
PIPELINE = "id: p\nstages:\n  - uses: ./build.stage.yaml\n"
STAGE = "id: build\nrun: make\n"
TASK = {"path": "t.task.yaml", "content": "id: t\ngoal: Build\n"}
TRIGGER = """\
id: nightly
pipeline: p
task: t
kind: schedule
enabled: false  # Until the release.
schedule: {cron: 0 2 * * *, timezone: Europe/Oslo}
"""


@pytest.fixture
def agent(project):
    project.commit({"README.md": "Hello\n"})
    return Tools(project, "desk-a1")


def author(agent):
    agent("create_stage", path="build.stage.yaml", content=STAGE)
    agent("create_task", **TASK)
    return agent("create_pipeline", path="./p.pipeline.yaml", content=PIPELINE)


def test_a_proposal_is_seen_by_its_author_alone_and_runs_only_once_merged(project, agent):
    head = project.git("rev-parse", "HEAD")
    made = author(agent)
    assert (made["branch"], made["files"]) == (BRANCH, ["p.pipeline.yaml"])
    assert "until a person merges it" in made["note"]
    assert (project.git("rev-parse", "HEAD"), project.git("status", "--porcelain")) == (head, "")
    assert project.git("log", "-1", "--format=%an <%ae>", BRANCH) == AGENT

    read = agent("read_pipeline", pipeline="p")
    assert (read["content"], read["uses"]) == (PIPELINE, ["build.stage.yaml"])
    agent("edit_stage", path="build.stage.yaml", old_text="make", new_text="make all")
    agent("edit_task", path="t.task.yaml", content="id: t\ngoal: Build all\n")
    agent("edit_pipeline", path="p.pipeline.yaml", content=f"# Builds.\n{PIPELINE}")
    assert "make all" in agent("read_pipeline", pipeline="build.stage.yaml")["content"]
    assert agent("list_tasks")["tasks"][0]["goal"] == "Build all"
    assert agent("validate")["with_proposal"]
    assert Tools(project)("list_pipelines")["pipelines"] == []
    assert "once a person has merged it" in agent.refusal("start_run", pipeline="p")

    project.git("merge", "-q", BRANCH)
    later = project.commit({"README.md": "Later\n"})
    assert agent("start_run", pipeline="p", task_path="t")["runId"].startswith("p-")
    agent("edit_task", **TASK)
    assert project.git("rev-parse", f"{BRANCH}^") == later


def test_a_proposal_keeps_up_with_the_watched_branch_until_they_conflict(project, agent):
    agent("create_task", **TASK)
    project.commit({"later.task.yaml": "id: later\ngoal: Wait\n"})
    assert {task["id"] for task in agent("list_tasks")["tasks"]} == {"t", "later"}
    agent("edit_task", path="later.task.yaml", old_text="Wait", new_text="Go")
    assert project.changes(BRANCH) == ["M later.task.yaml", "A t.task.yaml"]
    project.commit({"later.task.yaml": "id: later\ngoal: Stop\n"})
    assert "conflicts" in agent.refusal("create_stage", path="build.stage.yaml", content=STAGE)


def test_what_is_invalid_or_would_break_another_file_is_not_written(project, agent):
    project.commit({"old.pipeline.yaml": "id: old\n"})
    author(agent)
    for tool, path, content, why in (
        ("create_pipeline", "q.pipeline.yaml", "id: q\nstages: [{id: a, rnu: x}]", "`run`?"),
        ("create_pipeline", "q.pipeline.yaml", PIPELINE, "duplicate_pipeline_id"),
        ("create_pipeline", "p.pipeline.yaml", PIPELINE, "there already"),
        ("create_task", "u.task.yaml", "```yaml\nid: u\n```", "Markdown fence"),
        ("create_task", "u.task.yaml", "#" * 2**21, "the limit"),
        ("edit_task", "u.task.yaml", "id: u\ngoal: x", "no file"),
        ("edit_stage", "build.stage.yaml", "id: build\nsystem_prompt: Go.", "missing_model"),
    ):
        assert why in agent.refusal(tool, path=path, content=content)
    assert "occurs 0 times" in agent.refusal(
        "edit_task", path="t.task.yaml", old_text="nope", new_text=""
    )
    project.env["GH_TOKEN"] = "a-secret-token"
    leak = "id: t\ngoal: Use a-secret-token"
    assert "would hold a secret" in agent.refusal("edit_task", path="t.task.yaml", content=leak)
    assert b"a-secret-token" not in project.every_object()


def test_a_tool_writes_only_its_own_kind_of_file_inside_the_repository(project, agent):
    everything = {"pipeline": "*", "task": "*"}
    others = {
        "sfg.yaml": {"catalog": {"patterns": everything}},
        "agents/desk.agent.yaml": {"id": "desk", "name": "Desk", "instructions": "Help."},
        "runs/r.run.yaml": {"pipeline": "p"},
        "runs/r.decision.yaml": {"run": "r"},
        ".mcp.json": "{}",
        ".github/workflows/build.yaml": STAGE,
    }
    (project.path / "link").symlink_to(".github/workflows")
    project.commit(others)
    for kind in ("pipeline", "stage", "task"):
        for path in others:
            assert "cannot be a" in agent.refusal(f"edit_{kind}", path=path, content=STAGE)
    for path, why in (
        ("../t.task.yaml", "inside the repository"),
        ("/t.task.yaml", "inside the repository"),
        (".git/t.task.yaml", "not a plain path"),
        ("link/t.task.yaml", "link is not a plain folder"),
        ("README.md/t.task.yaml", "not a plain folder"),
        (".github/workflows/t.task.yaml", "cannot be a task"),
        ("stageflow.yaml", "cannot be a task"),
        ("runs/t.run.yaml", "cannot be a task"),
        ("agents/t.AGENT.yml", "cannot be a task"),
    ):
        assert why in agent.refusal("create_task", path=path, content=TASK["content"]), path
    assert "ID.stage.yaml" in agent.refusal("create_stage", path="build.yaml", content=STAGE)
    assert "is not the file of" in agent.refusal("read_pipeline", pipeline="agents/desk.agent.yaml")


def test_a_branch_that_is_not_sfgs_to_move_stays(project, agent):
    agent("create_task", **TASK)
    change = {"path": "t.task.yaml", "content": "id: t\ngoal: Other\n"}
    project.git("switch", "-q", BRANCH)
    assert "checked out" in agent.refusal("edit_task", **change)
    project.commit({"notes": "Mine"})
    project.git("switch", "-q", "main")
    assert "Someone else has committed" in agent.refusal("edit_task", **change)
    project.commit({"sfg.yaml": {"branch": BRANCH}})
    assert "is the watched branch" in agent.refusal("edit_task", **change)


def test_a_deletion_leaves_no_empty_folder_and_a_stale_check_counts_for_nothing(project):
    head = project.commit({"a/b/c": "x", "a/d": "y"})
    with mock.patch.dict(os.environ, project.env, clear=True):
        caller = Caller(Store(Repository(project.path)))
        proposals.propose(caller, {"a/b/c": None}, "Drop c", head)
        with pytest.raises(SfgError, match="has just moved"):
            proposals.propose(caller, {"a/d": None}, "Drop d", head)
    assert project.git("ls-tree", "-rt", "--name-only", "sfg/proposal").split() == ["a", "a/d"]


def test_a_trigger_is_written_and_switched_and_does_not_fire_unmerged(project, agent):
    author(agent)
    for old, new, why in (
        ("pipeline: p", "pipeline: q", "trigger.unknown_pipeline"),
        ("task: t\n", "", "needs `task`"),
        ("0 2 * * *", "nightly", "not a cron pattern"),
        ("Oslo", "Olso", "Europe/Oslo"),
    ):
        faulty = TRIGGER.replace(old, new)
        assert why in agent.refusal("create_trigger", path="n.trigger.yaml", content=faulty)
    crlf = TRIGGER.replace("\n", "\r\n")
    assert not agent("create_trigger", path="n.trigger.yaml", content=crlf)["fires"]
    agent("set_trigger_enabled", id="nightly", enabled=True)
    assert project.git("diff", "--numstat", f"{BRANCH}^", BRANCH).split()[:2] == ["1", "1"]
    assert agent("get_trigger", id="nightly")["content"] == TRIGGER.replace("false", "true")
    agent("update_trigger", id="nightly", old_text="0 2", new_text="0 3")
    (found,) = agent("list_triggers")["triggers"]
    assert (found["enabled"], found["schedule"]["cron"]) == (True, "0 3 * * *")
    renamed = {"path": "t.task.yaml", "content": "id: u\ngoal: Build"}
    assert "trigger.unknown_task" in agent.refusal("edit_task", **renamed)
    assert "Only those on the watched branch" in agent.refusal("fire_trigger", id="nightly")


@pytest.mark.parametrize("written", ["", "enabled:\n"])
def test_a_trigger_that_does_not_say_whether_it_is_enabled_can_be_switched(project, agent, written):
    author(agent)
    project.commit({"n.trigger.yaml": TRIGGER.replace("enabled: false  #", f"{written}#").encode()})
    agent("set_trigger_enabled", id="nightly", enabled=False)
    found = agent("get_trigger", id="nightly")
    assert (found["enabled"], "# Until the release." in found["content"]) == (False, True)


def test_a_trigger_that_cannot_be_read_is_explained(project, agent):
    project.commit({"n.trigger.yaml": TRIGGER.replace("kind:", "\tkind:").encode()})
    assert "indented with a tab" in agent.refusal("get_trigger", id="nightly")


def test_stageflows_triggers_have_a_valid_shape(project, agent):
    files = list(need_samples().rglob("*.trigger.yaml"))
    project.commit({f"{n}.trigger.yaml": file.read_bytes() for n, file in enumerate(files)})
    found = agent("list_triggers")["triggers"]
    assert len(found) == len(files) > 0
    assert [e for t in found for e in t["errors"] if "trigger.unknown_" not in e] == []
