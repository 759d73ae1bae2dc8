"""The comments of an issue or a pull request, and who may speak for the repository there."""

import contextlib
from collections.abc import Iterator
from http import HTTPStatus
from urllib.parse import quote

from msgspec import Raw, Struct

from sfg.controller.github.client import Client, GitHubError
from sfg.controller.github.resources import Moment, User
from sfg.reconcilers.comments import Comment


class _Comment(Struct):
    id: int
    html_url: str
    created_at: Moment
    updated_at: Moment
    user: User | None = None
    body: str | None = None
    performed_via_github_app: dict[str, Raw] | None = None

    def read(self) -> Comment:
        user = self.user or User("", "Ghost")
        return Comment(
            id=self.id,
            url=self.html_url,
            login=user.login,
            is_bot=user.type != "User" or self.performed_via_github_app is not None,
            is_app=user.type == "Bot",
            body=self.body or "",
            created_at=self.created_at,
            updated_at=self.updated_at,
        )


class _Permission(Struct):
    permission: str
    """`maintain` comes as `write`, and `triage` as `read`."""


def can_write(client: Client, login: str) -> bool:
    try:
        path = f"collaborators/{quote(login, safe='')}/permission"
        return client.get(path, _Permission).permission in ("admin", "write")
    except GitHubError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return False


class Thread:
    """As it stood when this was made."""

    def __init__(self, client: Client, number: int) -> None:
        self._client, self._path = client, f"issues/{number}/comments"
        self._writers: dict[str, bool] = {}
        self.comments = self._list()

    def _list(self) -> list[Comment]:
        return [comment.read() for comment in self._client.pages(self._path, _Comment)]

    def can_write(self, login: str) -> bool:
        if login not in self._writers:
            self._writers[login] = can_write(self._client, login)
        return self._writers[login]

    def marked(self, start: str) -> Iterator[Comment]:
        """sfg's own that begin so. A stranger can type a mark too, and is not believed."""
        found = (comment for comment in self.comments if comment.body.startswith(start))
        return (c for c in found if c.is_app or (c.login and self.can_write(c.login)))

    def post_once(self, mark: str, text: str) -> Comment:
        """Of two controllers that post at once, the later takes its comment back."""
        if found := next(self.marked(mark), None):
            return found
        own = self._client.send("POST", self._path, _Comment, body=f"{mark}\n{text}").read()
        self.comments = self._list()
        first = next(self.marked(mark), own)
        if first.id != own.id:
            with contextlib.suppress(GitHubError):
                self._client.delete(f"issues/comments/{own.id}")
        return first

    def edit(self, comment: Comment, body: str) -> None:
        self._client.send("PATCH", f"issues/comments/{comment.id}", _Comment, body=body)
