"""A request that is in no file, on its way to admission. Verbs and tools both make it here."""

import os
from typing import Any

from sfg.catalog import names
from sfg.catalog.catalog import Catalog
from sfg.catalog.document import Node
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.plan import Plan
from sfg.catalog.reasons import Reason, advice_for
from sfg.catalog.submission import Submission, from_node
from sfg.controller.engine.admission.intake import Verdict
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.controller.engine.sealing import insist_on_seal
from sfg.gitstore.inbox_records import RequestEntry
from sfg.gitstore.records import RunRecord
from sfg.gitstore.store import Store


def fresh_id(pipeline: str) -> str:
    return f"{names.slug(names.stem(pipeline))[:70]}-{os.urandom(3).hex()}"


def check_id(run_id: str | None, way: str = "--id") -> None:
    if run_id is not None and not names.SLUG.fullmatch(run_id):
        raise SfgError(f"An id has up to 80 of a-z, 0-9, _ and -. Try {way} {names.slug(run_id)}")


def is_taken(store: Store, run_id: str) -> bool:
    return bool(store.record(run_id) or store.request_for(run_id))


def submission(
    store: Store, catalog: Catalog, name: str, fields: dict[str, Any], source: str
) -> Submission:
    """`source` stands in the place of a file's name, in findings."""
    asked = from_node(name, Node.of(fields, source))
    if (request := asked.request) is None:
        return asked
    if request.fork:  # Its task has only what differs, so it cannot be planned yet.
        plan, typed = plan_of(store, request.fork.run), asked.node.data().get("task")
    elif planned := catalog.plan(request, asked.node, Report()):
        plan, typed = planned, planned.task.written()
    else:
        return asked
    # What was typed is in no commit yet, so it is redacted before it enters one.
    task = known_secrets(store.repo, catalog.manifest, plan).value(typed)
    if request.fork and task == typed:
        return asked
    return from_node(name, Node.of(fields | {"task": task}, source))


def plan_of(store: Store, run_id: str) -> Plan:
    stored = store.load(run_id)
    if store.objects.entry(stored.tip, "pipeline.json") is None:
        raise SfgError(f"{run_id} never started, so it has no pipeline or task to run again.")
    return store.plan(stored)


def again(store: Store, run_id: str) -> dict[str, Any]:
    """A request for the same pipeline file, with the stored task and budgets, and no grants."""
    plan, stored = plan_of(store, run_id), store.load(run_id)
    insist_on_seal(store, stored)
    asked = stored.state.run.request or {}
    carried = {
        key: value
        for key, value in asked.items()
        if key in ("base", "runs_on", "deliver", "issue", "event") or key.startswith("budget_")
    }
    return carried | {"pipeline": plan.path, "task": plan.task.written()}


def why_not(refused: RunRecord) -> str:
    names_its_fix = "invalid" in str(refused.reason) or refused.reason == Reason.CANNOT_FORK
    advice = "" if names_its_fix else f" {advice_for(refused.reason)}"
    return f"The run cannot start ({refused.reason}):\n{refused.message}{advice}"


def entry_for(verdict: Verdict) -> RequestEntry:
    run, request = verdict.run, verdict.asked or verdict.run.request or {}
    return RequestEntry(run=run.id, request=request, catalog_commit=run.catalog_commit)
