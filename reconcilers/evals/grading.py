"""The graders that need no model and no program, and the rule for passing."""

import re
import unicodedata
from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from sfg.catalog import grants
from sfg.catalog.datasets import tools_expected
from sfg.catalog.document import Scalar
from sfg.catalog.eval_graders import (
    ConversationGrader,
    FieldGrader,
    Grader,
    ReferenceGrader,
    ToolCallsGrader,
    is_number,
)
from sfg.catalog.eval_paths import ABSENT, found_at, matches_at
from sfg.catalog.text import count, listing, one_line
from sfg.reconcilers.evals.checks import Search, as_text, miss_at, same, shown

Json = dict[str, Any]
_NO_PROSE = re.compile(r"```.*?```|`[^`\n]*`|\bhttps?://\S*[^\s?]", re.DOTALL)
_QUESTION_MARKS = re.compile(r"[?\uff1f\u061f][?!\uff1f]*")


class Mark(NamedTuple):
    score: float
    passed: bool
    reason: str = ""


class GraderError(Exception):
    """It could not tell. That is no score of 0."""


def reaches(value: float, threshold: float) -> bool:
    """Eight tenths, however they were added up, reach 0.8."""
    return round(value, 9) >= threshold


def overall(marks: Sequence[tuple[Grader, Mark | None]], threshold: float) -> Mark:
    """A result's score, and whether it passes. None stands for a grader's error."""
    weighed = [(g.weight, mark.score) for g, mark in marks if mark and not g.must_pass]
    total = sum(weight for weight, _ in weighed)
    score = sum(weight * score for weight, score in weighed) / total if total else 1.0
    if not total and any(mark is None and grader.weight for grader, mark in marks):
        return Mark(0.0, False)  # Or a grader that throws on wrong answers would pass them.
    barred = any(grader.must_pass and not (mark and mark.passed) for grader, mark in marks)
    return Mark(round(score, 9), not barred and reaches(score, threshold))


def from_misses(misses: Iterable[str | None]) -> Mark:
    """It passes only if there are none."""
    found = list(filter(None, misses))
    return Mark(float(not found), not found, "; ".join(found[:5]))


def field(grader: FieldGrader, output: Json, search: Search) -> Mark:
    return from_misses(miss_at(output, check.path, check, search) for check in grader.checks)


def reference(grader: ReferenceGrader, output: Json, case: Json) -> Mark:
    if grader.mode == "each_mentioned":
        return _mentioned(grader, output, case)
    wanted, found = matches_at(case, grader.expected), matches_at(output, grader.path)
    if not found_at(case, grader.expected):
        raise GraderError(f"The case has no {grader.expected}.")
    expected = wanted if "[*]" in grader.expected else wanted[0]
    if any(item is ABSENT for item in found):
        return from_misses([f"{grader.path} is absent"])
    actual = found if "[*]" in grader.path else found[0]
    # A spreadsheet's cell cannot say whether 3 is text or a number.
    as_typed = isinstance(actual, str) and actual.strip() == as_text(expected).strip()
    if is_number(actual) and isinstance(expected, str):
        as_typed = same(actual, Scalar.plain(expected.strip()).value)
    miss = f"{grader.path} is {shown(actual)}, not {shown(expected)}"
    return from_misses([None if as_typed or same(actual, expected) else miss])


def _mentioned(grader: ReferenceGrader, output: Json, case: Json) -> Mark:
    wanted = [as_text(item) for item in _flat(found_at(case, grader.expected))]
    text = _folded(" ".join(map(as_text, _flat(found_at(output, grader.path)))))
    missing = [item for item in wanted if _folded(item) not in text]
    score = 1 - len(missing) / len(wanted) if wanted else 1.0
    reason = f"{grader.path} does not mention {listing(map(shown, missing))}" if missing else ""
    return Mark(score, reaches(score, grader.pass_at), reason)


def _flat(values: list[Any]) -> list[Any]:
    return [item for value in values for item in (value if isinstance(value, list) else [value])]


def _folded(text: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split())


def tool_calls(grader: ToolCallsGrader, output: Json, case: Json, search: Search) -> Mark:
    return from_misses(_tool_misses(grader, output["tool_calls"], case, search))


def _tool_misses(
    grader: ToolCallsGrader, calls: list[Json], case: Json, search: Search
) -> Iterator[str | None]:
    def named(own: Sequence[str] | None, key: str) -> Sequence[str]:
        return tools_expected(case.get("expected"), key) if own is None else own

    def of(tool: str) -> list[Json]:
        tool = grants.meant_by(tool)
        server = tool[:-1] if tool.endswith(".*") else "\0"
        return [
            c for c in calls if tool in (c["name"], c["called_as"]) or c["name"].startswith(server)
        ]

    for tool in named(grader.must_call, "tools"):
        yield None if of(tool) else f"{tool} was not called"
    for tool in named(grader.must_not_call, "forbidden_tools"):
        yield f"{tool} was called" if of(tool) else None
    for tool in grader.must_ask_first:
        if not all(call["asked_first"] for call in of(tool)):
            yield f"{tool} was called without asking first"
    if grader.max_calls is not None and len(calls) > grader.max_calls:
        yield f"it made {count(len(calls), 'call')}, and {grader.max_calls} is the most"
    for check in grader.args:
        yield None if of(check.tool) else f"{check.tool} was not called"
        misses = (miss_at(call["args"], check.path, check, search) for call in of(check.tool))
        yield from (f"in {check.tool}, {miss}" for miss in misses if miss)


def conversation(grader: ConversationGrader, output: Json, search: Search) -> Mark:
    misses = [miss_at(output, "final_reply", test, search) for test in grader.final_reply]
    if grader.max_turns is not None and output["turns"] > grader.max_turns:
        misses.append(f"it took {output['turns']} turns, and {grader.max_turns} is the most")
    most = grader.max_agent_questions_per_turn
    for message in output["messages"]:
        asked = questions_in(message["text"]) if message["role"] == "assistant" else 0
        if most is not None and asked > most:
            misses.append(f"it asked {count(asked, 'question')} in turn {message['turn']}")
    return from_misses(misses)


def questions_in(text: str) -> int:
    return len(_QUESTION_MARKS.findall(_NO_PROSE.sub(" ", text)))


def from_code(value: Any) -> Mark:
    """What a `code` grader returned. A score with no `pass` passes only if it is 1."""
    given = (
        value
        if isinstance(value, dict)
        else {"pass" if isinstance(value, bool) else "score": value}
    )
    passed = given.get("pass")
    score: Any = given.get("score", float(passed) if isinstance(passed, bool) else None)
    if not (is_number(score) and 0 <= score <= 1 and isinstance(passed, bool | None)):
        raise GraderError(
            f"It returned {shown(value)}. Return true, false, a number from 0 to 1, or "
            "{pass, score, reason}."
        )
    reason = one_line(as_text(given.get("reason") or ""), 1000)
    return Mark(float(score), score == 1 if passed is None else passed, reason)


def from_judge(answer: Json, pass_at: float | None) -> Mark:
    """`pass_at` is for the scale from 1 to 5. None is for a verdict of pass or fail."""
    reason = one_line(as_text(answer.get("reason") or ""), 1000)
    passed, rating = answer.get("pass"), answer.get("rating", 0)
    if pass_at is None and isinstance(passed, bool):
        return Mark(float(passed), passed, reason)
    if pass_at is not None and is_number(rating) and 1 <= rating <= 5:
        return Mark((rating - 1) / 4, rating >= pass_at, reason)
    raise GraderError(f"The judge gave no verdict: {shown(answer)}")
