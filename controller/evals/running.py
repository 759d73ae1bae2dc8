"""An eval's run: its threads try the cases, and only the caller's thread writes the record."""

import contextlib
import fcntl
import threading
from collections import deque
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from pathlib import Path
from queue import Empty, SimpleQueue

from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.controller.agents.caller import Registry
from sfg.controller.engine.attempts.processes import StoppedError
from sfg.controller.evals import agent_subject, reporting, stage_subject
from sfg.controller.evals.marking import Marker
from sfg.controller.evals.meter import Meter
from sfg.controller.evals.planning import EvalPlan
from sfg.controller.evals.subject import Subject
from sfg.gitstore.evals.reader import EvalRuns
from sfg.gitstore.evals.records import EvalRun, EvalState, Result
from sfg.gitstore.evals.writer import EvalWriter
from sfg.gitstore.holders import Holder
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.reconcilers.evals.grading import reaches

_TICK_SECONDS = 0.05
Progress = Callable[[EvalRun, Result | None], None]
"""Told of the start, with None, and then of each result."""


def cancel_file(repo: Repository, holder: str) -> Path:
    return repo.private_dir / f"eval-cancel-{holder}"


def run(
    store: Store, registry: Registry, plan: EvalPlan, stop: threading.Event, progress: Progress
) -> EvalRun:
    """Returns once it has ended. Setting `stop` cancels it."""
    runs = EvalRuns(store)
    with _alone(runs), contextlib.closing(Holder(store.repo)) as holder:
        settle_abandoned(store)
        run_id = f"{plan.record.eval}.{runs.last_number(plan.record.eval) + 1}"
        record = replace(plan.record, id=run_id, lease=holder.lease)
        with contextlib.closing(EvalWriter(store, run_id)) as writer:
            writer.begin(record)
            return _Run(store, registry, plan, record, writer).see_through(stop, progress)


@contextlib.contextmanager
def _alone(runs: EvalRuns) -> Iterator[None]:
    folder = runs.store.repo.private_dir
    folder.mkdir(exist_ok=True)
    with (folder / "eval.lock").open("w") as lock:
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            busy = next((s.run.id for s in runs.listed()[0] if s.run.state == "running"), "RUN")
            raise SfgError(
                "Another eval is running, and there is one at a time. Wait for it, or: "
                f"sfg eval runs cancel {busy}"
            ) from None
        yield


def settle_abandoned(store: Store) -> None:
    """Close the records of runs whose process was killed, and clear what they left."""
    runs = EvalRuns(store)
    for stored in runs.listed()[0]:
        if stored.run.lease is not None and stored.run.state != "running":
            stage_subject.clear_abandoned(store.repo)
            agent_subject.drop_hidden(store)
            report = reporting.report_of(list(map(reporting.light, runs.results(stored))))
            ended = replace(stored.run, lease=None, report=report, ended_at=datetime.now(UTC))
            with contextlib.closing(EvalWriter(store, ended.id, stored.tip)) as writer:
                writer.write(ended, f"{ended.id} was abandoned")


class _Run:
    def __init__(
        self, store: Store, registry: Registry, plan: EvalPlan, record: EvalRun, writer: EvalWriter
    ) -> None:
        assert record.lease is not None
        self._store, self._registry, self._plan = store, registry, plan
        self._record, self._writer, self._holder = record, writer, record.lease.holder
        self._meter = Meter(record.max_cost_usd, plan.manifest.budget.run_tokens, threading.Event())
        # Every case once before any twice, so that a run that is cut short has seen the most.
        self._left = deque((r + 1, p) for r in range(record.repeats) for p in range(record.cases))
        self._news: SimpleQueue[Result | Exception | None] = SimpleQueue()
        """None says that a thread has ended."""
        self._results: list[Result] = []
        self._ending: tuple[EvalState, str] | None = None

    def see_through(self, stop: threading.Event, progress: Progress) -> EvalRun:
        slots = range(1, min(self._plan.eval.file.concurrency, len(self._left)) + 1)
        threads = [threading.Thread(target=self._work, args=(slot,)) for slot in slots]
        cancelled = cancel_file(self._store.repo, self._holder)
        for thread in threads:
            thread.start()
        try:
            progress(self._record, None)
            working = len(threads)
            while working:
                with contextlib.suppress(Empty):
                    if (news := self._news.get(timeout=_TICK_SECONDS)) is None:
                        working -= 1
                    else:
                        self._hear(news, progress)
                if stop.is_set() or cancelled.exists():
                    self._end("cancelled", "It was told to stop.")
                elif overrun := self._meter.overrun():
                    self._end("budget_stopped", overrun)
        finally:
            self._meter.stop.set()
            for thread in threads:
                thread.join()
            cancelled.unlink(missing_ok=True)
        return self._conclude()

    def _hear(self, news: Result | Exception, progress: Progress) -> None:
        if isinstance(news, Exception):
            said = str(news) if isinstance(news, SfgError | OSError) else repr(news)
            self._end("failed", self._plan.redactor.text(said))
        else:
            self._results.append(reporting.light(news))
            self._record = replace(self._record, done=len(self._results), usage=self._meter.spent)
            verb = "passed" if news.passed else "failed"
            self._writer.write(
                self._record, f"{one_line(news.case, 60)} #{news.repeat} {verb}", news
            )
            progress(self._record, news)

    def _end(self, state: EvalState, message: str) -> None:
        self._ending = self._ending or (state, message)
        self._meter.stop.set()

    def _conclude(self) -> EvalRun:
        record, report = self._record, reporting.report_of(self._results)
        for name, figures in report.graders.items() if report else ():
            # Left out of every score, it would let a run pass that nothing had graded.
            if not figures.graded:
                error = next(g.error for r in self._results for g in r.grades if g.grader == name)
                self._end("failed", f"The grader `{name}` could grade no result. {error}")
        if len(self._results) < record.planned:
            self._end("cancelled", "One of its sessions was stopped.")
        state, message = self._ending or ("completed", None)
        is_enough = report is not None and reaches(report.pass_rate, record.pass_threshold)
        record = replace(
            record,
            state=state,
            message=message,
            passed=state == "completed" and is_enough,
            report=report,
            usage=self._meter.spent,
            lease=None,
            ended_at=datetime.now(UTC),
        )
        self._writer.write(record, f"{record.id} is {state}")
        return record

    def _work(self, slot: int) -> None:
        plan, meter = self._plan, self._meter
        try:
            with contextlib.closing(self._subject(slot)) as subject:
                for repeat, position in self._taken():
                    meter.check()
                    case = plan.cases[position]
                    tried = subject.attempt(case)
                    self._news.put(Marker(plan, meter, case, repeat, tried).result(position))
        except StoppedError:
            pass
        except Exception as error:
            self._news.put(error)
        finally:
            self._news.put(None)

    def _taken(self) -> Iterator[tuple[int, int]]:
        with contextlib.suppress(IndexError):
            while True:
                yield self._left.popleft()

    def _subject(self, slot: int) -> Subject:
        repo = Repository(self._store.repo.checkout or self._store.repo.git_dir)
        if self._plan.agent is None:
            return stage_subject.StageSubject(repo, self._plan, self._meter, self._holder, slot)
        return agent_subject.AgentSubject(Store(repo), self._registry, self._plan, self._meter)
