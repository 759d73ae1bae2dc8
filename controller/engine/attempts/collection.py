"""Putting what an attempt left into git: its code, its artifacts, its kept files and its logs."""

import errno
import os
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from sfg.catalog.reasons import Reason
from sfg.catalog.text import listing, one_line
from sfg.catalog.tree import within
from sfg.controller.engine.attempts import workspace
from sfg.controller.engine.attempts.host import AttemptError
from sfg.gitstore import files, leaks
from sfg.gitstore.objects import Identity, Objects
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.snapshots import matching
from sfg.gitstore.worktree import Worktree
from sfg.reconcilers.messages import Outcome


@dataclass
class Collection:
    """Each step keeps what it can. The first thing that cannot be kept fails the attempt."""

    objects: Objects
    redactor: Redactor
    unscanned: Sequence[str]
    ignored: Sequence[str] = ()
    snapshot: str | None = None
    artifacts: str | None = None
    kept: str | None = None
    logs: dict[str, str] = field(default_factory=dict)
    failure: AttemptError | None = None
    preserved: bool = False

    def preserve(self, worktree: Worktree) -> None:
        workspace.preserve(worktree)
        self.preserved = True

    def refuse(self, reason: Reason, message: str) -> None:
        self.failure = self.failure or AttemptError(reason, message)

    def overrule(self, reason: Reason, message: str) -> None:
        """A broken guard is the cause, whatever else went wrong: no retry may build on it."""
        standing = self.failure and self.failure.reason
        if standing not in (Reason.INTERRUPTED, Reason.SECRET_IN_RESULT):
            self.failure = AttemptError(reason, message)

    def take_code(self, worktree: Worktree, parent: str, message: str, author: Identity) -> None:
        snapshot = worktree.snapshot(
            parent, message, datetime.now(UTC), author, self.redactor, self.unscanned, self.ignored
        )
        self.snapshot = snapshot.commit
        if snapshot.leaked:
            self._refuse_leak(worktree, snapshot.leaked)
        if snapshot.dirty_submodules:
            self.preserve(worktree)
            self.refuse(
                Reason.SUBMODULE_CHANGED,
                f"It changed the submodule {listing(snapshot.dirty_submodules)}, which no commit "
                f"here can carry. The changes are still in {worktree.path}.",
            )

    def scan(self, worktree: Worktree, since: str) -> None:
        """For code that came as a commit, and so was not looked at as the snapshot was taken."""
        paths = worktree.changed(since, str(self.snapshot))
        if leaked := worktree.secrets_in(paths, since, self.redactor, self.unscanned):
            self._refuse_leak(worktree, leaked)

    def take_artifacts(self, folder: Path) -> None:
        if folder.resolve() != folder:
            self.refuse(Reason.INVALID_ENVELOPE, "$SFG_ARTIFACTS has become a link. Copy files in.")
            return
        paths, excess = files.measured(
            folder, files.files_in(folder) if folder.is_dir() else (), files.ARTIFACTS
        )
        self.artifacts = files.store_files(self.objects, folder, paths, self.redactor.data)
        if excess:
            self.refuse(Reason.LIMIT_EXCEEDED, excess)

    def take_kept(self, worktree: Worktree, keep: Sequence[str], copies: Sequence[str]) -> None:
        root = worktree.path
        paths, excess = files.measured(root, self._uncommitted(root, keep, copies), files.KEPT)
        if excess:
            self.refuse(Reason.LIMIT_EXCEEDED, excess)
        elif leaked := leaks.known_in(root, paths, self.redactor, self.objects, str(self.snapshot)):
            self._refuse_leak(worktree, {path: set() for path in leaked})
        else:
            self.kept = files.store_files(self.objects, root, paths)

    def _uncommitted(self, root: Path, keep: Sequence[str], copies: Sequence[str]) -> Iterator[str]:
        copied = matching(root, copies)
        for match in matching(root, keep):
            if (root / match).parent.resolve() != (root / match).parent:
                continue
            for path in files.files_in(root, match, links=True):
                is_copy = any(within(path, copy) for copy in copied)
                if not is_copy and self.objects.entry(str(self.snapshot), path) is None:
                    yield path

    def _refuse_leak(self, worktree: Worktree, leaked: Mapping[str, set[str]]) -> None:
        self.preserve(worktree)
        # The log and the conversation show it being written.
        self.redactor = self.redactor.plus(key for keys in leaked.values() for key in keys)
        message = (
            f"A secret is in {listing(leaked)}, which is left in {worktree.path} and in no commit."
        )
        self.overrule(Reason.SECRET_IN_RESULT, message)

    def take_logs(self, output: bytes, folder: Path | None) -> None:
        if output:
            self.logs["log.txt"] = self.objects.write_blob(self.redactor.data(output))
        for name in files.files_in(folder) if folder else ():
            content = self.redactor.data(Path(folder or "", name).read_bytes())
            self.logs[name] = self.objects.write_blob(content)

    def outcome(self) -> Outcome:
        failure = self.failure
        interrupted = failure is not None and failure.reason == Reason.INTERRUPTED
        return Outcome(
            state="interrupted" if interrupted else "failed" if failure else "succeeded",
            reason=failure.reason if failure else None,
            message=one_line(self.redactor.text(failure.message), 1000) if failure else None,
            retry_after=failure.retry_after if failure else None,
            snapshot=self.snapshot,
            artifacts=self.artifacts,
            kept=self.kept,
            logs=self.logs,
        )


def commit_message(run_id: str, stage: str, attempt: int, summary: str | None) -> str:
    subject = one_line(f"{stage}: {summary or 'unfinished work'}", 72)
    return f"{subject}\n\nSfg-Run: {run_id}\nSfg-Stage: {stage}\nSfg-Attempt: {attempt}"


def is_disk_full(error: Exception) -> bool:
    """By its words, since git and libgit2 pass on nothing else."""
    words = (os.strerror(errno.ENOSPC), os.strerror(errno.EDQUOT), "Out of diskspace")
    return any(said in str(error) for said in words)
