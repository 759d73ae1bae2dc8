"""How the command line and the dashboard both word a comparison."""

from collections.abc import Callable

from sfg.catalog.text import count, dollars, span
from sfg.gitstore.comparison.records import (
    Comparison,
    Difference,
    RunSide,
    Side,
    StagePair,
    StageSide,
)

_FACTS = ("pipeline", "base", "reason", "host", "model", "attempts")


def time(side: Side) -> str:
    if isinstance(side, StageSide) and side.source and not side.seconds:
        return "shared" if side.source.via == "fork" else "cached"
    return "-" if side.seconds is None else span(side.seconds)


def cost(side: Side) -> str:
    if side.cost_usd is None:
        return "unknown"
    return dollars(side.cost_usd) if side.tokens or side.cost_usd else "-"


def has_costs(found: Comparison) -> bool:
    return (cost(found.a), cost(found.b)) != ("-", "-")


def what_differs(found: Comparison, pair: StagePair | Comparison) -> str:
    if pair.a is None or pair.b is None:
        return f"only in {found.a.id if pair.a else found.b.id}"
    return ", ".join(pair.differs)


def facts(pair: StagePair | Comparison) -> list[tuple[str, str, str]]:
    """Those that differ and have no column, each with its two values."""
    named = ((f, getattr(pair.a, f), getattr(pair.b, f)) for f in _FACTS if f in pair.differs)
    return [(f, a[:7], b[:7]) if f == "base" else (f, str(a), str(b)) for f, a, b in named]


def balance(a: RunSide, b: RunSide) -> str:
    """What the second took, against the first."""
    said = []
    if a.seconds is not None and b.seconds is not None:
        said.append(_against(a.seconds, b.seconds, span, "took {} {}", "took as long"))
    if a.cost_usd is None or b.cost_usd is None:
        used = _against(a.tokens, b.tokens, _tokens, "used {} {}", "used as many tokens")
        said.append(f"{used}. Not every price is known")
    elif a.cost_usd or b.cost_usd:
        said.append(_against(a.cost_usd, b.cost_usd, dollars, "cost {} {}", "cost the same"))
    return f"{b.id} {' and '.join(said)}." if said else ""


def _tokens(number: float) -> str:
    return count(int(number), "token")


def _against(old: float, new: float, spell: Callable[[float], str], form: str, same: str) -> str:
    if (gap := spell(abs(new - old))) == spell(0):
        return same
    share = f" ({new / old - 1:+,.0%})" if old else ""
    return form.format(gap, "more" if new > old else "less") + share


def remark(found: Comparison, difference: Difference) -> str:
    if difference.files_left_out:
        return f"And {count(difference.files_left_out, 'more file')}."
    only = {"a": found.a.id, "b": found.b.id}.get(difference.only_in or "")
    return " ".join(filter(None, (only and f"Only in {only}.", difference.remark)))


def is_cut(pair: StagePair | Comparison) -> bool:
    return any(each.lines_left_out or each.files_left_out for each in pair.differences)
