"""The JSON API's routes for agents and their conversations."""

from fastapi import APIRouter
from fastapi.responses import Response

from sfg.gitstore import spans
from sfg.gitstore.sessions import views as session_views
from sfg.web import api
from sfg.web.content import agents as shown
from sfg.web.content import paging
from sfg.web.parameters import PageNumber
from sfg.web.visit import Visiting

router = APIRouter(prefix=api.router.prefix, responses=api.router.responses)
_SESSIONS_ON_A_PAGE = 100


@router.get("/agents")
def agents(visit: Visiting) -> Response:
    """The agents on the watched branch, and those that come with sfg."""
    return api.answer(visit, {"agents": [shown.summary(each) for each in visit.reader.agents()]})


@router.get("/agents/{agent_id}")
def agent(visit: Visiting, agent_id: str) -> Response:
    """Its live definition, what that grants, and its revisions."""
    definitions = visit.reader.definitions()
    found = definitions.get(agent_id)
    details = {
        "definition": found.live and shown.public(found.live.agent),
        "grants": [g._asdict() for g in shown.held_by(found.live.agent)] if found.live else [],
        "revisions": [shown.revision_json(each) for each in definitions.history(agent_id)],
    }
    return api.answer(visit, shown.summary(found) | details)


@router.get("/sessions")
def sessions(visit: Visiting, agent: str | None = None, page: PageNumber = 1) -> Response:
    """The conversations, the one that changed last first."""
    talks = visit.conversations
    wanted = [session for session in talks.sessions if agent in (None, "", session.agent)]
    found = paging.page_of(wanted, page, _SESSIONS_ON_A_PAGE)
    listed = {
        "sessions": [visit.reader.talks.summary(session) for session in found.items],
        "unreadable": talks.unreadable,
        "next_page": page + 1 if page < found.last else None,
    }
    return api.answer(visit, listed)


@router.get("/sessions/{session_id}")
def session(visit: Visiting, session_id: str, page: PageNumber = 1) -> Response:
    """A conversation with its latest turns. Further pages have earlier ones."""
    talks = visit.reader.talks
    stored = talks.sessions.load(session_id)
    turns = talks.turns(stored, page)
    found = {
        "session": talks.summary(stored.state.session),
        "approval": session_views.approval(stored.state.session, stored.state.turn),
        "turns": [session_views.turn_json(turn, session_id) for turn in turns.items],
        "next_page": page + 1 if page < turns.last else None,
    }
    return api.answer(visit, found)


@router.get("/sessions/{session_id}/turns/{number}/trace")
def trace(visit: Visiting, session_id: str, number: int) -> Response:
    """A turn's spans, as a collector gets them."""
    talks = visit.reader.talks
    stored = talks.sessions.load(session_id)
    found = spans.of_turn(stored.state.session, talks.turn(stored, number))
    return api.answer(visit, {"spans": found})


@router.get("/approvals")
def approvals(visit: Visiting) -> Response:
    """The calls that wait for a person."""
    found = [session_views.approval(s.session, s.turn) for s in visit.conversations.asking]
    return api.answer(visit, {"approvals": found})


@router.get("/undelivered")
def undelivered(visit: Visiting) -> Response:
    """The replies that are being tried again, have failed, or may not have arrived."""
    found = [
        {"session": session.id, "agent": session.agent, **session_views.turn_json(turn, session.id)}
        for session, turn in visit.conversations.undelivered
    ]
    return api.answer(visit, {"undelivered": found})
