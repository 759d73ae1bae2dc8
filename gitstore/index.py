"""Reading the index: the mark of a store, and all that is left of the runs that have no ref."""

import zlib
from collections.abc import Iterator
from functools import lru_cache
from typing import NamedTuple

from sfg.gitstore.codec import UnreadableRecordError, read_record
from sfg.gitstore.index_records import Folded, IndexHeader
from sfg.gitstore.records import RunRecord
from sfg.gitstore.repository import Repository

HEADER = "index.json"
_SHARDS = 256


class Runs(NamedTuple):
    records: dict[str, RunRecord]
    unreadable: dict[str, str]
    """Why, by run id."""


class Index:
    def __init__(self, repo: Repository, prefix: str) -> None:
        self._repo, self._objects, self.prefix = repo, repo.objects, prefix
        self.ref = f"{prefix}meta/index"
        self._settled_at = lru_cache(1)(self._read_settled)
        self._shard_at = lru_cache(2 * _SHARDS)(self._read_shard)

    @property
    def tip(self) -> str | None:
        return self._repo.ref(self.ref)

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
        return read_record(self._objects, tip, path, Folded, self.ref)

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
        """The marks of the files that the folded runs have used, which need no second reading."""
        return self._settled_at(tip) if (tip := self.tip) else frozenset()

    def _read_settled(self, tip: str) -> frozenset[str]:
        shards = self._objects.children(tip, "settled").values()
        return frozenset(name for shard in shards for name in self._objects.names(shard.id))


def request_mark(name: str, blob: str | None) -> str:
    return f"{name}.{blob}"


def marks_of(run: RunRecord) -> list[str]:
    """Its request and its decisions. A decision's mark is its blob."""
    has_file = run.origin.blob is not None and run.state != "rejected"
    request = request_mark(run.id.partition(".")[0], run.origin.blob)
    return [*([request] if has_file else []), *run.decisions]


def entry_path(run_id: str) -> str:
    return f"folded/{_shard(run_id)}/{run_id}.json"


def mark_path(mark: str) -> str:
    return f"settled/{_shard(mark)}/{mark}"


def _shard(name: str) -> str:
    return f"{zlib.crc32(name.encode()) % _SHARDS:02x}"
