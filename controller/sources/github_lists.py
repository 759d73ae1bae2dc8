"""What has happened in a repository, from the lists that GitHub keeps of it. For one poll."""

from collections.abc import Iterator
from http import HTTPStatus
from itertools import takewhile, tee
from typing import Any, NamedTuple, TypeVar

from msgspec import Struct, field

from sfg.catalog.trigger_github import Subject
from sfg.controller.github.client import PAGE, Client, GitHubError
from sfg.controller.github.resources import Issue, Label, Moment, Pull, User

_LATEST = {"state": "all", "direction": "desc"}


class _Entry(Struct):
    id: int
    event: str
    created_at: Moment
    actor: User | None = None
    issue: Issue | None = None
    label: Label | None = None

    @property
    def kind(self) -> str:
        return "edited" if self.event == "renamed" else self.event


class Review(Struct):
    id: int
    state: str
    html_url: str
    user: User | None = None
    body: str | None = None
    submitted: Moment | None = field(default=None, name="submitted_at")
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


def listed_at(entry: Issue | _Entry) -> int:
    """The time by which its list is sorted, in seconds."""
    return int((entry.updated_at if isinstance(entry, Pull) else entry.created_at).timestamp())


class Lists:
    """Each is asked for once, and only as far back as `since`, or else for its newest entries."""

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
            top = next(map(listed_at, self._all(path, kind, **query)), 0)
        except GitHubError as error:
            if error.status != HTTPStatus.NOT_FOUND:
                raise
            raise GitHubError(f"{error} Check `repo`, and that the token can read it.") from None
        oldest = top if since is None else since
        entries = self._all(path, kind, **query)
        return list(takewhile(lambda entry: listed_at(entry) >= oldest, entries)), top

    def openings(self, since: int | None) -> Found:
        """Pull requests are issues too."""
        issues, top = self._newest("issues", Issue, since, sort="created", **_LATEST)
        found = [
            Happening(f"opened {issue.number}", "opened", listed_at(issue), issue, issue.user)
            for issue in reversed(issues)
        ]
        return found, top

    def log(self, since: int | None) -> Found:
        """Only this list says who closed, merged or labelled something."""
        entries, top = self._newest("issues/events", _Entry, since)
        found = [
            Happening(f"event {e.id}", e.kind, listed_at(e), e.issue, e.actor, e.label)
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
