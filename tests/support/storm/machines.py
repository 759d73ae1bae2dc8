"""A clone with a disk, a clock and a controller of its own, and what can befall them."""

import contextlib
import json
import os
import select
import shutil
import subprocess
import time
from pathlib import Path

import psutil

from support import warm
from support.project import is_running, until

FAKETIME = next(Path("/usr/lib").glob("*/faketime/libfaketimeMT.so.1"), None)
STALE_SECONDS = 5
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
        self._lock = self.clone.path / ".git/packed-refs.lock"
        self._clock = scratch / f"{name}.clock"
        self._set_clock(0)
        os.mkfifo(pipe := scratch / f"{name}.fifo")
        self._pipe, self._heard, self._lengths = pipe, os.open(pipe, os.O_RDWR), {}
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

    def start(self, verb, **fate):
        """`fate` is for `victim.Fate`."""
        self.note(verb)
        env = self.clone.env | FAKED | {"FAKETIME_TIMESTAMP_FILE": str(self._clock)}
        if fate:
            told = fate | {"lengths": self._lengths, "pipe": str(self._pipe)}
            env["STORM_FATE"] = json.dumps(told)
        self._listen(0)  # A second thread of the last one may have spoken too.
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

    def _listen(self, seconds):
        is_ready = select.select([self._heard], [], [], seconds)[0]
        return os.read(self._heard, 65536).splitlines()[0] if is_ready else None

    def stopped_in(self):
        """The phase in which the controller has stopped for its kill, if it does so soon."""
        if not (said := self._listen(0.1)):
            return None
        phase, self._lengths = json.loads(said)
        return phase

    def kill(self, phase, *, children_too):
        """False if it had ended by itself."""
        try:
            self.controller.suspend()
            doomed = [self.controller, *(_own(self.controller) if children_too else ())]
        except psutil.Error:
            doomed = []
        for process in doomed:
            with contextlib.suppress(psutil.Error):
                process.kill()
        until(lambda: not any(is_running(process.pid) for process in doomed))
        self.note(f"killed {len(doomed)} in {phase}")
        return self.caller.wait() == -9

    @property
    def is_locked(self):
        return self._lock.exists()

    def unlock(self):
        """As sfg tells a person to, when a killed git has left the lock on all refs."""
        with contextlib.suppress(FileNotFoundError):
            if time.time() - self._lock.stat().st_mtime > STALE_SECONDS:
                self._lock.with_suffix(".new").unlink(missing_ok=True)
                self._lock.unlink()
                return True
        return False


def _own(parent):
    """Its descendants, short of those that stand for the remote's side of a connection."""
    for child in parent.children():
        with contextlib.suppress(psutil.Error):
            if "origin.git" not in " ".join(child.cmdline()):
                yield child
                yield from _own(child)


_SHIM = str(Path(__file__).with_name("shim"))
