"""The run's real change, read from git's objects, where no test or attribute can disguise it."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from pygit2 import Patch
from pygit2.enums import DiffOption

from sfg.gitstore.repository import Repository


@dataclass
class FileChange:
    path: str
    before: str
    after: str
    """Both are empty for a binary file."""
    is_new: bool = False

    @cached_property
    def added(self) -> list[str]:
        return [line for sign, line in self._lines if sign == "+"]

    @cached_property
    def touched(self) -> str:
        """Taking a check out matters as much as putting one in."""
        return "\n".join(line for _, line in self._lines)

    @cached_property
    def _lines(self) -> list[tuple[str, str]]:
        """Each after its sign. Line endings make no difference."""
        old, new = ("\n".join([*t.splitlines(), ""]).encode() for t in (self.before, self.after))
        patch = Patch.create_from(old, new, flag=DiffOption.FORCE_TEXT, context_lines=0)
        return [(x.origin, x.content.rstrip("\n")) for hunk in patch.hunks for x in hunk.lines]


class Checkout:
    def __init__(self, commit: str) -> None:
        self._repo, self._commit = Repository(Path.cwd()), commit

    def text(self, path: str, commit: str | None = None) -> str:
        """Empty for what is absent, or binary."""
        content = self._repo.objects.file(commit or self._commit, path) or b""
        return "" if b"\0" in content[:8000] else content.decode("utf-8-sig", errors="replace")

    def paths(self, folder: str = ".") -> list[str]:
        return [path for path, _ in self._repo.objects.walk(self._commit, folder)]

    def deleted(self, base: str) -> list[str]:
        return [path for status, path in self._diff(base) if status == "D"]

    def changes(self, base: str) -> list[FileChange]:
        return [
            FileChange(path, self.text(path, base), self.text(path), is_new=status == "A")
            for status, path in self._diff(base)
        ]

    def _diff(self, base: str) -> Iterator[tuple[str, str]]:
        options = ("--name-status", "-z", "--no-renames")
        fields = self._repo.git.fields("diff", *options, base, self._commit)
        return zip(fields[::2], fields[1::2], strict=True)

    def ignored(self) -> list[str]:
        """Files that are committed although the project ignores them."""
        options = ("--cached", "--ignored", "--exclude-per-directory=.gitignore")
        return self._repo.git.fields("ls-files", "-z", *options)
