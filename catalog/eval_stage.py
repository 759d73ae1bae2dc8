"""The stage that an eval tries, apart from the rest of its pipeline."""

from typing import NamedTuple

from sfg.catalog import names
from sfg.catalog.catalog import Catalog
from sfg.catalog.compiler import compile_pipeline
from sfg.catalog.document import Node
from sfg.catalog.eval_file import Target
from sfg.catalog.findings import Report
from sfg.catalog.mcp import Machine
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.staffing import Sources
from sfg.catalog.text import listing, suggestion
from sfg.catalog.tree import is_present, resolve

_CODE = "eval.invalid_target"


class TriedStage(NamedTuple):
    plan: Plan
    id: str
    """A leg's, such as `review~codex`, if the stage has legs."""

    @property
    def definition(self) -> Stage:
        return self.plan.definition(self.id)


def resolve_stage(
    catalog: Catalog, target: Target, node: Node, report: Report, machine: Machine | None = None
) -> TriedStage | None:
    if target.file is None:
        path = catalog.locate("pipeline", node.at("pipeline"), report)
        plan = catalog.pipeline(path, report) if path else None
    else:
        plan = _alone(catalog, node.at("file"), report, machine or Machine())
    if plan is None:
        return None
    if target.task is not None:
        task, _ = catalog.named_task(node.at("task"), report)
        if task is None:
            return None
        plan = plan.model_copy(update={"task": task})
    tried = TriedStage(plan, target.stage or plan.stages[0].id)
    if problem := _objection(tried):
        report.error(node.at("stage" if target.stage else "file"), _CODE, problem)
    return None if problem else tried


def _alone(catalog: Catalog, written: Node, report: Report, machine: Machine) -> Plan | None:
    """A pipeline of that one stage. Its path is from the eval's file, or from the root."""
    name = str(written.spelling)
    places = filter(None, (resolve(name, written.path), resolve(name)))
    if (path := next((p for p in places if is_present(catalog.tree, p)), None)) is None:
        report.error(written, _CODE, f"The repository has no file `{name}`.")
        return None
    uses = "../" * written.path.count("/") + path
    pipeline = {"id": names.slug(names.stem(path)), "stages": [{"uses": uses}]}
    sources = Sources(catalog.tree, catalog.manifest, machine)
    return compile_pipeline(Node.of(pipeline, written.path), sources, report)


def _objection(tried: TriedStage) -> str | None:
    plan, name = tried
    known = [leg for stage in plan.stages for leg in stage.legs or [stage.id]]
    if name in plan.by_id and name not in known:
        return f"`{name}` runs once for each of {listing(plan.by_id[name].legs)}. Name one."
    if name not in known:
        return f"`{plan.id}` has no stage `{name}`.{suggestion(name, known)}"
    if tried.definition.kind == "ask" or tried.definition.agent == "manual":
        return f"`{name}` waits for a person, and an eval never does."
    if tried.definition.consequential:
        return f"`{name}` is consequential, and an eval never runs such a stage."
    return None
