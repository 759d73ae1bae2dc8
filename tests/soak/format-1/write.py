"""Wrote `state.bundle` with the first release, 537eb8b. The bundle is never written again.

    PYTHONPATH=tests RELEASE/.venv/bin/python tests/soak/format-1/write.py

RELEASE is a checkout of it, with its environment. For a later format, copy this folder.
"""

import re
import tempfile
from pathlib import Path

from support.model import KEY, ModelServer, Reply, serving
from support.project import Project, chain, survivors, until
from support.talk import agent

WORK = "echo said $SFG_ATTEMPT; echo $SFG_RUN > made.txt; echo note > $SFG_ARTIFACTS/note"
LAST = "cp made.txt last.txt"
PIPELINES = {
    "plain": chain(WORK, LAST),
    "gated": chain(WORK, {"ask": "Ship it?"}, LAST),
    "flaky": chain(WORK, "test $SFG_ATTEMPT != 1", LAST),
    "slow": chain(WORK, "test $SFG_ATTEMPT != 1 || sleep 600", LAST),
}
MANIFEST = {
    "model": "openai/scripted",
    "providers": {"openai": {"api": "openai-chat", "price": {"input": 1.0, "output": 2.0}}},
    "concurrency": {"runs": 1},
    "keep_runs": 5,
}


def write(project, model):
    def ask(**pipelines):
        project.commit({f"runs/{run}.run.yaml": {"pipeline": p} for run, p in pipelines.items()})

    files = {f"{name}.pipeline.yaml": {"id": name, "stages": s} for name, s in PIPELINES.items()}
    hook = {"source": "webhook", "config": {"secretRef": "HOOK"}}
    yearly = {"kind": "schedule", "task": {"goal": "Look"}, "schedule": {"cron": "0 0 29 2 *"}}
    for name, trigger in {"hook": {"kind": "event", "event": hook}, "leap": yearly}.items():
        files[f"{name}.trigger.yaml"] = {"id": name, "pipeline": "plain", "enabled": True} | trigger
    project.commit({"sfg.yaml": MANIFEST, **files, **agent(limits={"always_on": True})})
    ask(skipped="plain")
    project.commit()
    project.sfg("run", "plain", "--id", "folded")
    project.sfg("run", "flaky", "--id", "folded-failed", code=1)
    project.sfg("reconcile", "--backlog", "skip")
    ask(succeeded="gated", failed="flaky", cancelled="gated", rejected="absent", waiting="gated")
    ask(answered="gated")
    project.sfg("reconcile", code=None)
    project.sfg("answer", "succeeded", "s2-1", "approve", "--note", "Très bien")
    project.sfg("cancel", "cancelled")
    project.sfg("reconcile", code=None)
    model.script("desk", Reply("Hello, I am the desk."))
    project.sfg("agents", "chat", "desk", "-m", "Remember the word plum.")

    ask(interrupted="slow", queued="plain")
    controller = project.start("reconcile")
    until(lambda: project.stored("stages/s2/stage.json", "interrupted") and survivors(project))
    controller.kill()
    controller.wait()
    until(lambda: not survivors(project))
    project.sfg("answer", "answered", "s2-1", "approve")
    project.sfg("run", "plain", "--id", "posted", "--detach")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch, serving(ModelServer()) as server:
        made = Project.create(Path(scratch).resolve())
        made.env |= {"OPENAI_BASE_URL": f"{server.url}/v1", "OPENAI_API_KEY": KEY}
        made.env["HTTPS_PROXY"] = server.url
        assert made.sfg("fork", "--help", code=None).returncode, "That is not the first release."
        write(made, server)
        print(made.sfg("status", "--all").stdout)
        assert not (paths := re.findall(rb".*/(?:tmp|home|root)/.*", made.every_object())), paths
        made.git(
            "bundle",
            "create",
            "-q",
            str(Path(__file__).resolve().with_name("state.bundle")),
            "--all",
        )
