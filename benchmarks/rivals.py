"""The same work on sfg, LangGraph and DBOS, as whole processes."""

import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

from benchmarks.harness import SFG, Bench, Folder, Project, Row, Stages, chain, fan, ms

_PROGRAMS = Path(__file__).with_name("peers")
_PYTHON = _PROGRAMS.parents[1] / ".peers/bin/python"
_PEERS = {"LangGraph": "on_langgraph.py", "DBOS": "on_dbos.py"}
_SHAPES: dict[str, Callable[[int], Stages]] = {"chain": chain, "fan": fan}


class Peer(Folder):
    def __init__(self, bench: Bench, name: str) -> None:
        super().__init__(bench)
        if not _PYTHON.exists():
            sys.exit("The peers are not installed. `make bench` installs them.")
        self.program, self._runs = (_PYTHON, _PROGRAMS / _PEERS[name]), 0

    def run(self, shape: str, size: int) -> float:
        self._runs += 1
        took = self.time(*self.program, shape, self.last_run, str(size))
        if (stored := int(self.call(*self.program, "steps", self.last_run))) != size:
            sys.exit(f"{self.program[1].name} stored {stored} steps of {size}.")
        return took

    @property
    def last_run(self) -> str:
        return f"run-{self._runs}"


def short(bench: Bench) -> Iterator[Row]:
    return _race(bench, "3 stages in a row", "chain", 3, most=0.6)


def long(bench: Bench) -> Iterator[Row]:
    return _race(bench, "100 stages in a row", "chain", 100, most=1.2)


def wide(bench: Bench) -> Iterator[Row]:
    return _race(bench, "100 stages, 98 side by side", "fan", 100, most=0.9)


def _race(bench: Bench, work: str, shape: str, size: int, most: float) -> Iterator[Row]:
    """The default settings are what counts. The peers have no sandbox, so sfg also runs without."""
    pipelines = {"p": _SHAPES[shape](size)}
    bare, boxed = Project(bench, pipelines, sandbox="off"), Project(bench, pipelines)
    sides: dict[str, Callable[[], float]] = {
        **{name: partial(Peer(bench, name).run, shape, size) for name in _PEERS},
        "bare": lambda: bare.run("p").ms,
        "boxed": lambda: boxed.run("p").ms,
    }
    times = bench.medians(sides, rounds=7)
    yield _against_peers(work, times["boxed"], times, most)
    yield _against_peers("The same with `sandbox: off`", times["bare"], times, most)


def status(bench: Bench) -> Iterator[Row]:
    project, peers = Project(bench, {"p": chain(3)}), {name: Peer(bench, name) for name in _PEERS}
    project.run("p")
    for peer in peers.values():
        peer.run("chain", 3)
    sides = {name: partial(p.time, *p.program, "status", p.last_run) for name, p in peers.items()}
    times = bench.medians({**sides, "sfg": partial(project.time, SFG, "status")}, rounds=11)
    yield _against_peers("`sfg status`", times["sfg"], times, 0.5)


def _against_peers(work: str, ours: float, times: dict[str, float], most: float) -> Row:
    against = ", ".join(f"{name}: {ms(times[name])}" for name in _PEERS)
    return Row(work, ms(ours), against, ours / min(times[name] for name in _PEERS), most)
