"""Moving refs, always by compare-and-swap.

Through `git update-ref`, because libgit2's ref updates are neither safe against other writers nor
atomic across refs. One process is kept open: starting one costs more than the rest of a commit.
"""

import contextlib
import ctypes
import fcntl
import os
import re
import subprocess
import time
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.gitstore.git import Git
from sfg.gitstore.objects import SFG
from sfg.gitstore.repository import Repository

_ABSENT = "0" * 40
# Git holds a ref's lock for milliseconds. One this old has outlived its owner.
_STALE_SECONDS = 2


class Update(NamedTuple):
    ref: str
    old: str | None
    new: str | None


class LostRaceError(SfgError):
    """A ref was not where it was expected: another writer came first. Nothing was changed."""


class Refs:
    def __init__(self, repo: Repository) -> None:
        self._repo = repo
        identity = {"GIT_COMMITTER_NAME": SFG.name, "GIT_COMMITTER_EMAIL": SFG.email}
        self._git = Git(
            repo.common_dir,
            {"GIT_DIR": str(repo.common_dir), **identity},
            [f"core.filesRefLockTimeout={_STALE_SECONDS * 1000}"],
        )
        self._process: subprocess.Popen[bytes] | None = None

    def update(self, updates: Sequence[Update], *, durable: bool = False) -> None:
        """Make every update or none. If `durable`, they are on the disk when this returns."""
        if durable:
            self._sync()  # Objects first: a ref must never outlast what it points at.
        while (error := self._transact(updates)) is not None:
            for update in updates:
                if self._repo.ref(update.ref) != update.old:
                    raise LostRaceError(f"Another writer moved {update.ref}.")
            if not self._outwait_lock(error, updates):
                raise self._git.error(f"Cannot move {updates[0].ref}: {one_line(error, 400)}")
        if durable:
            self._sync()

    def _transact(self, updates: Sequence[Update]) -> str | None:
        """What git said if it refused."""
        if self._process is None or self._process.poll() is not None:
            self.close()
            self._process = self._git.start(
                "update-ref", "-m", "sfg", "--no-deref", "-z", "--stdin"
            )
        process = self._process
        assert process.stdin is not None
        assert process.stdout is not None
        commands = "".join(
            f"update {ref}\0{new or _ABSENT}\0{old or _ABSENT}\0" for ref, old, new in updates
        )
        with contextlib.suppress(BrokenPipeError):
            process.stdin.write(os.fsencode(f"start\0{commands}commit\0"))
            process.stdin.flush()
        if [process.stdout.readline() for _ in range(2)] == [b"start: ok\n", b"commit: ok\n"]:
            return None
        self._process = None
        return os.fsdecode(process.communicate()[1]) or "git ended without a word"

    def _outwait_lock(self, error: str, updates: Sequence[Update]) -> bool:
        """Whether a lock on one of these refs was the cause. If it is stale, it is removed."""
        match = re.search(r"cannot lock ref '([^']+)'.*File exists", error)
        if match is None or match[1] not in {update.ref for update in updates}:
            return False
        self.remove_if_stale(self._repo.common_dir / f"{match[1]}.lock")
        return True

    def clear_locks(self, is_ours: Callable[[str], bool]) -> None:
        """For refs that sfg may never move again, where a lock would stand in the user's way."""
        root = self._repo.common_dir
        for folder, _, names in os.walk(root / "refs"):
            for lock in (Path(folder, name) for name in names if name.endswith(".lock")):
                while is_ours(str(lock.relative_to(root).with_suffix(""))) and lock.exists():
                    self.remove_if_stale(lock)
                    time.sleep(0.01)

    def remove_if_stale(self, lock: Path) -> None:
        self._repo.private_dir.mkdir(exist_ok=True)
        # One at a time, so that nobody removes the fresh lock that follows a stale one.
        with (self._repo.private_dir / "recovery").open("w") as turn:
            fcntl.flock(turn, fcntl.LOCK_EX)
            with contextlib.suppress(FileNotFoundError):
                if abs(time.time() - lock.stat().st_mtime) >= _STALE_SECONDS:
                    lock.unlink()

    def _sync(self) -> None:
        _sync_file_system(self._repo.common_dir)

    def close(self) -> None:
        if self._process is not None:
            self._process.communicate()
            self._process = None


def _sync_file_system(folder: Path) -> None:
    """One call for every object written so far, by whichever process. Git syncs none itself."""
    syncfs = getattr(ctypes.CDLL(None, use_errno=True), "syncfs", None)
    if syncfs is None:
        os.sync()
        return
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        if syncfs(descriptor) != 0:
            raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()), str(folder))
    finally:
        os.close(descriptor)
