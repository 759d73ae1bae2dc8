"""One project's public routes. None of them reads a run, answers a gate or calls a tool."""

import contextlib
from collections.abc import Iterator

from fastapi import FastAPI

from sfg.controller.engine.attended import Attended


@contextlib.contextmanager
def ingress(project: Attended) -> Iterator[FastAPI]:
    yield FastAPI(openapi_url=None)
