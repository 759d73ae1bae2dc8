import os

import msgspec
import pytest

from sfg.controller.devteam.__main__ import main
from sfg.gitstore.records import Envelope
from support.shop import SETTINGS, open_shop, track


class Desk:
    """Runs the pack's commands in this process, on the shop's real repository."""

    def __init__(self, project, capsys, monkeypatch):
        self.project, self._capsys, self._monkeypatch = project, capsys, monkeypatch
        self.base = open_shop(project, {})
        self.track, self.settings, self.task, self.extra = "full", {}, {"goal": "Tidy up"}, {}
        self._envelopes = {}
        self.after("triage", commands={kind: SETTINGS[kind] for kind in ("test", "lint")})

    def after(self, stage, artifacts=None, **payload):
        """What an earlier stage has handed in."""
        for name, text in (artifacts or {}).items():
            (file := self.project.scratch / stage / name).parent.mkdir(exist_ok=True)
            file.write_text(text)
        paths = tuple(f"{stage}/{name}" for name in artifacts or ())
        self._envelopes[stage] = Envelope(
            status="success", summary=f"{stage} says so", artifacts=paths, payload=payload
        )

    def _run(self, command, stage):
        plan = track(self.track, **self.settings)
        legs = {n: plan.definition(n) for n in self._envelopes if "~" in n}
        given = {
            "run": "r",
            "stage": stage,
            "attempt": 1,
            "task": self.task,
            "settings": plan.settings,
            "stages": list(plan.by_id),
            "base": self.base,
            "commit": self.project.git("rev-parse", "HEAD"),
            "parents": self._envelopes,
            "legs": {n: {"workstream": s.workstream, "host": s.agent} for n, s in legs.items()},
        }
        (self.project.scratch / "SFG_INPUT").write_bytes(msgspec.json.encode(given | self.extra))
        self._capsys.readouterr()
        return main(command)

    def gate(self, stage):
        """A command stage's payload, with its blockers' texts joined as `said`."""
        assert self._run(stage, stage) == 0
        payload = msgspec.json.decode((self.project.scratch / "SFG_OUTPUT").read_bytes())["payload"]
        self.after(stage, **payload)
        return payload | {"said": " ".join(blocker["text"] for blocker in payload["blockers"])}

    def refusal(self, stage):
        """The exit code and the output of a command stage that gives no gate."""
        return self._run(stage, stage), self._capsys.readouterr().out

    def objection(self, check, payload, artifacts=None):
        """What a check prints against an agent's claim. Empty if it holds."""
        for name, text in (artifacts or {}).items():
            self.artifact(name).write_text(text)
        claim = Envelope(status="success", summary="Done", artifacts=(), payload=payload)
        (self.project.scratch / "SFG_ENVELOPE").write_bytes(msgspec.json.encode(claim))
        self.project.git("add", "-A")
        snapshot = self.project.git("stash", "create") or self.project.git("rev-parse", "HEAD")
        self._monkeypatch.setenv("SFG_SNAPSHOT", snapshot)
        return self._capsys.readouterr().out if self._run(f"check-{check}", check) else ""

    def artifact(self, name):
        return self.project.scratch / "SFG_ARTIFACTS" / name


@pytest.fixture
def desk(project, monkeypatch, capsys):
    """Nothing of the machine's environment is left, so no program finds a login or a server."""
    names = ("SFG_INPUT", "SFG_OUTPUT", "SFG_ENVELOPE", "SFG_ARTIFACTS")
    env = project.env | {name: str(project.scratch / name) for name in names}
    env |= {"SFG_RUN_DIR": str(project.scratch), "PYTHONDONTWRITEBYTECODE": "1"}
    for name in os.environ.keys() - {"CI", "PYTEST_CURRENT_TEST"}:
        monkeypatch.delenv(name)
    for name, value in env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.chdir(project.path)
    (project.scratch / "SFG_ARTIFACTS").mkdir()
    return Desk(project, capsys, monkeypatch)
