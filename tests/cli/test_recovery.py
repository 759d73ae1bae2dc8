"""Killing the controller at every write, and other ways for a machine to let it down."""

import os
import shutil
import signal
import subprocess
import sys
from collections import Counter

import pytest

from support.project import ROOT, Project, chain, is_running

pytestmark = pytest.mark.slow


def eventful(project):
    """A fan-out, a repair and a gate. Each attempt notes itself, and leaves a process running."""
    project.settings["sandbox"] = "off"  # Where processes outlive their controller.
    ran, pids = project.scratch / "ran", project.scratch / "pids"
    note = f"echo $SFG_STAGE >> {ran}; sleep 600 & echo $$ $! >> {pids}"
    repaired = {
        "verify": [{"id": "two", "type": "command", "run": "wc -l f; [ $(wc -l < f) = 2 ]"}],
        "on_verify_fail": {"mode": "repair", "retry_safety": "idempotent", "max_attempts": 2},
    }
    return [
        {
            "id": "start",
            "entry": True,
            "run": f"{note}; echo s >> s",
            "route": [{"to": "left"}, {"to": "right"}],
        },
        {"id": "left", "run": f"{note}; echo x >> f", "route": [{"to": "ok"}], **repaired},
        {"id": "right", "run": f"{note}; echo r >> r", "route": [{"to": "ok"}]},
        {"id": "ok", "ask": "Go?", "route": [{"to": "end"}]},
        {"id": "end", "run": f"{note}; cat s f r >> all"},
    ]


def live_through(project, phase=None, point=None):
    """Run to the gate, answer it, and run to the end. Gives the outcome, and whether it died."""
    project.request(eventful(project))
    died = False
    for this_phase, code in enumerate((2, 0)):
        if this_phase == phase:
            command = [
                sys.executable,
                "-P",
                ROOT / "tests/support/doomed.py",
                str(point),
                "reconcile",
            ]
            done = subprocess.run(
                command, cwd=project.path, env=project.env, stdout=subprocess.DEVNULL
            )
            assert done.returncode in (code, -signal.SIGKILL)
            died = done.returncode != code
            assert (project.stored("run.json") or {}).get("state") != "running" or project.status()[
                "state"
            ] == "interrupted"
        project.sfg("reconcile", code=code)
        if code == 2:
            project.sfg("answer", "r", "ok-1", "approve")

    ran = Counter((project.scratch / "ran").read_text().split())
    finished = {}
    for name in ("start", "left", "right", "ok", "end"):
        attempts = project.stored(f"stages/{name}/stage.json")["attempts"]
        finished[name] = [
            attempt["state"] for attempt in attempts if attempt["state"] != "interrupted"
        ]
        assert attempts[-1]["state"] == "succeeded"
        assert ran[name] <= len(attempts), "it ran with no attempt on record"
    assert not any(map(is_running, (project.scratch / "pids").read_text().split()))
    assert "refs/sfg/inbox" not in project.refs()
    project.assert_tidy()
    gates = project.git("ls-tree", "--name-only", "refs/sfg/runs/r:gates")
    return (finished, gates, project.changes(), project.git("show", "sfg/r:all")), died


@pytest.mark.parametrize(
    ("phase", "first", "fewest_writes"), [(0, 0, 6), (0, 1, 6), (1, 0, 3), (1, 1, 3)]
)
def test_a_kill_at_any_store_write_changes_nothing(
    project, tmp_path_factory, phase, first, fewest_writes
):
    undisturbed, _ = live_through(project)
    assert undisturbed[0]["left"] == ["failed", "succeeded"]
    for kills, point in enumerate(range(first, 100, 2)):
        outcome, died = live_through(
            Project.create(tmp_path_factory.mktemp("killed").resolve()), phase, point
        )
        assert outcome == undisturbed, f"killed at point {point}"
        if not died:
            assert kills >= fewest_writes
            return
    pytest.fail("the run never got through")


def test_stale_locks_and_half_made_worktrees_are_recovered(project):
    project.request(chain(f"touch f; {project.blocking()}", "true"))
    controller = project.start("reconcile")
    project.await_blocked()
    controller.kill()
    controller.wait()
    [desk] = project.home.glob("*/r/*")
    project.write(
        {
            desk / "1/index.lock": "",
            desk / "2/worktree/half": "",
            f".git/sfg/sfg-r-{desk.name}-2/HEAD": "",
        }
    )
    for ref in ("sfg/runs/r", "heads/sfg/r"):
        project.write({f".git/refs/{ref}.lock": ""})
        os.utime(project.path / f".git/refs/{ref}.lock", (0, 0))

    project.unblock()
    project.sfg("reconcile")
    assert project.changes() == ["A f"]
    assert project.json("diff", "r", "s1", "--attempt", "1")["files"] == [
        {"path": "f", "status": "A"}
    ]
    assert list(project.path.glob(".git/sfg/sfg-*")) == []
    project.assert_tidy()


def test_a_crash_and_the_loss_of_sfg_home_cost_one_attempt(project, sandbox):
    project.request(chain("touch f", project.blocking()))
    controller = project.start("reconcile")
    pid = project.await_blocked()
    controller.kill()
    controller.wait()
    shutil.rmtree(project.home)
    successor = project.start("reconcile")
    project.await_blocked(other_than=pid)
    assert not is_running(pid)
    project.unblock()
    assert (successor.wait(), project.changes()) == (0, ["A f"])
    project.assert_tidy()


def on_a_small_disk(project, script):
    """Run the script in a clone on a file system of its own, in a private mount namespace."""
    disk = project.scratch / "disk"
    disk.mkdir()
    private = ["unshare", "--map-root-user", "--mount", "sh", "-ec"]
    mount = f"mount -t tmpfs -o size=8m tmpfs {disk}"
    if (
        not shutil.which("unshare")
        or subprocess.run([*private, mount], capture_output=True).returncode
    ):
        pytest.skip("this system lets no test mount a file system of its own")
    enter = f"{mount}; git clone -q . {disk}/repo; cd {disk}/repo; export SFG_HOME={disk}/home"
    command = [*private, f"{enter}\n{script}"]
    done = subprocess.run(
        command, cwd=project.path, env=project.env, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, ""), done.stdout
    assert "Traceback" not in done.stdout
    return done


def test_a_full_disk_that_git_does_not_name_fails_no_run(project):
    project.request(chain("true", sandbox="off"), {"large": b"x" * 2_000_000})
    script = """
        head -c 5000000 /dev/zero > ../filler; sfg reconcile 2>&1 || true
        rm ../filler; sfg reconcile
    """
    said = on_a_small_disk(project, script).stdout
    assert "No space left on device" in said
    assert "run succeeded" in said


def test_a_full_disk_stops_the_controller_and_the_next_one_finishes(project):
    disk = project.scratch / "disk"
    fill = f"echo work > f; [ $SFG_ATTEMPT != 1 ] || cat /dev/zero > {disk}/filler || true"
    project.request(chain("touch first", fill, sandbox="off"))
    script = f"""
        sfg reconcile 2>&1 || echo "exit $?"
        sfg status; rm {disk}/filler; sfg reconcile
        git ls-tree --name-only sfg/r; git fsck --no-dangling; git worktree list | wc -l
    """
    done = on_a_small_disk(project, script)
    for words in (
        "No space left on device",
        "exit 1",
        "interrupted",
        "run succeeded",
        "\nf\nfirst\n",
    ):
        assert words in done.stdout
    assert done.stdout.count("s1 started") == 1
    assert done.stdout.endswith("\n1\n")
