"""An eval's graders, as they are written."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, Field, model_validator

from sfg.catalog import grants
from sfg.catalog.model import Amount, Count, Flag, Model, Name, Text, Texts, matching
from sfg.catalog.text import one_line

_INDEX = r"\[(?:\*|-?[0-9]{1,9})\]"
_KEY = r"[^.\[\]]+"
Path = Annotated[
    str,
    matching(
        rf"(?:{_KEY}|{_INDEX})(?:\.{_KEY}|{_INDEX})*", "a path like messages[0].text or a[*].b"
    ),
]
Share = Annotated[Amount, Field(le=1)]
Whole = Annotated[int, Field(strict=True, ge=0)]
Grants = Annotated[Texts, AfterValidator(lambda names: tuple(map(grants.meant_by, names)))]
Op = Literal[
    "exists", "not_empty", "equals", "not_equals", "contains", "matches",
    "gte", "lte", "between", "in", "length_gte", "length_lte",
]  # fmt: skip


def is_number(value: object) -> bool:
    return isinstance(value, int | float) and not isinstance(value, bool)


class Test(Model):
    op: Op
    value: Any = None

    @model_validator(mode="after")
    def _value_fits(self) -> Self:
        op, value = self.op, self.value
        is_range = isinstance(value, list) and len(value) == 2 and all(map(is_number, value))
        wanted = None
        if op in ("exists", "not_empty") and value not in (None, True):
            raise ValueError(f"`{op}` takes no `value`. Remove it.")
        if re.fullmatch("(length_)?[gl]te", op) and not is_number(value):
            wanted = "a number"
        elif op == "between" and not (is_range and value[0] <= value[1]):
            wanted = "two numbers, the lower first, as in [1, 5]"
        elif op == "in" and not isinstance(value, list):
            wanted = "a list"
        elif op == "contains" and value in (None, ""):
            wanted = "what to look for"
        elif op == "matches":
            wanted = _pattern_fault(value)
        if wanted:
            raise ValueError(f"`{op}` needs a `value` that is {wanted}.")
        return self


def _pattern_fault(pattern: object) -> str | None:
    import regress

    if not isinstance(pattern, str):
        return "a regular expression, in quotes"
    try:
        regress.Regex(pattern)
    except (regress.RegressError, UnicodeError) as error:
        return f"a JavaScript regular expression, and this is not: {one_line(str(error))}"
    return None


class Check(Test):
    path: Path


class ArgumentCheck(Check):
    tool: Annotated[Text, AfterValidator(grants.meant_by)]


class Grader(Model):
    id: Name
    type: str
    description: str | None = None
    weight: Amount = 1
    must_pass: Flag = Field(False, description="A miss fails the result, whatever its score.")


class FieldGrader(Grader):
    type: Literal["field"]
    checks: tuple[Check, ...] = Field(min_length=1)


class ReferenceGrader(Grader):
    type: Literal["reference"]
    mode: Literal["equals", "each_mentioned"]
    expected: Path = Field(description="A path in the case, such as expected.mentions.")
    path: Path = "final_reply"
    pass_at: Share = 1


class RubricGrader(Grader):
    type: Literal["rubric"]
    rubric: Text
    judge: Text | None = None
    examples: tuple[Any, ...] = Field((), description="Up to 6. The judge sees them as written.")
    scale: Literal["pass_fail", "1_to_5"] = "pass_fail"
    pass_at: Annotated[Amount, Field(ge=1, le=5)] = 4

    @model_validator(mode="after")
    def _few_examples(self) -> Self:
        if len(self.examples) > 6:
            raise ValueError(f"A rubric has up to 6 `examples`, and this has {len(self.examples)}.")
        return self


class CodeGrader(Grader):
    type: Literal["code"]
    code: Text = Field(description="A JavaScript function's body over output, testCase, context.")


class ToolCallsGrader(Grader):
    type: Literal["tool_calls"]
    must_call: Grants | None = Field(None, description="Default: the case's expected.tools.")
    must_not_call: Grants | None = Field(None, description="Default: expected.forbidden_tools.")
    must_ask_first: Grants = ()
    max_calls: Whole | None = None
    args: tuple[ArgumentCheck, ...] = ()


class ConversationGrader(Grader):
    type: Literal["conversation_check"]
    max_turns: Count | None = None
    max_agent_questions_per_turn: Whole | None = None
    final_reply: tuple[Test, ...] = ()

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not (self.max_turns or self.final_reply) and self.max_agent_questions_per_turn is None:
            raise ValueError(
                "Give it `max_turns`, `max_agent_questions_per_turn` or `final_reply`."
            )
        return self


class GoalGrader(Grader):
    type: Literal["goal_reached"]
    judge: Text | None = None
    guidance: Text | None = None


class SchemaGrader(Grader):
    type: Literal["schema"]


AnyGrader = (
    FieldGrader
    | ReferenceGrader
    | RubricGrader
    | CodeGrader
    | ToolCallsGrader
    | ConversationGrader
    | GoalGrader
    | SchemaGrader
)
GRADERS: dict[str, type[AnyGrader]] = {
    "field": FieldGrader,
    "reference": ReferenceGrader,
    "rubric": RubricGrader,
    "code": CodeGrader,
    "tool_calls": ToolCallsGrader,
    "conversation_check": ConversationGrader,
    "goal_reached": GoalGrader,
    "schema": SchemaGrader,
}
