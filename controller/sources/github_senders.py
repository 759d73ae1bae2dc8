"""Who is truly behind what has happened on GitHub, and whether they may fire a trigger."""

import re
from functools import cache
from http import HTTPStatus

from msgspec import Struct

from sfg.catalog.names import RUN_ID
from sfg.catalog.trigger_github import GitHubConfig
from sfg.controller.github.client import Client, GitHubError
from sfg.controller.github.resources import Moment, Pull, User
from sfg.controller.github.threads import can_write
from sfg.controller.sources.github_lists import Happening
from sfg.gitstore.store import Store

_RUN = re.compile(rf"(?m)^Sfg-Run: ({RUN_ID.pattern})$")
_EDITS = """{
  rewrites: userContentEdits(first: 100) { nodes { at: editedAt by: editor { login } } }
  renames: timelineItems(last: 100, itemTypes: [RENAMED_TITLE_EVENT]) {
    nodes { ... on RenamedTitleEvent { at: createdAt by: actor { login } } } } }"""
_QUERY = f"""query($owner: String!, $name: String!, $number: Int!) {{
  repository(owner: $owner, name: $name) {{ issueOrPullRequest(number: $number) {{
    ... on Issue {_EDITS} ... on PullRequest {_EDITS} }} }} }}"""


class _Edit(Struct):
    at: Moment
    by: User | None


class _Edits(Struct):
    nodes: list[_Edit]


class _Edited(Struct, rename="camel"):
    issue_or_pull_request: dict[str, _Edits | None] | None


class _Push(Struct):
    after: str
    actor: User | None = None


class _Commit(Struct):
    message: str


class Senders:
    """For one poll, so that access that is taken away counts at once."""

    def __init__(self, client: Client, store: Store) -> None:
        self._client, self._store = client, store
        self._can_write = cache(lambda login: can_write(client, login))

    def may_fire(self, user: User | None, config: GitHubConfig) -> bool:
        login = user.login if user else ""
        try:
            return config.welcomes(login) or bool(login and self._can_write(login))
        except GitHubError as error:
            if error.status != HTTPStatus.FORBIDDEN:
                raise
            advice = "It must be able to see who has write access, unless `senders` is `anyone`."
            raise GitHubError(f"{error} {advice}") from None

    def is_reworded(self, happening: Happening, config: GitHubConfig) -> bool:
        """Whether a stranger has changed the title or the description since. REST does not say."""
        if self.may_fire(happening.issue.user, config):
            return False
        found = self._client.query(_QUERY, _Edited, number=happening.issue.number)
        if (history := found.issue_or_pull_request) is None:
            return True
        edits = (edit for part in history.values() if part for edit in part.nodes)
        late = (edit.by for edit in edits if edit.at.timestamp() >= happening.at)
        return not all(self.may_fire(user, config) for user in late)

    def pusher(self, pull: Pull) -> User | None:
        """A fork's owner answers for its commits, whoever opened the pull request."""
        if pull.is_fork:
            return pull.head.user
        try:
            pushes = self._client.get("activity", list[_Push], ref=f"refs/heads/{pull.head.ref}")
        except GitHubError as error:
            if not error.is_final:
                raise
            pushes = []
        return next((push.actor for push in pushes if push.after == pull.head.sha), pull.user)

    def is_own_push(self, pull: Pull) -> bool:
        """sfg may push in a person's name, so the commit decides."""
        if pull.is_fork:
            return False
        runs = self._store.runs().records
        if any(run.result == pull.head.sha for run in runs.values()):
            return True
        message = self._client.get(f"git/commits/{pull.head.sha}", _Commit).message
        # Another machine's run, whose end this clone has yet to fetch. People's rebases come later.
        named = (self._store.record(found[1]) for found in _RUN.finditer(message))
        # Its end may also have come while GitHub was being asked.
        return any(run is None or not run.ended or run.result == pull.head.sha for run in named)
