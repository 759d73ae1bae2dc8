"""An eval's run in a process of its own, which outlives whoever asked for it."""

import signal
import subprocess
import sys
import threading
from pathlib import Path

import msgspec

from sfg.catalog.errors import SfgError
from sfg.controller.evals import planning, running
from sfg.controller.operations import registry
from sfg.gitstore.evals.reader import EvalRuns
from sfg.gitstore.evals.records import EvalRun, Result
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store


class _Reply(msgspec.Struct):
    """All that the process says."""

    run: str | None = None
    refusal: str = "The eval's process ended before it began. Run it again, and wait, to see why."


def detach(store: Store, ask: planning.Ask) -> EvalRun:
    """Returns once the run has begun, and raises whatever kept it from that."""
    process = subprocess.Popen(
        [sys.executable, "-P", "-m", __name__],
        cwd=store.repo.checkout or store.repo.git_dir,
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.DEVNULL,
        start_new_session=True,
    )
    assert process.stdin is not None
    assert process.stdout is not None
    with process.stdin:
        process.stdin.write(msgspec.json.encode(ask))
    with process.stdout:
        reply = msgspec.json.decode(process.stdout.readline() or b"{}", type=_Reply)
    threading.Thread(target=process.wait, daemon=True).start()
    if reply.run is None:
        raise SfgError(reply.refusal)
    return EvalRuns(store).load(reply.run).run


def _say(reply: _Reply) -> None:
    print(msgspec.json.encode(reply).decode(), flush=True)


def _main() -> None:
    def progress(run: EvalRun, result: Result | None) -> None:
        if result is None:
            _say(_Reply(run.id))

    ask, stop = msgspec.json.decode(sys.stdin.buffer.read(), type=planning.Ask), threading.Event()
    signal.signal(signal.SIGTERM, lambda *_: stop.set())
    try:
        store = Store(Repository(Path.cwd()))
        running.run(store, registry, planning.plan(store, ask), stop, progress)
    except SfgError as error:
        _say(_Reply(refusal=str(error)))


if __name__ == "__main__":
    _main()
