"""An eval's file and its datasets, read in-process."""

import json

import pytest
import yaml

from sfg.catalog import datasets, limits
from sfg.catalog.catalog import Catalog
from sfg.catalog.evals import read_eval
from sfg.catalog.findings import Report

AGENT = "id: desk\nname: Desk\ninstructions: Help.\n"
EXISTS = {"id": "g", "type": "field", "checks": [{"path": "final_reply", "op": "exists"}]}
STAGE = {"kind": "stage", "pipeline": "p", "stage": "s"}


class Files(dict):
    def paths(self):
        return list(self)

    def read(self, path):
        content = self.get(path)
        if isinstance(content, dict):
            content = yaml.safe_dump(content, sort_keys=False)
        return content.encode() if isinstance(content, str) else content


def read(files=None, **fields):
    file = {
        "version": 1,
        "id": "e",
        "target": {"kind": "agent", "agent": "desk"},
        "dataset": "./d.jsonl",
        "graders": [EXISTS],
    }
    usual = {"agents/desk.agent.yaml": AGENT, "evals/d.jsonl": '{"id": "a", "input": "Hi"}'}
    catalog = Catalog(Files(usual | {"evals/e.eval.yaml": file | fields} | (files or {})))
    report = Report()
    found = read_eval(catalog, catalog.document("evals/e.eval.yaml", "eval", report), report)
    return found, "\n".join(map(str, report.findings))


def cases(path, content):
    report = Report()
    rows = datasets.read_cases(
        path, content.encode() if isinstance(content, str) else content, report
    )
    return [row.case.written() for row in rows], "\n".join(map(str, report.findings))


def test_the_defaults_depend_on_the_target():
    agent, said = read()
    assert (said, agent.file.max_cost_usd, agent.file.concurrency) == ("", 1, 2)
    assert agent.cases[0].input == {"script": ["Hi"]}
    files = {
        "s/one.stage.yaml": {"id": "one", "run": "true"},
        "evals/d.jsonl": '{"id":1,"input":{}}',
    }
    for path in ("../s/one.stage.yaml", "s/one.stage.yaml"):
        stage, said = read(files, target={"kind": "stage", "file": path})
        assert (said, stage.file.max_cost_usd, stage.file.concurrency) == ("", 2, 4)
        assert (stage.stage.id, stage.cases[0].id) == ("one", "1")


def check(**fields):
    return {"graders": [EXISTS | {"checks": [{"path": "a"} | fields]}]}


@pytest.mark.parametrize(
    ("fields", "said"),
    [
        ({"id": "other"}, "e.eval.yaml:2:5: The id `other` must be the file's name"),
        ({"version": 2}, "`version` must be 1"),
        ({"defaults": {"repeat": 2}}, "Did you mean `repeats`?"),
        ({"defaults": {"repeats": 11}}, "`repeats` must be less than or equal to 10"),
        ({"defaults": {"pass_threshold": 80}}, "`pass_threshold` must be less than or equal to 1"),
        ({"target": {"kind": "agent", "agent": "dsk"}}, "no agent `dsk`. Did you mean `desk`?"),
        ({"target": {"kind": "stage", "stage": "s"}}, "has `pipeline` and `stage`, or `file`"),
        ({"dataset": "../../d.jsonl"}, "must be a file in the repository"),
        ({"dataset": "dd.jsonl"}, "Did you mean `evals/d.jsonl`?"),
        ({"graders": []}, "a list of 1 to 20"),
        ({"graders": [EXISTS, EXISTS]}, "Two graders are called `g`"),
        ({"graders": [{"id": "g", "type": "rubrik"}]}, "Did you mean `rubric`?"),
        ({"graders": [{"id": "g", "type": "tool_calls", "must_cal": []}]}, "mean `must_call`?"),
        ({"graders": [{"id": "g", "type": "schema"}]}, "only for a target of `kind: stage`"),
        ({"graders": [{"id": "g", "type": "conversation_check"}]}, "Give it `max_turns`"),
        (check(op="equals"), "`equals` needs a `value`"),
        (check(op="gte", value="many"), "`gte` needs a `value` that is a number"),
        (check(op="between", value=[5, 1]), "the lower first"),
        (check(op="matches", value="(?P<x>a)"), "a JavaScript regular expression"),
        (check(op="exists", value=False), "takes no `value`"),
        (check(op="exists", path="a..b"), "a path like"),
        ({"conversation": {"tools": "real"}}, "`allow_real_tools: true`"),
        ({"conversation": {"read_only_tools": ["bash"]}}, "`bash` does more than read"),
    ],
)
def test_a_fault_in_the_file_is_named(fields, said):
    found, findings = read(**fields)
    assert found is None
    assert said in findings


