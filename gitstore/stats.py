"""Pass rates, durations and costs, from the runs that have ended. Pure."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import date, timedelta
from statistics import median
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct
from msgspec.structs import asdict

from sfg.catalog.text import dollars, span
from sfg.gitstore.records import Attempt, Gate, RunState, StageRecord, Usage
from sfg.gitstore.views import day_of, total_usage

By = Literal["pipeline", "stage", "role", "host", "model"]
Step = Literal["day", "week", "month"]
K = TypeVar("K")


class Sample(NamedTuple):
    """A run, or one stage of it, with all its attempts."""

    names: Mapping[By, str | None]
    day: date
    state: str
    attempts: int
    seconds: float
    usage: Usage


class Figures(Struct, frozen=True, kw_only=True):
    count: int
    passed: int
    failed: int
    """The rest were cancelled, and count towards neither rate."""
    pass_rate: float | None
    first_try_rate: float | None
    median_seconds: float | None
    """Working time, without waits for people."""
    cost_usd: float | None
    """None if the price of any call is unknown."""
    priced_usd: float
    tokens: int

    def spelled(self) -> list[str]:
        """The count, both rates, the time, the cost and the tokens, as people read them."""
        rates = ("-" if r is None else f"{r:.0%}" for r in (self.pass_rate, self.first_try_rate))
        time = "-" if self.median_seconds is None else span(self.median_seconds)
        cost = dollars(self.priced_usd) if self.priced_usd else "-"
        if self.cost_usd is None:
            cost = f"over {cost}" if self.priced_usd else "unknown"
        return [f"{self.count:,}", *rates, time, cost, f"{self.tokens:,}"]


class Point(Figures, frozen=True, kw_only=True):
    start: date


class Group(Figures, frozen=True, kw_only=True):
    name: str
    series: list[Point]


class Stats(Struct, frozen=True, kw_only=True):
    by: By
    since: date
    until: date
    step: Step
    total: Figures
    groups: list[Group]
    """The most frequent first."""
    left_out: int
    """Runs that are damaged, or in an archive that this clone has not fetched."""


def samples_of(state: RunState, roles: Mapping[str, str | None]) -> Iterator[Sample]:
    """The run, and then each stage that ran. `roles` is by stage, and by `stage~workstream`."""
    run = state.run
    day = day_of(run.ended_at or run.created_at)
    stages = [stage for stage in state.stages.values() if _ran(stage)]
    most = max(map(_tries, stages), default=1)
    totals = run.totals
    yield Sample(
        {"pipeline": run.pipeline}, day, run.state, most, totals.working_seconds, totals.usage
    )
    for stage in stages:
        name = stage.id.partition("~")[0]
        agent = next((a for a in reversed(stage.attempts) if a.host), stage.attempts[-1])
        names: dict[By, str | None] = {
            "stage": f"{run.pipeline} / {name}",
            "role": roles.get("~".join(stage.id.split("~")[:2]), roles.get(name)),
            "host": agent.host,
            "model": agent.model,
        }
        gates = [gate for gate in state.gates.values() if gate.stage in (stage.id, None)]
        seconds = sum(working_seconds(attempt, gates) for attempt in stage.attempts)
        yield Sample(names, day, stage.state, _tries(stage), seconds, total_usage(stage.attempts))


def _ran(stage: StageRecord) -> bool:
    """What a fork shares or the cache gives counts in the run that did the work."""
    return any(attempt.source is None for attempt in stage.attempts)


def _tries(stage: StageRecord) -> int:
    return sum(attempt.rechecks is None and attempt.source is None for attempt in stage.attempts)


def working_seconds(attempt: Attempt, gates: Iterable[Gate]) -> float:
    start, end = (
        attempt.started_at.timestamp(),
        (attempt.ended_at or attempt.started_at).timestamp(),
    )
    waits = (
        (g.opened_at.timestamp(), g.decided_at.timestamp() if g.decided_at else end) for g in gates
    )
    waited = sum(max(min(end, over) - max(start, opened), 0) for opened, over in waits)
    return max(end - start - waited, 0)


def figures(samples: Sequence[Sample]) -> Figures:
    passed = [sample for sample in samples if sample.state == "succeeded"]
    judged = passed + [sample for sample in samples if sample.state == "failed"]
    at_once = sum(sample.attempts <= 1 for sample in passed)
    priced = round(sum(sample.usage.priced_usd for sample in samples), 8)
    return Figures(
        count=len(samples),
        passed=len(passed),
        failed=len(judged) - len(passed),
        pass_rate=round(len(passed) / len(judged), 4) if judged else None,
        first_try_rate=round(at_once / len(judged), 4) if judged else None,
        median_seconds=round(median(s.seconds for s in judged), 3) if judged else None,
        cost_usd=None if any(sample.usage.unpriced_calls for sample in samples) else priced,
        priced_usd=priced,
        tokens=sum(sample.usage.tokens for sample in samples),
    )


def summarize(
    samples: Iterable[Sample], by: By, since: date | None, until: date, left_out: int = 0
) -> Stats:
    """With no `since`, from the first sample on."""
    named = [sample for sample in samples if sample.names.get(by)]
    since = since or min([until, *(sample.day for sample in named)])
    days = (until - since).days
    step: Step = "day" if days < 45 else "week" if days < 366 else "month"
    groups = []
    for name, own in _grouped(named, lambda sample: str(sample.names[by])).items():
        steps = _grouped(own, lambda sample: start_of(sample.day, step))
        series = [Point(start=day, **asdict(figures(steps[day]))) for day in sorted(steps)]
        groups.append(Group(name=name, series=series, **asdict(figures(own))))
    groups.sort(key=lambda group: (-group.count, group.name))
    return Stats(
        by=by,
        since=since,
        until=until,
        step=step,
        total=figures(named),
        groups=groups,
        left_out=left_out,
    )


def start_of(day: date, step: Step) -> date:
    if step == "month":
        return day.replace(day=1)
    return day - timedelta(days=day.weekday()) if step == "week" else day


def _grouped(samples: Iterable[Sample], key: Callable[[Sample], K]) -> dict[K, list[Sample]]:
    groups = defaultdict(list)
    for sample in samples:
        groups[key(sample)].append(sample)
    return groups
