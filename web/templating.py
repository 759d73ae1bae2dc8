"""The templates, and how they spell values. Everything is escaped unless it is `Markup`."""

import json
import shlex
from datetime import UTC, datetime
from itertools import cycle

import jinja2
import msgspec
from markupsafe import Markup

from sfg.catalog import limits
from sfg.catalog.reasons import advice_for
from sfg.catalog.text import count, dollars, one_line, printable, span
from sfg.gitstore import quorum
from sfg.gitstore.listing import goal_of
from sfg.gitstore.views import fork_of
from sfg.web.content import prose
from sfg.web.content.highlight import Highlighter
from sfg.web.content.verdicts import verdict_of

_LONGEST_JSON = 64 * limits.KIB


def _shown(value: object) -> object:
    """Controls and bidirectional overrides are spelled out, as they are in a terminal."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return printable(value)
    return "" if value is None else value


def _said(text: str) -> Markup:
    """One of sfg's own messages, in which backticks mark code."""
    pieces = printable(text).split("`")
    if len(pieces) % 2 == 0:
        return Markup.escape(printable(text))
    forms = cycle((Markup("{}"), Markup("<code>{}</code>")))
    return Markup().join(form.format(piece) for form, piece in zip(forms, pieces, strict=False))


def _moment(when: datetime) -> Markup:
    """The page's script turns it into an age, with the local time as its title."""
    form = Markup('<time datetime="{0}">{1:%Y-%m-%d %H:%M} UTC</time>')
    return form.format((utc := when.astimezone(UTC)).isoformat(timespec="seconds"), utc)


def _took(start: datetime | None, end: datetime | None, now: datetime) -> str:
    if start is None:
        return ""
    spelled = span(max((end or now).timestamp() - start.timestamp(), 0))
    return (
        spelled
        if end
        else Markup('<span data-since="{}">{}</span>').format(start.isoformat(), spelled)
    )


def _clipped(name: str, width: int) -> str:
    """From the middle, since the names of clones and of siblings differ at their ends."""
    tail = width // 2
    return name if len(name) <= width else f"{name[: width - tail - 1]}…{name[-tail:]}"


def _cost(usd: float | None, tokens: int) -> str:
    return "unknown" if usd is None else dollars(usd) if tokens or usd else "\u2013"


def _json(value: object) -> Markup:
    text = json.dumps(msgspec.to_builtins(value), indent=2, ensure_ascii=False)
    rest = len(text) - _LONGEST_JSON
    note = f"\n… {rest:,} more characters. `sfg show` prints them." if rest > 0 else ""
    return Highlighter().block(text[:_LONGEST_JSON], "json") + note


def _argument(value: object) -> str:
    """Of a tool call. A text keeps its lines, unless only JSON would show all that is in it."""
    is_text = isinstance(value, str) and value.strip() and printable(value) == value
    return str(value) if is_text else json.dumps(value, indent=2, ensure_ascii=False)


TEMPLATES = jinja2.Environment(
    loader=jinja2.PackageLoader(__package__),
    autoescape=True,
    finalize=_shown,
    undefined=jinja2.StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
TEMPLATES.filters |= {
    "advice": advice_for,
    "argument": _argument,
    "clipped": _clipped,
    "command": shlex.join,
    "cost": _cost,
    "counted": count,
    "decided_by": quorum.decided_by,
    "dollars": dollars,
    "fork": fork_of,
    "goal": goal_of,
    "json": _json,
    "line": one_line,
    "moment": _moment,
    "needs": quorum.needs,
    "prose": prose.render,
    "said": _said,
    "size": limits.size,
    "span": span,
    "thousands": "{:,}".format,
    "took": _took,
    "verdict": verdict_of,
    "yaml": lambda text: Highlighter().block(text, "yaml"),
}
