"""A project's catalog: finding its files, and resolving what a request names.

Files are read when they are first needed, so a broken one holds up only the runs that use it.
"""

import fnmatch
from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import Literal

from sfg.catalog import names, pack
from sfg.catalog.compiler import compile_pipeline
from sfg.catalog.document import Node, load
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import At, Report
from sfg.catalog.layout import manifests_in
from sfg.catalog.manifest import Manifest
from sfg.catalog.mcp import Machine
from sfg.catalog.model import bind
from sfg.catalog.pack import Pack, WithPacks
from sfg.catalog.plan import Plan
from sfg.catalog.request import Request, Task, pull_request_in
from sfg.catalog.request_checks import check_stage_names, checked_binding, fit_input, read_task
from sfg.catalog.staffing import Sources
from sfg.catalog.text import hint_for, listing, suggestion
from sfg.catalog.tree import FileTree, is_present, resolve, within

Kind = Literal["pipeline", "task", "trigger"]


class Catalog:
    def __init__(self, tree: FileTree, machine: Machine | None = None) -> None:
        self.tree, self.machine = WithPacks(tree), machine or Machine()
        self._manifest_root = Node.of({}, names.MANIFESTS[0])
        self.manifest_report = Report()
        self.manifest = self._read_manifest() or Manifest()
        """The defaults, if the manifest is absent or invalid."""
        self._documents: dict[str, tuple[Node | None, Report]] = {}
        self._plans: dict[str, tuple[Plan | None, Report]] = {}

    def _read_manifest(self) -> Manifest | None:
        report = self.manifest_report
        if not (found := manifests_in(self.tree)):
            return None
        for other in found[1:]:
            message = f"This file is not read, because {found[0]} is present. Keep one."
            report.warn(At(other), "catalog.manifest_shadowed", message)
        root = load(self.tree, found[0], report, "catalog.manifest_load_error")
        if root is None or not (
            manifest := bind(Manifest, root, report, "catalog.manifest_invalid")
        ):
            return None
        for steps, host in manifest.named_hosts():
            try:
                manifest.profile(host)
            except SfgError as error:
                report.error(root.at(*steps), "catalog.manifest_invalid", str(error))
        if problem := manifest.unfit_for_workers():
            report.error(root.at("executor"), "catalog.manifest_invalid", problem)
        for key, gap in manifest.gaps_in_trust():
            report.error(root.key(key), "catalog.manifest_invalid", gap)
        for name in (name for name in manifest.packs if not pack.exists(self.tree, name)):
            message = f"There is no pack `{name}`.{suggestion(name, pack.built_in_names())}"
            report.error(root.at("packs").key(name), "catalog.manifest_invalid", message)
        self._manifest_root = root
        return manifest

    @cached_property
    def paths(self) -> list[str]:
        """Every file that the manifest does not exclude."""
        excluded = self.manifest.catalog.exclude
        own = self.tree.project.paths()
        return [p for p in own if not any(within(p, x) for x in excluded)] if excluded else [*own]

    @cached_property
    def _folded_names(self) -> dict[str, str]:
        return {path: _folded(path.rpartition("/")[2]) for path in self.paths}

    def files(self, kind: Kind) -> list[str]:
        """The files under the kind's scan roots whose names fit, and roots that are files."""
        roots: tuple[str, ...] = getattr(self.manifest.catalog, f"{kind}s")
        pattern: str = getattr(self.manifest.catalog.patterns, kind)
        fitting = set(fnmatch.filter(self._folded_names.values(), _folded(pattern)))
        own = [
            path
            for path, name in self._folded_names.items()
            if path in roots or (name in fitting and any(within(path, root) for root in roots))
        ]
        packs = self.manifest.packs if kind == "pipeline" else ()
        return list(dict.fromkeys([*own, *(p for name in packs for p in self.pipelines_of(name))]))

    def pipelines_of(self, name: str) -> list[str]:
        """A pack's. They can be run whether or not the manifest names it."""
        return pack.pipelines(self.tree, name) if pack.exists(self.tree, name) else []

    def pack(self, name: str, report: Report) -> Pack | None:
        root = self._manifest_root
        given = root.fields_of("packs").get(name)
        return pack.read_pack(self.tree, name, given or Node.of({}, root.path), report)

    def document(self, path: str, kind: str, report: Report) -> Node | None:
        if path not in self._documents:
            own = Report()
            self._documents[path] = load(self.tree, path, own, f"{kind}.load_error"), own
        node, own = self._documents[path]
        report.absorb(own)
        return node

    def ids(self, kind: Kind, besides: Iterable[str] = ()) -> dict[str, list[str]]:
        """The files of a kind by id. One whose id cannot be read goes by its file's name."""
        found = defaultdict(list)
        for path in dict.fromkeys([*self.files(kind), *besides]):
            node = self.document(path, kind, Report())
            found[(node and node.at("id").spelling) or names.stem(path)].append(path)
        return dict(found)

    def pipeline(self, path: str, report: Report) -> Plan | None:
        if path not in self._plans:
            own = Report()
            root = self.document(path, "pipeline", own)
            self._plans[path] = self._compile(root, own) if root else None, own
        plan, own = self._plans[path]
        report.absorb(own)
        return None if own.errors else plan

    def _compile(self, root: Node, report: Report) -> Plan | None:
        sources = Sources(self.tree, self.manifest, self.machine)
        if (name := pack.pack_of(self.tree, root.path)) is None:
            return compile_pipeline(root, sources, report)
        if (found := self.pack(name, report)) is None:
            return None
        own = Report()
        plan = compile_pipeline(root, sources._replace(pack=found), own)
        for finding in own.findings:
            # One line of the manifest mends this for all of the pack's stages.
            if finding.code == "stage.missing_model" and self.manifest_report.errors:
                report.absorb(self.manifest_report)
            elif finding.code == "stage.missing_model":
                message = f"The pack {name} needs a `model` here, or an `agent` that has its own."
                report.error(self._manifest_root.key("agent"), finding.code, message)
            else:
                report.add(finding)
        return plan

    def locate(self, kind: Kind, reference: Node, report: Report) -> str | None:
        """The file that an id or a path names. A path is from the root, or the naming file."""
        name, code = str(reference.spelling), f"request.unknown_{kind}"
        if names.is_yaml(name):
            candidates = [path for path in (resolve(name), resolve(name, reference.path)) if path]
            if path := next((p for p in candidates if is_present(self.tree, p)), None):
                return path
            hint = suggestion(name, self.files(kind)) if candidates else " It must be inside it."
            report.error(reference, code, f"The repository has no file `{name}`.{hint}")
            return None

        known = self.ids(kind)
        if kind == "pipeline" and name not in known:  # The project's own come first.
            known = self.ids(kind, self.pipelines_of(name.partition("/")[0]))
        if len(found := known.get(name, [])) == 1:
            return found[0]
        if found:
            message = f"The {kind} id `{name}` is in {' and '.join(found)}. Rename one."
            report.error(reference, f"catalog.duplicate_{kind}_id", message)
            return None
        hint = hint_for(name, sorted(known))
        if broken := [p for p in self.files(kind) if self.document(p, kind, Report()) is None]:
            hint += f" It may be in {listing(broken)}, which cannot be read: run `sfg validate`."
        report.error(reference, code, f"There is no {kind} `{name}`.{hint}")
        return None

    def plan(
        self, request: Request, node: Node, into: Report, stored: Plan | None = None
    ) -> Plan | None:
        """What the request would run, or None after reporting every reason why it cannot.

        `stored` is for a fork that names no pipeline.
        """
        report = Report()
        report.absorb(self.manifest_report)
        plan = stored
        if request.pipeline is not None:
            path = self.locate("pipeline", node.at("pipeline"), report)
            plan = self.pipeline(path, report) if path else None
        task, task_node = self._task(request, node, report)
        if plan is not None and task is not None:
            fitted = fit_input(task, task_node, plan, report)
            plan = plan.model_copy(update={"task": fitted, "event": request.event})
            check_stage_names(request, node, plan, report)
        if request.deliver == "comment" and not (request.issue or pull_request_in(request.base)):
            message = "`deliver: comment` needs an `issue` to comment on, as in `issue: 12`."
            report.error(node.at("deliver"), "request.invalid_shape", message)
        into.absorb(report)
        return None if report.errors else plan

    def _task(self, request: Request, node: Node, report: Report) -> tuple[Task | None, Node]:
        if not isinstance(request.task, str):
            task = request.task or Task()
            return checked_binding(task, node.at("task"), report), node.at("task")
        return self.named_task(node.at("task"), report)

    def named_task(self, reference: Node, report: Report) -> tuple[Task | None, Node]:
        """The task that an id or a path names, and the node that findings about it point at."""
        path = self.locate("task", reference, report)
        root = self.document(path, "task", report) if path else None
        return (read_task(root, report), root) if root else (None, reference)


def _folded(name: str) -> str:
    """Case and the choice of `.yml` or `.yaml` make no difference to what a file is."""
    name = name.lower()
    return name.removesuffix(".yml") + ".yaml" if name.endswith(".yml") else name
