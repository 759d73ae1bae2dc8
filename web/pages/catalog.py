"""The pipelines and triggers on the watched branch, and what is wrong with the catalog."""

import shlex

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from sfg.catalog import describing
from sfg.catalog.plan import Plan
from sfg.web.content import paging
from sfg.web.drawing import stages
from sfg.web.parameters import PageNumber
from sfg.web.visit import Visiting

router = APIRouter()
_FINDINGS_ON_A_PAGE = 200


def _command(plan: Plan) -> str:
    has_agents = any(stage.kind == "agent" for stage in plan.stages)
    return shlex.join(["sfg", "run", plan.id]) + ' --goal "GOAL"' * has_agents


@router.get("/catalog")
def catalog(visit: Visiting, page: PageNumber = 1) -> HTMLResponse:
    checked = visit.reader.checked()
    ids = checked.catalog.ids("pipeline") if checked else {}
    pipelines = [
        (name, path, *checked.compiled(path))
        for name, paths in sorted(ids.items())
        for path in paths
        if checked
    ]
    findings = checked.validation.findings if checked else []
    return visit.page(
        "catalog.html",
        commit=checked and checked.commit,
        pipelines=pipelines,
        findings=paging.page_of(findings, page, _FINDINGS_ON_A_PAGE),
    )


@router.get("/triggers")
def triggers(visit: Visiting) -> HTMLResponse:
    return visit.page("triggers.html", triggers=visit.reader.triggers())


@router.get("/catalog/{path:path}")
def pipeline(visit: Visiting, path: str) -> HTMLResponse:
    plan, findings = visit.reader.pipeline(path)
    return visit.page(
        "pipeline.html",
        path=path,
        plan=plan,
        graph=plan and stages.of_plan(plan),
        findings=findings[:_FINDINGS_ON_A_PAGE],
        command=plan and _command(plan),
        describing=describing,
    )
