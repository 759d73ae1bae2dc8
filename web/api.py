"""The JSON API. Each route gives what a verb's `--json` prints."""

import json
from typing import Annotated, Any

import msgspec
from fastapi import APIRouter, Query
from fastapi.responses import Response
from msgspec import Struct
from msgspec.structs import asdict

from sfg.catalog.describing import plan_json
from sfg.catalog.errors import NotFoundError
from sfg.gitstore import queries, standing, views
from sfg.gitstore.changes import Change
from sfg.gitstore.comparison.records import Comparison
from sfg.gitstore.comparison.runs import compare
from sfg.gitstore.history import DAYS
from sfg.gitstore.listing import Listing
from sfg.gitstore.records import Attempt, Envelope, Verification
from sfg.gitstore.stats import By, Stats
from sfg.gitstore.triggers import TriggerView
from sfg.web.content import paging
from sfg.web.parameters import Days, PageNumber, Pipeline, Wanted
from sfg.web.visit import Visit, Visiting

_PATCH_LINES = 10_000
AttemptNumber = Annotated[int | None, Query(description="Default: the last.")]


class Problem(Struct):
    error: str


class RunList(Struct):
    runs: list[views.RunSummary]
    unreadable: dict[str, str]
    next_page: int | None


class Waiting(Struct):
    runs: list[views.RunDetail]
    waiting: list[views.GateView]
    unreadable: dict[str, str]


class Triggers(Struct):
    triggers: list[TriggerView]


_SHAPES = (
    *(Problem, RunList, Waiting, Triggers, views.RunDetail),
    *(Envelope, Verification, Stats, Comparison),
)
_, SCHEMAS = msgspec.json.schema_components(_SHAPES, ref_template="#/components/schemas/{name}")


def _gives(shape: type, status: int | str = 200) -> dict[int | str, dict[str, Any]]:
    schema = {"$ref": f"#/components/schemas/{shape.__name__}"}
    return {status: {"content": {"application/json": {"schema": schema}}}}


router = APIRouter(prefix="/api", responses=_gives(Problem, "default"))


def answer(visit: Visit, value: object) -> Response:
    content = json.dumps(msgspec.to_builtins(value))
    return Response(content, headers={"ETag": visit.pulse}, media_type="application/json")


def _as_status(visit: Visit, value: Struct) -> Response:
    remote = standing.view(visit.store)
    return answer(visit, asdict(value) | ({"remote": remote} if remote else {}))


def _attempt(visit: Visit, run_id: str, stage_id: str, number: int | None) -> Attempt:
    stage = queries.find_stage(visit.store, visit.store.load(run_id), stage_id)
    return queries.find_attempt(stage, number)


@router.get("/runs", responses=_gives(RunList))
def runs(
    visit: Visiting,
    wanted: Wanted,
    page: PageNumber = 1,
    size: Annotated[int, Query(ge=1, le=1000)] = 100,
) -> Response:
    """`sfg status --all`, a page at a time."""
    listing = Listing(visit.store)
    (rows, has_more), drifts = listing.page(wanted, page, size), listing.remarks().drifts
    found = [
        views.summarize(row.record, row.state != "interrupted", drifts.get(row.id))
        for row in rows
        if row.record
    ]
    unreadable = {row.id: row.problem for row in rows if row.problem}
    return _as_status(visit, RunList(found, unreadable, page + 1 if has_more else None))


@router.get("/waiting", responses=_gives(Waiting))
def waiting(visit: Visiting) -> Response:
    """`sfg status --waiting`"""
    found, unreadable = queries.waiting(visit.store)
    gates = [gate for run in found for gate in run.gates if gate.state == "open"]
    return _as_status(visit, Waiting(found, gates, unreadable))


@router.get("/runs/{run_id}", responses=_gives(views.RunDetail))
def run(visit: Visiting, run_id: str) -> Response:
    """`sfg status RUN`"""
    return _as_status(visit, queries.run_detail(visit.store, run_id))


