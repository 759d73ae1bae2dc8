"""`sfg validate`: every finding about a catalog, or about some of its files."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sfg.catalog import connections, legacy, names
from sfg.catalog.agent import FOLDER, id_at
from sfg.catalog.agent_checks import check_agent, check_connections
from sfg.catalog.agent_rules import SYNTAX
from sfg.catalog.approvers import Approvers, read_signers, signers_in, unfit_lines
from sfg.catalog.catalog import Catalog
from sfg.catalog.compiler import check_body
from sfg.catalog.document import Node, load
from sfg.catalog.evals import check_eval
from sfg.catalog.findings import NOT_BUILT, At, Finding, Report
from sfg.catalog.gather import Gatherer, Written, bind_stage_file
from sfg.catalog.layout import Layout, manifests_in, read_layout
from sfg.catalog.model import bind
from sfg.catalog.pack import pack_of
from sfg.catalog.pack_checks import UNUSED, check_pack
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.request import DecisionFile, Request
from sfg.catalog.request_checks import read_task
from sfg.catalog.text import suggestion
from sfg.catalog.tree import UnreadableError, within
from sfg.catalog.trigger import check_trigger

STRICT_CODES = (
    "agent.misplaced",
    "approvers.unknown_name",
    "catalog.empty_catalog",
    "catalog.manifest_shadowed",
    "eval.misplaced",
    "request.grant_unused",
    "request.misplaced",
    "trigger.unknown_field",
    "trigger.unknown_source",
    "trigger.unused_key",
    NOT_BUILT,
    UNUSED,
)


class Validation(NamedTuple):
    files: list[str]
    findings: list[Finding]

    @property
    def errors(self) -> int:
        return sum(finding.severity == "error" for finding in self.findings)

    def as_json(self) -> dict[str, object]:
        return {
            "ok": not self.errors,
            "files": self.files,
            "summary": {"errors": self.errors, "warnings": len(self.findings) - self.errors},
            "findings": [finding.as_json() for finding in self.findings],
        }


def validate(catalog: Catalog, paths: Sequence[str] = ()) -> Validation:
    """Check the given files and folders, or else all that the manifest takes in."""
    report = Report()
    report.absorb(catalog.manifest_report)
    files = _named(catalog, paths) if paths else _scanned(catalog)
    packs = {path: pack_of(catalog.tree, path) for path in [*files, *(paths or catalog.paths)]}
    for path, kind in files.items():
        if kind or not packs[path]:
            _check(catalog, path, kind, report)
    for name in sorted({*filter(None, packs.values()), *catalog.manifest.packs}):
        if not catalog.manifest_report.errors:
            check_pack(catalog, name, report)
    if not paths and "pipeline" not in files.values() and not any(map(id_at, files)):
        message = "There is no pipeline. `sfg init` writes a first one."
        report.warn(At(names.MANIFESTS[0]), "catalog.empty_catalog", message)
    if not paths or connections.PATH in paths:
        check_connections(catalog, report)
    _check_unique(catalog, files, report)
    if not paths and not report.errors:
        _check_routing(catalog, report)
    if not paths and catalog.manifest.approvers:
        _check_approvers(catalog, catalog.manifest.approvers, report)
    # A broken manifest may well name what the stages then seem to lack.
    lacks = ("stage.missing_model", "stage.missing_approvers")
    follows = lacks if catalog.manifest_report.errors else ()
    return Validation(list(files), [f for f in report.findings if f.code not in follows])


def _scanned(catalog: Catalog) -> dict[str, str | None]:
    files: dict[str, str | None] = {
        path: kind
        for path in catalog.paths
        if (kind := names.kind_of(path)) not in (None, "pipeline", "stage", "task", "trigger")
    }
    for scanned in ("pipeline", "task", "trigger"):
        files |= dict.fromkeys(catalog.files(scanned), scanned)
    return files


def _named(catalog: Catalog, paths: Sequence[str]) -> dict[str, str | None]:
    scanned, files = _scanned(catalog), {}
    for path in paths:
        known = dict.fromkeys([*catalog.tree.project.paths(), *scanned])
        inside = [p for p in known if p != path and within(p, path)]
        for file in [p for p in inside if p in scanned or names.kind_of(p)] if inside else [path]:
            files[file] = scanned.get(file) or names.kind_of(file)
    return files


def _check(catalog: Catalog, path: str, kind: str | None, report: Report) -> None:
    if path in (*names.MANIFESTS, connections.PATH) and catalog.tree.paths().count(path):
        return
    if kind == "function":
        report.warn(At(path), NOT_BUILT, f"`*.{kind}.yaml` is not built yet. It has no effect.")
        return
    if kind == "agent":
        is_read = not warn_if_misplaced(path, report)
        if is_read and (root := load(catalog.tree, path, report, SYNTAX)):
            check_agent(catalog, root, report)
        return
    if kind == "eval":
        _check_eval(catalog, path, report)
        return
    family = "request" if kind == "run" else kind or "catalog"
    if (root := catalog.document(path, family, report)) is None:
        return
    match kind or _guess_kind(root):
        case "pipeline":
            catalog.pipeline(path, report)
        case "fragment":
            Gatherer(catalog.tree, report).fragment(root)
        case "task":
            read_task(root, report)
        case "trigger":
            check_trigger(catalog, root, report)
        case "run":
            _check_request(catalog, root, report)
        case "decision":
            bind(DecisionFile, root, report, "decision.invalid_shape")
        case _:
            _check_stage(root, report)


def warn_if_misplaced(path: str, report: Report) -> bool:
    """Elsewhere, an agent's file may well be an example, or another tool's."""
    if id_at(path) is None:
        message = f"Only {FOLDER}/<id>.agent.yaml defines an agent. This file has no effect."
        report.warn(At(path), "agent.misplaced", message)
    return id_at(path) is None


def _check_eval(catalog: Catalog, path: str, report: Report) -> None:
    """One outside `evals/` may be an example, and must not fail the project's check."""
    own = Report()
    if root := catalog.document(path, "eval", own):
        check_eval(catalog, root, own)
    if own.errors and not within(path, "evals"):
        report.warn(At(path), "eval.misplaced", "It is not under evals/, so its faults only warn.")
    for finding in own.findings:
        report.add(finding if within(path, "evals") else finding._replace(severity="warning"))


