"""The list of runs, one run, and what it changed."""

import contextlib
from collections.abc import Iterator
from typing import NamedTuple

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.gitstore import queries, standing, views
from sfg.gitstore.listing import STATES, Listing
from sfg.gitstore.records import Attempt, RunRecord, RunState
from sfg.gitstore.retention import erased
from sfg.gitstore.views import RunDetail, StageView
from sfg.web.content import paging
from sfg.web.drawing import stages, timeline
from sfg.web.parameters import PageNumber, Wanted, as_query
from sfg.web.visit import Visit, Visiting

router = APIRouter()
_RUNS_ON_A_PAGE = 50
_STAGES_ON_A_PAGE = 400
_MOST_FAILURES = 3


class Code(NamedTuple):
    commit: str
    stage: str | None
    """Where it stands, if it is not the result."""


class Failure(NamedTuple):
    stage: StageView
    attempt: Attempt | None
    output: str


@router.get("/")
def runs(visit: Visiting, wanted: Wanted, page: PageNumber = 1) -> HTMLResponse:
    listing = Listing(visit.store)
    rows, has_more = listing.page(wanted, page, _RUNS_ON_A_PAGE, urgent_first=True)
    return visit.page(
        "runs.html",
        rows=rows,
        asking=visit.conversations.asking,
        undelivered=visit.reader.talks.overview.undelivered,
        page=page,
        has_more=has_more,
        query=as_query(wanted),
        states=STATES,
        live=listing.live,
        remarks=listing.remarks(),
        remote=standing.view(visit.store),
        folder=visit.store.layout.runs[0],
    )


@router.get("/runs/{run_id}")
def run(visit: Visiting, run_id: str, page: PageNumber = 1) -> HTMLResponse:
    store, reader = visit.store, visit.reader
    queries.check_started(store, run_id)
    if summary := erased.summary(store, run_id):
        return visit.page("erased.html", run=views.summarize(summary, False), record=summary)
    stored = store.load(run_id)
    detail, record = queries.detail_of(store, stored), stored.state.run
    values: dict[str, object] = {"plan": None, "limits": [], "github": None, "diff": None}
    if detail.stages:
        plan, manifest = store.plan(stored), reader.manifest_at(record.catalog_commit)
        by_id = {stage.id: stage for stage in detail.stages}
        values |= {
            "plan": plan,
            "graph": stages.of_run(
                plan, stored.state, by_id, lambda name: visit.url("runs", run_id, "stages", name)
            ),
            "timeline": timeline.draw(
                stored.state, visit.now, interrupted=detail.state == "interrupted"
            ),
            "limits": views.limits_of(record, manifest.budget, record.totals.working_seconds),
            "github": reader.on_github(manifest),
        }
    if record.base and (latest := _latest_code(stored.state)):
        with contextlib.suppress(SfgError):  # A partial clone may lack the files.
            values["diff"] = reader.diff(record.base, latest.commit)
    return visit.page(
        "run.html",
        run=detail,
        record=record,
        trigger=_trigger_of(visit, record),
        forks=_forks_of(visit, run_id),
        stages=paging.page_of(detail.stages, page, _STAGES_ON_A_PAGE),
        failures=list(_failures(visit, detail, stored.state)),
        open_gates=[gate for gate in stored.state.gates.values() if gate.state == "open"],
        decided=[gate for gate in stored.state.gates.values() if gate.state != "open"],
        **values,
    )


def _trigger_of(visit: Visit, run: RunRecord) -> str | None:
    """Its id, if its file is still on the watched branch."""
    if run.origin.route != "trigger":
        return None
    return next((each.id for each in visit.reader.triggers() if each.path == run.origin.path), None)


def _forks_of(visit: Visit, run_id: str) -> list[str]:
    """Newest first."""
    runs = reversed(visit.store.runs().records.values())
    return [r.id for r in runs if r.started_at and (views.fork_of(r) or {}).get("run") == run_id]


def _latest_code(state: RunState) -> Code | None:
    """The result, or else what waits at a gate, or else what the last attempt to end left."""
    if state.run.result:
        return Code(state.run.result, None)
    for gate in state.gates.values():
        if gate.state == "open" and gate.kind != "budget":
            return Code(gate.subject, gate.stage)
    left = [
        (attempt.ended_at, Code(attempt.snapshot, stage.id))
        for stage in state.stages.values()
        if (attempt := stage.last) and attempt.ended_at and attempt.snapshot
    ]
    return max(left)[1] if left else None


def _failures(visit: Visit, run: RunDetail, state: RunState) -> Iterator[Failure]:
    """Those that the run did not get over, the first to end first."""
    stuck = {gate.stage for gate in run.gates if (gate.kind, gate.state) == ("recovery", "open")}
    found = [
        s for s in run.stages if s.id in stuck or (s.state == "failed" and run.state != "succeeded")
    ]
    found.sort(key=lambda stage: (stage.ended_at or visit.now).timestamp())
    for stage in found[:_MOST_FAILURES]:
        attempt = state.stage(stage.id).last
        yield Failure(stage, attempt, visit.reader.last_output(run.id, stage.id, attempt, 15))


@router.get("/runs/{run_id}/diff")
def changes(visit: Visiting, run_id: str, page: PageNumber = 1) -> HTMLResponse:
    state = visit.store.load(run_id).state
    if state.run.base is None or (latest := _latest_code(state)) is None:
        raise NotFoundError(f"No stage of {run_id} has left any code. It is {state.run.state}.")
    diff = visit.reader.diff(state.run.base, latest.commit)
    return visit.page(
        "changes.html", record=state.run, stage=latest.stage, diff=diff, page=diff.page(page)
    )
