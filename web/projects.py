"""Many projects on one address: a list of them, and each one's dashboard under `/p/NAME/`."""

import logging
from collections.abc import Callable, Mapping
from datetime import UTC, datetime
from typing import NamedTuple

import anyio
from fastapi import FastAPI, Request
from fastapi.responses import HTMLResponse, JSONResponse, Response
from starlette.exceptions import HTTPException
from starlette.types import ASGIApp, Receive, Scope, Send

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.text import one_line, printable
from sfg.gitstore.listing import Listing, Row
from sfg.web import metrics
from sfg.web.app import NOWHERE, STATIC, UNEXPLAINED, dashboard
from sfg.web.guard import Guard
from sfg.web.reader import etag_of
from sfg.web.talks import NOTHING, Overview
from sfg.web.visit import SITE, Site, address, render

Sites = Callable[[], Mapping[str, Callable[[], Site]]]
"""Each project's name, and how to open it."""


class Glance(NamedTuple):
    name: str
    pulse: str = ""
    runs: tuple[Row, ...] = ()
    """Those that have not ended."""
    talks: Overview = NOTHING
    problem: str | None = None


def create_app(sites: Sites, token: str | None = None) -> ASGIApp:
    projects, app = _Projects(sites), FastAPI(openapi_url=None)
    app.add_api_route("/", projects.front)
    app.add_api_route("/healthz", metrics.health)
    app.mount("/static", STATIC)
    app.mount("/p/{project}", projects)
    for kind in (SfgError, HTTPException, Exception):
        app.add_exception_handler(kind, _explain)
    return Guard(app, token)


class _Projects:
    def __init__(self, sites: Sites) -> None:
        self._sites, self._dashboard = sites, dashboard()
        self._known: dict[str, Site] = {}

    def _listed(self) -> Mapping[str, Callable[[], Site]]:
        listed = self._sites()
        for name in self._known.keys() - listed.keys():
            self._known.pop(name, None)
        return listed

    def _site(self, name: str, opener: Callable[[], Site]) -> Site:
        """Opened each time, as a name may be given to another folder. The first has the caches."""
        fresh = opener()
        fresh.root, known = f"/p/{name}", self._known.get(name)
        if known is None or known.reader.folder != fresh.reader.folder:
            known = self._known[name] = fresh
        return known

    def _find(self, name: str) -> Site:
        if (opener := self._listed().get(name)) is None:
            raise NotFoundError(f"There is no project `{one_line(name, 80)}`.")
        return self._site(name, opener)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        site = await anyio.to_thread.run_sync(self._find, scope["path_params"]["project"])
        await self._dashboard({**scope, SITE: site}, receive, send)

    async def front(self, request: Request) -> Response:
        listed = await anyio.to_thread.run_sync(self._listed)
        glances = [await self._glance(name, listed[name]) for name in sorted(listed)]
        pulse = etag_of([(each.name, each.pulse, each.problem) for each in glances])
        if request.headers.get("if-none-match") == pulse:
            return Response(status_code=304)
        return _page("projects.html", 200, pulse, glances=glances)

    async def _glance(self, name: str, opener: Callable[[], Site]) -> Glance:
        try:
            site = await anyio.to_thread.run_sync(self._site, name, opener)
            async with site.lock:
                return await anyio.to_thread.run_sync(_read, name, site)
        except SfgError as error:
            return Glance(name, problem=str(error))
        except Exception:  # Whatever it is, the others are shown.
            logging.getLogger("uvicorn.error").exception("The project %s cannot be read.", name)
            return Glance(name, problem=UNEXPLAINED)


def _read(name: str, site: Site) -> Glance:
    pulse = site.reader.pulse()
    runs = tuple(row for row in Listing(site.reader.store).live if not row.is_over)
    return Glance(name, pulse, runs, site.reader.talks.overview)


def _page(template: str, status: int, pulse: str, **values: object) -> HTMLResponse:
    frame = {"url": address, "project": None, "is_live": True, "is_one_of_many": False}
    return render(template, status, pulse, values | frame | {"now": datetime.now(UTC)})


def _explain(request: Request, error: Exception) -> Response:
    status, message = 500, str(error) if isinstance(error, SfgError) else UNEXPLAINED
    if isinstance(error, HTTPException):
        status, message = error.status_code, NOWHERE
    elif isinstance(error, NotFoundError):
        status = 404
    if request.scope["path"].split("/")[3:4] == ["api"]:
        return JSONResponse({"error": printable(message)}, status)
    title = "This cannot be read" if status == 500 else "Not found"
    return _page("error.html", status, "", title=title, message=message)
