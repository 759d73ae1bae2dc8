"""A file as people save it reads like a clean one, or the message names the cause."""

import re
import subprocess
import unicodedata

import pytest
import yaml

from sfg.catalog.approvers import read_signers, signers_in
from sfg.catalog.briefs import role_brief
from sfg.catalog.catalog import Catalog
from sfg.catalog.findings import Report
from sfg.catalog.submission import from_file
from sfg.catalog.validation import validate
from support.catalogs import MemoryTree
from support.mutation import CATALOG
from support.project import chain

TEXTS = {
    path: value if isinstance(value, str) else yaml.dump(value, allow_unicode=True, sort_keys=False)
    for path, value in CATALOG.items()
}
WAYS = {
    "crlf": (lambda text: text.replace("\n", "\r\n").encode(), None),
    "cr": (lambda text: text.replace("\n", "\r").encode(), None),
    "bom": (lambda text: text.encode("utf-8-sig"), None),
    "no last line end": (lambda text: text.rstrip("\n").encode(), None),
    "utf-16": (lambda text: text.replace("\n", "\r\n").encode("utf-16"), "UTF-8"),
    "utf-16-be": (lambda text: f"\ufeff{text}".encode("utf-16-be"), "UTF-8"),
    "utf-16 with no mark": (lambda text: text.encode("utf-16-le"), "UTF-8"),
    "windows-1252": (lambda text: text.encode("cp1252"), "UTF-8"),
    "tabs": (lambda text: re.sub("(?m)^  ", "\t", text).encode(), "tab"),
}


def meaning(files):
    catalog = Catalog(MemoryTree(files))
    if said := [finding.message for finding in validate(catalog).findings]:
        return said
    asked = from_file(catalog.tree, next(path for path in files if "runs/r.run" in path))
    plan = catalog.plan(asked.request, asked.node, Report())
    return (
        [stage.model_dump() for stage in plan.stages],
        plan.task,
        catalog.manifest,
        role_brief(catalog.tree, "dev", "builtin"),
        signers_in(read_signers(catalog.tree, "signers")),
    )


CLEAN = {path: text.encode() for path, text in TEXTS.items()}


@pytest.mark.parametrize("way", WAYS)
def test_every_kind_of_file(way):
    (save, cause), clean, wrong = WAYS[way], meaning(CLEAN), {}
    assert isinstance(clean, tuple)
    for path, text in TEXTS.items():
        found = meaning(CLEAN | {path: save(text)})
        if found != clean and not (cause and any(cause in str(said) for said in found)):
            wrong[path] = str(found)[:200]
    assert wrong == {}


def test_yml_and_merge_keys():
    named = ("part.yaml", "s3.stage.yaml", "connections.yaml")  # Others, or sfg, give these names.
    files = {p if p in named else p.replace(".yaml", ".yml"): text for p, text in CLEAN.items()}
    assert meaning(files) == meaning(CLEAN)
    for path in (path for path in TEXTS if path.endswith(".yaml")):
        merged = "<<: &all\n" + re.sub("(?m)^(?=.)", "  ", TEXTS[path])
        assert meaning(CLEAN | {path: merged.encode()}) == meaning(CLEAN), path


def test_a_name_that_differs_only_in_how_its_accent_is_stored_is_explained():
    files = {
        "p.pipeline.yaml": {"id": "p", "stages": [{"id": "s", "uses": "./\u00e9t\u00e9.yaml"}]},
        "e\u0301te\u0301.yaml": {"id": "s", "run": "true"},
    }
    [finding] = validate(Catalog(MemoryTree(files))).findings
    assert "accents" in finding.message


def test_odd_names_and_a_signed_decision_that_an_editor_has_saved(project):
    key = project.scratch / "key"
    subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "", "-f", key], check=True)
    signers = f"tester@example.com {key.with_suffix('.pub').read_text()}"
    stages = chain({"ask": "Prêt ?"}, {"ask": "Sûr ?"})
    project.commit(
        {
            "sfg.yml": {"approvers": "who may.txt"},
            "who may.txt": signers.replace("\n", "\r\n").encode("utf-8-sig"),
            "mes étapes/a b.pipeline.yml": {"id": "p", "stages": stages},
            "runs/Cafe\u0301 noir.run.yml": {"pipeline": "mes étapes/a b.pipeline.yml"},
        }
    )
    project.sfg("reconcile", code=2)
    for gate, typed, saved, code in (("s1-1", "NFC", "NFD", 2), ("s2-1", "NFD", "NFC", 0)):
        note = unicodedata.normalize(typed, "Très bien")
        project.sfg(
            "answer", "cafe-noir", gate, "approve", "--note", note, "--key", str(key), "--write"
        )
        [file] = project.path.glob(f"runs/*{gate}*.decision.yaml")
        text = unicodedata.normalize(saved, file.read_text())
        file.write_bytes(text.replace("\n", "\r\n").encode("utf-16"))
        project.commit()
        project.sfg("reconcile", code=code)
        assert project.gates("cafe-noir")[gate]["verified"]
    assert project.json("verify", "cafe-noir", code=None)["problems"] == []
