"""Slack, Telegram, AgentMail and Photon, as far as their documented contracts go."""

import base64
import hashlib
import hmac
import json
import re
import sys
import threading
import time
from collections import deque
from contextlib import contextmanager, suppress
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, unquote, urlsplit

from websockets.exceptions import ConnectionClosed
from websockets.sync.server import serve

from support.model import serving

SECRETS = {
    "SLACK_TOKEN": "xoxb-dummy-slack-token",
    "SLACK_HOOK": "dummy-slack-signing-secret",
    "TELEGRAM_TOKEN": "4242:dummy-telegram-token",
    "TELEGRAM_HOOK": "dummy-telegram-hook-secret",
    "MAIL_KEY": "am_dummy_mail_key",
    "PHOTON_KEY": "pho_sk_dummy_photon_key",
    "PHOTON_HOOK": "whsec_" + base64.b64encode(b"dummy photon signing key").decode(),
}
INBOX, PROJECT = "desk@agentmail.example", "pho_prj_1"
_ids = count(1)


class Services(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url, self.stream_url = f"http://127.0.0.1:{self.server_port}", None
        self.faults, self.sent, self.mails, self.sockets, self.asked = [], [], [], [], []
        self.troubles = deque()
        """For the next requests: None, 429, 500, `drop`, (status, body), or a function to call."""
        self.photon_ends = deque()
        """The failure codes of Photon's next messages."""
        self.retry_after, self._photon = 1, {}

    def connections(self):
        def entry(provider, secrets, config, **more):
            named = {key: f"env:{name}" for key, name in secrets.items()}
            return {"id": provider, "provider": provider, "config": config, "secrets": named} | more

        slack = {"botToken": "SLACK_TOKEN", "inboundSecret": "SLACK_HOOK"}
        telegram = {"botToken": "TELEGRAM_TOKEN", "inboundSecret": "TELEGRAM_HOOK"}
        api = {"apiUrl": self.url}
        mail = api | {"inbox": INBOX, "streamUrl": self.stream_url}
        photon = {"config": {"projectId": PROJECT}, "secrets": {"projectSecret": "env:PHOTON_KEY"}}
        return {
            "version": 1,
            "connections": [
                entry("slack", slack, {"apiUrl": f"{self.url}/api", "teamId": "T1"}),
                entry("telegram", telegram, api | {"botUsername": "desk_bot"}),
                entry("agentmail", {"apiKey": "MAIL_KEY"}, mail),
                entry("imessage", {"inboundSecret": "PHOTON_HOOK"}, dict(api), credential="ph"),
            ],
            "credentials": [{"id": "ph", "provider": "photon", **photon}],
        }

    @property
    def texts(self):
        return [body.get("text") or body["content"]["text"] for body in self.sent]

    def mail(self, text, sender="Mira <mira@example.org>", *, minutes_ago=0, push=True, **fields):
        number, at = next(_ids), datetime.now(UTC) - timedelta(minutes=minutes_ago)
        mail = {
            "inbox_id": INBOX,
            "message_id": f"<{number}/x@mail.example>",
            "thread_id": "t1",
            "from": sender,
            "to": [INBOX],
            "labels": ["received", "unread"],
            "text": text,
            "subject": "Re: Help",
            "timestamp": at.isoformat(),
            **fields,
        }
        self.mails.append(mail)
        if push:
            self.push(mail)
        return mail

    def push(self, mail):
        event = {"type": "event", "event_type": "message.received", "message": mail}
        self.sockets[-1].send(json.dumps(event | {"event_id": str(next(_ids)), "thread": {}}))

    def talk(self, socket):
        assert socket.request.path == "/v0"
        assert socket.request.headers["Authorization"] == f"Bearer {SECRETS['MAIL_KEY']}"
        with suppress(ConnectionClosed):
            wanted = json.loads(socket.recv())
            assert (wanted["type"], wanted["inbox_ids"]) == ("subscribe", [INBOX])
            socket.send(json.dumps(wanted | {"type": "subscribed"}))
            self.sockets.append(socket)
            socket.recv()

    def route(self, path, query, headers, body):
        token = headers.get("Authorization", "").removeprefix("Bearer ")
        if path == "/api/chat.postMessage":
            if token != SECRETS["SLACK_TOKEN"]:
                return 200, {"ok": False, "error": "invalid_auth"}
            return self._take(body, 200, {"ok": True, "channel": body["channel"], "ts": "1.1"})
        if path.startswith("/bot"):
            if path != f"/bot{SECRETS['TELEGRAM_TOKEN']}/sendMessage":
                return 401, {"ok": False, "error_code": 401, "description": "Unauthorized"}
            if not 0 < len(body["text"].strip().encode("utf-16-le")) // 2 <= 4096:
                return 400, {"ok": False, "description": "Bad Request: message is too long"}
            return self._take(body, 200, {"ok": True, "result": {"message_id": next(_ids)}})
        if found := re.fullmatch(rf"/v0/inboxes/{INBOX}/messages(?:/([^/]+)(/reply)?)?", path):
            assert token == SECRETS["MAIL_KEY"]
            return self._agentmail(found[1] and unquote(found[1]), query, headers, body)
        found = re.fullmatch(rf"/v1/projects/{PROJECT}/messages(?:/(\w+))?", path)
        assert found, path
        assert token == SECRETS["PHOTON_KEY"]
        if found[1]:
            return 200, self._photon[found[1]]
        assert headers["Idempotency-Key"]
        taken = photon_message(body["content"]["text"], status="dispatched")
        end = {"status": "delivered"}
        if code := self.photon_ends and self.photon_ends.popleft():
            end = {"status": "failed", "failure": {"code": code, "message": "No."}}
        self._photon[taken["id"]] = taken | end
        return (202, taken) if code else self._take(body, 202, taken)

    def _take(self, body, *answer):
        self.sent.append(body)
        return answer

    def _agentmail(self, message_id, query, headers, body):
        if message_id is None:
            after, start = datetime.fromisoformat(query["after"]), int(query.get("page_token", 0))
            listed = [m for m in self.mails if datetime.fromisoformat(m["timestamp"]) > after]
            listed.sort(key=lambda m: m["timestamp"], reverse=query.get("ascending") != "true")
            page = [
                {key: value for key, value in mail.items() if not key.endswith(("text", "html"))}
                for mail in listed[start : start + 2]
            ]
            more = {"next_page_token": str(start + 2)} if start + 2 < len(listed) else {}
            return 200, {"count": len(page), "messages": page, **more}
        (mail,) = (mail for mail in self.mails if mail["message_id"] == message_id)
        if body is None:
            return 200, mail
        noted = body | {"to_message": message_id, "key": headers["Idempotency-Key"]}
        return self._take(noted, 200, {"message_id": "m", "thread_id": mail["thread_id"]})

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            self.faults.append(repr(sys.exception()))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self._answer(None)

    def do_POST(self):
        self._answer(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))

    def _answer(self, body):
        server, url, headers = self.server, urlsplit(self.path), {}
        server.asked.append(url.path)
        trouble = server.troubles.popleft() if server.troubles else None
        if callable(trouble):
            trouble = trouble()
        if trouble == "drop":
            return
        if trouble == 429 and url.path.startswith("/bot"):
            answer = 429, {"ok": False, "parameters": {"retry_after": server.retry_after}}
        elif trouble in (429, 500):
            answer, headers = (trouble, {}), {"Retry-After": str(server.retry_after)}
        else:
            answer = trouble or server.route(
                url.path, dict(parse_qsl(url.query)), self.headers, body
            )
        content = json.dumps(answer[1]).encode()
        self.send_response(answer[0])
        usual = {"Content-Type": "application/json", "Content-Length": str(len(content))}
        for name, value in (usual | headers).items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass


