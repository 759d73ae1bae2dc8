"""For adapters whose client is a program that is run once for each turn, and prints JSON lines."""

import asyncio
import json
import sys
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, ClassVar

import msgspec

from sfg.catalog import limits
from sfg.catalog.text import one_line
from sfg.controller.engine.attempts.processes import describe_exit
from sfg.controller.hosts import faults
from sfg.controller.hosts.protocol import Attempt, AttemptError, Host, Reason, Said, Used

Record = dict[str, Any]
TOOL_SECONDS = 86_400
"""How long a client is to wait for one of sfg's tools. The stage has a deadline of its own."""
_RECENT_BYTES = 2_000
_MISSHAPEN = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError)


class ProgramHost(Host):
    prints_events: ClassVar[bool] = True
    """If not, what it prints is its last message, and only its exit code tells of a failure."""

    def __init__(self, attempt: Attempt) -> None:
        super().__init__(attempt)
        self.finished = False
        """`hear` sets this on the turn's final event."""
        self.failure: str | None = None
        """Or this, to the error that the turn ended in."""
        self._process: asyncio.subprocess.Process | None = None
        self._read_to: dict[Path, int] = {}
        self._newly_used()  # What a resumed session had used is on record already.

    @abstractmethod
    def launch(self, message: str) -> tuple[Sequence[str], Mapping[str, str]]:
        """The arguments and the variables for a turn. The message is also on its stdin."""

    def hear(self, event: Record) -> None:
        """Take in one line of its output."""

    def status_in(self, exit_code: int) -> int | None:
        """The HTTP status that a failed turn's exit code stands for, if it stands for one."""
        return None

    def account(self, record: Record) -> Used | None:
        """What a line of its session file says was used, if no earlier line said so."""
        return None

    def catch_up(self) -> None:
        for used in self._newly_used():
            self.attempt.report(used)

    def _newly_used(self) -> list[Used]:
        """A line of an unknown shape leaves its call uncounted."""
        found = []
        for record in self._new_records():
            try:
                found.append(self.account(record))
            except _MISSHAPEN:
                found.append(Used(0, 0))
        return [used for used in found if used]

    def write(self, name: str, content: object) -> Path:
        """A file in the client's home: text as it is, and anything else as JSON."""
        file = self.attempt.home / name
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text(content if isinstance(content, str) else json.dumps(content), "utf-8")
        return file

    def _new_records(self) -> Iterator[Record]:
        for file in self.attempt.home.glob(self.session_files) if self.session_files else ():
            with suppress(FileNotFoundError), file.open("rb") as opened:
                opened.seek(self._read_to.setdefault(file, 0))
                while (line := opened.readline()).endswith(b"\n"):
                    self._read_to[file] = opened.tell()
                    if (record := _record(line)) is not None:
                        yield record

    async def turn(self, message: str) -> None:
        self.finished, self.failure = False, None
        process = await self._start(*self.launch(message))
        _, garbage, complaint = await asyncio.gather(
            _feed(process, message), self._listen(process), _copy_to_log(process)
        )
        code, name = await process.wait(), Path(self.attempt.command[0]).name
        if self.failure is not None:
            raise faults.refusal(str(self.failure), self.status_in(code))
        if self.finished:
            return
        if not self.prints_events and code == 0:
            self.attempt.report(Said(garbage))
            return
        # With no final event, its own words may still tell of a refusal.
        said = faults.refusal(one_line(f"{garbage} {complaint}", 2 * _RECENT_BYTES))
        if said.reason in (Reason.USAGE_LIMIT, Reason.BAD_KEY) or not self.prints_events:
            raise said
        if garbage and code == 0:
            what = f"{name} printed `{one_line(garbage, 120)}` in place of its events."
            raise AttemptError(Reason.HOST_GARBLED, what)
        last = one_line("".join(complaint.strip().splitlines()[-1:]))
        what = f"{name} {describe_exit(code)} before its turn ended. {last}"
        raise AttemptError(Reason.HOST_CRASHED, what.strip())

    async def _start(
        self, arguments: Sequence[str], env: Mapping[str, str]
    ) -> asyncio.subprocess.Process:
        attempt, pipe = self.attempt, asyncio.subprocess.PIPE
        try:
            self._process = await asyncio.create_subprocess_exec(
                *attempt.command,
                *arguments,
                env={**attempt.env, **env},
                stdin=pipe,
                stdout=pipe,
                stderr=pipe,
                limit=limits.HOST_LINE_BYTES,
            )
        except OSError as error:
            raise unstartable(attempt.command[0], error) from None
        return self._process

    async def _listen(self, process: asyncio.subprocess.Process) -> str:
        """Gives the end of whatever was not an event."""
        assert process.stdout is not None
        garbage = b""
        try:
            while line := await _next_line(process.stdout):
                if self.prints_events and (event := _record(line)) is not None:
                    self.hear(event)
                elif line.strip():
                    garbage = (garbage + line)[-_RECENT_BYTES:]
                    if self.prints_events:
                        _log(line)
        except _MISSHAPEN as error:
            what = f"The client printed an event that sfg cannot read: {error!r}."
            raise AttemptError(Reason.HOST_GARBLED, what) from None
        return garbage.decode(errors="replace").strip()

    async def close(self) -> None:
        if self._process is not None and self._process.returncode is None:
            with suppress(ProcessLookupError, TimeoutError):
                self._process.terminate()
                await asyncio.wait_for(self._process.wait(), 1)


async def _next_line(output: asyncio.StreamReader) -> bytes:
    try:
        return await output.readline()
    except ValueError:
        what = f"The client printed a line of more than {limits.size(limits.HOST_LINE_BYTES)}."
        raise AttemptError(Reason.HOST_GARBLED, what) from None


def unstartable(program: str, error: OSError) -> AttemptError:
    message = (
        f"`{program}` cannot be started: {error.strerror}. If it is installed where the sandbox "
        "does not look, list that folder in `worktree.readable`."
    )
    return AttemptError(Reason.MISSING_HOST, message)


def _record(line: bytes) -> Record | None:
    try:
        return msgspec.json.decode(line, type=Record)
    except (msgspec.MsgspecError, UnicodeDecodeError, RecursionError):
        return None


async def _feed(process: asyncio.subprocess.Process, message: str) -> None:
    assert process.stdin is not None
    with suppress(ConnectionError):
        process.stdin.write(message.encode())
        await process.stdin.drain()
    process.stdin.close()


async def _copy_to_log(process: asyncio.subprocess.Process) -> str:
    assert process.stderr is not None
    recent = b""
    while chunk := await process.stderr.read(65536):
        _log(chunk)
        recent = (recent + chunk)[-_RECENT_BYTES:]
    return recent.decode(errors="replace")


def _log(content: bytes) -> None:
    sys.stderr.buffer.write(content)
    sys.stderr.buffer.flush()
