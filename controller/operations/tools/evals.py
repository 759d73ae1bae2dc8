"""The groups `evals.read` and `evals.run`."""

from itertools import islice
from typing import Any

from pydantic import Field

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.evals import eval_paths
from sfg.controller.agents.caller import Caller
from sfg.controller.engine.attempts.processes import StoppedError
from sfg.controller.evals import finding, operating, planning, reporting, running
from sfg.controller.operations import eval_process, proposals, registry
from sfg.controller.operations.calling import is_person
from sfg.controller.operations.operation import operation
from sfg.controller.tools.tool import Arguments
from sfg.gitstore.evals.reader import EvalRuns


class OneEval(Arguments):
    eval_id: str = Field(description="An eval's id or path.")


class OneRun(Arguments):
    run_id: str = Field(description="Such as `refunds.3`. An eval's id stands for its last run.")


class Page(Arguments):
    offset: int = Field(0, ge=0)
    limit: int = Field(20, ge=1, le=200)


class EvalPage(OneEval, Page):
    pass


class RunsPage(Page):
    eval_id: str | None = None


class ResultsPage(OneRun, Page):
    failed_only: bool = False


class OneResult(OneRun):
    case_id: str
    repeat: int = 1


class TwoRuns(Arguments):
    a: str = Field(description="The run to compare with.")
    b: str = Field(description="The run that may have improved or regressed.")


class RunEval(OneEval):
    repeats: int | None = None
    model: str | None = Field(None, description="In place of the target's own.")
    judge: str | None = None
    user_model: str | None = None
    max_cost_usd: float | None = Field(None, description="An agent can only lower the eval's cap.")
    cases: list[str] = Field(default_factory=list)
    tags: list[str] = Field(default_factory=list)
    label: str | None = None
    allow_real_tools: bool = Field(False, description="Only a person can.")
    wait: bool = Field(True, description="False returns once it has begun.")


class SortFailures(OneRun):
    judge: str | None = None


def _catalog(caller: Caller) -> Catalog:
    return finding.catalog_of(caller.store.repo, proposals.seen_by(caller))


@operation()
def list_evals(caller: Caller, _: Arguments) -> Any:
    """List the project's evals, with their targets and how many cases each has."""
    catalog = _catalog(caller)
    return {"evals": [finding.summary(catalog, path) for path in eval_paths(catalog)]}


@operation(EvalPage)
def get_eval(caller: Caller, args: EvalPage) -> Any:
    """An eval's definition, and a page of its cases."""
    found = finding.detail(_catalog(caller), args.eval_id)
    page = found["cases"][args.offset : args.offset + args.limit]
    return found | {"total_cases": len(found["cases"]), "cases": page}


@operation(OneEval)
def validate_eval(caller: Caller, args: OneEval) -> Any:
    """Check an eval, its target and its dataset. It costs nothing."""
    return finding.validate(_catalog(caller), [args.eval_id]).as_json()


@operation(RunsPage)
def list_eval_runs(caller: Caller, args: RunsPage) -> Any:
    """List evals' runs, newest first."""
    found, unreadable = EvalRuns(caller.store).listed(args.eval_id)
    page = [reporting.run_json(s.run) for s in found[args.offset : args.offset + args.limit]]
    return {"total": len(found), "runs": page, "unreadable": unreadable}


@operation(OneRun)
def get_eval_run(caller: Caller, args: OneRun) -> Any:
    """A run's state and its report: pass rate, interval, flaky cases, latency and cost."""
    return reporting.run_json(EvalRuns(caller.store).load(args.run_id).run)


@operation(ResultsPage)
def get_eval_results(caller: Caller, args: ResultsPage) -> Any:
    """A page of a run's results, one for each repeat of each case, with why it failed."""
    runs = EvalRuns(caller.store)
    stored = runs.load(args.run_id)
    wanted = (r for r in runs.results(stored) if not (args.failed_only and r.passed))
    first = min(args.offset, stored.run.planned)
    found = list(islice(wanted, first, first + args.limit + 1))
    page = [reporting.result_json(result, whole=False) for result in found[: args.limit]]
    return {"runId": stored.run.id, "results": page, "more": len(found) > args.limit}


@operation(OneResult)
def get_eval_result(caller: Caller, args: OneResult) -> Any:
    """One result in full: the case, the conversation or the stage's output, and each grade."""
    runs = EvalRuns(caller.store)
    for result in reporting.results_of(runs, runs.load(args.run_id), args.case_id):
        if result.repeat == args.repeat:
            return reporting.result_json(result, whole=True)
    raise NotFoundError(f"That case has no repeat {args.repeat}.")


@operation(TwoRuns)
def compare_eval_runs(caller: Caller, args: TwoRuns) -> Any:
    """Whether run b improved or regressed on run a, with a 95% interval over their shared cases."""
    return reporting.compare(EvalRuns(caller.store), args.a, args.b)


@operation(RunEval)
def run_eval(caller: Caller, args: RunEval) -> Any:
    """Run an eval as it is on the watched branch. It spends up to the eval's cap."""
    store = caller.store
    ask = planning.Ask(
        eval=args.eval_id,
        # Never the caller's proposal: to test what nobody has merged would be to run it.
        commit=store.watched_tip(),
        author=str(proposals.author_of(caller)),
        by_agent=not is_person(caller),
        cases=tuple(args.cases),
        tags=tuple(args.tags),
        **args.model_dump(exclude={"eval_id", "cases", "tags", "wait"}),
    )
    if not args.wait:
        return reporting.run_json(eval_process.detach(store, ask))
    plan = planning.plan(store, ask)
    return reporting.run_json(running.run(store, registry, plan, caller.stop, lambda *_: None))


@operation(SortFailures)
def sort_eval_failures(caller: Caller, args: SortFailures) -> Any:
    """Have the judge model sort a run's failures into groups by cause. It costs a little."""
    try:
        run = operating.sort_failures(caller.store, args.run_id, args.judge, caller.stop)
    except StoppedError:
        raise SfgError("It was told to stop.") from None
    return {"runId": run.id, "groups": run.groups, "cost_usd": run.sort_usage.cost_usd}


@operation(OneRun)
def cancel_eval_run(caller: Caller, args: OneRun) -> Any:
    """Stop a running eval. The results that it has are kept."""
    return reporting.run_json(operating.cancel(caller.store, args.run_id))
