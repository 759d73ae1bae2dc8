"""All that Temporal sees: a workflow for each attempt, with names, ids, numbers and its key."""

import asyncio
import logging
from dataclasses import dataclass
from datetime import timedelta
from functools import cache

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Temporal
from sfg.catalog.text import one_line

ACTIVITY = "sfg-attempt"
TICK = timedelta(seconds=0.25)
RPC_TIMEOUT = timedelta(seconds=10)
_LONGEST_QUEUE = timedelta(days=1)
_LONGEST_ATTEMPT = timedelta(days=30)  # The worker holds a stage to its own, shorter limits.


@dataclass(frozen=True)
class Ticket:
    ref: str
    commit: str
    queue: str
    heartbeat_seconds: float
    key: str | None = None
    """To seal the outcome with, where runs are sealed."""


@dataclass(frozen=True)
class Report:
    """A heartbeat. It has totals, since heartbeats can be dropped."""

    usage: dict[str, float]
    asks: int
    """How often the attempt has asked whether it may call its model."""


@workflow.defn(name=ACTIVITY, sandboxed=False)
class Delivery:
    def __init__(self) -> None:
        self._permits: dict[int, bool] = {}

    @workflow.run
    async def run(self, ticket: Ticket) -> None:
        attempt = workflow.start_activity(
            ACTIVITY,
            ticket,
            task_queue=ticket.queue,
            schedule_to_start_timeout=_LONGEST_QUEUE,
            start_to_close_timeout=_LONGEST_ATTEMPT,
            heartbeat_timeout=timedelta(seconds=ticket.heartbeat_seconds),
            # Whether to try again is the reconciler's to say.
            retry_policy=RetryPolicy(maximum_attempts=1),
            cancellation_type=workflow.ActivityCancellationType.WAIT_CANCELLATION_COMPLETED,
        )
        try:
            await asyncio.shield(attempt)
        except asyncio.CancelledError:
            attempt.cancel()
            await attempt

    @workflow.signal
    def permit(self, ask: int, allowed: bool) -> None:
        self._permits[ask] = allowed

    @workflow.query
    def answer_to(self, ask: int) -> bool | None:
        return self._permits.get(ask)


async def connect(settings: Temporal) -> Client:
    address = settings.address
    try:
        own = ClientConfig.load_client_connect_config()
        address = own["target_host"] = own.get("target_host") or address
        own["namespace"] = own.get("namespace") or settings.namespace
        return await Client.connect(**own, runtime=_quiet_runtime())
    except (RuntimeError, ValueError) as error:
        raise SfgError(
            f"Temporal cannot be reached at {address}: {one_line(str(error), 200)} "
            "Check `temporal.address`, or $TEMPORAL_ADDRESS."
        ) from None


@cache
def _quiet_runtime() -> Runtime:
    """What goes wrong is reported in sfg's own words."""
    logging.getLogger("temporalio").setLevel(logging.ERROR)
    return Runtime(telemetry=TelemetryConfig(logging=None))
