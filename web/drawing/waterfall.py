"""A trace's spans on one axis, a row each, in percent of its length."""

from collections.abc import Sequence
from typing import NamedTuple

from sfg.catalog import text
from sfg.gitstore.spans import Span
from sfg.web.drawing.timeline import THINNEST, Bar

_TONES = {"gate": "gate", "model": "agent", "agent": "command"}


class Row(NamedTuple):
    span: Span
    bar: Bar
    took: str


def draw(spans: Sequence[Span]) -> list[Row]:
    if not spans:
        return []
    start = min(span.started_at for span in spans)
    length = (max(span.ended_at for span in spans) - start).total_seconds()
    scale = (100 - THINNEST) / (length or 1)
    rows = []
    for span in spans:
        after = (span.started_at - start).total_seconds()
        seconds = (span.ended_at - span.started_at).total_seconds()
        took = text.span(seconds) if seconds >= 1 else f"{seconds * 1000:.0f}ms"
        bar = Bar(
            round(after * scale, 2),
            round(max(seconds * scale, THINNEST), 2),
            "failed" if span.error else _TONES.get(span.kind, "succeeded"),
            f"{took}, from {text.span(after)} into the turn",
            None,
        )
        rows.append(Row(span, bar, took))
    return rows
