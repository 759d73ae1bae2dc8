"""Running the project's own commands, with their output in the stage's log."""

import os
import re
import shlex
import shutil
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from sfg.catalog.text import printable

_KEPT_BYTES, _QUOTED_CHARACTERS = 200_000, 4_000
_NOT_FOUND, _TIMED_OUT = 127, 124
# `python -m` and `make` have exit codes of their own for a program that is not there.
_LAUNCHER_MISSED = re.compile(
    r"\A\S*python[\d.]*: No module named |^make: \*\*\* .* Error 127$", re.MULTILINE
)


class MissingProgramError(Exception):
    """No repair can install it."""


class StepFailedError(Exception):
    pass


class Result(NamedTuple):
    command: str
    code: int
    output: str
    answer: bytes = b""

    @property
    def account(self) -> str:
        ending = "timed out" if self.code == _TIMED_OUT else f"exited with {self.code}"
        return f"`{self.command}` {ending}.\n{self.output[-_QUOTED_CHARACTERS:].strip()}".strip()


@dataclass
class Shell:
    seconds: int | None = None
    env: dict[str, str] = field(default_factory=dict)
    history: list[Result] = field(default_factory=list)

    def run(self, command: str) -> Result:
        """A command line from the settings, or one that an agent claims to have run."""
        result = self._run([shutil.which("bash") or "sh", "-ec", "--", command], command)
        is_unknown = result.code == _NOT_FOUND and "not found" in result.output
        if result.code and (is_unknown or _LAUNCHER_MISSED.search(result.output)):
            advice = "Install it, or have `worktree.setup` do so."
            raise MissingProgramError(f"`{command}`: command not found. {advice}")
        return result

    def step(self, *argv: str, private: bool = False) -> bytes:
        """One that must succeed. If `private`, its stdout is given back, and kept from the log."""
        result = self._run(argv, shlex.join(argv), private=private)
        if result.code:
            raise StepFailedError(result.account)
        return result.answer

    def _run(self, argv: Sequence[str], command: str, *, private: bool = False) -> Result:
        print(f"$ {printable(command)}", flush=True)
        # Files, not pipes: a server that a test leaves running would hold a pipe open.
        with tempfile.TemporaryFile() as log, tempfile.TemporaryFile() as answer:
            try:
                code = subprocess.call(
                    argv,
                    stdin=subprocess.DEVNULL,
                    stdout=answer if private else log,
                    stderr=log,
                    env=os.environ | self.env,
                    timeout=self.seconds,
                )
            except subprocess.TimeoutExpired:
                code = _TIMED_OUT
            except OSError as error:
                code = _NOT_FOUND
                log.write(f"{argv[0]}: {error.strerror}\n".encode())
            log.seek(max(log.seek(0, os.SEEK_END) - _KEPT_BYTES, 0))
            answer.seek(0)
            output = printable(log.read().decode(errors="replace"))
            self.history.append(result := Result(command, code, output, answer.read()))
        print(output, end="", flush=True)
        return result

    @property
    def transcript(self) -> str:
        return "".join(f"$ {r.command}\n{r.output}[exit {r.code}]\n\n" for r in self.history)
