"""The command line as people meet it."""

import json
import subprocess

import pytest

from sfg.controller.cli import lanes
from support.project import chain, diamond, need, until

VERBS = [
    ("status",),
    ("reconcile",),
    ("watch",),
    ("run", "p"),
    ("log", "r"),
    ("show", "r"),
    ("diff", "r"),
]


@pytest.mark.parametrize("verb", [*VERBS, ("init",), ("validate",)])
def test_outside_a_repository_one_line_says_so(project, verb):
    project.env["GIT_CEILING_DIRECTORIES"] = str(project.scratch)
    [line] = project.sfg(*verb, code=1, cwd=project.scratch / "home").stderr.splitlines()
    assert "not in a git repository" in line


@pytest.mark.parametrize("verb", VERBS[:4])
def test_with_no_commits_one_line_says_so(project, verb):
    [line] = project.sfg(*verb, code=1).stderr.splitlines()
    assert "no commits yet" in line


@pytest.mark.parametrize(
    ("setting", "cause"),
    [
        ("objectFormat = sha256", "SHA-256"),
        ("refStorage = reftable", "reftable"),
        ("novel = 1", "novel"),
    ],
)
def test_a_repository_that_cannot_be_opened_is_one_line_with_the_cause(project, setting, cause):
    project.write(
        {".git/config": f"[core]\nrepositoryFormatVersion = 1\n[extensions]\n{setting}\n"}
    )
    [line] = project.sfg("status", code=1).stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    "args", [("nonsense",), ("status", "--nonsense"), ("log",), ("-C", "absent", "status"), ()]
)
def test_a_usage_error_never_exits_with_2(project, args):
    assert project.sfg(*args, code=1).stderr


def test_init_gives_a_pipeline_that_runs_and_overwrites_nothing(project):
    project.commit({"README": "A project"})
    assert "sfg run hello --dirty" in project.sfg("init").stdout
    assert project.sfg("validate", "--strict").stdout == "Nothing wrong in 1 file.\n"
    assert project.json("run", "hello", "--dirty")["state"] == "succeeded"

    project.write({"sfg.yaml": "# Mine"})
    assert project.json("init")["written"] == []
    assert (project.path / "sfg.yaml").read_text() == "# Mine"


def test_validate_reads_the_working_tree_and_prints_positions(project):
    project.write(
        {
            "ci/p.pipeline.yaml": "id: p\nstages:\n  - {id: a, rnu: x}\n",
            "t.task.yaml": "id: t\ngoal: g",
        }
    )
    first = project.sfg("validate", code=1).stdout.splitlines()[1]
    assert (
        first == "ci/p.pipeline.yaml:3:13: Unknown key `rnu`. Did you mean `run`? "
        "[pipeline.invalid_shape]"
    )
    assert project.json("validate", "ci", code=1)["summary"] == {"errors": 2, "warnings": 0}
    assert project.json("-C", "ci", "validate", "../t.task.yaml")["ok"]
    assert "no such file" in project.sfg("validate", "absent.yaml", code=1).stdout


def test_schema_needs_no_repository(project):
    schema = json.loads(project.sfg("schema", "request", cwd=project.scratch).stdout)
    assert schema["anyOf"] == [{"required": ["pipeline"]}, {"required": ["fork"]}]
    assert "pipeline" in json.loads(project.sfg("schema").stdout)


def test_status_shows_a_table_and_a_graph(project):
    project.run(diamond("echo Linted", "echo 2 failed; exit 1"), code=1)
    header, row = project.sfg("status").stdout.splitlines()
    assert header.split() == ["RUN", "PIPELINE", "STATE", "STAGES", "TOOK", "COST"]
    assert row.split()[:4] == ["r", "p", "failed", "4/4"]

    page = project.sfg("status", "r").stdout.splitlines()
    assert [line[:23].rstrip() for line in page[2:8]] == [
        "  ✓    start  succeeded",
        "  ├─╮",
        "  ✓ │  left   succeeded",
        "  │ ✗  right  failed",
        "  ├─╯",
        "  -    join   skipped",
    ]
    assert page[-3:] == [
        "command_failed: right: The command exited with 1: 2 failed",
        "Read the output with `sfg log`. `sfg retry` runs it again.",
        "  sfg log r right",
    ]


def test_lines_cross_where_they_must_and_a_wide_graph_is_a_list():
    crossing = {"a": [], "b": [], "c": ["a", "b"], "d": ["a", "c"]}
    assert [row.drawing for row in lanes.draw(crossing)] == [
        "●",
        "├─╮",
        "│ │ ●",
        "├─│─╯",
        "● │",
        "├─╯",
        "●",
    ]
    wide = {"root": []} | {f"s{n}": ["root"] for n in range(50)}
    assert lanes.draw(wide) == [lanes.Row("", stage) for stage in wide]


def test_a_mistyped_name_gets_a_suggestion(project):
    project.run(chain({"id": "build", "run": 'touch "$SFG_ARTIFACTS/report.md"'}), name="release")
    assert "Did you mean `release`?" in project.sfg("status", "relaese", code=1).stderr
    assert "Did you mean `build`?" in project.sfg("log", "release", "biuld", code=1).stderr
    assert (
        "Did you mean `report.md`?"
        in project.sfg("show", "release", "build", "reprot.md", code=1).stderr
    )
    assert (
        "no attempt 2" in project.sfg("show", "release", "build", "--attempt", "2", code=1).stderr
    )


