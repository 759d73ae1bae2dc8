"""The requests and decisions that people have committed, and those that they nearly have."""

import tempfile
from collections import Counter
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from sfg.catalog import names
from sfg.catalog.layout import Layout
from sfg.catalog.text import listing, printable
from sfg.gitstore.git import Git, GitError
from sfg.gitstore.index import marks_of, request_mark
from sfg.gitstore.records import Origin, RunRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.trees import CommitTree, layout_at

if TYPE_CHECKING:
    from sfg.catalog.submission import Submission

_PEEK_SECONDS = 30
_INTENTS = ("run", "decision")


class Committed:
    """What one commit has under its request folders."""

    def __init__(self, repo: Repository, commit: str) -> None:
        self.commit = commit
        self.tree = CommitTree(repo, commit)
        self.layout = layout_at(repo, commit)
        self._repo = repo
        self._parsed: dict[str, Submission] = {}
        self._unfolded = lru_cache(2)(self._list_unfolded)
        self.blobs = {
            path: entry.id
            for folder in self.layout.runs
            for path, entry in repo.objects.walk(commit, folder)
            if names.is_yaml(path) and not self.layout.excludes(path)
        }
        self.names = {path: _name(path) for path in self.blobs if names.kind_of(path) == "run"}
        self.decisions = [path for path in self.blobs if names.kind_of(path) == "decision"]

    def origin(self, path: str) -> Origin:
        commit, author = self._repo.last_change(self.commit, path) or (None, None)
        return Origin(
            route="file", author=author, path=printable(path), blob=self.blobs[path], commit=commit
        )

    def unsettled(
        self, runs: Mapping[str, RunRecord], folded: frozenset[str], only: str | None = None
    ) -> "list[Submission]":
        """The requests that may have news. One that a run started from, unchanged, is not read."""
        live = {mark for run in runs.values() if run.state != "cancelled" for mark in marks_of(run)}
        return [
            self._submission(path)
            for path, name, mark in self._unfolded(folded)
            if only in (None, name) and mark not in live
        ]

    def _list_unfolded(self, folded: frozenset[str]) -> list[tuple[str, str, str | None]]:
        """Two files of one name have no mark, since neither is ever settled."""
        uses = Counter(self.names.values())
        marked = (
            (path, name, request_mark(name, self.blobs[path]) if uses[name] == 1 else None)
            for path, name in self.names.items()
        )
        return [(path, name, mark) for path, name, mark in marked if mark not in folded]

    def _submission(self, path: str) -> "Submission":
        from sfg.catalog.submission import from_file

        if path not in self._parsed:
            self._parsed[path] = from_file(self.tree, path)
        return self._parsed[path]

    def older_than_tip(self) -> set[str] | None:
        """The names of the requests that the commit's parent has too. None if that is unknown."""
        if not (parents := self._repo.objects.parents(self.commit)) or not self.names:
            return set()
        if parents[0] in self._repo.objects:
            paths = CommitTree(self._repo, parents[0]).paths()
        elif (peeked := _peek_at_parent(self._repo, self.layout, self.commit)) is not None:
            paths = peeked
        else:
            return None
        requests = (p for p in paths if names.kind_of(p) == "run" and self.layout.holds_requests(p))
        return set(map(_name, requests))


def _name(path: str) -> str:
    return names.slug(names.stem(path))


def _peek_at_parent(repo: Repository, layout: Layout, commit: str) -> list[str] | None:
    """The files of a parent that a shallow clone lacks, asked of the remote. Nothing is kept."""
    with tempfile.TemporaryDirectory(prefix="sfg-") as scratch:
        try:
            Git(Path(scratch)).call("init", "-q", "--bare", "--template=")
            settings = [f"include.path={repo.common_dir / 'config'}", "maintenance.auto=false"]
            git = Git(repo.checkout or repo.git_dir, {"GIT_DIR": scratch}, settings)
            options = ("-q", "--depth=2", "--filter=blob:none", "--no-tags")
            git.call("fetch", *options, layout.remote or "origin", commit, timeout=_PEEK_SECONDS)
            return git.fields("ls-tree", "-rz", "--name-only", "--full-tree", f"{commit}^")
        except GitError:
            return None


def strays(repo: Repository, committed: Committed) -> Iterator[str]:
    """A line for each request or decision that will have no effect where and as it is."""
    layout = committed.layout
    for path in committed.blobs:
        if names.kind_of(path) is None and "." not in layout.runs:
            yield f"{path} is not a request: a request's name ends in .run.yaml."
    if repo.checkout is None:
        return
    yield from _uncommitted(repo, layout)
    everywhere = [f":(icase)*.{kind}.y*ml" for kind in _INTENTS]
    listed = repo.git.fields("ls-files", "-zco", "--exclude-standard", "--", *everywhere)
    if lost := [p for p in listed if not layout.holds_requests(p) and not layout.excludes(p)]:
        yield (
            f"Only files under {layout.runs[0]}/ count, so these have no effect: "
            f"{listing(lost, 3)}. Move them there, or list them in `catalog.exclude`."
        )


def _uncommitted(repo: Repository, layout: Layout) -> Iterator[str]:
    if not any((repo.needs_checkout() / folder).exists() for folder in layout.runs):
        return
    options = ("--porcelain", "-z", "--no-renames", "-uall", "--ignored=traditional")
    folders = (f":(literal){folder}" for folder in layout.runs)
    for line in repo.git.fields("--no-optional-locks", "status", *options, "--", *folders):
        status, path = line[:2], line[3:]
        if names.kind_of(path) not in _INTENTS or "D" in status or layout.excludes(path):
            continue
        if status == "!!":
            yield f"{path} is ignored by git, so it has no effect. Commit it with `git add -f`."
        else:
            yield f"{path} has changes that are not committed. They count once they are."