@contextmanager
def chat_services():
    with serving(Services()) as services, serve(services.talk, "127.0.0.1", 0) as stream:
        services.stream_url = f"ws://127.0.0.1:{stream.socket.getsockname()[1]}"
        threading.Thread(target=stream.serve_forever, daemon=True).start()
        yield services


def from_slack(text, *, age=0, secret=SECRETS["SLACK_HOOK"], envelope=None, **fields):
    """As for the others: a connection's id, a body and its headers."""
    event = {"type": "message", "user": "U0MIRA123", "channel": "C1", "ts": f"{next(_ids)}.01"}
    outer = {"type": "event_callback", "team_id": "T1", "event": event | {"text": text} | fields}
    body, stamp = json.dumps(outer | (envelope or {})).encode(), str(int(time.time()) - age)
    digest = hmac.new(secret.encode(), b"v0:%b:%b" % (stamp.encode(), body), hashlib.sha256)
    signed = {"X-Slack-Request-Timestamp": stamp, "X-Slack-Signature": f"v0={digest.hexdigest()}"}
    return "slack", body, signed


def from_telegram(text, *, secret=SECRETS["TELEGRAM_HOOK"], user="Mira_Ops", chat=7, **fields):
    sender = {"id": 7, "is_bot": False, "first_name": "M"} | ({"username": user} if user else {})
    message = {"message_id": next(_ids), "from": sender, "chat": {"id": chat, "type": "private"}}
    message |= fields | ({"text": text} if text else {})
    body = json.dumps({"update_id": next(_ids), "message": message}).encode()
    return "telegram", body, {"X-Telegram-Bot-Api-Secret-Token": secret}


def photon_message(text, *, status="received", handle="+15551234567", kind="direct"):
    at = "2026-01-01T00:00:00.000Z"
    common = {"platform": "imessage", "projectId": PROJECT, "metadata": {}}
    party = common | {"details": {}}
    times = ("receivedAt", "dispatchedAt", "deliveredAt", "failedAt")
    return common | {
        "id": f"pho_msg_{next(_ids)}",
        "status": status,
        "createdAt": at,
        "updatedAt": at,
        "timestamps": dict.fromkeys(times, at),
        "content": {"type": "text", "format": "plain", "text": text},
        "space": party | {"id": "pho_spc_1", "kind": kind, "participantIds": []},
        "sentBy": party | {"id": "pho_usr_1", "kind": "human", "handle": handle},
        "receivedBy": party | {"id": "pho_usr_2", "kind": "agent", "handle": "+15550000000"},
    }


def from_photon(text, *, age=0, secret=SECRETS["PHOTON_HOOK"], **fields):
    name, stamp = f"evt_{next(_ids)}", int(time.time()) - age
    data = {"object": photon_message(text, **fields)}
    body = json.dumps({"id": name, "type": "message.received", "data": data}).encode()
    key = base64.b64decode(secret.removeprefix("whsec_"))
    digest = base64.b64encode(hmac.digest(key, f"{name}.{stamp}.".encode() + body, "sha256"))
    signed = {"webhook-id": name, "webhook-timestamp": str(stamp)}
    return "imessage", body, signed | {"webhook-signature": f"v1,{digest.decode()}"}
