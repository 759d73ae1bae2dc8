"""Saying one thing to one receiver. Whatever a run has written stays text."""

import hashlib
import hmac
import html
import os
import shutil
import subprocess
import sys
import time
from http import HTTPStatus
from pathlib import Path
from typing import Any

import httpx2
import msgspec

from sfg.catalog.errors import SfgError
from sfg.catalog.notify import Receiver
from sfg.catalog.text import one_line
from sfg.controller.engine.machine import personal
from sfg.controller.notifications.errand import Outlet
from sfg.reconcilers.announcing import News, Outcome

_TIMEOUT_SECONDS = 10
_SHORT_PAUSE_SECONDS = 3
_SCRIPT = "on run argv\ndisplay notification (item 2 of argv) with title (item 1 of argv)\nend run"
_NOT_SENT = (httpx2.ConnectError, httpx2.ConnectTimeout, httpx2.ProxyError)


class Web:
    def __init__(self, receiver: Receiver) -> None:
        values = personal.variables()
        for name in receiver.secrets:
            if not values.get(name):
                raise SfgError(f"The secret {name} is not set. `sfg secrets set {name}` sets it.")
        self._is_slack = receiver.to == "slack"
        self._key = os.fsencode(values[receiver.key_env]) if receiver.key_env else None
        try:
            self._url = httpx2.URL(values[str(receiver.url_env)].strip())
        except httpx2.InvalidURL:
            self._url = httpx2.URL()
        if self._url.scheme not in ("http", "https") or not self._url.host:
            raise SfgError(f"The secret {receiver.url_env} is not an http or https URL.")

    def send(self, name: str, project: str, news: News) -> Outcome | None:
        said = _for_slack(project, news) if self._is_slack else _as_json(name, project, news)
        outcome = self._post(body := msgspec.json.encode(said))
        if outcome and 0 < outcome.pause <= _SHORT_PAUSE_SECONDS:  # Slack takes one a second.
            time.sleep(outcome.pause)
            return self._post(body)
        return outcome

    def _post(self, body: bytes) -> Outcome | None:
        """No problem quotes the URL, or what the receiver says, which may quote it."""
        headers = {"Content-Type": "application/json", "User-Agent": "sfg"}
        if self._key:
            signature = hmac.new(self._key, body, hashlib.sha256).hexdigest()
            headers["X-Hub-Signature-256"] = f"sha256={signature}"
        try:
            with httpx2.stream(
                "POST", self._url, content=body, headers=headers, timeout=_TIMEOUT_SECONDS
            ) as response:
                status, after = response.status_code, response.headers.get("retry-after", "")
        except _NOT_SENT as error:
            return Outcome("failed", f"It cannot be reached: {one_line(str(error)).rstrip('.')}.")
        except httpx2.HTTPError as error:
            return Outcome("unknown", f"It gave no answer ({type(error).__name__}).")
        if response.is_success:
            return None
        problem, pause = f"It answered {status}.", float(after) if after.isdecimal() else 0
        is_unknown = status == HTTPStatus.GATEWAY_TIMEOUT
        return Outcome("unknown", problem) if is_unknown else Outcome("failed", problem, pause)


def _as_json(name: str, project: str, news: News) -> dict[str, Any]:
    return {
        "id": name,
        "event": news.occasion,
        "at": news.at,
        "project": project,
        **news.facts,
        "title": news.title,
        "message": news.message,
        "command": news.command,
    }


def _for_slack(project: str, news: News) -> dict[str, Any]:
    """A mention or a disguised link needs `<`. Without `mrkdwn`, nothing else is markup."""
    text = "\n".join(filter(None, [f"{project}: {news.title}", news.message, news.command]))
    plain = {"mrkdwn": False, "unfurl_links": False, "unfurl_media": False}
    return {"text": html.escape(text, quote=False), **plain}


class Desktop:
    def __init__(self) -> None:
        self._is_mac = sys.platform == "darwin"
        if not self._is_mac:
            folder = os.environ.get("XDG_RUNTIME_DIR")
            has_bus = folder and Path(folder, "bus").exists()
            if not (has_bus or os.environ.get("DBUS_SESSION_BUS_ADDRESS")):
                raise SfgError("There is no desktop session.")
            if shutil.which("notify-send") is None:
                raise SfgError("`notify-send` is not on PATH. Install libnotify's tools.")

    def send(self, name: str, project: str, news: News) -> Outcome | None:
        title = f"sfg, {project}: {news.title}"
        body = "\n".join(filter(None, [one_line(news.message, 300), news.command]))
        # notify-send reads a body's backslashes as escapes, and the desktop reads it as markup.
        escaped = html.escape(body, quote=False).replace("\\", "\\\\")
        linux = ["notify-send", "--app-name=sfg", "--", title, escaped]
        argv = ["osascript", "-e", _SCRIPT, title, body] if self._is_mac else linux
        try:
            done = subprocess.run(
                argv, stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
            )
        except subprocess.TimeoutExpired:
            return Outcome("unknown", f"{argv[0]} did not end.")
        said = one_line(done.stderr.decode(errors="replace")).rstrip(".")
        return Outcome("failed", f"{argv[0]} failed: {said}.") if done.returncode else None


def outlet_for(receiver: Receiver) -> Outlet:
    """It raises `SfgError` if this machine lacks something for it."""
    return Desktop() if receiver.to == "desktop" else Web(receiver)
