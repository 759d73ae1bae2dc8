"""Taking chosen objects out of git's object store, and leaving every other as it was."""

import os
import shutil
from collections.abc import Sequence
from pathlib import Path

from sfg.gitstore.git import Git

_MARKS = (".keep", ".promisor")


def remove(git: Git, common_dir: Path, doomed: Sequence[str]) -> None:
    """A new pack is complete before the one that it replaces goes, so a crash loses nothing."""
    folder, unwanted = common_dir / "objects", frozenset(doomed)
    # Git's caches would name what is gone. Those that were there are made again at the end.
    had_graph = _discard(folder / "info", "commit-graph*")
    had_index = False
    for index in sorted(folder.glob("pack/*.idx")):
        rows = git.text("show-index", stdin=index.read_bytes()).splitlines()
        packed = [row.split()[1] for row in sorted(rows, key=lambda row: int(row.split()[0]))]
        if not unwanted.isdisjoint(packed) and index.with_suffix(".pack").exists():
            _repack(git, index.with_suffix(".pack"), [n for n in packed if n not in unwanted])
            had_index |= _discard(folder / "pack", "multi-pack-index*")
            index.with_suffix(".pack").unlink()
            _discard(index.parent, f"{index.stem}.*")
    for name in doomed:
        (folder / name[:2] / name[2:]).unlink(missing_ok=True)
    if had_index and any(folder.glob("pack/*.idx")):
        git.call("multi-pack-index", "write")
    if had_graph:
        git.call("commit-graph", "write", "--reachable")
    if (folder / "info" / "packs").exists():
        git.call("update-server-info")


def _repack(git: Git, old: Path, names: Sequence[str]) -> None:
    """It keeps the pack's marks, and its age, by which git prunes what is unreachable in it."""
    listed, base = "".join(f"{name}\n" for name in names).encode(), old.with_name("pack")
    options = ("--quiet", "--non-empty", "--delta-base-offset")
    for made in git.text("pack-objects", *options, str(base), stdin=listed).split():
        new, age = old.with_name(f"pack-{made}.pack"), old.stat().st_mtime
        os.utime(new, (age, age))
        for mark in _MARKS:
            if old.with_suffix(mark).exists():
                shutil.copyfile(old.with_suffix(mark), new.with_suffix(mark))


def _discard(folder: Path, pattern: str) -> bool:
    """Whether there was any."""
    found = list(folder.glob(pattern))
    for path in found:
        if path.is_dir():
            shutil.rmtree(path)
        else:
            path.unlink(missing_ok=True)
    return bool(found)
