"""`sfg init --pack`: propose a pack's settings for the manifest."""

import textwrap
from pathlib import Path
from typing import Any

import yaml

from sfg.catalog import pack
from sfg.catalog.catalog import Catalog
from sfg.catalog.document import load
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.layout import manifests_in
from sfg.catalog.text import listing, printable, suggestion
from sfg.catalog.tree import FileTree

_HEADER = "# sfg's settings. `sfg schema manifest` lists the keys.\n"
_ABOUT = "# Proposed from what is in the repository. An area's builder may change only its paths.\n"


def check_name(name: str) -> None:
    if name not in (known := pack.built_in_names()):
        raise SfgError(
            f"sfg comes with no pack `{name}`.{suggestion(name, known)} It has: {listing(known)}."
        )


def set_up(root: Path, tree: FileTree, name: str, host: str) -> tuple[list[str], list[str]]:
    """What was written, and what to say. A manifest gains keys, and none of its own changes."""
    from sfg.controller.devteam.proposal import propose

    check_name(name)
    path, present = next(iter(manifests_in(tree)), None), dict[str, Any]()
    if path is not None:
        report = Report()
        node = load(tree, path, report, "catalog.manifest_load_error")
        if report.errors:
            raise SfgError("\n".join(["Nothing was written:", *map(str, report.errors)]))
        present = (node.data() or {}) if node and node.fields is not None else {}
    if name in (present.get("packs") or ()):
        return [], []
    proposed, remarks = propose(tree)
    if path is None:
        proposed = {"version": 1, "agent": host, "project_context": True} | proposed
    file = root / (path or "sfg.yaml")
    before = file.read_bytes().decode("utf-8", errors="replace") if path else _HEADER
    added = {key: value for key, value in proposed.items() if key not in present}
    after = f"{before.rstrip()}\n\n{_as_yaml(added)}"
    if "\r\n" in before:
        after = after.replace("\r\n", "\n").replace("\n", "\r\n")
    if not _is_one_mapping(after):
        added = {}
    if added:
        file.write_bytes(after.encode())
    if left := {k: v for k, v in proposed.items() if k not in added and present.get(k) != v}:
        shown = textwrap.indent(_as_yaml(left), "  ").rstrip()
        remarks.append(f"Merge these into {file.name} yourself, as far as you want them:\n{shown}")
    return [file.name] if added else [], remarks


def first_steps(catalog: Catalog, name: str) -> list[str]:
    report = Report()
    report.absorb(catalog.manifest_report)
    for path in catalog.pipelines_of(name)[:1]:
        catalog.pipeline(path, report)
    return [
        *(printable(f"Still to do: {error}") for error in report.errors[:3]),
        "",
        "Check the areas and the commands, and commit. Then:",
        f"  sfg plan {name}/loop",
        f"  sfg run {name}/loop --goal 'A small change, in a sentence'",
    ]


def _is_one_mapping(text: str) -> bool:
    """Keys cannot be appended to `{a: b}`, after the end of a document, or to UTF-16."""
    try:
        return isinstance(yaml.compose(text), yaml.MappingNode)
    except yaml.YAMLError:
        return False


def _as_yaml(manifest: dict[str, Any]) -> str:
    def block(key: str) -> str:
        style = None if isinstance(manifest[key], dict) else False
        dumped = yaml.safe_dump(
            {key: manifest[key]},
            sort_keys=False,
            default_flow_style=style,
            allow_unicode=True,
            width=100,
        )
        return f"\n{_ABOUT}{dumped}" if key == "packs" else dumped

    return "".join(map(block, sorted(manifest, key="packs".__eq__))).lstrip()
