"""What the figures count."""

from datetime import date

import pytest

from sfg.gitstore.records import Usage
from sfg.gitstore.stats import Sample, figures, samples_of, summarize
from support.bench import Bench
from support.project import chain

DAY = date(2026, 3, 4)


def sample(state="succeeded", attempts=1, seconds=1, day=DAY, name="p", **usage):
    return Sample({"pipeline": name}, day, state, attempts, seconds, Usage(**usage))


def test_a_cancelled_run_costs_money_and_counts_towards_no_rate():
    found = figures(
        [
            sample(seconds=1),
            sample(attempts=2, seconds=2, priced_usd=0.25),
            sample("failed", seconds=4),
            sample("failed", seconds=90),
            sample("cancelled", seconds=999, priced_usd=1),
        ]
    )
    assert (found.count, found.pass_rate, found.first_try_rate) == (5, 0.5, 0.25)
    assert (found.median_seconds, found.cost_usd) == (3, 1.25)
    assert figures([sample("cancelled")]).pass_rate is None


def test_an_unknown_price_is_not_zero():
    unpriced = sample(unpriced_calls=1)
    assert figures([unpriced]).spelled()[4] == "unknown"
    partly = figures([unpriced, sample(priced_usd=2)])
    assert (partly.cost_usd, partly.spelled()[4]) == (None, "over $2.00")


@pytest.mark.parametrize(
    ("since", "step", "start"),
    [
        (None, "day", DAY),
        (date(2026, 1, 1), "week", date(2026, 3, 2)),
        (date(2025, 1, 1), "month", date(2026, 3, 1)),
    ],
)
def test_a_longer_span_has_longer_steps(since, step, start):
    stats = summarize(
        [sample(name="a"), sample(name="b"), sample(name="b")], "pipeline", since, DAY
    )
    assert stats.step == step
    assert [(g.name, g.series[0].start) for g in stats.groups] == [("b", start), ("a", start)]


def test_a_retry_is_no_first_try_and_a_wait_is_no_work():
    bench = Bench(chain("true", {"ask": "Go?"}))
    bench.wait(seconds=10)
    bench.fail("s1")
    bench.order("retry")
    bench.wait(seconds=5)
    bench.succeed("s1")
    bench.wait(hours=2)
    bench.answer("s2-1", "approve")
    run, first, gate = samples_of(bench.state, {"s1": "builder"})
    assert (run.state, run.attempts, run.seconds) == ("succeeded", 2, 15)
    assert (first.names["role"], first.attempts, first.seconds) == ("builder", 2, 15)
    assert (gate.attempts, gate.seconds) == (1, 0)
