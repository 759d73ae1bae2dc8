"""`sfg diff A B`, on runs that really ran."""

import json

import pytest

from sfg.catalog.errors import NotFoundError
from sfg.gitstore.comparison import texts as comparison_texts
from sfg.gitstore.comparison import words as comparison_words
from sfg.gitstore.comparison.records import RunSide
from sfg.gitstore.comparison.runs import compare
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.web.content.columns import side_by_side
from support.dashboard import dashboard, links_in, words
from support.model import KEY, call, emit
from support.project import Project, chain, writes
from support.tools import Tools

HOSTILE = "<script>window.ran=1</script>\x1b]0;title\x07"


def stages(word, *, lines, last):
    work = (
        f"echo {word} > word; echo same > same; seq {lines} > numbers; printf '\\0{word}' > blob; "
        f"mkdir {word}s; for n in $(seq 30); do echo {word}$n > {word}s/$n; done; "
        f'echo {word} > "$SFG_ARTIFACTS/note.md"; '
    )
    return chain(
        {"id": "make", "run": work + writes({"summary": word + HOSTILE * (word == "new")})},
        {"id": "append", "run": "echo more >> word"},
        {"id": "where", "run": 'printf \'{"summary": "In %s"}\' "$PWD/word" > "$SFG_OUTPUT"'},
        *last,
    )


@pytest.fixture(scope="module")
def ran(tmp_path_factory):
    """`old` and `new` have succeeded, `asks` waits, and `bad` was rejected."""
    project = Project.create(tmp_path_factory.mktemp("compared").resolve())
    old = stages("old", lines=1, last=[{"id": "asks", "run": "echo kept > kept"}])
    project.request(old, name="old")
    project.sfg("reconcile")
    new = stages("new", lines=9000, last=[{"id": "added", "run": "true"}])
    project.request(new, name="new", task={"goal": "Be new"})
    project.sfg("reconcile")
    waits = chain({"id": "make", "ask": "Make it?"}, {"id": "append", "run": "echo more >> word"})
    project.request(waits, {"runs/bad.run.yaml": {"pipeline": "absent"}}, name="asks")
    project.sfg("reconcile", code=1)
    return project


def compared(project, *arguments, **options):
    found = compare(Store(Repository(project.path)), *arguments, **options)
    return found, {pair.id: pair for pair in found.stages}


def test_a_difference_shows_at_the_stage_that_made_it(ran):
    found, pairs = compared(ran, "old", "new")
    assert {name: pair.differs for name, pair in pairs.items()} == {
        "make": ["prompt", "envelope", "artifacts", "code"],
        "append": [],
        "where": ["settings"],
        "added": ["presence"],
        "asks": ["presence"],
    }
    assert (pairs["added"].a, pairs["asks"].b) == (None, None)
    assert found.differs == ["task", "result", "base"]
    assert found.differences[0].patch.endswith("+goal: Be new\n")
    assert not any(d.path and d.path.startswith("runs/") for d in found.differences)
    by_path = {d.path: d for d in pairs["make"].differences}
    assert by_path["note.md"].patch == "@@ -1,1 +1,1 @@\n-old\n+new\n"
    assert (by_path["blob"].remark, by_path["blob"].patch) == ("A binary file.", "")
    assert (by_path["news/1"].only_in, by_path["olds/1"].only_in) == ("b", "a")
    assert "same" not in by_path

    same, pairs = compared(ran, "old", "old")
    assert not any(pair.differs for pair in (same, *pairs.values()))


def test_a_huge_difference_is_cut_and_counted(ran):
    def numbers(*only, **options):
        differences = compared(ran, "old", "new", *only, **options)[1]["make"].differences
        found = next(d for d in differences if d.path == "numbers")
        shown = sum(line.startswith("+") for line in found.patch.splitlines())
        assert shown + found.lines_left_out == found.added == 8999
        return shown, differences[-1].files_left_out

    assert numbers() == (98, 13)
    assert numbers(stat=True) == (0, 13)
    shown, files_left_out = numbers("make")
    assert 4000 < shown < 5000
    assert files_left_out == 0


