"""A run's attempts and waits on one axis, in percent of its length."""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Sequence
from datetime import datetime
from itertools import pairwise
from typing import NamedTuple

from sfg.catalog.text import span
from sfg.gitstore.records import RunState

_MOST_IDLE = 0.25
"""A night's wait for a person would squeeze the work into a line. This is its share at most."""
THINNEST = 0.8


class Bar(NamedTuple):
    start: float
    width: float
    state: str
    title: str
    attempt: int | None
    """None for a gate."""


class Timeline(NamedTuple):
    bars: dict[str | None, list[Bar]]
    """By stage."""
    is_shortened: bool


class _Period(NamedTuple):
    start: float
    end: float
    stage: str | None
    state: str
    name: str
    attempt: int | None = None


def draw(state: RunState, now: datetime, *, interrupted: bool) -> Timeline:
    def seconds(start: datetime, end: datetime | None) -> tuple[float, float]:
        return start.timestamp(), max(start.timestamp(), (end or last).timestamp())

    last = state.run.ended_at or now
    if interrupted:
        last = state.run.totals.counted_to or now
    work = [
        _Period(*seconds(a.started_at, a.ended_at), s.id, a.state, f"Attempt {a.number}", a.number)
        for s in state.stages.values()
        for a in s.attempts
    ]
    waits = [
        _Period(*seconds(gate.opened_at, gate.decided_at), gate.stage, "gate", f"Wait at {gate.id}")
        for gate in state.gates.values()
        if gate.state != "expired"
    ]
    moments, places, is_shortened = _scale(work, waits)

    def percent(moment: float) -> float:
        return (100 - THINNEST) * places[bisect_right(moments, moment) - 1] / (places[-1] or 1)

    bars = defaultdict(list)
    for period in (*work, *waits):
        start, width = percent(period.start), percent(period.end) - percent(period.start)
        outcome = f", {period.state}" if period.attempt else ""
        title = f"{period.name}{outcome}: {span(period.end - period.start)}"
        bar = Bar(
            round(start, 2), round(max(width, THINNEST), 2), period.state, title, period.attempt
        )
        bars[period.stage].append(bar)
    return Timeline(bars, is_shortened)


def _scale(
    work: Sequence[_Period], waits: Sequence[_Period]
) -> tuple[list[float], list[float], bool]:
    """Each moment at which something began or ended, and its place on the axis."""
    steps: dict[float, int] = defaultdict(int)
    parked = (
        w for w in waits if any(s.stage == w.stage and s.start <= w.start < s.end for s in work)
    )
    for periods, weight in ((work, 1), (parked, -1), (waits, 0)):
        for period in periods:
            steps[period.start] += weight
            steps[period.end] -= weight
    moments, stretches, working = sorted(steps), [], 0
    for moment, following in pairwise(moments):
        working += steps[moment]
        stretches.append((following - moment, working > 0))
    longest_idle = max(_MOST_IDLE * sum(length for length, busy in stretches if busy), 0.001)
    places = [0.0]
    for length, busy in stretches:
        places.append(places[-1] + (length if busy else min(length, longest_idle)))
    return moments, places, any(not busy and length > longest_idle for length, busy in stretches)
