"""A stand-in for GitHub on loopback: real git over HTTP, and the documented REST contract."""

import base64
import hashlib
import json
import re
import subprocess
import sys
from collections import defaultdict, deque
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count
from urllib.parse import parse_qsl, urlencode, urlsplit

TOKEN = "dummy-token-of-the-job"
REPOSITORY = "team/origin"
BOT = "github-actions[bot]"


class RefusedError(Exception):
    pass


def _user(login):
    return {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}


class GitHub(ThreadingHTTPServer):
    """It serves the team's bare remote. Its main is protected from the token."""

    def __init__(self, team):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.team, self.origin = team, team.origin
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.api = f"{self.url}/api/v3"
        self.permissions = {"maintainer": "write", "stranger": "read"}
        self.issues, self.pulls = {1: []}, {}
        self.details, self.events, self.pushes = {}, [], []
        self.reviews, self.remarks, self.edits = (defaultdict(list) for _ in range(3))
        self.tick = 1
        """The seconds that pass with each change."""
        self.statuses, self.merged = defaultdict(list), {}
        self.log, self.faults = [], []
        self.page_size = 100
        self.interruptions = deque()
        """Each is a pattern for a request, whether that takes effect, and the reply to it."""
        self._ids, self._clock = count(100), datetime(2026, 1, 1, tzinfo=UTC)
        team.hook("update", 'test "$1" != refs/heads/main || test -z "$REMOTE_USER"')

    def now(self):
        self._clock += timedelta(seconds=self.tick)
        return f"{self._clock:%Y-%m-%dT%H:%M:%SZ}"

    def comment(self, login, body, number=1, **fields):
        made, now = next(self._ids), self.now()
        self.details.get(number, {})["updated_at"] = now
        comment = {"id": made, "user": _user(login), "body": body}
        comment |= {"created_at": now, "updated_at": now}
        comment |= {"html_url": f"{self.url}/{REPOSITORY}/issues/{number}#issuecomment-{made}"}
        self.issues[number].append(comment | {"performed_via_github_app": None} | fields)
        return self.issues[number][-1]

    def said(self, number=1):
        return [c["body"] for c in self.issues[number] if c["user"]["login"] == BOT]

    def open_issue(self, login, title, body=""):
        number, now = max(self.issues) + 1, self.now()
        self.issues[number] = []
        self.details[number] = {
            "number": number,
            "title": title,
            "body": body,
            "user": _user(login),
            "state": "open",
            "labels": [],
            "created_at": now,
            "updated_at": now,
            "html_url": f"{self.url}/{REPOSITORY}/issues/{number}",
        }
        return number

    def propose(self, login, title, head, base="main", body="", *, owner="team", sha=None):
        """A pull request. With another `owner`, it is from a fork."""
        number = self.open_issue(login, title, body)
        pull = self.pulls[number] = self.details[number]
        pull |= {"head": head, "base": {"ref": base}, "owner": owner, "sha": sha, "merged_at": None}
        pull["html_url"] = f"{self.url}/{REPOSITORY}/pull/{number}"
        return number

    def act(self, login, event, number, label=None):
        """What GitHub logs as an issue event. A merge is followed by `closed`."""
        issue, now = self.details[number], self.now()
        issue |= {"updated_at": now} | ({"merged_at": now} if event == "merged" else {})
        states = {"closed": "closed", "merged": "closed", "reopened": "open"}
        issue["state"] = states.get(event, issue["state"])
        issue["labels"] += [{"name": label}] * (event == "labeled")
        for name in [event, *["closed"] * (event == "merged")]:
            entry = {"id": next(self._ids), "event": name, "actor": _user(login), "issue": number}
            entry |= {"created_at": now} | ({"label": {"name": label}} if label else {})
            self.events.append(entry)

    def edit(self, login, number, body):
        self.details[number] |= {"body": body, "updated_at": (now := self.now())}
        self.edits[number].insert(0, {"at": now, "by": {"login": login}})

    def pushed(self, login, number, sha=None):
        """With no `sha`, the branch has moved in the real remote."""
        pull = self.pulls[number]
        pull |= {"sha": sha, "updated_at": self.now()}
        push = {"ref": f"refs/heads/{pull['head']}", "after": self._head(pull)}
        self.pushes += [push | {"actor": _user(login)}] * (pull["owner"] == "team")

    def review(self, login, number, state, body="", remarks=()):
        review = {"id": next(self._ids), "user": _user(login), "state": "PENDING", "body": body}
        review["html_url"] = f"{self.pulls[number]['html_url']}#pullrequestreview-{review['id']}"
        self.reviews[number].append(review)
        self.remarks[number] += [r | {"pull_request_review_id": review["id"]} for r in remarks]
        return review if state == "PENDING" else self.submit(number, review, state)

    def submit(self, number, review, state):
        self.pulls[number]["updated_at"] = self.now()
        review |= {"state": state, "submitted_at": self.pulls[number]["updated_at"]}
        return review

    def _head(self, pull):
        return pull["sha"] or self.origin.git("rev-parse", f"refs/heads/{pull['head']}")

    def _as_pull(self, pull):
        ours = {"id": 1, "default_branch": "main"}
        theirs = ours if pull["owner"] == "team" else ours | {"id": 2}
        head = {"ref": pull["head"], "sha": self._head(pull), "user": _user(pull["owner"])}
        base = pull["base"] | {"sha": "0" * 40, "repo": ours}
        return pull | {"head": head | {"repo": theirs}, "base": base}

    def _as_issue(self, number):
        issue = {k: v for k, v in self.details[number].items() if k not in ("head", "base", "sha")}
        return issue | ({"pull_request": {"url": ""}} if number in self.pulls else {})

    def _listed(self, issues, query):
        state, order = query.get("state", "open"), f"{query.get('sort', 'created')}_at"
        found = [issue for issue in issues.values() if state in ("all", issue["state"])]
        return sorted(found, key=lambda issue: (issue[order], issue["number"]), reverse=True)

    def _edits_of(self, number):
        """The answer to sfg's one GraphQL query, which is not parsed."""
        renames = [e for e in self.events if (e["issue"], e["event"]) == (number, "renamed")]
        nodes = [{"at": e["created_at"], "by": e["actor"]} for e in renames]
        history = {"rewrites": {"nodes": self.edits[number]}, "renames": {"nodes": nodes}}
        return {"issueOrPullRequest": history}

    def open_pull(self, title, head, base, body=""):
        if any(p["head"] == head and p["state"] == "open" for p in self.pulls.values()):
            raise RefusedError(422, "A pull request already exists")
        if not self.origin.git("rev-list", f"refs/heads/{base}..refs/heads/{head}"):
            raise RefusedError(422, "No commits between")
        return self.pulls[self.propose(BOT, title, head, base, body)]

    def squash_merge(self, files):
        """A person's pull request lands on main as one commit. Gives its number."""
        number = self.open_issue("maintainer", "A change")
        commit = self.team.first.commit(files)
        self.team.push()
        fields = {"state": "closed", "head": "a-change", "base": {"ref": "main"}, "files": files}
        self.merged[commit] = self.details.pop(number) | fields | {"owner": "team", "sha": commit}
        return number

    def route(self, method, path, query, body):
        if len(body.get("body", "")) > 65_536 or len(body.get("description", "")) > 140:
            raise RefusedError(422, "Validation Failed")
        everyone = {c["id"]: (c, thread) for thread in self.issues.values() for c in thread}
        match [method, *path.split("/")]:
            case ["GET", ""]:
                return {"id": 1, "default_branch": "main"}
            case ["GET", "collaborators", login, "permission"] if login in self.permissions:
                return {"permission": self.permissions[login]}
            case ["GET", "issues", number, "comments"] if int(number) in self.issues:
                return self.issues[int(number)]
            case ["POST", "issues", number, "comments"]:
                return self.comment(BOT, body["body"], int(number))
            case ["PATCH", "issues", "comments", made]:
                everyone[int(made)][0].update(body, updated_at=self.now())
                return everyone[int(made)][0]
            case ["DELETE", "issues", "comments", made]:
                return everyone[int(made)][1].remove(everyone[int(made)][0])
            case ["GET", "pulls"]:
                found = [(f"{p['owner']}:{p['head']}", p) for p in self._listed(self.pulls, query)]
                return [self._as_pull(p) for head, p in found if query.get("head", head) == head]
            case ["GET", "pulls", number] if int(number) in self.pulls:
                return self._as_pull(self.pulls[int(number)])
            case ["GET", "pulls", number, "reviews"]:
                return self.reviews[int(number)]
            case ["GET", "pulls", number, "comments"]:
                return self.remarks[int(number)]
            case ["GET", "issues"]:
                return [self._as_issue(i["number"]) for i in self._listed(self.details, query)]
            case ["GET", "issues", "events"]:
                return [e | {"issue": self._as_issue(e["issue"])} for e in self.events[::-1]]
            case ["GET", "activity"]:
                return [push for push in self.pushes[::-1] if push["ref"] == query["ref"]]
            case ["GET", "git", "commits", commit]:
                return {"message": self.origin.git("show", "-s", "--format=%B", commit)}
            case ["POST", "api", "graphql"]:
                return {"data": {"repository": self._edits_of(body["variables"]["number"])}}
            case ["POST", "pulls"]:
                return self._as_pull(self.open_pull(**body))
            case ["PATCH", "pulls", number]:
                self.pulls[int(number)] |= body | {"updated_at": self.now()}
                return self._as_pull(self.pulls[int(number)])
            case ["GET", "commits"]:
                listed = self.origin.git("rev-list", query["sha"], "--", query["path"])
                return [{"sha": commit} for commit in listed.split()]
            case ["GET", "commits", commit, "pulls"]:
                found = [self.merged[commit]] if commit in self.merged else []
                return [self._as_pull(pull) | {"files": None} for pull in found]
            case ["GET", "pulls", number, "files"]:
                [pull] = [pull for pull in self.merged.values() if pull["number"] == int(number)]
                return [{"filename": name} for name in pull["files"]]
            case ["GET", "commits", commit, "statuses"]:
                return self.statuses[commit][::-1]
            case ["POST", "statuses", commit]:
                self.origin.git("cat-file", "-e", commit)
                self.statuses[commit].append(body)
                return body
        raise RefusedError(404, "Not Found")

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            self.faults.append(repr(sys.exception()))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        url = urlsplit(self.path)
        if url.path.startswith("/api/"):
            self._reply(*self._api(url, json.loads(content or "{}")))
        else:
            self._reply(*self._git(url, content))

    do_POST = do_PATCH = do_DELETE = do_GET  # noqa: N815

    def _api(self, url, body):
        server, query = self.server, dict(parse_qsl(url.query))
        path = re.sub(f"(?i)^/api/v3/repos/{REPOSITORY}", "", url.path).lstrip("/")
        asked, pending = f"{self.command} {path}", server.interruptions
        interrupted = pending.popleft() if pending and re.match(pending[0][0], asked) else None
        try:
            if self.headers["Authorization"] != f"Bearer {TOKEN}":
                raise RefusedError(401, "Bad credentials")
            if interrupted is None or interrupted[1]:
                found = server.route(self.command, path, query, body)
            status, headers = {"POST": 201, "DELETE": 204}.get(self.command, 200), {}
            status = 200 if path == "api/graphql" else status
        except RefusedError as refusal:
            status, headers, found = refusal.args[0], {}, {"message": refusal.args[1]}
        if interrupted is not None:
            status, headers, found = interrupted[2]
        if isinstance(found, list):
            page = int(query.get("page", 1))
            size = min(int(query.get("per_page", 30)), server.page_size)
            if len(found) > page * size:
                following = f"{server.url}{url.path}?{urlencode(query | {'page': page + 1})}"
                headers["Link"] = f'<{following}>; rel="next"'
            found = found[(page - 1) * size : page * size]
        content = b"" if status == 204 else json.dumps(found).encode()
        if (self.command, status) == ("GET", 200):
            headers["ETag"] = f'W/"{hashlib.sha256(content).hexdigest()}"'
            if self.headers["If-None-Match"] == headers["ETag"] and server.page_size == 100:
                status, content = 304, b""
        server.log.append(f"{asked} {status}")
        return status, headers, content

    def _git(self, url, content):
        basic = base64.b64encode(f"x-access-token:{TOKEN}".encode()).decode()
        if self.headers["Authorization"] != f"Basic {basic}":
            return 401, {"WWW-Authenticate": 'Basic realm="GitHub"'}, b""
        env = self.server.origin.env | {
            "GIT_PROJECT_ROOT": str(self.server.origin.scratch),
            "GIT_HTTP_EXPORT_ALL": "1",
            "PATH_INFO": url.path.removeprefix("/team"),
            "QUERY_STRING": url.query,
            "REQUEST_METHOD": self.command,
            "REMOTE_USER": "the-token",
            "CONTENT_TYPE": self.headers.get("Content-Type", ""),
            "HTTP_CONTENT_ENCODING": self.headers.get("Content-Encoding", ""),
            "GIT_PROTOCOL": self.headers.get("Git-Protocol", ""),
        }
        done = subprocess.run(["git", "http-backend"], input=content, env=env, capture_output=True)
        head, _, rest = done.stdout.partition(b"\r\n\r\n")
        headers = dict(line.split(": ", 1) for line in head.decode().splitlines())
        return int(headers.pop("Status", "200")[:3]), headers, rest

    def _reply(self, status, headers, content):
        self.send_response(status)
        for name, value in {**headers, "Content-Length": len(content)}.items():
            self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, *_):
        pass
