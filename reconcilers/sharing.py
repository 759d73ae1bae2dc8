"""Several controllers, one run: who may take it, for how long, and what the others must see."""

from collections.abc import Collection
from datetime import datetime, timedelta

from sfg.catalog.manifest import Budget, Sync
from sfg.catalog.plan import Plan
from sfg.gitstore.records import Lease, RunRecord, RunState, StageRecord
from sfg.gitstore.views import limits_of

RENEWED = "lease renewed"
# Shares of a lease that are still left. A holder stops with a quarter left, so a clock that is a
# fifth ahead of its own still finds the attempts ended.
_LEFT_AT_RENEWAL = 2 / 3
_LEFT_AT_STOP = 1 / 4
# The share of a limit that a takeover may lose. It also bounds the pushes that spending costs.
_UNPUSHED_SPEND = 1 / 10


def lacking_labels(run: RunRecord, labels: Collection[str]) -> list[str]:
    return [label for label in run.runs_on if label not in labels]


def lease_end(run: RunRecord, lease: Lease, now: datetime, sync: Sync) -> datetime | None:
    """What `lease_until` is to be, for a controller that takes the run or goes on with it."""
    if run.home == "local":
        return None
    length = timedelta(seconds=sync.lease_seconds)
    if run.lease == lease and run.lease_until and run.lease_until - now > length * _LEFT_AT_RENEWAL:
        return run.lease_until
    return now + length


def must_stop_at(on_remote: RunRecord | None, lease: Lease, sync: Sync) -> datetime | None:
    """Only a renewal that the remote has counts. None if the run is no longer this holder's."""
    if on_remote is None or on_remote.lease != lease or on_remote.lease_until is None:
        return None
    return on_remote.lease_until - timedelta(seconds=sync.lease_seconds) * _LEFT_AT_STOP


def is_urgent(plan: Plan, before: RunState, after: RunState) -> bool:
    """Whether the remote must have this before anything follows from it. The rest is progress."""
    if before.run.lease is None or before.run.lease != after.run.lease:
        return True
    return before.gates != after.gates or any(
        plan.definition(name).consequential and _step(stage) != _step(before.stage(name))
        for name, stage in after.stages.items()
    )


def owes_spend(run: RunRecord, on_remote: RunRecord, budget: Budget) -> bool:
    """Whether the remote lacks so much of the run's spend that no model may be called."""
    pushed = {limit.limit: limit.spent for limit in limits_of(on_remote, budget, 0)}
    return any(
        limit.spent - pushed.get(limit.limit, 0) > limit.allowed * _UNPUSHED_SPEND
        for limit in limits_of(run, budget, 0)
    )


def _step(stage: StageRecord) -> tuple[str, int]:
    return stage.state, len(stage.attempts)
