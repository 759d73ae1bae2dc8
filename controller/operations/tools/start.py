"""The tools that ask for a run. A request goes to the inbox, as that of `sfg run --detach` does."""

import contextlib
from collections.abc import Iterator
from typing import Any

from pydantic import Field

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Budget
from sfg.catalog.text import listing
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.admission.backlog import mark_if_safe
from sfg.controller.engine.admission.intake import Intake, Verdict
from sfg.controller.engine.remote.sync import Sync, syncing
from sfg.controller.operations import admission, calling, health
from sfg.controller.operations.operation import operation
from sfg.controller.operations.proposals import author_of, catalog_at, seen_by
from sfg.controller.tools.tool import Arguments
from sfg.gitstore.records import Origin

_SOURCE = "(arguments)"
_PEOPLE_ONLY = "Only a person may give this."


class InlineTask(Arguments):
    """It cannot choose the code, the branch or the author, as a task file can."""

    id: str | None = None
    goal: str | None = None
    context: str | None = None
    constraints: str | None = None
    input: dict[str, Any] | None = Field(None, description="Must fit the entry stages' schemas.")


class Terms(Arguments):
    id: str | None = Field(None, description="The new run's id. Default: a fresh one.")
    budget_usd: float | None = Field(
        None, ge=0, le=1e9, description="Only a person may go above the project's own."
    )
    allow_stages: list[str] | None = Field(None, description=_PEOPLE_ONLY)
    auto_rule: list[str] | None = Field(None, description=_PEOPLE_ONLY)


class Work(Arguments):
    pipeline: str = Field(description="A pipeline's id or path.")
    task: InlineTask | None = None
    task_path: str | None = Field(None, description="In place of `task`: a task's id or path.")

    def request(self) -> dict[str, Any]:
        if self.task is not None and self.task_path is not None:
            raise SfgError("Give `task` or `task_path`, not both.")
        task = self.task.model_dump(exclude_none=True) if self.task else self.task_path
        return {"pipeline": self.pipeline, "task": task}


class Start(Terms, Work):
    pass


class StartStage(Start):
    stage_id: str


class Again(Terms, calling.OfRun):
    pass


class Fork(Again):
    stage_id: str = Field(description="The first stage that runs again.")
    agent: str | None = Field(None, description="The host from that stage on.")
    model: str | None = Field(None, description="The model from that stage on.")
    task: InlineTask | None = Field(None, description="Only what differs from the run's task.")
    until: str | None = Field(None, description="Wait for a person once this stage has ended.")


@operation(Start)
def start_run(caller: Caller, args: Start) -> dict[str, Any]:
    """Ask for a run of a pipeline, as the watched branch has it. Returns its id at once: follow
    it with wait_run. A stage that needs a grant still waits for a person."""
    return _start(caller, args.request(), args)


@operation(StartStage)
def run_stage(caller: Caller, args: StartStage) -> dict[str, Any]:
    """Ask for a run that goes only as far as one stage: that stage runs, with those that lead to
    it. If more stages follow, the run then waits for a person. Follow it with wait_run."""
    return _start(caller, args.request() | {"until": args.stage_id}, args)


@operation(Again)
def rerun(caller: Caller, args: Again) -> dict[str, Any]:
    """Ask for a new run with an earlier run's task, on its pipeline as that is today. What a
    person granted the earlier run is not carried over."""
    calling.load(caller, args.run_id)
    return _start(caller, admission.again(caller.store, args.run_id), args)


@operation(Fork)
def fork_run(caller: Caller, args: Fork) -> dict[str, Any]:
    """Ask for a new run that shares an earlier run's work before some stage at no cost, and runs
    the rest again, on the pipeline as the watched branch has it. Grants are not carried over."""
    store, source = caller.store, calling.load(caller, args.run_id).state.run
    # A `base` that a person has named goes along, as it does with rerun.
    own = [source.catalog_commit, None if "base" in (source.request or {}) else source.base]
    if not all(store.repo.contains(store.watched_tip(), commit) for commit in own):
        raise SfgError(f"{source.id} is from files that nobody has merged. Use rerun.")
    request = {
        "fork": {"run": source.id, "from": args.stage_id, "agent": args.agent, "model": args.model},
        "pipeline": admission.plan_of(store, source.id).path,
        "task": args.task.model_dump(exclude_none=True) if args.task else None,
        "until": args.until,
    }
    return _start(caller, request, args)


