"""`sfg action`: what the GitHub action runs, as a job's pass or as a pull request's checks."""

import contextlib
import threading
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import typer

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Finding, Report
from sfg.catalog.text import count, printable
from sfg.catalog.validation import validate
from sfg.controller.cli import attending, driving, render
from sfg.controller.cli.opening import open_store
from sfg.controller.cli.terminal import say, warn
from sfg.controller.cli.verbs import verify_commit
from sfg.controller.cli.verbs.plan import as_text
from sfg.controller.engine.attempts import sandbox
from sfg.controller.engine.machine.personal import THIS_MACHINE
from sfg.controller.engine.remote.sync import syncing
from sfg.controller.github import markdown, reports, required, runner, site
from sfg.controller.github.client import Client
from sfg.controller.github.markdown import block, code
from sfg.gitstore.records import RunRecord
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree, WorkingTree
from sfg.reconcilers.request import Backlog


class _Job:
    """What there is to say once the runner listens again."""

    def __init__(self) -> None:
        self.findings: list[Finding] = []
        self.errors: list[str] = []
        self.summary: list[str] = []


@contextlib.contextmanager
def _job() -> Iterator[_Job]:
    job = _Job()
    with runner.commands_off():
        try:
            yield job
        except (SfgError, OSError) as error:
            job.errors.append(str(error))
            job.summary.insert(0, block(str(error), 4_000))
    for finding in job.findings:
        runner.point_at(finding._replace(message=printable(finding.message)))
    for error_text in job.errors:
        runner.annotate("error", printable(error_text), title="sfg")
    runner.summarize(markdown.within(["## sfg", *job.summary], runner.LONGEST_SUMMARY))
    if job.errors:
        raise typer.Exit(1)


def check() -> None:
    """Nothing of the pull request runs: its files are only read."""
    with _job() as job:
        catalog = Catalog(WorkingTree(open_store().repo), THIS_MACHINE)
        checked, job.findings = validate(catalog)
        say(*(printable(str(finding)) for finding in job.findings))
        listed = "\n".join(map(str, job.findings))
        job.summary.append(
            block(listed or f"Nothing wrong in {count(len(checked), 'file')}.", 50_000)
        )
        for path in catalog.files("pipeline"):
            if plan := catalog.pipeline(path, Report()):
                job.summary.append(block("\n".join(as_text(plan)), 20_000))
        if errors := sum(finding.severity == "error" for finding in job.findings):
            job.errors.append(f"The catalog has {count(errors, 'error')}.")


def verify(*, require_signed: bool) -> None:
    with _job() as job:
        outcomes = _verify(job, _open(), only_runs=False, require_signed=require_signed)
        failed = (outcome.pull.number for outcome in outcomes if not outcome.passes)
        job.errors += (
            f"Pull request {n} claims to be a run's, and does not verify." for n in failed
        )
        job.summary = job.summary or ["No open pull request into the watched branch to verify."]


def _verify(
    job: _Job, store: Store, *, only_runs: bool, require_signed: bool
) -> list[required.Outcome]:
    where = site.find(store.repo, Catalog(CommitTree(store.repo, store.repo.head())).manifest)
    with contextlib.closing(Client(where, site.token())) as client, syncing(store, warn) as sync:
        pulls = required.open_pulls(client, store)
        sync.fetch()  # After the list, so that no head is newer than what is known of its run.
        pulls = required.of_runs(store, pulls) if only_runs else required.of_the_event(pulls)
        outcomes = list(required.judge(store, sync, pulls, require_signed=require_signed))
        required.post(client, outcomes)
    for pull, verdict in outcomes:
        name = f"Pull request {pull.number}"
        lines = [*verify_commit.account(verdict, pull.base.ref, name)] if verdict else []
        lines = lines or [f"{name} is a person's own: it claims no run."]
        say(*lines)
        job.summary.append(block("\n".join(lines), 20_000))
    return outcomes


def reconcile(
    backlog: Backlog | None,
    labels: Sequence[str],
    minutes: float,
    *,
    verify: bool,
    require_signed: bool,
) -> None:
    with _job() as job:
        store, began = _open(), datetime.now(UTC)
        _check_sandbox(store)
        with driving.working(store, False, backlog, labels) as (running, progress):
            limit = threading.Timer(minutes * 60, running.stop)
            limit.start()
            try:
                job.errors += attending.fire_triggers(store, running, progress.notice)
                running.reconcile()
            finally:
                limit.cancel()
                _report(job, store, progress.latest(), began)
        if running.stopping:
            job.summary.insert(0, "The job stopped early. The next one carries its runs on.")
        elif verify:
            # What this job's token opened or pushed starts no job of its own.
            _verify(job, store, only_runs=True, require_signed=require_signed)
        driving.insist_on_remote(running)


def _open() -> Store:
    runner.lend_token_to_git()
    if (store := open_store()).remote is None:
        raise SfgError("A job's clone is thrown away, so sfg.yaml needs `remote: origin`.")
    return store


def _check_sandbox(store: Store) -> None:
    catalog = Catalog(CommitTree(store.repo, store.repo.head()))
    # Outside it, any stage could read the token from this process.
    if catalog.manifest.sandbox != "off" and (lack := sandbox.obstacle()):
        raise SfgError(f"{lack} To do without, set `sandbox: off` in sfg.yaml.")


def _report(job: _Job, store: Store, touched: list[RunRecord], began: datetime) -> None:
    ended = [run for run in touched if run.ended_at and run.ended_at >= began]
    unfinished = [run for run in store.runs().records.values() if not run.ended]
    failed = [run for run in ended if run.state in ("failed", "rejected")]
    deliveries = [run.delivery for run in touched if run.delivery and run.is_delivered]
    runner.set_outputs(
        {
            "succeeded": [run.id for run in ended if run.state == "succeeded"],
            "failed": [run.id for run in failed],
            "waiting": [run.id for run in unfinished if run.state == "waiting"],
            "unfinished": [run.id for run in unfinished if run.state != "waiting"],
            "delivered": {d.run: d.url for d in deliveries if d.url},
        }
    )
    job.errors += (f"{run.id} {run.state}: {run.message}" for run in failed)
    job.errors += (f"{d.run} was not delivered: {d.problem}" for d in deliveries if d.problem)
    if any(run.state == "rejected" for run in failed) and (tip := store.watched_tip_if_any()):
        found = validate(Catalog(CommitTree(store.repo, tip), THIS_MACHINE)).findings
        job.findings = [finding for finding in found if finding.severity == "error"]
    for run_id in dict.fromkeys(run.id for run in (*touched, *unfinished)):
        with contextlib.suppress(SfgError):
            job.summary += _about(store, run_id)
    job.summary = job.summary or ["Nothing to do."]


def _about(store: Store, run_id: str) -> Iterator[str]:
    run = reports.detail(store, stored := store.load(run_id))
    yield f"### {code(run.id)} {run.state}\n\nCost: {reports.cost(run)}."
    yield block("\n".join(render.run_page(run)[2:]), 30_000)
    if any(gate.state == "open" for gate in run.gates):
        there = ", or in a comment where the gate is posted" * stored.state.run.is_on_github
        yield f"Answer with the command above, with a decision file (`--write`){there}."
    if run.delivery and run.delivery.url:
        yield f"Delivered: <{run.delivery.url}>"
