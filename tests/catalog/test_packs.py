"""Packs: their settings, a project's overrides, and their consistency."""

import re

import pytest

from sfg.catalog import briefs, outline, writes
from sfg.catalog.catalog import Catalog
from sfg.catalog.pack import built_in
from support.catalogs import MemoryTree, compiled, findings, pipeline_file
from support.project import ROOT, chain
from support.shop import track

PACK = "packs/dev-team"


def project(files=None, **settings):
    return {"sfg.yaml": {"model": "openai/m", "packs": {"dev-team": settings}}} | (files or {})


def edited(path, old, new):
    text = built_in()[f"{PACK}/{path}"].read_text()
    assert old in text
    return {f"{PACK}/{path}": text.replace(old, new).encode()}


def said(files):
    return "\n".join(map(str, [*findings(files), *findings(files, "warning")]))


def test_the_pack_is_consistent_as_it_comes_and_copied_out():
    assert said(project()) == ""
    assert said(project({path: file.read_bytes() for path, file in built_in().items()})) == ""


@pytest.mark.parametrize(
    ("name", "agents"),
    [
        (
            "full",
            "requirements design clarification spec build security-review red-team "
            "migration-safety peer-review qa accessibility observability verification performance "
            "runbook acceptance retrospective",
        ),
        (
            "quick",
            "requirements spec build peer-review qa accessibility-performance runbook acceptance "
            "retrospective",
        ),
        ("nano", "build peer-review qa"),
        ("loop", "intent build qa peer-review"),
        ("config-only", "build security-review migration-safety qa runbook acceptance"),
        ("dep-update", "build peer-review qa runbook acceptance"),
        (
            "hotfix",
            "build security-review red-team migration-safety peer-review qa accessibility "
            "observability performance runbook acceptance retrospective",
        ),
    ],
)
def test_each_track_has_its_stages_and_its_ceiling(name, agents):
    plan = track(name)
    assert [s.id for s in plan.in_order if s.kind == "agent" and not s.on_call] == agents.split()
    ceiling = [stage.id for stage in plan.in_order if stage.consequential]
    assert ceiling == (["sign-off", "deploy"] if "runbook" in agents else [])


def test_the_reconcilers_know_no_role_and_no_track():
    words = r"(?i)dev-?team|\b(principal|pm|qa|backend|frontend|reviewer|hotfix|nano|red-team)\b"
    sources = list((ROOT / "reconcilers").glob("*.py"))
    assert sources
    assert [file.name for file in sources if re.search(words, file.read_text())] == []


def test_each_workstream_is_routed_by_itself_and_fenced_to_its_area_and_the_tests():
    routing = {"roles": {"frontend": "codex"}, "stages": {"peer-review~correctness": "pi"}}
    plan = track("full", {"routing": routing})
    legs = plan.by_id["build"].legs | plan.by_id["peer-review"].legs
    assert [(name, leg.role, leg.agent, leg.writes) for name, leg in legs.items()] == [
        ("build~shop", "backend", "builtin", ("shop", "README.md", "checks")),
        ("build~site", "frontend", "codex", ("site", "checks")),
        ("peer-review~correctness", "reviewer", "pi", ()),
        ("peer-review~maintainability", "reviewer", "builtin", ()),
    ]
    assert (
        len(track("full", review_fanout=["codex", "pi", "manual"]).by_id["peer-review"].legs) == 6
    )


@pytest.mark.parametrize(
    ("path", "builders"),
    [
        ("README.md", ["app"]),
        ("web/a.js", ["web"]),
        ("web/server/a.py", ["app"]),
        ("website/a.js", ["app"]),
        ("web/checks/a.js", ["app", "web"]),
    ],
)
def test_an_area_does_not_reach_into_one_that_lies_within_it(path, builders):
    areas = {
        "app": {"paths": ["web/server/", "."], "role": "backend"},
        "web": {"paths": ["web/"], "role": "frontend"},
    }
    legs = track("full", areas=areas, test_paths=["**/checks/"]).by_id["build"].legs.values()
    assert [leg.workstream for leg in legs if writes.allows(leg.writes, path)] == builders


def test_a_project_overrides_one_role_template_or_stage():
    own = {f"{PACK}/roles/pm.md": "Be terse.", f"{PACK}/templates/brief.md": "## Why"}
    files = project(own | edited("stages/qa.yaml", "role: qa", "role: qa\ntimeout_ms: 5"))
    assert said(files) == ""
    tree = Catalog(MemoryTree(files)).tree
    assert briefs.role_brief(tree, "pm", "builtin", PACK) == "Be terse."
    assert briefs.template(tree, "brief", PACK) == "## Why"
    assert "senior engineer" in briefs.role_brief(tree, "principal", "builtin", PACK)
    assert compiled(files, f"{PACK}/nano.pipeline.yaml").by_id["qa"].timeout_ms == 5


