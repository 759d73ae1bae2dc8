"""The agents on the watched branch, and each one's revisions."""

from collections import Counter

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from sfg.web.content import agents as shown
from sfg.web.content import paging
from sfg.web.parameters import PageNumber
from sfg.web.visit import Visiting

router = APIRouter()
_SESSIONS_ON_A_PAGE = 25


@router.get("/agents")
def agents(visit: Visiting) -> HTMLResponse:
    reader, talks = visit.reader, visit.conversations
    counts = Counter(session.agent for session in talks.sessions)
    return visit.page(
        "agents.html",
        definitions=reader.agents(also=counts),
        state_of=shown.state_of,
        usual_model=reader.usual_model(),
        counts=counts,
        talks=talks,
        undelivered=reader.talks.overview.undelivered,
    )


@router.get("/agents/{agent_id}")
def agent(
    visit: Visiting, agent_id: str, page: PageNumber = 1, revision: int | None = None
) -> HTMLResponse:
    definitions = visit.reader.definitions()
    definition, history = definitions.get(agent_id), definitions.history(agent_id)
    chosen = definition.live if revision is None else definitions.revision(agent_id, revision)
    talks = visit.conversations
    own = paging.page_of(
        [s for s in talks.sessions if s.agent == agent_id], page, _SESSIONS_ON_A_PAGE
    )
    return visit.page(
        "agent.html",
        definition=definition,
        state=shown.state_of(definition),
        chosen=chosen,
        held=shown.held_by(chosen.agent) if chosen else [],
        settings=shown.settings(chosen.agent) if chosen else "",
        history=history[::-1],
        usual_model=visit.reader.usual_model(),
        sessions=own,
        summary=visit.reader.talks.summary,
        asking=[state for state in talks.asking if state.session.agent == agent_id],
    )
