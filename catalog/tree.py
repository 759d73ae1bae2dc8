"""The files that a catalog is read from, wherever they are kept."""

import posixpath
from collections.abc import Sequence
from typing import Protocol

from sfg.catalog import limits, names
from sfg.catalog.errors import SfgError


class UnreadableError(SfgError):
    """A path that exists and must not, or cannot, be read."""


class FileTree(Protocol):
    def paths(self) -> Sequence[str]:
        """Every file, relative to the root."""

    def read(self, path: str) -> bytes | None:
        """The file's content, or None if there is no such file. May raise `UnreadableError`."""


def is_present(tree: FileTree, path: str) -> bool:
    """Readable or not."""
    try:
        return tree.read(path) is not None
    except UnreadableError:
        return True


def resolve(reference: str, written_in: str = "") -> str | None:
    """The path that `reference` means in the file `written_in`, or None if it leaves the tree."""
    reference = reference.replace("\\", "/")
    path = posixpath.normpath(posixpath.join(posixpath.dirname(written_in), reference))
    return None if path.partition("/")[0] in ("", "..") or "\0" in path else path


def within(path: str, folder: str) -> bool:
    return folder in (".", path) or path.startswith(folder + "/")


def check_size(size: int, path: str = "") -> None:
    """With a `path`, what may be a dataset is given more room."""
    if names.is_dataset(path):
        if size > limits.DATASET_BYTES:
            most = limits.size(limits.DATASET_BYTES)
            raise UnreadableError(f"It is over {most}, the limit for a dataset. Split it.")
    elif size > limits.FILE_BYTES:
        raise UnreadableError(
            f"The file is larger than {limits.size(limits.FILE_BYTES)}, the limit for a catalog "
            "file. Split it, or keep the data in a file that a stage reads."
        )
