"""Which requests start. However a request arrives, `admit` decides."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Literal, NamedTuple

from msgspec.structs import replace

from sfg.catalog.findings import Finding
from sfg.catalog.manifest import Manifest
from sfg.catalog.names import slug
from sfg.catalog.plan import Plan
from sfg.catalog.providers import WELL_KNOWN
from sfg.catalog.reasons import Reason
from sfg.catalog.request import Request, Task
from sfg.catalog.submission import Submission
from sfg.catalog.text import printable, suggestion
from sfg.gitstore import views
from sfg.gitstore.records import Home, Origin, RunRecord, Totals

OF_ONE_MACHINE = (
    *(Reason.INCOMPLETE_CHECKOUT, Reason.DIRTY_CHECKOUT),
    *(Reason.MISSING_PROGRAM, Reason.MISSING_HOST, Reason.NO_SANDBOX),
)
"""Rejections that another machine, or this one later, may not share."""
Backlog = Literal["run", "skip"]
_MOST_FINDINGS = 20


class Refusal(NamedTuple):
    reason: Reason
    message: str


@dataclass
class Triage:
    """What the committed requests call for, given the runs that exist."""

    unstarted: list[Submission] = field(default_factory=list)
    duplicates: list[tuple[Submission, Refusal]] = field(default_factory=list)
    cancels: dict[str, Submission] = field(default_factory=dict)
    notices: list[str] = field(default_factory=list)


def triage(submissions: Sequence[Submission], runs: Mapping[str, RunRecord]) -> Triage:
    found, by_name = Triage(), defaultdict(list)
    for submission in submissions:
        by_name[submission.name].append(submission)
    for name, claimants in by_name.items():
        submission = max(claimants, key=lambda claimant: claimant.run_id not in runs)
        run = runs.get(submission.run_id)
        if len(claimants) > 1:
            message = views.duplicate(name, [claimant.node.path for claimant in claimants])
            if views.has_started(run):
                found.notices.append(message)
            else:
                found.duplicates.append((submission, Refusal(Reason.DUPLICATE_ID, message)))
        elif run is None or not views.has_started(run):
            found.unstarted.append(submission)
        elif drift := views.drift(run, submission):
            found.notices.append(drift)
    # A cancel counts for every generation, and even if the rest of its file has gone wrong.
    cancelling = {submission.name: submission for submission in submissions if submission.cancels}
    for run in runs.values() if cancelling else ():
        asker = cancelling.get(run.id.partition(".")[0])
        if asker and run.origin.route == "file" and not run.ended and run.cancelled_by is None:
            found.cancels[run.id] = asker
    return found


def backlog(
    found: Triage, runs: Collection[str], older_than_tip: Callable[[], Collection[str] | None]
) -> list[Submission]:
    """In a store with no index: the requests that may have run already, somewhere else.

    `older_than_tip` gives the names that predate the tip commit, or None if any of them might.
    """
    unknown = [
        s for s in (*found.unstarted, *(s for s, _ in found.duplicates)) if s.run_id not in runs
    ]
    older = older_than_tip() if unknown else ()
    return [submission for submission in unknown if older is None or submission.name in older]


@dataclass(frozen=True)
class Facts:
    """What the catalog and this machine have to say about a request."""

    manifest: Manifest
    plan: Plan | None
    errors: Sequence[Finding] = ()
    base: str | None = None
    branch_tip: str | None = None
    """Of the branch that the result is to go to."""
    obstacle: Refusal | None = None
    place: str = "This clone"
    """Where those commits were looked for."""
    is_fork: bool = False
    """The base is a pull request's, and on no branch of this repository."""


def arrival(
    submission: Submission, origin: Origin, catalog_commit: str, home: Home, now: datetime
) -> RunRecord:
    request = submission.request
    return RunRecord(
        id=submission.run_id,
        pipeline=printable(submission.node.at("pipeline").spelling or "")[:200] or None,
        state="queued",
        request=request.written() if request else None,
        request_digest=request.digest if request else None,
        origin=origin,
        home=home,
        catalog_commit=catalog_commit,
        created_at=now,
    )


