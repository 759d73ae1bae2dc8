import contextlib
import json
import re
import shutil
import socket
import subprocess
import sys
import threading

import httpx2
import psutil
import pytest

from sfg.controller.engine.machine import projects
from sfg.controller.service.supervisor import Supervisor
from support.project import Project, chain, is_running, until


@pytest.fixture(autouse=True)
def no_service_is_left(project):
    project.settings["sandbox"] = "off"
    yield
    if (project.home / "service.lock").exists():
        project.sfg("service", "stop", cwd=project.scratch)


def another(project, name):
    made = Project.create(project.scratch, name)
    made.settings["sandbox"] = "off"
    made.commit()
    return made


def said(project, pattern, number=0):
    output = project.scratch / f"sfg-{number}.out"
    return until(lambda: re.search(pattern, output.read_text(), re.MULTILINE))


def standings(project):
    with contextlib.suppress(FileNotFoundError):
        report = json.loads((project.home / "service.json").read_text())
        return {each["name"]: each["error"] or each["state"] for each in report["projects"]}
    return {}


def get(url):
    return httpx2.get(url, trust_env=False, timeout=60)


def test_the_ingress_of_one_project(project):
    project.request(chain("true"))
    with socket.create_server(("127.0.0.1", 0)) as taken:
        refused = project.sfg("watch", "--ingress", f"127.0.0.1:{taken.getsockname()[1]}", code=1)
    assert "Address already in use" in refused.stderr
    assert "refs/sfg" not in project.refs()

    watch = project.start("watch", "--ingress", "127.0.0.1:0")
    url = said(project, r"The ingress is at (\S+)")[1]
    project.await_state("succeeded")
    assert {get(url + path).status_code for path in ("runs/r", "api/runs", "hidden")} == {404}

    del project.env["SFG_SERVICE"]
    project.sfg("run", "p", "--id", "left", "--detach")
    project.await_state("succeeded", "left")
    assert not (project.home / "service.lock").exists()  # The watch was there to take it.
    watch.terminate()
    assert watch.wait(30) == 0
    assert "hidden" not in (project.scratch / "sfg-0.out").read_text()


def test_projects_share_one_limit_and_a_broken_one_stops_no_other(project, monkeypatch):
    monkeypatch.setenv("HOME", project.env["HOME"])
    monkeypatch.delenv("XDG_CONFIG_HOME", raising=False)
    late, lost, gone = (another(project, name) for name in ("late", "lost", "gone"))
    order = project.scratch / "order"
    noting = f'echo "$SFG_RUN begins" >> {order}; {project.blocking()}; echo ends >> {order}'
    project.request(chain(noting), {f"runs/r{n}.run.yaml": {"pipeline": "p"} for n in (2, 3)})
    late.request(chain(noting), name="late")
    lost.request(chain("true"))
    lost.commit()
    for each in (project, late, lost, gone):
        projects.add(each.path)
    projects.remove("late")

    service = project.start("watch", "--all", "--slots", "1", "--ingress", ":0")
    url = said(project, r"The ingress is at (\S+)/p/NAME/")[1]
    project.await_blocked()
    assert f"as process {service.pid}" in project.sfg("watch", "--all", code=1).stderr

    # It is added on main, and then someone's branch is checked out.
    late.git("switch", "-q", "-c", "theirs")
    trigger = {"id": "t", "kind": "schedule", "schedule": {"cron": "* * * * *"}, "pipeline": "p"}
    late.request(chain("true"), {"t.trigger.yaml": trigger | {"enabled": True}}, name="theirs")
    projects.add(late.path, branch="main")
    late.await_state("running", "late")
    shutil.rmtree(gone.path)
    until(lambda: "no repository" in standings(project)["gone"])
    until(lambda: "has no sfg state" in standings(project)["lost"])
    assert get(f"{url}/p/gone/chat").status_code == 503
    assert get(f"{url}/p/late/nothing").status_code == 404

    project.unblock()
    for run in ("r", "r2", "r3"):
        project.await_state("succeeded", run)
    begun = order.read_text().splitlines()
    assert begun[1::2] == ["ends"] * 4
    assert begun[2] == "late begins"
    assert late.states() == {"late": "succeeded"}
    assert "refs/sfg/triggers" not in late.refs()
    said(project, r"^\[late\] late: ")
    said(project, r"^\[gone\] sfg: There is no repository")

    lost.git("rm", "-q", "runs/r.run.yaml")
    lost.commit()
    late.git("switch", "-q", "main")
    late.commit({"sfg.yaml": {"concurrency": {"runs": "many"}}})
    projects.remove("gone")
    until(lambda: standings(project).keys() == {"project", "late", "lost"})
    until(lambda: "sfg.yaml:" in standings(project)["late"])
    until(lambda: standings(project)["lost"] == "watching", 90)

    project.start("web", "--all", "--port", "0")
    pages = said(project, r"http://\S+/", 1)[0]
    assert "r3" in get(f"{pages}p/project/").text
    assert get(f"{pages}p/gone/").status_code == 404
    assert project.json("service", "stop") == {"stopped": True, "pid": service.pid}
    assert service.wait(30) == 0


