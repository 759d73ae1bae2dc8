"""How the pipelines fare over time."""

from typing import get_args

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from sfg.gitstore.history import DAYS
from sfg.gitstore.stats import By
from sfg.web.drawing.charts import MOST_LINES, charts
from sfg.web.parameters import Days, Pipeline
from sfg.web.visit import Visiting

router = APIRouter()


@router.get("/insights")
def insights(
    visit: Visiting, by: By = "pipeline", days: Days = DAYS, pipeline: Pipeline = None
) -> HTMLResponse:
    def link(**changed: object) -> str:
        query = {"by": by, "days": days, "pipeline": pipeline} | changed
        usual = {"by": "pipeline", "days": DAYS}
        return visit.url("insights", **{k: v for k, v in query.items() if usual.get(k) != v})

    stats = visit.reader.history.stats(by, days, visit.now.date(), pipeline)
    return visit.page(
        "insights.html",
        stats=stats,
        charts=charts(stats),
        most_lines=MOST_LINES,
        kinds=get_args(By),
        days=days,
        pipeline=pipeline,
        link=link,
    )
