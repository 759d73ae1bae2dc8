"""A plan in words, for `sfg plan` and the dashboard."""

from collections.abc import Iterator

from sfg.catalog.conditions import describe
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.routes import Route
from sfg.catalog.text import count, listing, one_line


def plan_json(plan: Plan) -> dict[str, object]:
    return {"pipeline": plan.id, "path": plan.path, "stages": list(map(_stage_json, plan.stages))}


def _stage_json(stage: Stage) -> dict[str, object]:
    return {
        "id": stage.id,
        "kind": stage.kind,
        "host": stage.agent,
        "model": stage.model,
        "hosts": [{"host": leg.agent, "model": leg.model} for leg in stage.legs.values()],
        "role": stage.role,
        "workstreams": {name: stream.written() for name, stream in stage.streams.items()},
        "writes": stage.writes,
        "parents": stage.parents,
        "route": [route.written() for route in stage.route],
        "clone_of": stage.clone_of,
        "checks": [check.id for check in stage.verify],
        "people": list(waits(stage)),
    }


def waits(stage: Stage) -> Iterator[str]:
    """When the stage waits for a person."""
    if stage.ask:
        yield f"always asks: {one_line(stage.ask, 80)}"
    if any(leg.agent == "manual" for leg in (stage, *stage.legs.values())):
        yield "is done by hand"
    if stage.consequential:
        unless = ", unless the request's `allow_stages` names it"
        yield "needs a grant" + unless * (stage.approval is None)
    if rule := stage.approval:
        whom = ", ".join(rule.by) or "the approvers"
        yield f"takes {rule.count} of {whom}" + ", and not the requester" * rule.not_requester
    if stage.on_call:
        yield "its ruling waits, unless the request's `auto_rule` names its class"
    if stage.gate_kinds:
        yield f"may ask a question ({', '.join(stage.gate_kinds)})"
    if stage.on_verify_fail and stage.on_verify_fail.mode == "manual":
        yield "waits if a check fails"
    if stage.loop and stage.loop.on_max_replays == "wait_for_human":
        yield f"waits if it still sends back after {count(stage.loop.max_replays or 0, 'replay')}"


def runs_on(stage: Stage) -> str:
    if stage.workstreams:
        return " + ".join(dict.fromkeys(map(runs_on, stage.legs.values())))
    if stage.hosts:
        return " + ".join(map(runs_on, stage.legs.values()))
    if stage.kind == "agent":
        return " ".join(filter(None, (stage.agent, stage.model)))
    return "person" if stage.kind == "ask" else "command"


def route_label(route: Route) -> str:
    if route.type == "loop":
        return f"up to {count(route.max_replays or 0, 'replay')}"
    if route.condition is not None:
        return f"if {describe(route.condition)}"
    return "" if route.on == ("succeeded",) else f"on {' or '.join(route.on)}"


def remarks_on(plan: Plan, stage: Stage) -> Iterator[str]:
    for parent in stage.parents:
        if label := route_label(plan.by_id[parent].edge_to(stage.id)):
            yield label if len(stage.parents) == 1 else f"from {parent} {label}"
    if stage.clone_of:
        emitter = plan.by_id[stage.clone_of]
        yield f"up to {emitter.clone_cap} {emitter.clone_mode} clones"
    if stage.on_call:
        yield "on call"
    if stage.workstreams:
        yield f"for {listing(stage.workstreams, 6)}"
    if stage.skips:
        yield "skips what is not needed"
    if stage.verdict and stage.verdict.repair:
        yield f"a FAIL goes back to {' or '.join(stage.verdict.repair)}"
    if any(workstream.paths for workstream in stage.workstreams.values()):
        shared = f" and {listing(stage.writes, 3)}" if stage.writes else ""
        yield f"each writes its own paths{shared}"
    elif stage.writes is not None:
        yield f"writes {listing(stage.writes, 3) or 'nothing'}"
    if stage.verify:
        yield f"checks {listing(dict.fromkeys(check.id for check in stage.verify), 3)}"
    if stage.on_verify_fail and stage.on_verify_fail.mode == "repair":
        yield f"repairs, in up to {count(stage.on_verify_fail.max_attempts or 0, 'attempt')}"
    if stage.loop:
        yield f"loops to {stage.loop.to}, {route_label(stage.loop)}"
