"""Where sfg's refs must move to put erased runs out of reach. `sweeping` moves them."""

import contextlib
from collections.abc import Iterator, Mapping
from datetime import UTC, datetime
from functools import cached_property
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from sfg.catalog.reasons import Reason
from sfg.gitstore.codec import UnreadableRecordError, decode, encode
from sfg.gitstore.commits import commit_at, oldest_commit
from sfg.gitstore.index import HEADER, Index, entry_path
from sfg.gitstore.index_records import GONE, Folded, Mark
from sfg.gitstore.objects import Entry, ObjectError
from sfg.gitstore.records import RunRecord
from sfg.gitstore.retention import archive
from sfg.gitstore.retention.erased import is_summary
from sfg.gitstore.store import Store
from sfg.gitstore.views import day_of


class Dropped(NamedTuple):
    mark: Mark
    folder: str
    """`runs` or `logs`."""
    commit: str


class _Named(msgspec.Struct):
    id: str = ""
    run: str = ""


def summary_of(run: RunRecord, mark: Mark) -> RunRecord:
    """Field by field, so that none with a person's or a model's words is kept by oversight."""
    if is_summary(run) and run.reason in (mark.loss, Reason.PURGED):
        return run
    state = "skipped" if run.state == "rejected" else run.state  # Or it could still start.
    verb = "was purged" if mark.loss == "purged" else "expired"
    return RunRecord(
        id=run.id,
        pipeline=run.pipeline if run.base or is_summary(run) else None,
        state=state if run.ended else "cancelled",
        reason=mark.loss,
        message=f"It {verb} on {day_of(mark.at)}.",
        request_digest=run.request_digest,
        origin=run.origin,
        home=run.home,
        catalog_commit=run.catalog_commit,
        branch=run.branch,
        result=run.result,
        published=run.published,
        decisions=run.decisions,
        totals=run.totals,
        created_at=run.created_at,
        started_at=run.started_at,
        ended_at=run.ended_at or mark.at,
    )


def erased_entry(run: RunRecord, mark: Mark) -> Folded:
    return Folded(run=summary_of(run, mark), tip=GONE, month=f"{mark.at:%Y-%m}")