def test_a_detached_run_starts_one_service(project):
    project.commit({"p.pipeline.yaml": {"id": "p", "stages": chain(project.blocking())}})
    project.git("switch", "-q", "-c", "theirs")
    project.commit({"runs/theirs.run.yaml": {"pipeline": "p"}})
    project.sfg("run", "p", "--id", "off", "--detach")
    del project.env["SFG_SERVICE"]
    project.sfg("run", "p", "--id", "inner", "--detach", env=project.env | {"SFG_STAGE": "s"})
    assert project.json("service", "status")["running"] is False

    piped = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
    both = [project.start("run", "p", "--id", n, "--detach", "--json", **piped) for n in "ab"]
    outputs = [process.communicate(timeout=60) for process in both]  # No pipe is kept open.
    assert json.loads(outputs[0][0]) == {"id": "a", "recorded": "Request a", "held": False}
    assert sorted("Started the service" in told for _, told in outputs) == [False, True]
    stage = project.await_blocked()
    status = project.json("service", "status")
    assert psutil.Process(stage) in psutil.Process(status["pid"]).children(recursive=True)

    assert project.json("service", "stop") == {"stopped": True, "pid": status["pid"]}
    assert not is_running(stage)
    assert project.stored("run.json", "off")["lease"] is None
    assert re.search(r"Z \[project\] off: ", (project.home / "service.log").read_text())

    project.unblock()
    assert "Started the service" in project.sfg("rerun", "off", "--id", "c", "--detach").stderr
    project.await_state("succeeded", "c")
    project.await_state("succeeded", "off")
    assert "theirs" not in project.states()

    watch = project.start("watch")
    until(lambda: standings(project) == {"project": "aside"})
    watch.kill()
    until(lambda: standings(project) == {"project": "watching"})
    psutil.Process(pid := project.json("service", "status")["pid"]).kill()
    until(lambda: not is_running(pid))
    assert project.json("service", "stop") == {"stopped": False, "pid": None}


def test_an_unexpected_fault_is_told_once_and_tried_again_ever_more_rarely(project, monkeypatch):
    project.commit()
    monkeypatch.setattr(projects, "registered", lambda: [projects.Project("a", project.path)])
    monkeypatch.setattr("sfg.controller.service.supervisor._LOOK_SECONDS", 0.02)
    tries, told, seen = [], [], set()

    def opener(name, store):
        tries.append(name)
        raise KeyError("odd")

    supervisor = Supervisor(opener, lambda *notice: told.append(notice), defers=False)
    thread = threading.Thread(target=supervisor.run, args=(seen.update,))
    thread.start()
    until(lambda: len(tries) == 2)
    supervisor.stop()
    thread.join()
    assert ("error", "A fault in sfg: KeyError('odd')") in {(s.state, s.error) for s in seen}
    assert [(name, "Traceback" in text) for name, text in told] == [("a", True)]


def test_the_log_is_kept_short(tmp_path):
    writer = (
        "import sys, pathlib; from sfg.controller.service import log_file\n"
        "for n in range(40):\n"
        "    log_file.keep_short(pathlib.Path(sys.argv[1])); print('x' * 2**17, n, flush=True)"
    )
    subprocess.run([sys.executable, "-c", writer, tmp_path / "service.log"], check=True)
    sizes = {file.name: file.stat().st_size for file in tmp_path.glob("service.*")}
    assert sizes.keys() == {"service.log", "service.log.1"}
    assert max(sizes.values()) < 2**20 + 2**18
    assert (tmp_path / "service.log").read_text().endswith(" 39\n")
