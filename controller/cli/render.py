"""Runs as text for people."""

import shlex
from collections.abc import Iterator, Mapping, Sequence
from datetime import UTC, datetime

from sfg.catalog.text import count, dollars, listing, one_line, printable, span
from sfg.controller.cli import lanes
from sfg.controller.cli.terminal import header, paint, table
from sfg.gitstore.answers import EXPECTED
from sfg.gitstore.records import Source, Verification
from sfg.gitstore.standing import RemoteView
from sfg.gitstore.views import GateView, RunDetail, RunSummary, StageView

# A state is never shown by colour alone.
_LOOKS: dict[str, tuple[str, str | None]] = {
    **dict.fromkeys(("succeeded", "passed"), ("✓", "green")),
    "error": ("✗", "red"),
    "failed": ("✗", "red"),
    "rejected": ("✗", "red"),
    "running": ("▶", "cyan"),
    "waiting": ("?", "yellow"),
    "interrupted": ("!", "yellow"),
    "cancelled": ("⊘", "dim"),
    "skipped": ("-", "dim"),
}
_NOT_YET = ("○", None)
_REUSES = {"fork": "shared with", "cache": "cached from"}
DIFF_STYLES = {"+": "green", "-": "red", "@": "cyan", "d": "bold"}


def state(name: str) -> str:
    return paint(name, _LOOKS.get(name, _NOT_YET)[1])


def duration(start: datetime | None, end: datetime | None) -> str:
    if start is None:
        return ""
    return span(max((end or datetime.now(UTC)).timestamp() - start.timestamp(), 0))


def cost(usd: float | None, tokens: int) -> str:
    return "unknown" if usd is None else dollars(usd) if tokens else ""


def fork(asked: Mapping[str, str]) -> str:
    return one_line(f"fork of {asked['run']} from {asked['from']}")


def source(found: Source | None) -> str:
    return one_line(f"{_REUSES[found.via]} {found.run}") if found else ""


def runs_table(runs: Sequence[RunSummary], *, homes: bool) -> list[str]:
    rows = [
        [
            run.id + (paint(" (local)", "dim") if homes and run.home == "local" else ""),
            one_line(run.pipeline or "", 40),
            state(run.state),
            f"{run.stages_ended}/{run.stages_total}" if run.stages_total else "",
            duration(run.started_at, run.ended_at),
            cost(run.cost_usd, run.tokens) or "-",
            one_line(" ".join(_remarks(run)), 300),
        ]
        for run in runs
    ]
    return table([header("RUN", "PIPELINE", "STATE", "STAGES", "TOOK", "COST"), *rows])


def _remarks(run: RunSummary) -> Iterator[str]:
    yield run.message or (f"→ {run.branch}" if run.branch else "")
    if run.fork:
        yield f"({fork(run.fork)})"


def freshness(remote: RemoteView) -> str:
    if remote.fetched_at is None:
        return paint(f"Never fetched from {remote.name}.", "dim")
    age = duration(remote.fetched_at, None)
    return paint(f"Fetched from {remote.name} {age} ago. `sfg sync` fetches again.", "dim")


def unshared(remote: RemoteView) -> list[str]:
    """What this clone has and the remote does not."""
    kinds = {
        "unpushed": (remote.unpushed, "`sfg sync` pushes it."),
        "diverged": (remote.diverged, f"{remote.name} has another history under that id."),
        "set aside": (remote.set_aside, "This work never reached the remote."),
    }
    return [
        f"{paint(label, 'yellow')}: {one_line(listing(names, 5), 600)}. {said}"
        for label, (names, said) in kinds.items()
        if names
    ]


def headline(run: RunSummary) -> str:
    facts = [f"pipeline {one_line(run.pipeline)}"] if run.pipeline else []
    facts += [fork(run.fork) if run.fork else "", duration(run.started_at, run.ended_at)]
    if run.tokens or run.cost_usd is None:
        facts += [count(run.tokens, "token"), f"cost {cost(run.cost_usd, run.tokens)}"]
    rest = paint(" · ".join(filter(None, facts)), "dim")
    return f"{paint(run.id, 'bold')} {state(run.state)}  {rest}"


def graph(stages: Sequence[StageView], activity: Mapping[str, str] | None = None) -> list[str]:
    """`activity` has the latest line of output of the stages that run."""
    by_id, rows = {stage.id: stage for stage in stages}, []
    for drawing, stage_id in lanes.draw({stage.id: stage.parents for stage in stages}):
        if stage_id is None:
            rows.append([drawing, *[""] * 7])
            continue
        stage = by_id[stage_id]
        mark = paint(*_LOOKS.get(stage.state, _NOT_YET))
        after = (
            "" if drawing or not stage.parents else paint(f" ← {listing(stage.parents, 2)}", "dim")
        )
        said = (
            (activity or {}).get(stage.id)
            or stage.message
            or (stage.envelope and stage.envelope.summary)
        )
        rows.append(
            [
                drawing.replace(lanes.NODE, mark) or mark,
                one_line(stage.id) + after,
                paint(one_line(stage.host or ""), "dim"),
                state(stage.state),
                count(stage.attempts, "attempt") if stage.attempts > 1 else "",
                source(stage.source) or duration(stage.started_at, stage.ended_at),
                cost(stage.cost_usd, stage.tokens),
                one_line(said or "", 300),
            ]
        )
    return table(rows, indent="  ")


