"""The process that sends traces, through the OpenTelemetry SDK. `export` starts it.

Each trace comes as an open file, over the socket that is its standard input.
"""

import logging
import os
import signal
import socket
import sys
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from importlib.metadata import version
from logging.handlers import RotatingFileHandler
from pathlib import Path

import msgspec
from opentelemetry import trace
from opentelemetry.context import Context
from opentelemetry.exporter.otlp.proto.http.trace_exporter import OTLPSpanExporter
from opentelemetry.sdk.resources import SERVICE_NAME, OTELResourceDetector, Resource
from opentelemetry.sdk.trace import TracerProvider
from opentelemetry.sdk.trace.export import BatchSpanProcessor
from opentelemetry.sdk.trace.id_generator import IdGenerator

from sfg.gitstore.spans import Span

_LINGER_SECONDS = 30
_LOG_BYTES = 256 * 1024
# Whole traces come at once, and a large run has more spans than the SDK's queue holds.
_DEFAULTS = {"OTEL_BSP_MAX_QUEUE_SIZE": "32768", "OTEL_BSP_SCHEDULE_DELAY": "500"}
_EPOCH = datetime.fromtimestamp(0, UTC)


class _GivenIds(IdGenerator):
    span: Span

    def generate_trace_id(self) -> int:
        return int(self.span.trace_id, 16)

    def generate_span_id(self) -> int:
        return int(self.span.id, 16)


def _arrivals() -> Iterator[list[Span]]:
    """Until sfg has ended, however it ends."""
    with socket.socket(fileno=sys.stdin.fileno()) as line:
        while files := socket.recv_fds(line, 1, 1)[1]:
            with os.fdopen(files[0], "rb") as parcel:
                yield msgspec.json.decode(parcel.read(), type=list[Span])


def _replay(provider: TracerProvider, ids: _GivenIds, spans: Sequence[Span]) -> None:
    tracer = provider.get_tracer("sfg.runs" if spans[0].kind == "run" else "stageflow.agents")
    contexts: dict[str | None, Context] = {None: Context()}
    for span in spans:
        ids.span = span
        made = tracer.start_span(
            span.name,
            contexts[span.parent],
            attributes=span.attributes,
            start_time=_nanoseconds(span.started_at),
        )
        if span.error:
            made.set_status(trace.StatusCode.ERROR, span.message)
        made.end(_nanoseconds(span.ended_at))
        contexts[span.id] = trace.set_span_in_context(made)


def _nanoseconds(moment: datetime) -> int:
    return (moment - _EPOCH) // timedelta(microseconds=1) * 1000


def _log_to(file: Path) -> None:
    """What the SDK has to say, such as why a collector refused. Nobody else is there to hear."""
    file.parent.mkdir(parents=True, exist_ok=True)
    handler = RotatingFileHandler(file, maxBytes=_LOG_BYTES, backupCount=1, delay=True)
    logging.basicConfig(handlers=[handler], format="%(asctime)s %(message)s")


def main() -> None:
    os.umask(0o077)
    _log_to(Path(sys.argv[1]))
    for name, value in _DEFAULTS.items():
        os.environ.setdefault(name, value)
    ours = Resource({SERVICE_NAME: "sfg", "service.version": version("sfg")})
    resource = Resource.create(ours.merge(OTELResourceDetector().detect()).attributes)
    provider = TracerProvider(resource=resource, id_generator=(ids := _GivenIds()))
    try:
        provider.add_span_processor(BatchSpanProcessor(OTLPSpanExporter()))
    except (ValueError, RuntimeError, OSError) as error:
        logging.getLogger(__name__).error("The OTEL_* variables cannot be used: %s", error)
        return
    for spans in _arrivals():
        _replay(provider, ids, spans)
    signal.signal(signal.SIGALRM, signal.SIG_DFL)
    signal.alarm(_LINGER_SECONDS)
    provider.shutdown()


if __name__ == "__main__":
    main()
