"""A conversation's transcript, and one turn with its trace."""

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from sfg.gitstore import spans
from sfg.web.content import paging
from sfg.web.drawing import waterfall
from sfg.web.parameters import PageNumber
from sfg.web.talks import TURNS_ON_A_PAGE
from sfg.web.visit import Visiting

router = APIRouter()
_STEPS_ON_A_PAGE = 50
_MOST_SPANS = 400


@router.get("/sessions/{session_id}")
def session(visit: Visiting, session_id: str, page: PageNumber = 1) -> HTMLResponse:
    talks = visit.reader.talks
    stored = talks.sessions.load(session_id)
    return visit.page(
        "session.html",
        session=stored.state.session,
        last=stored.state.turn,
        state=talks.summary(stored.state.session)["state"],
        turns=talks.turns(stored, page),
        approval_outcome=spans.approval_outcome,
    )


@router.get("/sessions/{session_id}/turns/{number}")
def turn(visit: Visiting, session_id: str, number: int, page: PageNumber = 1) -> HTMLResponse:
    talks = visit.reader.talks
    stored = talks.sessions.load(session_id)
    record, found = stored.state.session, talks.turn(stored, number)
    rows = waterfall.draw(spans.of_turn(record, found))
    return visit.page(
        "turn.html",
        session=record,
        turn=found,
        state=found.state if found.ended else talks.summary(record)["state"],
        transcript_page=(record.turns - number) // TURNS_ON_A_PAGE + 1,
        steps=paging.page_of(found.steps, page, _STEPS_ON_A_PAGE),
        rows=rows[:_MOST_SPANS],
        more_spans=len(rows[_MOST_SPANS:]),
        approval_outcome=spans.approval_outcome,
    )