@operation(Work)
def preflight(caller: Caller, args: Work) -> dict[str, Any]:
    """Tell whether start_run would be admitted, and whether this machine has the programs, keys
    and secrets that it needs. Nothing is started, and no key is tried."""
    with in_step(caller) as sync:
        run, plan, *_ = _judge(caller, sync, admission.fresh_id(args.pipeline), args.request())
    if plan is None:
        return {
            "ok": False,
            "reason": run.reason,
            "message": f"{run.message}{_aside(caller)}",
            "checks": [],
        }
    checks = list(health.of_plan(plan, catalog_at(caller, run.catalog_commit).manifest))
    is_ready = all(check.state != "miss" for check in checks)
    return {"ok": is_ready, "pipeline": plan.id, "checks": [check._asdict() for check in checks]}


def _aside(caller: Caller) -> str:
    is_unmerged = seen_by(caller) != caller.store.watched_tip()
    return "\nWhat you have proposed counts only once a person has merged it." * is_unmerged


def _start(caller: Caller, request: dict[str, Any], terms: Terms) -> dict[str, Any]:
    store = caller.store
    admission.check_id(terms.id, "`id`:")
    given = terms.model_dump(include={*Terms.model_fields} - {"id"}, exclude_none=True)
    with in_step(caller) as sync:
        if not calling.is_person(caller):
            budget = catalog_at(caller, store.watched_tip()).manifest.budget
            refuse_authority(given, budget)
            request = _within(budget, request)
        name = terms.id or admission.fresh_id(request["pipeline"])
        if admission.is_taken(store, name):
            raise SfgError(f"There is a run `{name}` already. Choose another `id`.")
        run, plan, *_ = verdict = _judge(caller, sync, name, request | given, for_others=True)
        if plan is None:
            raise SfgError(admission.why_not(run) + _aside(caller))
        mark_if_safe(store, sync)
    return calling.post(caller, admission.entry_for(verdict), [run.catalog_commit], run.home)


def refuse_authority(given: dict[str, Any], budget: Budget) -> None:
    """Each of these would answer a gate in advance."""
    if keys := [f"`{key}`" for key in ("allow_stages", "auto_rule") if given.get(key)]:
        message = f"Only a person may give {listing(keys)}. Leave it out, and the run will ask one."
        raise AgentError(Code.APPROVAL_FORBIDDEN, message)
    for key in given.keys() - _within(budget, given).keys():
        message = f"Only a person may raise `{key}` above the project's {_most(budget)[key]:g}."
        raise AgentError(Code.APPROVAL_FORBIDDEN, message)


def _most(budget: Budget) -> dict[str, float]:
    return {"budget_usd": budget.run_usd, "budget_tokens": budget.run_tokens}


def _within(budget: Budget, request: dict[str, Any]) -> dict[str, Any]:
    """A person raised a budget for one run, and not for its reruns."""
    most = _most(budget)
    return {key: value for key, value in request.items() if key not in most or value <= most[key]}


@contextlib.contextmanager
def in_step(caller: Caller) -> Iterator[Sync]:
    with syncing(caller.store, calling.Notices().notice) as sync:
        if caller.store.remote:
            sync.fetch()
            if obstacle := sync.obstacle():
                raise SfgError(obstacle)
        yield sync


def _judge(
    caller: Caller, sync: Sync, name: str, request: dict[str, Any], *, for_others: bool = False
) -> Verdict:
    """Always on the watched branch: what nobody has merged must not run."""
    store, commit = caller.store, caller.store.watched_tip()
    intake = Intake(store, sync, calling.Notices())
    submission = admission.submission(store, intake.catalog(commit), name, request, _SOURCE)
    origin = Origin(route="inbox", author=str(author_of(caller)))
    return intake.judge(submission, origin, commit, sync.home, for_others=for_others)
