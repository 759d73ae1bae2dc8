"""A linked worktree that attempts run in, one after another.

sfg keeps its own index and its own note of the commit, and shows the stage a copy of each. So
whatever a stage does with git (commit, stash, switch branch), its snapshot is its files.
"""

import contextlib
import json
import os
import re
import shlex
import shutil
import subprocess
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from typing import NamedTuple

from sfg.catalog import limits
from sfg.catalog.errors import SfgError
from sfg.catalog.writes import allows
from sfg.gitstore import leaks, snapshots, submodules
from sfg.gitstore.files import remove, still_there
from sfg.gitstore.git import Git
from sfg.gitstore.objects import Identity, Objects
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.repository import Repository

_SETTINGS = (
    "core.sparseCheckout=false",
    "core.ignoreStat=false",
    "core.untrackedCache=false",
    "status.showStash=false",
    *submodules.LFS_SETTINGS,
)
_ADMIN_FILES = ("HEAD", "commondir", "gitdir", "index")


class Snapshot(NamedTuple):
    commit: str
    leaked: dict[str, set[str]]
    """Files that were left out because they hold a secret, with those that were not known."""
    dirty_submodules: list[str]
    """Submodules with changes, which no commit of this repository can carry."""


class Worktree:
    """`folder` holds the worktree, and beside it what sfg knows about it."""

    in_place = False
    mends_git = True
    """False where a person works: their HEAD, commits and stashes are left as they are."""

    def __init__(self, repo: Repository, folder: Path, name: str) -> None:
        self.folder, self.modules = folder, folder / "modules"
        self.path = folder / "worktree"
        self.objects = Objects(repo.common_dir)
        self._repo_dir = repo.checkout or repo.git_dir
        self.admin = repo.common_dir / "worktrees" / name
        self.index = folder / "index"
        self._local_file = folder / "local.json"
        self._commit: str | None = None
        self._cleaning: subprocess.Popen[bytes] | None = None
        self._submodules: list[str] = []
        self.local: set[str] = set()
        """Paths that are neither cleared nor committed: those of `setup`, `copy` and `caches`."""
        if self._local_file.exists():
            self.local = set(json.loads(self._local_file.read_text()))
        settings = [*filters_started_in(self._repo_dir, repo), *_SETTINGS]
        places = {"GIT_DIR": self.admin, "GIT_WORK_TREE": self.path, "GIT_INDEX_FILE": self.index}
        self._git = Git(self.path, {key: str(path) for key, path in places.items()}, settings)

    def move_to(self, commit: str) -> None:
        """Make the files those of the commit, and clear all else but the local paths."""
        if self._commit is None:
            self.path.mkdir(parents=True)
        cleaned = self._finish_cleaning()
        self._link(commit)
        if commit != self._commit:
            self._git.call("read-tree", "--reset", "-u", commit)
        if self._commit is not None and (not cleaned or self._submodules):
            self._clean()
        if self._submodules or self.objects.entry(commit, ".gitmodules"):
            modules = list(submodules.submodules(Repository(self._repo_dir), commit))
            submodules.check_out(modules, self.path, self.modules)
            self._submodules = [module.path for module in modules]
        self._commit = commit
        self._share_index()

    def _clean_command(self) -> list[str]:
        return ["clean", "-qffdx", *(f"--exclude=/{_literal(path)}" for path in self.local)]

    def _clean(self) -> None:
        if self._git.call(*self._clean_command(), ok=(0, 1))[0] != 0:
            # Some tools leave read-only folders, Go's module cache for one.
            for folder, _, _ in os.walk(self.path):
                Path(folder).chmod(0o755)
            self._git.call(*self._clean_command())

    def begin_cleaning(self) -> None:
        """Get ahead with the next `move_to`, while the last attempt is being recorded."""
        with contextlib.suppress(SfgError, OSError):  # Then `move_to` cleans, or says why not.
            self._cleaning = self._git.start(*self._clean_command())

    def _finish_cleaning(self) -> bool:
        process, self._cleaning = self._cleaning, None
        if process is not None:
            process.communicate()
        return process is not None and process.returncode == 0

    def rebuild_index(self, commit: str) -> None:
        """After a crash, which may have come in the middle of a snapshot."""
        self._link(commit)
        for stale in self.folder.glob("index*"):
            stale.unlink()
        self._git.call("read-tree", commit)

    def _link(self, commit: str) -> None:
        """Register the worktree as gitrepository-layout(5) describes, or mend that.

        `git worktree add` would copy the user's sparse checkout, and two at once can collide.
        """
        if not self.mends_git:
            return
        pointer, target = self.path / ".git", f"gitdir: {self.admin}\n"
        if not pointer.is_file() or pointer.read_bytes() != os.fsencode(target):
            remove(pointer)
            pointer.write_bytes(os.fsencode(target))
        if not self.admin.exists():
            # Complete before it appears, or it would break the user's own git commands.
            draft = self.admin.parent.parent / "sfg" / self.admin.name
            draft.mkdir(parents=True, exist_ok=True)
            (draft / "commondir").write_text("../..\n")
            (draft / "gitdir").write_bytes(os.fsencode(f"{pointer}\n"))
            (draft / "HEAD").write_text(f"{commit}\n")
            self.admin.parent.mkdir(exist_ok=True)
            draft.rename(self.admin)
        for leftover in self.admin.iterdir():
            if leftover.name not in _ADMIN_FILES:
                remove(leftover)
        head = self.admin / "HEAD"
        if not head.is_file() or head.read_bytes() != f"{commit}\n".encode():
            draft = self.admin / "HEAD.new"
            draft.write_text(f"{commit}\n")
            draft.replace(head)

    def _share_index(self) -> None:
        """Git replaces an index and never edits it, so a hard link is a safe copy."""
        shared = self.admin / "index"
        shared.unlink(missing_ok=True)
        try:
            shared.hardlink_to(self.index)
        except OSError:
            shutil.copy2(self.index, shared)

    def fingerprint(self, patterns: Sequence[str]) -> str:
        """Changes when the tracked files that match do."""
        globs = [f":(glob){pattern}" for pattern in patterns]
        return self._git.text("ls-files", "--stage", "--", *globs) if globs else ""

    def changed(self, old: str, new: str) -> list[str]:
        return self._git.fields("diff-tree", "-r", "-z", "--name-only", "--no-renames", old, new)

    def mark_disturbed(self) -> None:
        """Something is about to run after the snapshot, so the next move cannot be skipped."""
        self._commit = ""

    def keep_local(self, paths: Iterable[str]) -> None:
        if not (paths := {path.rstrip("/") for path in paths}) <= self.local:
            self.local |= paths
            draft = self._local_file.with_suffix(".new")
            draft.write_text(json.dumps(sorted(self.local)))
            draft.replace(self._local_file)

    def adopt_untracked(self) -> None:
        """After `copy` or `setup`: what is new is local, and tracked files are put back."""
        assert self._commit is not None
        self._link(self._commit)
        found = snapshots.survey(self._git, "-uall", "--ignored=matching", apart_from=self.local)
        if len(found.new) > limits.UNIGNORED_LOCAL_FILES:
            raise SfgError(
                f"`worktree.setup` or `copy` brings more than {limits.UNIGNORED_LOCAL_FILES:,} "
                f"files that git does not ignore, such as {found.new[-1]}. Ignore them."
            )
        self.keep_local([*found.new, *found.ignored])
        if found.changed:
            self._git.call("read-tree", "--reset", "-u", self._commit)
        self._share_index()

    def snapshot(
        self,
        parent: str,
        message: str,
        now: datetime,
        author: Identity,
        redactor: Redactor,
        unscanned: Sequence[str] = (),
        ignored: Sequence[str] = (),
    ) -> Snapshot:
        """Commit what has changed since `parent`, the commit that the worktree was moved to."""
        if not self.path.is_dir() or not self.index.exists():
            raise SfgError(f"The worktree {self.path} was deleted while it was in use.")
        self._link(parent)
        found = self._survey()
        paths = [*found.changed, *(path for path in found.new if not allows(ignored, path))]
        leaked = self.secrets_in(paths, parent, redactor, unscanned)
        commit = parent
        if safe := [path for path in paths if path not in leaked]:
            tree = snapshots.write_tree(self._git, safe)
            if tree != self.objects.tree_id(parent):
                said = redactor.plus(key for keys in leaked.values() for key in keys).text(message)
                commit = self.objects.write_commit(tree, [parent], said, now, author)
        self._commit = commit
        dirty = [*found.dirty_submodules, *submodules.with_changes(self.path, self.modules)]
        return Snapshot(commit, leaked, list(dict.fromkeys(dirty)))

    def secrets_in(
        self, paths: Sequence[str], since: str, redactor: Redactor, unscanned: Sequence[str]
    ) -> dict[str, set[str]]:
        """A known secret counts in any file. What only looks like one, not in `unscanned`."""
        known = leaks.known_in(self.path, paths, redactor, self.objects, since)
        scanned = [path for path in paths if not allows(unscanned, path)]
        shaped = leaks.shaped_like_keys(self.path, scanned, self._git, since)
        return {path: set[str]() for path in known} | shaped

    def _survey(self) -> snapshots.Survey:
        while True:
            found = snapshots.survey(self._git, "-uall", apart_from=self.local)
            # Git lists a folder, and not its files, only if it is a repository of its own.
            nested = [self.path / path / ".git" for path in found.new if path.endswith("/")]
            if not any(map(os.path.lexists, nested)):
                return found
            if not self.mends_git:
                raise SfgError(
                    f"{nested[0].parent} is a repository of its own, which no commit here can "
                    "carry. Move it out, or delete its .git."
                )
            for repository in nested:
                remove(repository)

    def remove(self) -> None:
        self._finish_cleaning()
        remove(self.admin)
        remove(self.folder)
        self._commit, self.local, self.mends_git = None, set(), True


def filters_started_in(folder: Path, repo: Repository) -> list[str]:
    """Git starts a filter in the worktree, where `./strip.sh` would be whatever a stage wrote."""
    there = shlex.quote(str(folder)).replace("%", "%%")
    commands = repo.filters().items()
    return [
        f"{key}=cd {there} && {run}" for key, run in commands if not key.startswith("filter.lfs.")
    ]


def vanished(repo: Repository) -> Iterator[Path]:
    """What git still has on record of worktrees that are gone, or were never finished."""
    yield from repo.private_dir.glob("sfg-*")
    for pointer in still_there(repo.common_dir, "worktrees/*/gitdir"):
        with contextlib.suppress(FileNotFoundError):
            if not Path(os.fsdecode(pointer.read_bytes()).strip()).parent.exists():
                yield pointer.parent


def _literal(path: str) -> str:
    """The path as an ignore pattern that matches nothing else."""
    return re.sub(r"[][*?\\ ]", r"\\\g<0>", path)
