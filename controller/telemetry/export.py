"""Handing traces to the sender, a process of its own, without ever waiting for it.

So neither the SDK's import nor a dead collector costs sfg any time, and the traces of a short
command still leave after it has ended.
"""

import contextlib
import os
import socket
import subprocess
import sys
import tempfile
import threading
from collections.abc import Sequence

import msgspec

from sfg.controller.engine.machine.home import state_root
from sfg.gitstore import spans
from sfg.gitstore.codec import UnreadableRecordError, read_record
from sfg.gitstore.records import RunRecord
from sfg.gitstore.sessions.records import Session, Turn
from sfg.gitstore.store import Store, Stored

_SENDER = (sys.executable, "-P", "-m", "sfg.controller.telemetry.sender")
_ENDPOINTS = ("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", "OTEL_EXPORTER_OTLP_ENDPOINT")


def has_collector() -> bool:
    """The SDK would fall back on an address of its own, which nobody has asked for."""
    exporters = os.environ.get("OTEL_TRACES_EXPORTER", "").strip().lower() or "otlp"
    return (
        any(os.environ.get(name, "").strip() for name in _ENDPOINTS)
        and os.environ.get("OTEL_SDK_DISABLED", "").strip().lower() != "true"
        and "otlp" in exporters
    )


def send_turn(session: Session, turn: Turn) -> None:
    if has_collector():
        _line.send(spans.of_turn(session, turn))


def send_run(store: Store, stored: Stored) -> None:
    """For any commit on a run's ref. Only the one that ends the run sends anything."""
    if stored.state.run.ended and has_collector() and not _had_ended(store, stored):
        _line.send(spans.of_run(stored.state))


def _had_ended(store: Store, stored: Stored) -> bool:
    run = stored.state.run
    with contextlib.suppress(UnreadableRecordError):
        for parent in store.objects.parents(stored.tip)[:1]:
            before = read_record(store.objects, parent, "run.json", RunRecord, run.id)
            return before.ended_at == run.ended_at
    return False


class _Line:
    """To this process's one sender, which starts with the first trace and ends after we do."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._socket: socket.socket | None = None
        self._sender: subprocess.Popen[bytes] | None = None

    def send(self, trace: Sequence[spans.Span]) -> None:
        """A trace that cannot be handed over at once is dropped."""
        if not trace:
            return
        # As an open file with no name: a pipe would make us wait once it was full.
        with self._lock, contextlib.suppress(OSError), tempfile.TemporaryFile() as parcel:
            parcel.write(msgspec.json.encode(trace))
            parcel.seek(0)
            socket.send_fds(self._connected(), [b"."], [parcel.fileno()])

    def _connected(self) -> socket.socket:
        if self._socket and self._sender and self._sender.poll() is None:
            return self._socket
        if self._socket:
            self._socket.close()
        self._socket, theirs = socket.socketpair()
        self._socket.setblocking(False)
        with theirs:
            # It holds none of our streams, or whoever reads our output would wait for it.
            self._sender = subprocess.Popen(
                [*_SENDER, str(state_root() / "traces.log")],
                stdin=theirs.fileno(),
                stdout=subprocess.DEVNULL,
                stderr=subprocess.DEVNULL,
                start_new_session=True,
            )
        return self._socket


_line = _Line()