def test_an_option_that_is_about_one_stage_is_not_dropped_unseen(project):
    project.run(chain("touch made"))
    for verb, *options in (
        ("show", "--checks"),
        ("show", "--attempt", "1"),
        ("diff", "--attempt", "1"),
    ):
        said = project.sfg(verb, "r", *options)
        assert f"sfg {verb} r STAGE" in said.stderr
        assert said.stdout == project.sfg(verb, "r").stdout
    assert "No stage of r has an attempt 7" in project.sfg("log", "r", "--attempt", "7").stderr


def test_show_and_diff_give_exact_bytes_to_a_pipe(project):
    project.run(chain("printf '\\000\\377\\r\\n' | tee blob > \"$SFG_ARTIFACTS/blob\""))
    [path] = project.json("show", "r", "s1")["artifacts"]
    assert project.sfg("show", "r", path, text=False).stdout == b"\0\xff\r\n"
    assert project.json("show", "r", "s1", "blob")["content"] == "AP8NCg=="
    assert project.json("diff", "r")["files"] == [{"path": "blob", "status": "A"}]
    project.git("apply", input=project.sfg("diff", "r").stdout)
    assert (project.path / "blob").read_bytes() == b"\0\xff\r\n"


def test_control_characters_do_not_reach_the_terminal(project):
    hostile = "printf 'a\\033]0;title\\007\\033[2J\\302\\233b\\n' | tee f \"$SFG_ARTIFACTS/f\""
    project.request(chain(f"{hostile}; exit 1"))
    verbs = [
        ("status",),
        ("status", "r"),
        ("log", "r"),
        ("show", "r", "s1"),
        ("show", "r", "s1", "f"),
        ("diff", "r", "s1"),
    ]
    for verb in [("reconcile",), *verbs]:
        shown = project.on_a_terminal(*verb)
        assert "title" in shown or verb == ("status",)
        assert not any(raw in shown for raw in ("\x1b]", "\x07", "\x1b[2J", "\x9b"))
    assert "\x1b" not in project.git("log", "refs/sfg/runs/r")


def test_progress_is_live_on_a_terminal_and_plain_elsewhere(project):
    project.commit({"p.pipeline.yaml": {"id": "p", "stages": chain("true")}})
    assert project.sfg("run", "p", "--id", "r").stdout.splitlines() == [
        "r: queued",
        "r: s1 started",
        "r: s1 succeeded",
        "r: run succeeded",
        "It changed no files.",
    ]
    live = project.on_a_terminal("run", "p")
    assert "\x1b[?25l" in live
    assert "s1 started" not in live


def test_colour_is_for_terminals_that_want_it(project):
    project.run(chain("true"))
    assert "\x1b[32msucceeded" in project.on_a_terminal("status")
    assert "\x1b" not in project.on_a_terminal("status", NO_COLOR="1")


def test_a_closed_pipe_is_no_error_and_stops_no_work(project):
    project.request(chain("seq 100000", "true"))
    for command in ("sfg reconcile | true", "sfg log r s1 | head -1", "sfg status | true"):
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", command],
            cwd=project.path,
            env=project.env,
            capture_output=True,
        )
        assert (done.returncode, done.stderr) == (0, b"")
    assert project.status()["state"] == "succeeded"


def test_log_follows_a_live_stage_and_status_watches_the_run(project):
    project.request(chain(f"echo early; {project.blocking()}; echo late", "echo next"))
    project.start("reconcile")
    project.await_blocked()
    one = project.start("log", "r", "s1", "-f", stdout=subprocess.PIPE, text=True)
    every = project.start("log", "r", "-f", stdout=subprocess.PIPE, text=True)
    watch = project.start("status", "r", "--watch", stdout=subprocess.PIPE, text=True)
    assert one.stdout.readline() == "early\n"
    assert every.stdout.readline() == "s1 │ early\n"
    assert watch.stdout.readline().startswith("r running")

    project.unblock()
    assert one.stdout.read() == "late\n"
    assert every.stdout.read() == "s1 │ late\ns2 │ next\n"
    assert "r succeeded" in watch.stdout.read()
    until(lambda: [process.poll() for process in (one, every, watch)] == [0, 0, 0])


def test_the_shell_completes_verbs_runs_stages_and_pipelines(project):
    need("bash")
    project.run(chain("true", "true"), name="release")

    def complete(line):
        words = {
            "COMP_WORDS": line,
            "COMP_CWORD": str(line.count(" ")),
            "_SFG_COMPLETE": "complete_bash",
        }
        return project.sfg(env=project.env | words).stdout.split()

    assert complete("sfg sta") == ["status", "stats", "stage"]
    assert complete("sfg status re") == ["release"]
    assert complete("sfg log release s") == ["s1", "s2"]
    assert complete("sfg run p") == ["p"]


def test_status_starts_without_the_heavy_libraries(project):
    project.run(chain("true"), {"sfg.yaml": {"version": 1}})
    for args in (("status",), ("status", "r")):
        imports = project.sfg(*args, env=project.env | {"PYTHONPROFILEIMPORTTIME": "1"}).stderr
        assert "pygit2" in imports
        assert not [name for name in ("pydantic", "rich", "jsonschema") if f" {name}\n" in imports]
