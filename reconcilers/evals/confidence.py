"""How sure an eval's figures are. The case is the unit: its repeats are not independent."""

import math
from collections.abc import Mapping, Sequence
from statistics import fmean, stdev
from typing import Literal, NamedTuple

FEWEST_TO_COMPARE = 5
Verdict = Literal["improved", "regressed", "no_clear_difference", "insufficient_data"]


class Difference(NamedTuple):
    verdict: Verdict
    mean: float | None
    interval: tuple[float, float] | None
    by_case: dict[str, float]


def interval(values: Sequence[float], lowest: float = 0) -> tuple[float, float] | None:
    """Student's 95% interval of the mean, cut to what a rate can be. None for under two values."""
    if len(values) < 2:
        return None
    mean = fmean(values)
    margin = critical_t(len(values) - 1) * stdev(values) / math.sqrt(len(values))
    return round(max(mean - margin, lowest), 9), round(min(mean + margin, 1), 9)


def difference(before: Mapping[str, float], after: Mapping[str, float]) -> Difference:
    """Between two runs' pass rates, paired by case."""
    by_case = {case: after[case] - rate for case, rate in before.items() if case in after}
    values = list(by_case.values())
    bounds = interval(values, -1)
    verdict: Verdict = "insufficient_data"
    if bounds is not None and len(values) >= FEWEST_TO_COMPARE:
        low, high = bounds
        verdict = "improved" if low > 0 else "regressed" if high < 0 else "no_clear_difference"
    return Difference(verdict, round(fmean(values), 9) if values else None, bounds, by_case)


def critical_t(freedom: int) -> float:
    """The t that 95% of Student's distribution lies within, found by halving its angle."""
    low, high = 0.0, math.pi / 2
    for _ in range(50):
        middle = (low + high) / 2
        low, high = (middle, high) if _within(middle, freedom) < 0.95 else (low, middle)
    return math.sqrt(freedom) * math.tan(low)


def _within(angle: float, freedom: int) -> float:
    """P(|T| < t) for whole degrees of freedom is a finite series in atan(t / sqrt(freedom))."""
    is_odd, cosine = freedom % 2, math.cos(angle)
    total, term = 0.0, cosine if is_odd else 1.0
    for power in range(is_odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    series = math.sin(angle) * total
    return (angle + series) * 2 / math.pi if is_odd else series
