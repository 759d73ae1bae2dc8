"""The forked `sfg` of most tests does as the executable does."""

import os
import signal
import subprocess
import sys

import pytest

from support import warm
from support.model import call, emit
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


@pytest.mark.parametrize("kind", [signal.SIGTERM, signal.SIGKILL])
def test_one_in_the_background_takes_a_signal_as_the_executable_does(project, forked, kind):
    forked("reconcile")
    endings = []
    for name, project.cold in (("forked", False), ("cold", True)):
        project.request(chain(project.blocking(name)), name=name)
        controller = project.start("reconcile")
        assert (controller.args[0] == "sfg") == project.cold
        project.await_blocked(name)
        controller.send_signal(kind)
        endings.append((controller.wait(), project.states()[name]))
        project.unblock(name)
        project.sfg("reconcile")
    assert endings[0] == endings[1]


@pytest.mark.skipif(sys.platform != "linux", reason="It reads /proc")
@pytest.mark.skipif("SFG_TEST_COLD" in os.environ, reason="Nothing is forked")
def test_a_forked_worker_is_confined_as_a_cold_one_is(project, forked, model, sandbox):
    look = (
        "grep -E '^(Uid|Gid|Cap|NoNewPrivs)' /proc/$PPID/status; cat /proc/1/comm;"
        " env | cut -d= -f1 | sort; ls -A ~; for place in /usr .; do [ -w $place ]; echo $?; done;"
        " tr '\\0' ' ' < /proc/$PPID/cmdline"
    )
    seen = []
    for name, command in (("forked", forked("reconcile")), ("cold", ["sfg", "reconcile"])):
        model.script("s1", call("bash", command=look), emit())
        project.request(chain({"system_prompt": "Look around."}), name=name)
        subprocess.run(command, cwd=project.path, env=project.env, check=True)
        seen.append(model.requests[-1].last.split(sys.executable))
    (confinement, started_as), (real, really_started_as) = seen
    assert ("server.py" in started_as, "server.py" in really_started_as) == (True, False)
    assert confinement.partition("Uid:")[2] == real.partition("Uid:")[2] != ""
    assert ("bwrap" in real) == sandbox
