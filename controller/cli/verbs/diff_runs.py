"""`sfg diff A B`: two runs, stage by stage."""

import shlex
from collections.abc import Callable, Iterator

from sfg.catalog.text import count, one_line
from sfg.controller.cli import render
from sfg.controller.cli.terminal import paint, say, say_json, table
from sfg.gitstore.comparison import words
from sfg.gitstore.comparison.records import Comparison, Difference, RunSide, Side, StagePair
from sfg.gitstore.comparison.runs import compare
from sfg.gitstore.store import Store


def diff(
    store: Store, first: str, second: str, stage: str | None, *, stat: bool, as_json: bool
) -> None:
    found = compare(store, first, second, stage, stat=stat)
    if as_json:
        say_json(found)
        return
    say(*_summary(found, is_whole=stage is None))
    for pair in found.stages:
        say(*_stage_section(found, pair, stat=stat, is_alone=stage is not None))
    if stage is None:
        say(*_run_section(found, stat=stat))


def _summary(found: Comparison, *, is_whole: bool) -> Iterator[str]:
    def row(name: str, pair: StagePair | Comparison) -> list[str]:
        cells = [_both(pair, lambda side: render.state(side.state)), _both(pair, words.time)]
        cells += [_both(pair, words.cost)] * has_costs
        return [name, *cells, one_line(words.what_differs(found, pair)) or "-", ""]

    has_costs = words.has_costs(found)
    titles = ["STAGE", "STATE", "TIME", *["COST"] * has_costs]
    rows = [row(one_line(pair.id), pair) for pair in found.stages]
    rows += [row("whole run", found)] * is_whole
    yield f"{_named(found.a, 'red')} → {_named(found.b, 'green')}"
    yield ""
    header, *lines = table([[*titles, "DIFFERS IN", ""], *rows])
    yield from (paint(header, "bold"), *lines)
    closing = [words.balance(found.a, found.b) if is_whole else ""]
    closing += (f"{paint('note', 'yellow')}: {one_line(text, 600)}" for text in found.notices)
    if any(closing):
        yield from ("", *filter(None, closing))


def _named(run: RunSide, style: str) -> str:
    return paint(run.id, style) + (f" ({render.fork(run.fork)})" if run.fork else "")


def _both(pair: StagePair | Comparison, spell: Callable[[Side], str]) -> str:
    return " → ".join(dict.fromkeys(spell(side) for side in (pair.a, pair.b) if side))


def _run_section(found: Comparison, *, stat: bool) -> Iterator[str]:
    """The result is only counted, since the stages have spelled out how it came about."""
    lines = _facts(found)
    for difference in found.differences:
        lines += _lines(found, difference, stat=stat or difference.aspect == "result")
    if "result" in found.differs:
        lines.append(_pointer("git", "diff", str(found.a.commit)[:12], str(found.b.commit)[:12]))
    return _titled("whole run", lines)


def _stage_section(
    found: Comparison, pair: StagePair, *, stat: bool, is_alone: bool
) -> Iterator[str]:
    lines = _facts(pair)
    for difference in pair.differences:
        lines += _lines(found, difference, stat=stat)
    if words.is_cut(pair) and not stat:
        if not is_alone:
            lines.append(_pointer("sfg", "diff", found.a.id, found.b.id, pair.id))
        elif pair.a and pair.b and "code" in pair.differs:
            lines.append(_pointer("git", "diff", str(pair.a.commit)[:12], str(pair.b.commit)[:12]))
    return _titled(pair.id, lines)


def _titled(title: str, lines: list[str]) -> Iterator[str]:
    if lines:
        yield from ("", paint(f"── {one_line(title)}", "bold"), *lines)


def _pointer(*command: str) -> str:
    return paint(f"For more: {one_line(shlex.join(command), 600)}", "dim")


def _facts(pair: StagePair | Comparison) -> list[str]:
    return [
        f"{paint(name, 'bold')}  {one_line(old)} → {one_line(new)}"
        for name, old, new in words.facts(pair)
    ]


def _lines(found: Comparison, difference: Difference, *, stat: bool) -> Iterator[str]:
    title = paint(one_line(f"{difference.aspect} {difference.path or ''}", 600), "bold")
    counts = ((difference.added, "+", "green"), (difference.removed, "-", "red"))
    tally = " ".join(paint(f"{sign}{number:,}", style) for number, sign, style in counts if number)
    yield "  ".join(filter(None, (title, tally, one_line(words.remark(found, difference), 600))))
    if not stat:
        for line in difference.patch.split("\n")[:-1]:
            yield "  " + paint(line, render.DIFF_STYLES.get(line[:1]))
        if difference.lines_left_out:
            yield paint(f"  … {count(difference.lines_left_out, 'more changed line')}", "dim")
