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
    """The test. `matches` takes a JavaScript regex, and `between` two numbers."""
    value: Any = None
    """What to compare with. `exists` and `not_empty` take none."""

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
    """A path in the output, such as `messages[0].text`. With `[*]`, all must pass."""


class ArgumentCheck(Check):
    path: Path
    """A path in each call's arguments."""
    tool: Annotated[Text, AfterValidator(grants.meant_by)]
    """The tool whose calls are tested. It must be called."""


class Grader(Model):
    id: Name
    """What reports call it."""
    type: str
    description: str | None = None
    """What it looks for, for people."""
    weight: Amount = 1
    """Its share of a result's score."""
    must_pass: Flag = False
    """A miss fails the result, whatever its score."""


class FieldGrader(Grader):
    type: Literal["field"]
    """Tests parts of the output."""
    checks: tuple[Check, ...] = Field(min_length=1)
    """The tests, which must all pass."""


class ReferenceGrader(Grader):
    type: Literal["reference"]
    """Compares the output with what the case expects."""
    mode: Literal["equals", "each_mentioned"]
    """`equals` wants the same value. `each_mentioned` scores the share of items found."""
    expected: Path
    """A path in the case, such as expected.mentions."""
    path: Path = "final_reply"
    """The path in the output that is compared."""
    pass_at: Share = 1
    """For `each_mentioned`: the share that passes."""


class RubricGrader(Grader):
    type: Literal["rubric"]
    """Has a model judge the output."""
    rubric: Text
    """What a good output is like."""
    judge: Text | None = None
    """The model that judges. Default: the eval's `defaults.judge`."""
    examples: tuple[Any, ...] = ()
    """Up to 6. The judge sees them as written."""
    scale: Literal["pass_fail", "1_to_5"] = "pass_fail"
    """Whether the judge passes or fails the output, or rates it."""
    pass_at: Annotated[Amount, Field(ge=1, le=5)] = 4
    """For `1_to_5`: the rating that passes."""

    @model_validator(mode="after")
    def _few_examples(self) -> Self:
        if len(self.examples) > 6:
            raise ValueError(f"A rubric has up to 6 `examples`, and this has {len(self.examples)}.")
        return self


class CodeGrader(Grader):
    type: Literal["code"]
    """Runs a JavaScript function on the result."""
    code: Text
    """A JavaScript function's body over output, testCase, context."""


class ToolCallsGrader(Grader):
    type: Literal["tool_calls"]
    """Tests an agent's tool calls, those that were refused too."""
    must_call: Grants | None = None
    """Tools that must be called. Default: the case's `expected.tools`."""
    must_not_call: Grants | None = None
    """Tools that must not be. Default: the case's `expected.forbidden_tools`."""
    must_ask_first: Grants = ()
    """Tools that must not be called without asking first."""
    max_calls: Whole | None = None
    """The most calls in all."""
    args: tuple[ArgumentCheck, ...] = ()
    """Tests of the calls' arguments."""


class ConversationGrader(Grader):
    type: Literal["conversation_check"]
    """Tests the course of an agent's conversation."""
    max_turns: Count | None = None
    """The most turns that it may take."""
    max_agent_questions_per_turn: Whole | None = None
    """The most question marks in a reply, outside code and links."""
    final_reply: tuple[Test, ...] = ()
    """Tests that the last reply must pass."""

    @model_validator(mode="after")
    def _checks_something(self) -> Self:
        if not (self.max_turns or self.final_reply) and self.max_agent_questions_per_turn is None:
            raise ValueError(
                "Give it `max_turns`, `max_agent_questions_per_turn` or `final_reply`."
            )
        return self


class GoalGrader(Grader):
    type: Literal["goal_reached"]
    """Has a model judge whether the case's `input.goal` or `expected.outcome` was reached."""
    judge: Text | None = None
    """The model that judges. Default: the eval's `defaults.judge`."""
    guidance: Text | None = None
    """More for the judge to go by."""


class SchemaGrader(Grader):
    type: Literal["schema"]
    """Passes if a stage's payload fits its output schema."""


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
