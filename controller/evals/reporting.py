"""What a run's results add up to, and how two runs differ."""

import math
from collections.abc import Iterable, Sequence
from statistics import fmean
from typing import Any

import msgspec
from msgspec.structs import replace

from sfg.catalog.errors import NotFoundError
from sfg.catalog.text import one_line, suggestion
from sfg.gitstore.evals.reader import EvalRuns, StoredEval
from sfg.gitstore.evals.records import EvalReport, EvalRun, Grade, GraderFigures, Result
from sfg.reconcilers.evals import confidence


def light(result: Result) -> Result:
    """Without its bulk, so that all of a run's fit in memory."""
    return replace(result, output={}, test_case={})


def _by_case(results: Iterable[Result]) -> dict[str, list[bool]]:
    found: dict[str, list[bool]] = {}
    for result in sorted(results, key=lambda result: result.position):
        found.setdefault(result.case, []).append(result.passed)
    return found


def report_of(results: Sequence[Result]) -> EvalReport | None:
    if not results:
        return None
    cases, passed = _by_case(results), sum(result.passed for result in results)
    times = sorted(result.latency_ms for result in results)
    grades: dict[str, list[Grade]] = {}
    for grade in (grade for result in results for grade in result.grades):
        grades.setdefault(grade.grader, []).append(grade)
    return EvalReport(
        results=len(results),
        passed=passed,
        pass_rate=round(passed / len(results), 9),
        interval=confidence.interval(list(map(fmean, cases.values()))),
        cases=len(cases),
        pass_every_repeat=sum(map(all, cases.values())),
        pass_any_repeat=sum(map(any, cases.values())),
        flaky=tuple(case for case, repeats in cases.items() if len(set(repeats)) > 1),
        latency_ms={
            "mean": round(fmean(times)),
            **{f"p{share}": times[math.ceil(len(times) * share / 100) - 1] for share in (50, 95)},
            "max": times[-1],
        },
        warnings=sum(bool(result.warnings) for result in results),
        graders={name: _figures(own) for name, own in grades.items()},
    )


def _figures(grades: list[Grade]) -> GraderFigures:
    scores = [grade.score for grade in grades if grade.score is not None]
    return GraderFigures(
        graded=len(scores),
        passed=sum(grade.passed for grade in grades),
        errors=len(grades) - len(scores),
        mean_score=round(fmean(scores), 9) if scores else None,
    )


def why_failed(result: Result) -> str:
    missed = sorted((g for g in result.grades if not g.passed), key=lambda g: not g.must_pass)
    said = (f"{g.grader}: {g.error or g.reason or f'it scored {g.score or 0:g}'}" for g in missed)
    return result.problem or "; ".join(said) or f"It scored {result.score or 0:g}."


def run_json(run: EvalRun) -> dict[str, Any]:
    fields: dict[str, Any] = msgspec.to_builtins(run)
    del fields["lease"]
    return fields | {"planned": run.planned, "cost_usd": run.usage.cost_usd}


def result_json(result: Result, *, whole: bool) -> dict[str, Any]:
    left_out = () if whole else ("output", "test_case", "grades", "usage", "overhead")
    fields = {k: v for k, v in msgspec.to_builtins(result).items() if k not in left_out}
    why = None if result.passed else why_failed(result)
    return fields | {"cost_usd": result.usage.cost_usd, "why_failed": why}


def results_of(runs: EvalRuns, stored: StoredEval, case: str) -> list[Result]:
    if found := [result for result in runs.results(stored) if result.case == case]:
        return found
    hint = suggestion(case, {result.case for result in runs.results(stored)})
    raise NotFoundError(f"{stored.run.id} has no result for `{one_line(case, 80)}`.{hint}")


def compare(runs: EvalRuns, first: str, second: str) -> dict[str, Any]:
    """How the second differs from the first, over the cases that both have."""
    pair = runs.load(first), runs.load(second)
    results = [list(map(light, runs.results(stored))) for stored in pair]
    before, after = ({c: fmean(v) for c, v in _by_case(own).items()} for own in results)
    old, new = ({result.case: result.case_digest for result in own} for own in results)
    found = confidence.difference(before, after)
    notes = [f"{s.run.id} is {s.run.state}." for s in pair if s.run.state != "completed"]
    if pair[0].run.eval != pair[1].run.eval:
        notes.append("They are runs of different evals, paired by their cases' ids.")
    return {
        "a": run_json(pair[0].run),
        "b": run_json(pair[1].run),
        "verdict": found.verdict,
        "shared_cases": len(found.by_case),
        "difference": found.mean,
        "interval": found.interval,
        "moved": [
            {"case": case, "a": before[case], "b": after[case]}
            for case in sorted(found.by_case, key=found.by_case.__getitem__)
            if found.by_case[case]
        ],
        "edited_cases": [case for case in found.by_case if old[case] != new[case]],
        "only_in_a": [case for case in before if case not in after],
        "only_in_b": [case for case in after if case not in before],
        "notes": notes,
    }
