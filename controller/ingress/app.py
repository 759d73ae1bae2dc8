"""One project's public routes. None of them reads a run, answers a gate or calls a tool."""

import contextlib
from collections.abc import Iterator

from fastapi import FastAPI

from sfg.controller.ingress import chat, hooks, inbound
from sfg.controller.ingress.front import Front


@contextlib.contextmanager
def ingress(front: Front) -> Iterator[FastAPI]:
    app, project = FastAPI(openapi_url=None, redirect_slashes=False), front.project
    with contextlib.closing(hooks.Hooks(project)) as webhooks:
        app.add_route("/api/triggers/{name}/webhook", webhooks.receive, ["POST"])
        app.include_router(inbound.routes(project, front.dispatcher))
        app.include_router(chat.routes(project, front.pool))
        yield app
