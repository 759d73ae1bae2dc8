"""The stage cache's entries. They are the attempts of the runs that have a ref, and no more."""

import contextlib
from functools import lru_cache
from typing import NamedTuple

from sfg.catalog.errors import SfgError
from sfg.catalog.names import RUN_ID
from sfg.gitstore.codec import read_record
from sfg.gitstore.records import Attempt, RunRecord, StageRecord
from sfg.gitstore.store import Store


class Entry(NamedTuple):
    run: RunRecord
    tip: str
    attempt: Attempt
    """Without its envelope and its checks."""


class Entries:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._keyed_in = lru_cache(4096)(self._read)

    def of(self, stage: str) -> list[Entry]:
        """Newest first, so that a retry's result takes the place of the one that was doubted."""
        store, found = self._store, list[Entry]()
        for run_id, tip in store.repo.refs(store.run_ref("")).items():
            with contextlib.suppress(SfgError):  # The loop reports a damaged run.
                folder = RUN_ID.fullmatch(run_id) and store.objects.entry(tip, f"stages/{stage}")
                for attempt in self._keyed_in(folder.id) if folder else ():
                    found.append(Entry(store.record_at(run_id, tip), tip, attempt))
        return sorted(found, key=lambda entry: entry.attempt.started_at.timestamp(), reverse=True)

    def _read(self, folder: str) -> list[Attempt]:
        """Work that was itself taken over is left out: its changes were made to other code."""
        stage = read_record(self._store.objects, folder, "stage.json", StageRecord, folder)
        return [
            a for a in stage.attempts if a.cache_key and a.state == "succeeded" and not a.source
        ]
