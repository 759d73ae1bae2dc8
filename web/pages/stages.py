"""A stage, and each of its attempts: what it was told, what it did, and what came of it."""

from dataclasses import dataclass
from typing import Annotated
from urllib.parse import quote

from fastapi import APIRouter, Depends
from fastapi.responses import HTMLResponse, Response

from sfg.catalog.errors import NotFoundError
from sfg.catalog.plan import Stage
from sfg.gitstore import queries, views
from sfg.gitstore.records import Attempt, StageRecord
from sfg.gitstore.store import Stored
from sfg.web.content import paging, transcript
from sfg.web.content.artifacts import PICTURES, Artifacts
from sfg.web.content.highlight import language_of
from sfg.web.parameters import PageNumber
from sfg.web.visit import Visit, Visiting

router = APIRouter(prefix="/runs/{run_id}/stages/{stage_id}")
_TURNS_ON_A_PAGE = 100
_MOST_PREVIEWS = 4


@dataclass
class _Subject:
    visit: Visit
    stored: Stored
    stage: StageRecord
    attempt: Attempt

    @property
    def run_id(self) -> str:
        return self.stored.state.run.id

    @property
    def artifacts(self) -> Artifacts:
        return self.visit.artifacts(self.run_id, self.stage.id, self.attempt)

    def lack_of(self, name: str) -> str | None:
        """Why that log cannot be read: it has expired, or this clone has not fetched it."""
        try:
            if blob := self.attempt.logs.get(name):
                queries.check_log(self.visit.store, self.run_id, self.attempt, blob)
        except NotFoundError as error:
            return str(error)
        return None

    def file(self, name: str) -> bytes | None:
        return queries.log_file(self.visit.store, self.run_id, self.attempt, name)

    def page(self, tab: str, **values: object) -> HTMLResponse:
        return _page(self.visit, self.stored, self.stage, self.attempt, tab, values)


def _page(
    visit: Visit,
    stored: Stored,
    stage: StageRecord,
    attempt: Attempt | None,
    tab: str,
    values: dict[str, object],
) -> HTMLResponse:
    run = stored.state.run
    definition: Stage = visit.store.plan(stored).definition(stage.id)
    return visit.page(
        f"stage/{tab}.html",
        tab=tab,
        record=run,
        stage=stage,
        attempt=attempt,
        definition=definition,
        is_interrupted=views.is_interrupted(run, visit.store.is_held(run)),
        gates=[gate for gate in stored.state.gates.values() if gate.stage == stage.id],
        here=("runs", run.id, "stages", stage.id, "attempts", attempt.number) if attempt else (),
        **values,
    )


def _subject(visit: Visiting, run_id: str, stage_id: str, number: int) -> _Subject:
    stored = visit.store.load(run_id)
    stage = queries.find_stage(visit.store, stored, stage_id)
    return _Subject(visit, stored, stage, queries.find_attempt(stage, number))


Subject = Annotated[_Subject, Depends(_subject, scope="function")]


@router.get("")
def stage(visit: Visiting, run_id: str, stage_id: str) -> HTMLResponse:
    """Its last attempt, whichever that is."""
    stored = visit.store.load(run_id)
    record = stored.state.stage(stage_id)
    if not record.clones:
        record = queries.find_stage(visit.store, stored, stage_id)
    if record.last is None:
        clones = [stored.state.stage(clone) for clone in record.clones]
        return _page(visit, stored, record, None, "unstarted", {"clones": clones})
    return overview(_Subject(visit, stored, record, record.last))


@router.get("/attempts/{number}")
def overview(it: Subject) -> HTMLResponse:
    artifacts, lack = it.artifacts, it.lack_of("log.txt")
    output = "" if lack else it.visit.reader.last_output(it.run_id, it.stage.id, it.attempt, 25)
    return it.page(
        "overview",
        artifacts=artifacts,
        previews=artifacts.previews(list(artifacts.sizes), _MOST_PREVIEWS),
        why_no_output=lack,
        output=output,
    )


@router.get("/attempts/{number}/prompt")
def prompt(it: Subject, page: PageNumber = 1) -> HTMLResponse:
    if lack := it.lack_of("prompt.md"):
        return it.page("prompt", lack=lack)
    return it.page("prompt", page=paging.page_of_text(it.file("prompt.md") or b"", page))


@router.get("/attempts/{number}/transcript")
def conversation(it: Subject, page: PageNumber = 1) -> HTMLResponse:
    if lack := it.lack_of("conversation.json"):
        return it.page("transcript", lack=lack)
    turns = transcript.turns(it.file("conversation.json") or b"{}")
    return it.page("transcript", page=paging.page_of(turns, page, _TURNS_ON_A_PAGE))


@router.get("/attempts/{number}/log")
def log(it: Subject, part: PageNumber | None = None) -> HTMLResponse:
    """It opens at its end, so `part=1` is an address of its own, as `page=1` is not."""
    if lack := it.lack_of("log.txt"):
        return it.page("log", lack=lack)
    content = it.visit.reader.log(it.run_id, it.stage.id, it.attempt)
    return it.page("log", page=paging.page_of_text(content, part))


@router.get("/attempts/{number}/diff")
def changes(it: Subject, page: PageNumber = 1) -> HTMLResponse:
    if it.attempt.snapshot is None:
        return it.page("diff", diff=None)
    diff = it.visit.reader.diff(it.attempt.input, it.attempt.snapshot)
    return it.page("diff", diff=diff, page=diff.page(page))


@router.get("/attempts/{number}/artifacts/{name:path}")
def artifact(it: Subject, name: str, page: PageNumber = 1) -> HTMLResponse:
    return it.page("artifact", preview=it.artifacts.preview(name, page))


@router.get("/attempts/{number}/raw/{name:path}")
def raw(it: Subject, name: str) -> Response:
    content, picture = it.artifacts.read(name), PICTURES.get(language_of(name))
    file = quote(name.rpartition("/")[2], safe="")
    headers = {
        "Content-Disposition": f"{'inline' if picture else 'attachment'}; filename*=UTF-8''{file}",
        "Content-Security-Policy": "default-src 'none'; style-src 'unsafe-inline'; sandbox",
    }
    return Response(content, headers=headers, media_type=picture or "application/octet-stream")