def test_runs_that_have_not_got_far(ran):
    found, pairs = compared(ran, "old", "asks")
    assert found.notices == ["asks has not finished: it is waiting."]
    assert pairs["append"].differs == ["state", "settings"]
    assert pairs["make"].differences[0].patch.endswith("+Make it?\n")
    found, pairs = compared(ran, "bad", "old")
    assert (pairs, found.a.state) == ({}, "rejected")
    assert found.notices[0].startswith("bad has no stages to compare.")
    with pytest.raises(NotFoundError, match="Did you mean `make`"):
        compared(ran, "old", "new", "mke")


def test_the_text_opens_with_a_table_and_drives_no_terminal(ran):
    text = ran.sfg("diff", "old", "new").stdout
    title, _, header, *rows = text.splitlines()[:9]
    assert (title, header.split()) == ("old → new", ["STAGE", "STATE", "TIME", "DIFFERS", "IN"])
    assert [row.rpartition("  ")[2] for row in rows] == [
        *("prompt, envelope, artifacts, code", "-", "settings"),
        *("only in new", "only in old", "task, result, base"),
    ]
    assert "For more: sfg diff old new make" in text
    assert "window.ran" in text
    assert not set(text) & {"\x1b", "\x07", "\0"}
    stat = ran.sfg("diff", "old..new", "make", "--stat").stdout
    assert "code numbers  +8,999" in stat
    assert "@@" not in stat


def test_a_stage_beats_a_run_of_its_name(ran):
    assert "+++ b/kept" in ran.sfg("diff", "old", "asks").stdout
    assert ran.json("diff", "old..asks")["b"]["id"] == "asks"
    refusal = ran.sfg("diff", "old", "nev", code=1).stderr
    assert "has no stage `nev`" in refusal
    assert "Did you mean `new`?" in refusal
    assert "--attempt" in ran.sfg("diff", "old", "new", "--attempt", "1", code=1).stderr


@pytest.mark.slow
def test_the_page_the_route_and_the_tool_give_the_same(ran):
    printed = ran.json("diff", "old", "new", "--stat")
    assert Tools(ran)("compare_runs", runId="old", otherRunId="new", stageId="append") == ran.json(
        "diff", "old", "new", "append"
    )
    with dashboard(ran) as web:
        assert web.get("/api/runs/old/compare/new?stat=true").json() == printed
        assert "/runs/old/compare" in links_in(web.get("/runs/old").text)
        assert "/runs/old/compare/new" in links_in(web.get("/runs/old/compare").text)
        page = web.get("/runs/old/compare?other=+new+", follow_redirects=True)
        assert "only in new No such stage succeeded" in words(page)
        assert "<script>window" not in page.text
        assert "<script>window.ran=1</script>" in words(page)
        assert "/runs/old/compare/new?stage=make" in links_in(page.text)
        assert "git diff" in words(web.get("/runs/old/compare/new?stage=make"))
        for other in ("asks", "bad", "old"):
            assert web.get(f"/runs/old/compare/{other}").status_code == 200
        assert "Did you mean new?" in words(web.get("/runs/old/compare?other=nev"))


def test_line_endings_are_named_and_not_shown_as_equal_lines(project):
    for name, end, word in (("unix", r"\n", "old"), ("dos", r"\r\n", "new")):
        work = f"printf 'a{end}' > only; printf 'a{end}{word}{end}' > too"
        project.request(chain(work), name=name)
        project.sfg("reconcile")
    _, only, too = compared(project, "unix", "dos")[1]["s1"].differences
    assert (only.patch, only.remark) == ("", "Only the line endings differ: LF → CRLF.")
    assert too.patch.endswith(" a\n-old\n+new\n")
    assert too.remark == "The line endings differ too: LF → CRLF."


