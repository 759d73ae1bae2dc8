"""Reading commits that anyone may have made, and following them back."""

import contextlib
from typing import NamedTuple

from sfg.gitstore.objects import Identity, ObjectError, Objects
from sfg.gitstore.repository import Repository


class Commit(NamedTuple):
    id: str
    parents: list[str]
    author: Identity
    message: str

    @property
    def subject(self) -> str:
        return self.message.partition("\n")[0]


def commit_at(objects: Objects, commit: str) -> Commit:
    """pygit2 trusts the commit's `encoding` header, and raises if that is wrong."""
    made = objects.commit(commit)
    raw = made.author.raw_name, made.author.raw_email, made.raw_message
    name, email, message = (text.decode(errors="replace") for text in raw)
    with contextlib.suppress(LookupError, ValueError):
        name = made.author.name
    return Commit(commit, objects.parents(commit), Identity(name, email), message)


def commits(repo: Repository, *revisions: str) -> list[Commit]:
    """Those that `git rev-list` gives, the newest first."""
    listed = repo.git.text("rev-list", "--topo-order", *revisions, "--")
    return [commit_at(repo.objects, commit) for commit in listed.split()]


def oldest_commit(objects: Objects, tip: str) -> str:
    """As far back along the first parents as this clone can go."""
    while (parents := objects.parents(tip)) and parents[0] in objects:
        tip = parents[0]
    return tip


def first_commit(objects: Objects, tip: str) -> str:
    """What tells a run from every other, even one of the same name. No later commit will do."""
    if missing := objects.parents(oldest := oldest_commit(objects, tip)):
        raise ObjectError(f"The commit {missing[0][:12]} is missing or damaged.")
    return oldest
