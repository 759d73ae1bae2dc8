"""A real repository, worked on with the real `git` and `sfg` programs."""

import contextlib
import json
import os
import pty
import shlex
import shutil
import subprocess
import sys
import textwrap
import time
from itertools import pairwise
from pathlib import Path

import psutil
import pytest
import yaml

from sfg.controller.engine.attempts import sandbox
from support import warm

ROOT = Path(__file__).resolve().parents[2]
SAMPLES = ROOT.parent / "shared" / "stageflow-examples"
TOOLS = ROOT / ".tools" / "bin"
PATH = os.pathsep.join([str(Path(sys.executable).parent), str(TOOLS), os.environ["PATH"]])
os.environ["PATH"] = PATH  # For what the tests call in their own process.


def need(program, path=PATH):
    """Skip without the program. In CI, where everything is installed, fail."""
    if shutil.which(program, path=path) is None:
        stop = pytest.fail if os.environ.get("CI") else pytest.skip
        stop(f"{program} is not installed, and `make test` could not fetch it")


def need_samples():
    if not SAMPLES.is_dir():
        pytest.skip("Stageflow's example catalogs are not beside this checkout")
    return SAMPLES


def until(condition, seconds=60):
    """Wait for the condition to give something true, and return that."""
    deadline = time.monotonic() + seconds
    while not (found := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.02)
    return found


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def survivors(project):
    """The processes that the project's stages started and that still run."""
    found = psutil.process_iter(["cwd"])
    in_worktrees = (p for p in found if "/worktree" in (p.info["cwd"] or ""))
    return [p for p in in_worktrees if p.info["cwd"].startswith(f"{project.scratch}/")]


def need_sandbox():
    if lack := sandbox.obstacle():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(lack)


def chain(*commands, **shared):
    """Command stages s1, s2, ... in a row. A dict in place of a command gives the stage's keys."""
    stages = [c if isinstance(c, dict) else {"run": c} for c in commands]
    stages = [{"id": f"s{n}", **shared, **stage} for n, stage in enumerate(stages, start=1)]
    for stage, following in pairwise(stages):
        stage["route"] = [{"to": following["id"]}, *stage.get("route", [])]
    stages[0]["entry"] = True
    return stages


def diamond(left, right, join="true"):
    return [
        {"id": "start", "entry": True, "run": "true", "route": [{"to": "left"}, {"to": "right"}]},
        {"id": "left", "run": left, "route": [{"to": "join"}]},
        {"id": "right", "run": right, "route": [{"to": "join"}]},
        {"id": "join", **(join if isinstance(join, dict) else {"run": join})},
    ]


def writes(content):
    """A command that hands in that JSON, or that text."""
    text = content if isinstance(content, str) else json.dumps(content)
    return f'printf %s {shlex.quote(text)} > "$SFG_OUTPUT"'