def test_clones_are_paired_by_number_also_in_folded_runs(project):
    project.settings["keep_runs"] = 1
    item = {"type": "object"}
    listed = {"type": "array", "items": {"$ref": "#/schemas/Item"}}
    split = {
        "run": 'cp items.json "$SFG_OUTPUT"',
        "io": {"output": {"schema": {"required": ["items"], "properties": {"items": listed}}}},
        "clone_cap": 3,
        "clone_mode": "parallel",
    }
    each = {"run": "true", "io": {"input": {"schema": {"$ref": "#/schemas/Item"}}}}
    pipeline = {"schemas": {"Item": item}, "stages": chain(split, each, "true")}
    for name, items in (("one", [{}]), ("two", [{}, {}]), ("none", "no list")):
        files = {"items.json": json.dumps({"payload": {"items": items}})}
        project.request(pipeline, files, name=name)
        project.sfg("reconcile", code=None)
    assert "refs/sfg/runs/one" not in project.refs()
    pairs = compared(project, "one", "two", "s2")[1]
    assert {name: pair.differs for name, pair in pairs.items()} == {
        "s2~1": [],
        "s2~2": ["presence"],
    }
    for order in (("none", "two"), ("two", "none")):
        pairs = compared(project, *order)[1]
        assert list(pairs) == ["s1", "s2~1", "s2~2", "s3"]
        assert pairs["s2~2"].differs == ["state"]


@pytest.mark.slow
def test_agents_prompts_differ_only_in_what_they_were_told(project, model):
    project.env["LOCAL_KEY"] = KEY
    provider = {"base_url": f"{model.url}/v1", "key_env": "LOCAL_KEY"}
    providers = {"priced": provider | {"price": {"input": 1000, "output": 0}}, "free": provider}
    told = {"system_prompt": "Write to ${STAGEFLOW_STAGE_ARTIFACTS_DIR}."}
    for name, used in (("short", "priced/m"), ("long", "free/m")):
        model.script("s1", call("write", path="essay", content=f"{name}\n"), emit())
        manifest = {"sfg.yaml": {"model": used, "providers": providers}}
        project.request(chain(told), manifest, name=name, task={"goal": f"Be {name}"})
        project.sfg("reconcile")
    found, pairs = compared(project, "short", "long")
    assert pairs["s1"].differs == ["model", "prompt", "code"]
    patch = pairs["s1"].differences[0].patch.splitlines()
    assert [line for line in patch if line[0] in "+-"] == ["-Goal: Be short", "+Goal: Be long"]
    assert [comparison_words.cost(side) for side in (found.a, found.b)] == ["$0.20", "unknown"]

    clone = project.clone()
    clone.git("fetch", "-q", "origin", "refs/sfg/runs/*:refs/sfg/runs/*")
    found, pairs = compared(clone, "short", "long")
    assert pairs["s1"].differs == ["model", "code"]
    assert "lacks the run's logs" in found.notices[0]


def test_noise_is_the_same_from_any_machine():
    def told(desk, attempt):
        return comparison_texts.without_noise(
            f'Read "{desk}/run/stages/plan/attempts/{attempt}/artifacts/plan.md" and '
            f"({desk}/{attempt}/worktree/a.py), with {desk}/{attempt}/scratch.\n"
            f"Project checkout: /my {attempt} files\n"
        )

    ours = told("/home/a/.local/state/sfg/shop-0123abcd/fix/0123456789ab", 1)
    assert ours == told("/var/sfg/work-fedcba98/fix.2/ba9876543210", 3)
    assert "(<checkout>/a.py)" in ours


@pytest.mark.parametrize(
    ("first", "second", "said"),
    [
        ((10, 0.5, 9), (4, 0.75, 9), "took 6.0s less (-60%) and cost $0.25 more (+50%)."),
        ((0, 0, 0), (90, 0, 0), "took 1m30s more."),
        ((1, 1, 5), (1.01, 1, 5), "took as long and cost the same."),
        ((None, 1, 10), (1, None, 5), "used 5 tokens less (-50%). Not every price is known."),
    ],
)
def test_the_balance(first, second, said):
    unset = dict.fromkeys(("reason", "commit", "pipeline", "base", "fork"))
    sides = (
        RunSide(id="b", state="succeeded", seconds=seconds, cost_usd=usd, tokens=tokens, **unset)
        for seconds, usd, tokens in (first, second)
    )
    assert comparison_words.balance(*sides) == f"b {said}"


def test_columns_pair_lines_and_mark_words():
    patch = "@@ -1,2 +1,3 @@\n same\n-Be <b> short.\n+Be <b> very long.\n+\n"
    assert list(side_by_side(patch))[1:] == [
        ("same", "same", "same"),
        ("changed", "Be &lt;b&gt; <mark>short</mark>.", "Be &lt;b&gt; <mark>very long</mark>."),
        ("changed", None, ""),
    ]
