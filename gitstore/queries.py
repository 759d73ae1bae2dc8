"""The questions that the command line and the dashboard ask of git. Nothing here writes."""

import base64
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from sfg.catalog.errors import NotFoundError
from sfg.catalog.text import listing, suggestion
from sfg.gitstore import views
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.decisions import review_files
from sfg.gitstore.inbox_records import OrderEntry, RequestEntry
from sfg.gitstore.index import Runs
from sfg.gitstore.intents import Committed
from sfg.gitstore.records import (
    Attempt,
    Envelope,
    Outline,
    RunRecord,
    RunState,
    StageRecord,
    Verification,
    artifact_folder,
)
from sfg.gitstore.retention import erased
from sfg.gitstore.store import Letter, Store, Stored
from sfg.gitstore.strays import Strays
from sfg.gitstore.views import RunDetail, RunSummary


class Overview(NamedTuple):
    runs: list[RunSummary]
    """Newest first."""
    notices: list[str]
    has_older: bool
    """Whether the archive has runs that are left out."""


class Remarks(NamedTuple):
    drifts: dict[str, str]
    """By run id."""
    notices: list[str]


def overview(store: Store, *, with_archive: bool = False) -> Overview:
    with Strays(store.repo, store.watched_layout()) as strays:
        live = store.runs()
        if not live.records:
            store.repo.head()
        drifts, notices = remarks(store, live)
        if (committed := _committed(store)) is not None:
            notices += [*strays.lines(committed), *_unpushed(store)]
    records, unreadable = live
    if with_archive:
        archived = store.archived()
        records, unreadable = archived.records | records, archived.unreadable | unreadable
    runs = [views.summarize(r, store.is_held(r), drifts.get(r.id)) for r in records.values()]
    runs.sort(key=lambda run: (run.created_at and run.created_at.timestamp(), run.id))
    has_older = not with_archive and (store.index.has_runs or store.own_index.has_runs)
    return Overview(runs[::-1], [*notices, *unreadable.values()], has_older)


def remarks(store: Store, live: Runs) -> Remarks:
    """What people have asked for in git that has not had its effect."""
    records, unreadable = live
    letters, problems = store.inbox()
    drifts, notices = dict[str, str](), list[str]()
    if (committed := _committed(store)) is not None:
        drifts, notices = _compare(store, committed, records, set(unreadable))
    elif store.layout.branch and not store.remote:
        notices.append(f"The watched branch `{store.layout.branch}` is not in this clone.")
    if asked := [letter.entry.run for letter in letters if isinstance(letter.entry, RequestEntry)]:
        notices.append(f"In the inbox, for `sfg reconcile` to start: {listing(asked)}.")
    notices += (text for _, text in _decision_notices(store, committed, records, letters))
    return Remarks(drifts, [*notices, *problems, *_lack_of_state(store, records)])


def _lack_of_state(store: Store, runs: dict[str, RunRecord]) -> Iterator[str]:
    if store.is_marked():
        return
    if store.remote and store.index.is_shared and store.fetched_at():
        yield f"{store.remote} has lost sfg's state. `sfg sync` puts it back."
    elif store.remote and not store.index.is_shared and not store.fetched_at():
        yield f"This clone has none of the sfg state on {store.remote}. Get it with: sfg sync"
    elif not runs and not store.remote and store.repo.remote_urls():
        yield (
            "This clone has no sfg state. If origin has some, get it with: "
            f"git fetch origin '{store.prefix}*:{store.prefix}*'"
        )


def requests_out_of_reach(store: Store) -> list[str]:
    """Why a controller that has found nothing to do does not see a request that is here."""
    with Strays(store.repo, store.watched_layout()) as strays:
        return [*strays.ineffective(), *_unpushed(store)]


def _unpushed(store: Store) -> Iterator[str]:
    repo, head, watched = store.repo, store.repo.ref("HEAD"), store.watched_tip_if_any()
    if not (store.remote and head and watched) or repo.contains(watched, head):
        return
    branch = store.layout.branch or repo.default_branch(store.remote) or repo.current_branch()
    if not repo.contains(repo.ref(f"refs/remotes/{store.remote}/{branch}"), head):
        new = store.committed_at(head).blobs.items() - store.committed_at(watched).blobs.items()
        if paths := sorted(path for path, _ in new):
            yield f"These count once they are on {store.remote}'s {branch}: {listing(paths, 3)}."