class Eraser:
    def __init__(self, store: Store, marks: Mapping[str, Mark]) -> None:
        self._store, self._objects, self._marks = store, store.objects, marks
        self.dropped: list[Dropped] = []

    def moves(self, prefix: str, refs: Mapping[str, str]) -> dict[str, str | None]:
        """The new tips, by full name. `refs` has names such as `runs/<id>`, below `prefix`."""
        found = ((name, tip, self.target(name, tip)) for name, tip in refs.items())
        return {prefix + name: new for name, tip, new in found if new != tip}

    def target(self, name: str, tip: str) -> str | None:
        """Where that ref must point. None if it must go."""
        if not self._marks:
            return tip
        folder, _, rest = name.removeprefix("local/").partition("/")
        # What is damaged is left alone, as it is everywhere.
        with contextlib.suppress(ObjectError, UnreadableRecordError):
            if folder in ("runs", "logs"):
                return None if self._drops(folder, self._marks.get(rest), tip) else tip
            if folder in ("inbox", "outbox"):
                mark = self._marks.get(self._named(tip, "entry.json").run)
                return None if mark and mark.is_whole else tip
            if folder == "archive":
                return self._archive(tip, "logs" if rest.endswith(".logs") else "runs")
            if (folder, rest) == ("meta", "index"):
                return self._index(self._store.index.at(tip), tip)
        return tip

    def _named(self, commit: str, path: str) -> _Named:
        with contextlib.suppress(UnreadableRecordError):
            return decode(self._objects.file(commit, path) or b"", _Named, path)
        return _Named()

    def _drops(self, folder: str, mark: Mark | None, tip: str) -> bool:
        if mark is None or not (mark.is_whole or (folder == "logs" and self._predates(tip, mark))):
            return False
        self.dropped.append(Dropped(mark, folder, tip))
        return True

    def _predates(self, logs: str, mark: Mark) -> bool:
        """By their time too, since only the clone that made them may know of these logs."""
        root = oldest_commit(self._objects, logs)
        began = datetime.fromtimestamp(self._objects.commit(root).commit_time, UTC)
        return root in mark.logs or mark.covers(began)

    def _archive(self, tip: str, folder: str) -> str | None:
        """Commit for commit, so that every clone comes to the same history."""
        made: dict[str, str | None] = {}
        for commit, earlier, pins in archive.chain(self._objects, tip):
            old, message = self._objects.commit(commit), commit_at(self._objects, commit).message
            subject, named = message.removesuffix("\n"), archive.owner_in(message)
            kept = [p for p in pins if not self._drops(folder, self._mark_on(p, folder, named), p)]
            parents = [*dict.fromkeys(filter(None, map(made.get, earlier))), *kept]
            if parents == [*earlier, *pins]:
                made[commit] = commit
            elif not kept and len(parents) < 2:
                made[commit] = parents[0] if parents else None
            else:
                when = datetime.fromtimestamp(old.commit_time, UTC)
                made[commit] = self._objects.write_commit(str(old.tree_id), parents, subject, when)
        return made[tip]

    def _mark_on(self, pin: str, folder: str, named: str | None) -> Mark | None:
        if named or folder == "runs":
            return self._marks.get(named or self._named(pin, "run.json").id)
        mark = self._by_logs.get(oldest_commit(self._objects, pin))
        return mark if mark and pin not in self._logs_of_others else None

    @cached_property
    def _by_logs(self) -> dict[str, Mark]:
        """By first commit. Of a published run, only its own clone may know the logs."""
        found = {root: mark for mark in self._marks.values() for root in mark.logs}
        for mark in self._marks.values():
            entry = self._store.own_index.get(mark.run)
            if entry and entry.logs and (mark.is_whole or self._predates(entry.logs, mark)):
                found[oldest_commit(self._objects, entry.logs)] = mark
        return found

    @cached_property
    def _logs_of_others(self) -> set[str | None]:
        """Two runs that printed the same in the same second have one commit for it."""
        found = set()
        for index in (self._store.index, self._store.own_index):
            for run_id in {*index.ids()} - self._marks.keys():
                with contextlib.suppress(UnreadableRecordError):
                    found.add(entry.logs if (entry := index.get(run_id)) else None)
        return found

    def _index(self, index: Index, tip: str) -> str:
        """Its history is cut off only if it has to be: older releases cannot follow that."""
        files: dict[str, Entry | bytes] = dict(self._entries(index))
        objects, now = self._objects, datetime.now(UTC)
        if files:
            tip = objects.write_commit(objects.write_tree(files, tip), [tip], "Erase", now)
        if not self._remembers(tip):
            return tip
        rewrites = (header.rewrites if (header := index.header()) else 0) + 1
        tree = objects.write_tree({HEADER: archive.header(objects, tip, rewrites=rewrites)}, tip)
        return objects.write_commit(tree, [], "Start anew, without the erased runs", now)

    def _entries(self, index: Index) -> Iterator[tuple[str, bytes]]:
        for run_id, mark in self._marks.items():
            if (entry := index.get(run_id)) is None:
                continue
            if mark.is_whole and summary_of(entry.run, mark) is not entry.run:
                yield entry_path(run_id), encode(erased_entry(entry.run, mark))
            elif entry.logs and mark.covers(entry.run.ended_at or entry.run.created_at):
                yield entry_path(run_id), encode(replace(entry, logs=None))

    def _remembers(self, tip: str) -> bool:
        """Whether any commit of the index has an erased run's request or message."""
        paths = {entry_path(mark.run) for mark in self._marks.values() if mark.is_whole}
        listed = self._store.repo.git.text("rev-list", "--objects", tip) if paths else ""
        found = (line.partition(" ") for line in listed.splitlines())
        entries = (decode(self._objects.read(b), Folded, p) for b, _, p in found if p in paths)
        return any(entry.tip not in (None, GONE) for entry in entries)
