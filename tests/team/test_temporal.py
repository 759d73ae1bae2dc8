"""Workers in clones of their own, around Temporal's real development server."""

import asyncio
import contextlib
import socket
import subprocess

import pytest
from temporalio.client import Client

from sfg.controller.engine.temporal.parcels import pack_outcome, result_ref
from sfg.gitstore.records import Usage
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing.seal import Keys
from sfg.reconcilers.messages import Outcome
from support.model import KEY, Reply, call, emit
from support.project import PATH, chain, is_running, need, until

pytestmark = pytest.mark.slow


def free_address():
    with socket.socket() as free:
        free.bind(("127.0.0.1", 0))
        return free.getsockname()


@contextlib.contextmanager
def serving(folder, host, port):
    need("temporal")
    env = {"PATH": PATH, "HOME": str(folder)}
    start = ["temporal", "server", "start-dev", "--headless", "--ip", host, "--port", str(port)]
    ask = ["temporal", "workflow", "count", "--address", f"{host}:{port}"]
    with subprocess.Popen(start, env=env, stdout=subprocess.DEVNULL) as server:
        try:
            until(lambda: subprocess.run(ask, env=env, capture_output=True).returncode == 0)
            yield f"{host}:{port}"
        finally:
            server.kill()


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    with serving(tmp_path_factory.mktemp("temporal"), *free_address()) as found:
        yield found


@pytest.fixture(autouse=True)
def temporal(team, project, address):
    settings = {"address": address, "queue": project.scratch.name, "heartbeat_seconds": 5}
    project.settings |= {"executor": "temporal", "temporal": settings}
    project.settings["retries"] = {"backoff_ms": 1}
    return settings


def worker(team, name, *options, **env):
    clone = team.clone(name, "--depth=1")
    clone.env |= env
    return clone.start("worker", *options)


def histories(address):
    async def read():
        client = await Client.connect(address)
        found = client.list_workflows().map_histories()
        return [event.SerializeToString() async for history in found for event in history.events]

    return b"".join(asyncio.run(read()))


def test_a_wide_run_over_three_workers_of_which_one_is_killed(team, project):
    tally, names = project.signal_file("tally"), [f"w{number}" for number in range(20)]
    work = f"""
        echo "$SFG_STAGE $PWD" >> {tally}
        case "$PWD" in */sfg-home-doomed/*) [ $(grep -c doomed {tally}) -lt 3 ] || {project.blocking()};; esac
        cat seed > $SFG_STAGE; echo $SFG_STAGE > $SFG_ARTIFACTS/name
    """  # noqa: E501
    join = "cat w* $SFG_RUN_DIR/stages/w7/attempts/*/artifacts/name kept/file > all"
    seed = "echo seed > seed; mkdir kept; echo kept > kept/file"
    stages = [
        {
            "id": "a",
            "entry": True,
            "run": seed,
            "keep": "kept/",
            "route": [{"to": n} for n in names],
        },
        *({"id": name, "run": work, "route": [{"to": "join"}]} for name in names),
        {"id": "join", "run": join},
    ]
    project.settings["concurrency"] = {"stages": 20}
    team.request(stages, {".gitignore": "kept/"})
    doomed, *_ = [worker(team, name, "--slots", "1") for name in ("doomed", "b", "c")]
    until(lambda: all("Working" in out.read_text() for out in project.scratch.glob("sfg-*.out")))
    controller = project.start("reconcile")
    project.await_blocked()
    doomed.kill()
    assert controller.wait(200) == 0
    project.unblock()

    places = {
        line.split("sfg-home-")[1].partition("/")[0] for line in tally.read_text().splitlines()
    }
    assert places == {"doomed", "b", "c"}
    lost = [name for name in names if team.attempts(name) != ["succeeded"]]
    assert [team.attempts(name) for name in lost] == [["failed", "succeeded"]]
    assert project.stored(f"stages/{lost[0]}/stage.json")["attempts"][0]["reason"] == "worker_lost"
    assert team.refs("refs/sfg/jobs") == []
    project.sfg("run", "p", "--dirty", "--id", "local")
    assert team.origin.git("rev-parse", "sfg/r^{tree}") == project.git(
        "rev-parse", "sfg/local^{tree}"
    )


def test_an_agent_keeps_to_its_budget_parks_and_leaves_nothing_in_the_history(
    team, project, model, address
):
    secret, shell = "a-secret-of-the-worker", call("bash", command="echo $MINE $((6 * 7))nd")
    question = call("ask_operator", kind="free_text", message="Which colour?")
    model.script(
        "s1", Reply(calls=shell.calls, tokens=(200_000, 0)), question, emit(summary="Blue")
    )
    stage = {"system_prompt": "A confidential brief.", "gate_kinds": "free_text", "secrets": "MINE"}
    team.request(chain(stage), budget_usd=0.1)
    del project.env["LOCAL_KEY"]
    worker(team, "worker", LOCAL_KEY=KEY, MINE=secret)
    project.sfg("reconcile", code=2)
    assert (len(model.requests), project.status()["cost_usd"]) == (1, 0.2)
    project.sfg("answer", "r", "budget-1", "1", "--continue", code=2)
    project.sfg("answer", "r", "s1-1", "Ultramarine", "--continue")

    assert all(said in model.requests[2].text for said in ("42nd", "Ultramarine"))
    assert project.status()["tokens"] == 200_240
    assert "[redacted] 42nd" in project.sfg("log", "r", "s1").stdout
    assert secret.encode() not in team.origin.every_object()
    history = histories(address)
    assert b"refs/sfg/jobs/r/" in history
    for private in (secret, KEY, "42nd", "confidential", "Ultramarine", "Which colour", "Blue"):
        assert private.encode() not in history