def _committed(store: Store) -> Committed | None:
    """Runs can be read in a clone that has their refs and nothing else."""
    tip = store.watched_tip_if_any()
    return store.committed_at(tip) if tip else None


def _compare(
    store: Store,
    committed: Committed,
    runs: dict[str, RunRecord],
    unreadable: set[str],
    only: str | None = None,
) -> tuple[dict[str, str], list[str]]:
    """The drift of each run, and notices about requests that have none."""
    requests = committed.unsettled(runs, only)
    runs = store.with_folded(runs, (submission.run_id for submission in requests))
    drifts, unseen, paths = {}, [], defaultdict(list)
    for submission in requests:
        paths[submission.name].append(submission.node.path)
        run = runs.get(submission.run_id)
        if run is None and submission.run_id not in unreadable:
            unseen.append(submission.run_id)
        elif run and views.has_started(run) and (drift := views.drift(run, submission)):
            drifts[run.id] = drift
    notices = [views.duplicate(name, files) for name, files in paths.items() if len(files) > 1]
    if unseen:
        notices.append(
            f"Committed, for `sfg reconcile` to start: {listing(dict.fromkeys(unseen))}."
        )
    return drifts, notices


def check_started(store: Store, run_id: str) -> None:
    committed, name = _committed(store), run_id.partition(".")[0]
    if (
        store.record(run_id) is None
        and committed
        and run_id in (s.run_id for s in committed.unsettled({}, name))
    ):
        raise NotFoundError(
            f"{run_id} is committed and has not started. `sfg reconcile` starts it."
        )


def run_detail(store: Store, run_id: str) -> RunDetail:
    check_started(store, run_id)
    if run := erased.summary(store, run_id):
        return views.detail(RunState(run), Outline(), holder_alive=False)
    return detail_of(store, store.load(run_id))


def detail_of(store: Store, stored: Stored) -> RunDetail:
    run, committed = stored.state.run, _committed(store)
    run_id, name = run.id, run.id.partition(".")[0]
    drifts = _compare(store, committed, {run_id: run}, set(), name)[0] if committed else {}
    drift = drifts.get(run_id)
    about = _decision_notices(store, committed, {run_id: run}, store.inbox()[0])
    notices = [text for subject, text in about if subject in (run_id, None)]
    return views.detail(stored.state, store.outline(stored), store.is_held(run), drift, notices)


def _decision_notices(
    store: Store, committed: Committed | None, runs: dict[str, RunRecord], letters: list[Letter]
) -> Iterator[tuple[str | None, str]]:
    """About the answers and orders that have not had their effect, each with its run if known."""
    counting, refused, _ = (
        review_files(store, committed, runs) if committed and committed.decisions else ({}, [], [])
    )
    yield from refused
    for path, entry in counting.items():
        yield entry.run, f"{path} answers {entry.gate}. `sfg reconcile` acts on it."
    for letter in letters:
        if not isinstance(posted := letter.entry, RequestEntry):
            what = posted.verb if isinstance(posted, OrderEntry) else f"an answer to {posted.gate}"
            yield posted.run, f"In the inbox, for `sfg reconcile`: {what} for {posted.run}."


def waiting(store: Store, only: str | None = None) -> tuple[list[RunDetail], dict[str, str]]:
    """The runs that have an open gate, oldest first, and why others could not be read.

    A run may be running as well.
    """
    runs, unreadable = [], dict[str, str]()
    if only:
        runs.append(run_detail(store, only))
    else:
        records, damaged = store.runs()
        unreadable |= damaged
        for run in (run for run in records.values() if not run.ended):
            try:
                runs.append(run_detail(store, run.id))
            except UnreadableRecordError as error:
                unreadable[run.id] = str(error)
    return [run for run in runs if any(gate.state == "open" for gate in run.gates)], unreadable


def stages_in_order(store: Store, stored: Stored) -> Iterator[StageRecord]:
    return (
        stored.state.stage(n.id) for n in views.with_clones(store.outline(stored), stored.state)
    )


def find_stage(store: Store, stored: Stored, stage_id: str) -> StageRecord:
    stages = {stage.id: stage for stage in stages_in_order(store, stored)}
    if (record := stored.state.stages.get(stage_id)) and record.clones:
        raise NotFoundError(f"{stage_id} runs as clones. Name one: {listing(record.clones)}.")
    stages |= stored.state.stages
    if stage_id not in stages:
        hint = suggestion(stage_id, stages) or (f" It has: {listing(stages)}." if stages else "")
        raise NotFoundError(f"The run {stored.state.run.id} has no stage `{stage_id}`.{hint}")
    return stages[stage_id]


