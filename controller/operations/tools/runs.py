"""The tools that read runs. They ask git what `sfg status`, `show`, `log` and `diff` ask it."""

import contextlib
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate
from typing import Any

from msgspec.structs import asdict
from pydantic import Field

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.limits import size
from sfg.catalog.text import one_line, printable
from sfg.catalog.tree import resolve
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.machine.home import live_log_of, repository_home
from sfg.controller.operations import calling
from sfg.controller.operations.bounds import part_of
from sfg.controller.operations.calling import AttemptNumber, Offset, OfRun, OfRunOrStage, OfStage
from sfg.controller.operations.operation import operation
from sfg.controller.tools.tool import Arguments
from sfg.gitstore import queries, views
from sfg.gitstore.changes import LARGEST_COMPARED, Change
from sfg.gitstore.comparison.records import Comparison
from sfg.gitstore.comparison.runs import compare
from sfg.gitstore.listing import STATES, Filter, Listing, goal_of
from sfg.gitstore.objects import EXECUTABLE, FILE, TREE
from sfg.gitstore.records import Attempt, Envelope, Gate, StageRecord

_TAIL_CHARACTERS = 20_000
_PATCH_LINES = 2_000
_PATCH_BYTES = 24_000


class Search(Arguments):
    state: str | None = Field(None, description=f"One of: {', '.join(STATES)}.")
    pipeline: str | None = Field(None, description="A pipeline's id.")
    text: str | None = Field(None, description="Words in the id, goal, message, branch or author.")
    limit: int = Field(20, ge=1, le=50)
    page: int = Field(1, ge=1, le=1_000_000)


class OfAttempt(OfStage):
    attempt: AttemptNumber = None


class Tail(OfAttempt):
    lines: int = Field(100, ge=1, le=1_000)


class Artifact(OfRun):
    path: str = Field(description="As an envelope gives it. With stageId, its name will do.")
    stage_id: str | None = None
    attempt: AttemptNumber = None
    offset: Offset = 0


class OfCode(OfRunOrStage):
    attempt: AttemptNumber = None


class Diff(OfCode):
    offset: Offset = Field(0, le=10**9)


class CodeFile(Diff):
    path: str = Field(description="From the repository's root. A folder is listed.")


class TwoRuns(OfRunOrStage):
    other_run_id: str


@operation(Search)
def list_runs(caller: Caller, args: Search) -> dict[str, Any]:
    """List runs, newest first, each with its state, the reason for it, and its cost."""
    if args.state not in (None, *STATES):
        raise SfgError(f"`state` must be one of: {', '.join(STATES)}.")
    listing, wanted = Listing(caller.store), Filter(args.state, args.pipeline, args.text)
    rows, has_more = listing.page(wanted, args.page, args.limit)
    return {
        "runs": [
            asdict(views.summarize(run, row.state != "interrupted"))
            | {"goal": one_line(goal_of(run) or "") or None}
            for row in rows
            if (run := row.record)
        ],
        "unreadable": {row.id: row.problem for row in rows if row.problem},
        "notices": listing.remarks().notices,
        "next_page": args.page + 1 if has_more else None,
    }


@operation(OfRun)
def get_run(caller: Caller, args: OfRun) -> views.RunDetail:
    """Show a run: its state and why, each stage with its envelope and checks, and its gates."""
    return queries.detail_of(caller.store, calling.load(caller, args.run_id))


@operation(OfRun)
def export_run(caller: Caller, args: OfRun) -> dict[str, Any]:
    """Give a run's whole record: the request, the pipeline as it ran, every attempt and every
    gate. Logs and artifacts are left out. `commit` is where git holds it all."""
    stored = calling.load(caller, args.run_id)
    has_plan = caller.store.objects.entry(stored.tip, "pipeline.json") is not None
    return {
        "commit": stored.tip,
        "run": stored.state.run,
        "pipeline": caller.store.plan(stored).written() if has_plan else None,
        "stages": list(stored.state.stages.values()),
        "gates": list(stored.state.gates.values()),
    }


def _attempt(caller: Caller, run_id: str, stage_id: str, number: int | None) -> Attempt:
    stage = queries.find_stage(caller.store, calling.load(caller, run_id), stage_id)
    return queries.find_attempt(stage, number)


@operation(OfAttempt)
def get_envelope(caller: Caller, args: OfAttempt) -> Envelope:
    """Give a stage's own account of its work: status, summary, payload and artifacts' paths."""
    attempt = _attempt(caller, args.run_id, args.stage_id, args.attempt)
    return queries.envelope_of(args.stage_id, attempt)


@operation(OfStage)
def get_stage_verification(caller: Caller, args: OfStage) -> dict[str, Any]:
    """Give the checks of each attempt of a stage, with their evidence, newest first."""
    stage = queries.find_stage(caller.store, calling.load(caller, args.run_id), args.stage_id)
    attempts = [
        {"attempt": attempt.number, "state": attempt.state, "verify": attempt.verify}
        for attempt in reversed(stage.attempts)
    ]
    return {"stageId": stage.id, "state": stage.state, "attempts": attempts}


@operation(OfStage)
def list_stage_events(caller: Caller, args: OfStage) -> dict[str, Any]:
    """List what happened to a stage, oldest first: its attempts and its gates. What it printed,
    and an agent's tool calls, are in tail_stage_log."""
    stored = calling.load(caller, args.run_id)
    stage = queries.find_stage(caller.store, stored, args.stage_id)
    gates = [gate for gate in stored.state.gates.values() if gate.stage == stage.id]
    in_order = sorted(_events(stage, gates), key=lambda event: event[0].timestamp())
    events = [{"at": at, "event": name, **about} for at, name, about in in_order]
    return {"stageId": stage.id, "state": stage.state, "events": events}


