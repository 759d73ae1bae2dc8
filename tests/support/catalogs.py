"""Catalogs in memory, for the layers that know nothing of git."""

import textwrap

import yaml

from sfg.catalog.catalog import Catalog
from sfg.catalog.findings import Report
from sfg.catalog.tree import check_size
from sfg.catalog.validation import validate


class MemoryTree:
    def __init__(self, files):
        self._files = {path: _as_bytes(content) for path, content in files.items()}

    def paths(self):
        return sorted(self._files)

    def read(self, path):
        check_size(len(self._files.get(path, b"")), path)
        return self._files.get(path)


def _as_bytes(content):
    if isinstance(content, str):
        return textwrap.dedent(content).lstrip("\n").encode()
    return content if isinstance(content, bytes) else yaml.safe_dump(content).encode()


def findings(files, severity="error"):
    return [f for f in validate(Catalog(MemoryTree(files))).findings if f.severity == severity]


def pipeline_file(stages, **keys):
    return {"p.pipeline.yaml": {"id": "p", "stages": stages, **keys}}


def compiled(files, path="p.pipeline.yaml"):
    report = Report()
    plan = Catalog(MemoryTree(files)).pipeline(path, report)
    assert report.errors == []
    return plan
