"""A run's worktrees on this machine: made when needed, made ready for each attempt, and reused."""

import contextlib
import hashlib
import os
import re
import shutil
import threading
from collections.abc import Callable, Iterator
from pathlib import Path

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Stage
from sfg.catalog.tree import resolve
from sfg.controller.engine.attempts.envelopes import Shelf
from sfg.controller.engine.machine import personal
from sfg.controller.engine.machine.home import Desk
from sfg.gitstore.checkout import Checkout
from sfg.gitstore.files import files_in, remove, restore_files, still_there
from sfg.gitstore.records import artifact_folder
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.repository import Repository
from sfg.gitstore.snapshots import matching
from sfg.gitstore.worktree import Worktree
from sfg.reconcilers.messages import Start

# Beside a worktree: the attempt whose work may be there and in no commit; and a bar to removal.
_UNSAVED, _KEPT = "unsaved", "kept"
_IN_PLACE = "-in-place"
"""Ends the name of a folder that stands for the user's checkout."""


class Workspace:
    def __init__(self, repo: Repository, desk: Desk, manifest: Manifest) -> None:
        self._repo, self.desk, self._settings = repo, desk, manifest.worktree
        self._in_place = manifest.isolation == "in-place"
        self._lock = threading.Lock()
        self._made = 0
        self._idle: list[Worktree] = []
        self._restored: dict[str, str] = {}
        self._set_up: dict[Worktree, str] = {}

    def acquire(self) -> Worktree:
        with self._lock:
            if self._idle:
                return self._idle.pop()
            self._made += 1
            name = f"{self._made}{_IN_PLACE * self._in_place}"
            return _worktree(self._repo, self.desk, self.desk.path / name)

    def release(self, worktree: Worktree, redactor: Redactor, *, reusable: bool) -> None:
        """For once the attempt's end is recorded."""
        (worktree.folder / _UNSAVED).unlink(missing_ok=True)
        empty(scratch_of(worktree))
        if not reusable:
            remove(worktree.folder / "tmp")
        if reusable and isinstance(worktree, Checkout):
            # If that fails, the checkout stays as it is, and the next attempt finds it dirty.
            with contextlib.suppress(SfgError):
                worktree.give_back(redactor)
        if reusable:
            with self._lock:
                self._idle.append(worktree)

    def close(self) -> None:
        while self._idle:
            self._idle.pop().remove()

    def prepare(self, worktree: Worktree, start: Start, run_setup: Callable[[str], None]) -> None:
        worktree.move_to(start.input)
        self.desk.run_folder.mkdir(exist_ok=True)
        if not worktree.in_place:
            self._set_up_if_needed(worktree, start, run_setup)
        for tree in start.kept:
            restore_files(worktree.objects, tree, worktree.path, replace=not worktree.in_place)
        with self._lock:
            for folder, tree in start.artifacts.items():
                if self._restored.get(folder) != tree:
                    self._restored[folder] = tree
                    restore_files(worktree.objects, tree, self.desk.run_folder / folder)
        tag = self.desk.tag(start.stage, start.attempt)
        (worktree.folder / _UNSAVED).write_text(
            f"{tag}\n{_secrets_digest(worktree, start.definition)}"
        )

    def _set_up_if_needed(
        self, worktree: Worktree, start: Start, run_setup: Callable[[str], None]
    ) -> None:
        if worktree not in self._set_up:
            self._bring_local_files(worktree, start.input)
        settings = self._settings
        # What it installs in the sandbox's home folder is not there outside, and the reverse.
        is_outside = start.definition.sandbox == "off"
        fingerprint = f"{is_outside} {worktree.fingerprint(settings.setup_when)}"
        if settings.setup and self._set_up.get(worktree) != fingerprint:
            run_setup(settings.setup)
            worktree.adopt_untracked()
        self._set_up[worktree] = fingerprint

    def _bring_local_files(self, worktree: Worktree, commit: str) -> None:
        for cache in self._settings.caches:
            if cache.startswith(("~", "/")):
                Path(cache).expanduser().mkdir(parents=True, exist_ok=True)
            else:
                worktree.keep_local([str(resolve(cache))])
        if (checkout := self._repo.checkout) is None:
            return
        matches = matching(checkout, self._settings.copies)
        for path in matches:
            files = [path] if (checkout / path).is_file() else files_in(checkout, path, links=True)
            for file in files:
                target = worktree.path / file
                inside = target.parent.resolve().is_relative_to(worktree.path)
                if inside and worktree.objects.entry(commit, file) is None:
                    target.parent.mkdir(parents=True, exist_ok=True)
                    shutil.copy2(checkout / file, target, follow_symlinks=file == path)
        if matches:
            worktree.adopt_untracked()


