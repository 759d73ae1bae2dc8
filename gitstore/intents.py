"""The requests and decisions that people have committed."""

import tempfile
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sfg.catalog import names
from sfg.catalog.layout import Layout
from sfg.catalog.text import printable
from sfg.gitstore.git import Git, GitError
from sfg.gitstore.index import Index, request_key, settled_keys
from sfg.gitstore.records import Origin, RunRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.trees import CommitTree, layout_at
from sfg.gitstore.unfolded import Unfolded, request_name

if TYPE_CHECKING:
    from sfg.catalog.submission import Submission

_PEEK_SECONDS = 30


class Committed:
    """What one commit has under its request folders, less the files that folded runs used."""

    def __init__(self, repo: Repository, commit: str, indexes: Sequence[Index]) -> None:
        self.commit = commit
        self.tree = CommitTree(repo, commit)
        self.layout = layout_at(repo, commit)
        self._repo = repo
        self._parsed: dict[str, Submission] = {}
        self.unfolded = Unfolded(repo, commit, self.layout, indexes)
        self.blobs = self.unfolded.blobs
        self.names = {path: name for path in self.blobs if (name := request_name(path))}
        self.others = [path for path in self.blobs if path not in self.names]
        self.decisions = [path for path in self.others if names.kind_of(path) == "decision"]

    def origin(self, path: str) -> Origin:
        commit, author = self._repo.last_change(self.commit, path) or (None, None)
        return Origin(
            route="file", author=author, path=printable(path), blob=self.blobs[path], commit=commit
        )

    def unsettled(
        self, runs: Mapping[str, RunRecord], only: str | None = None
    ) -> "list[Submission]":
        """The requests that may have news. One that a run started from, unchanged, is not read."""
        live = {
            key for run in runs.values() if run.state != "cancelled" for key in settled_keys(run)
        }
        uses = Counter(self.names.values())
        return [
            self._submission(path)
            for path, name in self.names.items()
            if only in (None, name)
            if uses[name] > 1 or request_key(name, self.blobs[path]) not in live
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
        return {name for p in paths if (name := request_name(p)) and self.layout.holds_requests(p)}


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