class Project:
    def __init__(self, path, scratch):
        self.path, self.scratch = path, scratch
        self.home = scratch / "sfg-home"
        self.started = []
        self.cold = False
        """What it starts in the background is the executable itself, with the id that sfg has."""
        self.settings = {}
        """Added to the manifest at each commit."""
        (scratch / "home").mkdir(exist_ok=True)
        # In one step, since another clone's sfg may be reading it.
        (draft := scratch / "home" / f".gitconfig.{os.urandom(4).hex()}").write_text(
            "[user]\nname = Test User\nemail = user@example.com\n"
            '[init]\ndefaultBranch = main\n[protocol "file"]\nallow = always\n'
        )
        draft.replace(draft.with_name(".gitconfig"))
        self.env = {
            "PATH": PATH,
            "HOME": str(scratch / "home"),
            "SFG_HOME": str(self.home),
            "SFG_SERVICE": "off",
            "GIT_CONFIG_NOSYSTEM": "1",
            "LANG": warm.LANG,
        }

    @classmethod
    def create(cls, scratch, name="project"):
        project = cls(scratch / name, scratch)
        project.path.mkdir()
        project.git("init", "-q")
        return project

    def at(self, path):
        other = Project(path, self.scratch)
        other.started, other.cold = self.started, self.cold
        return other

    def clone(self, *options, state=False, name="clone"):
        self.git("clone", "-q", *options, f"file://{self.path}", str(self.scratch / name))
        clone = self.at(self.scratch / name)
        if state:
            clone.git("fetch", "-q", "origin", "refs/sfg/*:refs/sfg/*")
        return clone

    def try_git(self, *args, **options):
        return subprocess.run(
            ["git", *args], cwd=self.path, env=self.env, capture_output=True, text=True, **options
        )

    def git(self, *args, **options):
        done = self.try_git(*args, **options)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    def write(self, files):
        """Text is dedented, bytes are written as they are, and anything else as YAML."""
        for name, content in files.items():
            file = self.path / name
            file.parent.mkdir(parents=True, exist_ok=True)
            if isinstance(content, str):
                content = textwrap.dedent(content).encode()
            elif not isinstance(content, bytes):
                content = yaml.safe_dump(content, sort_keys=False).encode()
            file.write_bytes(content)

    def commit(self, files=None):
        self.write(files or {})
        if self.settings:
            file = self.path / "sfg.yaml"
            manifest = yaml.safe_load(file.read_text()) if file.exists() else {}
            for key, value in self.settings.items():
                manifest[key] = manifest.get(key, {}) | value if isinstance(value, dict) else value
            self.write({"sfg.yaml": manifest})
        self.git("add", "-A")
        self.git("commit", "-q", "--allow-empty", "-m", "Change files")
        return self.git("rev-parse", "HEAD")

    def request(self, stages, files=None, *, name="r", **fields):
        """Commit the pipeline `p` and a request for it."""
        pipeline = stages if isinstance(stages, dict) else {"stages": stages}
        return self.commit(
            {
                "p.pipeline.yaml": {"id": "p", **pipeline},
                f"runs/{name}.run.yaml": {"pipeline": "p", **fields},
                **(files or {}),
            }
        )

    def run(self, stages, files=None, *, code=0, **fields):
        """Request the run `r`, reconcile, and give its status."""
        self.request(stages, files, **fields)
        self.sfg("reconcile", code=code)
        return self.status(fields.get("name", "r"))

    def sfg(self, *args, code=0, text=True, **options):
        options = {"cwd": self.path, "env": self.env, "stdin": subprocess.DEVNULL} | options
        command = warm.command(args, options["env"])
        done = subprocess.run(command, capture_output=True, text=text, **options)
        assert "Traceback" not in str(done.stderr), done.stderr
        assert code in (None, done.returncode), f"{done.returncode}: {done.stdout}{done.stderr}"
        return done

    def start(self, *args, **options):
        """sfg in the background. The fixture ends it if the test does not."""
        with (self.scratch / f"sfg-{len(self.started)}.out").open("w") as output:
            options = {"stdout": output, "stderr": output, "stdin": subprocess.DEVNULL} | options
            process = warm.start(args, cwd=self.path, env=self.env, cold=self.cold, **options)
        self.started.append(process)
        return process

    def on_a_terminal(self, *args, typed=(), **env):
        """All that sfg writes to a pseudo-terminal. At each prompt the next line is typed."""
        ours, theirs = pty.openpty()
        self.env |= {"TERM": "xterm", **env}
        process = self.start(*args, stdin=theirs, stdout=theirs, stderr=theirs)
        os.close(theirs)
        shown, lines = b"", list(typed)
        with contextlib.suppress(OSError):
            while chunk := os.read(ours, 65536):
                shown += chunk
                if shown.endswith((b"): ", b"\n> ")):
                    os.write(ours, f"{lines.pop(0)}\n".encode())
        os.close(ours)
        process.wait()
        return shown.decode()

    def json(self, *args, code=0):
        return json.loads(self.sfg(*args, "--json", code=code).stdout)

    def status(self, run="r"):
        """The run's status, with `by_id` added for its stages."""
        found = self.json("status", run)
        return found | {"by_id": {stage["id"]: stage for stage in found["stages"]}}

    def states(self):
        return {run["id"]: run["state"] for run in self.json("status")["runs"]}

    def gates(self, run="r"):
        return {gate["id"]: gate for gate in self.status(run)["gates"]}

    def stored(self, path, run="r"):
        """A JSON file of the run, read with plain git. None if it is not there yet."""
        command = ["git", "show", f"refs/sfg/runs/{run}:{path}"]
        done = subprocess.run(command, cwd=self.path, env=self.env, capture_output=True)
        return json.loads(done.stdout) if done.returncode == 0 else None

    def await_state(self, state, run="r"):
        until(lambda: (self.stored("run.json", run) or {}).get("state") == state)

    def changes(self, branch="sfg/r"):
        return self.git("diff", "--name-status", f"HEAD...{branch}").replace("\t", " ").splitlines()

    def refs(self):
        return self.git("for-each-ref")

    def every_object(self):
        """The content of every object, reachable or not."""
        command = ["git", "cat-file", "--batch-all-objects", "--batch"]
        return subprocess.run(command, cwd=self.path, capture_output=True, check=True).stdout

    def assert_tidy(self):
        assert len(self.git("worktree", "list").splitlines()) == 1
        assert list(self.home.glob("*/*")) == []
        assert self.git("fsck", "--strict", "--no-dangling") == ""

    def signal_file(self, name):
        """A file outside the repository that both the test and a sandboxed stage can write."""
        (folder := self.scratch / "signals").mkdir(exist_ok=True)
        self.settings["worktree"] = {"caches": [str(folder)]}
        return folder / name

    def _go_file(self, name):
        """In a folder of documents, which a sandboxed stage can read."""
        (folder := self.scratch / "home" / "go-ahead").mkdir(exist_ok=True)
        return folder / name

    def blocking(self, name="stage"):
        """A command that waits until `unblock`."""
        return f"""sh -c 'until [ -e "$0" ]; do sleep 0.02; done' {self._go_file(name)}"""

    def await_blocked(self, name="stage", other_than=None):
        """The id of the process that waits."""

        def waiting():
            found = psutil.process_iter(["cmdline", "ppid"])
            last = [str(self._go_file(name))]
            shells = {p.pid: p.info["ppid"] for p in found if (p.info["cmdline"] or [])[3:] == last}
            # For a moment, each `sleep` is a copy of its shell.
            return [p for p, parent in shells.items() if parent not in shells and p != other_than]

        return until(waiting)[0]

    def unblock(self, name="stage"):
        self._go_file(name).touch()