def _worktree(repo: Repository, desk: Desk, folder: Path) -> Worktree:
    kind = Checkout if folder.name.endswith(_IN_PLACE) else Worktree
    return kind(repo, folder, f"sfg-{desk.run_id}-{desk.holder}-{folder.name}")


def holder_in(name: str) -> str | None:
    """The holder that made a worktree of that name, if sfg did."""
    match = re.fullmatch(r"sfg-.+-([0-9a-f]{12})-\d+", name)
    return match[1] if match else None


def scratch_of(worktree: Worktree) -> Path:
    return worktree.folder / "scratch"


def shelf_of(desk: Desk, worktree: Worktree, stage: Stage, instance: str, attempt: int) -> Shelf:
    """Only an agent is told the long path. Making it costs as much as a quick command does."""
    prefix = artifact_folder(instance, attempt)
    own = desk.run_folder / prefix if stage.kind == "agent" else worktree.folder / "artifacts"
    return Shelf(desk.run_folder, prefix, own)


def worktrees_on(repo: Repository, desk: Desk) -> Iterator[Worktree]:
    return (_worktree(repo, desk, folder) for folder in sorted(still_there(desk.path, "[0-9]*")))


def left_by(repo: Repository, desk: Desk, stage: str, attempt: int) -> Worktree | None:
    """The worktree in which a dead holder's attempt was working."""
    for worktree in worktrees_on(repo, desk):
        marker = worktree.folder / _UNSAVED
        if marker.exists() and marker.read_text().partition("\n")[0] == desk.tag(stage, attempt):
            return worktree
    return None


def _secrets_digest(worktree: Worktree, stage: Stage) -> str:
    known = personal.variables() if stage.secrets else {}
    values = [str(worktree.folder), *(known.get(grant.name, "") for grant in stage.secrets)]
    return hashlib.sha256(os.fsencode("\0".join(values))).hexdigest()


def had_these_secrets(worktree: Worktree, stage: Stage) -> bool:
    """Whether the attempt that was working there was given the values that are set here."""
    return (worktree.folder / _UNSAVED).read_text().endswith(_secrets_digest(worktree, stage))


def empty(folder: Path) -> None:
    """Whatever a stage has put in the folder's place is removed, and never followed."""
    if folder.is_symlink() or not folder.is_dir():
        remove(folder)
    elif folder.resolve() == folder:
        folder.chmod(0o700)
        for item in folder.iterdir():
            remove(item)


def preserve(worktree: Worktree) -> None:
    """Leave the worktree for a person: it holds work that is in no commit."""
    if not worktree.in_place:
        (worktree.folder / _KEPT).touch()


def clear(repo: Repository, desk: Desk) -> None:
    """Remove what sfg made for the run. To be called only when no attempt is left to record."""
    for worktree in worktrees_on(repo, desk):
        if not (worktree.folder / _KEPT).exists():
            worktree.remove()
    if not still_there(desk.path, f"*/{_KEPT}"):
        remove(desk.run_folder)
    for log in still_there(desk.path, "live.*"):
        remove(log)
    with contextlib.suppress(OSError):
        desk.path.rmdir()
        desk.path.parent.rmdir()
