import contextlib

import pytest

from support import showcase as sample
from support import talks, warm
from support.dashboard import dashboard
from support.model import ModelServer, serving
from support.project import Project


@pytest.fixture(scope="session")
def showcase(tmp_path_factory):
    """Shared, so no test may change it."""
    project = Project.create(tmp_path_factory.mktemp("showcase").resolve(), "slugify")
    with warm.forked_helpers(), serving(ModelServer()) as model:
        sample.build(project, model)
    return project


@pytest.fixture(scope="module")
def shown(showcase):
    with dashboard(showcase) as client:
        yield client


@pytest.fixture(scope="session")
def talked(tmp_path_factory):
    """A project with agents and conversations. It is shared too."""
    project = Project.create(tmp_path_factory.mktemp("talked").resolve())
    talks.build(project)
    return project


@pytest.fixture(scope="module")
def talks_shown(talked):
    with dashboard(talked) as client:
        yield client


@pytest.fixture
def serve():
    with contextlib.ExitStack() as stack:
        yield lambda *arguments: stack.enter_context(dashboard(*arguments))
