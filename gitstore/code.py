"""Code commits: merging and comparing them with no working tree, and publishing a result."""

from collections.abc import Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from sfg.catalog.errors import SfgError
from sfg.catalog.text import printable
from sfg.gitstore.files import still_there
from sfg.gitstore.git import GitError
from sfg.gitstore.records import Merged, RunRecord
from sfg.gitstore.refs import LostRaceError, Refs, Update
from sfg.gitstore.repository import Repository


class Publication(NamedTuple):
    moved: bool
    obstacle: str | None = None


def merge(repo: Repository, commits: Sequence[str], subject: str) -> Merged:
    """The commits' merge. The same commits always give the same one, so it can be made again."""
    independent = repo.git.text("merge-base", "--independent", *commits).split()
    heads = [commit for commit in commits if commit in independent]
    if len(heads) == 1:
        return Merged(commit=heads[0])
    objects = repo.objects
    when = datetime.fromtimestamp(max(objects.commit(head).commit_time for head in heads), UTC)
    merged, conflicts = heads[0], dict[str, None]()
    for count, head in enumerate(heads[1:], start=2):
        options = ("--write-tree", "-z", "--name-only", "--no-messages")
        tree, *paths = repo.git.fields("merge-tree", *options, merged, head, ok=(0, 1))
        conflicts |= dict.fromkeys(printable(path) for path in paths if path)
        merged = objects.write_commit(tree, heads[:count], subject, when)
    return Merged(commit=merged, conflicts=tuple(conflicts))


def clean_merge(repo: Repository, ours: str, theirs: str) -> str | None:
    """Its tree. None if they conflict, or have no history in common."""
    try:
        merged = merge(repo, [ours, theirs], "Try a merge")
    except GitError:
        return None
    return None if merged.conflicts else repo.objects.tree_id(merged.commit)


def changed_paths(repo: Repository, old: str, new: str) -> list[str]:
    """Between two commits or trees. A renamed file has both its names."""
    return repo.git.fields("diff-tree", "-r", "-z", "--name-only", "--end-of-options", old, new)


def publish(repo: Repository, refs: Refs, run: RunRecord) -> Publication:
    """Move the branch to the result, unless nothing changed or the branch is not sfg's to move."""
    branch, expected, base, result = run.branch, run.branch_was, str(run.base), str(run.result)
    ref = f"refs/heads/{branch}"
    if (tip := repo.ref(ref)) == result != base:
        return Publication(moved=True)
    if changes_nothing(repo, run):
        return Publication(moved=False)
    if is_in_use(repo, ref):
        return Publication(False, f"{branch} is checked out")
    try:
        refs.update([Update(ref, expected if tip else None, result)], durable=True)
    except LostRaceError:
        return Publication(False, f"{branch} has other commits" if tip else f"{branch} has moved")
    except SfgError as error:
        if "exists; cannot create" not in str(error):
            raise
        return Publication(False, f"another branch's name is in the way of {branch}")
    return Publication(moved=True)


def changes_nothing(repo: Repository, run: RunRecord) -> bool:
    is_same = repo.objects.tree_id(str(run.result)) == repo.objects.tree_id(str(run.base))
    return is_same and run.branch_was in (None, run.base)


def is_in_use(repo: Repository, ref: str) -> bool:
    """Whether some worktree has the branch checked out, or is rebasing it."""
    if f"branch {ref}" in repo.git.fields("worktree", "list", "--porcelain", "-z"):
        return True
    rebases = ("rebase-*/head-name", "worktrees/*/rebase-*/head-name")
    files = (file for pattern in rebases for file in still_there(repo.common_dir, pattern))
    return any(file.read_text().strip() == ref for file in files)
