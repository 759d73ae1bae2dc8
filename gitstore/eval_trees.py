"""The catalog's two trees, with room for a dataset, which may be far larger than a YAML file."""

from sfg.catalog import datasets, limits
from sfg.catalog.tree import UnreadableError
from sfg.gitstore.objects import EXECUTABLE, FILE
from sfg.gitstore.trees import CommitTree, WorkingTree


def _needs_room(path: str, size: int) -> bool:
    if not datasets.is_dataset(path):
        return False
    if size > datasets.MOST_BYTES:
        most = limits.size(datasets.MOST_BYTES)
        raise UnreadableError(f"It is over {most}, the limit for a dataset. Split it.")
    return size > limits.FILE_BYTES


class RoomyCommitTree(CommitTree):
    def read(self, path: str) -> bytes | None:
        try:
            return super().read(path)
        except UnreadableError:
            objects = self._repo.objects
            entry = objects.entry(self._commit, self._without_links(path))
            is_file = entry is not None and entry.mode in (FILE, EXECUTABLE)
            if entry and is_file and _needs_room(path, objects.size(entry.id)):
                return objects.read(entry.id)
            raise


class RoomyWorkingTree(WorkingTree):
    def read(self, path: str) -> bytes | None:
        try:
            return super().read(path)
        except UnreadableError:
            file = (self._root / path).resolve()
            if file.is_relative_to(self._root) and _needs_room(path, file.stat().st_size):
                return file.read_bytes()
            raise