def test_a_cancel_reaches_the_stage_on_the_worker_of_its_queue(team, project, temporal):
    special = f"{temporal['queue']}-gpu"
    stage = {"run": f"pwd > where; {project.blocking()}", "queue": special}
    team.request(chain(stage))
    worker(team, "plain")
    worker(team, "gpu", "--queue", special)
    controller = project.start("reconcile")
    process = project.await_blocked()
    project.sfg("cancel", "r")
    assert (controller.wait(60), is_running(process)) == (0, False)
    assert team.states() == {"r": "cancelled"}
    assert "sfg-home-gpu" in project.sfg("diff", "r", "s1").stdout


def test_an_outcome_that_is_planted_gets_into_no_sealed_run(team, project):
    project.env["SFG_SIGNING_SECRET"] = "a-secret-that-only-the-controller-has"
    team.request(chain("touch genuine"))
    controller, origin = project.start("reconcile"), team.origin
    until(lambda: team.refs("refs/sfg/jobs"))
    job = origin.git("rev-parse", ref := team.refs("refs/sfg/jobs")[0])
    objects, claimed = Repository(origin.path).objects, Outcome(state="succeeded")
    forged = pack_outcome(objects, job, claimed, Usage(), Keys("a guess"))
    origin.git("update-ref", result_ref(ref, job), forged)
    worker(team, "worker", SFG_SIGNING_SECRET="")
    assert (controller.wait(120), team.attempts("s1")) == (0, ["failed", "succeeded"])
    assert "lacks the job's seal" in str(project.stored("stages/s1/stage.json"))


def test_what_a_worker_finishes_after_its_controller_died_is_not_done_again(team, project):
    tally = project.signal_file("tally")
    team.request(chain(f"{project.blocking()}; echo once >> {tally}"))
    worker(team, "worker")
    project.env["SFG_SIGNING_SECRET"] = "a-secret-that-only-the-controller-has"
    controller = project.start("reconcile")
    project.await_blocked()
    controller.kill()
    project.unblock()
    until(lambda: "succeeded" in (project.scratch / "sfg-0.out").read_text())
    project.sfg("reconcile")
    assert (team.attempts("s1"), tally.read_text()) == (["succeeded"], "once\n")
    assert team.refs("refs/sfg/jobs") == []


def test_a_worker_that_is_told_to_stop_hands_its_attempt_back(team, project):
    team.request(chain(project.blocking()))
    leaving, controller = worker(team, "leaving"), project.start("reconcile")
    project.await_blocked()
    leaving.terminate()
    assert leaving.wait(60) == 0
    until(lambda: len(project.stored("stages/s1/stage.json")["attempts"]) == 2)
    controller.terminate()  # With no worker left, it can still call the attempt off.
    assert (controller.wait(60), team.attempts("s1")) == (1, ["interrupted"] * 2)


def test_outages_use_up_no_attempt_and_a_worker_that_is_cut_off_stops(team, project, temporal):
    place, said = free_address(), project.scratch / "sfg-1.out"
    temporal |= {"address": "{}:{}".format(*place), "heartbeat_seconds": 3}
    project.settings["retries"]["limit"] = 0
    team.request(chain(project.blocking("first"), project.blocking()))
    with serving(project.scratch, *place):
        worker(team, "worker")
        controller = project.start("reconcile")
        project.await_blocked("first")
        team.hook("update", 'case "$1" in */jobs/*-1) exit 1;; esac')
        project.unblock("first")
        until(lambda: "origin refused" in said.read_text())
        team.hook("update", "true")
        process = project.await_blocked()
    until(lambda: not is_running(process))
    project.unblock()
    with serving(project.scratch, *place):
        assert controller.wait(120) == 0
    assert (team.attempts("s1"), team.attempts("s2")) == (
        ["succeeded"],
        ["interrupted", "succeeded"],
    )
    assert team.refs("refs/sfg/jobs") == []


def test_without_the_server_no_attempt_is_used_up(team, project, temporal):
    temporal["address"] = "{}:{}".format(*free_address())
    team.request(chain("true"))
    for verb in ("reconcile", "worker"):
        assert "Temporal cannot be reached at 127.0.0.1" in project.sfg(verb, code=1).stderr
    assert "Temporal cannot be reached" in project.sfg("doctor", code=1).stdout
    assert team.states() == {"r": "queued"}
    project.settings["sync"]["logs"] = False
    project.commit()
    assert "needs `sync.logs`" in project.sfg("validate", code=1).stdout
