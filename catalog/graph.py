"""The rules for a pipeline's shape: entries, edges, cycles, loops and Clone Chains."""

from collections.abc import Collection, Iterator, Mapping
from graphlib import CycleError, TopologicalSorter

from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.gather import Written
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.schemas import NAMED
from sfg.catalog.text import suggestion

CODE = "pipeline.dag_error"
_CLONE_KEYS = ("clone_cap", "clone_mode", "allow_empty", "allow_failures")


def check_routes(written: Written, ids: Collection[str], report: Report) -> bool:
    """Whether every route of the stage leads to a stage, once."""
    sound, seen = True, set[str | None]()
    for index, route in enumerate(written.stage.route):
        at = written.entry.at("route", index, "to")
        key = None if route.type == "loop" else route.to
        if route.to not in ids:
            report.error(at, CODE, f"There is no stage `{route.to}`.{suggestion(route.to, ids)}")
            sound = False
        elif key in seen:
            twice = "A stage can have one loop." if key is None else f"`{key}` is listed twice."
            report.error(at, CODE, twice)
            sound = False
        seen.add(key)
    return sound


def connect(stages: Mapping[str, Written], report: Report) -> bool:
    """Give each stage its parents. False if the edges go in a circle."""
    parents: dict[str, list[str]] = {stage_id: [] for stage_id in stages}
    for stage_id, written in stages.items():
        for edge in written.stage.edges:
            parents[edge.to].append(stage_id)
    for stage_id, written in stages.items():
        written.update(parents=tuple(parents[stage_id]))
    _check_entries(list(stages.values()), report)
    try:
        TopologicalSorter(parents).prepare()
    except CycleError as error:
        circle = error.args[1]
        message = f"Routes go in a circle: {' → '.join(circle)}. To go back, use `type: loop`."
        report.error(stages[circle[-2]].entry.at("route"), CODE, message)
        return False
    return True


def _check_entries(stages: list[Written], report: Report) -> None:
    if not any(written.stage.entry or written.stage.edges for written in stages):
        return
    for written in stages:
        stage = written.stage
        if stage.on_call:
            continue
        if stage.entry and stage.parents:
            message = f"`{stage.id}` is an entry, yet `{stage.parents[0]}` routes to it."
            report.error(written.entry.at("entry"), CODE, message)
        elif not stage.entry and not stage.parents:
            message = f"Nothing leads to `{stage.id}`. Route to it, or give it `entry: true`."
            report.error(written.entry, CODE, message)


def find_clone_chains(stages: Mapping[str, Written], report: Report) -> None:
    """Mark each chain's emitter and child. A chain is known by its shape, as in Stageflow."""
    for written in stages.values():
        edges = written.stage.edges
        child = stages[edges[0].to] if len(edges) == 1 else None
        lists = _reference_lists(written.body.at("io", "output", "schema"))
        taken = _reference(child.body.at("io", "input", "schema")) if child else None
        declared = [key for key in _CLONE_KEYS if key in written.stage.model_fields_set]
        if child is None or list(lists.values()) != [taken]:
            if declared:
                report.error(
                    written.entry.key(declared[0]),
                    CODE,
                    f"`{declared[0]}` belongs on an emitter: a stage with one route, whose output "
                    "has one array with `items: {$ref: ...}`, and whose child takes that $ref.",
                )
        elif problem := _chain_problem(written.stage, child.stage, stages):
            report.error(written.entry, CODE, f"`{written.stage.id}` emits clones, so {problem}.")
        else:
            written.update(clone_field=next(iter(lists)))
            child.update(clone_of=written.stage.id)


def _reference(schema: Node) -> str | None:
    target = schema.at("$ref").spelling if len(schema.fields or ()) == 1 else None
    return target if target and target.startswith(NAMED) else None


def _reference_lists(output: Node) -> dict[str, str]:
    """The array properties whose items are only a `$ref`, with that reference."""
    return {
        name: target
        for name, node in output.fields_of("properties").items()
        if node.child("items") and (target := _reference(node.at("items")))
    }


