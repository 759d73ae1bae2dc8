"""What has happened in a repository, from the lists that GitHub keeps of it. For one poll."""

from collections.abc import Iterator
from datetime import datetime
from http import HTTPStatus
from itertools import takewhile, tee
from typing import Any, NamedTuple, TypeVar

from msgspec import Raw, Struct, field

from sfg.catalog.trigger_github import Subject
from sfg.controller.github.client import PAGE, Client, GitHubError

_LATEST = {"state": "all", "direction": "desc"}
_RENAMED = {"renamed": "edited"}


class User(Struct):
    login: str


class Label(Struct):
    name: str


class _Repository(Struct):
    id: int
    default_branch: str = ""


class _End(Struct):
    ref: str
    sha: str
    user: User | None = None
    repo: _Repository | None = None


class Issue(Struct, kw_only=True):
    number: int
    title: str
    html_url: str
    state: str
    created_at: datetime
    updated_at: datetime
    user: User | None = None
    body: str | None = None
    labels: list[Label] = []
    pull_request: dict[str, Raw] | None = None

    @property
    def at(self) -> int:
        return int(self.created_at.timestamp())


class Pull(Issue, kw_only=True):
    head: _End
    base: _End
    draft: bool = False
    merged_at: datetime | None = None

    @property
    def at(self) -> int:
        return int(self.updated_at.timestamp())

    @property
    def is_fork(self) -> bool:
        return not (self.head.repo and self.base.repo and self.head.repo.id == self.base.repo.id)


class _Entry(Struct):
    id: int
    event: str
    created_at: datetime
    actor: User | None = None
    issue: Issue | None = None
    label: Label | None = None

    @property
    def at(self) -> int:
        return int(self.created_at.timestamp())


class Review(Struct):
    id: int
    state: str
    html_url: str
    user: User | None = None
    body: str | None = None
    submitted: datetime | None = field(default=None, name="submitted_at")
    """None while it is a draft."""


class Happening(NamedTuple):
    key: str
    kind: str
    at: int
    issue: Issue
    sender: User | None
    label: Label | None = None
    review: Review | None = None

    @property
    def subject(self) -> Subject:
        is_pull = isinstance(self.issue, Pull) or self.issue.pull_request is not None
        return "pull" if is_pull else "issue"


Listed = TypeVar("Listed", Issue, Pull, _Entry)
Found = tuple[list[Happening], int]
"""With the time of the list's newest entry."""


class Lists:
    """Each is asked for once, and only as far back as someone reads. `since` None: its top."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._begun: dict[object, Iterator[Any]] = {}

    def _all(self, path: str, kind: type[Any], **query: str) -> Iterator[Any]:
        name = path, *query.items()
        begun = self._begun.get(name) or self._client.pages(path, kind, **query)
        self._begun[name], own = tee(begun)
        return own

    def _newest(
        self, path: str, kind: type[Listed], since: int | None, **query: str
    ) -> tuple[list[Listed], int]:
        try:
            top = next((entry.at for entry in self._all(path, kind, **query)), 0)
        except GitHubError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            raise GitHubError(f"{error} Check `repo`, and that the token can read it.") from None
        oldest = top if since is None else since
        return list(takewhile(lambda e: e.at >= oldest, self._all(path, kind, **query))), top

    def openings(self, since: int | None) -> Found:
        """Pull requests are issues too."""
        issues, top = self._newest("issues", Issue, since, sort="created", **_LATEST)
        return [
            Happening(f"opened {i.number}", "opened", i.at, i, i.user) for i in issues[::-1]
        ], top

    def log(self, since: int | None) -> Found:
        """Only this list says who closed, merged or labelled something."""
        entries, top = self._newest("issues/events", _Entry, since)
        found = [
            Happening(
                f"event {e.id}", _RENAMED.get(e.event, e.event), e.at, e.issue, e.actor, e.label
            )
            for e in reversed(entries)
            if e.issue
        ]
        return found, top

    def reviews(self, since: int | None) -> Found:
        """By when they were submitted: an id is as old as the draft."""
        pulls, top = self.changed_pulls(since)
        found = [
            Happening(f"review {r.id}", "submitted", at, pull, r.user, review=r)
            for pull in pulls
            for r in self._all(f"pulls/{pull.number}/reviews", Review)
            if r.submitted and (at := int(r.submitted.timestamp()))
        ]
        return found, top

    def changed_pulls(self, since: int | None) -> tuple[list[Pull], int]:
        pulls, top = self._newest("pulls", Pull, since, sort="updated", **_LATEST)
        if len(pulls) >= PAGE:
            # One that changed between two pages has moved to the first, and was on neither.
            pulls += Lists(self._client)._newest("pulls", Pull, top, sort="updated", **_LATEST)[0]
        return list({pull.number: pull for pull in pulls}.values()), top

    def open_pulls(self) -> Iterator[Pull]:
        return self._all("pulls", Pull, state="open")