def _events(
    stage: StageRecord, gates: list[Gate]
) -> Iterator[tuple[datetime, str, dict[str, Any]]]:
    for attempt in stage.attempts:
        which = {"attempt": attempt.number}
        yield attempt.started_at, "started", which | {"host": attempt.host, "model": attempt.model}
    for gate in gates:
        yield gate.opened_at, "asked", {"gate": gate.id, "kind": gate.kind, "message": gate.message}
        if gate.decided and gate.decided_at:
            said = {"gate": gate.id, "answer": gate.answer, "by": gate.decided.author}
            yield gate.decided_at, "answered", said
    for attempt in stage.attempts:
        if attempt.ended_at:
            why = {"attempt": attempt.number, "reason": attempt.reason, "message": attempt.message}
            yield attempt.ended_at, attempt.state, why


@operation(Tail)
def tail_stage_log(caller: Caller, args: Tail) -> dict[str, Any]:
    """Give the last lines of what a stage printed, also while it runs on this machine."""
    store, attempt = caller.store, _attempt(caller, args.run_id, args.stage_id, args.attempt)
    content = b""
    if attempt.state != "running":
        content = queries.log_file(store, args.run_id, attempt, "log.txt") or b""
    elif file := live_log_of(repository_home(store.repo), args.run_id, args.stage_id, attempt):
        with contextlib.suppress(OSError):
            content = file.read_bytes()
    whole = printable(content.decode(errors="replace"))
    text = "".join(whole[-_TAIL_CHARACTERS:].splitlines(keepends=True)[-args.lines :])
    about = {"attempt": attempt.number, "state": attempt.state}
    return about | {"text": text, "has_earlier": len(text) < len(whole)}


@operation(Artifact)
def read_artifact(caller: Caller, args: Artifact) -> dict[str, Any]:
    """Read a file that a stage handed in, a part at a time. What is not text comes as base64."""
    stage_id, number, name = args.stage_id, args.attempt, args.path
    if found := queries.artifact_address(args.path):
        stage_id, number, name = found[0], found[1] or number, found[2]
    if stage_id is None:
        raise SfgError("Give `stageId`, or the `path` as the stage's envelope has it.")
    attempt = _attempt(caller, args.run_id, stage_id, number)
    return _in_parts(name, queries.artifact(caller.store, stage_id, attempt, name), args.offset)


def _in_parts(name: str, content: bytes, offset: int) -> dict[str, Any]:
    whole = queries.as_json_content(name, content)
    return whole | part_of(str(whole["content"]), offset)


def _change(caller: Caller, args: OfCode) -> Change:
    store, stored = caller.store, calling.load(caller, args.run_id)
    run = stored.state.run
    if args.stage_id is None and run.result is None:
        raise NotFoundError(f"{run.id} has no result: it is {run.state}. Give a `stageId`.")
    return Change(store.repo, *queries.ends_of_change(store, stored, args.stage_id, args.attempt))


@operation(OfCode)
def list_checkout_changes(caller: Caller, args: OfCode) -> dict[str, Any]:
    """List the files that a run changed, or with stageId those that one stage changed."""
    change = _change(caller, args)
    files = [
        {"path": printable(f.new.path), "status": f.status, "added": f.added, "removed": f.removed}
        | ({"was": printable(f.old.path)} if f.status == "R" else {})
        for f in change.files
    ]
    return {"from": change.old, "to": change.new, "files": files}


@operation(Diff)
def get_run_diff(caller: Caller, args: Diff) -> dict[str, Any]:
    """Give the patch of what a run changed, a part at a time. With stageId, of one stage; with a
    gate's id as stageId, of what is under review there."""
    change = _change(caller, args)
    lines = change.patch_lines(args.offset, args.offset + _PATCH_LINES + 1)
    taken = sum(total <= _PATCH_BYTES for total in accumulate(map(len, lines[:_PATCH_LINES])))
    return {
        "from": change.old,
        "to": change.new,
        "patch": b"".join(lines[:taken]).decode(errors="replace"),
        "next_offset": args.offset + taken if taken < len(lines) else None,
    }


@operation(TwoRuns)
def compare_runs(caller: Caller, args: TwoRuns) -> Comparison:
    """Compare two runs stage by stage: state, host, model, attempts, time and cost, and how much
    differs in prompt, settings, envelope, checks, artifacts and code. With stageId, that stage's
    differences come as patches, from the first run to the other."""
    for run_id in (args.run_id, args.other_run_id):
        calling.load(caller, run_id)
    stat = args.stage_id is None
    return compare(caller.store, args.run_id, args.other_run_id, args.stage_id, stat=stat)


@operation(CodeFile)
def read_checkout_file(caller: Caller, args: CodeFile) -> dict[str, Any]:
    """Read a file of the code as a run left it, or with stageId as one stage left it."""
    objects, commit = caller.store.objects, _change(caller, args).new
    path = resolve(args.path)
    entry = objects.entry(commit, path) if path else None
    if path is None or entry is None:
        raise NotFoundError(f"The commit {commit[:7]} has no `{one_line(args.path)}`.")
    if entry.mode == TREE:
        return {"name": path, "entries": [printable(name) for name in objects.names(entry.id)]}
    if entry.mode not in (FILE, EXECUTABLE):
        raise SfgError(f"{path} is a link or a submodule, and is not followed.")
    if objects.size(entry.id) > LARGEST_COMPARED:
        raise SfgError(f"{path} is larger than {size(LARGEST_COMPARED)}. Read it with git.")
    return _in_parts(path, objects.read(entry.id), args.offset)
