"""`sfg log`: stored logs from git, and the live file of an attempt that still runs."""

import codecs
import contextlib
import os
import time
from collections.abc import Callable, Iterator
from typing import BinaryIO

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line, printable
from sfg.controller.cli import render
from sfg.controller.cli.terminal import paint, say, say_json, warn
from sfg.controller.engine.machine.home import live_log_of, repository_home
from sfg.gitstore import queries
from sfg.gitstore.records import Attempt, StageRecord
from sfg.gitstore.store import Store, Stored

_POLL_SECONDS = 0.1
_LONGEST_LINE = 64 * 1024


class _Reader:
    """One attempt's log, as the lines that have not been given yet."""

    def __init__(self, store: Store, run_id: str, stage: str) -> None:
        self._store, self._run_id, self._stage = store, run_id, stage
        self._live: BinaryIO | None = None
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self._partial = ""
        self._done = False

    def lines(self, attempt: Attempt, *, last: bool) -> list[str]:
        if self._done:
            return []
        self._done = last or attempt.state != "running"
        text = self._partial + self._decoder.decode(self._read(attempt), final=self._done)
        *lines, self._partial = text.split("\n")
        if self._partial and (self._done or len(self._partial) > _LONGEST_LINE):
            lines, self._partial = [*lines, self._partial], ""
        if self._done and self._live:
            self._live.close()
        return [printable(line.removesuffix("\r")) for line in lines]

    def _read(self, attempt: Attempt) -> bytes:
        if self._live is None and attempt.state != "running":
            return queries.log_file(self._store, self._run_id, attempt, "log.txt") or b""
        if self._live is None:
            home = repository_home(self._store.repo)
            file = live_log_of(home, self._run_id, self._stage, attempt)
            with contextlib.suppress(OSError):
                self._live = file.open("rb") if file else None
        if self._live is None:
            return b""
        # The file starts over when it grows too long, and stays readable once it is deleted.
        if os.fstat(self._live.fileno()).st_size < self._live.tell():
            self._live.seek(0)
        return self._live.read()


def _attempts(
    store: Store, stored: Stored, stage_id: str | None, number: int | None
) -> Iterator[tuple[StageRecord, Attempt]]:
    if stage_id is not None:
        stage = queries.find_stage(store, stored, stage_id)
        yield stage, queries.find_attempt(stage, number)
    else:
        for stage in queries.stages_in_order(store, stored):
            yield from ((stage, a) for a in stage.attempts if number in (None, a.number))


def log(
    store: Store,
    run_id: str,
    stage_id: str | None,
    number: int | None,
    *,
    prompt: bool,
    as_json: bool,
) -> None:
    stored, entries = store.load(run_id), []
    run = stored.state.run
    attempts = list(_attempts(store, stored, stage_id, number))
    if number is not None and not attempts:
        warn(f"No stage of {run_id} has an attempt {number}.")
    for stage, attempt in attempts:
        if prompt:
            told = queries.log_file(store, run_id, attempt, "prompt.md")
            if told is None and stage_id is not None:
                raise SfgError(
                    f"{stage.id} has no stored prompt. Only an agent's finished attempt has one."
                )
            lines = printable((told or b"").decode(errors="replace")).splitlines()
        else:
            lines = _Reader(store, run_id, stage.id).lines(attempt, last=True)
        if as_json:
            text = "".join(f"{line}\n" for line in lines)
            entries.append(
                {"stage": stage.id, "attempt": attempt.number, "state": attempt.state, "text": text}
            )
        elif stage_id is None:
            title = paint(f"── {one_line(stage.id)}, attempt {attempt.number}:", "bold")
            say(f"{title} {render.state(attempt.state)}", *lines)
        else:
            say(*lines)
    if as_json:
        say_json({"run": run_id, "logs": entries})
    elif not run.totals.attempts:
        say(f"No stage has run: the run is {run.state}. {printable(run.message or '')}".strip())


def follow(store: Store, run_id: str, stage_id: str | None, fetch: Callable[[], None]) -> None:
    """Print output as it comes, until the stage or the run can go no further."""
    stored = store.load(run_id)
    readers: dict[tuple[str, int], _Reader] = {}
    earlier = len(queries.find_stage(store, stored, stage_id).attempts) - 1 if stage_id else 0
    while True:
        fetch()
        run = stored.state.run
        over = run.state != "queued" and not store.is_held(run)
        if store.tip(run_id) != stored.tip:
            stored = store.load(run_id)
            continue
        stages = [stored.state.stage(stage_id)] if stage_id else list(stored.state.stages.values())
        over |= stage_id is not None and (stages[0].ended or stages[0].state == "waiting")
        attempts = [(s.id, a) for s in stages for a in s.attempts if a.number > earlier]
        for name, attempt in sorted(attempts, key=lambda pair: pair[1].started_at.timestamp()):
            if (name, attempt.number) not in readers:
                readers[name, attempt.number] = _Reader(store, run_id, name)
            label = "" if stage_id else paint(f"{one_line(name)} │ ", "dim")
            say(*(label + line for line in readers[name, attempt.number].lines(attempt, last=over)))
        if over:
            return
        time.sleep(_POLL_SECONDS)
