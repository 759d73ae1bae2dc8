"""Leases, what must reach the remote first, and which runs fold."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from sfg.gitstore.records import Totals, Usage
from sfg.reconcilers import archive, sharing
from support.bench import Bench
from support.project import chain


def test_a_holder_renews_in_time_and_stops_before_a_clock_a_minute_ahead_takes_over():
    bench = Bench(chain("true"), home="remote")
    claimed = bench.run
    assert claimed.lease_until == bench.now + timedelta(seconds=300)
    assert bench.wait(seconds=99).state.run is claimed
    assert bench.wait(seconds=2).notes == ["lease renewed"]

    stop_at = sharing.must_stop_at(claimed, bench.lease, bench.manifest.sync)
    assert bench.now < stop_at < claimed.lease_until - timedelta(seconds=60)
    bench.crash()
    assert sharing.must_stop_at(bench.run, claimed.lease, bench.manifest.sync) is None
    bench.finish()
    assert (bench.run.lease, bench.run.lease_until) == (None, None)


def test_only_progress_can_wait_for_a_later_push():
    stages = chain("a", "b", {"run": "c", "consequential": True}, "d", "e")
    bench, urgent = Bench(stages, {"allow_stages": ["s3"]}, home="remote"), []
    while bench.running:
        before = bench.state
        bench.succeed(*bench.running)
        urgent.append(sharing.is_urgent(bench.plan, before, bench.state))
    assert urgent == [False, True, True, False, True]


@pytest.mark.parametrize("spend", [{"priced_usd": 0.4}, {"unpriced_tokens": 200_000}])
def test_the_remote_may_lack_a_tenth_of_a_limit_and_no_more(spend):
    bench, owed = Bench(chain({"system_prompt": "Go."}), home="remote"), []
    on_remote = bench.run
    for _ in range(3):
        bench.spend("s1", **spend)
        owed.append(sharing.owes_spend(bench.run, on_remote, bench.manifest.budget))
    assert owed == [False, False, True]
    assert not sharing.owes_spend(bench.run, bench.run, bench.manifest.budget)


def test_offline_a_run_goes_no_further_than_a_consequential_stage_or_its_result():
    stages = chain("a", {"run": "b", "consequential": True})
    bench = Bench(stages, {"allow_stages": ["s2"]}, home="remote")
    for stage, then in (("s1", "running"), ("s2", "succeeded")):
        bench.offline = True
        bench.succeed(stage)
        assert (bench.running, bench.run.state, bench.run.lease) == ({}, "running", None)
        bench.offline = False
        assert bench.tell().state.run.state == then


def test_the_oldest_finished_runs_fold_unless_they_count_towards_todays_budget():
    bench = Bench(chain("true"))
    unfinished = bench.run
    bench.finish()
    runs = [
        replace(bench.run, id=f"r{age}", ended_at=bench.now - timedelta(minutes=age))
        for age in range(4)
    ]
    runs[2] = replace(runs[2], totals=Totals(by_day={"2026-03-01": Usage(calls=1)}))
    for days, folded in ((0, ["r3", "r1"]), (1, ["r3", "r2", "r1"])):
        old = archive.to_fold([unfinished, *runs], 1, bench.now + timedelta(days=days))
        assert [run.id for run in old] == folded
