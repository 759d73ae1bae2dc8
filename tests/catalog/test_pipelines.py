import jsonschema
import pytest
import yaml

from sfg.catalog.editor import FORMATS, json_schema
from sfg.catalog.pipeline import PipelineFile
from sfg.catalog.plan import Plan
from support.catalogs import compiled, findings, pipeline_file
from support.project import ROOT, chain


def test_every_finding_comes_at_once_with_its_position():
    errors = findings(
        {
            "p.pipeline.yaml": """
                id: p
                modle: a/b
                stages:
                  - id: a
                    entry: true
                    run: make
                    timeuot_ms: 5
                    route: [{to: tset}]
                  - id: test
                    run: make test
                    timeout_ms: soon
                  - uses: ./gone.yaml
                """,
            "runs/r.run.yaml": "pipeline: p\ncancel: yes\n",
        }
    )
    assert [(e.path, e.line, e.column, e.code) for e in errors] == [
        ("p.pipeline.yaml", 2, 1, "pipeline.invalid_shape"),
        ("p.pipeline.yaml", 7, 5, "pipeline.invalid_shape"),
        ("p.pipeline.yaml", 8, 18, "pipeline.dag_error"),
        ("p.pipeline.yaml", 11, 17, "stage.invalid_timeout_ms"),
        ("p.pipeline.yaml", 12, 11, "pipeline.missing_stage"),
        ("runs/r.run.yaml", 2, 9, "request.invalid_shape"),
    ]
    assert errors[0].message == "Unknown key `modle`. Did you mean `model`?"
    assert errors[1].message == "Unknown key `timeuot_ms`. Did you mean `timeout_ms`?"
    assert errors[2].message == "There is no stage `tset`. Did you mean `test`?"
    assert errors[5].message == "`cancel` must be true or false, not the text `yes`."


@pytest.mark.parametrize("line", ['budget_usd: "2.5"', "generation: '2'", 'cancel: "true"'])
def test_a_number_or_a_flag_in_quotes_is_told_so(line):
    [error] = findings(pipeline_file(chain("true")) | {"runs/r.run.yaml": f"pipeline: p\n{line}"})
    assert error.message.endswith("Remove its quotes.")


def test_notes_are_allowed_anywhere_and_blank_keys_are_absent():
    notes = {"name": "A name", "description": "Words", "x-team": {"any": "thing"}}
    stages = chain({"run": "true", "keep": None, **notes}, "true")
    stages[0]["route"][0] |= notes
    files = pipeline_file(stages, **notes) | {
        "sfg.yaml": {"worktree": {"copy": None, **notes}, **notes},
        "runs/r.run.yaml": {
            "pipeline": "p",
            "task": {"goal": "Go", **notes},
            "base": None,
            **notes,
        },
    }
    assert findings(files) == []


def test_includes_come_first_and_paths_start_from_the_file_they_are_in():
    plan = compiled(
        {
            **pipeline_file([{"id": "own", "run": "c"}], include=[{"local": "lib/outer.yaml"}]),
            "lib/outer.yaml": {
                "include": [{"local": "inner.yml"}],
                "stages": [{"uses": "s/b.yaml"}],
            },
            "lib/inner.yml": {"stages": [{"uses": "..\\a.stage.yaml", "secrets": ["MINE"]}]},
            "a.stage.yaml": {"id": "a", "run": "a", "secrets": ["THEIRS"]},
            "lib/s/b.yaml": {"id": "b", "run": "b"},
        }
    )
    assert [(stage.id, stage.run) for stage in plan.stages] == [
        ("a", "a"),
        ("b", "b"),
        ("own", "c"),
    ]
    assert [grant.name for grant in plan.stages[0].secrets] == ["MINE"]


def test_a_model_comes_from_the_stage_else_the_pipeline_else_the_manifest():
    stages = [{"id": "a", "system_prompt": "x", "model": "s/m"}, {"id": "b", "system_prompt": "x"}]
    manifest = {"sfg.yaml": {"model": "manifest/m"}}
    for keys, inherited in (({"model": "pipeline/m"}, "pipeline/m"), ({}, "manifest/m")):
        plan = compiled(pipeline_file(stages, **keys) | manifest)
        assert [stage.model for stage in plan.stages] == ["s/m", inherited]


def stage(**keys):
    return pipeline_file([{"id": "a", "run": "true", **keys}])


