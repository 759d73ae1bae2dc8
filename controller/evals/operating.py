"""What can be done to an eval's run from outside it: cancel, delete, and sort its failures."""

import contextlib
import threading
import time
from typing import Any

from msgspec.structs import replace

from sfg.catalog.errors import SfgError
from sfg.catalog.text import count, one_line
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.controller.evals import finding, reporting, stage_subject
from sfg.controller.evals.judge import JudgeError
from sfg.controller.evals.meter import Meter
from sfg.controller.evals.planning import judge_for
from sfg.controller.evals.running import cancel_file
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.evals.reader import EvalRuns, transcript_of
from sfg.gitstore.evals.records import EvalRun, FailureGroup, Result
from sfg.gitstore.evals.writer import EvalWriter
from sfg.gitstore.store import Store
from sfg.reconcilers.evals.checks import as_text

UNSORTED = "Unsorted"
_CANCEL_SECONDS = 30
_AT_ONCE = 40
_SORT = (
    "You sort the failures of an AI system's tests by their cause, so that its author can mend "
    "one cause at a time. Put each of the <failures> in exactly one group, by its number. Use a "
    "group from <groups> where it fits. Make few groups, and name each for what the system did "
    "wrong, not for the check that noticed."
)
_GROUPS = '{"groups": [{"name": "a few words", "description": "a sentence", "failures": [1, 2]}]}'


def cancel(store: Store, name: str) -> EvalRun:
    """Waits a while for its end."""
    runs = EvalRuns(store)
    run = runs.load(name).run
    if run.state != "running" or run.lease is None:
        raise SfgError(f"{run.id} has ended already: it is {run.state}.")
    (file := cancel_file(store.repo, run.lease.holder)).touch()
    deadline = time.monotonic() + _CANCEL_SECONDS
    while (run := runs.load(run.id).run).state == "running" and time.monotonic() < deadline:
        time.sleep(0.05)
    if run.state != "running":
        file.unlink(missing_ok=True)
    return run


def delete(store: Store, run_id: str) -> None:
    runs = EvalRuns(store)
    found, tip = runs.locate(run_id)
    if found != run_id:
        raise SfgError(f"Name the run to delete in full, as in {found}.")
    with contextlib.suppress(UnreadableRecordError):
        if (run := runs.load(run_id).run).state == "running":
            raise SfgError(f"{run_id} is running. First: sfg eval runs cancel {run_id}")
        if run.lease is not None:
            stage_subject.clear_abandoned(store.repo)
    with contextlib.closing(EvalWriter(store, run_id, tip)) as writer:
        writer.delete()


def sort_failures(store: Store, name: str, model: str | None, stop: threading.Event) -> EvalRun:
    """It spends up to the run's cap again. What the judge does not get to is `Unsorted`."""
    runs = EvalRuns(store)
    stored = runs.load(name)
    if (run := stored.run).state == "running":
        raise SfgError(f"{run.id} is running. Its failures can be sorted once it has ended.")
    failed = [(r.case, r.repeat, _account(r)) for r in runs.results(stored) if not r.passed]
    if not failed:
        return replace(run, groups=())
    manifest = finding.catalog_of(store.repo, run.commit).manifest
    judge = judge_for(model or run.judge, manifest, "Sorting failures")
    redactor = known_secrets(store.repo, manifest)
    meter = Meter(run.max_cost_usd, manifest.budget.run_tokens, stop)
    described: dict[str, str] = {}
    group_of: dict[int, str] = {}
    for first in range(0, len(failed), _AT_ONCE):
        if meter.overrun():
            break
        batch = {n + 1: failed[n][2] for n in range(first, min(first + _AT_ONCE, len(failed)))}
        data = {"groups": described, "failures": batch}
        answer = redactor.value(judge.ask(_SORT, _GROUPS, data, meter.add, stop))
        for title, description, numbers in _groups_in(answer):
            for number in batch.keys() & numbers - group_of.keys():
                described.setdefault(title, description)
                group_of[number] = title
    if not group_of:
        raise JudgeError(f"{judge.model} put no failure in a group. Try another, with --judge.")
    members: dict[str, list[tuple[str, int]]] = {}
    for number, (case, repeat, _) in enumerate(failed, start=1):
        members.setdefault(group_of.get(number, UNSORTED), []).append((case, repeat))
    groups = tuple(
        FailureGroup(name=title, description=described.get(title, ""), results=tuple(own))
        for title, own in sorted(members.items(), key=lambda g: (g[0] == UNSORTED, -len(g[1])))
    )
    run = replace(run, groups=groups, sort_usage=run.sort_usage + meter.spent)
    with contextlib.closing(EvalWriter(store, run.id, stored.tip)) as writer:
        writer.write(run, f"Sort {count(len(failed), 'failure')} with {one_line(judge.model)}")
    return run


def _account(result: Result) -> dict[str, str]:
    parts = {
        "input": result.test_case.get("input"),
        "answer": result.output.get("payload") or result.output.get("final_reply"),
        "tools": [call.name for call in transcript_of(result).tool_calls],
        "why_it_failed": reporting.why_failed(result),
    }
    return {name: one_line(as_text(part), 500) for name, part in parts.items() if part}


def _groups_in(answer: dict[str, Any]) -> list[tuple[str, str, set[int]]]:
    listed = answer.get("groups")
    return [
        (
            one_line(group["name"], 80),
            one_line(as_text(group.get("description") or ""), 300),
            {int(n) for n in map(str, group["failures"]) if n.isdecimal() and len(n) < 9},
        )
        for group in (listed if isinstance(listed, list) else ())
        if isinstance(group, dict)
        and isinstance(group.get("name"), str)
        and isinstance(group.get("failures"), list)
    ]
