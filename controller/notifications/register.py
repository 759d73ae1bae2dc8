"""What has been announced: one file on one ref, which moves by compare-and-swap.

It is apart from the runs' refs, since only a run's holder may move one, and a gate may open while
its run is held.
"""

import os
from datetime import UTC, datetime
from functools import lru_cache

from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore.announcement_records import Announced
from sfg.gitstore.codec import encode, read_record
from sfg.gitstore.records import Home
from sfg.gitstore.refs import Update
from sfg.gitstore.store import Store

_FILE = "announced.json"


class Register:
    def __init__(self, store: Store, sync: Sync, home: Home) -> None:
        self._store, self._sync, self._is_shared = store, sync, home == "remote"
        self._ref = f"{store.prefix}{'meta' if self._is_shared else 'local'}/announced"
        self.at = lru_cache(1)(self._read)

    @property
    def is_at_hand(self) -> bool:
        """What this clone knows of a remote that it cannot reach may be old."""
        return not self._is_shared or self._sync.may_work()

    @property
    def tip(self) -> str | None:
        store = self._store
        return store.on_remote(self._ref) if self._is_shared else store.repo.ref(self._ref)

    def _read(self, tip: str | None) -> Announced:
        objects = self._store.objects
        return read_record(objects, tip, _FILE, Announced, self._ref) if tip else Announced()

    def write(self, tip: str | None, announced: Announced) -> None:
        """With no parent, so that a clone fetches no history of it."""
        objects = self._store.objects
        tree = objects.write_tree({_FILE: encode(announced)}, tip)
        # If two controllers made the same commit, each would think that it had won.
        subject = f"Announce ({os.urandom(8).hex()})"
        moved = [Update(self._ref, tip, objects.write_commit(tree, [], subject, datetime.now(UTC)))]
        if self._is_shared:
            self._sync.mirror.push(moved)
        else:
            self._sync.refs.update(moved)
