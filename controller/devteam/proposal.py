"""The settings that `sfg init --pack dev-team` proposes. It reads a tree, and writes nothing."""

import copy
from typing import Any, NamedTuple

import yaml

from sfg.catalog.catalog import Catalog
from sfg.catalog.document import load
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.names import MANIFESTS
from sfg.catalog.text import listing
from sfg.catalog.tree import FileTree, UnreadableError, is_present
from sfg.controller.devteam import discovery, stagecraft

NAME = "dev-team"


class Proposal(NamedTuple):
    manifest: dict[str, Any]
    remarks: list[str]


def propose(tree: FileTree) -> Proposal:
    def read(path: str) -> str:
        try:
            return (tree.read(path) or b"").decode("utf-8-sig", errors="replace")
        except UnreadableError:
            return ""

    paths = tree.paths()
    settings = {"areas": discovery.areas(paths), **discovery.commands(paths, read)}
    worktree = discovery.setup(paths)
    proposal = Proposal(
        ({"worktree": worktree} if worktree else {}) | {"packs": {NAME: settings}}, []
    )
    if is_present(tree, stagecraft.PATH):
        _take_over(tree, proposal)
    if "test" not in settings:
        proposal.remarks.append("No tests were found. Set `test`, or nobody will run any.")
    return proposal


def _take_over(tree: FileTree, proposal: Proposal) -> None:
    """Whatever has no place here, or would not be valid, is left out and named."""
    report, manifest, left = Report(), proposal.manifest, []
    root = load(tree, stagecraft.PATH, report, "catalog.manifest_load_error")
    if root is None or report.errors:
        raise SfgError("\n".join(["Nothing was written:", *map(str, report.errors)]))
    areas, deploy = manifest["packs"][NAME]["areas"], None
    entries = stagecraft.entries(root.data() or {})
    # A provider is valid only with its address, so that goes in first.
    for steps, value in sorted(entries, key=lambda entry: "base_url" not in entry[0]):
        if value is None and steps[:2] != ("pipeline", "verify"):
            continue
        changes = stagecraft.translated(steps, value, areas)
        if steps == ("deploy", "adapter"):
            deploy = changes  # It is valid only once its own keys are in.
        elif not _apply(manifest, changes):
            left.append(".".join(steps) or "the whole file, which is not a mapping")
    if deploy:
        needs_logins = deploy[0][1] not in ("local", "custom")
        outside = [(("packs", NAME, "deploy", "sandbox"), "off")] if needs_logins else []
        if not _apply(manifest, deploy + outside):
            left.append("deploy.adapter")
    proposal.remarks.append(f"Imported {stagecraft.PATH}.")
    if left:
        proposal.remarks.append(f"Not imported: {listing(left, 50)}.")


def _apply(manifest: dict[str, Any], changes: list[tuple[stagecraft.Steps, Any]]) -> bool:
    """Make the changes if the manifest stays valid, and say whether it does."""

    def put(into: dict[str, Any]) -> dict[str, Any]:
        for (*above, key), value in changes:
            holder = into
            for step in above:
                holder = holder.setdefault(step, {})
            holder[key] = value
        return into

    try:
        trial = put(copy.deepcopy(manifest))
    except (TypeError, AttributeError):  # An earlier key has put a plain value on the way.
        return False
    catalog, report = Catalog(_OnlyManifest(trial)), Report()
    if not changes or catalog.manifest_report.errors or catalog.pack(NAME, report) is None:
        return False
    put(manifest)
    return True


class _OnlyManifest:
    def __init__(self, manifest: dict[str, Any]) -> None:
        self._content = yaml.safe_dump(manifest).encode()

    def paths(self) -> list[str]:
        return [MANIFESTS[0]]

    def read(self, path: str) -> bytes | None:
        return self._content if path == MANIFESTS[0] else None
