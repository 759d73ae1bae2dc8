"""Packs: pipelines that share stages, roles, templates, schemas and settings.

A pack is the folder `packs/NAME`. Those that come with sfg lie beneath the project's files, so a
file of the project's takes the place of the one that has its path.
"""

from collections.abc import Iterator, Sequence
from functools import cache
from importlib.resources import files
from importlib.resources.abc import Traversable
from typing import NamedTuple

from pydantic import Field

from sfg.catalog import names, settings
from sfg.catalog.checks import Recovery
from sfg.catalog.document import Node, load
from sfg.catalog.findings import Report
from sfg.catalog.model import Model, RepoPaths, bind
from sfg.catalog.schemas import SchemaError, resolve_schema
from sfg.catalog.stage import JsonSchema, Writes
from sfg.catalog.tree import FileTree, is_present

FOLDER, HEADER, CODE = "packs", "pack.yaml", "pack.invalid_shape"


class PackFile(Model):
    """`packs/NAME/pack.yaml`."""

    settings: JsonSchema = Field({})
    """The schema of `packs.NAME` in the manifest."""
    schemas: dict[str, JsonSchema] = Field({})
    """Targets of `$ref: '#/schemas/NAME'`, for all its pipelines."""
    notes: RepoPaths = ()
    """Files that every agent is given, if they are there."""
    ignore: Writes = ()
    """The `ignore` of those of its stages that have none."""
    on_verify_fail: Recovery | None = None
    """The `on_verify_fail` of those of its agent stages that have none."""


class Pack(NamedTuple):
    folder: str
    header: PackFile
    schemas: dict[str, Node]
    settings: Node


@cache
def built_in() -> dict[str, Traversable]:
    """The files of the packs that come with sfg, by their paths in a catalog."""

    def walk(item: Traversable, path: str) -> Iterator[tuple[str, Traversable]]:
        if item.is_file():
            yield path, item
        else:
            for child in item.iterdir():
                yield from walk(child, f"{path}/{child.name}")

    return dict(sorted(walk(files("sfg.catalog") / FOLDER, FOLDER), key=lambda pair: pair[0]))


def built_in_names() -> list[str]:
    return list(dict.fromkeys(path.split("/")[1] for path in built_in()))


class WithPacks:
    """A project's files, over the built-in packs."""

    def __init__(self, project: FileTree) -> None:
        self.project = project

    def paths(self) -> Sequence[str]:
        return list(dict.fromkeys([*self.project.paths(), *built_in()]))

    def read(self, path: str) -> bytes | None:
        content = self.project.read(path)
        if content is None and path.startswith(f"{FOLDER}/") and path in built_in():
            return built_in()[path].read_bytes()
        return content


def exists(tree: FileTree, name: str) -> bool:
    """Other tools keep a `packs/NAME/pack.yaml` too. Only one beside a pipeline is sfg's."""
    is_name = name.replace("-", "_").isidentifier()
    return is_name and is_present(tree, f"{FOLDER}/{name}/{HEADER}") and bool(pipelines(tree, name))


def pipelines(tree: FileTree, name: str) -> list[str]:
    inside = (path for path in tree.paths() if path.startswith(f"{FOLDER}/{name}/"))
    return [path for path in inside if names.kind_of(path) == "pipeline"]


def pack_of(tree: FileTree, path: str) -> str | None:
    """The name of the pack that the file is in."""
    first, name, *_ = *path.split("/"), ""
    return name if first == FOLDER and exists(tree, name) else None


def read_pack(tree: FileTree, name: str, given: Node, into: Report) -> Pack | None:
    """`given` is what the manifest has for it."""
    folder, report = f"{FOLDER}/{name}", Report()
    pack = None
    if root := load(tree, f"{folder}/{HEADER}", report, CODE):
        try:
            schema = resolve_schema(root.child("settings") or Node.of({}, root.path), {})
        except SchemaError as error:
            report.error(error.at, CODE, str(error))
        else:
            values = settings.fitted(given, {"type": "object"} | schema, report)
            if not report.errors:
                root = settings.filled(root, values, report)
                header = bind(PackFile, root, report, CODE)
                pack = Pack(folder, header, root.fields_of("schemas"), values) if header else None
    into.absorb(report)
    return None if report.errors else pack
