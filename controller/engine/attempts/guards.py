"""The audit of what a stage changed. It reads the snapshot, so it holds on every host."""

import os
from collections.abc import Sequence
from typing import Protocol

from sfg.catalog import writes
from sfg.catalog.plan import Stage
from sfg.catalog.text import listing
from sfg.catalog.tree import resolve
from sfg.gitstore.objects import LINK, Objects
from sfg.gitstore.records import Merged


class Code(Protocol):
    """A worktree, or whatever else can compare two commits."""

    objects: Objects

    def changed(self, old: str, new: str) -> list[str]: ...


def trespass(code: Code, stage: Stage, given: Merged, snapshot: str) -> str | None:
    """How the snapshot breaks the stage's `writes`. A rename is a deletion and an addition."""
    if stage.writes is None or snapshot == given.commit:
        return None
    paths = [
        path
        for path in code.changed(given.commit, snapshot)
        if path not in given.conflicts and not _is_allowed(code, stage.writes, snapshot, path)
    ]
    return f"It changed {listing(paths, 20)}. {writes.rule(stage.writes)}" if paths else None


def _is_allowed(code: Code, allowed: Sequence[str], snapshot: str, path: str) -> bool:
    entry = code.objects.entry(snapshot, path)
    if entry is not None and entry.mode == LINK:
        # Whoever writes to that path next would be led out of the project, or into git's files.
        target = resolve(os.fsdecode(code.objects.read(entry.id)), path)
        if target is None or ".git" in target.split("/"):
            return False
    return writes.allows(allowed, path)