def find_attempt(stage: StageRecord, number: int | None) -> Attempt:
    """That attempt, or the last."""
    if not stage.attempts:
        raise NotFoundError(f"The stage {stage.id} has not run: it is {stage.state}.")
    if number is not None and not 1 <= number <= len(stage.attempts):
        raise NotFoundError(
            f"{stage.id} has no attempt {number}. Its last is {len(stage.attempts)}."
        )
    return stage.attempts[-1 if number is None else number - 1]


def log_file(store: Store, run_id: str, attempt: Attempt, name: str) -> bytes | None:
    if (blob := attempt.logs.get(name)) is None:
        return None
    check_log(store, run_id, attempt, blob)
    return store.objects.read(blob)


def check_log(store: Store, run_id: str, attempt: Attempt, blob: str) -> None:
    """Raise if it has expired, or is not in this clone."""
    erased.check_logs(store, run_id, attempt)
    if blob in store.objects:
        return
    if store.remote:
        raise NotFoundError(
            "This clone lacks the run's logs. `sfg sync` fetches them, unless `sync.logs` "
            "has kept them in the clone where the stage ran."
        )
    ref = store.log_ref(run_id)
    raise NotFoundError(f"This clone lacks the run's logs. Get them: git fetch origin {ref}:{ref}")


def artifact_names(store: Store, attempt: Attempt) -> list[str]:
    return [path for path, _ in store.objects.walk(attempt.artifacts)] if attempt.artifacts else []


def artifact_address(path: str) -> tuple[str, int | None, str] | None:
    """The stage, the attempt and the name in a path as an envelope gives it."""
    if not path.startswith("stages/") or path.count("/") < 5:
        return None
    _, stage_id, _, attempt, _, name = path.split("/", 5)
    return stage_id, int(attempt) if attempt.isdecimal() else None, name


def artifact(store: Store, stage_id: str, attempt: Attempt, name: str) -> bytes:
    """An artifact, by its name or by the path that the envelope gives."""
    name = name.removeprefix(artifact_folder(stage_id, attempt.number) + "/")
    if attempt.artifacts and (content := store.objects.file(attempt.artifacts, name)) is not None:
        return content
    known = artifact_names(store, attempt)
    hint = suggestion(name, known) or (f" It has: {listing(known)}." if known else "")
    raise NotFoundError(f"Attempt {attempt.number} of {stage_id} has no artifact `{name}`.{hint}")


def as_json_content(name: str, content: bytes) -> dict[str, object]:
    try:
        body = {"encoding": "utf-8", "content": content.decode()}
    except UnicodeDecodeError:
        body = {"encoding": "base64", "content": base64.b64encode(content).decode()}
    return {"name": name, "size": len(content), **body}


def checks_of(stage_id: str, attempt: Attempt) -> Verification:
    if attempt.verify is None:
        raise NotFoundError(f"Attempt {attempt.number} of {stage_id} has no checks on record.")
    return attempt.verify


def envelope_of(stage_id: str, attempt: Attempt) -> Envelope:
    if attempt.envelope is None:
        why = attempt.message or f"It is {attempt.state}."
        raise NotFoundError(f"Attempt {attempt.number} of {stage_id} has no envelope. {why}")
    return attempt.envelope


def ends_of_change(
    store: Store, stored: Stored, name: str | None = None, number: int | None = None
) -> tuple[str, str]:
    """The commits before and after the run, or the stage or the gate of that name."""
    run = stored.state.run
    old, new = run.base, run.result
    if name and name in stored.state.gates and name not in stored.state.stages:
        new = stored.state.gates[name].subject
    elif name is not None:
        attempt = find_attempt(find_stage(store, stored, name), number)
        old, new = attempt.input, attempt.snapshot
        if new is None:
            raise NotFoundError(
                f"Attempt {attempt.number} of {name} has no snapshot: it is {attempt.state}."
            )
    if old is None or new is None:
        raise NotFoundError(
            f"{run.id} has no result: it is {run.state}. Try `sfg diff {run.id} STAGE`."
        )
    return old, new
