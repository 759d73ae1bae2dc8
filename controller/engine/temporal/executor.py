"""The controller's side: hand each attempt out, follow it, and bring its outcome back."""

import asyncio
import contextlib
import time
from collections.abc import Awaitable, Callable
from concurrent import futures
from functools import partial
from pathlib import Path
from typing import TypeVar

import msgspec
from temporalio import exceptions
from temporalio.api.enums.v1 import PendingActivityState
from temporalio.client import Client, WorkflowFailureError, WorkflowHandle
from temporalio.common import WorkflowIDConflictPolicy
from temporalio.service import RPCError, RPCStatusCode

from sfg.catalog.errors import SfgError
from sfg.catalog.reasons import Reason
from sfg.catalog.text import one_line
from sfg.controller.engine.executor import News
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.engine.temporal import parcels
from sfg.controller.engine.temporal.dispatcher import Dispatcher, trouble_with
from sfg.controller.engine.temporal.workflow import (
    RPC_TIMEOUT,
    TICK,
    Delivery,
    Report,
    Ticket,
)
from sfg.gitstore.records import StageRecord, Usage
from sfg.gitstore.refs import Update
from sfg.gitstore.remote import Remote, RemoteError
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store
from sfg.reconcilers.messages import CallAsked, Ended, Event, Outcome, Permit, Spent, Start

_RETRY_SECONDS = 1
_UNTAKEN_SECONDS = 10
_GRACE_SECONDS = 15
Handle = WorkflowHandle[Delivery, None]
T = TypeVar("T")


class _Delivered:
    """One attempt, as far as it has been heard from."""

    def __init__(self, stage: str, number: int, ref: str, counted: Usage) -> None:
        self.stage, self.number, self.ref, self.counted = stage, number, ref, counted
        self.spends = False
        """If so, it is followed closely: it waits for a permit before each model call."""
        self.asks = 0
        self.permits: list[tuple[int, bool]] = []
        self.stopped_at: float | None = None

    def stop(self) -> None:
        self.stopped_at = self.stopped_at or time.monotonic()


