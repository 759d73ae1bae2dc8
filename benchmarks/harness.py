"""What the benchmarks share: scratch projects, taking turns, and the rows of the table."""

import contextlib
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, NamedTuple, TypeVar

from sfg.gitstore.records import RunState
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store

SFG = Path(sys.executable).parent / "sfg"
_STOPWATCH = Path(__file__).with_name("stopwatch.py")
K = TypeVar("K")
T = TypeVar("T")
Stages = list[dict[str, object]]


class Row(NamedTuple):
    work: str
    measured: str
    against: str
    result: float
    most: float | None
    """None in a row that only informs."""
    unit: str = ""

    def __str__(self) -> str:
        target, verdict = "", ""
        if self.most is not None:
            target = f"{self.most:g}{self.unit}"
            verdict = "met" if self.result <= self.most else "**missed**"
        result = f"{self.result:.1f}{self.unit}" if self.unit else f"{self.result:.2f}"
        return (
            f"| {self.work} | {self.measured} | {self.against} | {result} | {target} | {verdict} |"
        )


def ratio(work: str, ours: float, other: float, name: str, most: float | None) -> Row:
    return Row(work, ms(ours), f"{name}: {ms(other)}", ours / other, most)


def ms(value: float) -> str:
    return f"{value:,.0f} ms" if value >= 100 else f"{value:.1f} ms"


class Bench(NamedTuple):
    scratch: Path
    rounds: int | None

    def samples(self, sides: Mapping[K, Callable[[], T]], rounds: int) -> dict[K, list[T]]:
        """The sides take turns, so that a slow spell hits all alike. The first round warms up."""
        taken = [
            {k: side() for k, side in sides.items()} for _ in range(1 + (self.rounds or rounds))
        ]
        return {name: [each[name] for each in taken[1:]] for name in sides}

    def medians(self, sides: Mapping[K, Callable[[], float]], rounds: int) -> dict[K, float]:
        return {k: statistics.median(found) for k, found in self.samples(sides, rounds).items()}


class Sample(NamedTuple):
    ms: float
    peak_mb: float


class Folder:
    """A place to run programs in, with a home of its own and none of the user's settings."""

    def __init__(self, bench: Bench) -> None:
        home = Path(tempfile.mkdtemp(dir=bench.scratch))
        self.path = home / "project"
        self.path.mkdir()
        self.env = {"PATH": os.environ["PATH"], "HOME": str(home), "SFG_SERVICE": "off"}

    def call(self, *command: str | Path, given: str = "") -> str:
        done = subprocess.run(
            command, cwd=self.path, env=self.env, input=given, text=True, capture_output=True
        )
        if done.returncode != 0:
            sys.exit(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
        return done.stdout

    def measure(self, *command: str | Path) -> Sample:
        os.sync()  # Nobody is to pay for what the one before left unwritten.
        return Sample(*map(float, self.call(sys.executable, "-S", _STOPWATCH, *command).split()))

    def time(self, *command: str | Path) -> float:
        return self.measure(*command).ms

    @contextlib.contextmanager
    def running(self, *command: str | Path) -> Iterator["subprocess.Popen[str]"]:
        options: dict[str, Any] = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
        with subprocess.Popen(
            command, cwd=self.path, env=self.env, text=True, **options
        ) as process:
            try:
                yield process
            finally:
                process.terminate()
                process.communicate()


class Project(Folder):
    """A repository with those pipelines, by id, and a manifest with those settings."""

    def __init__(self, bench: Bench, pipelines: Mapping[str, Stages], **settings: object) -> None:
        super().__init__(bench)
        self._runs = 0
        self.shell("git init -q -b main; git config user.name bench; git config user.email b@bench")
        self.shell("git config gc.auto 0")  # It would pack in the background, in anyone's turn.
        self.write("sfg.yaml", settings)
        for name, stages in pipelines.items():
            self.write(f"{name}.pipeline.yaml", {"id": name, "stages": stages})
        self.commit()
        self.store = Store(Repository(self.path))

    def shell(self, script: str, given: str = "") -> str:
        return self.call("sh", "-ec", script, given=given)

    def write(self, path: str, value: object) -> None:
        (file := self.path / path).parent.mkdir(exist_ok=True)
        file.write_text(json.dumps(value))

    def commit(self) -> None:
        self.shell("git add .; git commit -q --allow-empty -m Go")

    def run(self, pipeline: str) -> Sample:
        self._runs += 1
        sample = self.measure(SFG, "run", f"{pipeline}.pipeline.yaml", "--id", self.last_run)
        self.succeeded(self.last_run)
        return sample

    @property
    def last_run(self) -> str:
        return f"run-{self._runs}"

    def succeeded(self, run_id: str) -> RunState:
        """The run as it is stored, having checked that each stage ran, and ran as it was to."""
        stored = self.store.load(run_id)
        plan, stages = self.store.plan(stored), stored.state.stages
        for stage in plan.stages:
            (attempt,) = stages[stage.id].attempts
            if attempt.exit_code != 0 or attempt.sandboxed != (stage.sandbox != "off"):
                sys.exit(f"{stage.id} of {run_id} failed, or had no sandbox. Try `sfg doctor`.")
        return stored.state


def chain(length: int, command: str = "true") -> Stages:
    return [_stage(n, range(n + 1, min(n + 2, length)), command) for n in range(length)]


def fan(total: int) -> Stages:
    middle, join = range(1, total - 1), total - 1
    return [_stage(0, middle), *(_stage(n, [join]) for n in middle), _stage(join, [])]


def _stage(number: int, following: Iterable[int], command: str = "true") -> dict[str, object]:
    route = [{"to": f"s{n}"} for n in following] or None
    return {"id": f"s{number}", "entry": number == 0, "run": command, "route": route}


CLOCK = "date +%s.%N"


def clock_readings(state: RunState) -> list[float]:
    """When each stage began, in ms, if `CLOCK` was the last that each printed."""
    return sorted(float(s.envelope.summary) * 1000 for s in state.stages.values() if s.envelope)