def routed(*routes, **keys):
    first = {"id": "a", "entry": True, "run": "true", "route": list(routes), **keys}
    return pipeline_file([first, {"id": "b", "run": "true"}])


@pytest.mark.parametrize(
    ("files", "code", "words"),
    [
        (pipeline_file([]), "pipeline.invalid_shape", "one or more"),
        (pipeline_file(["lint"]), "pipeline.string_stage_ref", "uses: ./lint.yaml"),
        (pipeline_file([{"id": "a"}]), "pipeline.stage_missing_body", "needs `run`"),
        (pipeline_file([{"run": "true"}]), "pipeline.invalid_shape", "needs an `id`"),
        (pipeline_file([{"id": "a/b", "run": "x"}]), "pipeline.invalid_shape", "letters"),
        (
            pipeline_file([{"id": "a", "run": "x"}] * 2),
            "pipeline.include_duplicate_stage",
            "Rename",
        ),
        (pipeline_file([{"id": "a", "system_prompt": "x"}]), "stage.missing_model", "no model"),
        (stage(system_prompt="x", model="a/b"), "stage.invalid_shape", "one kind"),
        (stage(model="a/b"), "stage.invalid_shape", "no effect"),
        (stage(model="sonnet"), "stage.invalid_model", "provider/name"),
        (stage(timeout_ms=0), "stage.invalid_timeout_ms", "greater than or equal to 1"),
        (stage(timeout_ms=True), "stage.invalid_timeout_ms", "whole number"),
        (stage(route=[]), "pipeline.dag_error", "must not be empty"),
        (stage(needs=["b"]), "pipeline.dag_error", "was removed"),
        (stage(browser={}), "pipeline.invalid_shape", "`browser` is a Stageflow feature"),
        (stage(keep=["dist/**.js"]), "pipeline.invalid_shape", "must stand alone"),
        (stage(keep=["../x"]), "pipeline.invalid_shape", "inside the repository"),
        (stage(secrets=["SFG_SIGNING_SECRET"]), "stage.denied_secret", "sfg's own"),
        (routed({"to": "b"}, {"to": "b"}), "pipeline.dag_error", "listed twice"),
        (routed({"to": "b"}, entry=False), "pipeline.dag_error", "Nothing leads to `a`"),
        (
            pipeline_file(chain("a", "b", {"run": "c", "route": [{"to": "s2"}]})),
            "pipeline.dag_error",
            "s2 → s3 → s2",
        ),
        (
            pipeline_file([{"uses": "../x.yaml"}]),
            "pipeline.missing_stage",
            "outside the repository",
        ),
        (pipeline_file([{"uses": "/etc/passwd"}]), "pipeline.missing_stage", "outside"),
        (
            pipeline_file([], include=[{"local": "../x.yaml"}]),
            "pipeline.include_invalid",
            "outside",
        ),
        (
            pipeline_file([], include=[{"local": "p.pipeline.yaml"}]),
            "pipeline.include_cycle",
            "circle",
        ),
        (
            pipeline_file([{"uses": "a.yaml", "run": "x"}]) | {"a.yaml": {"id": "a", "run": "y"}},
            "pipeline.stage_uses_inline_conflict",
            "beside `uses`",
        ),
        (
            pipeline_file([{"uses": "a.yaml", "id": "b"}]) | {"a.yaml": {"id": "a", "run": "y"}},
            "pipeline.stage_id_mismatch",
            "`b`",
        ),
        (
            pipeline_file([{"uses": "a.yaml"}]) | {"a.yaml": {"id": "b", "run": "y"}},
            "stage.id_filename_mismatch",
            "the file's name",
        ),
        (
            pipeline_file([{"uses": "a.yaml"}])
            | {"a.yaml": {"id": "a", "run": "y", "entry": True}},
            "stage.invalid_shape",
            "is wiring",
        ),
        ({"sfg.yaml": {"version": 2}}, "catalog.manifest_invalid", "must be 1"),
        ({"sfg.yaml": {"providers": {"x": {}}}}, "catalog.manifest_invalid", "needs a `base_url`"),
        (
            {"sfg.yaml": {"providers": {"x": {"base_ulr": "y"}}}},
            "catalog.manifest_invalid",
            "`base_url`?",
        ),
        ({"sfg.yaml": {"ref_prefix": "refs/heads/"}}, "catalog.manifest_invalid", "refs/sfg/"),
        ({"t.task.yaml": {"id": "t"}}, "task.invalid_shape", "`goal` is required"),
        (
            {"t.task.yaml": {"id": "t", "goal": "g", "ref": "x"}},
            "task.ref_without_repository",
            "`base`",
        ),
        (stage() | {"runs/r.run.yaml": {"pipeline": "pp"}}, "request.unknown_pipeline", "mean `p`"),
        (
            stage() | {"runs/r.run.yaml": {"pipeline": "p", "task": "t"}},
            "request.unknown_task",
            "`t`",
        ),
        (
            stage() | {"runs/r.run.yaml": {"pipeline": "p", "task": {"gaol": "x"}}},
            "request.invalid_shape",
            "Did you mean `goal`",
        ),
        *(
            (
                stage() | {"runs/r.run.yaml": {"pipeline": "p", "branch": b}},
                "request.invalid_shape",
                "name",
            )
            for b in ("a..b", "-x", "a b", "a.lock", "a/", "HEAD", "a\nb", "refs/sfg/x")
        ),
    ],
)
def test_a_fault_has_its_code_and_says_what_to_do(files, code, words):
    [error] = findings(files)
    assert error.code == code
    assert words in error.message


