"""The two places that a catalog is read from: a commit, and the user's working tree."""

import posixpath
from functools import cached_property

from sfg.catalog.layout import Layout, read_layout
from sfg.catalog.tree import UnreadableError, check_size, resolve
from sfg.gitstore.objects import EXECUTABLE, FILE, LINK, SUBMODULE, TREE
from sfg.gitstore.repository import Repository

_MOST_LINKS = 40
_LEAVES = "It is a link that leads out of the repository. Copy the file in."


class CommitTree:
    def __init__(self, repo: Repository, commit: str) -> None:
        self._repo, self._commit = repo, commit

    @cached_property
    def _paths(self) -> list[str]:
        return self._repo.git.fields("ls-tree", "-rz", "--name-only", "--full-tree", self._commit)

    def paths(self) -> list[str]:
        return self._paths

    def read(self, path: str) -> bytes | None:
        objects = self._repo.objects
        entry = objects.entry(self._commit, self._without_links(path))
        if entry is None or entry.mode not in (FILE, EXECUTABLE):
            return None
        if entry.id not in objects:
            # A partial clone: only the git program can fetch the blob.
            self._repo.git.call("cat-file", "-s", entry.id)
        check_size(objects.size(entry.id), path)
        return objects.read(entry.id)

    def folder(self, path: str) -> str | None:
        """The id of a folder's tree."""
        entry = self._repo.objects.entry(self._commit, self._without_links(path))
        return entry.id if entry and entry.mode == TREE else None

    def _without_links(self, path: str) -> str:
        for _ in range(_MOST_LINKS):
            parts = path.split("/")
            for end in range(1, len(parts) + 1):
                prefix = "/".join(parts[:end])
                entry = self._repo.objects.entry(self._commit, prefix)
                if entry and entry.mode == SUBMODULE:
                    raise UnreadableError("It is inside a submodule. Copy the file in.")
                if entry and entry.mode == LINK:
                    target = self._repo.objects.read(entry.id).decode(errors="surrogateescape")
                    if (found := resolve(posixpath.join(target, *parts[end:]), prefix)) is None:
                        raise UnreadableError(_LEAVES)
                    path = found
                    break
            else:
                return path
        raise UnreadableError("It is a link that leads in a circle.")


def layout_at(repo: Repository, commit: str) -> Layout:
    """A typo in the manifest must not hide the store, so the last readable one counts."""
    while (layout := read_layout(CommitTree(repo, commit))) is None:
        parents = repo.objects.parents(commit)
        if not parents or parents[0] not in repo.objects:
            return Layout()
        commit = parents[0]
    return layout


class WorkingTree:
    """The files that a commit made now would hold: tracked, or new and not ignored."""

    def __init__(self, repo: Repository) -> None:
        self._repo, self._root = repo, repo.needs_checkout()

    @cached_property
    def _paths(self) -> list[str]:
        listed = self._repo.git.fields("ls-files", "-z", "-co", "--exclude-standard")
        deleted = set(self._repo.git.fields("ls-files", "-z", "--deleted"))
        return sorted(set(listed) - deleted)

    def paths(self) -> list[str]:
        return self._paths

    def read(self, path: str) -> bytes | None:
        try:
            if not (self._root / path).is_file():
                return None
            file = (self._root / path).resolve()
            if not file.is_relative_to(self._root):
                raise UnreadableError(_LEAVES)
            check_size(file.stat().st_size, path)
            return file.read_bytes()
        except OSError as error:
            raise UnreadableError(f"It cannot be read: {error.strerror}.") from None