@pytest.mark.parametrize(
    ("stage", "said"),
    [
        ({"run": "true", "consequential": True}, "an eval never runs such a stage"),
        ({"ask": "Well?"}, "waits for a person"),
        ({"system_prompt": "Go.", "agent": "manual"}, "waits for a person"),
        ({"id": "ss", "run": "true"}, "has no stage `s`. Did you mean `ss`?"),
        (
            {"run": "true", "io": {"input": {"schema": {"type": "object", "required": ["n"]}}}},
            "d.jsonl:1:1: The case does not fit `s`",
        ),
    ],
)
def test_a_stage_that_cannot_be_tried(stage, said):
    pipeline = {"id": "p", "stages": [{"id": "s"} | stage]}
    files = {"p.pipeline.yaml": pipeline, "evals/d.jsonl": '{"id": "a", "input": {}}'}
    found, findings = read(files, target=STAGE)
    assert found is None
    assert said in findings


def test_misspelt_names_and_a_cut_script_are_warned_of():
    grader = {"id": "g", "type": "reference", "mode": "each_mentioned", "expected": "expected.x"}
    ban = {"id": "ban", "type": "tool_calls", "must_not_call": ["wirte", "pager.page"]}
    files = {"evals/d.jsonl": '{"id": "a", "input": ["One", "Two"]}'}
    found, said = read(files, graders=[grader])
    assert found is None
    assert "`expected.x` is missing from 1 case: a" in said
    slips = {"script": "Hi", "tool_mocks": {"raed": {"result": 1}}}
    other = {"id": "b", "input": slips, "expected": {"x": [], "Forbidden_Tools": "bahs"}}
    files["evals/d.jsonl"] += json.dumps(other)
    found, said = read(files, graders=[grader, ban], conversation={"max_turns": 1})
    assert found is not None
    assert "no tool `wirte`. Did you mean `write`?" in said
    assert "pager" not in said
    assert "no tool `raed`" in said
    assert "no tool `bahs`" in said
    assert "Only 1 of these messages" in said


def test_a_spreadsheets_money_is_a_number_where_the_stage_wants_one():
    kinds = {"price": {"type": "number"}, "version": {"type": "string"}}
    stage = {"id": "s", "run": "true", "io": {"input": {"schema": {"properties": kinds}}}}
    table = "id,input.price,input.version,task,total\na,19.90,1.10,x,2\n"
    files = {"p.pipeline.yaml": {"id": "p", "stages": [stage]}, "evals/d.csv": table}
    [case] = read(files, target=STAGE, dataset="d.csv")[0].cases
    assert (case.input, case.metadata) == (
        {"price": 19.9, "version": "1.10"},
        {"task": "x", "total": 2},
    )
    assert "`expected.tools`" in cases("d.csv", "id,input,expected_tools\na,b,c")[1]


CASES = [
    {
        "id": "007",
        "input": {"script": ['Say "hi";\nthen, café', "Bye"]},
        "expected": {"mentions": ["3"], "count": 3, "version": "1.10", "ok": True},
        "tags": ["a", "b"],
    },
    {
        "id": "8",
        "input": {"script": ["[urgent] Hi"], "tool_mocks": {"pager.page": {"error": "Down"}}},
    },
]
ROWS = [
    "ID|input.script.1|input.script[2]|expected.mentions|expected.count|expected.version|"
    "expected.ok|Tags |input.tool_mocks.pager.page.error",
    '007|"Say ""hi"";\nthen, café"|Bye|"[""3""]"|3|1.10|TRUE|"a, b"|',
    "8|[urgent] Hi|||||||Down",
]


