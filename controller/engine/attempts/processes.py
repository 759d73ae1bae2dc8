"""Running a program under a deadline, and ending everything that it started."""

import contextlib
import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from pathlib import Path
from threading import Event

import psutil

from sfg.gitstore.child import Child

TAG = "SFG_PROCESS_TAG"
"""In the environment of all of an attempt's processes. It finds those that left their session."""
NOT_FOUND = 127
"""A shell's exit code when there is no such program."""
_FATAL = (signal.SIGABRT, signal.SIGKILL, signal.SIGSEGV, signal.SIGTERM)
_TICK_SECONDS = 0.05
_GRACE_SECONDS = 2
# What is waited for mostly takes under a millisecond, so the first looks come soon.
_PAUSES_SECONDS = (0.0005, 0.0005, 0.001, 0.002, 0.006)
_CHUNK = 256 * 1024
_MOST_CHUNKS_AFTER_EXIT = 64
_MOST_SCANS = 5
# Within this time no process id comes round again, so older processes need no look.
_FRESH_SECONDS = 2

Sink = Callable[[bytes], object]


class DeadlineError(Exception):
    pass


class StoppedError(Exception):
    """The controller called the attempt off."""


class Process:
    """A program in a session of its own, with no terminal."""

    def __init__(
        self, argv: Sequence[str], cwd: Path, env: Mapping[str, str], *, converse: bool = False
    ) -> None:
        """With `converse`, stdin and stdout carry messages and only stderr is its output."""
        self._tag = env.get(TAG)
        self.ending = False
        """True while the last of its output is read, when it can no longer be answered."""
        self._started, self._older = time.monotonic(), set(psutil.pids())
        self._popen = Child(
            argv,
            cwd=cwd,
            env=env,
            stdin=subprocess.PIPE if converse else subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE if converse else subprocess.STDOUT,
            bufsize=0,
            start_new_session=True,
        )

    def send(self, message: bytes) -> None:
        assert self._popen.stdin is not None
        with contextlib.suppress(BrokenPipeError):
            self._popen.stdin.write(message + b"\n")

    def wait(
        self,
        on_output: Sink,
        deadline: float,
        stop: Event | None = None,
        on_messages: Sink | None = None,
        *,
        leave_background: bool = False,
    ) -> int:
        """Feed the sinks until the program exits, and give its exit code."""
        with self._popen as popen, selectors.DefaultSelector() as pipes:
            for pipe, sink in ((popen.stdout, on_messages or on_output), (popen.stderr, on_output)):
                if pipe is not None:
                    pipes.register(pipe, selectors.EVENT_READ, sink)
            try:
                while popen.poll() is None:
                    if stop is not None and stop.is_set():
                        raise StoppedError
                    if time.monotonic() > deadline:
                        raise DeadlineError
                    if pipes.get_map():
                        _pump(pipes, _TICK_SECONDS)
                    else:
                        with contextlib.suppress(subprocess.TimeoutExpired):
                            popen.wait(_TICK_SECONDS)
            finally:
                self.ending = True
                if popen.poll() is None or not leave_background:
                    fresh = time.monotonic() - self._started < _FRESH_SECONDS
                    tag = None if leave_background else self._tag
                    end_processes(tag, popen.pid, self._older if fresh else ())
                for _ in range(_MOST_CHUNKS_AFTER_EXIT):
                    if not _pump(pipes, 0):
                        break
        return popen.returncode


def _pump(pipes: selectors.BaseSelector, timeout: float) -> bool:
    ready = pipes.select(timeout) if pipes.get_map() else []
    for key, _ in ready:
        if chunk := os.read(key.fd, _CHUNK):
            key.data(chunk)
        else:
            pipes.unregister(key.fileobj)
    return bool(ready)


def end_processes(tag: str | None, session: int | None = None, spare: Collection[int] = ()) -> None:
    """End every process that is under the tag or in the session: politely, then not."""
    for kind in (signal.SIGTERM, signal.SIGKILL):
        deadline, told = time.monotonic() + _GRACE_SECONDS, set[psutil.Process]()
        pauses = iter(_PAUSES_SECONDS)
        while found := set(_find(tag, session, spare)):
            # Parents first: a shell whose child has gone could end before its trap is sprung.
            for process in sorted(found - told, key=lambda process: process.pid):
                with contextlib.suppress(psutil.Error):
                    # A sandbox ends with its program. Ended first, it would leave that no time.
                    if kind == signal.SIGKILL or process.name() != "bwrap":
                        process.send_signal(kind)
            told |= found
            if time.monotonic() > deadline:
                break
            time.sleep(next(pauses, 0.01))
        else:
            return


@contextlib.contextmanager
def children_suspended() -> Iterator[None]:
    """Parents stop first and go on last, so that no shell sees a job of its own stopped."""
    children = psutil.Process().children(recursive=True)
    _signal_each(children, signal.SIGSTOP)
    try:
        yield
    finally:
        _signal_each(children[::-1], signal.SIGCONT)


def _signal_each(processes: Sequence[psutil.Process], kind: signal.Signals) -> None:
    for process in processes:
        with contextlib.suppress(psutil.Error):
            process.send_signal(kind)


def _find(tag: str | None, session: int | None, spare: Collection[int]) -> Iterator[psutil.Process]:
    seen = {*spare, os.getpid()}
    # A process can fork and exit between the listing and the look, so list again.
    for _ in range(_MOST_SCANS):
        if not (unseen := set(psutil.pids()) - seen):
            return
        seen |= unseen
        for pid in unseen:
            with contextlib.suppress(psutil.Error, OSError):
                process = psutil.Process(pid)
                if process.status() != psutil.STATUS_ZOMBIE and (
                    os.getsid(pid) == session or (tag is not None and _has_tag(process, tag))
                ):
                    yield process


def _has_tag(process: psutil.Process, tag: str) -> bool:
    return f"{_tag_of(process)}/".startswith(f"{tag}/")


def _tag_of(process: psutil.Process) -> str | None:
    for pause in _PAUSES_SECONDS:
        if environment := process.environ():
            return environment.get(TAG)
        if process.status() != psutil.STATUS_RUNNING:
            break
        time.sleep(pause)  # In the middle of an exec, a process shows no environment.
    return process.environ().get(TAG)


def describe_exit(code: int) -> str:
    if code - 128 in _FATAL:  # As a shell, or the sandbox, reports it.
        code = 128 - code
    if code >= 0:
        return f"exited with {code}"
    return f"was killed by signal {-code} ({signal.strsignal(-code)})"
