"""Which runs give up their refs or their content, and what stands in the index for local ones."""

from collections.abc import Iterable
from datetime import datetime
from typing import Literal

from sfg.catalog.manifest import Retention
from sfg.catalog.reasons import Reason
from sfg.gitstore.records import Origin, RunRecord
from sfg.gitstore.views import day_of

_DAY_SECONDS = 86_400


def to_fold(runs: Iterable[RunRecord], keep: int, now: datetime) -> list[RunRecord]:
    """The finished runs beyond the newest, but for those that today's budget or GitHub needs."""
    ended = sorted(
        (run for run in runs if run.ended),
        key=lambda run: ((run.ended_at or run.created_at).timestamp(), run.id),
    )
    return [run for run in ended[:-keep] if _is_done_with(run, now)]


def _is_done_with(run: RunRecord, now: datetime) -> bool:
    return run.ended and not run.awaits_delivery and str(day_of(now)) not in run.totals.by_day


def is_older(moment: datetime, days: int | None, now: datetime) -> bool:
    return days is not None and now.timestamp() - moment.timestamp() >= days * _DAY_SECONDS


def to_expire(
    run: RunRecord, policy: Retention, now: datetime
) -> Literal["logs", "expired"] | None:
    """A committed request that was rejected never expires, since a fix may still start it."""
    if not _is_done_with(run, now) or (run.state, run.origin.route) == ("rejected", "file"):
        return None
    ended = run.ended_at or run.created_at
    if is_older(ended, policy.runs_days, now):
        return "expired"
    return "logs" if run.totals.attempts and is_older(ended, policy.logs_days, now) else None


def is_spared(run: RunRecord, policy: Retention, now: datetime) -> bool:
    """It is old enough to lose something, and today's budget or GitHub still needs it."""
    ended = run.ended_at or run.created_at
    is_old = any(is_older(ended, days, now) for days in (policy.logs_days, policy.runs_days))
    return run.ended and is_old and not _is_done_with(run, now)


def tombstone(run: RunRecord) -> RunRecord | None:
    """Enough of a local run to keep other clones from starting its request again."""
    if run.origin.route != "file" or run.state == "rejected" or run.home != "local":
        return None
    return RunRecord(
        id=run.id,
        state="skipped",
        reason=Reason.RAN_ELSEWHERE,
        message="It ran in another clone, before `remote` was set.",
        request_digest=run.request_digest,
        origin=Origin(route="file", blob=run.origin.blob),
        catalog_commit=run.catalog_commit,
        created_at=run.created_at,
        ended_at=run.created_at,
    )