@pytest.mark.parametrize("delimiter", ",;\t")
def test_csv_as_spreadsheets_save_it(delimiter):
    for rows in (ROWS, ["My cases||", "", *ROWS, "||||||||", ""], ["sep=|", *ROWS]):
        text = "\n".join(rows).replace("|", delimiter)
        for content in (text, "\ufeff" + text.replace("\n", "\r\n")):
            assert cases("d.CSV", content) == (CASES, "")


def test_json_as_people_write_it():
    lines = "\n".join(map(json.dumps, CASES))
    for text in (
        lines,
        f"\ufeff\n{lines}\n\n".replace("\n", "\r\n"),
        json.dumps(CASES, indent=2),
        json.dumps({"cases": CASES}, indent=2),
        ",\n".join(json.dumps(case, indent=1) for case in CASES),
    ):
        assert cases("d.jsonl", text) == cases("d.json", text) == (CASES, "")


ONE = '{"id": "a", "input": "x"}\n'


@pytest.mark.parametrize(
    ("path", "content", "said"),
    [
        ("d.csv", "id,input\na,b\nc,café".encode("cp1252"), "d.csv:3:1: This is not UTF-8"),
        ("d.csv", "id,input\na,b".encode("utf-16"), "UTF-16"),
        ("d.csv", b"PK\3\4", "a spreadsheet's own format"),
        ("d.csv", "name,question\na,b", "no header with the columns `id` and `input`"),
        ("d.csv", "id,input,notes\na,b,c", "warning: The column `notes` is read as `metadata"),
        ("d.csv", "id,input,expectd.x\na,b,c", "Did you mean `expected`?"),
        ("d.json", f"[{ONE},]", "Remove the comma"),
        ("d.jsonl", f"# Mine\n{ONE}", "JSON has no comments"),
        ("d.csv", "id,input,input\na,b,c", "there twice"),
        ("d.csv", "id,input\na,b, and c", "d.csv:2:1: `and c` is in a column with no name"),
        ("d.csv", 'id,input\na,"b\nc,d', "d.csv:2:1: A quoted cell"),
        ("d.csv", "id,input\na,[\u201cb\u201d]", "straight double quotes"),
        ("d.csv", "id,input,input.goal\na,b,c", "also given by another column"),
        ("d.csv", "id,input\n,b", "`id` is required"),
        ("d.csv", "id,input\n\n", "no cases"),
        ("d.jsonl", ONE + "\n" + ONE, "d.jsonl:3:1: The id `a` is on line 1 too"),
        ("d.jsonl", ONE + '{"id": "b", input: 1}', "d.jsonl:2:1: This is not valid JSON"),
        ("d.jsonl", '{"id": "a", "input": 1, "input": 2}', "is there twice"),
        ("d.jsonl", '{"id": "a", "input": NaN}', "not a number that JSON has"),
        ("d.jsonl", '{"id": "a", "input": "\\ud800"}', "no character"),
        ("d.jsonl", '{"id": "a", "input": 1, "expect": 2}', "Did you mean `expected`?"),
        ("d.json", f"[{ONE}]\n[{ONE}]", "more after the list"),
        ("d.json", "[1]", "A case is an object"),
        pytest.param("d.json", "[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_fault_in_a_dataset_is_named(path, content, said):
    assert said in cases(path, content)[1]


def test_a_dataset_has_up_to_5000_cases_and_may_pass_a_catalog_files_limit(project):
    rows = [json.dumps({"id": n, "input": "x" * 250}) for n in range(5001)]
    assert "d.jsonl:5001:1: A dataset has up to 5,000 cases" in cases("d.jsonl", "\n".join(rows))[1]
    file = {"id": "e", "target": {"kind": "agent", "agent": "author"}, "dataset": "d.jsonl"}
    project.write({"e.eval.yaml": file | {"graders": [EXISTS]}, "d.jsonl": "\n".join(rows[1:])})
    assert project.json("eval", "list")["evals"][0]["cases"] == 5000
    project.commit({"d.jsonl": b" " * (limits.DATASET_BYTES + 1)})
    assert "over 16 MiB, the limit for a dataset" in project.sfg("eval", "run", "e", code=1).stderr
