"""What each request is given: sole use of the reader, and the means to answer with a page."""

from collections.abc import AsyncIterator, Callable
from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import partial
from typing import Annotated
from urllib.parse import quote, urlencode

import anyio
from fastapi import Depends, HTTPException, Request
from fastapi.responses import HTMLResponse

from sfg.gitstore.records import Attempt
from sfg.gitstore.store import Store
from sfg.web.content.artifacts import Artifacts
from sfg.web.guard import POLICY
from sfg.web.reader import Reader
from sfg.web.talks import NOTHING, Overview
from sfg.web.templating import TEMPLATES

SITE = "sfg.site"


def address(*segments: object, **query: object) -> str:
    """A view's one address: what is empty, and the first page, are left out of it."""
    path = "/".join(quote(str(segment), errors="replace") for segment in segments)
    given = {k: v for k, v in query.items() if v not in (None, "") and (k, v) != ("page", 1)}
    return f"/{path}" + (f"?{urlencode(given, errors='replace')}" if given else "")


@dataclass
class Site:
    reader: Reader
    exported: Callable[[str], str] | None = None
    """For a static copy: gives the link that stands for an address."""
    lock: anyio.Lock = field(default_factory=anyio.Lock)
    """The reader serves one request at a time."""
    root: str = ""
    """What its addresses begin with, where it is one project of many."""


@dataclass
class Visit:
    site: Site
    pulse: str = ""
    now: datetime = field(default_factory=lambda: datetime.now(UTC))

    @classmethod
    def of(cls, request: Request) -> "Visit":
        return cls(request.scope[SITE], getattr(request.state, "pulse", ""))

    @property
    def reader(self) -> Reader:
        return self.site.reader

    @property
    def store(self) -> Store:
        return self.site.reader.store

    @property
    def conversations(self) -> Overview:
        """They are private, so a static copy has none."""
        return NOTHING if self.site.exported else self.site.reader.talks.overview

    def url(self, *segments: object, **query: object) -> str:
        return (self.site.exported or str)(quote(self.site.root) + address(*segments, **query))

    def artifacts(self, run_id: str, stage_id: str, attempt: Attempt) -> Artifacts:
        here = ("runs", run_id, "stages", stage_id, "attempts", attempt.number)
        return Artifacts(self.store.objects, attempt, partial(self.url, *here))

    def page(self, template: str, status: int = 200, /, **values: object) -> HTMLResponse:
        site = self.site
        frame = {
            "url": self.url,
            "now": self.now,
            "can_load": self.reader.can_load,
            "project": site.root.rpartition("/")[2] or self.reader.name,
            "is_live": site.exported is None,
            "is_one_of_many": bool(site.root),
        }
        return render(template, status, self.pulse, values | frame)


def render(template: str, status: int, pulse: str, values: dict[str, object]) -> HTMLResponse:
    html = TEMPLATES.get_template(template).render(values, pulse=pulse, policy=POLICY)
    return HTMLResponse(html, status, {"ETag": pulse} if pulse else None)


async def _begin(request: Request) -> AsyncIterator[Visit]:
    """An open page asks again and again with its pulse, and is mostly told that nothing is new."""
    site: Site = request.scope[SITE]
    following = request.path_params.get("run_id") if "stage_id" in request.path_params else None
    async with site.lock:
        pulse = await anyio.to_thread.run_sync(site.reader.pulse, following)
        if request.headers.get("if-none-match") == pulse:
            raise HTTPException(304)
        request.state.pulse = pulse
        yield Visit(site, pulse)


Visiting = Annotated[Visit, Depends(_begin, scope="function")]
