"""The README's first steps, and the examples, in a small project."""

import re
import shlex
import shutil

import pytest

from support.github import REPOSITORY
from support.hosts import DONE, Host, manifest_for
from support.model import call, emit
from support.project import ROOT, need_sandbox

pytestmark = pytest.mark.slow
FILES = {
    "Makefile": b"test:\n\tfor t in tests/*.sh; do sh -e $$t || exit 1; done\n"
    b"update:\n\tcp latest.txt lock.txt\n",
    "src/greeting": "helo\n",
    "tests/present.sh": "test -e src/greeting\n",
}


def copy(project, name, files=None):
    shutil.copytree(ROOT / "examples" / name, project.path / name)
    for trigger in project.path.glob("*/*.trigger.yaml"):
        trigger.write_text(trigger.read_text().replace("team/project", REPOSITORY))
    project.commit(FILES | (files or {}))
    project.sfg("validate", "--strict")


def write(path, content):
    return call("write", path=path, content=content)


def test_a_labelled_issue_becomes_a_pull_request(project, model, team, github):
    copy(project, "fix-issue")
    team.push()
    project.sfg("reconcile")
    model.script("reproduce", write("tests/spelling.sh", "grep hello src/greeting\n"), emit())
    model.script("fix", write("src/greeting", "hello\n"), emit(summary="A typo"))
    issue = github.open_issue("stranger", "The greeting is misspelt")
    github.act("maintainer", "labeled", issue, "sfg")
    project.sfg("reconcile", code=2)
    assert "The greeting is misspelt" in model.asked_by("reproduce")[0].text
    github.comment("maintainer", "/sfg approve", issue)
    project.sfg("reconcile")
    [pull] = github.pulls.values()
    assert "A typo" in pull["body"]
    assert team.origin.git("show", f"{pull['head']}:src/greeting") == "hello"


def test_a_new_pull_request_is_reviewed_from_three_angles(project, model, team, github):
    need_sandbox()
    copy(project, "review")
    team.push()
    project.sfg("reconcile")
    author = team.clone("author")
    head = author.commit({"src/greeting": "hallo\n"})
    number = github.propose("maintainer", "Greet in German", "german", owner="fork", sha=head)
    author.git("push", "-q", "origin", f"HEAD:refs/pull/{number}/head")
    for angle in ("correctness", "security", "tests"):
        model.script(angle, emit({"findings": [{"file": "src/greeting", "problem": f"{angle}!"}]}))
    model.script("sum-up", emit(summary="Nothing tests the greeting"))
    project.sfg("reconcile")
    [run] = project.states()
    assert "+hallo" in project.sfg("show", run, "changes", "changes.diff").stdout
    assert "security!" in model.asked_by("sum-up")[0].text
    assert "Nothing tests the greeting" in github.said(number)[-1]


def test_dependencies_are_updated_and_an_agent_is_called_only_if_they_break(project, model):
    check = 'test "$(cat lock.txt)" != 3 || grep new src/greeting\n'
    copy(project, "update-dependencies", {"latest.txt": "2", "lock.txt": "1", "tests/v.sh": check})
    project.sfg("run", "update-dependencies", "--id", "calm")
    assert (project.changes("sfg/calm"), model.requests) == (["M lock.txt"], [])

    project.commit({"latest.txt": "3"})
    model.script("adapt", write("src/greeting", "new\n"), emit())
    project.sfg("run", "update-dependencies", "--id", "rough")
    assert project.changes("sfg/rough") == ["M lock.txt", "M src/greeting"]


def test_each_file_is_migrated_by_its_own_clone(project, model):
    copy(project, "migrate", {"src/a b": "old_name\n", "src/é": "old_name\n"})
    model.script("each~1", write("src/a b", "new_name\n"), emit())
    model.script("each~2", write("src/é", "new_name\n"), emit())
    project.sfg("run", "migrate", "--id", "r", "--goal", "Rename", "--input", "pattern=old_name")
    assert "src/a b" in model.asked_by("each~1")[0].text
    assert project.git("grep", "-c", "new_name", "sfg/r", "--", "src").count(":1") == 2


def test_a_migration_fails_if_its_folder_is_not_there(project, model):
    copy(project, "migrate")
    project.git("mv", "src", "lib")
    project.git("commit", "-qm", "Move the code")
    project.sfg("run", "migrate", "--id", "r", "--input", "pattern=helo", code=1)
    assert "'src'" in project.sfg("log", "r", "list").stdout


def test_the_readmes_first_steps_work_as_they_are_written(project, server):
    readme, claude = (ROOT / "README.md").read_text(), Host("claude")
    section = readme.split("## In your own repository")[1].split("\n## ")[0]
    manifest = manifest_for(project, server, "claude") | {"agent": "claude", "model": claude.model}
    project.commit({"sfg.yaml": manifest, "tests/test_it.py": "def test(): pass"})
    for command in re.findall(r"(?m)^sfg (.*)", section):
        project.sfg(*shlex.split(command, comments=True))
    project.commit(dict(re.findall(r"(?s)```yaml\n# (\S+)\n(.*?)```", section)))
    server.script("implement", claude.shell("mkdir src; touch src/login.py"), emit(), DONE)
    project.sfg("reconcile", code=2)
    project.sfg("answer", "fix-login", "sign-off-1", "approve", "--continue")
    assert project.changes("sfg/fix-login") == ["A src/login.py"]
