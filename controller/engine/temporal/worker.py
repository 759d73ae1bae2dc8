"""The worker's side: take an attempt, run it as a controller would, and push what came of it."""

import asyncio
import contextlib
import platform
import signal
import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta
from pathlib import Path
from queue import SimpleQueue
from typing import TypeVar

import msgspec
from temporalio import activity
from temporalio.client import WorkflowQueryFailedError
from temporalio.exceptions import ApplicationError
from temporalio.service import RPCError
from temporalio.worker import Worker

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest, Sync, Temporal
from sfg.catalog.reasons import Reason
from sfg.controller.engine.admission import programs
from sfg.controller.engine.attempts import processes, workspace
from sfg.controller.engine.attempts.environment import base_environment
from sfg.controller.engine.attempts.host import Host, await_permit
from sfg.controller.engine.attempts.preparation import RunContext
from sfg.controller.engine.attempts.runner import AttemptRunner
from sfg.controller.engine.machine import leftovers
from sfg.controller.engine.machine.home import Desk, repository_home
from sfg.controller.engine.temporal import parcels
from sfg.controller.engine.temporal.workflow import (
    ACTIVITY,
    RPC_TIMEOUT,
    TICK,
    Delivery,
    Report,
    Ticket,
    connect,
)
from sfg.gitstore import holders
from sfg.gitstore.objects import SFG
from sfg.gitstore.records import Usage
from sfg.gitstore.refs import Update
from sfg.gitstore.remote import MissingRefError, RefusedError, Remote, RemoteError
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing.seal import Keys
from sfg.gitstore.standing import UNPUSHED
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree
from sfg.reconcilers.messages import Outcome

_RETRY_SECONDS = 2
T = TypeVar("T")
Say = Callable[[str], None]


def serve(
    repo: Repository, settings: Temporal, queues: Sequence[str], slots: int, host: Host, say: Say
) -> None:
    """Until a signal. Then the attempts are stopped, and their work so far is handed back."""
    leftovers.clear_desks(repo, "*", _home(repo))
    pool = ThreadPoolExecutor(slots * len(queues))

    @activity.defn(name=ACTIVITY)
    async def attempt(ticket: Ticket) -> None:
        await _Shift(repo.git_dir, ticket, host, say).attend(pool)

    async def main() -> None:
        client, ending = await connect(settings), asyncio.Event()
        for kind in (signal.SIGINT, signal.SIGTERM):
            asyncio.get_running_loop().add_signal_handler(kind, ending.set)
        options = {"max_heartbeat_throttle_interval": TICK, "max_concurrent_activities": slots}
        workers = [
            Worker(client, task_queue=queue, activities=[attempt], **options)  # type: ignore[arg-type]
            for queue in queues
        ]
        running = asyncio.gather(*(worker.run() for worker in workers))
        running.add_done_callback(lambda _: ending.set())
        say(f"Working on {', '.join(queues)}, {slots} at a time. Ctrl-C stops.")
        await ending.wait()
        if not running.done():
            await asyncio.gather(*(worker.shutdown() for worker in workers))
        try:
            await running
        except RuntimeError as error:
            raise SfgError(f"Temporal will not have this worker: {error}") from None

    with pool:
        asyncio.run(main())


def _home(repo: Repository) -> Path:
    """Apart from the controllers' folders, which may hold work that is still to be salvaged."""
    home = repository_home(repo)
    return home.with_name(f"{home.name}-worker")


