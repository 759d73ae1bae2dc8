"""The forked `sfg` of most tests does as the executable does."""

import subprocess

import pytest

from support import warm
from support.project import chain, is_running, until


@pytest.fixture
def forked(project, monkeypatch):
    monkeypatch.delenv("SFG_TEST_COLD", raising=False)

    def command(*args):
        warm.command(args, project.env)
        found = warm.command(args, project.env)
        assert found[0] != "sfg"
        return found

    return command


def test_it_has_the_callers_folder_streams_and_exit_code(project, forked):
    project.request(chain({"ask": "Go?"}))
    options = {"cwd": project.path, "env": project.env, "capture_output": True}
    assert subprocess.run(forked("reconcile"), stdin=subprocess.DEVNULL, **options).returncode == 2
    for args in (("status", "r", "--json"), ("status", "nöne")):
        ours, real = (subprocess.run(c, **options) for c in (forked(*args), ["sfg", *args]))
        assert ours.returncode == real.returncode
        assert (ours.stdout[:40], ours.stderr) == (real.stdout[:40], real.stderr)


def test_it_ends_with_its_caller(project, forked):
    project.settings["sandbox"] = "off"
    noted = project.scratch / "controller"
    project.request(chain(f"echo $PPID > {noted}; {project.blocking()}"))
    with subprocess.Popen(forked("reconcile"), cwd=project.path, env=project.env) as caller:
        project.await_blocked()
        assert is_running(noted.read_text())
        caller.kill()
    until(lambda: not is_running(noted.read_text()))
    project.unblock()
