"""Talking to the remote, through the `git` program, so that the user's credentials serve."""

import contextlib
import os
import re
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Sequence

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.gitstore.git import Git, about_packed_refs
from sfg.gitstore.refs import Update
from sfg.gitstore.repository import Repository

_PATIENCE_SECONDS = 600
_SLOW_SECONDS = 5
_HURRIED_SECONDS = 10
_TICK_SECONDS = 0.2
_DENIED = re.compile(
    r"error: 40[13]|denied|authentication failed|could not read (username|password)", re.IGNORECASE
)
_FULL = re.compile(
    r"No space left on device|Disk quota exceeded|Out of diskspace|couldn't write '.*\.lock'"
    r"|unable to (write|create temporary|migrate objects)"
)
_CHATTER = re.compile(r"hint:|To |Done$|error: (failed to push|atomic push)|[=*+ -]\t|.*\(atomic ")


class RemoteError(SfgError):
    """The remote is down or full, or will not let this user in."""


class RefusedError(RemoteError):
    """The remote has answered, and has moved no ref."""


class MissingRefError(RemoteError):
    pass


class Remote:
    def __init__(
        self, repo: Repository, name: str, notice: Callable[[str], None] = lambda _: None
    ) -> None:
        self._notice = notice
        self.name, self._lfs = name, repo.common_dir / "lfs" / "objects"
        self._is_known = name in repo.remote_names()
        settings = [f"remote.{name}.mirror=false", "maintenance.auto=false", "gc.auto=0"]
        stalled = {"GIT_HTTP_LOW_SPEED_LIMIT": "1", "GIT_HTTP_LOW_SPEED_TIME": "60"}
        env = {key: os.environ.get(key, value) for key, value in stalled.items()}
        env["GIT_REF_PARANOIA"] = "0"  # Or one broken ref here would fail every fetch.
        # From the checkout, where a relative URL means what the user meant.
        folder = repo.checkout or repo.git_dir
        self._git = Git(folder, {"GIT_DIR": str(repo.git_dir), **env}, settings)
        self.hurry = threading.Event()
        """Once this is set, no call waits long."""

    def fetch(self, refspecs: Sequence[str], *options: str) -> None:
        """Never with a depth: a full clone stays full, and a shallow one gets what it lacks."""
        quiet = ("--quiet", "--no-tags", "--no-write-fetch-head", "--no-recurse-submodules")
        exact = ("--refmap=", "--prune", "--no-prune-tags", "--no-filter")
        code, _, said = self._run("fetch", *quiet, *exact, *options, "--", self.name, *refspecs)
        if re.search("couldn't find remote ref|not our ref|unadvertised object", said):
            raise MissingRefError(f"{self.name} lacks a ref: {_gist(said)}")
        if code != 0 and (advice := about_packed_refs(said)):
            raise RemoteError(f"Nothing can be fetched from {self.name}. {advice}")
        if code != 0:
            raise self._failure(said)

    def tips(self, *patterns: str) -> dict[str, str]:
        """By ref. That of `HEAD` is the name of the ref that it stands for."""
        code, listed, said = self._run("ls-remote", "--symref", "--", self.name, *patterns)
        if code != 0:
            raise self._failure(said)
        lines = (line.removeprefix("ref: ").split("\t") for line in reversed(listed.splitlines()))
        return {ref: target for target, ref in lines}

    def push(self, updates: Sequence[Update]) -> None:
        """Move every ref from where it is expected to be, or move none."""
        if not updates:
            return  # With no refspec, git would push the user's branch.
        self._push_large_files([update.new for update in updates if update.new])
        options = ("--atomic", "--porcelain", "--no-follow-tags", "--recurse-submodules=no")
        leases = (f"--force-with-lease={ref}:{old or ''}" for ref, old, _ in updates)
        moves = (f"{new or ''}:{ref}" for ref, _, new in updates)
        code, report, said = self._run("push", *options, *leases, "--", self.name, *moves)
        if code != 0 and re.search(r"^!\t.*rejected\]", report, re.MULTILINE):
            why = _gist(said + re.sub(r"(?m)^!\t\w*:", "", report))
            if _FULL.search(said + report):
                raise RemoteError(f"{self.name} cannot store a push. Is its disk full? {why}")
            raise RefusedError(f"{self.name} refused a push: {why}")
        if code != 0:
            raise self._failure(said)

    def _push_large_files(self, commits: Sequence[str]) -> None:
        """Git LFS does this in a hook, and sfg runs none."""
        if commits and self._lfs.is_dir() and any(self._lfs.iterdir()):
            code, _, said = self._run("lfs", "push", self.name, *commits)
            if code != 0:
                raise RemoteError(f"{self.name} did not take the LFS files: {_gist(said)}")

    def _failure(self, said: str) -> RemoteError:
        if "does not support --atomic" in said:
            return RemoteError(f"{self.name} does not take atomic pushes, which sfg needs.")
        if _DENIED.search(said):
            return RemoteError(f"{self.name} refuses this user: {_gist(said)}")
        return RemoteError(f"{self.name} cannot be reached: {_gist(said)}")

    def _run(self, *args: str) -> tuple[int, str, str]:
        if not self._is_known:
            raise RemoteError(
                f"The manifest names the remote `{self.name}`, and this clone has none of that "
                f"name. Add it with `git remote add {self.name} URL`."
            )
        began = time.monotonic()
        deadline, is_slow = began + _PATIENCE_SECONDS, False
        with self._git.start(*args) as process:
            while (now := time.monotonic()) < deadline:
                with contextlib.suppress(subprocess.TimeoutExpired):
                    output, errors = process.communicate(timeout=_TICK_SECONDS)
                    return process.returncode, os.fsdecode(output), os.fsdecode(errors)
                if not is_slow and (is_slow := now - began > _SLOW_SECONDS):
                    self._notice(f"Waiting for {self.name}.")
                if self.hurry.is_set():
                    deadline = min(deadline, now + _HURRIED_SECONDS)
            os.killpg(process.pid, signal.SIGTERM)
        raise RemoteError(f"{self.name} cannot be reached: `git {args[0]}` got no answer in time.")


def _gist(said: str) -> str:
    """Git's words, without its advice and without any password."""
    lines = dict.fromkeys(line for line in said.splitlines() if not _CHATTER.match(line))
    text = re.sub(r"://[^/@\s]+@", "://", " ".join(lines))
    return one_line(text.partition("Please make sure you have")[0], 400).rstrip(".") + "."
