"""The contract between the engine and whatever does a stage's work."""

import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from queue import Empty, SimpleQueue
from threading import TIMEOUT_MAX, Event
from typing import NamedTuple, Protocol

import msgspec
from msgspec.structs import replace

from sfg.catalog import briefs
from sfg.catalog.manifest import Manifest
from sfg.catalog.pack import WithPacks
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.reasons import Reason
from sfg.catalog.request import Task
from sfg.controller.engine.attempts.envelopes import Shelf
from sfg.controller.engine.attempts.output import Log
from sfg.controller.engine.attempts.processes import DeadlineError, Process, StoppedError
from sfg.controller.engine.attempts.sandbox import Sandbox
from sfg.gitstore.records import Envelope, Question, Usage
from sfg.gitstore.redaction import Redactor
from sfg.gitstore.repository import Repository
from sfg.gitstore.trees import CommitTree
from sfg.reconcilers.messages import Start


class AttemptError(Exception):
    """Ends the attempt as failed."""

    def __init__(self, reason: Reason, message: str, retry_after: float | None = None) -> None:
        super().__init__(message)
        self.reason, self.message, self.retry_after = reason, message, retry_after


class Line(Protocol):
    """An attempt's connection to its controller."""

    stop: Event

    def report(self, usage: Usage) -> None:
        """A model call has been made."""

    def may_call(self, deadline: float) -> bool:
        """Whether the budgets allow another. It waits until the calls so far are recorded."""


@dataclass(frozen=True, kw_only=True)
class Job:
    """One attempt, in a worktree that is ready for it."""

    run_id: str
    start: Start
    plan: Plan
    manifest: Manifest
    git_dir: Path
    catalog_commit: str
    worktree: Path
    shelf: Shelf
    scratch: Path
    """Empty at the start. Its `logs/` is stored under the run's log ref."""
    conversation: bytes | None
    """The one to go on with, if this is not a fresh start."""
    env: dict[str, str]
    sandbox: Sandbox | None
    log: Log
    deadline: float
    """On the monotonic clock."""
    line: Line

    @property
    def stop(self) -> Event:
        return self.line.stop

    @property
    def stage(self) -> Stage:
        return self.start.definition

    @property
    def task(self) -> Task:
        return self.plan.task

    @property
    def library(self) -> Path:
        """For files that an agent may read, such as its skill's."""
        return self.scratch / "library"

    @cached_property
    def repo(self) -> Repository:
        """Opened anew, for this attempt's thread."""
        return Repository(self.git_dir)

    @cached_property
    def catalog(self) -> CommitTree:
        """Briefs, skills and servers are read here, where no stage can have edited them."""
        return CommitTree(self.repo, self.catalog_commit)

    def template(self, name: str) -> str:
        return briefs.template(WithPacks(self.catalog), name, self.plan.pack)

    def spawn(
        self,
        argv: Sequence[str],
        folder: str = ".",
        *,
        converse: bool = False,
        readable: Iterable[Path] = (),
    ) -> Process:
        """Start a program in the worktree, and in the sandbox if there is one."""
        cwd = self.worktree / folder
        if self.sandbox is not None:
            argv = self.sandbox.wrap(argv, cwd, readable)
        return Process(argv, cwd, self.env, converse=converse)

    def run(self, argv: Sequence[str]) -> int:
        """Run a program into the log, and give its exit code."""
        try:
            return self.spawn(argv).wait(self.log.write, self.deadline, self.stop)
        finally:
            self.log.flush()


class Ending(NamedTuple):
    """How the work ended. Without a `failure`, the envelope's status decides."""

    envelope: Envelope | None = None
    failure: AttemptError | None = None
    exit_code: int | None = None
    waits: bool = False
    """It stopped for the answer to `question`, or else for more budget."""
    question: Question | None = None

    def redacted(self, redactor: Redactor) -> "Ending":
        envelope, question = self.envelope, self.question
        if envelope is not None:
            texts = {
                name: redactor.value(getattr(envelope, name))
                for name in ("summary", "payload", "notes")
            }
            attested = [
                replace(a, items=tuple(map(redactor.text, a.items)))
                for a in envelope.checklist_attestations
            ]
            artifacts = tuple(map(redactor.text, envelope.artifacts))
            envelope = replace(
                envelope, **texts, artifacts=artifacts, checklist_attestations=tuple(attested)
            )
        if question is not None:
            question = msgspec.convert(redactor.value(msgspec.to_builtins(question)), Question)
        return self._replace(envelope=envelope, question=question)


Host = Callable[[Job], Ending]


def await_permit(permits: SimpleQueue[bool], stop: Event, deadline: float) -> bool:
    try:
        allowed = permits.get(timeout=min(max(deadline - time.monotonic(), 0), TIMEOUT_MAX))
    except Empty:
        raise DeadlineError from None
    if stop.is_set():
        raise StoppedError
    return allowed


def deadline_in(milliseconds: int) -> float:
    return time.monotonic() + milliseconds / 1000
