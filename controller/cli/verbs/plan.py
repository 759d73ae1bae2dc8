"""`sfg plan`: what a pipeline would do. It reads the working tree, and records nothing."""

from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path

import typer
from msgspec.structs import replace

from sfg.catalog.catalog import Catalog
from sfg.catalog.describing import plan_json, remarks_on, route_label, runs_on, waits
from sfg.catalog.document import Node, parse
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.plan import Plan
from sfg.catalog.scenario import Scenario, read_scenario
from sfg.catalog.text import count, listing, one_line
from sfg.catalog.tree import check_size
from sfg.controller.cli import lanes, render
from sfg.controller.cli.checkout import id_or_path
from sfg.controller.cli.run_request import SOURCE
from sfg.controller.cli.terminal import paint, say, say_json, table
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.gitstore import views
from sfg.gitstore.records import Outline, StageOutline
from sfg.gitstore.store import Store
from sfg.gitstore.trees import WorkingTree
from sfg.reconcilers.simulation import simulate


def load(store: Store, name: str) -> tuple[Plan, Catalog]:
    catalog, report = Catalog(WorkingTree(store.repo), THIS_MACHINE), Report()
    report.absorb(catalog.manifest_report)
    path = catalog.locate("pipeline", Node.of(id_or_path(store.repo, name), SOURCE), report)
    plan = catalog.pipeline(path, report) if path else None
    if plan is None or report.errors:
        raise SfgError("\n".join(["The pipeline cannot be planned:", *map(str, report.errors)]))
    return plan, catalog


def show(plan: Plan, *, mermaid: bool, as_json: bool) -> None:
    if as_json:
        say_json(plan_json(plan))
    else:
        say(*(_mermaid(plan) if mermaid else as_text(plan)))


def as_text(plan: Plan) -> list[str]:
    rows = []
    for drawing, stage_id in lanes.draw({stage.id: stage.parents for stage in plan.stages}):
        if stage_id is None:
            rows.append([drawing, "", "", ""])
            continue
        stage = plan.by_id[stage_id]
        after = [f"after {listing(stage.parents, 3)}"] if stage.parents and not drawing else []
        remarks = one_line("; ".join([*after, *remarks_on(plan, stage)]), 400)
        rows.append([drawing or lanes.NODE, stage.id, one_line(runs_on(stage)), remarks])
    people = [[stage.id, when] for stage in plan.in_order for when in waits(stage)]
    title = f"{paint(plan.id, 'bold')}  {one_line(plan.path)}, {count(len(plan.stages), 'stage')}"
    lines = [title, "", *table(rows, "  "), ""]
    if not people:
        return [*lines, "No person is needed, short of a merge conflict or a spent budget."]
    return [*lines, "A person is needed:", *table(people, "  ")]


def _mermaid(plan: Plan) -> Iterator[str]:
    def quoted(text: str) -> str:
        plain = one_line(text, 400)
        return "".join(c if c.isalnum() or c in " .,-_/=!" else f"#{ord(c)};" for c in plain)

    yield "flowchart TD"
    for stage in plan.stages:
        opening, closing = (
            ("{{", "}}") if any(waits(stage)) else ("[[", "]]") if stage.clone_of else "[]"
        )
        text = f"{quoted(stage.id)}<br>{quoted(runs_on(stage))}"
        yield f'  s{plan.position[stage.id]}{opening}"{text}"{closing}'
    for stage in plan.stages:
        for route in stage.route:
            arrow = "-.->" if route.type == "loop" else "-->"
            label = f'|"{quoted(route_label(route))}"|' if route_label(route) else ""
            yield f"  s{plan.position[stage.id]} {arrow}{label} s{plan.position[route.to]}"


def walk(plan: Plan, catalog: Catalog, file: Path | None, *, as_json: bool) -> None:
    state, timeline = simulate(plan, catalog.manifest, _scenario(plan, file), datetime.now(UTC))
    outline = Outline(tuple(StageOutline(stage.id, stage.parents) for stage in plan.stages))
    run = views.detail(state, outline, holder_alive=True)
    if as_json:
        stages = [
            {
                "id": s.id,
                "state": s.state,
                "reason": s.reason,
                "attempts": s.attempts,
                "envelope": s.envelope,
            }
            for s in run.stages
        ]
        say_json(
            {
                "pipeline": plan.id,
                "state": run.state,
                "reason": run.reason,
                "stages": stages,
                "timeline": timeline,
            }
        )
    else:
        timeless = [replace(stage, started_at=None) for stage in run.stages]
        say(*(one_line(note, 400) for note in timeline), "", *render.graph(timeless), "")
        say(f"Outcome: {render.state(run.state)}. Nothing ran, and nothing was recorded.")
    if run.state != "succeeded":
        raise typer.Exit(1)


def _scenario(plan: Plan, file: Path | None) -> Scenario:
    if file is None:
        return {}
    check_size(file.stat().st_size)
    report = Report()
    root = parse(str(file), file.read_bytes(), report, "simulation.load_error")
    scenario = read_scenario(root, plan, report) if root else {}
    if report.errors:
        raise SfgError("\n".join(["The scenario cannot be used:", *map(str, report.errors)]))
    return scenario
