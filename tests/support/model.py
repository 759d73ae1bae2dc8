"""The suite's stand-in for a model: a scripted HTTP server on loopback.

It speaks the wire formats of Anthropic, OpenAI (chat and responses) and Google to their real
clients, and like a real model it can only call a tool that the client has offered.
"""

import contextlib
import json
import re
import sys
import threading
from collections import defaultdict, deque
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from itertools import count

from support.wires import WIRES

KEY = "dummy-key-for-tests"
_ids = count(1)


@dataclass
class Reply:
    text: str = ""
    calls: list = field(default_factory=list)
    tokens: tuple | None = (100, 20)
    status: int = 200
    headers: dict = field(default_factory=dict)
    unoffered: bool = False
    """It calls tools that the client has not offered, as a hostile model would."""
    hold: object = None
    """Called when a stream's first event has been sent."""


def call(name, /, **arguments):
    return Reply(calls=[(name, arguments)])


def emit(payload=None, **fields):
    envelope = {"status": "success", "summary": "Done", "artifacts": [], "payload": payload or {}}
    return call("emit_stage_envelope", **envelope | fields)


@dataclass
class Request:
    path: str
    headers: dict
    body: dict

    @property
    def tools(self):
        """By name. Codex groups some in a namespace, which is then their key `namespace`."""
        later = [item for item in self.messages if item.get("type") == "additional_tools"]
        listed = [tool for holder in (self.body, *later) for tool in holder.get("tools", [])]
        flat = [
            inner.get("function", inner) | ({"namespace": tool["name"]} if "tools" in tool else {})
            for tool in listed
            for inner in tool.get("functionDeclarations") or tool.get("tools") or [tool]
        ]
        return {tool["name"]: tool for tool in flat if "name" in tool}

    def offered(self, name):
        """The tool's name as the client offers it, which for sfg's may have a prefix."""
        prefixes = ("", "mcp__sfg__", "mcp_sfg_", "sfg__")
        return next((p + name for p in prefixes if p + name in self.tools), None)

    @property
    def messages(self):
        return self.body.get("messages") or self.body.get("input") or self.body["contents"]

    @property
    def text(self):
        """Everything that the model is told, apart from its tools."""
        return "\n".join(_texts({key: v for key, v in self.body.items() if key != "tools"}))

    @property
    def last(self):
        return "\n".join(_texts(self.messages[-1]))

    @property
    def stage(self):
        """Or the agent, in a conversation."""
        found = re.search(r"(?:Stage|Agent) id: ([\w.~-]+)", self.text)
        return found and found[1]


def _texts(value):
    if isinstance(value, str):
        yield value
    for item in (
        value.values() if isinstance(value, dict) else value if isinstance(value, list) else ()
    ):
        yield from _texts(item)


class ModelServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests, self.faults, self.refused = [], [], []
        self.closing = threading.Event()
        self._scripts = defaultdict(deque)
        self.otherwise = None
        """A function from a request to a reply, for stages with no script left."""
        self.errand = lambda _: Reply(text="{}", tokens=(0, 0))
        """The same, for what no stage or agent asks: a judge, or a client that wants a title."""

    def script(self, stage, *replies):
        """Each is a reply, or a function from the request to one."""
        self._scripts[stage] += replies

    def asked_by(self, stage):
        return [request for request in self.requests if request.stage == stage]

    def answer(self, request):
        if request.stage is None or not (request.tools or "Agent id: " in request.text):
            return self.errand(request)
        self.requests.append(request)
        script = self._scripts[request.stage]
        reply = script.popleft() if script else self.otherwise
        reply = reply(request) if callable(reply) else reply
        if reply is None:
            self.faults.append(f"{request.stage} asked again after its script: {request.last}")
        elif unknown := [n for n, _ in reply.calls if not (reply.unoffered or request.offered(n))]:
            self.faults.append(f"the client did not offer {unknown}")
        else:
            return reply
        return Reply(text=self.faults[-1], status=400)

    def handle_error(self, request, client_address):
        if not isinstance(sys.exception(), ConnectionError):
            self.faults.append(repr(sys.exception()))


@contextlib.contextmanager
def serving(server):
    with server:
        thread = threading.Thread(target=server.serve_forever, args=(0.02,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()
    assert server.faults == [], server.faults


class _Handler(BaseHTTPRequestHandler):
    def do_CONNECT(self):
        """Clients have this server as their proxy, so that nothing they try leaves the machine."""
        self.server.refused.append(self.path)
        self.send_error(403)

    def do_GET(self):
        self.send_error(404)

    do_HEAD = do_GET  # noqa: N815

    def do_POST(self):
        content = self.rfile.read(int(self.headers["Content-Length"]))
        wire = next((wire for ending, wire in WIRES.items() if re.search(ending, self.path)), None)
        if wire is None:
            return self.send_error(404)
        body = json.loads(content)
        request = Request(self.path, {k.lower(): v for k, v in self.headers.items()}, body)
        reply = self.server.answer(request)
        kind = "application/json"
        if reply.status != 200:
            content = json.dumps({"error": {"message": reply.text, "code": reply.status}})
        else:
            named = ((n if reply.unoffered else request.offered(n), a) for n, a in reply.calls)
            calls = [(f"call_{next(_ids)}", *call) for call in named]
            answer = wire[0](reply, calls, request)
            content = json.dumps(answer)
            if body.get("stream") or "alt=sse" in self.path:
                kind, content = "text/event-stream", "".join(wire[1](answer))
        self.send_response(reply.status)
        for name, value in {"Content-Type": kind, **reply.headers}.items():
            self.send_header(name, value)
        self.send_header("Content-Length", str(len(content.encode())))
        self.end_headers()
        first, gap, rest = content.partition("\n\n")
        self.wfile.write((first + gap).encode())
        if reply.hold:
            reply.hold()
        return self.wfile.write(rest.encode())

    def log_message(self, *_):
        pass
