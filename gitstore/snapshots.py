"""Turning what is in a working tree into a commit, through an index of sfg's own."""

import shutil
import tempfile
from collections.abc import Iterable, Sequence
from datetime import datetime
from itertools import accumulate
from pathlib import Path
from typing import NamedTuple

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.gitstore.git import Git, nul_joined
from sfg.gitstore.leaks import known_in
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.repository import Repository

UNCOMMITTED = "Uncommitted changes"
"""The message of the commit that `--dirty` makes."""
# How many fields stand before the path, in each kind of line of `git status --porcelain=v2`.
_FIELDS_BEFORE_PATH = {"1": 8, "u": 10, "?": 1, "!": 1}


class Survey(NamedTuple):
    changed: list[str]
    """Tracked files that differ or are gone."""
    new: list[str]
    """Where a name ends in `/`, the whole folder."""
    ignored: list[str]
    dirty_submodules: list[str]


def survey(git: Git, *options: str, apart_from: Iterable[str] = ()) -> Survey:
    found, left_out = Survey([], [], [], []), set(apart_from)
    # To look inside a submodule, git would run there, and obey whatever settings it found.
    fixed = ("--porcelain=v2", "-z", "--no-renames", "--ignore-submodules=dirty")
    for line in git.fields("status", *fixed, *options):
        if line[0] not in _FIELDS_BEFORE_PATH:
            continue
        *fields, path = line.split(" ", _FIELDS_BEFORE_PATH[line[0]])
        if line[0] in "?!":
            if left_out.isdisjoint(accumulate(path.rstrip("/").split("/"), "{}/{}".format)):
                (found.new if line[0] == "?" else found.ignored).append(path)
        elif fields[2].startswith("S") and fields[2] != "S...":
            found.dirty_submodules.append(path)
        else:
            found.changed.append(path)
    return found


def write_tree(git: Git, paths: Sequence[str]) -> str:
    """Bring those paths of the index up to date, and write it out."""
    options = ("--add", "--remove", "--replace", "-z", "--stdin")
    git.call("update-index", *options, stdin=nul_joined(paths))
    return git.text("write-tree")


def matching(root: Path, patterns: Iterable[str]) -> list[str]:
    """The paths under `root` that the globs match."""
    found = (path for pattern in patterns if pattern != "." for path in root.glob(pattern))
    paths = {path.relative_to(root).as_posix() for path in found}
    return sorted(path for path in paths if ".git" not in path.split("/"))


def snapshot_checkout(
    repo: Repository, private: Iterable[str], redactor: Redactor, now: datetime
) -> str:
    """A commit of the user's working tree as it stands, on no branch, without `private` files."""
    root, head = repo.needs_checkout(), repo.head()
    with tempfile.TemporaryDirectory(prefix="sfg-") as scratch:
        index = Path(scratch, "index")
        if (repo.git_dir / "index").exists():
            shutil.copy2(repo.git_dir / "index", index)
        git = Git(root, {"GIT_DIR": str(repo.git_dir), "GIT_INDEX_FILE": str(index)})
        found = survey(git, "-uall", apart_from=matching(root, private))
        paths = [*found.changed, *found.dirty_submodules, *(p for p in found.new if p[-1] != "/")]
        if unsafe := known_in(root, paths, redactor, repo.objects, head):
            raise SfgError(
                f"--dirty would commit a secret, in {listing(unsafe)}. Add the file to "
                ".gitignore, and to `worktree.copy` if stages need it."
            )
        tree = write_tree(git, paths)
    if tree == repo.objects.tree_id(head):
        return head
    return repo.objects.write_commit(tree, [head], UNCOMMITTED, now, repo.user())
