"""A plan, and a run's progress through it, as the graph to draw."""

from collections.abc import Callable, Mapping, Sequence

from sfg.catalog.describing import route_label, runs_on
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.text import count, span
from sfg.gitstore.records import RunState, StageRecord
from sfg.gitstore.views import StageView
from sfg.web.drawing.graph import Cell, Drawing, Loop, Vertex, draw


def of_plan(plan: Plan) -> Drawing | None:
    def vertex(stage: Stage) -> Vertex:
        legs = stage.legs or {stage.id: stage}
        cells = [
            Cell(name, leg.kind, runs_on(leg), f"#stage-{stage.id}") for name, leg in legs.items()
        ]
        caption = _caption(stage, len(legs))
        if stage.clone_of:
            caption = f"up to {count(plan.by_id[stage.clone_of].clone_cap or 0, 'clone')}"
        return _vertex(plan, stage, cells, caption)

    loops = [Loop(s.id, s.loop.to, route_label(s.loop)) for s in plan.stages if s.loop]
    return draw(list(map(vertex, plan.stages)), loops)


def of_run(
    plan: Plan, state: RunState, views: Mapping[str, StageView], link: Callable[[str], str]
) -> Drawing | None:
    def vertex(stage: Stage) -> Vertex:
        clones = state.stage(stage.id).clones
        shown = (views[name] for name in clones or [stage.id])
        cells = [Cell(view.id, view.state, _progress(view), link(view.id)) for view in shown]
        return _vertex(plan, stage, cells, _caption(stage, len(clones)))

    loops = [
        Loop(stage.id, stage.loop.to, _replays(state.stage(stage.id), stage.loop.max_replays or 0))
        for stage in plan.stages
        if stage.loop
    ]
    return draw(list(map(vertex, plan.stages)), loops)


def _caption(stage: Stage, clones: int) -> str:
    if stage.on_call:
        return "on call"
    noun = "workstream" if stage.workstreams else "host" if stage.hosts else "clone"
    if not (stage.fans_out and clones):
        return f"{noun}s" if stage.fans_out else ""
    return count(clones, noun) if stage.clone_of else f"{stage.id}, by {noun}"


def _replays(stage: StageRecord, most: int) -> str:
    """The record counts them only while the loop lasts."""
    if not stage.ended:
        return f"{stage.replays} of {count(most + stage.extra_replays, 'replay')}"
    verdicts = (a.envelope.feedback_loop for a in stage.attempts[:-1] if a.envelope)
    return count(sum(v is not None and v.action != "continue" for v in verdicts), "replay")


def _vertex(plan: Plan, stage: Stage, cells: Sequence[Cell], caption: str) -> Vertex:
    labels = (route_label(plan.by_id[parent].edge_to(stage.id)) for parent in stage.parents)
    when = "; ".join(dict.fromkeys(filter(None, labels)))
    if stage.legs:  # The caption has the stage's name.
        cells = [cell._replace(label=cell.name.partition("~")[2]) for cell in cells]
    return Vertex(stage.id, stage.parents, tuple(cells), when, caption, is_aside=stage.on_call)


def _progress(stage: StageView) -> str:
    if stage.source:
        return f"{stage.state} · {'shared' if stage.source.via == 'fork' else 'cached'}"
    if stage.attempts > 1:
        return f"{stage.state} · try {stage.attempts}"
    if stage.started_at and stage.ended_at:
        return f"{stage.state} · {span(stage.ended_at.timestamp() - stage.started_at.timestamp())}"
    return stage.state