@router.get("/runs/{run_id}/diff")
def diff(
    visit: Visiting,
    run_id: str,
    of: Annotated[str | None, Query(description="A stage or a gate.")] = None,
    attempt: AttemptNumber = None,
    page: PageNumber = 1,
) -> Response:
    """`sfg diff RUN [STAGE or GATE]`, with the patch a page at a time."""
    store = visit.store
    change = Change(store.repo, *queries.ends_of_change(store, store.load(run_id), of, attempt))
    lines = change.patch_lines((page - 1) * _PATCH_LINES, page * _PATCH_LINES + 1)
    following = page + 1 if len(lines) > _PATCH_LINES else None
    return answer(visit, change.as_json(b"".join(lines[:_PATCH_LINES])) | {"next_page": following})


@router.get("/runs/{run_id}/compare/{other_id}", responses=_gives(Comparison))
def comparison(
    visit: Visiting, run_id: str, other_id: str, stage: str | None = None, stat: bool = False
) -> Response:
    """`sfg diff RUN_A..RUN_B [STAGE] [--stat]`"""
    return answer(visit, compare(visit.store, run_id, other_id, stage or None, stat=stat))


@router.get("/runs/{run_id}/stages/{stage_id}", responses=_gives(Envelope))
def envelope(
    visit: Visiting, run_id: str, stage_id: str, attempt: AttemptNumber = None
) -> Response:
    """`sfg show RUN STAGE`"""
    return answer(visit, queries.envelope_of(stage_id, _attempt(visit, run_id, stage_id, attempt)))


@router.get("/runs/{run_id}/stages/{stage_id}/checks", responses=_gives(Verification))
def checks(visit: Visiting, run_id: str, stage_id: str, attempt: AttemptNumber = None) -> Response:
    """`sfg show RUN STAGE --checks`"""
    return answer(visit, queries.checks_of(stage_id, _attempt(visit, run_id, stage_id, attempt)))


@router.get("/runs/{run_id}/stages/{stage_id}/log")
def log(
    visit: Visiting,
    run_id: str,
    stage_id: str,
    attempt: AttemptNumber = None,
    prompt: bool = False,
    page: PageNumber = 1,
) -> Response:
    """`sfg log RUN STAGE [--prompt]`, a page at a time."""
    found = _attempt(visit, run_id, stage_id, attempt)
    if prompt:
        content = queries.log_file(visit.store, run_id, found, "prompt.md") or b""
    else:
        content = visit.reader.log(run_id, stage_id, found)
    shown = paging.page_of_text(content, page)
    text = "".join(f"{line}\n" for line in shown.items)
    entry = {"stage": stage_id, "attempt": found.number, "state": found.state, "text": text}
    following = page + 1 if page < shown.last else None
    return answer(visit, {"run": run_id, "logs": [entry], "next_page": following})


@router.get("/runs/{run_id}/stages/{stage_id}/artifacts/{name:path}")
def artifact(
    visit: Visiting, run_id: str, stage_id: str, name: str, attempt: AttemptNumber = None
) -> Response:
    """`sfg show RUN STAGE ARTIFACT`"""
    found = visit.artifacts(run_id, stage_id, _attempt(visit, run_id, stage_id, attempt))
    return answer(visit, queries.as_json_content(name, found.read(name)))


@router.get("/stats", responses=_gives(Stats))
def stats(
    visit: Visiting, by: By = "pipeline", days: Days = DAYS, pipeline: Pipeline = None
) -> Response:
    """`sfg stats`"""
    return answer(visit, visit.reader.history.stats(by, days, visit.now.date(), pipeline))


@router.get("/triggers", responses=_gives(Triggers))
def triggers(visit: Visiting) -> Response:
    """`sfg triggers list`"""
    return answer(visit, Triggers(visit.reader.triggers()))


@router.get("/catalog")
def catalog(visit: Visiting) -> Response:
    """`sfg validate`, on the watched branch and without its requests."""
    if (checked := visit.reader.checked()) is None:
        raise NotFoundError("The repository has no commits yet.")
    return answer(visit, checked.validation.as_json())


@router.get("/catalog/{path:path}")
def pipeline(visit: Visiting, path: str) -> Response:
    """`sfg plan PIPELINE`, by the file's path."""
    plan, findings = visit.reader.pipeline(path)
    if plan is None:
        raise NotFoundError("\n".join(["The pipeline cannot be planned:", *map(str, findings)]))
    return answer(visit, plan_json(plan))