def admit(run: RunRecord, submission: Submission, facts: Facts) -> RunRecord:
    """The arrival as a queued run, or as one that ended before it began."""
    request, plan = submission.request, facts.plan
    if request is not None and request.cancel:
        message = "The request was cancelled before it started."
        return end(run, "cancelled", Refusal(Reason.CANCELLED, message))
    if request is None or plan is None:
        errors = submission.errors or facts.errors
        own = all(finding.path == submission.node.path for finding in errors)
        message = printable("\n".join(map(str, errors[:_MOST_FINDINGS])))
        return reject(
            run, Refusal(Reason.INVALID_REQUEST if own else Reason.INVALID_CATALOG, message)
        )
    run = replace(run, pipeline=plan.id)
    if refusal := _refusal(request, plan, facts):
        return reject(run, refusal)
    # On a branch here, a fork's code would run in this repository's CI, with its secrets.
    branch = None if facts.is_fork else result_branch(run.id, request, plan.task)
    return replace(
        run,
        runs_on=labels_of(request, plan),
        base=facts.base,
        branch=branch,
        # Only a branch that the request names is known to be meant for this run.
        branch_was=facts.branch_tip if request.branch else None,
        totals=Totals(stages=len(plan.stages)),
    )


def labels_of(request: Request, plan: Plan) -> tuple[str, ...]:
    return tuple(dict.fromkeys((*plan.runs_on, *request.runs_on)))


def _refusal(request: Request, plan: Plan, facts: Facts) -> Refusal | None:
    known = [*WELL_KNOWN, *facts.manifest.providers]
    for stage in plan.agents:
        provider = (stage.model or "").partition("/")[0]
        if (
            provider not in ("", *known)
            and not facts.manifest.profile(str(stage.agent)).has_providers
        ):
            message = f"The stage {stage.id} uses {stage.model}, and `{provider}` is no provider."
            return Refusal(Reason.UNKNOWN_PROVIDER, message + suggestion(provider, known))
    if facts.is_fork and (exposure := next(_exposures(request, plan, facts.manifest), None)):
        message = f"{request.base or plan.task.ref} is a fork's code, and {exposure}."
        return Refusal(Reason.FORK_CODE, message)
    if request.fork and facts.branch_tip not in (None, facts.base):
        message = f"{request.branch} has commits that the fork's result would replace."
        return Refusal(Reason.CANNOT_FORK, f"{message} Name a new `branch`.")
    if facts.obstacle is None and facts.base is None:
        named = request.base or plan.task.ref
        message = f"{facts.place} has no commit `{named}` to start from."
        if facts.manifest.remote:
            message += " A shallow clone finds only a branch, a tag or a full commit id."
        return Refusal(Reason.UNKNOWN_BASE, message)
    return facts.obstacle


def _exposures(request: Request, plan: Plan, manifest: Manifest) -> Iterator[str]:
    """The ways in which code in the run's worktrees could come by a secret."""
    if request.branch or request.deliver == "pull-request":
        yield "the result would put it on a branch here, where CI has secrets"
    if manifest.worktree.copies:
        yield "`worktree.copy` would put private files beside it"
    for stage in (stage for stage in plan.stages if stage.kind != "ask"):
        if stage.secrets or stage.mcp:
            yield f"{stage.id} has `{'secrets' if stage.secrets else 'mcp'}`"
        if stage.sandbox == "off":
            yield f"{stage.id} runs outside the sandbox"
    for stage in plan.agents:
        if not manifest.profile(str(stage.agent)).hides_key:
            yield f"{stage.agent} lets what it runs see its key, as `builtin` does not"


def result_branch(run_id: str, request: Request, task: Task) -> str:
    template = task.run_branch_template or "sfg/<runId>"
    filled = template.replace("<runId>", run_id).replace("<taskId>", slug(task.id or "task"))
    return request.branch or filled


def reject(run: RunRecord, refusal: Refusal) -> RunRecord:
    return end(run, "rejected", refusal)


def skip(run: RunRecord) -> RunRecord:
    message = "The request is older than this clone's state, and `--backlog skip` was given."
    return end(run, "skipped", Refusal(Reason.BACKLOG_SKIPPED, message))


def end(
    run: RunRecord, state: Literal["rejected", "skipped", "cancelled"], why: Refusal
) -> RunRecord:
    return replace(
        run, state=state, reason=why.reason, message=printable(why.message), ended_at=run.created_at
    )


def is_news(run: RunRecord, before: RunRecord | None) -> bool:
    """False if a rejected request is only being rejected again, for the same cause."""
    if before and run.home == "remote" and {run.reason, before.reason} <= {*OF_ONE_MACHINE}:
        return False  # Or two machines would take turns at saying what each lacks.
    return before is None or (run.state, run.message) != (before.state, before.message)


def note(run: RunRecord) -> str:
    """The subject of the commit that records the admission."""
    if run.state == "queued":
        fork = (run.request or {}).get("fork")
        whence = f", forked from {fork['run']} at {fork['from']}" if fork else ""
        return f"Admit {run.id}: pipeline {run.pipeline}{whence}"
    verb = {"rejected": "Reject", "skipped": "Skip", "cancelled": "Cancel"}[run.state]
    return f"{verb} {run.id}: {run.message}"
