"""The kill campaign. `make soak` runs it at full size, and `docs/faults.md` describes it."""

import json
import os
import shutil
import subprocess
import sys
import time

import pytest

from support.project import ROOT
from support.scale import FULL, SEED
from support.storm.machines import FAKETIME

KILLS = int(os.environ.get("SOAK_KILLS") or (1000 if FULL else 15))
KILLS_IN_A_SCENARIO = 250
# With a process namespace too, nothing of a scenario can outlive it. The shell reaps orphans.
# Where it can, libfaketime shares a semaphore, which a killed process would hold for ever.
APART = [
    *("unshare", "--map-root-user", "--mount", "--pid", "--fork", "--kill-child", "--mount-proc"),
    *("sh", "-ec", 'mount -t tmpfs -o ro tmpfs /dev/shm; "$@"; exit', "sh"),
]
pytestmark = [pytest.mark.slow, pytest.mark.timeout(1800)]


@pytest.fixture(autouse=True)
def _needs():
    stop = pytest.fail if FULL or os.environ.get("CI") else pytest.skip
    if not shutil.which("unshare") or subprocess.run([*APART, "true"]).returncode:
        stop("this system lets no test have namespaces of its own")
    if FAKETIME is None:
        stop("Install libfaketime")


@pytest.mark.parametrize("scenario", range(-(-KILLS // KILLS_IN_A_SCENARIO)))
def test_the_invariants_hold_after_a_storm(count, tmp_path, scenario):
    kills = min(KILLS - scenario * KILLS_IN_A_SCENARIO, KILLS_IN_A_SCENARIO)
    agent = ["agent"] * FULL
    storm = ["-m", "support.storm", tmp_path.resolve(), f"{SEED}.{scenario}", str(kills), *agent]
    began = time.monotonic()
    done = subprocess.run(
        [*APART, sys.executable, *storm], cwd=ROOT / "tests", capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    report = json.loads(done.stdout)
    counts = report["counts"] | {"seconds": round(time.monotonic() - began)}
    count("Storm", {"scenarios": 1, "violations": len(report["violations"])} | counts)
    count("Storm's kills, by phase", report["phases"])
    assert not report["violations"], "\n".join([*report["violations"], f"See {tmp_path}"])
    assert counts["kills"] >= kills
    missed = [phase for phase, hits in report["phases"].items() if not hits]
    assert len(missed) <= (0 if kills == KILLS_IN_A_SCENARIO else len(report["phases"]) - 3)
