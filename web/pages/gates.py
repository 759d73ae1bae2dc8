"""A gate: the question, all that is under review, and the ways to answer."""

import shlex
from collections.abc import Iterator
from typing import NamedTuple
from urllib.parse import quote, urlencode

from fastapi import APIRouter
from fastapi.responses import HTMLResponse

from sfg.catalog.errors import NotFoundError
from sfg.catalog.text import one_line
from sfg.gitstore import answers, decisions, queries
from sfg.gitstore.git import GitError
from sfg.gitstore.inbox_records import DecisionEntry
from sfg.gitstore.objects import ObjectError
from sfg.gitstore.records import Attempt, Gate, RunRecord, artifact_folder
from sfg.gitstore.store import Stored
from sfg.web.content.artifacts import Artifacts, Preview, addressable
from sfg.web.parameters import PageNumber
from sfg.web.visit import Visit, Visiting

router = APIRouter()
_MOST_PREVIEWS = 6
_MOST_WORKS = 20


class Way(NamedTuple):
    """One answer, in each form in which it can be given."""

    title: str
    command: str | None
    path: str
    file: str
    on_github: str | None
    signing: str | None
    """Where only a signed file counts: the command that writes one."""


class Work(NamedTuple):
    stage: str
    attempt: Attempt
    artifacts: Artifacts
    previews: list[Preview]


@router.get("/runs/{run_id}/gates/{gate_id}")
def gate(visit: Visiting, run_id: str, gate_id: str, page: PageNumber = 1) -> HTMLResponse:
    stored = visit.store.load(run_id)
    run = stored.state.run
    if (found := stored.state.gates.get(gate_id)) is None:
        raise NotFoundError(f"{run_id} has no gate `{one_line(gate_id)}`.")
    notices = queries.detail_of(visit.store, stored).notices if found.state == "open" else []
    review: dict[str, object] = {"works": [], "diff": None}
    try:
        review["works"] = list(_under_review(visit, stored, found)) if page == 1 else []
        if found.kind != "budget":
            diff = visit.reader.diff(run.base, found.subject)
            review |= {"diff": diff, "page": diff.page(page)}
    except (GitError, ObjectError) as error:
        notices = [f"Not all that is under review is shown. {visit.reader.why(error)}", *notices]
    return visit.page(
        "gate.html",
        record=run,
        gate=found,
        notices=notices,
        expected=answers.EXPECTED,
        ways=list(_ways(visit, run, found)),
        by_hand=shlex.join([run.id, str(found.stage) if found.kind == "manual" else found.id]),
        **review,
    )


def _ways(visit: Visit, run: RunRecord, gate: Gate) -> Iterator[Way]:
    store, repo = visit.store, visit.store.repo
    github = visit.reader.on_github(visit.reader.manifest_at(run.catalog_commit))
    layout = store.watched_layout()
    branch = layout.branch or repo.default_branch(store.remote or "origin") or repo.current_branch()
    for answer in answers.examples(gate) if gate.state == "open" else ():
        entry = DecisionEntry(run=run.id, gate=gate.id, subject=gate.subject, answer=answer)
        path, file = decisions.as_file(layout, entry)
        words = shlex.join(["sfg", "answer", run.id, gate.id])
        command = f"{words} {answers.as_typed(answer)} --subject {shlex.quote(gate.subject[:12])}"
        filled_in = urlencode({"filename": path, "value": file}, quote_via=quote)
        yield Way(
            title=answer.capitalize() if isinstance(answer, str) and answer.islower() else "Answer",
            command=command if store.takes_letters(run.home) else None,
            path=path,
            file=file,
            on_github=f"{github}/new/{quote(branch)}?{filled_in}" if github and branch else None,
            signing=f"{command} --write" if layout.has_approvers else None,
        )


def _under_review(visit: Visit, stored: Stored, gate: Gate) -> Iterator[Work]:
    """Each stage's last attempt before the gate opened, the latest first.

    An agent's question is about its own work, and names its artifacts. Any other gate is about all
    that led up to it.
    """
    if gate.stage is None:
        return
    own = gate.stage.partition("~")[0]
    before = set() if gate.question else visit.store.plan(stored).ancestors(own)
    attempts, opened = dict[str, Attempt](), gate.opened_at.timestamp()
    for stage in stored.state.stages.values():
        if stage.id.partition("~")[0] in before or stage.id == gate.stage:
            earlier = [a for a in stage.attempts if a.started_at.timestamp() <= opened]
            attempts |= {stage.id: earlier[-1]} if earlier else {}
    if gate.kind in ("ask", "grant"):
        attempts.pop(gate.stage, None)
    latest = sorted(attempts.items(), key=lambda pair: -pair[1].started_at.timestamp())
    room = _MOST_PREVIEWS
    for stage_id, attempt in latest[:_MOST_WORKS]:
        artifacts = visit.artifacts(stored.state.run.id, stage_id, attempt)
        folder = artifact_folder(stage_id, attempt.number) + "/"
        named = gate.question.artifacts if gate.question else ()
        names = [addressable(path.removeprefix(folder)) for path in named] or list(artifacts.sizes)
        previews = artifacts.previews(names, room)
        room -= len(previews)
        yield Work(stage_id, attempt, artifacts, previews)
