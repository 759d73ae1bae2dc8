"""A GitHub repository as a source of events: one poll for all of its triggers."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from typing import Any

import msgspec
from msgspec import Struct

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.catalog.trigger import TriggerFile
from sfg.catalog.trigger_github import GitHubConfig, Interest, interest
from sfg.controller.github import delivery, site
from sfg.controller.github.client import Client, GitHubError
from sfg.controller.github.resources import Issue, Pull, User
from sfg.controller.sources.feed import LONGEST_TEXT, Batch, Event, Reading, read_cursor
from sfg.controller.sources.github_lists import Happening, Lists, Review, listed_at
from sfg.controller.sources.github_senders import Senders
from sfg.gitstore.store import Store
from sfg.reconcilers.watermark import Watermark

_LISTS = {"opened": "openings", "submitted": "reviews", "synchronize": "pushes"}
"""The rest are in the log."""
_SHORT = 8


class _Cursor(Struct, omit_defaults=True):
    marks: dict[str, Watermark] = {}
    heads: dict[int, str] = {}
    """Of the open pull requests. GitHub lists no pushes to forks."""


class _Remark(Struct):
    path: str
    body: str
    pull_request_review_id: int | None = None
    line: int | None = None
    original_line: int | None = None


class GitHubFeed:
    def __init__(
        self, store: Store, manifest: Manifest, config: GitHubConfig, stop: threading.Event
    ) -> None:
        self._store, self._stop = store, stop
        self._seconds, where = config.poll_seconds, site.named(manifest, config.repo)
        self._client = Client(where, site.token(config.secretRef), stop.is_set)
        self._is_ours = False
        with contextlib.suppress(SfgError):
            ours = site.find(store.repo, manifest).repository
            self._is_ours = ours.lower() == config.repo.lower()

    def wait(self) -> None:
        self._stop.wait(self._seconds)

    def close(self) -> None:
        self._client.close()

    def read(self, readings: Sequence[Reading]) -> list[Batch]:
        lists, senders, batches = Lists(self._client), Senders(self._client, self._store), []
        self._seconds = min(_config(reading.trigger).poll_seconds for reading in readings)
        for trigger, kept in readings:
            assert trigger.event is not None
            wanted = interest(trigger.event.source, trigger.event.match)
            news, cursor = _news(lists, wanted, read_cursor(kept or {}, _Cursor))
            events = (self._event(senders, trigger, wanted, happening) for happening in news)
            stored = msgspec.to_builtins(cursor, str_keys=True)
            batches.append(Batch([event for event in events if event], stored))
        return batches

    def _event(
        self, senders: Senders, trigger: TriggerFile, wanted: Interest, happening: Happening
    ) -> Event | None:
        assert trigger.event is not None
        config, kind, issue = _config(trigger), happening.kind, self._in_full(happening)
        if issue is None or not _counts(happening, issue):
            return None
        sender = happening.sender
        if kind == "synchronize" and isinstance(issue, Pull):
            if senders.is_own_push(issue):
                return None
            sender = senders.pusher(issue)
        if not senders.may_fire(sender, config):
            return None
        data = _described(issue) | {"action": wanted.actions[kind], "repo": config.repo}
        if senders.is_reworded(happening, config):
            if kind == "labeled":
                return None  # The label vouched for other words.
            data |= {"title": "", "body": ""}
        data |= {"label": happening.label.name} if happening.label else {}
        data |= self._review(issue, happening.review) if happening.review else {}
        data["sender"] = _login(sender)
        # To GitHub these are the same in any case.
        for key in ("label", "state", "sender", "author", "repo"):
            spelt = trigger.event.match.get(key)
            if isinstance(spelt, str) and spelt.lower() == data.get(key, "").lower():
                data[key] = spelt
        key = f"{config.repo.lower()} {happening.key}"
        supplies = self._supplies(trigger, issue) if self._is_ours else {}
        return Event(key, data, str(issue.number), data["sender"], supplies)

    def _in_full(self, happening: Happening) -> Issue | None:
        """None if it has been deleted since."""
        if happening.subject == "issue" or isinstance(happening.issue, Pull):
            return happening.issue
        try:
            return self._client.get(f"pulls/{happening.issue.number}", Pull)
        except GitHubError as error:
            if not error.is_final:
                raise
            return None

    def _review(self, pull: Issue, review: Review) -> dict[str, Any]:
        """A review's own list of comments has no line numbers, so the pull request's is read."""
        comments, room = [], LONGEST_TEXT
        for remark in self._client.pages(f"pulls/{pull.number}/comments", _Remark):
            if remark.pull_request_review_id == review.id:
                line, body = remark.line or remark.original_line, remark.body[:room]
                comments.append({"path": remark.path, "line": line, "body": body})
                room -= len(body)
        return {
            "state": review.state.lower(),
            "url": review.html_url,
            "body": (review.body or "")[:LONGEST_TEXT],
            "comments": comments,
        }

    def _supplies(self, trigger: TriggerFile, issue: Issue) -> dict[str, Any]:
        supplies: dict[str, Any] = {"issue": issue.number}
        if not isinstance(issue, Pull):
            return supplies
        if issue.merged_at:
            # Its own branch is often deleted by now, and its head would pass for a fork's.
            return supplies | {"base": f"refs/heads/{issue.base.ref}"}
        guarded = self._store.layout.branch, issue.base.repo and issue.base.repo.default_branch
        can_move = issue.state == "open" and not issue.is_fork and issue.head.ref not in guarded
        if can_move and trigger.request.get("deliver") == "pull-request":
            return supplies | {"branch": issue.head.ref}
        return supplies | {"base": f"refs/pull/{issue.number}/head"}


def _config(trigger: TriggerFile) -> GitHubConfig:
    config = trigger.config
    assert isinstance(config, GitHubConfig)
    return config


def _news(lists: Lists, wanted: Interest, before: _Cursor) -> tuple[list[Happening], _Cursor]:
    """Each list has its own mark, since they are read at different moments."""
    news, after = [], _Cursor()
    needed = {_LISTS.get(kind, "log") for kind in wanted.actions}
    for name, read in (
        ("openings", lists.openings),
        ("log", lists.log),
        ("reviews", lists.reviews),
    ):
        if name in needed:
            mark = before.marks.get(name)
            found, newest = read(mark.since if mark else None)
            news += [h for h in found if mark and mark.is_news(h.key, h.at)]
            times = {happening.key: happening.at for happening in found}
            after.marks[name] = (mark or Watermark(newest)).after(times, newest)
    if "pushes" in needed:
        news += _pushes(lists, before, after)
    fitting = {h.key: h for h in news if h.kind in wanted.actions and h.subject in wanted.subjects}
    return sorted(fitting.values(), key=lambda happening: happening.at), after


def _pushes(lists: Lists, before: _Cursor, after: _Cursor) -> Iterator[Happening]:
    mark = before.marks.get("pushes")
    pulls, newest = lists.changed_pulls(mark.since if mark else None)
    after.marks["pushes"] = (mark or Watermark(newest)).after({}, newest)
    after.heads |= before.heads
    for pull in pulls if mark else lists.open_pulls():
        head = pull.head.sha[:_SHORT]
        if after.heads.pop(pull.number, head) != head:
            key = f"push {pull.number} {pull.head.sha}"
            yield Happening(key, "synchronize", listed_at(pull), pull, None)
        after.heads |= {pull.number: head} if pull.state == "open" else {}


def _counts(happening: Happening, issue: Issue) -> bool:
    if not isinstance(issue, Pull):
        return True
    if happening.kind == "closed":  # A merge is logged as both.
        return issue.merged_at is None or happening.at < issue.merged_at.timestamp()
    return not (happening.kind == "opened" and delivery.is_own(issue.body or ""))


def _described(issue: Issue) -> dict[str, Any]:
    pull = issue if isinstance(issue, Pull) else None
    branches = pull and {"head_ref": pull.head.ref, "base_ref": pull.base.ref, "draft": pull.draft}
    return {
        "number": issue.number,
        "title": issue.title,
        "url": issue.html_url,
        "author": _login(issue.user),
        "updatedAt": f"{issue.updated_at:%Y-%m-%dT%H:%M:%SZ}",
        "body": (issue.body or "")[:LONGEST_TEXT],
        "labels": [label.name for label in issue.labels],
        "head_sha": pull.head.sha if pull else None,
        **(branches or {}),
    }


def _login(user: User | None) -> str:
    return user.login if user else "ghost"
