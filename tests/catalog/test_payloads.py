import pytest

from sfg.catalog.catalog import Catalog
from sfg.catalog.findings import Report
from sfg.catalog.payloads import mismatches
from sfg.catalog.schemas import embedded
from sfg.catalog.submission import from_file
from support.catalogs import MemoryTree, compiled, findings, pipeline_file


def files_with(field, **keys):
    schema = {"type": "object", "properties": {"v": field}}
    return pipeline_file([{"id": "a", "run": "x", "io": {"output": {"schema": schema}}}], **keys)


def fits(field, value, **keys):
    return not mismatches(
        compiled(files_with(field, **keys)).stages[0].output_schema, {"v": value}, "p"
    )


@pytest.mark.parametrize(
    ("field", "good", "bad"),
    [
        ({"type": "integer"}, 3.0, True),
        ({"type": "string", "nullable": True}, None, 1),
        ({"type": "string", "enum": ["a"], "nullable": True}, None, "b"),
        ({"const": 1, "nullable": True}, None, 2),
        ({"oneOf": [{"type": "string"}, {"type": "array"}]}, "x", 1),
        ({"type": "string", "pattern": r"^(?<word>\p{L}+)$"}, "été", "a1"),
        ({"type": "array", "uniqueItems": True}, [1, 2], [1, 1]),
        ({"properties": {"nullable": {"type": "string"}}}, {"nullable": "x"}, {"nullable": 1}),
    ],
)
def test_all_of_json_schema_and_nullable(field, good, bad):
    assert fits(field, good)
    assert not fits(field, bad)


def test_a_named_schema_keeps_its_own_definitions_wherever_it_stands():
    tree = {"type": "array", "items": {"$ref": "#/$defs/tree"}}
    named = {"schemas": {"Tree": {"$defs": {"tree": tree}, "$ref": "#/$defs/tree"}}}
    assert fits({"$ref": "#/schemas/Tree"}, [[], [[]]], **named)
    assert not fits({"$ref": "#/schemas/Tree"}, [[1]], **named)

    schema = compiled(files_with({"$ref": "#/schemas/Tree"}, **named)).stages[0].output_schema
    outer = {"properties": {"payload": embedded(schema, "/properties/payload")}}
    assert mismatches(outer, {"payload": {"v": [[1]]}}, "e") == [
        "e.payload.v[0][0]: 1 is not of type 'array'"
    ]


def test_a_pattern_that_runs_away_is_given_up():
    assert not fits({"type": "string", "pattern": "^(a|aa)+$"}, "a" * 200 + "b")


@pytest.mark.parametrize(
    ("field", "schemas", "words"),
    [
        ({"type": "strng"}, {}, "not valid JSON Schema"),
        ({"$ref": "#/schemas/Pgae"}, {"Page": {}}, "Did you mean `Page`"),
        ({"$ref": "#/schemas/A"}, {"A": {"items": {"$ref": "#/schemas/A"}}}, "refers to itself"),
        ({"$ref": "https://example.invalid/schema.json"}, {}, "leads nowhere"),
        ({"$ref": "#/$defs/absent"}, {}, "leads nowhere"),
        ({"$ref": "#/schemas/A"}, {"A": "integer"}, "must be a mapping"),
        ({"$ref": "#/schemas/A", "allOf": [{}]}, {"A": {"allOf": 1}}, "not valid JSON Schema"),
        ({"pattern": "("}, {}, "not a regular expression"),
        (
            {"$ref": "#/schemas/s15"},
            {"s0": {}}
            | {
                f"s{n + 1}": {"allOf": [{"$ref": f"#/schemas/s{n}"} for _ in "abc"]}
                for n in range(15)
            },
            "10,000 values",
        ),
    ],
)
def test_a_faulty_schema_is_refused_at_load(field, schemas, words):
    [error] = findings(files_with(field, schemas=schemas))
    assert words in error.message


TAKES_A_VERSION = """
    id: p
    stages:
      - id: a
        run: x
        io:
          input:
            schema:
              required: [version]
              properties:
                version: {type: string, enum: [1.10, 2.0]}
                count: {type: integer}
    """


def plan_for(task):
    tree = MemoryTree(
        {"p.pipeline.yaml": TAKES_A_VERSION, "runs/r.run.yaml": f"pipeline: p\ntask: {task}"}
    )
    submission, report = from_file(tree, "runs/r.run.yaml"), Report()
    return Catalog(tree).plan(submission.request, submission.node, report), report.errors


def test_a_tasks_input_is_text_where_the_schema_wants_text():
    plan, _ = plan_for("{input: {version: 1.10, count: 010}}")
    assert plan.task.input == {"version": "1.10", "count": 10}


def test_a_task_that_does_not_fit_the_entry_stage_is_refused():
    plan, [error] = plan_for("{goal: Go}")
    assert plan is None
    assert error.message == (
        "The task does not fit the stage `a`: input: 'version' is a required property. "
        "Give the task an `input`, or use `--input KEY=VALUE`."
    )


@pytest.mark.parametrize(
    "base",
    [
        {"type": "object"},
        {"properties": {"n": {"type": "string"}}},
        {"properties": {"n": {"type": "string"}}, "required": ["n"]},
        {"properties": {"pages": {"type": "array"}}},
        {"properties": {}, "additionalProperties": True},
        {"type": "object", "nullable": True},
    ],
    ids=str,
)
def test_an_emitter_may_add_its_list_to_a_named_schema(base):
    page = {"$ref": "#/schemas/Page"}
    output = {"$ref": "#/schemas/Base", "properties": {"pages": {"type": "array", "items": page}}}
    emitter = {"clone_cap": 2, "clone_mode": "parallel", "io": {"output": {"schema": output}}}
    stages = [
        {"id": "list", "entry": True, "run": "x", "route": [{"to": "each"}], **emitter},
        {"id": "each", "run": "x", "io": {"input": {"schema": page}}, "route": [{"to": "join"}]},
        {"id": "join", "run": "x"},
    ]
    plan = compiled(pipeline_file(stages, schemas={"Base": base, "Page": {"type": "object"}}))
    fits = [
        not mismatches(plan.by_id["list"].output_schema, {"n": "a", "pages": pages}, "payload")
        for pages in ([{}], [], [{}] * 3, ["a"])
    ]
    assert fits == [True, False, False, False]


def test_a_route_reads_what_was_added_to_a_schema_that_requires_nothing():
    added = {"properties": {"n": {"type": "integer"}}, "required": ["n"]}
    io = {"output": {"schema": {"$ref": "#/schemas/Base", **added}}}
    route = [{"to": "b", "if": {"field": "n", "op": "gt", "value": 1}}]
    stages = [
        {"id": "a", "entry": True, "run": "x", "io": io, "route": route},
        {"id": "b", "run": "x"},
    ]
    base = {"properties": {"note": {"type": "string"}}}
    assert findings(pipeline_file(stages, schemas={"Base": base})) == []
