"""One attempt from start to end, on a thread of its own. Whatever happens, it gives an outcome."""

import hashlib
import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.reasons import Reason
from sfg.catalog.tree import resolve
from sfg.controller.engine.attempts import guards, processes, verification, workspace
from sfg.controller.engine.attempts.collection import Collection, commit_message, is_disk_full
from sfg.controller.engine.attempts.host import AttemptError, Ending, Host, Job, Line
from sfg.controller.engine.attempts.output import Log
from sfg.controller.engine.attempts.preparation import RunContext, prepare
from sfg.gitstore.checkout import DirtyCheckoutError
from sfg.gitstore.records import CheckResult, Envelope, Verification
from sfg.reconcilers.contract import verdict_in
from sfg.reconcilers.messages import Outcome, Start


class AttemptRunner:
    def __init__(self, context: RunContext, start: Start, line: Line, host: Host) -> None:
        self._context, self._start, self._line, self._host = context, start, line, host
        self._desk = context.workspace.desk
        self.worktree = context.workspace.acquire()
        self.reusable = False
        self._scratch = workspace.scratch_of(self.worktree)
        self._shelf = workspace.shelf_of(
            self._desk, self.worktree, start.definition, start.stage, start.attempt
        )
        self._log = Log(self._desk.live_log(start.stage, start.attempt), context.redactor)
        unscanned, ignored = context.manifest.secret_scan.allow, start.definition.ignore
        self._taken = Collection(self.worktree.objects, context.redactor, unscanned, ignored)

    def run(self) -> Outcome:
        start, taken, objects = self._start, self._taken, self.worktree.objects
        self._desk.home.mkdir(parents=True, exist_ok=True, mode=0o700)
        self._scratch.mkdir(parents=True, exist_ok=True)
        if start.earlier_log is not None and start.earlier_log in objects:
            self._log.write(objects.read(start.earlier_log))
        ending, job, verified = Ending(), None, None
        with self._guarded():
            job = prepare(self._context, self.worktree, start, self._log, self._line)
            ending = self._host(job)
            _judge(ending)
        taken.redactor = self._log.redactor
        if job is not None:
            with self._guarded():
                verified = self._collect(ending.envelope)
            ending = ending.redacted(taken.redactor)
            with self._guarded():
                if ending.envelope is not None and taken.failure is None:
                    verified = self._verify(job, ending.envelope)
            self._tidy()
        if taken.failure is not None:
            self._log.line(f"[sfg] {taken.failure.message}")
        taken.take_logs(self._log.close(), self._scratch / "logs")

        waits = ending.waits and taken.failure is None
        if verified is None and start.definition.verify and not waits:
            verified = Verification(state="not_run")
        outcome = replace(
            taken.outcome(),
            envelope=ending.envelope,
            verify=verified,
            blamed=self._blamed(ending.envelope),
            exit_code=ending.exit_code,
            sandboxed=None if job is None else job.sandbox is not None,
        )
        return replace(outcome, state="waiting", question=ending.question) if waits else outcome

    def _collect(self, envelope: Envelope | None) -> Verification | None:
        """A broken `writes` is given as a failed check, so that a repair is told of it."""
        context, start, taken = self._context, self._start, self._taken
        summary = envelope.summary if envelope and taken.failure is None else None
        message = commit_message(self._desk.run_id, start.stage, start.attempt, summary)
        taken.take_code(self.worktree, start.input, message, context.author)
        if start.brief.handiwork is not None:
            taken.scan(self.worktree, start.given.commit)
        taken.take_artifacts(self._shelf.own)
        if start.definition.discard:
            taken.snapshot = start.given.commit
        broken = guards.trespass(self.worktree, start.definition, start.given, str(taken.snapshot))
        if broken is not None:
            taken.overrule(Reason.FORBIDDEN_WRITE, broken)
            said = taken.redactor.text(broken)
            miss = CheckResult(id="writes", type="guard", state="failed", message=said)
            return Verification(state="failed", checks=(miss,))
        if summary is not None and start.definition.keep:
            taken.take_kept(self.worktree, start.definition.keep, context.manifest.worktree.copies)
        return None

    def _verify(self, job: Job, envelope: Envelope) -> Verification | None:
        snapshot, redactor = str(self._taken.snapshot), self._taken.redactor
        found = verification.Checker(job, self.worktree, snapshot, envelope, redactor).verify()
        if found is not None and found.misses:
            reason = Reason.VERIFY_FAILED
            if verification.lacks_a_program(found):
                reason = Reason.MISSING_PROGRAM
            elif found.misses[0].id == verification.MARKERS and job.stage.on_verify_fail is None:
                reason = Reason.MERGE_CONFLICT
            self._taken.refuse(reason, verification.summary(found))
        return found

    def _blamed(self, envelope: Envelope | None) -> str | None:
        """None unless every blocker names a file, since a fix might then lie anywhere."""
        snapshot = self._taken.snapshot
        if not (self._start.definition.verdict and snapshot and self._taken.failure is None):
            return None
        blockers = verdict_in(envelope).blockers if envelope else []
        paths = {resolve(blocker.file) if blocker.file else None for blocker in blockers}
        if not paths or None in paths:
            return None
        found = [(p, self.worktree.objects.entry(snapshot, p)) for p in sorted(map(str, paths))]
        return hashlib.sha256(ascii(found).encode()).hexdigest()

    def _tidy(self) -> None:
        """Later stages get the artifacts back from git, as they would on another machine."""
        if self._taken.snapshot is None and self.worktree.path.exists():
            self._taken.preserve(self.worktree)
        if self._taken.preserved:
            self._log.line(f"[sfg] Its files are still in {self.worktree.path}")
        elif self._taken.snapshot is not None:
            self.reusable = True
            if self.worktree.in_place and self._taken.snapshot != self._start.input:
                self._log.line(f"[sfg] What changed in the checkout is in {self._taken.snapshot}")
            workspace.empty(self._shelf.own)

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        """Turn whatever goes wrong into the attempt's failure."""
        taken = self._taken
        try:
            yield
        except AttemptError as error:
            taken.failure = taken.failure or error
        except processes.StoppedError:
            taken.refuse(Reason.INTERRUPTED, "It was told to stop.")
        except processes.DeadlineError:
            taken.refuse(
                Reason.TIMEOUT, f"stage timed out after {self._start.definition.timeout_ms}ms"
            )
        except DirtyCheckoutError as error:
            taken.refuse(Reason.DIRTY_CHECKOUT, str(error))
        except (SfgError, OSError) as error:
            if is_disk_full(error):
                raise  # Not the stage's fault. The controller stops, and the next one salvages.
            taken.refuse(Reason.WORKTREE_FAILED, str(error))
        except Exception as error:
            self._log.line(traceback.format_exc())
            taken.refuse(Reason.INTERNAL_ERROR, repr(error))


def _judge(ending: Ending) -> None:
    if ending.failure is not None:
        raise ending.failure
    if ending.envelope is None and not ending.waits:
        raise AttemptError(Reason.MISSING_ENVELOPE, "It ended with no envelope.")
    if ending.envelope is not None and ending.envelope.status == "failure":
        raise AttemptError(Reason.REPORTED_FAILURE, ending.envelope.summary)
