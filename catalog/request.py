"""What people ask for: a task, a request to run a pipeline on it, and a decision at a gate."""

import hashlib
import json
import re
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Discriminator, Field, Tag, ValidationInfo

from sfg.catalog.hosts import HostName
from sfg.catalog.manifest import BranchName, Labels
from sfg.catalog.model import Amount, Count, Flag, Model, Text, Texts, matching
from sfg.catalog.providers import ModelName

UNCLASSIFIED = "unclassified"
_IdentityPart = Annotated[str, matching(r"[^<>\x00-\x1f]*\w[^<>\x00-\x1f]*", "text without < or >")]


class GitIdentity(Model):
    name: _IdentityPart
    """The author's name."""
    email: _IdentityPart
    """The author's address."""


class Task(Model):
    """What the run is to achieve. Every stage is shown it."""

    id: Text | None = None
    """A name for it."""
    goal: Text | None = None
    """What is to be achieved."""
    context: str | None = None
    """What helps to know."""
    constraints: str | None = None
    """What the work must keep to."""
    input: dict[str, Any] = Field({})
    """Must fit each entry stage's input schema."""
    git_identity: GitIdentity | None = None
    """The author of the run's commits."""
    checkout: Text | None = None
    """From Stageflow. It can only be this repository: `.`"""
    repository: Text | None = None
    """From Stageflow. It can only be this repository, as owner/name."""
    ref: Text | None = None
    """With `repository`: the code to start from."""
    run_branch_template: BranchName | None = None
    """The result's branch, with `<runId>` and `<taskId>` filled in."""


class TaskFile(Task):
    """`*.task.yaml`."""

    id: Text
    """What requests and triggers name it by."""
    goal: Text


def _task_form(value: object) -> str:
    return "[inline]" if isinstance(value, dict | Task) else "[named]"


def _issue_number(value: object) -> object:
    found = re.fullmatch(r"#?([0-9]{1,15})", value.strip()) if isinstance(value, str) else None
    return int(found[1]) if found else value


_Issue = Annotated[Count, BeforeValidator(_issue_number, json_schema_input_type=Count | str)]


def _grantable(classes: tuple[str, ...]) -> tuple[str, ...]:
    named = tuple(word for text in classes for word in text.lower().replace(",", " ").split())
    if UNCLASSIFIED in named:
        raise ValueError(f"cannot have `{UNCLASSIFIED}`: such a ruling always waits for a person")
    return named


def _needed_without_fork(pipeline: str | None, info: ValidationInfo) -> str | None:
    if pipeline is None and info.data.get("fork", "invalid") is None:
        raise ValueError("is required")
    return pipeline


_Pipeline = Annotated[Text | None, AfterValidator(_needed_without_fork)]


def pull_request_in(base: object) -> int | None:
    """The number in a `base` such as `refs/pull/7/head`."""
    found = re.fullmatch(r"(?:[\w.-]+/)*pull/([0-9]{1,15})/\w+", str(base))
    return int(found[1]) if found else None


class Fork(Model):
    """The run that a request shares its earlier stages with."""

    run: Text
    """The run whose stages are shared."""
    stage: Text = Field(alias="from")
    """The first stage that runs again."""
    agent: HostName | None = None
    """The host for that stage and those after it."""
    model: ModelName | None = None
    """The model for the same stages."""


class Request(Model):
    """`runs/<id>.run.yaml`: asks for one run of a pipeline."""

    fork: Fork | None = None
    """Share another run's earlier stages."""
    pipeline: _Pipeline = Field(None, validate_default=True)
    """A pipeline's id or path. Required, except in a fork."""
    task: (
        Annotated[
            Annotated[Task, Tag("[inline]")] | Annotated[Text, Tag("[named]")],
            Discriminator(_task_form),
        ]
        | None
    ) = None
    """A task, or a task's id or path."""
    base: Text | None = None
    """The code to start from. Default: this commit."""
    branch: BranchName | None = None
    """Where the result goes. Default: sfg/<id>."""
    budget_usd: Amount | None = None
    """What the run may spend. Default: the manifest's `budget.run_usd`."""
    budget_tokens: Count | None = None
    """The same in tokens, for models with no known price."""
    budget_minutes: Amount | None = None
    """A cap on the run's working time."""
    allow_stages: Texts = ()
    """Grants these consequential stages."""
    generation: Annotated[Count, Field(lt=10**9)] = 1
    """Raise it to run again."""
    cancel: Flag = False
    """Cancels each unfinished generation."""
    runs_on: Labels = ()
    """Labels that its controller must carry."""
    deliver: Literal["pull-request", "comment"] | None = None
    """What the result becomes on GitHub."""
    issue: _Issue | None = None
    """The issue or pull request for its gates and its comment."""

    auto_rule: Annotated[Texts, AfterValidator(_grantable)] = ()
    """Rulings of these classes apply unasked, once for each stage."""
    until: Text | None = None
    """Wait for a person once this stage has ended."""
    event: dict[str, Any] | None = None
    """What a trigger saw. Stages get it."""

    @property
    def digest(self) -> str:
        """Changes with the request's meaning, and not with its formatting or `cancel`."""
        meaning = self.written()
        meaning.pop("cancel", None)
        return hashlib.sha256(json.dumps(meaning, sort_keys=True).encode()).hexdigest()


class DecisionFile(Model):
    """`runs/<name>.decision.yaml`: a person's answer to one gate."""

    run: Text
    """The run's id."""
    gate: Text
    """As `sfg status` prints it."""
    subject: Annotated[str, matching(r"[0-9a-fA-F]{7,40}", "a commit id of 7 digits or more")]
    """The code commit that was reviewed."""
    answer: Any
    """approve, reject, text or a structure, as the gate asks."""
    note: str | None = None
    """Why. The next attempt is told."""
    signature: str | None = None
    """As `sfg answer --write` makes it."""
