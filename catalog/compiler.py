"""From a pipeline's files to a `Plan`, with everything that is wrong on the way reported."""

from collections.abc import Mapping
from functools import reduce
from operator import and_

from sfg.catalog import briefs, conditions, graph, placement
from sfg.catalog.cache_rules import check_cache
from sfg.catalog.compatibility import incompatibilities
from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.gather import Gatherer, Written
from sfg.catalog.manifest import Manifest
from sfg.catalog.pack import Pack
from sfg.catalog.payloads import types_of
from sfg.catalog.pipeline import PipelineFile
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.schemas import SchemaError, resolve_schema
from sfg.catalog.staffing import Sources, staff
from sfg.catalog.stage import Io, Requirement
from sfg.catalog.tree import UnreadableError
from sfg.catalog.versions import VersionRange

_KINDS = ("system_prompt", "run", "ask")
# Keys that would have no effect on a kind of stage, and so are refused there.
_AGENT_ONLY = (
    *("model", "agent", "gate_kinds", "skill", "mcp", "role", "hosts", "project_context"),
    "templates",
)
_MEANINGLESS = {
    "agent": (),
    "command": _AGENT_ONLY,
    "ask": (
        *_AGENT_ONLY,
        *("verify", "secrets", "keep", "timeout_ms", "consequential", "clone_cap"),
        *("writes", "sandbox", "workstreams", "verdict", "skips", "discard", "on_call"),
        "ignore",
    ),
}


def compile_pipeline(root: Node, sources: Sources, into: Report) -> Plan | None:
    report = Report()
    plan = _compile(root, sources, report)
    into.absorb(report)
    return None if report.errors else plan


def _compile(root: Node, sources: Sources, report: Report) -> Plan | None:
    pack, values = sources.pack, _settings(root, sources.pack)
    gathered = Gatherer(sources.tree, report, values)
    header = gathered.pipeline(root)
    named = (pack.schemas if pack else {}) | root.fields_of("schemas")
    ids = dict.fromkeys(gathered.ids)
    whole = gathered.whole
    for written in gathered.stages:
        check_body(written, report)
        _check_approval(written, sources.manifest, report)
        _inherit_sandbox(written, sources.manifest, report)
        _inherit_from_pack(written, pack)
        if header is not None:
            staff(written, header, sources, report)
        check_cache(written, report)
        if _resolve_schemas(written, named, report):
            _check_conditions(written, report)
            _check_verify(written, report)
        whole &= graph.check_routes(written, ids, report)
    if header is None or not whole:
        return None
    if not gathered.stages:
        report.error(root, "pipeline.invalid_shape", "A pipeline needs `stages`, one or more.")

    stages = {written.stage.id: written for written in gathered.stages}
    if not graph.connect(stages, report):
        return None
    graph.find_clone_chains(stages, report)
    for written in gathered.stages:
        _bound_clone_list(written)
        placement.check_fan_out(written, report)
    plan = Plan.model_construct(
        id=header.id,
        path=root.path,
        stages=tuple(written.stage for written in gathered.stages),
        requires=_requirements(header, gathered.stages, root, report),
        runs_on=header.runs_on,
        pack=sources.pack_folder,
        notes=pack.header.notes if pack else (),
        settings=values.data() if values else {},
    )
    try:
        briefs.notes(sources.tree, plan.notes)
    except UnreadableError as error:
        report.error(root, "pack.invalid_notes", str(error))
    graph.check_verdicts(plan, stages, report)
    graph.check_loops(plan, stages, report)
    _check_handovers(stages, report)
    return plan


def _settings(root: Node, pack: Pack | None) -> Node | None:
    """The pipeline's own, over its pack's."""
    own = root.fields_of("settings")
    if pack is None:
        return root.at("settings") if own else None
    return pack.settings.with_fields((pack.settings.fields or {}) | own)


def check_body(written: Written, report: Report) -> None:
    stage, body = written.stage, written.body
    kinds = [key for key in _KINDS if getattr(stage, key) is not None]
    if not kinds:
        message = f"`{stage.id}` needs `run`, `system_prompt` or `ask`, or a file in `uses`."
        report.error(body, "pipeline.stage_missing_body", message)
    elif len(kinds) > 1:
        message = f"`{stage.id}` has both `{kinds[0]}` and `{kinds[1]}`. A stage is one kind."
        report.error(body.key(kinds[1]), "stage.invalid_shape", message)
    else:
        for key in _MEANINGLESS[stage.kind]:
            if key in stage.model_fields_set and getattr(stage, key):
                message = f"`{key}` has no effect on a stage with `{kinds[0]}`. Remove it."
                report.error(body.key(key), "stage.invalid_shape", message)


def _check_approval(written: Written, manifest: Manifest, report: Report) -> None:
    stage, at = written.stage, written.entry.key("approval")
    if stage.approval and not (stage.ask or stage.consequential or stage.verdict):
        message = "`approval` is for a stage with `ask`, `consequential` or `verdict`. Remove it."
        report.error(at, "stage.invalid_shape", message)
    elif stage.approval and manifest.approvers is None:
        message = "`approval` needs `approvers` in the manifest, to tell people apart."
        report.error(at, "stage.missing_approvers", message)


def _inherit_sandbox(written: Written, manifest: Manifest, report: Report) -> None:
    stage = written.stage
    if not stage.network and (stage.sandbox or manifest.sandbox) == "off":
        message = "`network: false` needs the sandbox, which is off. Add `sandbox: auto`."
        report.error(written.body.key("network"), "stage.invalid_shape", message)
    elif not stage.network:
        written.update(sandbox="required")
    elif stage.sandbox is None and manifest.sandbox != "auto":
        written.update(sandbox=manifest.sandbox)


