"""Requests and decisions that will have no effect where and as they are."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import ExitStack
from itertools import chain

from sfg.catalog import names
from sfg.catalog.layout import Layout
from sfg.catalog.text import listing
from sfg.gitstore.intents import Committed
from sfg.gitstore.repository import Repository

_INTENTS = ("run", "decision")


class Strays(ExitStack):
    """Git has to look at every request file, so it begins at once, while the caller reads on."""

    def __init__(self, repo: Repository, layout: Layout) -> None:
        super().__init__()
        self._layout = layout
        self._changes: Callable[[], list[str]] = list
        self._elsewhere: Callable[[], list[str]] = list
        if repo.checkout is None:
            return
        named = (f":(icase)*.{kind}.y*ml" for kind in _INTENTS)
        outside = (f":(exclude,literal){folder}" for folder in layout.runs)
        self._elsewhere = self.enter_context(
            repo.git.meanwhile("ls-files", "-zco", "--exclude-standard", "--", *named, *outside)
        )
        if any((repo.checkout / folder).exists() for folder in layout.runs):
            options = ("--porcelain", "-z", "--no-renames", "-uall", "--ignored=traditional")
            inside = (f":(literal){folder}" for folder in layout.runs)
            self._changes = self.enter_context(
                repo.git.meanwhile("--no-optional-locks", "status", *options, "--", *inside)
            )

    def lines(self, committed: Committed) -> Iterable[str]:
        return chain(self._misnamed(committed), self.ineffective())

    def ineffective(self) -> Iterable[str]:
        """Of the working tree's files."""
        return chain(self._uncommitted(), self._misplaced())

    def _misnamed(self, committed: Committed) -> Iterator[str]:
        for path in committed.others:
            if names.kind_of(path) is None and "." not in self._layout.runs:
                yield f"{path} is not a request: a request's name ends in .run.yaml."

    def _uncommitted(self) -> Iterator[str]:
        for line in self._changes():
            status, path = line[:2], line[3:]
            if names.kind_of(path) not in _INTENTS or "D" in status or self._layout.excludes(path):
                continue
            if status == "!!":
                yield f"{path} is ignored by git, so it has no effect. Commit it with `git add -f`."
            else:
                yield f"{path} has changes that are not committed. They count once they are."

    def _misplaced(self) -> Iterator[str]:
        if lost := [path for path in self._elsewhere() if not self._layout.excludes(path)]:
            yield (
                f"Only files under {self._layout.runs[0]}/ count, so these have no effect: "
                f"{listing(lost, 3)}. Move them there, or list them in `catalog.exclude`."
            )
