import re
import runpy

import pytest
import typer.main
import yaml

from sfg.catalog import datasets
from sfg.catalog.connections import read_connections
from sfg.catalog.findings import Report
from sfg.catalog.manifest import Manifest
from sfg.controller.cli.main import app
from support.catalogs import findings
from support.project import ROOT

PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), ROOT / "examples/README.md"]


def test_the_generated_pages_are_current():
    generator = runpy.run_path(str(ROOT / "scripts/generate_docs.py"))
    assert [
        path.name for path, text in generator["pages"]().items() if path.read_text() != text
    ] == [], "run `make docs`"


def test_every_key_has_a_meaning():
    rows = re.findall(r"(?m)^\| `.+", (ROOT / "docs/formats.md").read_text())
    assert len(rows) > 400
    assert [row for row in rows if row.endswith("|  |")] == [], "give its field a docstring"


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for path, _, anchor in (
        link.partition("#") for link in re.findall(r"\]\((?!https:)(.+?)\)", page.read_text())
    ):
        linked = page.parent / (path or page.name)
        assert linked.exists()
        headings = re.findall(r"(?m)^#+ (.+)", linked.read_text() if anchor else "")
        assert not anchor or anchor in [
            re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings
        ]


def test_the_pipelines_and_settings_that_are_shown_validate():
    blocks = [
        block for page in PAGES for block in re.findall(r"(?s)```yaml\n(.*?)```", page.read_text())
    ]
    beside = {"shared.yaml": {}, "deploy.yaml": {"id": "deploy", "run": "x"}}
    beside["sfg.yaml"] = {"approvers": ".github/approvers"}
    beside[".github/approvers"] = "ada@example.com ssh-ed25519 AAAAC3Nz\n"
    checked = 0
    for block in blocks:
        keys = (shown := yaml.load(block, yaml.CSafeLoader)).keys()
        if "instructions" in keys:
            assert findings({f"agents/{shown['id']}.agent.yaml": block}) == [], block
        elif "graders" in keys:
            # Its target and its dataset are not shown.
            found = findings({f"evals/{shown.get('id')}.eval.yaml": block})
            assert {f.code for f in found} <= {"eval.invalid_target", datasets.INVALID}, block
        elif "connections" in keys:
            assert read_connections("connections.yaml", block.encode(), Report()), block
        elif "enabled" in keys and "pipeline" in keys:
            found = findings({"t.trigger.yaml": block})
            unshown = {"trigger.unknown_pipeline", "trigger.unknown_task"}
            assert {f.code for f in found} <= unshown, block
        elif keys & {"stages", *Manifest.model_fields} - {"branch"}:
            name = "p.pipeline.yaml" if "stages" in keys else "sfg.yaml"
            assert findings(beside | {name: block}) == [], block
            checked += 1
    assert checked >= 6


def test_every_verb_and_option_that_is_shown_exists():
    text = "\n".join(page.read_text() for page in PAGES)
    scripts = "".join(re.findall(r"(?s)```sh\n(.*?)```", text))
    shown = re.findall(r"(?:\$ |`)sfg ([a-z][^`#|&\n]*)", text)
    shown += re.findall(r"(?m)^sfg ([a-z][^#|&\n]*)", scripts)
    unknown, top = [], typer.main.get_command(app)
    for line in shown:
        command, words = top, line.split()
        while words and words[0] in getattr(command, "commands", {}):
            command = command.commands[words.pop(0)]
        known = {"--help", *(name for parameter in command.params for name in parameter.opts)}
        if command is top or not known.issuperset(re.findall(r"(?<![^ \[])--[a-z-]+", line)):
            unknown.append(line)
    assert len(shown) > 100
    assert unknown == []
