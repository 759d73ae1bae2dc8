"""`make bench`: what turns 5 and 500 of a conversation cost, on a model that takes no time."""

import json
import multiprocessing
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler, HTTPServer
from pathlib import Path

from sfg.controller.agents.conversation import Conversation
from sfg.controller.operations import registry
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store

TURNS, ROUNDS = (5, 500), 7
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


def set_up(repo: Path, port: int) -> None:
    (repo / "agents").mkdir(parents=True)
    providers = {"local": {"base_url": f"http://127.0.0.1:{port}/v1"}}
    (repo / "sfg.yaml").write_text(json.dumps({"model": "local/m", "providers": providers}))
    agent = {"id": "desk", "name": "Desk", "enabled": True, "instructions": "Help."}
    (repo / "agents/desk.agent.yaml").write_text(
        json.dumps(agent | {"limits": {"always_on": True}})
    )
    commit = "git -c user.name=bench -c user.email=bench@localhost commit -qm Start"
    subprocess.run(
        f"git init -q -b main && git add . && {commit}", shell=True, cwd=repo, check=True
    )


def processor_time() -> float:
    """With that of the git programs that it has run."""
    return time.process_time() + sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])


def live(held: Conversation) -> Sample:
    began, used = time.perf_counter(), processor_time()
    assert held.say(MESSAGE).state == "succeeded"
    return processor_time() - used, time.perf_counter() - began


def afresh(repo: Path, session: str, tip: str) -> Sample:
    ref = f"refs/sfg/sessions/desk/{session}"
    subprocess.run(["git", "update-ref", ref, tip], cwd=repo, check=True)
    verb = ["agents", "chat", "desk", "--session", session, "--message", MESSAGE]
    began = time.perf_counter()
    said = subprocess.check_output([sys.executable, "-c", TIMED, *verb], cwd=repo, text=True)
    return float(said.split()[-1]), time.perf_counter() - began


def compare(label: str, measures: list[Callable[[], Sample]]) -> None:
    rounds = [[measure() for measure in measures] for _ in range(ROUNDS)]
    for place, what in enumerate(("the controller's processor time", "the whole turn")):
        early, late = (statistics.median(r[side][place] for r in rounds) * 1000 for side in (0, 1))
        print(f"| {label}: {what} | {early:.0f} | {late:.0f} | {late / early:.2f} |")


def main() -> None:
    server = HTTPServer(("127.0.0.1", 0), Model)
    multiprocessing.get_context("fork").Process(target=server.serve_forever, daemon=True).start()
    with tempfile.TemporaryDirectory(prefix="sfg-bench-") as scratch:
        path = os.environ["PATH"]
        os.environ.clear()
        os.environ.update(PATH=path, HOME=scratch, SFG_HOME=f"{scratch}/home")
        set_up(repo := Path(scratch, "repo"), server.server_port)
        store = Store(Repository(repo))
        print(f"\nMedians of {ROUNDS} turns, interleaved.\n")
        print("| Turn | Turn 5, ms | Turn 500, ms | Ratio |\n|---|---|---|---|")
        both = [Conversation.begin(store, registry, "desk", source="cli") for _ in TURNS]
        with both[0], both[1]:
            for held, number in zip(both, TURNS, strict=True):
                for _ in range(number - 1):
                    live(held)
            tips = {h.id: str(store.repo.ref(f"refs/sfg/sessions/desk/{h.id}")) for h in both}
            compare("In an open chat", [lambda held=held: live(held) for held in both])
        compare("`chat --message`", [lambda p=pair: afresh(repo, *p) for pair in tips.items()])


if __name__ == "__main__":
    main()