def _chain_problem(emitter: Stage, child: Stage, stages: Mapping[str, Written]) -> str | None:
    if emitter.clone_cap is None or emitter.clone_mode is None:
        return "it needs `clone_cap` and `clone_mode`"
    if len(child.edges) != 1:
        return f"`{child.id}` needs exactly one route, to the Join"
    join = stages[child.edges[0].to].stage
    if len(child.parents) > 1 or len(join.parents) > 1:
        return f"nothing else may route to `{child.id}` or `{join.id}`"
    if any(edge.condition or edge.on != ("succeeded",) for edge in emitter.edges + child.edges):
        return "the routes along the chain take no `if` or `on`"
    if emitter.loop or child.loop:
        return f"neither it nor `{child.id}` can start a loop"
    if emitter.clone_of or child.clone_cap:
        return "it cannot share a stage with another chain, other than a Join that emits"
    if child.id.lower() in ("git", "gitmod", "gitatt"):
        return f"`{child.id}` needs another id: git reserves the name `{child.id}~1`"
    return None


def check_loops(plan: Plan, stages: Mapping[str, Written], report: Report) -> None:
    children = {stage.id for stage in plan.stages if stage.clone_of}
    in_chains = children | {
        stage.id for stage in plan.stages if stage.clone_field or children & set(stage.parents)
    }
    for stage in plan.stages:
        if (loop := stage.loop) is None:
            continue
        at = stages[stage.id].entry.at("route", stage.route.index(loop), "to")
        if loop.to not in plan.ancestors(stage.id):
            report.error(at, CODE, f"A loop goes back, and `{loop.to}` is not before `{stage.id}`.")
        elif loop.to in in_chains:
            message = f"`{loop.to}` is in a Clone Chain. Loop to a stage before the emitter."
            report.error(at, CODE, message)
        elif barred := sorted(s for s in plan.replayed_by(stage) if not plan.by_id[s].replay_safe):
            message = f"This loop would replay `{barred[0]}`, which has `replay_safe: false`."
            report.error(at, CODE, message)


def check_verdicts(plan: Plan, stages: Mapping[str, Written], report: Report) -> None:
    for stage in plan.stages:
        written = stages[stage.id]
        if stage.on_call and (stage.entry or stage.parents or stage.route or stage.verdict):
            message = f"`{stage.id}` is on call, so it takes no `entry`, routes or `verdict`."
            report.error(written.entry.key("on_call"), CODE, message)
        for problem in _verdict_problems(plan, stage):
            report.error(written.body.at("verdict"), CODE, problem)
        # A pack's stage files serve pipelines that lack some of what they read.
        for index, name in enumerate(stage.reads if plan.pack is None else ()):
            if name not in (plan.by_id if stage.on_call else plan.ancestors(stage.id)):
                message = f"There is no stage `{name}` before `{stage.id}`."
                at = written.body.at("reads", index)
                report.error(at, CODE, message + suggestion(name, plan.ancestors(stage.id)))


def _verdict_problems(plan: Plan, stage: Stage) -> Iterator[str]:
    if (rule := stage.verdict) is None:
        return
    if stage.loop or stage.clone_of:
        yield f"`{stage.id}` has a `verdict`, so it cannot have a loop or be a clone."
    for target in rule.repair:
        if target not in {stage.id, *plan.ancestors(stage.id)}:
            yield f"A repair goes back, and there is no `{target}` before `{stage.id}`."
        elif plan.by_id[target].clone_of:
            yield f"`{target}` is in a Clone Chain. Repair a stage before it."
        elif barred := sorted(
            s for s in plan.span(target, stage.id) if not plan.by_id[s].replay_safe
        ):
            yield f"This repair would replay `{barred[0]}`, which has `replay_safe: false`."
    if (name := rule.escalate_to) and not (name in plan.by_id and plan.by_id[name].on_call):
        yield f"`escalate_to` needs a stage `{name}` with `on_call: true`."
