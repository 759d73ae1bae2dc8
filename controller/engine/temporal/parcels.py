"""An attempt's orders and its outcome, as commits under `jobs/` on the remote."""

import contextlib
import hashlib
from dataclasses import replace
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from sfg.catalog.errors import SfgError
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.reasons import Reason
from sfg.gitstore.codec import read_record
from sfg.gitstore.objects import TREE, Entry, Objects
from sfg.gitstore.records import RunRecord, RunState, Usage
from sfg.gitstore.remote import Remote
from sfg.gitstore.signing.seal import Keys
from sfg.gitstore.store import Store, Stored
from sfg.reconcilers.messages import Outcome, Start
from sfg.reconcilers.updates import as_recheck

_START, _OUTCOME, _USAGE = "start.json", "outcome.json", "usage.json"


class Job(NamedTuple):
    run: RunRecord
    plan: Plan
    start: Start


def folder_of(store: Store, run_id: str) -> str:
    return f"{store.prefix}jobs/{run_id}/"


def job_ref(folder: str, holder: str, stage: str, attempt: int) -> str:
    """It is also the workflow's id. A stage's id may hold what a ref's name may not."""
    return f"{folder}{holder}-{hashlib.sha256(stage.encode()).hexdigest()[:12]}-{attempt}"


def result_ref(job_ref: str, job: str) -> str:
    return f"{job_ref}.{job[:12]}"


def is_job(ref: str) -> bool:
    return "." not in ref.rpartition("/")[2]


def pack_job(store: Store, run_id: str, start: Start) -> str:
    """Its parents bring the pipeline, the code, the artifacts and any conversation along."""
    content = msgspec.json.encode(start, enc_hook=lambda _: start.stage)
    logs = store.repo.ref(store.log_ref(run_id))
    parents = filter(None, (store.tip(run_id), logs, start.input, start.given.commit))
    tree, subject = store.objects.write_tree({_START: content}), f"Hand out {start.stage}"
    return store.objects.write_commit(tree, list(parents), subject, datetime.now(UTC))


def fetch_job(store: Store, remote: Remote, ref: str, commit: str) -> Job:
    remote.fetch([ref])
    objects = store.objects
    with contextlib.suppress(SfgError):
        # What no ref reaches would be fetched all over again with the next job.
        store.repo.git.call("update-ref", f"{store.mirror}job", commit)
    tip = objects.parents(commit)[0]
    run = read_record(objects, tip, "run.json", RunRecord, ref)
    plan = store.plan(Stored(tip, RunState(run)))

    def definition(_: type, stage: str) -> Stage:
        return plan.definition(stage)

    content = objects.file(commit, _START) or b""
    start = msgspec.json.decode(content, type=Start, dec_hook=definition)
    if start.rechecked is not None:
        start = replace(start, definition=as_recheck(start.definition))
    return Job(run, plan, start)


def pack_outcome(objects: Objects, job: str, outcome: Outcome, usage: Usage, keys: Keys) -> str:
    files: dict[str, Entry | bytes] = {_OUTCOME: msgspec.json.encode(outcome)}
    files[_USAGE] = msgspec.json.encode(usage)
    files |= {f"logs/{name}": Entry(blob) for name, blob in outcome.logs.items()}
    trees = {"artifacts": outcome.artifacts, "kept": outcome.kept}
    files |= {name: Entry(tree, TREE) for name, tree in trees.items() if tree}
    parents = [job, *filter(None, [outcome.snapshot])]
    subject = f"The attempt is {outcome.state}"
    tree = objects.write_tree(files)
    return objects.write_commit(tree, parents, subject, datetime.now(UTC), seal=keys.sealed)


def fetch_outcome(
    store: Store, remote: Remote, ref: str, keys: Keys
) -> tuple[Outcome, Usage] | None:
    """None if no worker has pushed one. Anyone may have pushed one without the job's seal."""
    if (commit := remote.tips(ref).get(ref)) is None:
        return None
    remote.fetch([ref])
    if keys.current and not keys.may_follow(store.objects.commit(commit).read_raw()):
        said = "Its outcome lacks the job's seal. It is forged, or the worker needs a newer sfg."
        return Outcome(state="failed", reason=Reason.WORKER_LOST, message=said), Usage()
    outcome = read_record(store.objects, commit, _OUTCOME, Outcome, ref)
    return outcome, read_record(store.objects, commit, _USAGE, Usage, ref)