def test_files_that_share_an_id_are_all_named():
    files = stage() | {"other.pipeline.yml": stage()["p.pipeline.yaml"]}
    files |= dict.fromkeys(
        ("runs/A b.run.yaml", "runs/old/a-b.run.yaml"), "pipeline: p.pipeline.yaml"
    )
    assert {error.message for error in findings(files)} == {
        "The pipeline id `p` is in other.pipeline.yml and p.pipeline.yaml. Rename one.",
        "The request id `a-b` is in runs/A b.run.yaml and runs/old/a-b.run.yaml. Rename one.",
    }


def test_the_manifest_chooses_what_is_scanned():
    scan = {"pipelines": ["ci", "one.yaml", "absent"], "exclude": ["ci/old"]}
    paths = ("ci/a.pipeline.yaml", "ci/old/b.pipeline.yaml", "c.pipeline.yaml", "one.yaml")
    errors = findings({"sfg.yaml": {"catalog": scan}} | dict.fromkeys(paths, "["))
    assert [error.path for error in errors] == ["ci/a.pipeline.yaml", "one.yaml"]


def test_a_plan_survives_being_stored():
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    condition = {"not": {"field": "n", "op": "eq", "value": 0}}
    plan = compiled(
        routed(
            {"to": "b", "if": condition}, io={"output": {"schema": schema}}, secrets="A", keep="d/"
        )
    )
    assert Plan.model_validate(plan.written()).model_dump() == plan.model_dump()


@pytest.mark.parametrize("kind", FORMATS)
def test_each_editor_schema_is_a_json_schema(kind):
    jsonschema.Draft202012Validator.check_schema(json_schema(kind))
    assert json_schema(kind)["additionalProperties"] is False


@pytest.mark.parametrize("kind", FORMATS)
def test_each_key_is_described_in_one_line(kind):
    schema = json_schema(kind)
    undescribed = [
        (name, key)
        for name, part in {kind: schema, **schema.get("$defs", {})}.items()
        for key, field in part["properties"].items()
        if len(field.get("description", "").splitlines()) != 1
    ]
    assert undescribed == []


@pytest.mark.parametrize(
    "keys",
    [
        *({key: "a"} for key in ("secrets", "reads", "templates", "hosts", "mcp", "writes")),
        {"gate_kinds": "confirm"},
        {"verdict": {"repair": "a"}},
    ],
    ids=str,
)
def test_the_editor_schema_takes_one_value_for_a_list_of_one(keys):
    file = stage(**keys)["p.pipeline.yaml"] | {"runs_on": "gpu"}
    PipelineFile.model_validate(file)
    jsonschema.validate(file, json_schema("pipeline"))


def test_the_editor_schema_agrees_with_the_loader():
    validator = jsonschema.Draft202012Validator(json_schema("pipeline"))
    assert validator.is_valid(
        yaml.safe_load((ROOT / "examples/demo/release.pipeline.yaml").read_text())
    )
    assert validator.is_valid(
        stage(secrets=["A", {"name": "B", "as": "env"}], **{"x-a": 1})["p.pipeline.yaml"]
    )
    assert not validator.is_valid(stage(timeuot_ms=1)["p.pipeline.yaml"])
    assert not validator.is_valid(stage(timeout_ms=0)["p.pipeline.yaml"])
