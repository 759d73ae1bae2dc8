"""Running the `git` program, with nothing of the caller's context leaking in."""

import contextlib
import errno
import os
import re
import shlex
import shutil
import signal
import subprocess
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.gitstore.child import Child

MINIMUM = (2, 38)
_TIMEOUT_SECONDS = 3600
_NEARLY_NO_BYTES = 256 * 1024
_SETTINGS = (
    "core.hooksPath=/dev/null",
    "core.fsmonitor=false",
    "core.packedRefsTimeout=2000",
    "core.safecrlf=false",
    "core.splitIndex=false",
    "core.useReplaceRefs=false",
    "submodule.recurse=false",
)
# What git sets for its hooks, and what would change the meaning of a pathspec.
_CONTEXT = re.compile(
    r"GIT_(DIR|WORK_TREE|COMMON_DIR|INDEX_FILE|PREFIX|NAMESPACE|OBJECT_DIRECTORY|SHALLOW_FILE"
    r"|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH|LFS_SKIP_SMUDGE|OPTIONAL_LOCKS|\w+_PATHSPECS)"
)


class GitError(SfgError):
    pass


class Git:
    def __init__(
        self, cwd: Path, env: Mapping[str, str] | None = None, settings: Sequence[str] = ()
    ) -> None:
        inherited = {k: v for k, v in os.environ.items() if not _CONTEXT.fullmatch(k)}
        # A relative entry would find a program that a stage has put in the worktree.
        absolute = (folder for folder in os.get_exec_path() if Path(folder).is_absolute())
        inherited["PATH"] = os.pathsep.join(absolute)
        self._cwd = cwd
        self._env = inherited | {"LANGUAGE": "C", "GIT_TERMINAL_PROMPT": "0", **(env or {})}
        self._prefix = ["git", *(a for s in (*_SETTINGS, *settings) for a in ("-c", s))]

    def start(self, *args: str) -> Child:
        """Git in a session of its own: Ctrl-C must not cut a write short."""
        try:
            return Child(
                [*self._prefix, *args],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd=self._cwd,
                env=self._env,
                start_new_session=True,
            )
        except FileNotFoundError as error:
            missing = "git is not on PATH" if error.filename == "git" else f"{self._cwd} is gone"
            raise GitError(f"Cannot run git: {missing}.") from None

    def call(
        self, *args: str, stdin: bytes = b"", ok: Sequence[int] = (0,), timeout: float = 0
    ) -> tuple[int, bytes]:
        """The exit code, which must be among `ok`, and the output."""
        with self.start(*args) as process:
            return self._finish(process, args[0], stdin, ok, timeout)

    def _finish(
        self,
        process: Child,
        verb: str,
        stdin: bytes = b"",
        ok: Sequence[int] = (0,),
        timeout: float = 0,
    ) -> tuple[int, bytes]:
        try:
            output, errors = process.communicate(stdin, timeout or _TIMEOUT_SECONDS)
        except subprocess.TimeoutExpired:
            os.killpg(process.pid, signal.SIGKILL)
            raise GitError(f"`git {verb}` did not finish in time.") from None
        if process.returncode not in ok:
            raise self.error(f"`git {verb}` failed: {one_line(os.fsdecode(errors), 600)}")
        return process.returncode, output

    def error(self, text: str) -> GitError:
        """Git often says that it cannot write, and not that the disk is full."""
        if advice := about_packed_refs(text):
            return GitError(advice)
        for folder in (self._cwd, self._env.get("GIT_DIR", self._cwd)):
            with contextlib.suppress(OSError):
                if "write" in text and shutil.disk_usage(folder).free < _NEARLY_NO_BYTES:
                    return GitError(f"{text} ({os.strerror(errno.ENOSPC)})")
        return GitError(text)

    def text(self, *args: str, stdin: bytes = b"", ok: Sequence[int] = (0,)) -> str:
        return os.fsdecode(self.call(*args, stdin=stdin, ok=ok)[1]).removesuffix("\n")

    def fields(self, *args: str, ok: Sequence[int] = (0,)) -> list[str]:
        """The output of a command that was given `-z`."""
        return _fields(self.call(*args, ok=ok)[1])

    @contextlib.contextmanager
    def meanwhile(self, *args: str) -> Iterator[Callable[[], list[str]]]:
        """`fields`, begun now and asked for later."""
        with self.start(*args) as process:
            yield lambda: _fields(self._finish(process, args[0])[1])

    def check_version(self) -> None:
        found = self.text("version")
        if tuple(map(int, re.findall(r"\d+", found)[:2])) < MINIMUM:
            raise GitError(
                f"sfg needs git {MINIMUM[0]}.{MINIMUM[1]} or later, and this is {found}."
            )


def about_packed_refs(said: str) -> str | None:
    """What to do, if git has failed on the lock that every deletion of a ref needs.

    All the user's refs are behind that lock, and nothing tells whether its owner lives.
    """
    if not (found := re.search(r"create (?:'|file )(.*packed-refs)\.\w+'?: File exists", said)):
        return None
    files = shlex.join(f"{os.path.normpath(found[1])}.{end}" for end in ("lock", "new"))
    return (
        "A git that is busy, or was killed, has locked this repository's refs. If none is at work "
        f"here, run `rm -f {files}`, and sfg can go on from where it was."
    )


def _fields(output: bytes) -> list[str]:
    return os.fsdecode(output).split("\0")[:-1]


def nul_joined(paths: Sequence[str]) -> bytes:
    return b"".join(os.fsencode(path) + b"\0" for path in paths)
