"""Reading the index: the runs that have no ref, and the marks of those that are erased."""

import contextlib
import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from msgspec.structs import replace

from sfg.catalog.names import RUN_ID
from sfg.gitstore.codec import UnreadableRecordError, decode, read_record
from sfg.gitstore.index_records import GONE, Folded, IndexHeader, Mark
from sfg.gitstore.records import RunRecord
from sfg.gitstore.repository import Repository

HEADER = "index.json"
_SHARDS = 256


class Runs(NamedTuple):
    records: dict[str, RunRecord]
    unreadable: dict[str, str]
    """Why, by run id."""


class Index:
    def __init__(self, repo: Repository, prefix: str, at: str | None = None) -> None:
        """As its ref has it, or as the commit `at` does."""
        self._repo, self._objects, self.prefix, self._at = repo, repo.objects, prefix, at
        self.ref = f"{prefix}meta/index"
        self._settled_at = lru_cache(1)(self._read_settled)
        self._shard_at = lru_cache(2 * _SHARDS)(self._read_shard)

    @property
    def tip(self) -> str | None:
        return self._at or self._repo.ref(self.ref)

    def at(self, commit: str) -> "Index":
        return Index(self._repo, self.prefix, commit)

    def header(self) -> IndexHeader | None:
        tip = self.tip
        return read_record(self._objects, tip, HEADER, IndexHeader, self.ref) if tip else None

    @property
    def is_shared(self) -> bool:
        return (header := self.header()) is not None and header.shared

    @property
    def has_runs(self) -> bool:
        return (tip := self.tip) is not None and self._objects.entry(tip, "folded") is not None

    def archive_refs(self, month: str) -> tuple[str, str]:
        """That of the runs, and that of their logs."""
        return f"{self.prefix}archive/{month}", f"{self.prefix}archive/{month}.logs"

    def get(self, run_id: str) -> Folded | None:
        tip, path = self.tip, entry_path(run_id)
        if tip is None or self._objects.entry(tip, path) is None:
            return None
        entry = read_record(self._objects, tip, path, Folded, self.ref)
        return replace(entry, tip=None) if entry.tip == GONE else entry

    @property
    def marks_id(self) -> str | None:
        """It changes whenever a run loses content. None if none has."""
        found = self._objects.entry(tip, "erased") if (tip := self.tip) else None
        return found.id if found else None

    def mark_file(self, run_id: str) -> bytes | None:
        """A line of JSON, and then the seal if it has one."""
        return self._objects.file(tip, erased_path(run_id)) if (tip := self.tip) else None

    def mark(self, run_id: str) -> Mark | None:
        """A damaged one counts for nothing."""
        with contextlib.suppress(UnreadableRecordError):
            if content := self.mark_file(run_id):
                mark = decode(content.partition(b"\n")[0], Mark, self.ref)
                return mark if mark.run == run_id else None
        return None

    def marks(self) -> dict[str, Mark]:
        found = self._objects.walk(tip, "erased") if (tip := self.tip) else ()
        names = filter(RUN_ID.fullmatch, (path.rpartition("/")[2] for path, _ in found))
        return {mark.run: mark for mark in map(self.mark, names) if mark}

    def supersedes(self, other: "Index") -> bool:
        """Whether this is a rewrite that has all the other's runs, and so no state is lost."""
        with contextlib.suppress(UnreadableRecordError):
            new, old = self.header(), other.header()
            if new and old and new.shared and old.shared and new.rewrites > old.rewrites:
                return {*other.ids()} <= {*self.ids()} and {*other.marks()} <= {*self.marks()}
        return False

    def ids(self) -> Iterator[str]:
        found = self._objects.walk(tip, "folded") if (tip := self.tip) else ()
        return (path.rpartition("/")[2].removesuffix(".json") for path, _ in found)

    def records(self) -> list[Runs]:
        """Every folded run, shard by shard. A shard that has not changed is not read again."""
        found = self._objects.children(tip, "folded") if (tip := self.tip) else {}
        return [self._shard_at(shard.id) for shard in found.values()]

    def _read_shard(self, tree: str) -> Runs:
        runs = Runs({}, {})
        for name in self._objects.names(tree):
            run_id = name.removesuffix(".json")
            try:
                runs.records[run_id] = read_record(self._objects, tree, name, Folded, self.ref).run
            except UnreadableRecordError as error:
                runs.unreadable[run_id] = str(error)
        return runs

    def settled(self) -> frozenset[str]:
        """The keys of the files that the folded runs have used, which need no second reading."""
        return self._settled_at(tip) if (tip := self.tip) else frozenset()

    def _read_settled(self, tip: str) -> frozenset[str]:
        shards = self._objects.children(tip, "settled").values()
        return frozenset(name for shard in shards for name in self._objects.names(shard.id))


def request_key(name: str, blob: str | None) -> str:
    return f"{name}.{blob}"


def settled_keys(run: RunRecord) -> list[str]:
    """Of the files that it has used: its request, and its decisions, whose keys are their blobs."""
    has_file = run.origin.blob is not None and run.state != "rejected"
    request = request_key(run.id.partition(".")[0], run.origin.blob)
    return [*([request] if has_file else []), *run.decisions]


def entry_path(run_id: str) -> str:
    return f"folded/{_shard(run_id)}/{run_id}.json"


def erased_path(run_id: str) -> str:
    return f"erased/{_shard(run_id)}/{run_id}"


def settled_path(key: str) -> str:
    return f"settled/{_shard(key)}/{key}"


def _shard(name: str) -> str:
    return f"{zlib.crc32(name.encode()) % _SHARDS:02x}"
