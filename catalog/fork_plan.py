"""A fork's request and plan, made whole from those of the run that it forks."""

from collections.abc import Iterator, Mapping
from typing import Any

from sfg.catalog import briefs, placement
from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.gather import Written
from sfg.catalog.manifest import Manifest, Placement, Routing
from sfg.catalog.pipeline import PipelineFile
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.request import Fork
from sfg.catalog.tree import FileTree

_INHERITED = ("base", "runs_on", "event")
# These say who does the work, within what limits, and what follows it. A change to one does not
# outdate a finished stage's result.
_NOT_OUTDATING = {
    *("agent", "model", "hosts", "streams", "queue", "timeout_ms", "cache"),
    *("route", "parents", "entry", "replay_safe", "on_verify_fail"),
}


def completed(asked: Node, earlier: Mapping[str, Any], plan: Plan) -> Node:
    """The request over the earlier one. Doing this twice changes nothing."""
    inherited = {key: earlier[key] for key in _INHERITED if key in earlier}
    return _over(Node.of(inherited | {"task": plan.task.written()}, asked.path), asked)


def _over(under: Node, given: Node, merged: tuple[str, ...] = ("task", "input")) -> Node:
    """A task is changed key by key, and so is its input."""
    if under.fields is None or given.fields is None:
        return given
    fields = dict(under.fields)
    for key, node in given.fields.items():
        if merged and node.data() is None:
            continue
        is_merged = key in merged[:1] and key in fields
        fields[key] = _over(fields[key], node, merged[1:]) if is_merged else node
    return given.with_fields(fields)


def restaffed(plan: Plan, fork: Fork, at: Node, manifest: Manifest, report: Report) -> Plan:
    """With the fork's host and model on its first stage and those after it, as `routing` would."""
    if not (fork.agent or fork.model):
        return plan
    later = {fork.stage, *plan.descendants(fork.stage)}
    pins = {
        s.id: Placement(host=fork.agent, model=fork.model) for s in plan.agents if s.id in later
    }
    if not pins:
        message = f"No agent works from `{fork.stage}` on, so a host or a model has no effect."
        report.error(at, "request.invalid_shape", message)
    manifest = manifest.model_copy(update={"routing": Routing(stages=pins)})

    def placed(stage: Stage) -> Stage:
        if stage.streams:
            streams = {}
            for name, stream in stage.streams.items():
                leg = placed(stage.model_copy(update=dict(stream) | {"streams": {}}))
                streams[name] = leg.as_stream()
            return stage.model_copy(update={"streams": streams})
        written = Written(stage, at, at)
        placement.place(written, PipelineFile.model_construct(id=plan.id), manifest, report)
        return written.stage

    return plan.with_stages(placed(stage) if stage.id in pins else stage for stage in plan.stages)


def changes(was: Plan, then: FileTree, plan: Plan, now: FileTree) -> dict[str, list[str]]:
    """For each stage of both plans: what differs that its result depends on."""
    found = {}
    for name in was.by_id.keys() & plan.by_id.keys():
        old, new = dict(_dependencies(was, name, then)), dict(_dependencies(plan, name, now))
        found[name] = [what for what in old | new if old.get(what) != new.get(what)]
    return found


def _dependencies(plan: Plan, name: str, tree: FileTree) -> Iterator[tuple[str, object]]:
    stage = plan.by_id[name]
    yield from ((f"`{k}`", v) for k, v in stage.written().items() if k not in _NOT_OUTDATING)
    edges = {parent: plan.by_id[parent].edge_to(name).written() for parent in stage.parents}
    yield "the routes to it", edges
    yield "its loop", stage.loop and stage.loop.to
    yield "its hosts and workstreams", list(stage.legs)
    for leg in stage.legs.values() or [stage]:
        roles = [leg.role, f"{leg.role}.{leg.agent}"] if leg.role else []
        for folder, files in ((briefs.ROLES, roles), (briefs.TEMPLATES, leg.all_templates)):
            for path in (f"{folder}/{file}.md" for file in files):
                own = tree.read(f"{plan.pack}/{path}") if plan.pack else None
                yield path, own or tree.read(path)
    for folder in briefs.SKILL_FOLDERS if stage.skill else ():
        yield (path := f"{folder}/{stage.skill}/SKILL.md"), tree.read(path)
