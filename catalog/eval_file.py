"""`evals/<id>.eval.yaml`, as it is written."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import Field, model_validator

from sfg.catalog.eval_graders import AnyGrader, Grants, Share
from sfg.catalog.model import Amount, Count, Flag, Model, Text, matching
from sfg.catalog.providers import ModelName

MOST_REPEATS = 10
MOST_GRADERS = 20
EvalId = Annotated[
    str, matching(r"[a-z0-9][a-z0-9-]{0,62}", "up to 63 of a-z, 0-9 and `-`, as in refund-rules")
]
Mode = Literal["script", "simulated"]


class Target(Model):
    kind: Literal["agent", "stage"]
    agent: Text | None = None
    pipeline: Text | None = Field(None, description="A pipeline's id or path.")
    stage: Text | None = None
    file: Text | None = Field(None, description="A stage's file.")
    task: Text | None = Field(None, description="A task's id or path, for its goal and context.")

    @model_validator(mode="after")
    def _names_one_thing(self) -> Self:
        given = self.model_fields_set - {"kind"}
        if self.kind == "agent" and given != {"agent"}:
            raise ValueError("A target of `kind: agent` has `agent`, and nothing else.")
        if self.kind == "stage" and given - {"task"} not in ({"pipeline", "stage"}, {"file"}):
            raise ValueError("A target of `kind: stage` has `pipeline` and `stage`, or `file`.")
        return self


class Defaults(Model):
    repeats: Annotated[Count, Field(le=MOST_REPEATS)] = 3
    pass_threshold: Share = 0.8
    max_cost_usd: Annotated[float, Field(strict=True, gt=0)] | None = Field(
        None, description="Default: 1 for an agent, 2 for a stage."
    )
    concurrency: Annotated[Count, Field(le=8)] | None = Field(
        None, description="Default: 2 for an agent, 4 for a stage."
    )
    model: ModelName | None = Field(None, description="In place of the target's own.")
    judge: ModelName | None = Field(None, description="Default: the manifest's model.")
    user_model: ModelName | None = Field(None, description="Plays the user. Default: the judge.")


class ConversationRules(Model):
    mode: Mode = "script"
    max_turns: Annotated[Count, Field(le=30)] = 8
    turn_timeout_ms: Annotated[Count, Field(ge=5000, le=600_000)] = 120_000
    tools: Literal["read_only", "mocked", "real"] = "read_only"
    approvals: Literal["record_only", "deny", "auto_approve_read"] = "record_only"
    read_only_tools: Grants = Field((), description="MCP tools that only read, and so may run.")
    allow_real_tools: Flag = False


class Budget(Model):
    """A result that takes more gets a warning."""

    latency_ms: Count | None = None
    cost_usd: Amount | None = None


class EvalHeader(Model):
    refused: ClassVar = {"cases": "go in a file of their own, which `dataset` names."}

    version: Literal[1] = 1
    id: EvalId
    name: Text | None = None
    description: str | None = None
    type: Literal["capability", "regression"] = "capability"
    target: Target
    dataset: Text = Field(description="A .jsonl, .json or .csv file, relative to this one.")
    defaults: Defaults = Field(default_factory=Defaults)
    conversation: ConversationRules = Field(default_factory=ConversationRules)
    budget: Budget = Field(default_factory=Budget)

    @property
    def max_cost_usd(self) -> float:
        return self.defaults.max_cost_usd or (1 if self.target.kind == "agent" else 2)

    @property
    def concurrency(self) -> int:
        return self.defaults.concurrency or (2 if self.target.kind == "agent" else 4)


class EvalFile(EvalHeader):
    """Tries an agent or a stage on each case of a dataset, and grades what comes back."""

    graders: tuple[AnyGrader, ...] = Field(min_length=1, max_length=MOST_GRADERS)
