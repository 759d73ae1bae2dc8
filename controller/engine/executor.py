"""Where attempts run. The loop knows only this interface; the local executor uses threads."""

import threading
from collections.abc import Callable
from functools import partial
from queue import SimpleQueue
from typing import NamedTuple, Protocol

from sfg.controller.engine.attempts import workspace
from sfg.controller.engine.attempts.host import Host, await_permit
from sfg.controller.engine.attempts.preparation import RunContext
from sfg.controller.engine.attempts.runner import AttemptRunner
from sfg.controller.engine.attempts.salvage import salvage
from sfg.controller.engine.machine import leftovers
from sfg.gitstore.records import StageRecord, Usage
from sfg.reconcilers.messages import CallAsked, Ended, Event, Outcome, Permit, Spent, Start


class News(NamedTuple):
    """From an attempt, to the loop. An exception means that the controller cannot go on."""

    run_id: str
    event: Event | Exception


class Executor(Protocol):
    """Runs the attempts of one run. No call waits for an attempt."""

    def start(self, start: Start) -> None: ...

    def stop(self, stage: str | None = None) -> None:
        """Call off one stage's attempt, or all, from any thread. Each still reports its end."""

    def permit(self, permit: Permit) -> None: ...

    def salvage(self, stage: StageRecord) -> None: ...

    def recorded(self, ended: Ended) -> None:
        """The attempt's end is in git, so what it left can go."""

    def close(self, *, all_recorded: bool) -> None:
        """Stop and wait for whatever still runs. Clear up only if nothing would be lost."""


class _Line:
    def __init__(self, stage: str, attempt: int, report: Callable[[Event], None]) -> None:
        self._stage, self._attempt, self._report = stage, attempt, report
        self.stop = threading.Event()
        self.permits: SimpleQueue[bool] = SimpleQueue()

    def report(self, usage: Usage) -> None:
        self._report(Spent(self._stage, self._attempt, usage))

    def may_call(self, deadline: float) -> bool:
        self._report(CallAsked(self._stage))
        return await_permit(self.permits, self.stop, deadline)


class _Active(NamedTuple):
    thread: threading.Thread
    line: _Line
    runner: AttemptRunner | None


class LocalExecutor:
    def __init__(self, context: RunContext, host: Host, post: Callable[[News], None]) -> None:
        self._context, self._host, self._post = context, host, post
        self._desk = context.workspace.desk
        self._active: dict[str, _Active] = {}

    def start(self, start: Start) -> None:
        line = _Line(start.stage, start.attempt, self._report)
        runner = AttemptRunner(self._context, start, line, self._host)
        self._spawn(start.stage, start.attempt, runner.run, line, runner)

    def salvage(self, stage: StageRecord) -> None:
        if stage.id not in self._active:
            number = len(stage.attempts)
            line = _Line(stage.id, number, self._report)
            self._spawn(stage.id, number, partial(salvage, self._context, stage), line, None)

    def _spawn(
        self,
        stage: str,
        number: int,
        work: Callable[[], Outcome],
        line: _Line,
        runner: AttemptRunner | None,
    ) -> None:
        def main() -> None:
            try:
                self._report(Ended(stage, number, work()))
            except Exception as error:
                self._report(error)
            if runner and runner.reusable:
                runner.worktree.begin_cleaning()

        thread = threading.Thread(target=main, name=f"{self._desk.run_id}/{stage}")
        self._active[stage] = _Active(thread, line, runner)
        thread.start()

    def permit(self, permit: Permit) -> None:
        if active := self._active.get(permit.stage):
            active.line.permits.put(permit.allowed)

    def _report(self, event: Event | Exception) -> None:
        self._post(News(self._desk.run_id, event))

    def stop(self, stage: str | None = None) -> None:
        for name, active in list(self._active.items()):
            if stage in (None, name):
                active.line.stop.set()
                active.line.permits.put(False)

    def recorded(self, ended: Ended) -> None:
        thread, _, runner = self._active.pop(ended.stage)
        thread.join()
        if runner:
            context = self._context
            context.workspace.release(runner.worktree, context.redactor, reusable=runner.reusable)
            self._desk.live_log(ended.stage, ended.attempt).unlink(missing_ok=True)

    def close(self, *, all_recorded: bool) -> None:
        self.stop()
        for active in self._active.values():
            active.thread.join()
        self._context.workspace.close()
        if all_recorded:
            workspace.clear(self._context.repo, self._desk)
            leftovers.clear_runs(self._context.repo, [self._desk.run_id])
