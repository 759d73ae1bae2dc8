"""For monitors: whether the server lives, and the runs as Prometheus gauges."""

from itertools import chain

from fastapi import APIRouter
from fastapi.responses import PlainTextResponse, Response
from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, Gauge, generate_latest

from sfg.gitstore.listing import Listing
from sfg.web.visit import Visiting

router = APIRouter()


@router.get("/healthz")
async def health() -> dict[str, bool]:
    """It needs no token, and does not wait for other requests."""
    return {"ok": True}


@router.get("/metrics", response_class=PlainTextResponse)
def metrics(visit: Visiting) -> Response:
    """Gauges and not counters, since a run can be retried and a clone can be behind."""
    registry = CollectorRegistry()

    def gauge(name: str, meaning: str, *labels: str) -> Gauge:
        return Gauge(f"sfg_{name}", meaning, labels, registry=registry)

    runs = gauge("runs", "Runs, those in the archive included.", "pipeline", "state")
    cost = gauge("cost_usd", "The cost of all calls whose price is known.", "pipeline")
    tokens = gauge("tokens", "Tokens, in and out.", "pipeline")
    gates = gauge("open_gates", "Questions that wait for a person.")
    longest = gauge("oldest_open_gate_seconds", "How long the oldest of them has waited.")
    approvals = gauge("pending_approvals", "Agents' calls that wait for a person.")
    approvals.set(len(visit.conversations.asking))
    listing = Listing(visit.store)
    for row in chain(listing.live, listing.archived()):
        pipeline = (row.record and row.record.pipeline) or ""
        runs.labels(pipeline, row.state).inc()
        if row.record and (usage := row.record.totals.usage).calls:
            cost.labels(pipeline).inc(usage.priced_usd)
            tokens.labels(pipeline).inc(usage.tokens)
    opened = [gate.opened_at.timestamp() for row in listing.live for gate in row.gates]
    gates.set(len(opened))
    longest.set(max([0, *(visit.now.timestamp() - moment for moment in opened)]))
    if visit.store.remote and (fetched := visit.store.fetched_at()):
        gauge("fetched_timestamp_seconds", "When sfg last fetched.").set(fetched.timestamp())
    return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)
