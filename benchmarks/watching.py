"""How soon `watch` starts a request, and what it costs while there is none."""

import contextlib
import itertools
import sys
import time
from collections.abc import Iterator

import psutil

from benchmarks.harness import CLOCK, SFG, Bench, Project, Row, chain, clock_readings, ms
from benchmarks.history import FEW, History

_SETTLE_SECONDS, _IDLE_SECONDS = 5, 20
_WATCHERS = ("watch", "watch --ingress 127.0.0.1:0", "watch --all")


def latency(bench: Bench) -> Iterator[Row]:
    """From when git wrote the branch's ref until the stage, in its sandbox, read the clock."""
    project, numbers = Project(bench, {"p": chain(1, CLOCK)}), itertools.count()

    def first_stage() -> float:
        project.write(f"runs/{(run_id := f'r-{next(numbers)}')}.run.yaml", {"pipeline": "p"})
        project.commit()
        committed = (project.path / ".git/refs/heads/main").stat().st_mtime * 1000
        while True:
            time.sleep(0.5)  # Seldom, so as not to be in its way.
            if (run := project.store.record(run_id)) and run.ended:
                return clock_readings(project.succeeded(run_id))[0] - committed
            if watch.poll() is not None:
                sys.exit("`sfg watch` has ended.")

    def worktree() -> float:
        took = project.time("git", "worktree", "add", "--detach", "../bare")
        project.call("git", "worktree", "remove", "../bare")
        return took

    with project.running(SFG, "watch") as watch:
        ours, bare = bench.medians({"sfg": first_stage, "git": worktree}, rounds=11).values()
    against = f"`git worktree add`: {ms(bare)}"
    yield Row("Commit to first stage under `watch`", ms(ours), against, ours - bare, 75, " ms more")


def idle(bench: Bench) -> Iterator[Row]:
    """`watch --all` is what the service runs."""
    with contextlib.ExitStack() as stack:
        processes = []
        for verb in _WATCHERS:
            project = History(bench, FEW)
            project.call(SFG, "projects", "add", ".")
            processes.append(stack.enter_context(project.running(SFG, *verb.split())))
        time.sleep(_SETTLE_SECONDS)
        before = [_processor_seconds(process.pid) for process in processes]
        time.sleep(_IDLE_SECONDS)
        for verb, process, earlier in zip(_WATCHERS, processes, before, strict=True):
            if process.poll() is not None:
                sys.exit(f"`sfg {verb}` has ended:\n{process.communicate()[0]}")
            used = _processor_seconds(process.pid) - earlier
            work = f"An idle `{verb.removesuffix(' 127.0.0.1:0')}`, beside {FEW} runs"
            measured = f"{ms(used * 1000)} in {_IDLE_SECONDS} s"
            yield Row(work, measured, "", 100 * used / _IDLE_SECONDS, 1, "% of a core")


def _processor_seconds(pid: int) -> float:
    """With that of the programs that it has run."""
    return sum(psutil.Process(pid).cpu_times()[:4])
