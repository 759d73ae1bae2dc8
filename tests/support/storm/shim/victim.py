"""Inside a controller: it stops at a random moment of a phase that the storm aims at, and says so.

Most phases last milliseconds, so a kill that is timed from outside would seldom land in them.
"""

import functools
import json
import os
import random
import signal
import threading
import time
from pathlib import Path
from pkgutil import resolve_name

ENGINE = "sfg.controller.engine"
AGENT_SECONDS = 15


def _what_is_recorded(sync, steps, *_):
    state = steps[0].stored.state
    tip = sync._store.live_tip(state.run.id)
    if tip and sync._store.gates(state.run.id, tip) != dict(state.gates):
        return "gate"
    if state.run.ended:
        return "end"
    is_held = tip and sync._store.record_at(state.run.id, tip).lease == state.run.lease
    return "commit" if is_held else "claim"


def _has_news_of_spending(driver, _):
    return "spend" if any(type(event).__name__ == "Spent" for event in driver._events) else None


# A function with its phase, or with what tells the phase from its arguments.
FUNCTIONS = {
    f"{ENGINE}.loop.Controller.__init__": "start",
    "sfg.gitstore.mirror.Mirror.refresh": "fetch",
    f"{ENGINE}.remote.sync.Sync.record": _what_is_recorded,
    f"{ENGINE}.executor.salvage": "salvage",
    f"{ENGINE}.attempts.workspace.Workspace.prepare": "worktree",
    "sfg.controller.hosts.command.run_command": "stage",
    "sfg.controller.hosts.agent.run_agent": "stage",
    f"{ENGINE}.driver.Driver.advance": _has_news_of_spending,
    f"{ENGINE}.attempts.runner.AttemptRunner._collect": "commit",
    f"{ENGINE}.remote.sync.Sync.record_progress": "commit",
    "sfg.gitstore.remote.Remote.push": "push",
    f"{ENGINE}.executor.LocalExecutor.close": "clean-up",
    f"{ENGINE}.folding.fold_on_remote": "fold",
    f"{ENGINE}.loop.Controller._wait": lambda self: None if self.runs_in_hand else "idle",
}
PHASES = (
    *("start", "fetch", "claim", "salvage", "worktree", "stage", "spend"),
    *("commit", "push", "gate", "end", "clean-up", "fold", "idle"),
)


class Fate:
    """If no phase that is aimed at comes within both `seconds` and `steps`, any will do."""

    def __init__(self, seed, aims, seconds, steps, lengths, pipe):
        self._chance, self._aims, self._pipe = random.Random(seed), aims, Path(pipe)
        self._deadline, self._steps = time.monotonic() + seconds, steps
        self._lengths = lengths
        """How long each function took last time, in this controller or an earlier one."""

    def during(self, name, phase, call):
        self._steps -= 1
        began, key = time.monotonic(), f"{phase} {name}"
        if name == "run_agent" and "spend" in self._aims:
            # An agent takes seconds to make its first call, and any other aim would come sooner.
            self._aims, self._deadline = ["spend"], began + AGENT_SECONDS
        is_late = self._steps < 0 and began > self._deadline
        delay = self._chance.uniform(0, self._lengths.get(key, 0.05))
        timer = threading.Timer(delay, self._stop, [phase])
        # Not always the first of its kind, or no later stage would ever be hit.
        if (is_late or phase in self._aims) and self._chance.random() < 0.7:
            timer.start()
        try:
            return call()
        finally:
            timer.cancel()
            if timer.is_alive():
                timer.join()  # If it has gone off, the phase must not end first.
            self._lengths[key] = round(time.monotonic() - began, 4)

    def _stop(self, phase):
        self._pipe.write_text(json.dumps([phase, dict(self._lengths)]) + "\n")
        os.kill(os.getpid(), signal.SIGSTOP)


@functools.cache
def _fate():
    told = os.environ.pop("STORM_FATE", None)
    return told and Fate(**json.loads(told))


@functools.cache
def install():
    for name, phase in FUNCTIONS.items():
        owner, _, attribute = name.rpartition(".")
        setattr(resolve_name(owner), attribute, _watched(resolve_name(name), attribute, phase))


def _watched(function, name, phase):
    def watched(*args, **options):
        call = functools.partial(function, *args, **options)
        now = _fate() and (phase(*args) if callable(phase) else phase)
        return _fate().during(name, now, call) if now else call()

    return watched
