"""The checker must be able to fail: each invariant is broken on purpose."""

import contextlib
import dataclasses
import subprocess
from collections import Counter

import pytest

from support.invariants import Ledger, violations
from support.model import emit
from support.project import chain

pytestmark = pytest.mark.slow


def test_each_planted_fault_is_found(project, model):
    project.env["SFG_SIGNING_SECRET"] = "a secret of more than thirty-two characters"
    model.script("s1", emit())
    stages = chain({"system_prompt": "Work."}, {"run": "echo 1 > f", "consequential": True})
    project.run(stages, code=2)
    project.sfg("answer", "r", "s2-1", "approve", "--note", "Fine", "--continue")
    ref, git = "refs/sfg/runs/r", project.path / ".git"
    tip = project.git("rev-parse", ref)
    true = Ledger(
        requests={"r": "succeeded"},
        results={"r": {"f": "1\n"}},
        decisions={("r", "s2-1"): "Fine"},
        commits={("r", tip)},
        deeds=Counter(r=1),
        allowed_calls={"r": 1},
        calls=Counter(r=1),
    )

    def broken(**seen):
        ledger = dataclasses.replace(true, **seen)
        return {found.partition(":")[0] for found in violations(project, ledger)}

    assert violations(project, true) == []
    assert broken(requests={}) == broken(requests={"r": "failed"}) == {"once"}
    assert broken(requests=true.requests | {"lost": "succeeded"}) == {"once"}
    assert broken(deeds=Counter(r=2)) == {"consequential"}
    assert broken(results={"r": {"f": "1\n1\n"}}) == {"results"}
    assert broken(decisions={("r", "s2-1"): "Another"}) == {"decisions"}
    assert broken(calls=Counter(r=2)) == broken(allowed_calls={"r": 0}) == {"budget"}

    forged = project.git("commit-tree", "-p", tip, "-m", "Forged", f"{tip}^{{tree}}")
    assert broken(commits={("r", forged)}) == {"results"}
    project.git("update-ref", ref, forged)
    assert broken() == {"seals"}
    project.git("update-ref", ref, tip)

    with planted(git / f"{ref}.lock"):
        assert broken() == {"locks"}
    with planted(project.home / "project" / "r" / "holder"):
        assert broken() == {"worktrees"}
    with planted(git / "objects" / "00" / ("0" * 37 + "1")):
        assert broken() == {"fsck"}
    with subprocess.Popen(["cat"], cwd=project.home, stdin=subprocess.PIPE):
        assert broken() == {"processes"}


@contextlib.contextmanager
def planted(file):
    file.parent.mkdir(parents=True, exist_ok=True)
    file.touch()
    yield
    file.unlink()