def _guess_kind(root: Node) -> str:
    """For a file that was named on the command line, and whose name does not tell."""
    keys = root.fields or {}
    if "stages" in keys or "include" in keys:
        return "pipeline" if "id" in keys else "fragment"
    return "task" if "goal" in keys else "run" if "pipeline" in keys else "stage"


def _check_stage(root: Node, report: Report) -> None:
    legacy.check_dialect([root], report)
    root = legacy.modernised(root, report)
    if file := bind_stage_file(root, report):
        stage = Stage.model_construct(file.model_fields_set, **dict(file))
        check_body(Written(stage, root, root), report)


def _check_request(catalog: Catalog, root: Node, report: Report) -> None:
    layout = read_layout(catalog.tree) or Layout()
    if not layout.holds_requests(root.path):
        message = f"Only requests under {layout.runs[0]}/ start. Move it there to run it."
        report.warn(root, "request.misplaced", message)
    request = bind(Request, root, report, "request.invalid_shape")
    # A fork's task is in its run, which only admission can see.
    if request and request.fork is None and layout.holds_requests(root.path):
        catalog.plan(request, root, report)


def _plans(catalog: Catalog) -> Iterator[Plan]:
    """Of the pipelines that compile."""
    return filter(None, (catalog.pipeline(path, Report()) for path in catalog.files("pipeline")))


def _check_routing(catalog: Catalog, report: Report) -> None:
    """A misspelt key would quietly leave its stage on the default host."""
    agents = [stage for plan in _plans(catalog) for stage in plan.agents]
    streams = {f"{s.id}~{s.workstream}" for s in agents if s.workstream}
    known = {
        "stages": {s.id for s in agents} | streams,
        "roles": {s.role for s in agents if s.role},
    }
    for table, used in known.items():
        for key in getattr(catalog.manifest.routing, table).keys() - used:
            root = catalog.document(manifests_in(catalog.tree)[0], "catalog", Report())
            assert root is not None
            message = f"No agent stage goes by `{key}`.{suggestion(key, sorted(used))}"
            report.warn(root.at("routing", table).key(key), "catalog.unused_routing", message)


def _check_approvers(catalog: Catalog, listed: Approvers, report: Report) -> None:
    text = ""
    if path := listed.signers:
        try:
            text = read_signers(catalog.tree, path)
        except UnreadableError as error:
            report.error(At(path), "approvers.unreadable", str(error))
            return
        for line in unfit_lines(text):
            message = "A line is a name and a public key: ada@example.com ssh-ed25519 AAAA…"
            report.error(At(path, line), "approvers.invalid_line", message)
    signers = signers_in(text)
    known = [*listed.logins, *(name for signer in signers for name in signer.names)]
    for plan in _plans(catalog):
        for stage in plan.stages:
            for name in stage.approval.by if stage.approval else ():
                if name not in known and not any(signer.covers(name) for signer in signers):
                    message = f"`{stage.id}` asks for {name}, who is no approver."
                    hint = suggestion(name, known)
                    report.warn(At(plan.path), "approvers.unknown_name", message + hint)


def _check_unique(catalog: Catalog, files: dict[str, str | None], report: Report) -> None:
    layout = read_layout(catalog.tree) or Layout()
    requests = defaultdict(list)
    for path in catalog.paths:
        if names.kind_of(path) == "run" and layout.holds_requests(path):
            requests[names.slug(names.stem(path))].append(path)
    for noun, code, by_id in (
        ("pipeline", "catalog.duplicate_pipeline_id", catalog.ids("pipeline")),
        ("task", "catalog.duplicate_task_id", catalog.ids("task")),
        ("request", "request.duplicate_id", requests),
    ):
        for name, paths in by_id.items():
            for path in files.keys() & paths if len(paths) > 1 else ():
                message = f"The {noun} id `{name}` is in {' and '.join(paths)}. Rename one."
                report.error(At(path), code, message)
