"""A clone with a disk, a clock and a controller of its own, and what can befall them."""

import contextlib
import os
import shutil
import subprocess
import time
from pathlib import Path

import psutil

from support import warm
from support.project import is_running, until

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
FAKED = {
    "LD_PRELOAD": str(FAKETIME),
    "FAKETIME_DONT_FAKE_MONOTONIC": "1",
    "FAKETIME_CACHE_DURATION": "1",
    "FAKETIME_FORCE_MONOTONIC_FIX": "0",
}


class Disk:
    """A small file system, which only this mount namespace sees."""

    def __init__(self, path):
        self.path = path
        path.mkdir()
        subprocess.run(["mount", "-t", "tmpfs", "-o", "size=96m", "tmpfs", path], check=True)

    @contextlib.contextmanager
    def full(self, spare):
        assert self.path.is_mount()
        filler = self.path / "filler"
        with filler.open("wb") as file, contextlib.suppress(OSError):
            os.posix_fallocate(file.fileno(), 0, shutil.disk_usage(self.path).free - spare)
        try:
            yield
        finally:
            filler.unlink()


class Machine:
    def __init__(self, team, name):
        scratch = team.first.scratch
        self.disk, self.log = Disk(scratch / name), scratch / f"{name}.log"
        self.clone = team.origin.clone(name=f"{name}/clone")
        self.clone.env = team.first.env | {"SFG_HOME": str(self.disk.path / "home")}
        self._clock = scratch / f"{name}.clock"
        self._set_clock(0)
        self._address, self._server = warm.server("storm", **FAKED, PYTHONPATH=_SHIM)

    def _set_clock(self, seconds):
        (draft := self._clock.with_suffix(".new")).write_text(f"{seconds:+d}\n")
        draft.replace(self._clock)

    @contextlib.contextmanager
    def clock_off_by(self, seconds):
        self.note(f"clock {seconds:+d}")
        self._set_clock(seconds)
        try:
            yield
        finally:
            self._set_clock(0)

    def note(self, text):
        with self.log.open("a") as log:
            print(f"--- {time.strftime('%X')} {text}", file=log)

    def start(self, verb):
        self.note(verb)
        env = self.clone.env | FAKED | {"FAKETIME_TIMESTAMP_FILE": str(self._clock)}
        with self.log.open("a") as log:
            self.caller = subprocess.Popen(
                warm.through(self._address, [verb]),
                cwd=self.clone.path,
                env=env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )
        until(lambda: self.has_ended or self._find_controller())

    def _find_controller(self):
        with contextlib.suppress(psutil.Error):
            for fork in psutil.Process(self._server).children():
                for child in fork.children():
                    if child.cwd() == str(self.clone.path):
                        self.controller = child
                        return True
        return False

    @property
    def has_ended(self):
        return self.caller.poll() is not None

    def phase(self):
        """A controller locks one file for itself, and one for each run that it holds."""
        try:
            files = Path(f"/proc/{self.controller.pid}/fd").iterdir()
            locks = sum("/sfg/holders/" in os.path.realpath(file) for file in files)
        except OSError:
            locks = 0
        return ("starting", "between runs", "holding a run")[min(locks, 2)]

    def kill(self, *, children_too):
        """Gives the phase that it died in, or None if it had ended by itself."""
        try:
            self.controller.suspend()
            phase = self.phase()
            doomed = [self.controller, *(_own(self.controller) if children_too else ())]
        except psutil.Error:
            doomed = []
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                process.kill()
        until(lambda: not any(is_running(process.pid) for process in doomed))
        self.note(f"killed {len(doomed)}")
        return phase if self.caller.wait() == -9 else None


def _own(parent):
    """Its descendants, short of those that stand for the remote's side of a connection."""
    for child in parent.children():
        with contextlib.suppress(psutil.Error):
            if "origin.git" not in " ".join(child.cmdline()):
                yield child
                yield from _own(child)


_SHIM = str(Path(__file__).with_name("shim"))
