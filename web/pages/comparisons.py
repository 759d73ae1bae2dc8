"""Two runs side by side, and the choice of the second."""

from typing import Annotated

from fastapi import APIRouter, Query
from fastapi.responses import HTMLResponse, RedirectResponse, Response

from sfg.gitstore.comparison import words as comparison_words
from sfg.gitstore.comparison.runs import compare
from sfg.web.content.columns import side_by_side
from sfg.web.visit import Visiting

router = APIRouter(prefix="/runs/{run_id}/compare")
_MOST_OFFERED = 30


@router.get("")
def choice(
    visit: Visiting, run_id: str, other: Annotated[str, Query(max_length=200)] = ""
) -> Response:
    run = visit.store.load(run_id).state.run
    if other := other.strip():
        visit.store.load(other)
        return RedirectResponse(visit.url("runs", run_id, "compare", other), 303)
    newest = reversed(visit.store.runs().records.values())
    others = [each for each in newest if each.started_at and each.id != run_id]
    others.sort(key=lambda each: each.pipeline != run.pipeline)
    return visit.page("choice.html", record=run, others=others[:_MOST_OFFERED])


@router.get("/{other_id}")
def comparison(
    visit: Visiting, run_id: str, other_id: str, stage: str | None = None
) -> HTMLResponse:
    return visit.page(
        "comparison.html",
        found=compare(visit.store, run_id, other_id, stage or None),
        only=stage or None,
        words=comparison_words,
        side_by_side=side_by_side,
    )
