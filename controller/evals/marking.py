"""From what a case gave to its result: each grader in turn, with the means that it needs."""

import hashlib
import json
from typing import Any

from sfg.catalog.datasets import Case
from sfg.catalog.eval_graders import AnyGrader, GoalGrader, RubricGrader
from sfg.catalog.eval_paths import found_at
from sfg.catalog.payloads import mismatches
from sfg.catalog.text import dollars, one_line
from sfg.controller.agents import patterns
from sfg.controller.evals import javascript
from sfg.controller.evals.judge import JudgeError
from sfg.controller.evals.meter import Meter
from sfg.controller.evals.planning import EvalPlan
from sfg.controller.evals.subject import Tried
from sfg.gitstore.evals.records import Grade, Result
from sfg.gitstore.records import Usage
from sfg.reconcilers.evals import grading
from sfg.reconcilers.evals.checks import as_text
from sfg.reconcilers.evals.grading import GraderError, Mark

_BY_RUBRIC = (
    "You grade the work of an AI system by a rubric. <case> is what it was given, with what was "
    "expected of it, and <output> is what it did. Grade by the rubric alone.\n\n# The rubric\n\n"
)
_BY_GOAL = (
    "You decide whether a user reached their goal in a conversation with an AI assistant. <goal> "
    "is the goal, and <output> the conversation with the assistant's tool calls. A claim or a "
    "promise that nothing bears out does not reach it."
)
_VERDICT = '{"reason": "one or two sentences", "pass": true or false}'
_RATING = '{"reason": "one or two sentences", "rating": a whole number from 1 (worst) to 5 (best)}'


class Marker:
    """Of one result. Nothing that it stores or shows to a judge holds a known secret."""

    def __init__(self, plan: EvalPlan, meter: Meter, case: Case, repeat: int, tried: Tried) -> None:
        self._plan, self._meter, self._repeat, self._tried = plan, meter, repeat, tried
        self._case: dict[str, Any] = plan.redactor.value(case.model_dump(mode="json"))
        self._output, self._overhead = plan.redactor.value(tried.output), tried.overhead

    def result(self, position: int) -> Result:
        plan, tried, redact = self._plan, self._tried, self._plan.redactor.text
        marks, grades = [], []
        for grader in () if tried.problem else plan.eval.file.graders:
            mark, error = None, None
            try:
                mark = self._mark(grader)
            except (GraderError, JudgeError) as fault:
                if isinstance(fault, JudgeError) and fault.is_lasting:
                    raise
                error = redact(str(fault))
            marks.append((grader, mark))
            grades.append(
                Grade(
                    grader=grader.id,
                    must_pass=grader.must_pass,
                    score=round(mark.score, 9) if mark else None,
                    passed=bool(mark and mark.passed),
                    reason=redact(mark.reason) if mark else "",
                    error=error,
                )
            )
        overall = grading.overall(marks, plan.record.pass_threshold)
        meaning = json.dumps([self._case["input"], self._case["expected"]], sort_keys=True)
        return Result(
            case=self._case["id"],
            position=position,
            repeat=self._repeat,
            case_digest=hashlib.sha256(meaning.encode()).hexdigest()[:12],
            passed=overall.passed and tried.problem is None,
            score=None if tried.problem else overall.score,
            problem=tried.problem and redact(tried.problem),
            warnings=self._warnings(),
            latency_ms=round(tried.seconds * 1000),
            usage=tried.usage,
            overhead=self._overhead,
            grades=tuple(grades),
            test_case=self._case,
            output=self._output,
        )

    def _mark(self, grader: AnyGrader) -> Mark:
        output, case, record = self._output, self._case, self._plan.record
        if grader.type == "field":
            mark = grading.field(grader, output, _search)
        elif grader.type == "reference":
            mark = grading.reference(grader, output, case)
        elif grader.type == "tool_calls":
            mark = grading.tool_calls(grader, output, case, _search)
        elif grader.type == "conversation_check":
            mark = grading.conversation(grader, output, _search)
        elif grader.type == "schema":
            schema = self._plan.stage.output_schema if self._plan.stage else None
            mark = grading.from_misses(mismatches(schema, self._tried.output["payload"], "payload"))
        elif grader.type == "code":
            context = {"eval": record.eval, "target": record.target, "model": record.model}
            context_json = context | {"repeat": self._repeat}
            mark = grading.from_code(javascript.run(grader, output, case, context_json))
        else:
            mark = self._judged(grader)
        return mark

    def _judged(self, grader: RubricGrader | GoalGrader) -> Mark:
        case, pass_at = self._case, None
        if grader.type == "rubric":
            told = _BY_RUBRIC + grader.rubric
            if grader.examples:
                told += "\n\n# Examples of how to grade\n\n"
                told += "\n\n".join(map(as_text, grader.examples))
            data = {"case": {key: case[key] for key in ("input", "expected")}}
            pass_at = grader.pass_at if grader.scale == "1_to_5" else None
        elif goals := found_at(case, "input.goal") or found_at(case, "expected.outcome"):
            told, data = f"{_BY_GOAL}\n\n{grader.guidance or ''}".strip(), {"goal": goals[0]}
        else:
            raise GraderError("The case has no input.goal and no expected.outcome.")
        data["output"] = {key: value for key, value in self._output.items() if key != "usage"}
        self._meter.check()
        shape, judge = _VERDICT if pass_at is None else _RATING, self._plan.judges[grader.id]
        answer = judge.ask(told, shape, data, self._report, self._meter.stop)
        return grading.from_judge(answer, pass_at)

    def _report(self, usage: Usage) -> None:
        self._overhead += usage
        self._meter.add(usage)

    def _warnings(self) -> tuple[str, ...]:
        budget, tried, found = self._plan.eval.file.budget, self._tried, []
        if budget.latency_ms is not None and tried.seconds * 1000 > budget.latency_ms:
            found.append(f"It took {tried.seconds * 1000:,.0f} ms, of {budget.latency_ms:,}.")
        if budget.cost_usd is not None and tried.usage.priced_usd > budget.cost_usd:
            found.append(
                f"It cost {dollars(tried.usage.priced_usd)}, of {dollars(budget.cost_usd)}."
            )
        elif budget.cost_usd is not None and tried.usage.cost_usd is None:
            found.append("Its cost is unknown, so `budget.cost_usd` was not checked.")
        return tuple(found)


def _search(pattern: str, text: str) -> bool:
    hit = patterns.search([pattern], text)
    if hit is not None and not hit.is_certain:
        raise GraderError(f"The search for `{one_line(pattern, 80)}` did not end. Simplify it.")
    return hit is not None
