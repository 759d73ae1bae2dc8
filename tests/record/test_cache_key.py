"""What changes a cache key, and what does not."""

from dataclasses import replace
from datetime import UTC, datetime

import pytest

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.request import Task
from sfg.controller.engine.attempts.preparation import RunContext
from sfg.controller.engine.cache.key import KeyMaker, differences
from sfg.controller.engine.machine.home import Desk
from sfg.gitstore.records import Envelope, Merged, Origin, RunRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree
from sfg.reconcilers.messages import Start
from support.project import chain

AGENT = {
    "system_prompt": "Work.",
    "role": "dev",
    "skill": "tidy",
    "templates": ["report"],
    "mcp": ["notes"],
    "project_context": True,
    "cache": {"inputs": ["src", "app/[id]", "pkg/*/lib"]},
}
MANIFEST = {"model": "openai/m", "worktree": {"setup_when": ["lock"], "copy": [".env"]}}
FILES = {
    "sfg.yaml": MANIFEST,
    ".gitignore": ".env",
    ".env": "MODE=fast\nAPI_KEY=first-0123456789\n",
    "roles/dev.md": "Develop.",
    "templates/report.md": "## Report",
    ".agents/skills/tidy/SKILL.md": "Tidy.",
    ".mcp.json": '{"mcpServers": {"notes": {"command": "notes"}}}',
    **dict.fromkeys(("AGENTS.md", "src/a", "app/[id]/page", "pkg/one/lib/a"), "a"),
}


@pytest.fixture
def key(project, monkeypatch):
    """The key of the first stage, after these changes to the same first commit."""
    monkeypatch.setenv("XDG_CONFIG_HOME", str(project.scratch))

    def of(files=None, stage=None, plan=None, **given):
        project.git("rm", "-rqf", "--ignore-unmatch", ".")
        pipeline = {"id": "p", "stages": chain(AGENT | (stage or {}), "true")}
        commit = project.commit({**FILES, "p.pipeline.yaml": pipeline, **(files or {})})
        repo = Repository(project.path)
        catalog = Catalog(CommitTree(repo, commit))
        compiled = catalog.pipeline("p.pipeline.yaml", Report()).model_copy(update=plan)
        facts = {"catalog_commit": commit, "base": commit, "created_at": datetime.now(UTC)}
        run = RunRecord(id=commit, state="running", origin=Origin(route="cli"), **facts)
        desk = Desk(project.home, run.id, "holder")
        context = RunContext.of(repo, desk, compiled, catalog.manifest, commit)
        code = {"input": commit, "given": Merged(commit=commit), "base": commit}
        start = Start(stage="s1", attempt=1, definition=compiled.stages[0], **code)
        return KeyMaker(Store(repo), run, context, on_workers=False).key(replace(start, **given))

    return of


def handed(attempt, tree="t", summary="Done"):
    folder = f"stages/s0/attempts/{attempt}/artifacts"
    envelope = Envelope(status="success", summary=summary, artifacts=(f"{folder}/a",), payload={})
    return {"parents": {"s0": envelope}, "artifacts": {folder: tree}}


def test_all_that_reaches_the_stage_is_in_its_key(key):
    usual = key()
    changes = {
        "definition": [
            {"stage": {"system_prompt": "Work well."}},
            {"stage": {"writes": ["src"]}},
            {"files": {"roles/dev.builtin.md": "More."}},
            {"files": {"templates/report.md": "## Other"}},
            {"files": {".agents/skills/tidy/script.sh": "true"}},
            {"files": {".mcp.json": '{"mcpServers": {"notes": {"command": "other"}}}'}},
            {"plan": {"settings": {"strict": True}}},
            {"plan": {"notes": ("roles/dev.md",)}},
        ],
        "model": [
            {"stage": {"model": "openai/other"}},
            {"files": {"sfg.yaml": MANIFEST | {"hosts": {"builtin": {"env": {"A": "b"}}}}}},
        ],
        "task": [{"plan": {"task": Task(goal="Go")}}, {"plan": {"event": {"number": 1}}}],
        "envelopes": [{"item": 1}, {"rulings": [{"decision": "No."}]}],
        "artifacts": [{"kept": ("t",)}],
        "files base": [
            {"files": {name: "b"}}
            for name in ("src/new", "app/[id]/page", "pkg/one/lib/a", "lock", "web/.gitignore")
        ],
        "definition files base": [{"files": {"AGENTS.md": "b"}}],
        "setup": [
            {"files": {".env": "MODE=slow\nAPI_KEY=first-0123456789\n"}},
            {"files": {"sfg.yaml": MANIFEST | {"isolation": "in-place"}}},
        ],
    }
    for parts, cases in changes.items():
        for change in cases:
            assert differences(usual, key(**change)) == parts.split(), change
    assert differences(key(**handed(1)), key(**handed(1, "u", "No"))) == ["envelopes", "artifacts"]


def test_what_cannot_matter_is_not(key):
    files = {"README.md": "New.", ".env": "MODE=fast\nAPI_KEY=other-0123456789\n"}
    wiring = {"timeout_ms": 5, "replay_safe": False}
    assert key(**handed(1)) == key(files, wiring, attempt=2, **handed(3))

    whole = {"cache": True}
    intents = {"runs/a.run.yaml": "pipeline: p", "runs/old/b.decision.yaml": "run: a"}
    assert key(stage=whole) == key(intents, whole)
    for name in ("runs/README.md", "examples/a.run.yaml"):
        assert differences(key(stage=whole), key({name: "a"}, whole)) == ["files", "base"]


def test_there_is_no_key_for_what_git_does_not_hold(key):
    with pytest.raises(SfgError, match="`scr`, which matches no file"):
        key(stage={"cache": {"inputs": ["src", "scr"]}})
    with pytest.raises(SfgError, match="its skill, mine, is not in the repository"):
        key(stage={"skill": "mine"})
