"""The requests and decisions that people have committed."""

import re
import tempfile
from collections import Counter
from collections.abc import Mapping
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING

from sfg.catalog import names
from sfg.catalog.layout import Layout
from sfg.catalog.text import printable
from sfg.gitstore.git import Git, GitError
from sfg.gitstore.index import marks_of, request_mark
from sfg.gitstore.records import Origin, RunRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.trees import CommitTree, layout_at

if TYPE_CHECKING:
    from sfg.catalog.submission import Submission

_PEEK_SECONDS = 30
# How nearly every request is named. There may be many thousands, and this is one step for each.
_PLAIN_REQUEST = re.compile(rf".*/({names.SLUG.pattern})\.run\.yaml")


class Committed:
    """What one commit has under its request folders."""

    def __init__(self, repo: Repository, commit: str) -> None:
        self.commit = commit
        self.tree = CommitTree(repo, commit)
        self.layout = layout_at(repo, commit)
        self._repo = repo
        self._parsed: dict[str, Submission] = {}
        self._unfolded = lru_cache(8)(self._list_unfolded)
        self.blobs = {
            path: blob
            for folder in self.layout.runs
            for path, blob in repo.objects.ids_under(commit, folder).items()
            if (path.endswith(".yaml") or names.is_yaml(path))
            and not (self.layout.exclude and self.layout.excludes(path))
        }
        self.names = {path: name for path in self.blobs if (name := _request_name(path))}
        self.others = [path for path in self.blobs if path not in self.names]
        self.decisions = [path for path in self.others if names.kind_of(path) == "decision"]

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
            for path, mark in self._unfolded(folded, only)
            if mark not in live
        ]

    def _list_unfolded(
        self, folded: frozenset[str], only: str | None
    ) -> list[tuple[str, str | None]]:
        """Two files of one name have no mark, since neither is ever settled."""
        named = {p: n for p, n in self.names.items() if n == only} if only else self.names
        uses, blobs = Counter(named.values()), self.blobs
        return [
            (path, mark)
            for path, name in named.items()
            if (mark := request_mark(name, blobs[path]) if uses[name] == 1 else None) not in folded
        ]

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
        return {name for p in paths if (name := _request_name(p)) and self.layout.holds_requests(p)}


def _request_name(path: str) -> str | None:
    if plain := _PLAIN_REQUEST.fullmatch(path):
        return plain[1]
    return names.slug(names.stem(path)) if names.kind_of(path) == "run" else None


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
