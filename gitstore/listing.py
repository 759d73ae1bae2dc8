"""The runs as a list to filter and page through. The archive is read only once it is reached."""

from collections.abc import Iterator
from datetime import date
from itertools import chain, islice
from typing import NamedTuple

from sfg.catalog.errors import SfgError
from sfg.gitstore import queries, views
from sfg.gitstore.records import Gate, RunRecord
from sfg.gitstore.store import Store

STATES = (
    *("waiting", "interrupted", "running", "queued"),
    *("succeeded", "failed", "cancelled", "rejected", "skipped", "unreadable"),
)


class Row(NamedTuple):
    id: str
    state: str
    """As `status` shows it, or `unreadable`."""
    record: RunRecord | None = None
    gates: tuple[Gate, ...] = ()
    """Those that are open. A run may have one and still be running."""
    problem: str | None = None

    @property
    def needs_a_person(self) -> bool:
        return bool(self.gates) or self.state in ("waiting", "interrupted", "unreadable")

    @property
    def is_over(self) -> bool:
        return self.record is not None and self.record.ended

    @property
    def message(self) -> str | None:
        return views.summarize(self.record, holder_alive=True).message if self.record else None

    def is_in(self, state: str) -> bool:
        return self.state == state or (state == "waiting" and bool(self.gates))


class Filter(NamedTuple):
    state: str | None = None
    pipeline: str | None = None
    text: str | None = None
    """Words that must all be in the id, pipeline, goal, message, branch or author."""
    since: date | None = None
    until: date | None = None
    """Both are UTC dates of the request, and are included."""

    def takes(self, row: Row) -> bool:
        if self.state and not row.is_in(self.state):
            return False
        run = row.record
        if self.pipeline and not (run and run.pipeline == self.pipeline):
            return False
        if self.since or self.until:
            day = run and views.day_of(run.created_at)
            if not (day and (self.since or day) <= day <= (self.until or day)):
                return False
        if not self.text:
            return True
        about = (
            (run.pipeline, goal_of(run), run.message, run.branch, run.origin.author) if run else ()
        )
        known = " ".join(filter(None, (row.id, *about))).casefold()
        return all(word in known for word in self.text.casefold().split())


def goal_of(run: RunRecord) -> str | None:
    """As far as the request tells: it may only name its task."""
    task = (run.request or {}).get("task")
    goal = task.get("goal") if isinstance(task, dict) else task
    return goal if isinstance(goal, str) else None


class Listing:
    def __init__(self, store: Store) -> None:
        self._store, self._runs = store, store.runs()
        self.live = [
            *_unreadable(self._runs.unreadable),
            *map(self._row, reversed(self._runs.records.values())),
        ]
        """The runs that have a ref, newest first."""

    def _row(self, run: RunRecord) -> Row:
        if run.ended:
            return Row(run.id, run.state, run)
        try:
            gates = self._store.gates(run.id, str(self._store.live_tip(run.id))).values()
        except SfgError as error:
            return Row(run.id, "unreadable", problem=str(error))
        state = "interrupted" if views.is_interrupted(run, self._store.is_held(run)) else run.state
        return Row(run.id, state, run, tuple(gate for gate in gates if gate.state == "open"))

    def archived(self) -> Iterator[Row]:
        records, unreadable = self._store.archived()
        live = {row.id for row in self.live}
        rows = (Row(run.id, run.state, run) for run in reversed(records.values()))
        yield from (row for row in chain(rows, _unreadable(unreadable)) if row.id not in live)

    def page(
        self, wanted: Filter, number: int, size: int, *, urgent_first: bool = False
    ) -> tuple[list[Row], bool]:
        """The rows, and whether more follow."""
        live = self.live
        if urgent_first:
            live = sorted(
                live, key=lambda row: (not row.needs_a_person, row.is_over, not row.gates)
            )
        is_never_folded = wanted.state in STATES[:4]
        found = filter(wanted.takes, chain(live, () if is_never_folded else self.archived()))
        rows = list(islice(found, (number - 1) * size, number * size + 1))
        return rows[:size], len(rows) > size

    def remarks(self) -> queries.Remarks:
        try:
            return queries.remarks(self._store, self._runs)
        except SfgError as error:  # A damaged index must not hide the runs that have a ref.
            return queries.Remarks({}, [str(error)])


def _unreadable(problems: dict[str, str]) -> Iterator[Row]:
    return (Row(name, "unreadable", problem=why) for name, why in problems.items())
