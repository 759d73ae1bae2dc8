"""The public web chat's routes."""

from fastapi import APIRouter

from sfg.controller.agents.pool import Pool
from sfg.controller.engine.attended import Attended


def routes(project: Attended, pool: Pool) -> APIRouter:
    return APIRouter()
