"""`verify` and `on_verify_fail`: what the controller checks, and what a miss leads to."""

from typing import Annotated, Literal, Self

from pydantic import BeforeValidator, Field, field_validator, model_validator

from sfg.catalog.model import Count, Flag, Model, Name, RepoPath, Text, Texts, listed

QuestionKind = Literal["free_text", "confirm", "artifact_backed", "multi_question"]
Phase = Literal["emit", "after"]
CheckType = Literal[
    "gate", "artifact", "command", "checklist", "payload_schema", "checkout_changes"
]

# For each type: the keys that it needs, and those that it may have besides.
_KEYS: dict[str, tuple[set[str], set[str]]] = {
    "gate": ({"kind"}, set()),
    "artifact": ({"when"}, {"basename", "path", "nonempty", "template"}),
    "command": ({"run"}, {"cwd", "timeout_ms"}),
    "checklist": ({"items"}, set()),
    "payload_schema": (set(), set()),
    "checkout_changes": (set(), {"path_fields"}),
}


class Check(Model):
    id: Text
    type: CheckType
    when: (
        Annotated[
            tuple[Phase, ...],
            Field(min_length=1),
            BeforeValidator(listed, json_schema_input_type=Phase | list[Phase]),
        ]
        | None
    ) = Field(None, description="`emit`: as the envelope is handed in. `after`: once it ends.")
    kind: QuestionKind | None = None
    basename: RepoPath | None = None
    path: RepoPath | None = None
    nonempty: Flag = False
    template: Name | None = Field(None, description="It must have this template's headings.")
    run: Text | None = None
    cwd: RepoPath | None = None
    timeout_ms: Count | None = None
    items: Texts = ()
    path_fields: Texts = ()

    @property
    def phases(self) -> tuple[Phase, ...]:
        return self.when or (("emit",) if self.type == "gate" else ("after",))

    @property
    def artifact(self) -> str:
        return self.path or self.basename or ""

    @field_validator("type", mode="before")
    @classmethod
    def _supported(cls, value: object) -> object:
        if value in ("browser_login", "function"):
            raise ValueError(f"sfg has no `{value}` checks. Use a `command` check.")
        return value

    @model_validator(mode="after")
    def _keys_fit_the_type(self) -> Self:
        needed, optional = _KEYS[self.type]
        if missing := sorted(key for key in needed if not getattr(self, key)):
            raise ValueError(f"A check of type `{self.type}` needs `{missing[0]}`.")
        if stray := sorted(self.model_fields_set - needed - optional - {"id", "type", "when"}):
            raise ValueError(f"A check of type `{self.type}` takes no `{stray[0]}`.")
        if self.type == "artifact" and not self.artifact:
            raise ValueError("An artifact check needs `path` or `basename`.")
        if "emit" in self.phases and self.type not in ("gate", "artifact"):
            raise ValueError(f"A check of type `{self.type}` can only run `after`.")
        if self.template and "after" not in self.phases:
            raise ValueError("A `template` is checked `after`. Add that to `when`.")
        if len(set(self.items)) < len(self.items):
            raise ValueError("A checklist's `items` must all differ.")
        return self


class Recovery(Model):
    """What follows when an `after` check fails."""

    mode: Literal["repair", "manual"] = Field(description="Try again unasked, or wait.")
    retry_safety: Literal["idempotent", "side_effecting"]
    max_attempts: Count | None = Field(None, description="Counts the stage's every attempt.")
    counts: Literal["run", "round"] = Field("run", description="`round`: since it last succeeded.")
    recipes: Flag = Field(False, description="Show how an earlier run mended the same failure.")
    include_failed_checks: Flag = Field(True, description="Show the next attempt the evidence.")

    @model_validator(mode="after")
    def _repair_is_safe_and_bounded(self) -> Self:
        if self.mode == "repair" and self.retry_safety != "idempotent":
            raise ValueError("`mode: repair` needs `retry_safety: idempotent`. Else use `manual`.")
        if self.mode == "repair" and self.max_attempts is None:
            raise ValueError("`mode: repair` needs `max_attempts`.")
        return self
