"""`sfg eval run`, `sort`, `runs cancel` and `runs delete`."""

import contextlib
import sys
import threading
from collections.abc import Iterator
from datetime import UTC, datetime

import typer

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.text import listing
from sfg.controller.cli.checkout import id_or_path, uncommitted
from sfg.controller.cli.signals import stopped_by_signals
from sfg.controller.cli.terminal import say, say_json, silence, warn
from sfg.controller.cli.verbs.evals import results
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.controller.engine.attempts.processes import StoppedError
from sfg.controller.evals import finding, operating, planning, reporting, running
from sfg.controller.operations import eval_process, registry
from sfg.gitstore.evals.records import EvalRun, Result
from sfg.gitstore.snapshots import snapshot_checkout
from sfg.gitstore.store import Store


def under_test(store: Store, typed: str, *, dirty: bool) -> tuple[str, str]:
    """The eval's path and the commit. Never the watched branch, which a pull request is not."""
    repo, name = store.repo, id_or_path(store.repo, typed)
    here = finding.catalog_of(repo, None)
    if dirty:
        found, _ = finding.load(here, finding.locate(here, name))
        secrets = known_secrets(repo, here.manifest, found.stage.plan if found.stage else None)
        private = here.manifest.worktree.copies
        return found.path, snapshot_checkout(repo, private, secrets, datetime.now(UTC))
    try:
        path = finding.locate(finding.catalog_of(repo, repo.head()), name)
    except NotFoundError:
        raise SfgError(f"{finding.locate(here, name)} is not committed. --dirty uses it.") from None
    if edited := uncommitted(repo):
        warn(f"Uncommitted changes are not tested ({listing(edited, 3)}). --dirty tests them.")
    return path, repo.head()


@contextlib.contextmanager
def _even_if_unread() -> Iterator[None]:
    """A closed pipe must neither end the run nor turn a miss into exit code 0."""
    try:
        yield
    except BrokenPipeError:
        silence(sys.stdout)


def run(store: Store, ask: planning.Ask, *, wait: bool, as_json: bool) -> None:
    def progress(run: EvalRun, result: Result | None) -> None:
        with _even_if_unread():
            if not as_json:
                say(results.result_line(result) if result else results.start_line(run))

    if not wait:
        begun = eval_process.detach(store, ask)
        progress(begun, None)
        _tell(begun, f"To see how it goes: sfg eval runs show {begun.id}", as_json=as_json)
        return
    plan = planning.plan(store, ask)
    for warning in plan.warnings[:10]:
        warn(str(warning))
    stop = threading.Event()
    with stopped_by_signals(stop.set):
        ended = running.run(store, registry, plan, stop, progress)
    with _even_if_unread():
        if as_json:
            results.show(store, ended.id, None, as_json=True)
        else:
            say("", *results.report_lines(ended))
    if not ended.passed:
        raise typer.Exit(1)


def _tell(run: EvalRun, *lines: str, as_json: bool) -> None:
    if as_json:
        say_json(reporting.run_json(run))
    else:
        say(*lines)


def sort(store: Store, name: str, judge: str | None, *, as_json: bool) -> None:
    stop = threading.Event()
    try:
        with stopped_by_signals(stop.set):
            run = operating.sort_failures(store, name, judge, stop)
    except StoppedError:
        raise SfgError("Stopped. Nothing was sorted.") from None
    lines = list(results.group_lines(run)) or [f"{run.id} has no failures."]
    _tell(run, *lines, as_json=as_json)


def cancel(store: Store, name: str, *, as_json: bool) -> None:
    run = operating.cancel(store, name)
    state = "stopping" if run.state == "running" else run.state
    _tell(run, f"{run.id} is {state}, with {run.done} of {run.planned} done.", as_json=as_json)


def delete(store: Store, run_id: str, *, as_json: bool) -> None:
    operating.delete(store, run_id)
    if as_json:
        say_json({"deleted": run_id})
    else:
        say(f"Deleted {run_id}.")
