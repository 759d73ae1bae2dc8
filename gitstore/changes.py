"""How two commits or trees differ. Git's plumbing finds it, so no diff setting plays a part."""

import re
from functools import cached_property
from itertools import islice
from typing import NamedTuple

import pygit2
from pygit2.enums import DiffOption

from sfg.catalog import limits
from sfg.gitstore.objects import SUBMODULE
from sfg.gitstore.repository import Repository

LARGEST_COMPARED = 8 * limits.MIB
_LONGEST_LINE = 2 * limits.KIB


class Side(NamedTuple):
    path: str
    mode: int
    """0 where the file does not exist."""
    blob: str


class FileChange(NamedTuple):
    status: str
    """Git's letter: `A`, `D`, `M`, `R` or `T`."""
    old: Side
    new: Side
    added: int
    removed: int
    is_binary: bool


class Line(NamedTuple):
    kind: str
    """`+`, `-` or a space; `@` for the start of a hunk."""
    old: int | None
    new: int | None
    text: str


class Change:
    def __init__(self, repo: Repository, old: str, new: str) -> None:
        self._repo, self._objects = repo, repo.objects
        # These come from a record. Only an object's id may reach the command line.
        self.old, self.new = self._checked(old), self._checked(new)

    def _checked(self, treeish: str) -> str:
        self._objects.entry(treeish, ".")
        return str(self._objects.backend[treeish].id)

    def _arguments(self, *options: str) -> tuple[str, ...]:
        return ("diff-tree", "-r", "-M", "--no-color", *options, self.old, self.new)

    def output(self, *options: str) -> bytes:
        return self._repo.git.call(*self._arguments(*options))[1]

    def patch_lines(self, start: int, stop: int) -> list[bytes]:
        """A part of the patch, with no more of it in memory. A very long line counts as several."""
        with self._repo.git.start(*self._arguments("--patch")) as git:
            assert git.stdout is not None
            read = git.stdout.readline
            lines = list(islice(iter(lambda: read(_LONGEST_LINE), b""), start, stop))
            git.kill()
        return lines

    def as_json(self, patch: bytes) -> dict[str, object]:
        listed = self.output("-z", "--no-renames", "--name-status").decode(errors="replace")
        fields = listed.split("\0")
        pairs = zip(fields[::2], fields[1::2], strict=False)
        files = [{"path": path, "status": status} for status, path in pairs]
        text = patch.decode(errors="replace")
        return {"from": self.old, "to": self.new, "files": files, "patch": text}

    @cached_property
    def files(self) -> list[FileChange]:
        fields = iter(self._repo.git.fields(*self._arguments("-z", "--raw", "--numstat")))
        sides, counts = [], []
        for field in fields:
            if field.startswith(":"):
                old_mode, new_mode, old_blob, new_blob, scored = field[1:].split()
                status = scored[0]
                old = Side(next(fields), int(old_mode, 8), old_blob)
                new = Side(next(fields) if status == "R" else old.path, int(new_mode, 8), new_blob)
                sides.append((status, old, new))
            else:
                added, removed, path = field.split("\t", 2)
                counts.append((0, 0, True) if added == "-" else (int(added), int(removed), False))
                if not path:  # A rename's two paths follow.
                    next(fields), next(fields)
        return [FileChange(*file, *count) for file, count in zip(sides, counts, strict=True)]

    def is_too_large(self, file: FileChange) -> bool:
        stored = (s.blob for s in (file.old, file.new) if s.mode not in (0, SUBMODULE))
        return any(self._objects.size(blob) > LARGEST_COMPARED for blob in stored)

    def text(self, side: Side) -> str:
        if side.mode == SUBMODULE:
            return f"Subproject commit {side.blob}\n"
        return self._objects.read(side.blob).decode(errors="replace") if side.mode else ""

    def lines(self, file: FileChange) -> list[Line]:
        return lines_between(self.text(file.old), self.text(file.new))


def lines_between(old: str, new: str) -> list[Line]:
    lines = []
    patch = pygit2.Patch.create_from(old.encode(), new.encode(), flag=DiffOption.FORCE_TEXT)
    for hunk in patch.hunks:
        span = f"@@ -{hunk.old_start},{hunk.old_lines} +{hunk.new_start},{hunk.new_lines} @@"
        lines.append(Line("@", None, None, span))
        for line in hunk.lines:
            text = re.sub(r"\r?\n\Z", "", line.raw_content.decode())
            if line.origin in "+- ":
                before, after = (n if n > 0 else None for n in (line.old_lineno, line.new_lineno))
                lines.append(Line(line.origin, before, after, text))
            else:
                lines.append(Line("@", None, None, "No newline at end of file"))
    return lines
