"""Which runs give up their refs, and what stands in the index for those that nobody else has."""

from collections.abc import Iterable
from datetime import datetime

from sfg.catalog.reasons import Reason
from sfg.gitstore.records import Origin, RunRecord
from sfg.gitstore.views import day_of


def to_fold(runs: Iterable[RunRecord], keep: int, now: datetime) -> list[RunRecord]:
    """The finished runs beyond the newest, but for those that today's budget or GitHub needs."""
    ended = sorted(
        (run for run in runs if run.ended),
        key=lambda run: ((run.ended_at or run.created_at).timestamp(), run.id),
    )
    old = (run for run in ended[:-keep] if not run.awaits_delivery)
    return [run for run in old if str(day_of(now)) not in run.totals.by_day]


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
