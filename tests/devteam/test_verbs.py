"""`sfg init --pack`, `eject`, `next` and `notes`."""

import json
from pathlib import Path

import pytest
import yaml

from sfg.catalog.pack import built_in
from sfg.controller.devteam.proposal import propose
from support.catalogs import MemoryTree, findings
from support.project import chain, writes
from support.shop import FILES, blocked, open_shop, part_of

STAGECRAFT = """\
routing:
  default_host: claude-code
  roles:
    backend: codex
    qa: {host: openai-compat, model: qwen}
  stages:
    stage-04c: gemini-cli
    stage-08: codex
  review_fanout: [claude-code, codex]
pipeline:
  default_track: loop
  skip_stages: [red-team, stage-06d]
  verify: {lint_command: null, test_command: make check}
autonomy: {max_retries: 1}
deploy:
  adapter: custom
  custom: {script: ./ship.sh, timeout_s: 90}
hosts:
  openai-compat: {api_key_env: LOCAL_KEY, base_url: "http://127.0.0.1:1/v1"}
"""


def test_routing_is_imported_from_stagecraft_and_the_rest_is_named():
    manifest, remarks = propose(MemoryTree(FILES | {".devteam/config.yml": STAGECRAFT}))
    assert findings({"sfg.yaml": manifest}) == []
    assert manifest["agent"] == "claude"
    assert manifest["routing"] == {
        "roles": {
            "backend": {"host": "codex"},
            "qa": {"host": "builtin", "model": "openai-compat/qwen"},
        },
        "stages": {"red-team": {"host": "gemini"}},
    }
    settings = manifest["packs"]["dev-team"]
    assert (settings["test"], settings["lint"], settings["max_repairs"]) == ("make check", False, 1)
    assert settings["skip_stages"] == ["red-team", "verification"]
    assert settings["review_fanout"] == [{"host": "claude"}, {"host": "codex"}]
    assert (settings["deploy"]["adapter"], settings["deploy"]["timeout_s"]) == ("custom", 90)
    assert remarks[-1] == "Not imported: routing.stages.stage-08, pipeline.default_track."


@pytest.mark.parametrize(
    "config",
    [
        *("[a]", "routing: 3", "routing: {default_host: hal}", "routing: {roles: {qa: [a]}}"),
        *("1: 2", "hosts: {openai-compat: {api_key_env: KEY}}"),
        "deploy: {docker_compose: {project_name: a}, docker-compose: {project_name: {b: c}}}",
    ],
)
def test_what_cannot_be_imported_leaves_valid_settings(config):
    manifest, remarks = propose(MemoryTree(FILES | {".devteam/config.yml": config}))
    assert findings({"sfg.yaml": manifest | {"model": "openai/m"}}) == []
    assert remarks[-1].startswith("Not imported: ")


def test_init_adds_to_a_manifest_and_changes_nothing_in_it(project):
    before = b"# Ours.\r\nmodel: openai/m\r\nagent: codex"
    project.write(FILES | {"sfg.yaml": before, ".devteam/config.yml": "routing: {a: [}"})
    assert ".devteam/config.yml:1:" in project.sfg("init", "--pack", "dev-team", code=1).stderr
    project.write({".devteam/config.yml": "routing: {default_host: claude-code}"})
    assert "agent: claude" in project.sfg("init", "--pack", "dev-team").stdout
    after = (project.path / "sfg.yaml").read_bytes()
    assert after.startswith(before + b"\r\n")
    assert list(yaml.safe_load(after)["packs"]["dev-team"]["areas"]) == ["shop", "site"]
    assert project.json("init", "--pack", "dev-team")["written"] == []
    assert "Did you mean `dev-team`?" in project.sfg("init", "--pack", "devteam", code=1).stderr


@pytest.mark.parametrize("before", [b"{model: openai/m}", "model: openai/m\n".encode("utf-16")])
def test_init_shows_the_settings_that_it_cannot_append(project, before):
    project.write(FILES | {"sfg.yaml": before})
    assert "Merge these into sfg.yaml" in project.sfg("init", "--pack", "dev-team").stdout
    assert (project.path / "sfg.yaml").read_bytes() == before


def test_eject_copies_a_file_or_all_and_overwrites_nothing(project):
    open_shop(project, {"model": "openai/m"})
    own = "packs/dev-team/roles/pm.md"
    assert project.json("eject", "dev-team", "roles/pm.md")["written"] == [own]
    project.write({own: "Ours."})
    everything = project.json("eject", "dev-team")
    assert (everything["kept"], len(everything["written"])) == ([own], len(built_in()) - 1)
    assert (project.path / own).read_text() == "Ours."
    project.sfg("validate", "--strict")
    assert "no file `../x`" in project.sfg("eject", "dev-team", "../x", code=1).stderr


@pytest.mark.slow
def test_a_run_is_stepped_by_hand_with_next(project):
    open_shop(project, {"agent": "manual"}, {"packs/dev-team/roles/backend.md": "Our own brief."})
    project.sfg("run", "dev-team/nano", "--id", "r", "--goal", "Add a discount", code=2)

    def do(stage, **fields):
        places = project.json("stage", "open", "r", stage)
        artifacts, payload, files = part_of(stage)
        project.at(Path(places["artifacts"])).write(artifacts)
        project.at(Path(places["worktree"])).write(files | {"site/__pycache__/a.pyc": "x"})
        Path(places["output"]).write_text(json.dumps({"payload": payload | fields}))
        project.sfg("stage", "submit", "r", stage, "--continue", code=2)
        return Path(places["prompt"]).read_text()

    assert project.sfg("next", "r").stdout == (
        "Work at build~shop: It is due: triage succeeded. Your role is backend.\n"
        "  sfg stage open r build~shop\n"
        "  Then: pre-review\n"
    )
    assert "Our own brief." in do("build~shop")
    rejection = blocked("Round it.", file="shop/discount.py")
    do("peer-review~correctness", **rejection, changes_requested=["shop"])
    [step] = project.json("next", "r")["next"]
    assert (step["stage"], step["failure_class"]) == ("build~shop", "code-defect")
    assert step["why"] == "approvals sent it back. Round it."


def test_notes_tell_of_merged_squashed_and_other_commits_in_the_range(project):
    noted = writes({"payload": {"release_note": "Adds <b>it</b>."}})
    project.request(chain(f"touch $SFG_RUN; test $SFG_RUN != noted || {noted}"), name="noted")
    goals = {name: {"goal": f"Be {name}"} for name in ("old", "squashed", "unmerged")}
    project.commit({f"runs/{n}.run.yaml": {"pipeline": "p", "task": t} for n, t in goals.items()})
    project.sfg("init")
    project.sfg("reconcile", "--backlog", "run")
    project.git("merge", "-q", "sfg/old")
    project.git("tag", "v1")
    project.git("merge", "-q", "--no-edit", "sfg/noted")
    project.git("merge", "-q", "--squash", "sfg/squashed")
    project.git("commit", "-qm", "A message of our own")
    other = project.commit({"by-hand": ""})
    assert project.sfg("notes", "v1..HEAD").stdout == (
        "## Changes\n\n- Adds \\<b>it\\</b>. (`noted`)\n- Be squashed (`squashed`)\n\n"
        f"## Other commits\n\n- Change files ({other[:7]})\n"
    )
    assert project.json("notes", "HEAD") == {"runs": [], "other_commits": []}
    assert "no commit `v9`" in project.sfg("notes", "v9..", code=1).stderr
