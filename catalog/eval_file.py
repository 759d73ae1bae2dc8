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
    """What is tried."""
    agent: Text | None = None
    """For `agent`: its id."""
    pipeline: Text | None = None
    """For `stage`: its pipeline's id or path."""
    stage: Text | None = None
    """For `stage`: its id in that pipeline."""
    file: Text | None = None
    """For `stage`, in place of those two: the stage's own file."""
    task: Text | None = None
    """A task's id or path, for its goal and context."""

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
    """How often each case is tried, up to 10."""
    pass_threshold: Share = 0.8
    """The score that a result needs, and the pass rate that a run needs."""
    max_cost_usd: Annotated[float, Field(strict=True, gt=0)] | None = None
    """The cap on a run's cost. Default: 1 for an agent, 2 for a stage."""
    concurrency: Annotated[Count, Field(le=8)] | None = None
    """Results worked on at once, up to 8. Default: 2 for an agent, 4 for a stage."""
    model: ModelName | None = None
    """In place of the target's own."""
    judge: ModelName | None = None
    """The model that judges. Default: the manifest's `model`."""
    user_model: ModelName | None = None
    """Plays the user. Default: the judge."""


class ConversationRules(Model):
    mode: Mode = "script"
    """Whether the user's messages are the case's own, or a model writes them."""
    max_turns: Annotated[Count, Field(le=30)] = 8
    """The most messages that the user sends, up to 30."""
    turn_timeout_ms: Annotated[Count, Field(ge=5000, le=600_000)] = 120_000
    """How long the agent has for each reply, from 5,000 to 600,000."""
    tools: Literal["read_only", "mocked", "real"] = "read_only"
    """Only calls that read are run, unless it is `real`. `mocked` mocks reads too."""
    approvals: Literal["record_only", "deny", "auto_approve_read"] = "record_only"
    """For a call that must ask first: record it, deny it, or run it if it only reads."""
    read_only_tools: Grants = ()
    """MCP tools that only read, and so may run."""
    allow_real_tools: Flag = False
    """`tools: real` needs this, and `--allow-real-tools` too."""


class Budget(Model):
    """A result that takes more gets a warning."""

    latency_ms: Count | None = None
    """The time that one result should take at most."""
    cost_usd: Amount | None = None
    """What one result should cost at most."""


class EvalHeader(Model):
    refused: ClassVar = {"cases": "go in a file of their own, which `dataset` names."}

    version: Literal[1] = 1
    """The format's version."""
    id: EvalId
    """The file's name, in up to 63 of a-z, 0-9 and `-`."""
    name: Text | None = None
    """A name for people."""
    description: str | None = None
    """What it tests, for people."""
    type: Literal["capability", "regression"] = "capability"
    """A label. It changes nothing about a run."""
    target: Target
    """The agent or the stage that is tried."""
    dataset: Text
    """A .jsonl, .json or .csv file, relative to this one."""
    defaults: Defaults = Field(default_factory=Defaults)
    """How a run goes, unless the command line says otherwise."""
    conversation: ConversationRules = Field(default_factory=ConversationRules)
    """For an agent: how the user is played, and which tool calls run."""
    budget: Budget = Field(default_factory=Budget)
    """A result that takes more than this gets a warning, and can still pass."""

    @property
    def max_cost_usd(self) -> float:
        return self.defaults.max_cost_usd or (1 if self.target.kind == "agent" else 2)

    @property
    def concurrency(self) -> int:
        return self.defaults.concurrency or (2 if self.target.kind == "agent" else 4)


class EvalFile(EvalHeader):
    """Tries an agent or a stage on each case of a dataset, and grades what comes back."""

    graders: tuple[AnyGrader, ...] = Field(min_length=1, max_length=MOST_GRADERS)
    """What each result is graded by: 1 to 20."""