@pytest.mark.parametrize(
    ("files", "words"),
    [
        ({f"{PACK}/roles/reveiwer.md": "x"}, "Did you mean `packs/dev-team/roles/reviewer.md`?"),
        ({f"{PACK}/stages/qa.yml": "id: qa"}, "No pipeline of dev-team uses this file"),
        (edited("stages/qa.yaml", "role: qa", "role: tester"), "`tester` needs its brief"),
        (edited("stages/qa.yaml", "template: test-report", "template: t"), "The template `t`"),
        (edited("stages/qa.yaml", "[triage,", "[triag,"), "`triag`, which no pipeline has"),
        (edited("stages/qa.yaml", "path: test-report.md", "path: r.md"), "never says so"),
        (edited("stages/qa.yaml", "gate.v1", "gate.v2"), "gate.v2"),
        (edited("stages/qa.yaml", "field: tests_failed", "field: failed"), "failed"),
        (edited("stages/qa.yaml", "repair: build", "repair: deploy"), "no `deploy` before `qa`"),
        (edited("stages/qa.yaml", "test_paths", "test_path"), "no setting `test_path`"),
        (edited("pack.yaml", "FAIL, ESC", "FAILED, ESC"), "needs a `status` with an `enum`"),
        (edited("pack.yaml", "FAIL, ESC", "[FAIL], ESC"), "needs a `status` with an `enum`"),
        ({f"{PACK}/pack.yaml": "settings: none"}, "A schema must be a mapping"),
        (edited("pack.yaml", "\nschemas:", "\nschemas:\n  spare: {}"), "the schema `spare`"),
    ],
)
def test_validate_finds_what_does_not_fit_together(files, words):
    assert words in said(project(files))


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"areas": {"Web App": {"paths": "web"}}}, "lower case"),
        ({"areas": {"web": {"paths": "../web", "role": "frontend"}}}, "../web"),
        ({"areas": {"web": {"paths": "web"}}}, "Or give `web` another `role`"),
        ({"test": True}, "a command, or false"),
        ({"skip_stages": "qa"}, "'qa' is not one of"),
        ({"review_fanout": ["codx"]}, "codex"),
        ({"deploy": {"adapter": "custom"}}, "needs the `script`"),
        ({"deploy": {"adapter": "terraform"}}, "`sandbox: off`"),
        ({"deploy": {"adapter": "kubernetes", "sandbox": "off"}}, "needs a `context`"),
    ],
)
def test_a_wrong_setting_is_one_finding_at_its_place_in_the_manifest(settings, words):
    [finding] = findings(project(**settings))
    assert finding.path == "sfg.yaml"
    assert words in finding.message


def test_a_manifest_that_cannot_be_read_is_not_also_said_to_lack_a_model():
    files = {"sfg.yaml": b"model: [", "runs/r.run.yaml": {"pipeline": "dev-team/nano"}}
    assert {finding.code for finding in findings(files)} == {"catalog.manifest_load_error"}


def test_the_default_test_paths_leave_out_specifications():
    places = track("nano", test_paths=None).by_id["qa"].writes
    paths = ["spec/a.rb", "web/a.spec.tsx", "shop/spec/rules.py", "openapi.spec.yaml"]
    assert [path for path in paths if writes.allows(places, path)] == paths[:2]


def test_auto_rule_belongs_to_a_request_alone():
    request = {"pipeline": "dev-team/nano", "auto_rule": "Naming, docs", "until": "qa"}
    assert said(project({"runs/r.run.yaml": request})) == ""
    for wrong, words in (
        ({"auto_rule": "unclassified"}, "always waits"),
        ({"until": "q"}, "`q`"),
        ({"until": "ruling"}, "is on call"),
    ):
        assert words in said(project({"runs/r.run.yaml": request | wrong}))
    for files in (
        project(auto_rule=["naming"]),
        {"sfg.yaml": {"auto_rule": ["naming"]}},
        pipeline_file(chain("x"), auto_rule=["naming"]),
    ):
        assert "Unknown key `auto_rule`" in said(files)


def test_a_project_can_have_a_pack_of_its_own_and_another_tools_is_left_alone():
    files = {
        "sfg.yaml": {"packs": {"mine": {"check": "make check"}}},
        "packs/mine/pack.yaml": {"settings": {"properties": {"check": {"type": "string"}}}},
        "packs/mine/a.pipeline.yaml": {
            "id": "mine/a",
            "stages": chain({"run": {"$setting": "check"}}),
        },
        "packs/theirs/pack.yaml": {"ref": "theirs", "version": "1.0.0"},
    }
    assert said(files) == ""
    assert compiled(files, "packs/mine/a.pipeline.yaml").stages[0].run == "make check"


def test_a_report_is_held_to_its_templates_headings_and_not_their_spelling():
    template = "## API / Interfaces\n## Risk\n## Tests\n## Rollback\n"
    report = "# 1. **api/interfaces**:\r\n### f\r\nx\r\n\r\nRisk\r\n---\r\n\r\n"
    report += "## Tests\r\n```\n## Rollback\n```"
    assert outline.unfilled(template, report) == ["Risk", "Rollback"]


def test_a_pipeline_of_the_projects_keeps_an_id_that_a_built_in_pack_has_too():
    own = {"id": "dev-team/full", "stages": [{"id": "ours", "run": "x"}]}
    request = {"pipeline": "dev-team/full", "until": "ours"}
    assert findings({"p.pipeline.yaml": own, "runs/r.run.yaml": request}) == []
