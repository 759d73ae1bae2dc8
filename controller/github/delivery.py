"""A run's end on GitHub. Each step first looks at what is there, so it can be done again."""

import re
from http import HTTPStatus
from typing import NamedTuple

from msgspec import Struct

from sfg.catalog.errors import SfgError
from sfg.catalog.reasons import advice_for
from sfg.catalog.request import pull_request_in
from sfg.catalog.text import one_line
from sfg.controller.github import markdown, reports
from sfg.controller.github.client import Client, GitHubError
from sfg.controller.github.resources import Pull, Repository
from sfg.controller.github.threads import Thread
from sfg.gitstore.records import Delivery, RunRecord
from sfg.gitstore.refs import Update
from sfg.gitstore.remote import Remote
from sfg.gitstore.store import Store, Stored

_BEGIN, _END = "<!-- sfg begin ", "<!-- sfg end -->"
# The last end mark is sfg's own, whatever a stage has written inside the section.
_SECTION = re.compile(f"{_BEGIN}.*{_END}", re.DOTALL)
# In a title these could mention someone, or close an issue once it is a commit's subject.
_LIVE = re.compile(r"[#@]|://|(?<=\bgh)-(?=[0-9])", re.IGNORECASE)


class UndeliverableError(SfgError):
    """Asking again would not help."""


class _Status(Struct):
    context: str
    state: str
    description: str | None = None


class Proposal(NamedTuple):
    """A pull request as sfg would have it."""

    title: str
    head: str
    section: str
    """The part of its description that is sfg's. People's own words around it are kept."""
    statuses: list[reports.Status]


def _end_of(run: RunRecord) -> str:
    return f"{run.id} {int(run.ended_at.timestamp() * 1e6) if run.ended_at else 0}"


def issue_of(run: RunRecord) -> int | None:
    asked = run.request or {}
    return asked.get("issue") or pull_request_in(asked.get("base"))


def named_base(store: Store, stored: Stored) -> str | None:
    return (stored.state.run.request or {}).get("base") or store.plan(stored).task.ref


def outcome(run: RunRecord, **fields: str | None) -> Delivery:
    assert run.ended_at is not None
    return Delivery(run=run.id, ended_at=run.ended_at, **fields)


def comment(client: Client, store: Store, stored: Stored, number: int) -> str:
    """Gives its address."""
    mark = f"<!-- sfg result {_end_of(stored.state.run)} -->"
    return Thread(client, number).post_once(mark, reports.at_end(reports.detail(store, stored))).url


def propose(store: Store, stored: Stored) -> Proposal | None:
    """None if the run changed nothing, or its base has come to have the same changes."""
    run = stored.state.run
    if run.state != "succeeded":
        raise UndeliverableError(f"{run.id} has not succeeded: it is {run.state}.")
    if store.objects.tree_id(str(run.result)) == store.objects.tree_id(str(run.base)):
        return None
    if not run.published:
        raise UndeliverableError(f"{run.message} {advice_for(run.reason)}")
    goal = _issues_title(run) or store.plan(stored).task.goal or f"{run.pipeline}: {run.id}"
    report = reports.at_end(reports.detail(store, stored), markdown.LONGEST_BODY // 2)
    section = f"{_BEGIN}{_end_of(run)} -->\n{report}\n\n{_END}"
    title = one_line(goal.strip().partition("\n")[0], 120)
    return Proposal(title, str(run.branch), section, reports.statuses(stored))


def _issues_title(run: RunRecord) -> str:
    """Of the issue that fired it. A trigger's goal is the same for every run."""
    asked = run.request or {}
    event = asked.get("event") or {}
    is_its_issue = "issue" in asked and event.get("number") == asked["issue"]
    is_useful = is_its_issue and not event.get("head_sha")
    return _LIVE.sub(" ", str(event.get("title") or "")).strip() if is_useful else ""


def is_own(description: str) -> bool:
    """Whether sfg opened that pull request. It may have done so with a person's token."""
    return re.match(rf"(Closes #[0-9]+\.\s+)?{_BEGIN}", description) is not None


def pulls_from(client: Client, branch: str) -> list[Pull]:
    head = f"{client.site.owner}:{branch}"
    return list(client.pages("pulls", Pull, head=head, state="all"))


def pull_request(client: Client, store: Store, stored: Stored, proposal: Proposal) -> Delivery:
    """Opens or updates it."""
    run, remote = stored.state.run, Remote(store.repo, store.remote or "origin")
    mark = proposal.section.partition("\n")[0]
    pulls = pulls_from(client, proposal.head)
    pull = next((p for p in pulls if p.state == "open"), None)
    if pull is None and (done := next((p for p in pulls if mark in (p.body or "")), None)):
        return outcome(run, url=done.html_url, into=done.base.ref)  # Merged or closed since.
    target = pull.base.ref if pull else _target(client, store, remote, stored)
    if run.home == "local":
        _push_branch(store, remote, run, target)
    set_statuses(client, str(run.result), proposal.statuses)
    pull = pull or _open(client, run, proposal, target)
    if mark not in (before := pull.body or ""):
        body, found = _SECTION.subn(lambda _: proposal.section, before)
        body = body if found else f"{before}\n\n{proposal.section}".lstrip()
        client.send("PATCH", f"pulls/{pull.number}", Pull, body=body)
    return outcome(run, url=pull.html_url, into=pull.base.ref)


def _target(client: Client, store: Store, remote: Remote, stored: Stored) -> str:
    """The request's `base` if that is a branch, and else the watched branch."""
    run, named = stored.state.run, (named_base(store, stored) or "").removeprefix("refs/heads/")
    named = named.removeprefix(f"{remote.name}/")
    if named not in ("", run.branch) and (ref := f"refs/heads/{named}") in remote.tips(ref):
        return named
    return store.layout.branch or client.get("", Repository).default_branch


def _push_branch(store: Store, remote: Remote, run: RunRecord, target: str) -> None:
    ref = f"refs/heads/{run.branch}"
    tip = remote.tips(ref).get(ref)
    if run.branch == target or not store.repo.contains(run.result, tip):
        raise UndeliverableError(f"{run.branch} on {remote.name} is not this run's to move.")
    remote.push([Update(ref, tip, run.result)])


def set_statuses(client: Client, commit: str, wanted: list[reports.Status]) -> None:
    newest_first = list(client.pages(f"commits/{commit}/statuses", _Status))
    standing = {s.context.lower(): (s.state, s.description) for s in reversed(newest_first)}
    for status in wanted:
        if standing.get(status.context.lower()) != (status.state, status.description):
            client.send("POST", f"statuses/{commit}", _Status, **status._asdict())


def _open(client: Client, run: RunRecord, proposal: Proposal, target: str) -> Pull:
    issue = (run.request or {}).get("issue")
    body = f"Closes #{issue}.\n\n" * bool(issue) + proposal.section
    try:
        fields = {"title": proposal.title, "head": proposal.head, "base": target, "body": body}
        return client.send("POST", "pulls", Pull, **fields)
    except GitHubError as error:
        if error.status != HTTPStatus.UNPROCESSABLE_ENTITY:
            raise
        # Another controller may have been quicker.
        if found := [p for p in pulls_from(client, proposal.head) if p.state == "open"]:
            return found[0]
        raise UndeliverableError(str(error)) from None
