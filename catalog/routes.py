"""The edges of a pipeline: where work goes next, on what condition, and where it loops back."""

from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sfg.catalog.model import Count, Model, Text, listed

Ending = Literal["succeeded", "failed", "skipped"]
Operator = Literal["eq", "ne", "gt", "gte", "lt", "lte", "in", "not_in"]
_LOOP_KEYS = ("max_replays", "on_max_replays", "replay_session")


class Condition(Model):
    """A test of the source stage's payload: a comparison, or `all`, `any` or `not` of others."""

    field: Text | None = None
    """A dotted path into the payload."""
    op: Operator | None = None
    """How the field is compared with `value`."""
    value: Any = None
    """What to compare with: a list for `in` and `not_in`, else one value."""
    all: "tuple[Condition, ...] | None" = Field(None, min_length=1)
    """Holds if each of these does."""
    any: "tuple[Condition, ...] | None" = Field(None, min_length=1)
    """Holds if one of these does."""
    negated: "Condition | None" = Field(None, alias="not")
    """Holds if this does not."""

    @model_validator(mode="after")
    def _one_form(self) -> Self:
        comparison = [part is not None for part in (self.field, self.op, self.value)]
        others = [part is not None for part in (self.all, self.any, self.negated)]
        if (sum(comparison), sum(others)) not in ((3, 0), (0, 1)):
            raise ValueError("A condition is `{field, op, value}`, or one of `all`, `any`, `not`.")
        return self


class Route(Model):
    """A forward edge, or with `type: loop` a way to send work back."""

    to: Text
    """A stage's id."""
    on: Annotated[tuple[Ending, ...], BeforeValidator(listed)] = Field(("succeeded",), min_length=1)
    """The endings that lead along it."""
    condition: Condition | None = Field(None, alias="if")
    """A test of the stage's payload."""
    type: Literal["loop"] | None = None
    """`loop` lets the stage send work back to `to`, and needs the next three keys."""
    max_replays: Count | None = None
    """How often a loop may send work back."""
    on_max_replays: Literal["require_continue", "wait_for_human"] | None = None
    """Past that: fail, or open a gate."""
    replay_session: Literal["resume", "new_session"] | None = None
    """Whether an agent's conversation goes on."""

    @model_validator(mode="after")
    def _keys_fit_the_type(self) -> Self:
        given = [key for key in _LOOP_KEYS if getattr(self, key) is not None]
        if self.type is None and given:
            raise ValueError(f"`{given[0]}` belongs to a loop. Add `type: loop`, or remove it.")
        if self.type == "loop" and (missing := [key for key in _LOOP_KEYS if key not in given]):
            raise ValueError(f"A loop has no defaults. Add `{'`, `'.join(missing)}`.")
        if self.type == "loop" and "on" in self.model_fields_set:
            raise ValueError("A loop takes no `on`: its stage's verdict decides.")
        return self
