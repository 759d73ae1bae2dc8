"""The user's checkout, as the verbs meet it: paths that are typed, and edits not yet committed."""

import os
from pathlib import Path

from sfg.catalog import names
from sfg.gitstore.repository import Repository


def from_root(repo: Repository, typed: str) -> str:
    """A path as it was typed in this folder, from the repository's root. An id stays as it is."""
    path = Path(os.path.normpath(Path.cwd() / typed))
    path = path.parent.resolve() / path.name
    if repo.checkout and path.exists() and path.is_relative_to(repo.checkout):
        return path.relative_to(repo.checkout).as_posix()
    return typed


def id_or_path(repo: Repository, typed: str) -> str:
    """Of a pipeline or an eval, as the catalog knows it."""
    return from_root(repo, typed) if names.is_yaml(typed) else typed


def uncommitted(repo: Repository, *pathspecs: str, ignored: bool = False) -> list[str]:
    """The files that differ from HEAD's, new ones included."""
    if repo.checkout is None:
        return []
    options = ["--porcelain", "-z", "--no-renames", "-uall", *["--ignored"] * ignored]
    lines = repo.git.fields("--no-optional-locks", "status", *options, "--", *pathspecs)
    return [line[3:] for line in lines]
