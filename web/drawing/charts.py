"""Figures over time as lines, in percent of a chart's width and height."""

import math
from collections.abc import Callable
from datetime import date
from typing import NamedTuple

from sfg.catalog.text import dollars, span
from sfg.gitstore.stats import Point, Stats, start_of

MOST_LINES = 6
_ROUND_SECONDS = (1, 2, 4, 10, 20, 40, 60, 120, 240, 600, 1200, 2400, 3600, 7200, 14400, 43200)


class Dot(NamedTuple):
    x: float
    y: float
    title: str


class Chart(NamedTuple):
    title: str
    lines: list[list[Dot]]
    """In the order of the groups."""
    values: list[tuple[float, str]]
    dates: list[tuple[float, str]]


def charts(stats: Stats) -> list[Chart]:
    return [
        _chart(stats, "Pass rate", lambda p: p.pass_rate, "{:.0%}".format, lambda _: 1),
        _chart(
            stats, "First-try pass rate", lambda p: p.first_try_rate, "{:.0%}".format, lambda _: 1
        ),
        _chart(stats, "Median working time", lambda p: p.median_seconds, span, _round_time),
        _chart(stats, f"Cost each {stats.step}", lambda p: p.priced_usd, dollars, _round_cost),
    ]


def _round_time(seconds: float) -> float:
    return next((s for s in _ROUND_SECONDS if s >= seconds), math.ceil(seconds / 86400) * 86400)


def _round_cost(usd: float) -> float:
    unit = 10.0 ** math.floor(math.log10(usd)) if usd else 1
    return next(unit * times for times in (1, 2, 5, 10, 20) if unit * times >= usd)


def _chart(
    stats: Stats,
    title: str,
    value: Callable[[Point], float | None],
    spell: Callable[[float], str],
    round_up: Callable[[float], float],
) -> Chart:
    first, last = start_of(stats.since, stats.step), start_of(stats.until, stats.step)
    series = [
        (group.name, [(p.start, v) for p in group.series if (v := value(p)) is not None])
        for group in stats.groups[:MOST_LINES]
    ]
    top = round_up(max([0.0, *(v for _, points in series for _, v in points)]))

    def x(day: date) -> float:
        return round(100 * min((day - first) / (last - first), 1), 2) if last > first else 50

    lines = [
        [Dot(x(d), round(100 - 100 * v / top, 2), f"{name}, {d}: {spell(v)}") for d, v in points]
        for name, points in series
    ]
    days = dict.fromkeys(start_of(first + (last - first) * n / 2, stats.step) for n in range(3))
    label = "{0:%b %Y}" if stats.step == "month" else "{0:%b} {0.day}"
    values = [(0, spell(top)), (50, spell(top / 2)), (100.0, "0")]
    return Chart(title, lines, values, [(x(day), label.format(day)) for day in days])
