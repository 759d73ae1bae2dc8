"""`init --host`, `hosts`, `doctor` and `secrets`."""

import json
import shutil

import pytest
import yaml

from support.project import PATH, chain


def only(project, *stand_ins):
    """A PATH with none of the machine's agents. The stand-ins only tell their version."""
    folder = project.scratch / "programs"
    folder.mkdir()
    for name in ("git", "sh", "sfg"):
        (folder / name).symlink_to(shutil.which(name, path=PATH))
    for name in stand_ins:
        (folder / name).write_text("#!/bin/sh\necho 1.2.3\n")
        (folder / name).chmod(0o755)
    project.env["PATH"] = str(folder)


@pytest.mark.parametrize(
    ("installed", "picked"), [((), "builtin"), (("codex",), "codex"), (("codex", "pi"), "pi")]
)
def test_init_picks_a_host_that_is_installed_and_prefers_a_login(project, installed, picked):
    only(project, *installed)
    project.write({"../home/.pi/agent/auth.json": '{"a": {}}'})
    project.sfg("init")
    manifest = yaml.safe_load((project.path / "sfg.yaml").read_text())
    assert (manifest["agent"], manifest["project_context"]) == (picked, True)
    project.sfg("validate", "--strict")


def test_init_adds_one_skill_for_each_tool_and_overwrites_nothing(project):
    project.write({".codex/skills/sfg/SKILL.md": "mine"})
    assert "Did you mean `claude`" in project.sfg("init", "--host", "cluade", code=1).stderr
    assert not (project.path / "sfg.yaml").exists()
    done = project.json("init", "--host", "claude-code, codex", "--host", "Gemini")
    assert done["written"][2:] == [".claude/skills/sfg/SKILL.md", ".gemini/skills/sfg/SKILL.md"]
    assert (done["host"], (project.path / ".codex/skills/sfg/SKILL.md").read_text()) == (
        "claude",
        "mine",
    )
    assert project.json("init", "--host", "claude")["written"] == []


def test_hosts_lists_each_with_where_it_enforces_what(project):
    only(project, "goose")
    project.write({"sfg.yaml": {"hosts": {"goose": {"command": "goose acp"}}}})
    hosts = {host["name"]: host for host in project.json("hosts")["hosts"]}
    assert [hosts[name]["installed"] for name in ("builtin", "codex", "goose")] == [
        True,
        False,
        True,
    ]
    assert hosts["manual"]["enforces"] == {
        "writes": "audit",
        "secrets": "audit",
        "network": "prompt",
    }
    assert "tool-call" in project.sfg("hosts", cwd=project.scratch).stdout


def test_doctor_gives_the_fix_for_each_miss(project):
    only(project, "codex")
    agents = [{"system_prompt": "Go.", "agent": name} for name in ("codex", "gemini")]
    project.request(chain(*agents, {"run": "x", "secrets": "DEPLOY"}))
    shown = project.sfg("doctor", code=1).stdout
    for words in ("version 1.2.3", "codex login", "npm install -g @google", "secrets set DEPLOY"):
        assert words in shown
    assert "share your account" in shown
    project.request(chain(agents[0]))
    project.sfg("secrets", "set", "OPENAI_API_KEY", input="dummy-key", stdin=None)
    assert "dummy-key" not in project.sfg("doctor").stdout


def test_doctor_says_in_a_new_project_that_no_agent_could_run_yet(project):
    only(project)
    project.sfg("init")
    assert "Set `model` in sfg.yaml" in project.sfg("doctor").stdout


def test_secrets_are_private_never_shown_and_a_broken_file_is_not_overwritten(project):
    project.sfg("secrets", "set", "PIN", input="0123\r\n", stdin=None)
    listed = project.json("secrets")
    file = project.scratch / "home/.config/sfg/secrets.json"
    assert (listed["secrets"], file.stat().st_mode & 0o777) == (["PIN"], 0o600)
    project.run(chain({"run": 'test "$PIN" = 0"12"3', "secrets": "PIN"}))
    assert "Give only the name" in project.sfg("secrets", "set", "A=b", code=1).stderr
    assert "UTF-8 text" in project.sfg("secrets", "set", "EMPTY", code=1).stderr
    assert "`command` or `url`" in project.sfg("secrets", "set-server", "x", "{}", code=1).stderr

    file.write_text('{"secrets": ["private-value"]}')
    said = project.sfg("secrets", "set", "B", input="b", stdin=None, code=1).stderr
    assert (f"{file}:1:13" in said, "private-value" in said) == (True, False)
    assert "private-value" in file.read_text()


def test_a_secret_is_never_cut_short_and_a_bad_name_leaves_no_copy_of_the_file(project):
    longest = "é" * 32768
    project.sfg("secrets", "set", "A", input=longest, stdin=None)
    for value in ("a" * 65536 + "\nmore", f"{longest}é", f"x{longest}"):
        assert (
            "65,536" in project.sfg("secrets", "set", "A", input=value, stdin=None, code=1).stderr
        )
    for name in ("", "\udcff"):
        assert "name" in project.sfg("secrets", "set-server", name, "{command: x}", code=1).stderr
    [file] = (project.scratch / "home/.config/sfg").iterdir()
    assert json.loads(file.read_text()) == {"secrets": {"A": longest}}


def test_a_routing_key_that_fits_no_stage_is_pointed_out(project):
    manifest = {"agent": "codex", "routing": {"stages": {"s1": "pi"}, "roles": {"reviwer": "pi"}}}
    files = {"sfg.yaml": manifest, "roles/reviewer.md": "Review."}
    project.request(chain({"system_prompt": "Go.", "role": "reviewer"}), files)
    shown = project.sfg("validate").stdout
    assert (shown.count("unused_routing"), "Did you mean `reviewer`" in shown) == (1, True)
