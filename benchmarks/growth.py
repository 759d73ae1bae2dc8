"""What grows with the number of runs, of stages and of files."""

import statistics
from collections.abc import Iterator
from functools import partial
from itertools import pairwise

from benchmarks.harness import CLOCK, SFG, Bench, Project, Row, chain, clock_readings, ratio
from benchmarks.history import FEW, MANY, histories

_FILES, _IN_A_FOLDER = 50_000, 100


def history(bench: Bench) -> Iterator[Row]:
    for verb in ("status", "status r-0", "reconcile"):
        sides = {h.size: partial(h.time, SFG, *verb.split()) for h in histories(bench)}
        times, work = bench.medians(sides, rounds=9), f"`sfg {verb}` beside {MANY:,} finished runs"
        yield ratio(work, times[MANY], times[FEW], f"{FEW} runs", 1.25)


def stages(bench: Bench) -> Iterator[Row]:
    project = Project(bench, {f"p{size}": chain(size) for size in (100, 1000)})
    found = bench.samples(
        {size: partial(project.run, f"p{size}") for size in (100, 1000)}, rounds=2
    )
    few, many = (statistics.median(sample.ms for sample in side) for side in found.values())
    yield ratio("1,000 stages in a row", many, few, "100 stages", 10)
    peak = max(sample.peak_mb for sample in found[1000])
    yield Row("1,000 stages in a row: peak memory", "", "", peak, 100, " MB")


def files(bench: Bench) -> Iterator[Row]:
    """From one stage's start to the next one's. The run's worktree is made once, before that."""
    project = Project(bench, {"p": chain(11, f"{CLOCK} | tee $SFG_STAGE.txt")})
    for n in range(_FILES):
        project.write(f"folder-{n // _IN_A_FOLDER}/file-{n}.json", n)
    project.commit()
    project.shell("git gc -q")

    def stage() -> float:
        project.run("p")
        starts = clock_readings(project.succeeded(project.last_run))
        return statistics.median(later - earlier for earlier, later in pairwise(starts))

    def git_status() -> float:
        return statistics.median(project.time("git", "status") for _ in range(5))

    times = bench.medians({"sfg": stage, "git": git_status}, rounds=2)
    work = f"A stage that writes a file, among {_FILES:,}"
    yield ratio(work, times["sfg"], times["git"], "`git status`", 2.5)


def packed(bench: Bench) -> Iterator[Row]:
    project = Project(bench, {"p": chain(10, "echo $SFG_STAGE")})
    project.run("p")
    objects = "git rev-list --objects --glob='refs/sfg/*' --not main"
    size = int(project.shell(f"{objects} | git pack-objects -q --stdout | wc -c"))
    yield Row("Packed state and logs of a ten-stage run", "", "", size / 1000, 20, " KB")
