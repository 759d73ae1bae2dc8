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
    """What messages and `sfg show --checks` call it."""
    type: CheckType
    """What is checked. That decides which of the other keys it takes."""
    when: (
        Annotated[
            tuple[Phase, ...],
            Field(min_length=1),
            BeforeValidator(listed),
        ]
        | None
    ) = None
    """`emit`: as the envelope is handed in. `after`: once the attempt has ended."""
    kind: QuestionKind | None = None
    """For `gate`: the kind of question that a person must have accepted."""
    basename: RepoPath | None = None
    """For `artifact`: the file's name."""
    path: RepoPath | None = None
    """For `artifact`: the file's path among the attempt's artifacts."""
    nonempty: Flag = False
    """For `artifact`: an empty file fails."""
    template: Name | None = None
    """For `artifact`: it must have text under each heading of templates/NAME.md."""
    run: Text | None = None
    """For `command`: what `bash -c` runs. Exit 0 passes."""
    cwd: RepoPath | None = None
    """For `command`: the folder to run in. Default: the worktree's root."""
    timeout_ms: Count | None = None
    """For `command`: its time limit. Default: the stage's."""
    items: Texts = ()
    """For `checklist`: what the envelope must attest."""
    path_fields: Texts = ()
    """For `checkout_changes`: payload fields that must list just the changed files."""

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

    mode: Literal["repair", "manual"]
    """`repair` starts another attempt, and `manual` opens a gate."""
    retry_safety: Literal["idempotent", "side_effecting"]
    """Whether the stage can safely run again. `repair` needs `idempotent`."""
    max_attempts: Count | None = None
    """For `repair`: the most attempts, the first one included."""
    counts: Literal["run", "round"] = "run"
    """Whether attempts count over the whole run, or since the stage last succeeded."""
    recipes: Flag = False
    """Show how an earlier run mended the same failure."""
    include_failed_checks: Flag = True
    """Show the next attempt the evidence."""

    @model_validator(mode="after")
    def _repair_is_safe_and_bounded(self) -> Self:
        if self.mode == "repair" and self.retry_safety != "idempotent":
            raise ValueError("`mode: repair` needs `retry_safety: idempotent`. Else use `manual`.")
        if self.mode == "repair" and self.max_attempts is None:
            raise ValueError("`mode: repair` needs `max_attempts`.")
        return self
