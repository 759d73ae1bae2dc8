"""GitHub's issues and pull requests, as far as sfg reads them."""

from datetime import datetime
from typing import Annotated

from msgspec import Meta, Raw, Struct

Moment = Annotated[datetime, Meta(tz=True)]


class User(Struct):
    login: str
    type: str = "User"


class Label(Struct):
    name: str


class Repository(Struct):
    id: int
    default_branch: str = ""


class Branch(Struct):
    """A pull request's head, or its base."""

    ref: str
    sha: Annotated[str, Meta(pattern=r"\A[0-9a-f]{1,64}\Z")]
    """It goes into addresses and git commands as it is."""
    user: User | None = None
    repo: Repository | None = None
    """None once a fork is deleted."""


class Issue(Struct, kw_only=True):
    number: int
    title: str
    html_url: str
    state: str
    created_at: Moment
    updated_at: Moment
    user: User | None = None
    body: str | None = None
    labels: list[Label] = []
    pull_request: dict[str, Raw] | None = None
    """In a list of issues, this is all that marks a pull request."""


class Pull(Issue, kw_only=True):
    head: Branch
    base: Branch
    draft: bool = False
    merged_at: Moment | None = None

    @property
    def is_fork(self) -> bool:
        return not (self.head.repo and self.base.repo and self.head.repo.id == self.base.repo.id)
