"""A stage as it is written: a body that says what it does, and wiring that says when."""

from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field

from sfg.catalog import writes
from sfg.catalog.approvers import Approval
from sfg.catalog.caching import Cache
from sfg.catalog.checks import Check, QuestionKind, Recovery
from sfg.catalog.hosts import HostName
from sfg.catalog.manifest import Label, Placed, Sandbox, SecretName
from sfg.catalog.model import Count, Flag, Globs, Model, Name, Text, Texts, listed, matching
from sfg.catalog.providers import ModelName
from sfg.catalog.routes import Condition, Route
from sfg.catalog.versions import VersionRange

StageId = Annotated[
    str, matching(r"[A-Za-z0-9_][A-Za-z0-9_.-]{0,79}", "up to 80 letters, digits, `-`, `_` or `.`")
]
Names = Annotated[tuple[Name, ...], BeforeValidator(listed)]
StreamName = Annotated[str, matching(r"[a-z][a-z0-9_-]{0,39}", "a name in lower case, like web")]
Writes = Annotated[Globs, AfterValidator(writes.plain)]
JsonSchema = dict[str, Any]

NOT_IN_SFG = "is a Stageflow feature that sfg does not have. Remove it."
_CLONES = "was removed. Use a Clone Chain: `clone_cap` and `clone_mode` on the emitter."
_ROUTES = "was removed. Use `route` items with `if`."


def _valid_range(text: str) -> str:
    VersionRange.parse(text)
    return text


class Requirement(Model):
    """A program that must be on PATH before the run starts."""

    tool: Annotated[str, matching(r"\w[\w.+-]*", "a program's name")]
    """The program's name."""
    version: Annotated[str, AfterValidator(_valid_range)] | None = None
    """A range in npm's notation, such as `>=20` or `^1.2`."""


class Grant(Model):
    """A secret of the controller's that the stage may see."""

    name: SecretName
    """The secret's name, which is also the variable that the stage finds it in."""
    delivery: Literal["env"] | None = Field(None, alias="as")
    """How it is given. There is one way."""


def _grant(value: object) -> object:
    return {"name": value} if isinstance(value, str) else value


def _unique(names: tuple[str, ...]) -> tuple[str, ...]:
    if len(set(names)) < len(names):
        raise ValueError("must not repeat a name")
    return names


def _each_with_a_host(placements: tuple[Placed, ...]) -> tuple[Placed, ...]:
    if not all(placement.host for placement in placements):
        raise ValueError("must name a `host` in each item")
    return placements


class Port(Model):
    json_schema: JsonSchema = Field(alias="schema")
    """A JSON Schema of an object."""


class Io(Model):
    """JSON Schemas for the payload that a stage takes, and the one that it gives."""

    input: Port | None = None
    """What its parents' payloads must fit; for an entry stage, the task's `input`."""
    output: Port | None = None
    """What its own payload must fit."""


class Workstream(Model):
    """One of a stage's runs side by side. It may also change the stage's own `writes`."""

    paths: Writes | None = None
    """The files that it owns, and may change."""
    role: Name | None = None
    """Default: the stage's, else its own name."""


def _by_name(value: object) -> object:
    are_names = isinstance(value, list) and all(isinstance(name, str) for name in value)
    return {name: {} for name in value} if isinstance(value, list) and are_names else value


Workstreams = Annotated[
    dict[StreamName, Workstream],
    BeforeValidator(_by_name, json_schema_input_type=dict[str, Workstream] | list[str]),
]


class VerdictRule(Model):
    """The payload's `status` is PASS, WARN, FAIL or ESCALATE, and only the first two advance."""

    repair: Names = ()
    """Where a FAIL may go back to. The first is the default."""
    max_repairs: Annotated[int, Field(strict=True, ge=0, le=100)] = 2
    """How often a FAIL may send work back."""
    escalate_to: Name | None = None
    """The `on_call` stage that gives a ruling."""
    pass_if: Condition | None = None
    """What a PASS or a WARN must also say."""


