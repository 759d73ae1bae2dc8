"""`sfg eval runs`, `runs show` and `compare`: what evals have found."""

import json
from collections.abc import Iterator, Sequence
from itertools import islice

from sfg.catalog.text import count, dollars, listing, one_line, printable, span
from sfg.controller.cli.terminal import header, paint, say, say_json, table, warn
from sfg.controller.evals import reporting
from sfg.gitstore.evals.reader import EvalRuns, transcript_of
from sfg.gitstore.evals.records import EvalReport, EvalRun, Result
from sfg.gitstore.records import Usage
from sfg.gitstore.store import Store
from sfg.reconcilers.evals.confidence import FEWEST_TO_COMPARE

_SHOWN = 30


def outcome_of(run: EvalRun) -> str:
    if run.state == "completed":
        return paint("passed", "green") if run.passed else paint("missed", "red")
    return paint(run.state, "cyan" if run.state == "running" else "red")


def _cost(usage: Usage) -> str:
    if not usage.unpriced_calls:
        return dollars(usage.priced_usd)
    known = f"{dollars(usage.priced_usd)} and " if usage.priced_usd else ""
    return f"{known}{count(usage.unpriced_tokens, 'token')} of unknown price"


def _tested(run: EvalRun) -> str:
    revision = "" if run.revision is None else f", revision {run.revision}"
    where = "uncommitted changes" if run.dirty else run.commit[:7]
    return one_line(f"{run.target}{revision}, at {where}" + (f", on {run.model}" * bool(run.model)))


def result_line(result: Result) -> str:
    verdict = paint("pass", "green") if result.passed else paint("FAIL", "red")
    notes = [*([] if result.passed else [reporting.why_failed(result)]), *result.warnings]
    errors = (f"{g.grader}: {g.error}" for g in result.grades if g.error and result.passed)
    said = one_line(" ".join([*notes, *errors]), 300)
    return f"{verdict}  {one_line(result.case, 60)} #{result.repeat}  {said}".rstrip()


def start_line(run: EvalRun) -> str:
    amount = f"{count(run.cases, 'case')}, {count(run.repeats, 'repeat')}"
    return f"{run.id}: {_tested(run)}. {amount}, for up to {dollars(run.max_cost_usd)}."


def report_lines(run: EvalRun) -> Iterator[str]:
    yield f"{paint(run.id, 'bold')} {outcome_of(run)}. {one_line(run.message or '', 1000)}".rstrip()
    facts = {"Tested": _tested(run), "Label": one_line(run.label or "")}
    if run.done < run.planned:
        facts["Done"] = f"{run.done:,} of {count(run.planned, 'result')}"
    facts |= _figures(run, run.report) if run.report else {}
    facts["Cost"] = _cost(run.usage)
    yield from table([[name, fact] for name, fact in facts.items() if fact], "  ")
    if run.report and run.report.graders:
        rows = [
            [
                one_line(name),
                f"{own.passed:,} of {own.graded:,}",
                "" if own.mean_score is None else f"{own.mean_score:.2f}",
                count(own.errors, "error") if own.errors else "",
            ]
            for name, own in run.report.graders.items()
        ]
        yield ""
        yield from table([header("GRADER", "PASSED", "SCORE"), *rows], "  ")


def _figures(run: EvalRun, report: EvalReport) -> dict[str, str]:
    bounds = ", 95% interval {:.0%} to {:.0%}".format(*report.interval) if report.interval else ""
    times, cases = report.latency_ms, count(report.cases, "case")
    return {
        "Pass rate": f"{report.pass_rate:.1%} ({report.passed:,} of {report.results:,}){bounds}. "
        f"It needs {run.pass_threshold * 100:g}%.",
        f"pass^{run.repeats}": f"{report.pass_every_repeat:,} of {cases} passed every repeat",
        f"pass@{run.repeats}": f"{report.pass_any_repeat:,} of {cases} passed once or more",
        "Flaky": listing(one_line(case, 60) for case in report.flaky),
        "Latency": ", ".join(f"{name} {span(times[name] / 1000)}" for name in times),
        "Over budget": count(report.warnings, "result") if report.warnings else "",
    }


def group_lines(run: EvalRun) -> Iterator[str]:
    for group in run.groups or ():
        title = paint(one_line(group.name), "bold")
        yield f"{title} ({len(group.results):,})  {one_line(group.description, 300)}".rstrip()
        yield "  " + listing(f"{one_line(case, 60)} #{repeat}" for case, repeat in group.results)


