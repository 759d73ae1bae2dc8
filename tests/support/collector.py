"""An OTLP/HTTP receiver on loopback. Use it as `with serving(Collector()) as collector`."""

import gzip
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

from opentelemetry.proto.collector.trace.v1.trace_service_pb2 import (
    ExportTraceServiceRequest,
    ExportTraceServiceResponse,
)


class Received(NamedTuple):
    name: str
    trace_id: str
    id: str
    parent: str | None
    attributes: dict
    start: int
    end: int
    failed: bool
    message: str
    scope: str
    resource: dict


def _plain(attributes):
    return {a.key: getattr(a.value, a.value.WhichOneof("value")) for a in attributes}


def _spans(body):
    for origin in ExportTraceServiceRequest.FromString(body).resource_spans:
        for scoped in origin.scope_spans:
            for span in scoped.spans:
                yield Received(
                    span.name,
                    span.trace_id.hex(),
                    span.span_id.hex(),
                    span.parent_span_id.hex() or None,
                    _plain(span.attributes),
                    span.start_time_unix_nano,
                    span.end_time_unix_nano,
                    span.status.code == span.status.STATUS_CODE_ERROR,
                    span.status.message,
                    scoped.scope.name,
                    _plain(origin.resource.attributes),
                )


class Collector(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.spans, self.faults = [], []
        self.requests = []
        """The path, headers and body of each."""
        self.answering = threading.Event()
        """While this is cleared, it takes requests and does not answer."""
        self.answering.set()

    def named(self, name):
        return [span for span in self.spans if span.name == name]

    def shutdown(self):
        self.answering.set()
        super().shutdown()


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        body = self.rfile.read(int(self.headers["Content-Length"]))
        if self.headers["Content-Encoding"] == "gzip":
            body = gzip.decompress(body)
        if (kind := self.headers["Content-Type"]) != "application/x-protobuf":
            self.server.faults.append(f"a request of the type {kind}")
        self.server.requests.append((self.path, self.headers, body))
        self.server.answering.wait()
        self.server.spans += list(_spans(body))
        answer = ExportTraceServiceResponse().SerializeToString()
        self.send_response(200)
        self.send_header("Content-Type", "application/x-protobuf")
        self.send_header("Content-Length", str(len(answer)))
        self.end_headers()
        self.wfile.write(answer)

    def log_message(self, *_):
        pass
