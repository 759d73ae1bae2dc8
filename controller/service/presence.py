"""Whether the service runs, and how it is doing.

It holds a file lock for as long as it lives, which the system frees however it ends. Its report
counts only while that lock is held.
"""

import contextlib
import fcntl
import os
import signal
import time
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from typing import BinaryIO, Literal

import msgspec

from sfg.catalog.errors import SfgError
from sfg.controller.engine.machine.home import state_root

State = Literal["starting", "watching", "aside", "error", "stopping"]


class ProjectStatus(msgspec.Struct, frozen=True):
    name: str
    state: State
    error: str | None = None
    runs: int = 0
    """Those that it has in hand."""


class Report(msgspec.Struct, frozen=True):
    pid: int
    started_at: datetime = msgspec.field(default_factory=lambda: datetime.now(UTC))
    log: str | None = None
    """None if it writes to whoever started it."""
    ingress: str | None = None
    slots: int | None = None
    stopping: bool = False
    projects: tuple[ProjectStatus, ...] = ()


def file(kind: Literal["lock", "turn", "json", "log"]) -> Path:
    return state_root() / f"service.{kind}"


@contextlib.contextmanager
def turn() -> Iterator[None]:
    """To try the lock is to hold it for a moment. Nobody else may take that for a service."""
    state_root().mkdir(parents=True, exist_ok=True)
    with file("turn").open("w") as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        yield


def try_lock() -> BinaryIO | Report:
    """Within a `turn`: the lock, or the report of the service that has it."""
    lock = file("lock").open("ab")
    try:
        fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        lock.close()
    else:
        return lock
    try:
        return msgspec.json.decode(file("json").read_bytes(), type=Report)
    except (FileNotFoundError, msgspec.DecodeError):
        raise SfgError(
            f"The service runs, but {file('json')} cannot be read. End the process that has "
            f"{file('lock')} open."
        ) from None


def publish(report: Report) -> None:
    """Within a `turn`."""
    (draft := file("json").with_suffix(".new")).write_bytes(msgspec.json.encode(report))
    draft.replace(file("json"))


def claim() -> BinaryIO:
    with turn():
        if isinstance(found := try_lock(), Report):
            raise SfgError(
                f"The service runs already, as process {found.pid}. `sfg service stop` ends it."
            )
        publish(Report(os.getpid()))
        return found


def is_ours(lock: BinaryIO) -> bool:
    """False once the file is deleted: nobody could find this service then, or stop it."""
    try:
        return os.path.samestat(os.fstat(lock.fileno()), file("lock").stat())
    except OSError:
        return False


def current() -> Report | None:
    if not file("lock").exists():
        return None
    with turn():
        if isinstance(found := try_lock(), Report):
            return found
        found.close()
        return None


def stop(seconds: float) -> Report | None:
    """Ask the service to end, and wait until it has. Gives its report, if one ran."""
    if (report := current()) is None:
        return None
    with contextlib.suppress(ProcessLookupError):
        os.kill(report.pid, signal.SIGTERM)
    deadline = time.monotonic() + seconds
    while (now := current()) and now.pid == report.pid:
        if time.monotonic() > deadline:
            raise SfgError(
                f"The service is still stopping. Wait, or end it with `kill -KILL {report.pid}`: "
                "the next controller then takes its runs over."
            )
        time.sleep(0.05)
    return report