class TemporalExecutor:
    def __init__(
        self,
        dispatcher: Dispatcher,
        store: Store,
        run_id: str,
        holder: str,
        post: Callable[[News], None],
        notice: Callable[[str], None],
    ) -> None:
        self._dispatcher, self._store, self._run_id, self._holder = (
            dispatcher,
            store,
            run_id,
            holder,
        )
        self._post, self._notice = post, notice
        self._remote = Remote(store.repo, str(store.remote))
        self._folder = parcels.folder_of(store, run_id)
        self._active: dict[str, tuple[_Delivered, futures.Future[None]]] = {}
        self._refs: dict[str, str] = {}
        """Those under `jobs/` that are this holder's to delete."""
        self._unsent: list[Update] = []
        self._using_git = asyncio.Lock()
        self._inheriting = dispatcher.submit(self._inherit())

    def start(self, start: Start) -> None:
        ref = parcels.job_ref(self._folder, self._holder, start.stage, start.attempt)
        attempt = _Delivered(start.stage, start.attempt, ref, start.earlier_usage)
        attempt.spends = start.definition.kind == "agent"
        settings, commit = (
            self._dispatcher.settings,
            parcels.pack_job(self._store, self._run_id, start),
        )
        queue = start.definition.queue or settings.queue
        key = sealing_keys().for_job(ref, commit).current
        self._launch(attempt, Ticket(ref, commit, queue, settings.heartbeat_seconds, key))

    def salvage(self, stage: StageRecord) -> None:
        """Its worker may well have finished, and then nothing is lost."""
        if stage.id not in self._active:
            last = stage.attempts[-1]
            ref = parcels.job_ref(self._folder, last.holder, stage.id, last.number)
            attempt = _Delivered(stage.id, last.number, ref, last.usage)
            attempt.stop()
            self._launch(attempt, None)

    def _launch(self, attempt: _Delivered, ticket: Ticket | None) -> None:
        async def see_through() -> None:
            try:
                outcome = await self._outcome(attempt, ticket)
            except Exception as error:
                return self._tell(error)
            return self._tell(Ended(attempt.stage, attempt.number, outcome))

        self._active[attempt.stage] = attempt, self._dispatcher.submit(see_through())

    def _tell(self, event: Event | Exception) -> None:
        self._post(News(self._run_id, event))

    async def _inherit(self) -> None:
        """Call off what earlier holders handed out. The run's record may not know of it all."""
        with contextlib.suppress(SfgError):
            self._refs |= await asyncio.to_thread(self._remote.tips, f"{self._folder}*")
            client = await self._dispatcher.client()
            for ref in filter(parcels.is_job, list(self._refs)):
                with contextlib.suppress(RPCError):
                    await client.get_workflow_handle(ref).cancel(rpc_timeout=RPC_TIMEOUT)

    async def _outcome(self, attempt: _Delivered, ticket: Ticket | None) -> Outcome:
        """What is on the remote counts, whatever Temporal makes of the attempt."""
        await asyncio.wrap_future(self._inheriting)
        failure: Exception = SfgError("Its worker left no outcome.")
        try:
            client = await self._dispatcher.client()
            if ticket is not None:
                await self._hand_out(client, attempt, ticket)
            await self._follow(client, attempt)
        except (SfgError, RPCError, WorkflowFailureError) as error:
            failure = error
        found = None
        with contextlib.suppress(SfgError):
            if job := self._refs.get(attempt.ref):
                fetch = partial(self._fetch, self._store.repo.git_dir, attempt.ref, job)
                found = await self._persist(attempt, lambda: asyncio.to_thread(fetch))
        if found is None:
            return _failure(failure, is_called_off=attempt.stopped_at is not None)
        self._count(attempt, found[1])
        return found[0]

    async def _hand_out(self, client: Client, attempt: _Delivered, ticket: Ticket) -> None:
        update = Update(ticket.ref, self._refs.get(ticket.ref), ticket.commit)
        await self._persist(attempt, lambda: self._send(update))
        start = partial(
            client.start_workflow,
            Delivery.run,
            ticket,
            id=ticket.ref,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            task_queue=self._dispatcher.queue,
            static_summary=f"{self._run_id}: {attempt.stage}, attempt {attempt.number}",
            rpc_timeout=RPC_TIMEOUT,
        )
        await self._persist(attempt, start)

    async def _persist(self, attempt: _Delivered, work: Callable[[], Awaitable[T]]) -> T:
        """An outage is not the attempt's fault, and so does not use it up."""
        while True:
            try:
                return await work()
            except (RemoteError, RPCError) as error:
                await self._tell_of(error)
                if attempt.stopped_at:
                    raise
            await asyncio.sleep(_RETRY_SECONDS)

    async def _tell_of(self, error: RemoteError | RPCError) -> None:
        client = await self._dispatcher.client()
        self._notice(trouble_with(client, error) if isinstance(error, RPCError) else str(error))

    def _fetch(self, git_dir: Path, ref: str, job: str) -> tuple[Outcome, Usage] | None:
        store = Store(Repository(git_dir))  # One for each thread.
        keys = sealing_keys().for_job(ref, job)
        return parcels.fetch_outcome(store, self._remote, parcels.result_ref(ref, job), keys)

    async def _send(self, update: Update) -> None:
        """Those that are started together go in one push."""
        self._unsent.append(update)
        async with self._using_git:
            if update in self._unsent:
                batch = self._unsent.copy()
                self._unsent.remove(update)
                await asyncio.to_thread(self._remote.push, batch)
                self._unsent = [other for other in self._unsent if other not in batch]
                self._refs |= {ref: str(new) for ref, _, new in batch}

    async def _follow(self, client: Client, attempt: _Delivered) -> None:
        handle = client.get_workflow_handle_for(Delivery.run, attempt.ref)
        result, began = asyncio.create_task(_result_of(handle)), time.monotonic()
        patience = self._dispatcher.settings.heartbeat_seconds + _GRACE_SECONDS
        is_cancelled, next_look = False, 0.0
        try:
            while not (await asyncio.wait([result], timeout=TICK.total_seconds()))[0]:
                if attempt.stopped_at and time.monotonic() - attempt.stopped_at > patience:
                    raise SfgError("Its worker did not answer, so it may still be running.")
                try:
                    if attempt.stopped_at and not is_cancelled:
                        await handle.cancel(rpc_timeout=RPC_TIMEOUT)
                        is_cancelled = True
                    while attempt.permits:
                        args = attempt.permits[0]
                        await handle.signal(Delivery.permit, args=args, rpc_timeout=RPC_TIMEOUT)
                        attempt.permits.pop(0)
                    if time.monotonic() >= next_look:
                        next_look = time.monotonic() + (0 if attempt.spends else _UNTAKEN_SECONDS)
                        await self._look(handle, attempt, time.monotonic() - began)
                except RPCError as error:
                    await self._tell_of(error)
            result.result()
        finally:
            result.cancel()

    async def _look(self, handle: Handle, attempt: _Delivered, age: float) -> None:
        described = await handle.describe(rpc_timeout=RPC_TIMEOUT)
        for activity in described.raw_description.pending_activities:
            is_untaken = activity.state == PendingActivityState.PENDING_ACTIVITY_STATE_SCHEDULED
            if is_untaken and age > _UNTAKEN_SECONDS:
                queue = activity.activity_options.task_queue.name
                self._notice(f"{self._run_id} waits for a free `sfg worker` on the queue {queue}.")
            if payloads := activity.heartbeat_details.payloads:
                [report] = await described.data_converter.decode(payloads, [Report])
                self._count(attempt, msgspec.convert(report.usage, Usage, strict=False))
                if report.asks > attempt.asks and not attempt.stopped_at:
                    attempt.asks = report.asks
                    self._tell(CallAsked(attempt.stage))

    def _count(self, attempt: _Delivered, total: Usage) -> None:
        if total.calls > attempt.counted.calls:
            self._tell(Spent(attempt.stage, attempt.number, total - attempt.counted))
            attempt.counted = total

    def permit(self, permit: Permit) -> None:
        if active := self._active.get(permit.stage):
            active[0].permits.append((active[0].asks, permit.allowed))

    def stop(self, stage: str | None = None) -> None:
        for name, (attempt, _) in list(self._active.items()):
            if stage in (None, name):
                attempt.stop()

    def recorded(self, ended: Ended) -> None:
        del self._active[ended.stage]

    def close(self, *, all_recorded: bool) -> None:
        self.stop()
        futures.wait([self._inheriting, *(future for _, future in self._active.values())])
        if all_recorded and self._refs:
            self._remote.hurry.set()
            # What is left now, the next holder inherits.
            with contextlib.suppress(RemoteError):
                jobs = tuple(self._refs)
                there = self._remote.tips(f"{self._folder}*").items()
                self._remote.push([Update(r, tip, None) for r, tip in there if r.startswith(jobs)])


async def _result_of(handle: Handle) -> None:
    """The server may come and go. The attempt does not depend on it."""
    while True:
        try:
            return await handle.result()
        except RPCError as error:
            if error.status == RPCStatusCode.NOT_FOUND:
                raise
        await asyncio.sleep(_RETRY_SECONDS)


def _failure(error: Exception, *, is_called_off: bool) -> Outcome:
    cause: BaseException = error
    while cause.__cause__ is not None and isinstance(
        cause, WorkflowFailureError | exceptions.ActivityError
    ):
        cause = cause.__cause__
    if is_called_off:
        said = f"It was called off. {error if type(error) is SfgError else ''}".strip()
        return Outcome(state="interrupted", reason=Reason.INTERRUPTED, message=said)
    message = one_line(str(cause), 600)
    if isinstance(cause, exceptions.TimeoutError):
        was_taken = cause.type != exceptions.TimeoutType.SCHEDULE_TO_START
        message = "Its worker stopped sending heartbeats." if was_taken else "No worker took it."
    return Outcome(state="failed", reason=Reason.WORKER_LOST, message=message)