def run_page(run: RunDetail) -> list[str]:
    lines = [headline(run)]
    if run.stages:
        lines += ["", *graph(run.stages)]
    if answered := [_decided(gate) for gate in run.gates if gate.state == "answered"]:
        lines += ["", *table(answered, "  ")]
    closing = outcome(run)
    if run.fork and run.stages:
        closing.append(f"Against its original: sfg diff {one_line(run.fork['run'])}..{run.id}")
    return [*lines, "", *closing] if closing else lines


def _decided(gate: GateView) -> list[str]:
    answer = gate.answer
    said = (answer and answer.choice) or "answered"
    note = f": {answer.text}" if answer and answer.text else ""
    how = f"{gate.route}, verified" if gate.verified else gate.route
    where = f" in {gate.given_in}" if gate.given_in else ""
    by = f"by {gate.decided_by or 'someone'}{where} ({how}), about {gate.subject[:7]}{note}"
    return [one_line(gate.id), one_line(said), one_line(by, 300)]


def questions(run: RunDetail) -> list[str]:
    """The open gates, each with the command that answers it, and why answers have not counted."""
    lines = []
    for gate in run.gates:
        if gate.state == "open":
            title = f"{paint('?', 'yellow')} {paint(one_line(gate.id), 'bold')}"
            first, *more = printable(gate.message).strip().split("\n")
            body = [*more, *(one_line(line, 2000) for line in _how_to_answer(gate))]
            lines += [f"{title} {first}", *(f"    {line}" for line in body)]
    return lines + [f"{paint('note', 'yellow')}: {one_line(text, 600)}" for text in run.notices]


def _how_to_answer(gate: GateView) -> Iterator[str]:
    if gate.question:
        yield from (f"{q.id}: {q.message} ({EXPECTED[q.kind]})" for q in gate.question.questions)
        yield from (
            f"Read: sfg show {gate.run} {shlex.quote(path)}" for path in gate.question.artifacts
        )
    if gate.needs:
        yield gate.needs
    if gate.kind == "manual":
        yield f"Do it, and then `sfg stage submit`: {gate.command}"
        return
    if gate.kind == "conflict":
        yield f"Settle it: sfg stage open {gate.run} {gate.id}, and then `sfg stage submit`."
        yield f"Or: git switch --detach {gate.subject[:12]}, edit those files, and commit."
    elif gate.kind != "budget":
        yield f"About commit {gate.subject[:7]}. To see the changes: sfg diff {gate.run} {gate.id}"
    yield f"Answer with {EXPECTED[gate.kind]}: {gate.command}"


def checks(verification: Verification, last_lines: int = 0) -> list[str]:
    """Each check, and the evidence of those that did not pass: all of it, or its last lines."""
    lines = []
    for check in verification.checks:
        lines.append(
            f"  {paint(*_LOOKS[check.state])} {one_line(check.id)}: {one_line(check.message, 2000)}"
        )
        if check.state != "passed" or not last_lines:
            lines += (
                f"      {line}" for line in printable(check.evidence).splitlines()[-last_lines:]
            )
    return lines or ["The checks did not run: the attempt did not get that far."]


def outcome(run: RunDetail) -> list[str]:
    """What came of the run, and what to do now."""
    lines = []
    if run.reason and run.state != "waiting":
        lines += [f"{paint(one_line(run.reason), 'bold')}: {printable(run.message or '')}"]
        lines += [run.advice] if run.advice else []
    lines += [
        f"  sfg log {run.id} {one_line(s.id)}"
        for s in run.stages
        if s.state == "failed" and s.attempts
    ][:3]
    for stage in run.stages:
        if stage.state in ("failed", "waiting") and stage.verify and stage.verify.misses:
            lines += checks(stage.verify, last_lines=5)
    lines += questions(run)
    if run.branch and run.result:
        seeing = f" See it with: sfg diff {run.id}" * bool(run.stages)
        lines.append(f"Result: {run.result[:7]} on {one_line(run.branch)}.{seeing}")
    elif run.state == "succeeded" and not run.reason:
        lines.append("It changed no files.")
    if run.delivery and (said := run.delivery.problem or run.delivery.url):
        lines.append(
            f"{'Not delivered' if run.delivery.problem else 'Delivered'}: {one_line(said, 600)}"
        )
    if run.drift:
        lines.append(f"{paint('drift', 'yellow')}: {one_line(run.drift, 500)}")
    return lines
