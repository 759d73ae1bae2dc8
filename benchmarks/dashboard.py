"""The dashboard's pages beside a short and a long history."""

import contextlib
import re
import sys
import time
from collections.abc import Iterator
from functools import partial
from http.client import HTTPConnection

from benchmarks.harness import SFG, Bench, Row, ratio
from benchmarks.history import FEW, MANY, History, histories

_PAGES = {"the list": "/", "a run": "/runs/r-0", "the oldest run": "/runs/r-{last}"}
_MOVE_A_REF = "ref=refs/sfg/runs/r-0; git update-ref $ref $(git commit-tree -p $ref -m Go $ref:)"


def pages(bench: Bench) -> Iterator[Row]:
    both = histories(bench)

    def row(page: str, times: dict[int, float]) -> Row:
        work = f"The dashboard beside {MANY:,} runs: {page}"
        return ratio(work, times[MANY], times[FEW], f"{FEW} runs", 1.5)

    with _served(both[0]) as first, _served(both[1]) as second:
        served = list(zip(both, (first, second), strict=True))
        for page, address in _PAGES.items():
            sides = {
                h.size: partial(_after_a_ref_moved, h, client, address) for h, client in served
            }
            yield row(page, bench.medians(sides, rounds=31))
        sides = {h.size: partial(_after_a_commit, h, client) for h, client in served}
        yield row("the first page after a commit", bench.medians(sides, rounds=5))
    sides = {h.size: partial(_after_a_start, h) for h in both}
    yield row("the first page after a start", bench.medians(sides, rounds=5))


def _after_a_ref_moved(history: History, client: HTTPConnection, address: str) -> float:
    history.shell(_MOVE_A_REF)
    return _get(client, address.format(last=history.size - 1))


def _after_a_commit(history: History, client: HTTPConnection) -> float:
    history.commit()
    return _get(client, "/")


def _after_a_start(history: History) -> float:
    with _served(history) as client:
        return _get(client, "/")


@contextlib.contextmanager
def _served(history: History) -> Iterator[HTTPConnection]:
    with history.running(SFG, "web", "--port", "0") as web:
        assert web.stdout is not None
        (port,) = re.findall(r":(\d+)/", web.stdout.readline())
        with contextlib.closing(HTTPConnection("127.0.0.1", int(port))) as client:
            _get(client, "/healthz")
            yield client


def _get(client: HTTPConnection, address: str) -> float:
    client.close()  # The server may have, if it was idle for long.
    client.connect()
    start = time.perf_counter()
    client.request("GET", address)
    response = client.getresponse()
    response.read()
    if response.status != 200:
        sys.exit(f"{address} answered {response.status}.")
    return (time.perf_counter() - start) * 1000
