"""Artifacts and kept files: between a folder and a git tree."""

import glob
import os
import shutil
import stat
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from sfg.catalog import limits
from sfg.catalog.errors import SfgError
from sfg.catalog.tree import resolve
from sfg.gitstore.objects import EXECUTABLE, FILE, LINK, Entry, Objects


class Allowance(NamedTuple):
    what: str
    files: int
    file_bytes: int
    total_bytes: int


ARTIFACTS = Allowance(
    "artifacts", limits.ARTIFACT_FILES, limits.ARTIFACT_BYTES, limits.ARTIFACTS_BYTES
)
KEPT = Allowance("kept files", limits.KEPT_FILES, limits.KEPT_BYTES, limits.KEPT_BYTES)


def files_in(root: Path, path: str = ".", *, links: bool = False) -> Iterator[str]:
    """The regular files at or under `path`, and symbolic links if asked. None is followed."""
    pending = [root / path]
    while pending:
        item = pending.pop()
        if item.name.lower() in (".git", "git~1") or not os.path.lexists(item):
            continue
        mode = item.lstat().st_mode
        if stat.S_ISDIR(mode):
            pending += sorted(item.iterdir(), reverse=True)
        elif stat.S_ISREG(mode) or (links and stat.S_ISLNK(mode)):
            yield item.relative_to(root).as_posix()


def measured(
    root: Path, paths: Iterable[str], allowance: Allowance
) -> tuple[list[str], str | None]:
    """The paths that fit, and how the limit was passed if it was. No file is read."""
    taken: list[str] = []
    total, excess = 0, None
    for path in paths:
        if (size := (root / path).lstat().st_size) > allowance.file_bytes:
            excess = f"{path} is larger than {limits.size(allowance.file_bytes)}"
            continue
        if (total := total + size) > allowance.total_bytes:
            excess = f"they come to more than {limits.size(allowance.total_bytes)}"
            break
        if len(taken) == allowance.files:
            excess = f"there are more than {allowance.files:,}"
            break
        taken.append(path)
    return taken, excess and f"The {allowance.what} pass their limit: {excess}."


def store_files(
    objects: Objects, root: Path, paths: Iterable[str], change: Callable[[bytes], bytes] = bytes
) -> str | None:
    """A tree of those files, with names and contents passed through `change`. None if none."""
    entries: dict[str, Entry | bytes] = {}
    for path in paths:
        file = root / path
        if file.is_symlink():
            content, mode = os.fsencode(file.readlink()), LINK
        else:
            content = file.read_bytes()
            mode = EXECUTABLE if file.stat().st_mode & stat.S_IXUSR else FILE
        name = os.fsdecode(change(os.fsencode(path)))
        entries[name] = Entry(objects.write_blob(change(content)), mode)
    return objects.write_tree(entries) if entries else None


def restore_files(objects: Objects, tree: str, root: Path, *, replace: bool = True) -> list[str]:
    """Write the tree's files under `root`, and never through a link to somewhere else."""
    written = []
    root.mkdir(parents=True, exist_ok=True)
    for path, entry in objects.walk(tree):
        file = root / path
        if resolve(path) is None or not file.parent.resolve().is_relative_to(root.resolve()):
            raise SfgError(f"The stored file {path} would land outside its folder.")
        if not replace and os.path.lexists(file):
            continue
        file.parent.mkdir(parents=True, exist_ok=True)
        file.unlink(missing_ok=True)
        if entry.mode == LINK:
            file.symlink_to(os.fsdecode(objects.read(entry.id)))
        else:
            file.write_bytes(objects.read(entry.id))
            file.chmod(0o755 if entry.mode == EXECUTABLE else 0o644)
        written.append(path)
    return written


def remove(path: Path) -> None:
    """Delete a file, a link or a folder, even one that its maker left read-only."""
    if path.is_symlink() or not path.is_dir():
        path.unlink(missing_ok=True)
        return
    shutil.rmtree(path, ignore_errors=True)
    if path.exists():
        path.chmod(0o700)
        for child in path.iterdir():
            remove(child)
        path.rmdir()


def reset(root: Path, folders: Collection[str], files: Mapping[str, bytes]) -> None:
    """Make `root` hold those folders and files, and nothing else. No link is followed.

    What is right already stays, since making and removing a folder can cost more than a command.
    """
    root.mkdir(exist_ok=True)
    root.chmod(0o700)
    missing, pending = {*folders, *files}, [""]
    while pending:
        inside = pending.pop()
        with os.scandir(f"{root}/{inside}") as entries:
            for entry in entries:
                name = inside + entry.name
                if name in folders and _is_usable(entry, stat.S_IFDIR | stat.S_IRWXU):
                    pending.append(f"{name}/")
                elif name not in files or not _holds(entry, files[name]):
                    remove(Path(entry))
                    continue
                missing.remove(name)
    for name in sorted(missing):
        if name in files:
            (root / name).write_bytes(files[name])
        else:
            (root / name).mkdir()


def _is_usable(entry: os.DirEntry[str], kind_and_rights: int) -> bool:
    mode = entry.stat(follow_symlinks=False).st_mode
    return stat.S_IFMT(mode) | (mode & stat.S_IRWXU) == kind_and_rights


def _holds(entry: os.DirEntry[str], content: bytes) -> bool:
    return (
        _is_usable(entry, stat.S_IFREG | stat.S_IRUSR | stat.S_IWUSR)
        and entry.stat().st_size == len(content)
        and Path(entry).read_bytes() == content
    )


def still_there(folder: Path, pattern: str) -> list[Path]:
    """Like `Path.glob`, which fails if `git gc` or another controller removes a folder."""
    return [folder / name for name in glob.glob(pattern, root_dir=folder, recursive=True)]  # noqa: PTH207