class _Shift:
    """One attempt. To it, this is the line to its controller."""

    def __init__(self, git_dir: Path, ticket: Ticket, host: Host, say: Say) -> None:
        self._git_dir, self._ticket, self._host, self._say = git_dir, ticket, host, say
        self.stop = threading.Event()
        self._usage, self._asks, self._answered = Usage(), 0, 0
        self._permits: SimpleQueue[bool] = SimpleQueue()
        self._patience: float = Sync.model_construct().lease_seconds
        self._remote: Remote | None = None
        self._heard_at = time.monotonic()

    def report(self, usage: Usage) -> None:
        self._usage += usage

    def may_call(self, deadline: float) -> bool:
        """A controller that says nothing for a whole lease has lost the run."""
        self._asks += 1
        lost_at = time.monotonic() + self._patience
        try:
            return await_permit(self._permits, self.stop, min(deadline, lost_at))
        except processes.DeadlineError:
            if deadline <= lost_at:
                raise
            raise processes.StoppedError from None

    def _call_off(self) -> None:
        self.stop.set()
        self._permits.put(False)
        if self._remote is not None:
            self._remote.hurry.set()

    async def attend(self, pool: ThreadPoolExecutor) -> None:
        work = asyncio.get_running_loop().run_in_executor(pool, self._work)
        listening = asyncio.create_task(self._listen())
        while not work.done():
            try:
                asks = self._asks  # Before the usage, so that an ask is never ahead of its calls.
                activity.heartbeat(Report(msgspec.to_builtins(self._usage), asks))
                # By now the attempt counts as lost, and no cancel could reach it.
                if time.monotonic() - self._heard_at > self._ticket.heartbeat_seconds:
                    self._call_off()
                await asyncio.wait([work], timeout=TICK.total_seconds())
            except asyncio.CancelledError:
                self._call_off()
        listening.cancel()
        if (error := work.exception()) is not None:
            self._say(f"{self._ticket.ref} failed: {error}")
            # Its words might hold a secret, and Temporal would keep them.
            what = "use the remote" if isinstance(error, RemoteError) else "run it"
            raise ApplicationError(
                f"The worker on {platform.node()} could not {what}. See its output."
            )

    async def _listen(self) -> None:
        """For permits, and for whether the server is still there."""
        handle = activity.client().get_workflow_handle(self._ticket.ref)
        while True:
            await asyncio.sleep(TICK.total_seconds() / 2)
            with contextlib.suppress(RPCError, WorkflowQueryFailedError):
                if time.monotonic() - self._heard_at > self._ticket.heartbeat_seconds / 4:
                    await handle.describe(rpc_timeout=RPC_TIMEOUT)
                    self._heard_at = time.monotonic()
                if (ask := self._asks) > self._answered:
                    soon = timedelta(seconds=self._ticket.heartbeat_seconds / 4)
                    allowed = await handle.query(Delivery.answer_to, ask, rpc_timeout=soon)
                    if allowed is not None:
                        self._answered = ask
                        self._permits.put(allowed)

    def _work(self) -> None:
        store, ticket = Store(repo := Repository(self._git_dir)), self._ticket
        remote = self._remote = Remote(repo, str(store.remote))
        job = self._persist(lambda: parcels.fetch_job(store, remote, ticket.ref, ticket.commit))
        run, start = job.run, job.start
        manifest = Catalog(CommitTree(repo, run.catalog_commit)).manifest
        self._patience, self._usage = manifest.sync.lease_seconds, start.earlier_usage
        self._say(f"{run.id}: {start.stage} started")
        with contextlib.closing(holders.Holder(repo)) as holder:
            desk = Desk(_home(repo), run.id, holder.lease.holder)
            try:
                outcome = _refusal(job) or self._run(repo, desk, job, manifest)
                commit = parcels.pack_outcome(
                    store.objects, ticket.commit, outcome, self._usage, Keys(ticket.key)
                )
                self._hand_back(store, remote, commit)
            finally:
                workspace.clear(repo, desk)
        self._say(f"{run.id}: {start.stage} {outcome.state}")
        with contextlib.suppress(SfgError):
            repo.git.call("maintenance", "run", "--auto", "--quiet")

    def _run(self, repo: Repository, desk: Desk, job: parcels.Job, manifest: Manifest) -> Outcome:
        context = RunContext.of(repo, desk, job.plan, manifest, job.run.catalog_commit)
        runner = AttemptRunner(context, job.start, self, self._host)
        outcome = runner.run()
        context.workspace.release(runner.worktree, context.redactor, reusable=runner.reusable)
        context.workspace.close()
        return outcome

    def _hand_back(self, store: Store, remote: Remote, commit: str) -> None:
        job, ref = self._ticket, parcels.result_ref(self._ticket.ref, self._ticket.commit)

        def push() -> None:
            try:
                # Only while the job is there: once it has gone, nobody would delete this.
                remote.push([Update(ref, None, commit), Update(job.ref, job.commit, job.commit)])
            except RefusedError:
                there = remote.tips(job.ref, ref)
                if there.get(job.ref) != job.commit:
                    raise MissingRefError("The run has gone on without it.") from None
                if there.get(ref, commit) != commit:
                    raise MissingRefError("Someone else has pushed an outcome for it.") from None
                raise

        try:
            self._persist(push)
        except RemoteError:
            kept = UNPUSHED + ref.removeprefix(store.prefix)
            store.repo.git.call("update-ref", kept, commit)
            self._say(f"The outcome is kept at {kept}.")
            raise

    def _persist(self, work: Callable[[], T]) -> T:
        """It keeps its slot meanwhile, so a worker that is cut off takes no further attempts."""
        deadline = time.monotonic() + self._patience
        while True:
            try:
                return work()
            except RemoteError as error:
                is_final = isinstance(error, MissingRefError) or time.monotonic() > deadline
                if is_final or self.stop.wait(_RETRY_SECONDS):
                    raise


def _refusal(job: parcels.Job) -> Outcome | None:
    """What other stages require is for the workers of their own queues to have."""
    own, stages = job.start.definition.requires, job.plan.stages
    shared = [need for need in job.plan.requires if not any(need in s.requires for s in stages)]
    if lack := programs.first_unmet([*shared, *own], base_environment(SFG)):
        return Outcome(state="failed", reason=Reason.MISSING_PROGRAM, message=lack)
    return None
