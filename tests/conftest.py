import compileall
import os
from contextlib import nullcontext

import pytest
from hypothesis import HealthCheck, settings

from support import warm
from support.github import REPOSITORY, TOKEN, GitHub
from support.model import KEY, ModelServer, serving
from support.project import ROOT, Project, need_sandbox
from support.team import Team

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Of the tests that work on a project, `make quick` runs only those in these files.
QUICK = {
    *(f"cli/test_{name}.py" for name in ("checks", "commands", "gates", "reading", "requests")),
    *("controller/test_tools.py", "gitstore/test_refs.py"),
}
# These are about the processes themselves, so no worker or background `sfg` of theirs is forked.
COLD = {
    *("cli/test_sandbox.py", "hosts/test_contract.py", "hosts/test_logins.py"),
    "ways_in/test_service.py",
}


def is_cold(request):
    return any(map(request.path.match, COLD))


def pytest_configure(config):
    """A sandboxed process cannot keep byte code, and would compile what it imports each time."""
    if not hasattr(config, "workerinput"):
        for package in (ROOT / ".dev/sfg").iterdir():
            compileall.compile_dir(package, quiet=2)


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if "project" in item.fixturenames and not any(map(item.path.match, QUICK)):
            item.add_marker("slow")
        # These take long to build, so one worker has all their tests, and begins with them.
        if {"showcase", "talked"} & set(item.fixturenames):
            item.add_marker(pytest.mark.xdist_group("dashboard"))
            item.add_marker("slow")


@pytest.fixture(scope="session", autouse=True)
def _share_the_cold_starts(tmp_path_factory, worker_id):
    if worker_id != "master":
        os.environ["SFG_TEST_VERBS"] = str(tmp_path_factory.getbasetemp().parent)


@pytest.fixture
def project(tmp_path, request):
    made = Project.create(tmp_path.resolve())
    made.cold = is_cold(request)
    yield made
    for process in made.started:
        process.terminate()
        process.wait(30)
        if process.stdout:
            process.stdout.close()


@pytest.fixture(params=["required", "off"])
def sandbox(request, project):
    """Runs the test both ways. True in the sandbox."""
    if request.param == "required":
        need_sandbox()
    project.settings["sandbox"] = request.param
    return request.param == "required"


@pytest.fixture
def server(request):
    helpers = nullcontext() if is_cold(request) else warm.forked_helpers()
    with helpers, serving(ModelServer()) as scripted:
        yield scripted
        scripted.closing.set()


@pytest.fixture
def model(server, project):
    """The scripted server as the project's default model, at $1 and $2 for a million tokens."""
    provider = {"base_url": f"{server.url}/v1", "key_env": "LOCAL_KEY"}
    server.manifest = {
        "model": "local/scripted",
        "providers": {"local": provider | {"price": {"input": 1.0, "output": 2.0}}},
    }
    project.write({"sfg.yaml": server.manifest})
    project.env["LOCAL_KEY"] = KEY
    return server


@pytest.fixture
def team(project):
    """The project as the first clone of a remote that its manifest names."""
    return Team(project)


@pytest.fixture
def github(team, project):
    """The team's remote is on it, and the first clone has a token."""
    with serving(GitHub(team)) as stand_in:
        project.settings["github"] = {"api_url": stand_in.api, "repository": REPOSITORY}
        project.env["GH_TOKEN"] = TOKEN
        yield stand_in
