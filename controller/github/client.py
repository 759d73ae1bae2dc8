"""GitHub's REST API for one repository, with paging, conditional requests and rate limits."""

import contextlib
import os
import re
import threading
import time
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from datetime import UTC, datetime
from http import HTTPStatus
from typing import Any, Generic, TypeVar

import httpx2
import msgspec

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.controller.github.site import Site

PAGE = 100
_TIMEOUT_SECONDS = 30
_LONGEST_WAIT_SECONDS = 65
_SECONDARY_WAIT_SECONDS = 60
_TRIES = 3
_TICK_SECONDS = 0.1
_OUTAGE_SECONDS = 60
_MOST_PAGES = 100
_MOST_CACHED = 500
T = TypeVar("T")
_limited_until: dict[tuple[Site, str], float] = {}
"""A limit is the token's, so it outlasts a client."""


class GitHubError(SfgError):
    def __init__(self, message: str, status: int | None = None) -> None:
        super().__init__(message)
        self.status = status

    @property
    def is_final(self) -> bool:
        """Whether asking again would get the same answer."""
        is_locked = self.status == HTTPStatus.FORBIDDEN and " locked" in str(self)
        final = (HTTPStatus.NOT_FOUND, HTTPStatus.GONE, HTTPStatus.UNPROCESSABLE_ENTITY)
        return is_locked or self.status in final


class _Data(msgspec.Struct, Generic[T]):
    repository: T | None = None


class _Answer(msgspec.Struct, Generic[T]):
    data: _Data[T] | None = None
    errors: list[dict[str, Any]] = []


class Client:
    def __init__(self, site: Site, token: str, stopping: Callable[[], bool] = bool) -> None:
        self.site, self._stopping = site, stopping
        headers = {
            "Accept": "application/vnd.github+json",
            "Authorization": f"Bearer {token}",
            "User-Agent": "sfg",
            "X-GitHub-Api-Version": "2022-11-28",
        }
        # A renamed repository answers with a redirect. One to another host loses the token.
        self._http = httpx2.Client(headers=headers, timeout=_TIMEOUT_SECONDS, follow_redirects=True)
        self._cached: dict[str, httpx2.Response] = {}
        self._account, self._down_until = (site, token), 0.0

    def close(self) -> None:
        self._http.close()

    def get(self, path: str, kind: type[T], /, **query: str) -> T:
        return _read(self._get(self._url(path, query)), kind)

    def pages(self, path: str, kind: type[T], **query: str) -> Iterator[T]:
        url: str | None = self._url(path, query | {"per_page": str(PAGE)})
        for _ in range(_MOST_PAGES):
            if url is None:
                return
            if not url.startswith(f"{self.site.api_url}/"):
                raise GitHubError("GitHub named a next page on another server.")
            response = self._get(url)
            yield from _read(response, list[kind])  # type: ignore[valid-type]
            url = response.links.get("next", {}).get("url")
        raise GitHubError(f"{path} has more than {_MOST_PAGES * PAGE:,} entries.")

    def send(self, method: str, path: str, kind: type[T], **fields: Any) -> T:
        return _read(self._request(method, self._url(path, {}), json=fields), kind)

    def query(self, text: str, kind: type[T], **variables: object) -> T:
        """GraphQL, about the `repository` of `$owner` and `$name`. Its errors come with a 200."""
        owner, _, name = self.site.repository.partition("/")
        asked = {"query": text, "variables": {"owner": owner, "name": name, **variables}}
        url = f"{self.site.api_url.removesuffix('/v3')}/graphql"
        response = self._request("POST", url, json=asked)
        answer: _Answer[T] = _read(response, _Answer[kind])  # type: ignore[valid-type]
        failed = any(error.get("type") != "NOT_FOUND" for error in answer.errors)
        if failed or answer.data is None or answer.data.repository is None:
            raise GitHubError(_complaint("POST", response))
        return answer.data.repository

    def delete(self, path: str) -> None:
        self._request("DELETE", self._url(path, {}))

    def _url(self, path: str, query: Mapping[str, str]) -> str:
        site = self.site
        url = httpx2.URL(f"{site.api_url}/repos/{site.repository}/{path}".removesuffix("/"))
        return str(url.copy_merge_params(query))

    def _get(self, url: str) -> httpx2.Response:
        """An answer of 304 does not count against the hourly limit."""
        known = self._cached.pop(url, None)
        headers = {"If-None-Match": known.headers["etag"]} if known else {}
        response = self._request("GET", url, headers=headers)
        if known is not None and response.status_code == HTTPStatus.NOT_MODIFIED:
            response = known
        # A full page stays the same when a next one appears, and its links would then be stale.
        if "etag" in response.headers and ("next" in response.links or not _is_full(response)):
            self._cached[url] = response
            if len(self._cached) > _MOST_CACHED:
                del self._cached[next(iter(self._cached))]
        return response

    def _request(self, method: str, url: str, **options: Any) -> httpx2.Response:
        """A write is repeated only after a rate limit: one that failed may have had its effect."""
        for tries_left in reversed(range(_TRIES)):
            self._wait_for_limit()
            try:
                response = self._send(method, url, **options)
            except httpx2.HTTPError as error:
                if isinstance(error, httpx2.TimeoutException):
                    self._down_until = time.time() + _OUTAGE_SECONDS
                elif method == "GET" and tries_left:
                    continue
                said = one_line(str(error))
                raise GitHubError(f"{self.site.api_url} cannot be reached: {said}.") from None
            if (wait := _wait_asked_by(response)) is not None:
                _limited_until[self._account] = time.time() + wait
            if response.status_code < HTTPStatus.BAD_REQUEST:
                return response
            if wait is None and not (method == "GET" and response.is_server_error):
                break
            if wait is None and tries_left:
                time.sleep(1)
        if wait is not None:
            raise self._limited()
        raise GitHubError(_complaint(method, response), response.status_code)

    def _send(self, method: str, url: str, **options: Any) -> httpx2.Response:
        """On a thread that can be left behind: a cancelled job has seconds to save its runs."""
        if time.time() < self._down_until:
            raise GitHubError(f"{self.site.api_url} cannot be reached: it gave no answer in time.")
        answer = Future[httpx2.Response]()

        def ask() -> None:
            try:
                answer.set_result(self._http.request(method, url, **options))
            except Exception as error:
                answer.set_exception(error)

        threading.Thread(target=ask, daemon=True).start()
        while not self._stopping():
            with contextlib.suppress(TimeoutError):
                return answer.result(_TICK_SECONDS)
        raise GitHubError("sfg was stopped.")

    def _wait_for_limit(self) -> None:
        while (wait := _limited_until.get(self._account, 0) - time.time()) > 0:
            if wait > _LONGEST_WAIT_SECONDS or self._stopping():
                raise self._limited()
            time.sleep(min(wait, _TICK_SECONDS))

    def _limited(self) -> GitHubError:
        until = datetime.fromtimestamp(_limited_until[self._account], UTC)
        return GitHubError(f"GitHub's rate limit allows no request until {until:%H:%M:%S} UTC.")


