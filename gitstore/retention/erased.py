"""Which runs have been purged or have expired, by the marks in the indexes. Nothing here writes."""

from collections.abc import Iterable
from datetime import datetime
from typing import get_args

from sfg.catalog.errors import NotFoundError
from sfg.catalog.reasons import Reason
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.commits import oldest_commit
from sfg.gitstore.index import Index
from sfg.gitstore.index_records import Loss, Mark
from sfg.gitstore.records import Attempt, Home, RunRecord, Usage
from sfg.gitstore.store import Store
from sfg.gitstore.views import day_of


def is_summary(run: RunRecord) -> bool:
    return run.reason in (Reason.EXPIRED, Reason.PURGED)


def summary(store: Store, run_id: str) -> RunRecord | None:
    """What is left of the run, if it has been purged or has expired."""
    return run if (run := store.record(run_id)) and is_summary(run) else None


def check_logs(store: Store, run_id: str, attempt: Attempt) -> None:
    """Git may have them until it prunes, but they must not seem to be kept."""
    mark = mark_of(store, run_id)
    if mark and mark.covers(attempt.started_at):
        raise NotFoundError(
            f"The logs of {run_id} expired on {day_of(mark.at)}. `sfg show {run_id}` still has "
            "what its stages handed on."
        )


def spent_today(store: Store, now: datetime) -> Usage:
    """By runs that have been purged."""
    headers = filter(None, (store.index.header(), store.own_index.header()))
    return sum((h.purged_spending.get(str(day_of(now)), Usage()) for h in headers), Usage())


def indexes(store: Store, home: Home) -> list[Index]:
    """Those with the marks of local runs, or of the runs that have been on the remote."""
    is_shared = store.index.is_shared
    if home == "local":
        return [store.own_index, *[store.index] * (not is_shared)]
    # The two differ until this clone has followed, and while the remote has lost state.
    return [*[store.index] * is_shared, *[remote_index(store)] * bool(store.remote)]


def remote_index(store: Store) -> Index:
    return Index(store.repo, store.mirror)


def gravest(marks: Iterable[Mark | None]) -> Mark | None:
    ranked = get_args(Loss).index
    return max(filter(None, marks), key=lambda m: (ranked(m.loss), m.at.timestamp()), default=None)


def marks_in(found: Iterable[Index]) -> dict[str, Mark]:
    each = [index.marks() for index in found]
    named = {run_id for marks in each for run_id in marks}
    return {m.run: m for name in named if (m := gravest(marks.get(name) for marks in each))}


def shared_mark(store: Store, run_id: str) -> Mark | None:
    return gravest(index.mark(run_id) for index in indexes(store, "remote"))


def mark_of(store: Store, run_id: str) -> Mark | None:
    """That of the run which this clone has under the id. A local and a remote run may share one."""
    homes: tuple[Home, ...] = ("local", "remote")
    marks = ((index.mark(run_id), home) for home in homes for index in indexes(store, home))
    return gravest(mark for mark, home in marks if mark and _is_about(store, mark, home))


def _is_about(store: Store, mark: Mark, home: Home) -> bool:
    """Whether it means this clone's run. Whoever can push must not erase one that never left."""
    try:
        run, tip = store.record(mark.run), store.tip(mark.run)
    except UnreadableRecordError:
        return False
    if run is None or run.home == home:
        return True
    if tip is None or tip not in store.objects:
        return home == "remote" and store.own_index.get(mark.run) is None
    return oldest_commit(store.objects, tip) == mark.first