class Body(Model):
    refused: ClassVar = dict.fromkeys(
        ("browser", "tools", "channels", "email", "artifacts", "function"), NOT_IN_SFG
    )

    system_prompt: Text | None = None
    """Makes this an agent stage."""
    run: Text | None = None
    """Makes this a command stage, run by `sh -e`."""
    ask: Text | None = None
    """Makes this a question for a person."""
    io: Io | None = None
    """Schemas of the payloads that it takes and gives."""
    model: ModelName | None = None
    """As provider/name. Default: the pipeline's, else the manifest's."""
    agent: HostName | None = None
    """The host that runs it."""
    timeout_ms: Count = 3_600_000
    """Wall-clock limit for each attempt."""
    secrets: Annotated[
        tuple[Annotated[Grant, BeforeValidator(_grant, json_schema_input_type=str | Grant)], ...],
        BeforeValidator(listed),
    ] = ()
    """The controller's variables that it may have."""
    keep: Globs = ()
    """Ignored files to hand on to later stages."""
    requires: tuple[Requirement, ...] = ()
    """Programs that must be on PATH."""
    gate_kinds: Annotated[tuple[QuestionKind, ...], BeforeValidator(listed)] = ()
    """The questions that it may ask a person."""
    verify: tuple[Check, ...] = Field((), min_length=1)
    """Checks that the controller runs."""
    consequential: Flag = False
    """Starts only on a grant."""

    role: Name | None = None
    """Its brief, roles/ROLE.md, joins the prompt."""
    skill: Name | None = None
    """A SKILL.md that joins the prompt."""
    mcp: Annotated[Texts, AfterValidator(_unique)] = ()
    """The servers of `.mcp.json` whose tools it is given."""
    hosts: Annotated[
        tuple[Placed, ...], BeforeValidator(listed), AfterValidator(_each_with_a_host)
    ] = ()
    """In place of `agent`: it runs once on each of these, side by side."""
    project_context: Flag | None = None
    """Give it AGENTS.md or CLAUDE.md."""
    writes: Writes | None = None
    """The only paths that it may change."""
    sandbox: Sandbox | None = None
    """Whether it is confined. Default: the manifest's `sandbox`."""
    network: Flag = True
    """False cuts it off, and so needs the sandbox."""
    queue: Label | None = None
    """With Temporal: the workers that may run it."""

    workstreams: Workstreams = Field({})
    """It runs once for each of these, side by side."""
    reads: Names = ()
    """Earlier stages whose envelopes it is given too."""
    templates: Names = ()
    """Each names a file, templates/NAME.md, that joins the prompt."""
    verdict: VerdictRule | None = None
    """Makes the payload's `status` decide whether the work goes on, or back."""
    skips: Flag = False
    """Its payload's `skip` says what is not needed, and why."""
    ignore: Writes = ()
    """New files to leave out, as if git ignored them."""
    discard: Flag = False
    """What it changes is not passed on."""
    cache: Cache = False
    """Reuse an earlier result for the same inputs."""


class Wiring(Model):
    entry: Flag = False
    """Marks a stage that starts the run."""
    on_call: Flag = False
    """Runs only when another stage escalates to it."""
    route: tuple[Route, ...] = Field((), min_length=1)
    """What follows it."""
    replay_safe: Flag = True
    """False keeps the stage out of every loop."""
    clone_cap: Count | None = None
    """The most clones that it may ask for."""
    clone_mode: Literal["parallel", "sequential"] | None = None
    """Whether its clones run side by side, or each from the one before it."""
    allow_empty: Flag = False
    """The Join goes on with no clones."""
    allow_failures: Flag = False
    """The Join goes on though clones failed."""
    on_verify_fail: Recovery | None = None
    """What follows a failed `after` check or a forbidden write. Default: it fails."""
    approval: Approval | None = None
    """Who must answer its gate, and how many."""
    on_conflict: Literal["gate", "stage"] = "gate"
    """Who settles a conflict between its parents' changes: a person, or the stage."""


class StageFile(Body):
    """The file that a pipeline's `uses` names."""

    refused: ClassVar = Body.refused | dict.fromkeys(
        Wiring.__annotations__, "is wiring. Move it to the stage's entry in the pipeline."
    )

    id: StageId
    """The file's name, without its ending."""


class StageEntry(Wiring, Body):
    """An item of `stages`: wiring, with a body or with `uses`."""

    refused: ClassVar = Body.refused | {
        "needs": "was removed. Give the parent a `route` to this stage.",
        "feedback_loop": "was removed. Use a `route` item with `type: loop`.",
        **dict.fromkeys(("fork", "route_select", "allow_none"), _ROUTES),
        **dict.fromkeys(("clonable", "clone_actions"), _CLONES),
    }

    id: StageId | None = None
    """Its name in routes and commands. With `uses`, the file's name by default."""
    uses: Text | None = None
    """A file with the body, relative to this one."""
