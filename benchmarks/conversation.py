"""What turns 5 and 500 of a conversation cost, on a model that takes no time."""

import contextlib
import json
import multiprocessing
import os
import resource
import statistics
import sys
import time
from collections.abc import Callable, Iterator
from functools import partial
from http.server import BaseHTTPRequestHandler, HTTPServer
from unittest.mock import patch

from benchmarks.harness import Bench, Project, Row, ratio
from sfg.controller.agents.conversation import Conversation
from sfg.controller.operations import registry

EARLY, LATE = 5, 500
MESSAGE, REPLY = "What is the state of the release? " * 3, "It waits for a sign-off. " * 12
# sfg's own entry point, and then the processor time that it took, without its worker's.
TIMED = (
    "import atexit, time; from sfg.controller.cli.main import main; "
    "atexit.register(lambda: print(time.process_time())); main()"
)
Sample = tuple[float, float]


class Model(BaseHTTPRequestHandler):
    def do_POST(self) -> None:
        self.rfile.read(int(self.headers["Content-Length"]))
        chunk = {
            "id": "chat",
            "object": "chat.completion.chunk",
            "created": 1,
            "model": "m",
            "choices": [{"index": 0, "delta": {"content": REPLY}, "finish_reason": "stop"}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
        }
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.end_headers()
        self.wfile.write(f"data: {json.dumps(chunk)}\n\ndata: [DONE]\n\n".encode())

    def log_message(self, *_: object) -> None:
        pass


@contextlib.contextmanager
def _model() -> Iterator[str]:
    """In a process of its own, so that its time is not the controller's. Gives its address."""
    with HTTPServer(("127.0.0.1", 0), Model) as server:
        process = multiprocessing.get_context("fork").Process(target=server.serve_forever)
        process.start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            process.terminate()
            process.join()


def _processor_time() -> float:
    """With that of the git programs that it has run."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def _live(held: Conversation) -> Sample:
    began, used = time.perf_counter(), _processor_time()
    assert held.say(MESSAGE).state == "succeeded"
    return _processor_time() - used, time.perf_counter() - began


def _afresh(project: Project, session: str, tip: str) -> Sample:
    project.call("git", "update-ref", f"refs/sfg/sessions/desk/{session}", tip)
    verb = ["agents", "chat", "desk", "--session", session, "--message", MESSAGE]
    began = time.perf_counter()
    said = project.call(sys.executable, "-c", TIMED, *verb)
    return float(said.split()[-1]), time.perf_counter() - began


def _compare(
    bench: Bench, label: str, sides: dict[int, Callable[[], Sample]], rounds: int
) -> Iterator[Row]:
    found = bench.samples(sides, rounds)
    for place, (what, most) in enumerate(
        [("the controller's processor time", 2), ("the whole turn", None)]
    ):
        early, late = (statistics.median(s[place] for s in found[n]) * 1000 for n in (EARLY, LATE))
        yield ratio(f"Turn {LATE} {label}: {what}", late, early, f"turn {EARLY}", most)


def turns(bench: Bench) -> Iterator[Row]:
    with _model() as address:
        project = Project(bench, {}, model="local/m", providers={"local": {"base_url": address}})
        agent = {"id": "desk", "name": "Desk", "enabled": True, "instructions": "Help."}
        project.write("agents/desk.agent.yaml", agent | {"limits": {"always_on": True}})
        project.commit()
        with patch.dict(os.environ, project.env, clear=True), contextlib.ExitStack() as stack:
            store, chats = project.store, {}
            for number in (EARLY, LATE):
                chats[number] = held = Conversation.begin(store, registry, "desk", source="cli")
                stack.enter_context(held)
                for _ in range(number - 1):
                    _live(held)
            tips = store.repo.refs("refs/sfg/sessions/desk/")
            yield from _compare(
                bench, "in an open chat", {n: partial(_live, c) for n, c in chats.items()}, rounds=7
            )
        yield from _compare(
            bench,
            "by `chat --message`",
            {n: partial(_afresh, project, c.id, tips[c.id]) for n, c in chats.items()},
            rounds=3,
        )
