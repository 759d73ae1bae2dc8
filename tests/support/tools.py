"""sfg's own tools, called in the test's process on a real repository."""

import os
from unittest import mock

import pytest

from sfg.catalog.errors import SfgError
from sfg.controller.agents.caller import Caller
from sfg.controller.operations import registry
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from support.talks import session

AGENT = "agent:desk <desk-a1@sfg.localhost>"


class Tools:
    """As a person, or given a session's id, as its agent."""

    def __init__(self, project, session_id=None):
        self.project, self.session = project, session(session_id) if session_id else None

    def __call__(self, tool, /, stop=None, **arguments):
        with mock.patch.dict(os.environ, self.project.env, clear=True):
            store = Store(Repository(self.project.path))
            caller = Caller(store, session=self.session, **({"stop": stop} if stop else {}))
            return registry.call(tool, arguments, caller)

    def refusal(self, tool, /, **arguments):
        """The message. No ref may have moved."""
        before = self.project.refs()
        with pytest.raises(SfgError) as caught:
            self(tool, **arguments)
        assert self.project.refs() == before
        return str(caught.value)

    def read_all(self, tool, /, key="content", **arguments):
        parts, offset = [], 0
        while offset is not None:
            part = self(tool, offset=offset, **arguments)
            assert "truncated" not in part
            parts.append(part[key])
            offset = part["next_offset"]
        return parts
