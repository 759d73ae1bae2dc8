"""Agents for tests: their files, and conversations held in the test's own process."""

import json
import os
import sys

from sfg.controller.agents.conversation import Conversation
from sfg.controller.operations import registry
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from support.project import ROOT

ECHO = ROOT / "tests/support/echo_server.py"


def agent(name="desk", **fields):
    """Its file, for `project.commit`."""
    usual = {"id": name, "name": name.title(), "enabled": True, "instructions": "Help."}
    return {f"agents/{name}.agent.yaml": usual | fields}


def echo_server(**env):
    server = {"command": sys.executable, "args": [str(ECHO)], "env": env}
    return {".mcp.json": json.dumps({"mcpServers": {"echo": server}})}


def chat(project, text, session=None, *, to="desk", code=0):
    going_on = ("--session", session) if session else ()
    return project.json("agents", "chat", to, "-m", text, *going_on, code=code)


def begin(project, monkeypatch, name="desk"):
    """With the project's environment in place of the test's."""
    for key in os.environ.keys() - {"PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(key)
    for key, value in project.env.items():
        monkeypatch.setenv(key, value)
    return Conversation.begin(Store(Repository(project.path)), registry, name, source="cli")
