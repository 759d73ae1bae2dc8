"""Trying one stage on a case: a single attempt in a worktree, which no run records."""

import dataclasses
import time
from typing import Any

from sfg.catalog import limits
from sfg.catalog.datasets import Case
from sfg.catalog.errors import SfgError
from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts import processes, workspace
from sfg.controller.engine.attempts.preparation import RunContext
from sfg.controller.engine.attempts.runner import AttemptRunner
from sfg.controller.engine.machine import leftovers
from sfg.controller.engine.machine.home import Desk, repository_home
from sfg.controller.evals.meter import Meter
from sfg.controller.evals.planning import EvalPlan
from sfg.controller.evals.subject import Tried, usage_json
from sfg.controller.hosts import desks, perform
from sfg.gitstore.changes import Change
from sfg.gitstore.records import Envelope, Merged, Usage
from sfg.gitstore.repository import Repository
from sfg.reconcilers.messages import Outcome, Start

# No run's id has two dots.
_DESKS = "eval.{}.{}"
_ARTIFACT_BYTES, _ARTIFACTS = 64 * limits.KIB, 50
_NO_FAULT_OF_A_CASE = (
    *(Reason.BAD_KEY, Reason.USAGE_LIMIT, Reason.MISSING_HOST, Reason.MISSING_SECRET),
    *(Reason.MISSING_SKILL, Reason.NO_SANDBOX, Reason.SETUP_FAILED),
)


class _Line:
    def __init__(self, meter: Meter) -> None:
        self._meter, self.stop, self.usage = meter, meter.stop, Usage()

    def report(self, usage: Usage) -> None:
        self.usage += usage
        self._meter.add(usage)

    def may_call(self, deadline: float) -> bool:
        return self._meter.overrun() is None


class StageSubject:
    def __init__(
        self, repo: Repository, plan: EvalPlan, meter: Meter, holder: str, slot: int
    ) -> None:
        assert plan.eval.stage is not None
        assert plan.stage is not None
        self._name, self._stage, self._meter = plan.eval.stage.id, plan.stage, meter
        desk = Desk(repository_home(repo), _DESKS.format(plan.record.eval, slot), holder)
        whole, manifest = plan.eval.stage.plan, desks.never_in_place(plan.manifest)
        self._context = RunContext.of(repo, desk, whole, manifest, plan.record.commit)

    def attempt(self, case: Case) -> Tried:
        context, stage, line = self._context, self._stage, _Line(self._meter)
        if not stage.parents:
            task = context.plan.task.model_copy(update={"input": case.input})
            context = dataclasses.replace(
                context, plan=context.plan.model_copy(update={"task": task})
            )
        given = Envelope(status="success", summary="Done.", artifacts=(), payload=case.input)
        start = Start(
            stage=self._name,
            attempt=1,
            definition=stage,
            input=context.catalog_commit,
            given=Merged(commit=context.catalog_commit),
            base=context.catalog_commit,
            parents=dict.fromkeys(stage.parents, given),
            item=case.input if stage.clone_of else None,
        )
        began, runner = time.monotonic(), AttemptRunner(context, start, line, perform)
        outcome = runner.run()
        seconds = time.monotonic() - began
        context.workspace.release(runner.worktree, context.redactor, reusable=runner.reusable)
        context.workspace.desk.live_log(self._name, 1).unlink(missing_ok=True)
        if outcome.state == "interrupted" or (outcome.state == "waiting" and not outcome.question):
            raise processes.StoppedError
        if outcome.reason in _NO_FAULT_OF_A_CASE:
            raise SfgError(f"{outcome.message} [{outcome.reason}]")
        problem = None if outcome.state == "succeeded" else f"{outcome.message} [{outcome.reason}]"
        if outcome.question is not None:
            problem = "It asked a person, and an eval has none."
        return Tried(self._output(outcome, line.usage), problem, seconds, line.usage, Usage())

    def _output(self, outcome: Outcome, usage: Usage) -> dict[str, Any]:
        repo, base, envelope = self._context.repo, self._context.catalog_commit, outcome.envelope
        changes = Change(repo, base, outcome.snapshot).files if outcome.snapshot else []
        artifacts = repo.objects.walk(outcome.artifacts) if outcome.artifacts else ()
        return {
            "status": envelope and envelope.status,
            "summary": envelope and envelope.summary,
            "final_reply": envelope.summary if envelope else "",
            "payload": envelope.payload if envelope else {},
            "artifacts": [
                {"name": name, "text": self._text(entry.id) if number < _ARTIFACTS else None}
                for number, (name, entry) in enumerate(artifacts)
            ],
            "changed_files": [change.new.path or change.old.path for change in changes],
            "stop_reason": "asked_a_person" if outcome.question else outcome.reason or "completed",
            "usage": usage_json(usage),
        }

    def _text(self, blob: str) -> str | None:
        content = self._context.repo.objects.read(blob)[:_ARTIFACT_BYTES]
        return None if b"\0" in content else content.decode(errors="replace")

    def close(self) -> None:
        self._context.workspace.close()
        workspace.clear(self._context.repo, self._context.workspace.desk)


def clear_abandoned(repo: Repository) -> None:
    leftovers.clear_desks(repo, _DESKS.format("*", "*"))
