"""The agents that come with sfg. A project's file of the same id takes the place of one."""

from functools import cache
from importlib.resources import files

from sfg.catalog.agent import Agent, path_of
from sfg.catalog.agent_rules import parse_agent

AUTHOR = "author"
IDS = (AUTHOR, "workshop")


def source(agent_id: str) -> bytes:
    return files("sfg.catalog").joinpath(path_of(agent_id)).read_bytes()


@cache
def built_in(agent_id: str) -> Agent:
    agent, issues = parse_agent(path_of(agent_id), source(agent_id))
    assert agent is not None, issues
    return agent
