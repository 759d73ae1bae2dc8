"""Reading and writing blobs, trees and commits. An `Objects` belongs to one thread at a time."""

import re
import time
from collections import defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple, TypeVar

import pygit2
from pygit2.enums import FileMode, ObjectType, RepositoryOpenFlag

from sfg.catalog.errors import SfgError

FILE, EXECUTABLE, LINK = FileMode.BLOB, FileMode.BLOB_EXECUTABLE, FileMode.LINK
TREE, SUBMODULE = FileMode.TREE, FileMode.COMMIT
PARTIAL = "This partial clone lacks the files. Get them with: git fetch --refetch --no-filter"


class ObjectError(SfgError):
    pass


class Entry(NamedTuple):
    id: str
    mode: int = FILE


class Identity(NamedTuple):
    name: str
    email: str

    def __str__(self) -> str:
        return f"{self.name} <{self.email}>"


SFG = Identity("sfg", "sfg@localhost")
T = TypeVar("T")


def with_config(read: Callable[[], T]) -> T:
    """For what reads git's config files, which an editor may be rewriting in place just then."""
    for pause in (0, 0.01, 0.1, 0.5):
        time.sleep(pause)
        try:
            return read()
        except pygit2.GitError as error:
            if not re.search(
                r"could not read \(expected|failed to parse config", said := str(error)
            ):
                raise
    raise SfgError(f"A git config file cannot be read: {said}")


class Objects:
    def __init__(self, git_dir: Path) -> None:
        self.backend = with_config(
            lambda: pygit2.Repository(str(git_dir), RepositoryOpenFlag.NO_SEARCH)
        )

    def __contains__(self, object_id: str) -> bool:
        try:
            return object_id in self.backend.odb
        except (TypeError, ValueError):  # A damaged record can have any text for an id.
            return False

    @property
    def is_partial(self) -> bool:
        return with_config(lambda: any(s.name.endswith(".promisor") for s in self.backend.config))

    def _get(self, object_id: str) -> pygit2.Object:
        try:
            return self.backend[object_id]
        except (KeyError, ValueError, OSError, pygit2.GitError):
            raise self._unreadable(object_id) from None

    def _unreadable(self, object_id: str) -> ObjectError:
        damage = f"The git object {object_id[:12]} is missing or damaged."
        return ObjectError(PARTIAL if self.is_partial else damage)

    def read(self, blob: str) -> bytes:
        return self._get(blob).read_raw()

    def size(self, blob: str) -> int:
        """Without reading the blob, which may be huge."""
        try:
            return self.backend.odb.read_header(blob)[1]
        except (KeyError, ValueError):
            raise self._unreadable(blob) from None

    def commit(self, commit: str) -> pygit2.Commit:
        if not isinstance(found := self._get(commit), pygit2.Commit):
            raise ObjectError(f"The git object {commit[:12]} is not a commit.")
        return found

    def parents(self, commit: str) -> list[str]:
        """The true parents, which a shallow clone may lack."""
        header = self.commit(commit).read_raw().partition(b"\n\n")[0]
        return [match.decode() for match in re.findall(rb"^parent (\w+)$", header, re.MULTILINE)]

    def tree_id(self, commit: str) -> str:
        return str(self.commit(commit).tree_id)

    def _tree(self, treeish: str) -> pygit2.Tree:
        found = self._get(treeish)
        if isinstance(found, pygit2.Commit):
            found = self._get(str(found.tree_id))
        if not isinstance(found, pygit2.Tree):
            raise ObjectError(f"The git object {treeish[:12]} is not a tree.")
        return found

    def entry(self, treeish: str, path: str) -> Entry | None:
        tree = self._tree(treeish)
        if path == ".":
            return Entry(str(tree.id), TREE)
        try:
            found = tree[path]
        except (KeyError, ValueError):
            return None
        return Entry(str(found.id), found.filemode)

    def file(self, treeish: str, path: str) -> bytes | None:
        found = self.entry(treeish, path)
        return self.read(found.id) if found and found.mode in (FILE, EXECUTABLE) else None

    def children(self, treeish: str, folder: str = ".") -> dict[str, Entry]:
        found = self.entry(treeish, folder)
        if found is None or found.mode != TREE:
            return {}
        return {str(item.name): Entry(str(item.id), item.filemode) for item in self._tree(found.id)}

    def names(self, tree: str) -> list[str]:
        return [item.name or "" for item in self._tree(tree)]

    def walk(self, treeish: str, folder: str = ".") -> Iterator[tuple[str, Entry]]:
        """Everything but folders, at any depth, with paths from the top of `treeish`."""
        prefix = "" if folder == "." else f"{folder}/"
        for name, entry in self.children(treeish, folder).items():
            if entry.mode == TREE:
                yield from ((f"{prefix}{name}/{path}", e) for path, e in self.walk(entry.id))
            else:
                yield prefix + name, entry

    def ids_under(self, treeish: str, folder: str) -> dict[str, str]:
        """What `walk` finds, without the modes, which take most of its time."""
        top, found = self.entry(treeish, folder), dict[str, str]()
        prefix = "" if folder == "." else f"{folder}/"
        for item in self._tree(top.id) if top and top.mode == TREE else ():
            if isinstance(item, pygit2.Tree):
                found |= self.ids_under(treeish, f"{prefix}{item.name}")
            else:
                found[f"{prefix}{item.name}"] = str(item.id)
        return found

    def _write(self, kind: ObjectType, content: bytes) -> str:
        # Not `create_commit` and its kin, which can hide a failed write.
        try:
            return str(self.backend.odb.write(kind, content))
        except (OSError, pygit2.GitError) as error:
            raise _write_failed(error) from None

    def write_blob(self, content: bytes) -> str:
        return self._write(ObjectType.BLOB, content)

    def write_tree(self, changes: Mapping[str, Entry | bytes], base: str | None = None) -> str:
        """The tree `base` with these paths set. All else in it stays as it is."""
        builder = self.backend.TreeBuilder(self._tree(base)) if base else self.backend.TreeBuilder()
        here: dict[str, Entry] = {}
        below: dict[str, dict[str, Entry | bytes]] = defaultdict(dict)
        for path, content in changes.items():
            name, _, rest = path.partition("/")
            if rest:
                below[name][rest] = content
            else:
                here[name] = (
                    content if isinstance(content, Entry) else Entry(self.write_blob(content))
                )
        for name, nested in below.items():
            existing = builder.get(name)
            inner = str(existing.id) if existing is not None and existing.filemode == TREE else None
            here[name] = Entry(self.write_tree(nested, inner), TREE)
        try:
            for name, entry in here.items():
                builder.insert(name, entry.id, entry.mode)
            return str(builder.write())
        except (OSError, ValueError, pygit2.GitError) as error:
            raise _write_failed(error) from None

    def write_commit(
        self,
        tree: str,
        parents: Sequence[str],
        message: str,
        when: datetime,
        by: Identity = SFG,
        seal: Callable[[bytes], bytes] = bytes,
    ) -> str:
        signature = f"{by} {int(when.timestamp())} +0000"
        header = [f"tree {tree}", *(f"parent {parent}" for parent in dict.fromkeys(parents))]
        lines = [*header, f"author {signature}", f"committer {signature}", "", message, ""]
        content = "\n".join(lines).encode(errors="backslashreplace")
        return self._write(ObjectType.COMMIT, seal(content))


def _write_failed(error: Exception) -> ObjectError:
    return ObjectError(f"Cannot write to the repository: {error}. Check its disk and permissions.")
