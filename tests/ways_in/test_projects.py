import shutil
from concurrent.futures import ThreadPoolExecutor

import pytest

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.controller.engine.machine import projects
from support.project import Project


@pytest.fixture(autouse=True)
def own_settings(project, monkeypatch):
    monkeypatch.setenv("HOME", project.env["HOME"])
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    project.commit({"docs/a.md": "a"})


def another(project, path):
    (project.scratch / path).parent.mkdir(exist_ok=True)
    made = Project.create(project.scratch, path)
    made.commit()
    return made


def test_every_way_into_a_repository_is_one_project(project):
    (link := project.scratch / "link").symlink_to(project.path)
    project.git("worktree", "add", "-q", "-b", "side", str(linked := project.scratch / "linked"))
    ways = [linked, link, link / "docs", project.path / ".git", project.path]
    one = projects.Project("project", project.path, "side")
    assert {projects.add(way) for way in ways} == {one}
    assert {projects.find(str(way)) for way in ways} == {one}
    assert projects.add(link, "shop", "main") == ("shop", project.path, "main")
    assert projects.remove(str(linked)).name == "shop"
    assert projects.registered() == []


def test_folders_of_one_name_get_names_of_their_own_even_at_once(project):
    paths = [another(project, f"{number}/My App").path for number in range(6)]
    with ThreadPoolExecutor(6) as pool:
        added = list(pool.map(projects.add, paths))
    assert sorted(added) == projects.registered()
    assert {each.name for each in added} == {"my-app", *(f"my-app-{n}" for n in range(2, 7))}
    with pytest.raises(SfgError, match="`my-app` is the name of"):
        projects.add(project.path, "my-app")
    with pytest.raises(SfgError, match="Try `a-b`"):
        projects.add(project.path, "A/b")


def test_a_project_that_has_gone_can_be_moved_or_removed(project):
    inner = another(project, "project/inner")
    projects.add(inner.path)
    shutil.rmtree(inner.path / ".git")
    with pytest.raises(SfgError, match="sfg projects remove inner"):
        projects.find("inner").store()  # And not the repository around it.
    assert projects.remove(str(inner.path)).name == "inner"

    projects.add(project.path)
    moved = project.path.rename(project.scratch / "moved")
    assert projects.add(moved, "project") == projects.find("project") == ("project", moved, "main")
    assert len(projects.registered()) == 1


def test_only_what_is_registered_is_found(project, monkeypatch):
    other = another(project, "other")
    projects.add(project.path)
    monkeypatch.chdir(project.path)
    assert projects.find(".").name == projects.find("./docs").name == "project"
    for typed in ("docs", "", "a\0b", "x" * 5000, str(other.path), "../other"):
        with pytest.raises(NotFoundError, match="sfg projects add"):
            projects.find(typed)


def test_a_branch_is_needed_and_its_manifest_counts(project):
    project.git("switch", "-q", "--detach")
    with pytest.raises(SfgError, match="--branch"):
        projects.add(project.path)
    with pytest.raises(SfgError, match="no branch `mian`"):
        projects.add(project.path, branch="mian")
    project.commit({"sfg.yaml": {"remote": "theirs", "branch": "theirs"}})
    store = projects.add(project.path, branch="main").store()
    assert (store.remote, store.watched_tip()) == (None, project.git("rev-parse", "main"))


@pytest.mark.parametrize(
    "content", ["{", "[]", '{"projects": {"a": {"path": ".", "branch": "b"}}}']
)
def test_a_damaged_list_is_named_and_kept(project, content):
    projects.add(project.path)
    projects.file().write_text(content)
    with pytest.raises(SfgError, match=r"projects\.json is no list of projects"):
        projects.add(project.path)
    assert projects.file().read_text() == content


def test_the_verbs(project):
    entry = {"name": "project", "path": str(project.path), "branch": "main"}
    assert project.json("projects", "add") == entry | {"changed": True}
    assert project.json("projects", "list") == {"projects": [entry | {"error": None}]}
    project.git("branch", "-m", "trunk")
    assert "`main` has no commit" in project.sfg("projects", "list").stdout
    assert project.json("projects", "remove", "project") == entry
