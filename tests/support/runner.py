"""Runs a workflow's job as the Actions runner does: its real shell steps, in a fresh checkout.

Only `actions/checkout` is stood in for.
"""

import json
import os
import re
import subprocess
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

import yaml

from support.github import REPOSITORY, TOKEN
from support.project import PATH, ROOT

_numbers = count(1)
# How this machine reaches its package index, which the action's first step needs.
_FOR_INSTALLING = re.compile(r"(PIP|UV|XDG|SSL)_\w+|\w+_CA_BUNDLE|HOME|(?i:\w+_proxy)")


@dataclass
class Job:
    folder: Path
    code: int = 0
    log: str = ""
    outputs: dict = field(default_factory=dict)

    @property
    def summary(self):
        return (self.folder / "temp/summary").read_text()

    @property
    def commands(self):
        """The lines that the runner would obey."""
        obeyed, resume = [], None
        for line in self.log.splitlines():
            if resume is not None:
                resume = None if line.strip() == resume else resume
            elif line.startswith("::stop-commands::"):
                resume = f"::{line.rpartition(':')[2]}::"
            elif line.lstrip().startswith("::") or "##[" in line:
                obeyed.append(line)
        return obeyed


def _fill(value, context):
    value = json.dumps(value) if isinstance(value, bool) else value
    return re.sub(r"\$\{\{ *([\w.-]+) *\}\}", lambda found: context.get(found[1], ""), str(value))


class Runner:
    def __init__(self, github, tool_cache):
        self._github, self._tool_cache = github, tool_cache
        self.secrets = {}

    def run(self, name="reconcile", *, ref="main", code=0, meanwhile=None, event=None, **inputs):
        """`meanwhile` is given the process of the step that runs sfg. `event` is its payload."""
        origin = self._github.origin
        workflow = yaml.safe_load(origin.git("show", f"{ref}:.github/workflows/sfg.yml"))
        job = Job(origin.scratch / f"job-{next(_numbers)}")
        for folder in ("temp", "home"):
            (job.folder / folder).mkdir(parents=True)
        (job.folder / "temp/event.json").write_text(json.dumps(event or {}))
        context = {"github.token": TOKEN} | {f"secrets.{k}": v for k, v in self.secrets.items()}
        checkout, step = workflow["jobs"][name]["steps"]
        self._check_out(job, checkout["with"].get("ref", ref), checkout["with"])
        given = {key: _fill(value, context) for key, value in step["with"].items()} | inputs
        env = {key: _fill(value, context) for key, value in step.get("env", {}).items()}
        self._run_action(job, given, env, context, meanwhile)
        assert (job.code, "Traceback" in job.log) == (code, False), job.log
        return job

    def _check_out(self, job, ref, settings):
        assert settings["persist-credentials"] is False
        origin, work = self._github.origin, job.folder / "work"
        origin.git("clone", "-q", "--depth=1", "-b", ref, f"file://{origin.path}", str(work))
        origin.at(work).git("remote", "set-url", "origin", f"{self._github.url}/{REPOSITORY}.git")

    def _run_action(self, job, given, env, context, meanwhile):
        action = yaml.safe_load((ROOT / "action.yml").read_text())
        assert given.keys() <= action["inputs"].keys()
        for key, spec in action["inputs"].items():
            context[f"inputs.{key}"] = given.get(key, _fill(spec["default"], context))
        for step in action["runs"]["steps"]:
            if "if" in step:
                key, wanted = re.fullmatch(r"(\S+) == '(\w+)'", step["if"]).groups()
                if context[key] != wanted:
                    continue
            assert "${{" not in step["run"]
            own = {key: _fill(value, context) for key, value in step.get("env", {}).items()}
            if step.get("id") == "install":
                own |= {k: v for k, v in os.environ.items() if _FOR_INSTALLING.fullmatch(k)}
            outputs = self._run_step(job, step, env | own, step.get("id") == "sfg" and meanwhile)
            context |= {f"steps.{step.get('id')}.outputs.{k}": v for k, v in outputs.items()}
            if job.code:
                break
        filled = {key: _fill(spec["value"], context) for key, spec in action["outputs"].items()}
        job.outputs = {key: json.loads(value) for key, value in filled.items() if value}

    def _run_step(self, job, step, env, meanwhile):
        temp = job.folder / "temp"
        (temp / "step.sh").write_text(step["run"])
        (temp / "output").write_text("")
        documented = {
            "CI": "true",
            "GITHUB_ACTIONS": "true",
            "GITHUB_ACTION_PATH": ROOT,
            "GITHUB_API_URL": self._github.api,
            "GITHUB_EVENT_PATH": temp / "event.json",
            "GITHUB_OUTPUT": temp / "output",
            "GITHUB_REPOSITORY": REPOSITORY,
            "GITHUB_SERVER_URL": self._github.url,
            "GITHUB_STEP_SUMMARY": temp / "summary",
            "GITHUB_WORKSPACE": job.folder / "work",
            "HOME": job.folder / "home",
            "PATH": PATH,
            "RUNNER_ENVIRONMENT": "self-hosted",
            "RUNNER_TEMP": temp,
            "RUNNER_TOOL_CACHE": self._tool_cache,
        }
        with subprocess.Popen(
            ["bash", "--noprofile", "--norc", "-eo", "pipefail", temp / "step.sh"],
            cwd=job.folder / "work",
            env={key: str(value) for key, value in (documented | env).items()},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        ) as process:
            try:
                if meanwhile:
                    meanwhile(process)
                job.log += process.communicate()[0]
            finally:
                process.terminate()
        job.code = process.returncode
        return dict(line.split("=", 1) for line in (temp / "output").read_text().splitlines())