def list_runs(store: Store, eval_id: str | None, *, as_json: bool) -> None:
    found, unreadable = EvalRuns(store).listed(eval_id)
    for problem in unreadable:
        warn(problem)
    if as_json:
        say_json({"runs": [reporting.run_json(stored.run) for stored in found]})
        return
    rows = [
        [
            run.id,
            outcome_of(run),
            f"{run.report.pass_rate:.0%}" if run.report else f"{run.done} of {run.planned} done",
            _cost(run.usage),
            run.created_at.astimezone().strftime("%Y-%m-%d %H:%M"),
            one_line(run.label or _tested(run)),
        ]
        for _, run in found
    ]
    none = ["There are no runs. `sfg eval run EVAL` starts one."]
    say(*table([header("RUN", "STATE", "PASS RATE", "COST", "BEGUN"), *rows]) if rows else none)


def show(store: Store, name: str, case: str | None, *, as_json: bool) -> None:
    runs = EvalRuns(store)
    stored = runs.load(name)
    results = runs.results(stored) if case is None else reporting.results_of(runs, stored, case)
    if as_json:
        listed = [reporting.result_json(result, whole=case is not None) for result in results]
        say_json(reporting.run_json(stored.run) | {"results": listed})
    elif case is not None:
        say(*(line for result in results for line in _in_full(result)))
    else:
        say(*report_lines(stored.run))
        if failed := list(islice((result_line(r) for r in results if not r.passed), _SHOWN + 1)):
            more = ["There are more. --json has them all."] * (len(failed) > _SHOWN)
            say("", *failed[:_SHOWN], *more, paint("--case ID shows one in full.", "dim"))
        if stored.run.groups:
            say("", *group_lines(stored.run))


def _in_full(result: Result) -> Iterator[str]:
    transcript = transcript_of(result)
    yield result_line(result)
    for message in transcript.messages or ():
        yield _block(message.role, message.text)
        for call in transcript.tool_calls if message.role == "user" else ():
            if call.turn == message.turn:
                made = f"{call.name} {json.dumps(call.args, ensure_ascii=False)}"
                yield _block("tool", f"{one_line(made, 300)} ({call.policy_outcome})")
    if transcript.messages is None:
        yield _block("output", json.dumps(result.output, indent=2, ensure_ascii=False))
    rows = [
        [
            one_line(grade.grader),
            "error" if grade.error else "pass" if grade.passed else "FAIL",
            "" if grade.score is None else f"{grade.score:.2f}",
            one_line(grade.error or grade.reason, 1000),
        ]
        for grade in result.grades
    ]
    yield from table(rows, "  ")
    yield ""


def _block(label: str, text: str) -> str:
    return f"  {paint(one_line(label).ljust(11), 'dim')}" + printable(text).replace(
        "\n", "\n" + " " * 13
    )


def compare(store: Store, first: str, second: str, *, as_json: bool) -> None:
    found = reporting.compare(EvalRuns(store), first, second)
    if as_json:
        say_json(found)
        return
    a, b, shared = found["a"]["id"], found["b"]["id"], count(found["shared_cases"], "shared case")
    verdict = paint(
        found["verdict"], {"improved": "green", "regressed": "red"}.get(found["verdict"])
    )
    if found["verdict"] == "insufficient_data":
        say(f"{verdict}: {a} and {b} have {shared}, and it takes {FEWEST_TO_COMPARE}.")
    else:
        mean, low, high = (f"{100 * x:+.1f}" for x in (found["difference"], *found["interval"]))
        say(f"{verdict}: from {a} to {b}, {mean} points over {shared} (95%: {low} to {high}).")
    rows = [[one_line(m["case"], 60), f"{m['a']:.0%}", f"{m['b']:.0%}", ""] for m in found["moved"]]
    if rows:
        say(*table([header("CASE", a, b), *rows[:_SHOWN]], "  "))
    if len(rows) > _SHOWN:
        say(f"  And {len(rows) - _SHOWN:,} more. --json has them all.")
    _remark("Edited between the two", found["edited_cases"])
    _remark(f"Only in {a}", found["only_in_a"])
    _remark(f"Only in {b}", found["only_in_b"])
    say(*found["notes"])


def _remark(lead: str, cases: Sequence[str]) -> None:
    if cases:
        say(f"{lead}: {listing(one_line(case, 60) for case in cases)}.")
