"""`make bench`, second part: the dashboard's pages beside a short and a long history."""

import argparse
import contextlib
import http.client
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path

from bench import SFG, chain
from msgspec.structs import replace

from sfg.catalog.manifest import Manifest
from sfg.gitstore.archive import folding
from sfg.gitstore.codec import encode
from sfg.gitstore.index_records import Folded
from sfg.gitstore.records import RunRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store

SIZES = (100, 10_000)
PAGES = {"The list": "/", "A run": "/runs/r-0", "The oldest run": "/runs/r-{last}"}


class History:
    """One real run, and copies of it an hour apart, each with its request file."""

    def __init__(self, scratch: Path, size: int) -> None:
        self.path, self.size = scratch / str(size), size
        self.env = {"PATH": os.environ["PATH"], "HOME": str(scratch)}
        self.env |= {f"GIT_{who}_NAME": "bench" for who in ("AUTHOR", "COMMITTER")}
        self.env |= {"EMAIL": "bench@localhost"}
        (self.path / "runs").mkdir(parents=True)
        (self.path / "p.pipeline.yaml").write_text(json.dumps({"id": "p", "stages": chain(3)}))
        self._shell("git init -q -b main; git config gc.auto 0")
        self._commit_requests(1)
        self._shell(f"{SFG} reconcile")
        self._commit_requests(size)
        self._store = Store(Repository(self.path))
        self._tip, state = self._store.load("r-0")
        self._copy(state.run)

    def _shell(self, script: str, given: str = "") -> None:
        options = {"cwd": self.path, "env": self.env, "input": given, "text": True}
        subprocess.run(["sh", "-ec", script], check=True, capture_output=True, **options)

    def _commit_requests(self, number: int) -> None:
        for n in range(number):
            (self.path / f"runs/r-{n}.run.yaml").write_text("pipeline: p\n")
        self._shell("git add .; git commit -qm 'Ask for runs'")

    def _copy(self, run: RunRecord) -> None:
        """The newest keep a ref and the rest are folded, as a controller leaves them."""
        store, objects, kept = self._store, self._store.objects, Manifest().keep_runs
        refs, folded = {}, []
        for n in range(1, self.size):
            when = run.created_at - timedelta(hours=n)
            origin = replace(run.origin, path=f"runs/r-{n}.run.yaml")
            copy = replace(run, id=f"r-{n}", origin=origin, created_at=when, ended_at=when)
            tree = objects.write_tree({"run.json": encode(copy)}, self._tip)
            tip = objects.write_commit(tree, [], "Copy a run", when)
            if n < kept:
                refs[store.run_ref(copy.id)] = tip
            else:
                folded.append(Folded(run=copy, tip=tip, month=f"{when:%Y-%m}"))
        refs |= {u.ref: u.new for u in folding(store.repo, store.index, folded, run.created_at)}
        updates = "".join(f"update {ref} {tip}\n" for ref, tip in refs.items())
        self._shell("git update-ref --stdin; git gc -q", updates)

    def move_a_ref(self) -> None:
        self._shell(
            "ref=refs/sfg/runs/r-0; git update-ref $ref $(git commit-tree -p $ref -m Go $ref:)"
        )

    def move_the_branch(self) -> None:
        self._shell("git commit -q --allow-empty -m Go")

    @contextlib.contextmanager
    def served(self) -> Iterator[http.client.HTTPConnection]:
        command = [SFG, "web", "--port", "0"]
        with subprocess.Popen(command, cwd=self.path, env=self.env, stdout=subprocess.PIPE) as web:
            try:
                port = int(re.search(rb":(\d+)/", web.stdout.readline())[1])
                with contextlib.closing(http.client.HTTPConnection("127.0.0.1", port)) as client:
                    milliseconds(client, "/healthz")
                    yield client
            finally:
                web.terminate()


def milliseconds(client: http.client.HTTPConnection, address: str) -> float:
    start = time.perf_counter()
    client.request("GET", address)
    response = client.getresponse()
    response.read()
    if response.status != 200:
        sys.exit(f"{address} answered {response.status}.")
    return (time.perf_counter() - start) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=31)
    rounds = parser.parse_args().rounds

    timings: dict[str, dict[int, list[float]]] = defaultdict(lambda: defaultdict(list))
    with tempfile.TemporaryDirectory(prefix="sfg-bench-") as scratch:
        histories = [History(Path(scratch), size) for size in SIZES]
        with contextlib.ExitStack() as stack:
            clients = {history: stack.enter_context(history.served()) for history in histories}
            for _ in range(rounds):
                for page, address in PAGES.items():
                    for history, client in clients.items():
                        history.move_a_ref()
                        took = milliseconds(client, address.format(last=history.size - 1))
                        timings[page][history.size].append(took)
            for history in histories * 5:
                history.move_the_branch()
                took = milliseconds(clients[history], "/")
                timings["The first page after a commit"][history.size].append(took)
        for history in histories * 5:
            with history.served() as client:
                took = milliseconds(client, "/")
                timings["The first page after a start"][history.size].append(took)

    print(f"\n| Page | {SIZES[0]} runs, ms | {SIZES[1]:,} runs, ms | Ratio |\n|---|---|---|---|")
    for page, by_size in timings.items():
        few, many = (statistics.median(by_size[size]) for size in SIZES)
        print(f"| {page} | {few:.1f} | {many:.1f} | {many / few:.2f} |")


if __name__ == "__main__":
    main()
