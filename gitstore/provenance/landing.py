"""Where a commit stands to the watched branch, and whether it is a given result brought onto it.

Only the branch's first-parent history counts as the branch: all that it has merged is among its
ancestors too, whatever came along.
"""

from collections.abc import Iterator
from itertools import takewhile

from sfg.gitstore import code
from sfg.gitstore.commits import Commit, commits
from sfg.gitstore.provenance.trailers import claims
from sfg.gitstore.repository import Repository

_RECENT = 20


class Landing:
    def __init__(self, repo: Repository, commit: str, watched: str) -> None:
        self._repo, self._objects, self.commit = repo, repo.objects, commit
        self.tree = repo.objects.tree_id(commit)
        later = self._listed("--first-parent", watched, f"^{commit}")
        meeting = self._parent(later[-1]) if later else watched
        self.is_on_branch = meeting == commit
        self.onto = self._parent(commit) if self.is_on_branch else meeting
        """The branch's newest commit that it builds on. None if they have none in common."""
        having = set(self._listed("--ancestry-path", watched, f"^{commit}"))
        self.before = next((c for c in later if c not in having), meeting)
        """The branch, up to where it merged the commit, if it has."""

    def _listed(self, *revisions: str) -> list[str]:
        return self._repo.git.text("rev-list", *revisions, "--").split()

    def _parent(self, commit: str) -> str | None:
        parents = self._objects.parents(commit)
        return parents[0] if parents and parents[0] in self._objects else None

    def brings(self) -> list[Commit]:
        """The commits that it adds to the branch, the newest first."""
        if self.onto is None:
            return commits(self._repo, f"-{_RECENT}", self.commit)
        return commits(self._repo, self.commit, f"^{self.onto}")

    def recent(self) -> list[Commit]:
        return commits(self._repo, f"-{_RECENT}", self.commit)

    def merged_onto(self, result: str) -> str | None:
        """The commit of the branch whose clean merge with the result gives this very tree."""
        fresh = (c for c in self._starts(result) if self._objects.tree_id(c) != self.tree)
        return next(
            (c for c in fresh if code.clean_merge(self._repo, c, result) == self.tree), None
        )

    def _starts(self, result: str) -> Iterator[str]:
        if self.is_on_branch:
            # A rebase has put as many commits on the branch as the result has of its own.
            rebased = len(self._listed(result, f"^{self.commit}"))
            line = commits(self._repo, "--first-parent", f"-{rebased + 1}", self.commit)
            copies = len([*takewhile(lambda commit: claims(commit.message), line[:-1])])
            yield from (commit.id for commit in line[copies:1:-1])
        yield from filter(None, [self.onto])
        parents = self._objects.parents(self.commit)
        if self.is_on_branch and parents[:-1] == [result]:
            # The branch was merged into the result, and then moved forward to that.
            yield parents[-1]
