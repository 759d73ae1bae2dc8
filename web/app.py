"""The dashboard as an ASGI application."""

from http import HTTPStatus
from importlib.metadata import version

from fastapi import FastAPI, Request
from fastapi.exceptions import RequestValidationError
from fastapi.responses import JSONResponse, Response
from fastapi.staticfiles import StaticFiles
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.text import printable
from sfg.web import agent_api, api, metrics
from sfg.web.guard import Guard
from sfg.web.pages import agents, catalog, comparisons, gates, insights, runs, sessions, stages
from sfg.web.visit import SITE, Site, Visit

STATIC = StaticFiles(packages=[(str(__package__), "static")])
NOWHERE = "There is nothing at this address."
UNEXPLAINED = "This could not be shown. The output of `sfg web` says why."


def create_app(site: Site, token: str | None = None) -> ASGIApp:
    app = dashboard()
    return Guard(lambda scope, receive, send: app({**scope, SITE: site}, receive, send), token)


def dashboard() -> FastAPI:
    """Unguarded. It shows the site that a request's scope has under `SITE`."""
    # FastAPI's own pages of documentation load their scripts from another host.
    app = FastAPI(title="sfg", version=version("sfg"), docs_url=None, redoc_url=None)
    for pages in (runs, stages, gates, comparisons, agents, sessions, catalog, insights):
        app.include_router(pages.router, include_in_schema=False)
    app.include_router(api.router)
    app.include_router(agent_api.router)
    app.include_router(metrics.router)
    app.mount("/static", STATIC)
    app.openapi()["components"] = {"schemas": api.SCHEMAS}
    for kind in (SfgError, HTTPException, RequestValidationError, Exception):
        app.add_exception_handler(kind, _explain)
    return app


def _explain(request: Request, error: Exception) -> Response:
    visit = Visit.of(request)
    match error:
        case HTTPException(status_code=304):
            return Response(status_code=304)
        case HTTPException(status_code=status):
            message = NOWHERE
        case RequestValidationError():
            status = 422
            message = " ".join(f"`{e['loc'][-1]}`: {e['msg']}." for e in error.errors())
        case NotFoundError():
            status, message = 404, str(error)
        case AgentError(code=Code.NOT_FOUND | Code.SESSION_NOT_FOUND | Code.REVISION_NOT_FOUND):
            status, message = 404, str(error)
        case SfgError():
            status, message = 500, visit.reader.why(error)
        case _:
            status, message = 500, UNEXPLAINED
    if request.scope["path"].startswith(f"{visit.site.root}/api/"):
        return JSONResponse({"error": printable(message)}, status)
    title = "This cannot be read" if status == 500 else HTTPStatus(status).phrase.capitalize()
    return visit.page("error.html", status, title=title, message=message)