def _inherit_from_pack(written: Written, pack: Pack | None) -> None:
    stage = written.stage
    if pack and stage.kind == "agent" and stage.on_verify_fail is None and _can_miss(stage):
        written.update(on_verify_fail=pack.header.on_verify_fail)
    if pack and stage.kind != "ask" and not stage.ignore:
        written.update(ignore=pack.header.ignore)


def _can_miss(stage: Stage) -> bool:
    is_fenced = stage.writes is not None or any(w.paths for w in stage.workstreams.values())
    return is_fenced or any("after" in check.phases for check in stage.verify)


def _resolve_schemas(written: Written, named: Mapping[str, Node], report: Report) -> bool:
    if (io := written.stage.io) is None:
        return True
    ports, sound = {}, True
    for side in ("input", "output"):
        if getattr(io, side) is not None:
            try:
                ports[side] = {
                    "schema": resolve_schema(written.body.at("io", side, "schema"), named)
                }
            except SchemaError as error:
                report.error(error.at, error.code, str(error))
                sound = False
    written.update(io=Io.model_validate(ports))
    return sound


def _check_conditions(written: Written, report: Report) -> None:
    stage, routes = written.stage, []
    for index, route in enumerate(stage.route):
        if route.condition is not None:
            at = written.entry.at("route", index, "if")
            if route.type == "loop" or route.on != ("succeeded",):
                message = "`if` reads a successful payload: it cannot go with a loop or other `on`."
                report.error(at, conditions.CODE, message)
            condition = conditions.checked(route.condition, at, stage.output_schema, report)
            route = route.model_copy(update={"condition": condition})
        routes.append(route)
    if any(route.condition for route in routes):
        written.update(route=tuple(routes))
    if (rule := stage.verdict) and rule.pass_if:
        at = written.body.at("verdict", "pass_if")
        needed = conditions.checked(rule.pass_if, at, stage.output_schema, report)
        written.update(verdict=rule.model_copy(update={"pass_if": needed}))
    if stage.edges and all(edge.condition for edge in stage.edges):
        message = f"Every route of `{stage.id}` has an `if`. If none holds, the run just succeeds."
        report.warn(written.entry.key("route"), "pipeline.route_all_gated", message)


def _check_verify(written: Written, report: Report) -> None:
    stage, seen = written.stage, set[tuple[str, str]]()
    for index, check in enumerate(stage.verify):
        problem = None
        if seen & (claimed := {(check.id, phase) for phase in check.phases}):
            problem = f"Two checks have the id `{check.id}`. Rename one."
        elif check.type == "gate" and check.kind not in stage.gate_kinds:
            problem = f"Add `{check.kind}` to the stage's `gate_kinds`, or it can never be asked."
        elif unfit := [name for name in check.path_fields if not _lists_paths(stage, name)]:
            problem = f"`{unfit[0]}` must be a required array of strings in the output schema."
        if problem:
            report.error(written.body.at("verify", index), "pipeline.invalid_verify", problem)
        seen |= claimed
    if stage.on_verify_fail and not _can_miss(stage):
        message = "`on_verify_fail` needs `writes`, or a check in `verify` that runs `after`."
        report.error(written.entry.key("on_verify_fail"), "pipeline.invalid_recovery", message)


def _lists_paths(stage: Stage, name: str) -> bool:
    output = stage.output_schema or {}
    field = output.get("properties", {}).get(name)
    return (
        name in output.get("required", ())
        and types_of(field) == ["array"]
        and types_of(field.get("items")) == ["string"]
    )


def _bound_clone_list(written: Written) -> None:
    """An empty or overlong list is a refused envelope, never a skip or a truncation."""
    stage, name = written.stage, written.stage.clone_field
    if name is None or stage.io is None or (output := stage.output_schema) is None:
        return
    bounds = {"type": "array", "minItems": int(not stage.allow_empty), "maxItems": stage.clone_cap}
    # Beside a `$ref`, the list may have gone into an `allOf`.
    properties = output.get("properties", {})
    own = properties[name] if isinstance(properties.get(name), dict) else {}
    bounded = output | {
        "properties": properties | {name: own | bounds},
        "required": list(dict.fromkeys([*output.get("required", ()), name])),
    }
    written.update(io=Io.model_validate({"input": stage.io.input, "output": {"schema": bounded}}))


def _check_handovers(stages: Mapping[str, Written], report: Report) -> None:
    for written in stages.values():
        parent = written.stage
        for index, route in enumerate(parent.route):
            child = stages[route.to].stage
            if route.type == "loop" or parent.clone_field or "succeeded" not in route.on:
                continue
            for problem in incompatibilities(parent.output_schema, child.input_schema):
                report.error(
                    written.entry.at("route", index, "to"),
                    "pipeline.io_incompatible",
                    f"The output of `{parent.id}` does not fit `{child.id}`: {problem}.",
                )


def _requirements(
    header: PipelineFile, stages: list[Written], root: Node, report: Report
) -> tuple[Requirement, ...]:
    stated = [*header.requires, *(need for written in stages for need in written.stage.requires)]
    needs = tuple(dict.fromkeys(stated))
    for tool in dict.fromkeys(need.tool for need in needs):
        ranges = [need.version for need in needs if need.tool == tool and need.version]
        if ranges and not reduce(and_, map(VersionRange.parse, ranges)).spans:
            message = f"No version of `{tool}` is in all of: {'; '.join(ranges)}."
            report.error(root.at("requires"), "pipeline.requires_conflict", message)
    return needs
