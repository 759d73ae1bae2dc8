import asyncio

import pytest

from sfg.catalog.plan import Stage
from sfg.controller.engine.attempts.output import Excerpt
from sfg.controller.tools import registry, remote
from sfg.controller.tools.tool import RESULT_BYTES, ToolContext, ToolError
from support.project import is_running, until

PREFIX = "stages/a/attempts/1/artifacts"


@pytest.fixture
def use(project):
    project.commit(
        {"src/a.py": "one\ntwo\nTwo\n", "src/deep/b.txt": "two\n", ".gitignore": "build"}
    )
    project.write({"build/c.py": "two\n", "new.py": "two\n"})
    stage = Stage(id="a", system_prompt="x")
    context = ToolContext(
        stage, project.path, project.scratch / "run", PREFIX, project.scratch / "library"
    )
    context.artifacts.mkdir(parents=True)
    return lambda name, **arguments: registry.call(
        registry.tools_for(stage), name, arguments, context
    )


def test_read_pages_through_a_file(use):
    assert use("read", path="src/a.py") == "one\ntwo\nTwo\n"
    assert (
        use("read", path="src/a.py", offset=2, limit=1)
        == "two\n\n[There is more. Go on at offset 3.]"
    )


def test_a_very_long_line_is_cut_and_counts_as_one(use, project):
    project.write({"long": "x" * 300_000 + "\nsecond\n"})
    assert "[The line goes on.]" in use("read", path="long")
    assert use("read", path="long", offset=2) == "second\n"


def test_edit_replaces_one_certain_match_and_keeps_line_ends(use, project):
    project.write({"dos.txt": b"a\r\nb\r\n\xe9\r\nb\r\n"})
    with pytest.raises(ToolError, match="occurs 2 times"):
        use("edit", path="dos.txt", old_text="b", new_text="x")
    use("edit", path="dos.txt", old_text="a\nb", new_text="c\nd")
    assert (project.path / "dos.txt").read_bytes() == b"c\r\nd\r\n\xe9\r\nb\r\n"


def test_searches_see_new_files_and_not_ignored_ones(use):
    assert use("grep", pattern="^two$", glob="*.py").split() == ["new.py:1:two", "src/a.py:2:two"]
    assert use("grep", pattern="two", path="src/a.py", ignore_case=True).split() == [
        "src/a.py:2:two",
        "src/a.py:3:Two",
    ]
    assert use("find", pattern="*.py").split() == ["new.py", "src/a.py"]
    assert use("find", pattern="src/**/*.py") == "src/a.py"
    assert use("find", pattern="b.txt", path="src") == "src/deep/b.txt"
    assert use("ls", path="src").split() == ["a.py", "deep/"]


@pytest.mark.parametrize(
    ("pattern", "found"),
    [
        ("**/src/**/a.py", "src/a.py"),
        ("**/src/**/b.txt", "src/deep/b.txt"),
        ("./src/*.py", "src/a.py"),
        ("src/**", "src/a.py src/deep/b.txt"),
        ("deep/*.txt", "src/deep/b.txt"),
        ("*.{txt,md}", "src/deep/b.txt"),
        ("[ab].*", "src/a.py src/deep/b.txt"),
    ],
)
def test_both_searches_read_a_glob_alike(use, pattern, found):
    assert use("find", pattern=pattern).split() == found.split()
    matches = use("grep", pattern="^two$", glob=pattern).split()
    assert [match.partition(":")[0] for match in matches] == found.split()


def test_searches_take_and_give_names_as_they_are(use, project):
    project.write({"app/[id]/é.tsx": "three\n"})
    assert use("grep", pattern="three", path="app/[id]", glob="*.tsx") == "app/[id]/é.tsx:1:three\n"
    assert use("find", pattern="*.tsx", path="app/[id]") == "app/[id]/é.tsx"


def test_an_artifact_can_be_named_either_way_and_read_back(use):
    for path in ("notes/a.md", f"{PREFIX}/notes/a.md"):
        assert use("write_stage_artifact", path=path, content="text") == f"{PREFIX}/notes/a.md"
    assert use("read", path=f"{PREFIX}/notes/a.md") == "text"
    assert use("grep", pattern="text", path=PREFIX) == f"{PREFIX}/notes/a.md:1:text\n"
    assert use("find", pattern="*.md", path=PREFIX) == f"{PREFIX}/notes/a.md"


def test_bash_reports_failure_bounds_output_and_times_out(use):
    assert use("bash", command="echo no >&2; exit 3") == "no\n\n[It exited with 3.]"
    assert len(use("bash", command="seq 1000000")) < RESULT_BYTES + 100
    with pytest.raises(ToolError, match=r"stopped after 0\.1 seconds"):
        use("bash", command="sleep 600", timeout=0.1)


@pytest.mark.parametrize(
    ("name", "arguments", "words"),
    [
        ("read", {"path": "../home/.gitconfig"}, "outside"),
        ("read", {"path": "link/.gitconfig"}, "outside"),
        ("read", {"path": "absent"}, "no file"),
        ("read", {"path": "a\0b"}, "null"),
        ("read", {}, "path: Field required"),
        ("write", {"path": "link/x", "content": ""}, "outside"),
        ("write", {"path": ".git/config", "content": ""}, "git's own"),
        ("write", {"path": "src", "content": ""}, "not a file"),
        ("write_stage_artifact", {"path": "../../2/x", "content": ""}, "must be inside"),
        ("edit", {"path": "new.py", "old_text": "absent", "new_text": ""}, "not in new.py"),
        ("grep", {"pattern": "("}, "Unmatched|parenthes"),
        ("find", {"pattern": "{a,b}" * 40}, "too many"),
        ("teleport", {}, "no tool"),
    ],
)
def test_a_bad_call_is_an_error_that_the_model_can_act_on(use, project, name, arguments, words):
    (project.path / "link").symlink_to(project.scratch / "home")
    with pytest.raises(ToolError, match=words):
        use(name, **arguments)


def test_an_excerpt_is_the_head_and_the_tail():
    excerpt = Excerpt(head=3, tail=4)
    excerpt.write(b"abcde")
    assert excerpt.content() == b"abcde"
    for chunk in (b"fg", b"hijklm", b"n"):
        excerpt.write(chunk)
    assert excerpt.content() == b"abc\n[sfg: 7 bytes left out]\nklmn"


@pytest.mark.slow
def test_an_mcp_server_that_never_answers_is_ended(tmp_path, monkeypatch):
    monkeypatch.setattr(remote, "_CONNECT_SECONDS", 1)
    server = {"command": "sh", "args": ["-c", "echo $$ > pid; cat > heard"], "cwd": str(tmp_path)}

    async def connect():
        with pytest.raises(ToolError, match="no answer"):
            await remote.tools_of("mute", server)
        await asyncio.to_thread(until, lambda: not is_running((tmp_path / "pid").read_text()))

    asyncio.run(connect())
