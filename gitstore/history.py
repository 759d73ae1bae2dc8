"""Reading the runs that have ended, as samples for `stats`."""

from datetime import date, timedelta

from msgspec import Struct

from sfg.catalog.errors import SfgError
from sfg.gitstore.codec import read_record
from sfg.gitstore.records import RunRecord, RunState
from sfg.gitstore.retention.erased import is_summary
from sfg.gitstore.stats import By, Sample, Stats, samples_of, summarize
from sfg.gitstore.store import Store
from sfg.gitstore.views import day_of

DAYS, MOST_DAYS = 30, 36_500


class _Stream(Struct):
    role: str | None = None


class _Stage(Struct):
    id: str
    role: str | None = None
    streams: dict[str, _Stream] = {}


class _Roles(Struct):
    """As much of `pipeline.json` as the figures need."""

    stages: list[_Stage]


class History:
    """It remembers what it has read, since an ended run seldom changes."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._known: dict[str, tuple[RunRecord, list[Sample]]] = {}

    def stats(self, by: By, days: int, today: date, pipeline: str | None) -> Stats:
        """Of the runs that ended in the last `days`, today included. 0 means all."""
        since = today - timedelta(days=days - 1) if days else None
        live, archived = self._store.runs(), self._store.archived()
        samples, left_out = [], len(live.unreadable | archived.unreadable)
        for run in (archived.records | live.records).values():
            if not (run.ended and run.started_at and pipeline in (None, run.pipeline)):
                continue
            if since is None or since <= day_of(run.ended_at or run.created_at):
                try:
                    samples += self._samples(run)
                except SfgError:
                    left_out += 1
        return summarize(samples, by, since, today, left_out)

    def _samples(self, run: RunRecord) -> list[Sample]:
        if is_summary(run):
            # Its stages are gone. More attempts than stages means that one was not a first try.
            tries = 1 + (run.totals.attempts > run.totals.stages_ended)
            return [sample._replace(attempts=tries) for sample in samples_of(RunState(run), {})]
        if (known := self._known.get(run.id)) is None or known[0] != run:
            tip, state = self._store.load(run.id)
            plan = read_record(self._store.objects, tip, "pipeline.json", _Roles, run.id)
            roles = {stage.id: stage.role for stage in plan.stages}
            for stage in plan.stages:
                roles |= {f"{stage.id}~{name}": own.role for name, own in stage.streams.items()}
            known = self._known[run.id] = run, list(samples_of(state, roles))
        return known[1]
