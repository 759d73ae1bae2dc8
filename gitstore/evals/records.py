"""What is written down of an eval's run. Plain values, as in `records`."""

from datetime import datetime
from typing import Any, Literal

from msgspec import Struct, field

from sfg.gitstore.records import FORMAT, Lease, Usage

EvalState = Literal["running", "completed", "failed", "cancelled", "budget_stopped"]


class Grade(Struct, frozen=True, kw_only=True):
    grader: str
    must_pass: bool = False
    score: float | None = None
    passed: bool = False
    reason: str = ""
    error: str | None = None
    """Why it could not tell. It then has no score."""


class Message(Struct, frozen=True):
    role: str
    text: str
    turn: int


class ToolCall(Struct, frozen=True):
    name: str
    args: dict[str, Any]
    policy_outcome: str | None
    turn: int


class Transcript(Struct, frozen=True):
    """The part of a result's output that sfg reads again. A stage has none."""

    messages: tuple[Message, ...] | None = None
    tool_calls: tuple[ToolCall, ...] = ()


class Result(Struct, frozen=True, kw_only=True):
    """One repeat of one case."""

    case: str
    position: int
    """The case's, among those of the run, from 0."""
    repeat: int
    case_digest: str
    passed: bool
    score: float | None
    problem: str | None = None
    """Why the conversation or the stage failed. It is then not graded."""
    warnings: tuple[str, ...] = ()
    latency_ms: int
    usage: Usage = field(default_factory=Usage)
    """The target's own."""
    overhead: Usage = field(default_factory=Usage)
    """That of the judges and the simulated user."""
    grades: tuple[Grade, ...] = ()
    test_case: dict[str, Any] = {}
    output: dict[str, Any] = {}


class GraderFigures(Struct, frozen=True, kw_only=True):
    graded: int
    passed: int
    errors: int
    mean_score: float | None


class EvalReport(Struct, frozen=True, kw_only=True):
    results: int
    passed: int
    pass_rate: float
    interval: tuple[float, float] | None
    cases: int
    pass_every_repeat: int
    """pass^k, as a number of cases."""
    pass_any_repeat: int
    """pass@k."""
    flaky: tuple[str, ...]
    latency_ms: dict[str, int]
    warnings: int
    graders: dict[str, GraderFigures]


class FailureGroup(Struct, frozen=True, kw_only=True):
    name: str
    description: str = ""
    results: tuple[tuple[str, int], ...]
    """Each a case and a repeat."""


class EvalRun(Struct, frozen=True, kw_only=True):
    format: int = FORMAT
    id: str
    """The eval's id, `.`, and a number."""
    eval: str
    label: str | None = None
    author: str
    state: EvalState = "running"
    message: str | None = None
    target: str
    """`agent:<id>`, or `stage:<pipeline>/<stage>`."""
    commit: str
    """All that was tested is read here: the target, the eval and its dataset."""
    dirty: bool = False
    revision: int | None = None
    revision_commit: str | None = None
    model: str | None = None
    judge: str | None = None
    user_model: str | None = None
    tools: str | None = None
    cases: int
    repeats: int
    pass_threshold: float
    max_cost_usd: float
    done: int = 0
    passed: bool = False
    usage: Usage = field(default_factory=Usage)
    """All that it spent, on work that was cut short too."""
    report: EvalReport | None = None
    groups: tuple[FailureGroup, ...] | None = None
    sort_usage: Usage = field(default_factory=Usage)
    lease: Lease | None = None
    created_at: datetime
    ended_at: datetime | None = None

    @property
    def planned(self) -> int:
        return self.cases * self.repeats