def _wait_asked_by(response: httpx2.Response) -> float | None:
    headers, day = response.headers, 86_400
    is_refusal = response.status_code in (HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS)
    if is_refusal and (after := headers.get("retry-after", "")).isdecimal():
        return min(int(after), day)
    reset = headers.get("x-ratelimit-reset", "")
    if headers.get("x-ratelimit-remaining") == "0" and reset.isdecimal():
        return min(max(int(reset) - time.time(), 1), day)
    says_so = response.is_client_error and re.search("rate limit|too quickly", response.text)
    is_limit = response.status_code == HTTPStatus.TOO_MANY_REQUESTS or says_so
    return _SECONDARY_WAIT_SECONDS if is_limit else None


def _is_full(response: httpx2.Response) -> bool:
    with contextlib.suppress(msgspec.MsgspecError, RecursionError):
        return len(msgspec.json.decode(response.content, type=list[msgspec.Raw])) >= PAGE
    return False


def _read(response: httpx2.Response, kind: type[T]) -> T:
    try:
        return msgspec.json.decode(response.content, type=kind)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError) as error:
        where = response.request.url.path
        raise GitHubError(f"The answer from {where} is not GitHub's: {error}.") from None


def _complaint(method: str, response: httpx2.Response) -> str:
    said = " ".join(re.findall(r'"message":\s*"((?:[^"\\]|\\.)*)"', response.text))
    text = f"GitHub answered {response.status_code} to {method} {response.request.url.path}"
    text += f": {one_line(said, 300).rstrip('.')}." if said else "."
    if response.status_code == HTTPStatus.UNAUTHORIZED:
        return f"{text} Check the token."
    if response.status_code == HTTPStatus.FORBIDDEN:
        in_actions = ", and that Actions may create pull requests" * (
            "GITHUB_ACTIONS" in os.environ
        )
        return f"{text} Check the token's permissions{in_actions}."
    return text
