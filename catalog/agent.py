"""`agents/<id>.agent.yaml`: an agent that people talk to. `agent_rules` checks it further."""

import re
from functools import cached_property
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, AliasChoices, BeforeValidator, Field

from sfg.catalog import grants, names
from sfg.catalog.model import Count, FaultError, Flag, Model, Text, Texts, listed, matching
from sfg.catalog.providers import ModelName
from sfg.catalog.text import one_line

FOLDER = "agents"
ID = re.compile(r"[a-z][a-z0-9_]{0,63}")
RESERVED_IDS = ("sessions", "approvals", "new")
MOST_ITEMS, MOST_PATTERNS, PATTERN_CHARS = 500, 100, 1_000
LATER = "is a later addition to Stageflow, which sfg does not have."


def path_of(agent_id: str) -> str:
    return f"{FOLDER}/{agent_id}.agent.yaml"


def id_at(path: str) -> str | None:
    """The agent that a file would define. None for one whose name or place defines none."""
    is_placed = path.rpartition("/")[0] == FOLDER and names.kind_of(path) == "agent"
    return names.stem(path) if is_placed else None


def _at_most(most: int, unit: str) -> AfterValidator:
    def check(value: Any) -> Any:
        if len(value) > most:
            raise FaultError("too_big", f"may have {most:,} {unit} at most, not {len(value):,}")
        return value

    return AfterValidator(check)


def _between(least: int, most: int) -> AfterValidator:
    def check(number: int) -> int:
        if not least <= number <= most:
            kind = "too_small" if number < least else "too_big"
            raise FaultError(kind, f"must be from {least} to {most:,}, not {number:,}")
        return number

    return AfterValidator(check)


def _distinct(items: tuple[str, ...]) -> tuple[str, ...]:
    if twice := next((item for i, item in enumerate(items) if item in items[:i]), None):
        raise FaultError("invalid_value", f"has `{one_line(twice, 80)}` twice")
    return items


def _not_reserved(name: str) -> str:
    if name in RESERVED_IDS:
        raise FaultError("invalid_value", f"The id `{name}` is reserved. Choose another.")
    return name


def _later(*keys: str) -> dict[str, str]:
    return dict.fromkeys(keys, f"{LATER} Remove it.")


_MANY = BeforeValidator(listed)
_FEW, _ONCE = _at_most(MOST_ITEMS, "items"), AfterValidator(_distinct)
_Names = Annotated[Texts, _FEW]
_Blurb = Annotated[str, _at_most(500, "characters")]
_Id = Annotated[
    str, matching(ID.pattern, "up to 64 small letters, digits and `_`, with a letter first")
]
_Group = Literal["read", "write", "shell"]
_Builtin = Literal["read", "grep", "find", "ls", "write", "edit", "bash"]
_Server = Annotated[str, matching(r"[A-Za-z0-9_.-]{1,64}", "up to 64 letters, digits and `_.-`")]
_Slug = Annotated[
    str, matching(r"[a-z0-9]{16,32}", "16 to 32 small letters and digits", is_secret=True)
]


class Section(Model):
    passed_over: ClassVar = ()  # In `model: {name: x}`, `name` is a mistake for `id`.


class AgentModel(Section):
    backend: Literal["pi", "builtin", "claude"] = "pi"
    """`pi` and `builtin` are both the builtin host. `claude` is Claude Code."""
    id: ModelName | None = None
    """As provider/name. Default: the manifest's `model`."""
    thinking: Literal["off", "low", "medium", "high"] = "medium"
    """How much the model reasons before it answers."""

    @property
    def host(self) -> str:
        """`pi` names Stageflow's own loop, whose counterpart here is the builtin host."""
        return "claude" if self.backend == "claude" else "builtin"


class OwnTools(Section):
    groups: _Names = ()
    """Whole groups, such as `runs.read`. `sfg tools list` shows them."""
    tools: _Names = ()
    """Single tools, such as `retry_stage`."""


class Tools(Section):
    refused: ClassVar = _later("functions") | {
        "stageflow": "is another name for `sfg`, which is here too. Keep one."
    }

    builtin: Annotated[tuple[_Group, ...], _MANY, _FEW, _ONCE] = ()
    """Groups of tools: `read` (read, grep, find, ls), `write` (write, edit), `shell`."""
    builtin_tools: Annotated[tuple[_Builtin, ...], _MANY, _FEW, _ONCE] = ()
    """Any of those tools, singly."""
    mcp: Annotated[dict[_Server, _Names], _at_most(100, "servers")] = Field(default_factory=dict)
    """For each server of `.mcp.json` its tools, or "*" for all."""
    skills: _Names = ()
    """The names of the skills that it is given."""
    browser: Flag = False
    """Has no effect."""
    sfg: OwnTools = Field(
        default_factory=OwnTools, validation_alias=AliasChoices(*grants.OWN_PREFIXES)
    )
    """sfg's own tools. `stageflow` is another name for `sfg`; give one."""


class Approvers(Section):
    operators: Flag = True
    """Has no effect: operators always decide."""
    channel_ids: _Names = ()
    """Has no effect: a call is never approved through a channel."""


class Approvals(Section):
    ask_first: _Names = ()
    """Grants whose calls wait for a person."""
    approvers: Approvers = Field(default_factory=Approvers)
    """Has no effect: operators always decide."""
    timeout_minutes: Annotated[Count, _between(1, 10_080)] = 30
    """How long a call waits for its answer, up to a week."""
    on_timeout: Literal["skip", "deny"] = "skip"
    """`skip` goes on without the call, and `deny` fails the turn."""


class Guardrails(Section):
    block_patterns: Annotated[
        tuple[Annotated[str, _at_most(PATTERN_CHARS, "characters to a pattern")], ...],
        _MANY,
        _at_most(MOST_PATTERNS, "patterns"),
    ] = ()
    """JavaScript regexes, without flags, that no reply may match."""


class Evals(Section):
    groundedness: Flag = False
    """Score how far the tools' results back each reply."""


class Observability(Section):
    capture: Literal["off", "metadata", "full"] = "metadata"
    """How much of a turn its trace holds."""
    otlp: Flag = False
    """Send its traces to an OpenTelemetry collector."""


class Channel(Section):
    refused: ClassVar = _later("access")

    connection_id: Text
    """An id in `connections.yaml`."""
    allow_from: Annotated[_Names, _ONCE] = ()
    """The senders who are answered, or "*" for anybody. Default: nobody."""


class WebChat(Section):
    refused: ClassVar = _later("access", "public_tools")

    enabled: Flag = False
    """Serve the page, for as long as the agent is enabled too."""
    slug: _Slug | None = None
    """The secret part of the page's address: 16 to 32 random small letters and digits."""
    rate_limit_per_minute: Annotated[Count, _between(1, 120)] = 10
    """How many messages a visitor may send in a minute, up to 120."""
    max_message_chars: Annotated[Count, _between(1, 20_000)] = 4_000
    """The longest message that a visitor may send, up to 20,000."""


class Schedule(Section):
    cron: Annotated[Text, _at_most(500, "characters")]
    """Five fields, six with seconds first, or a nickname such as `@daily`."""
    timezone: Text | None = None
    """An IANA zone. Default: the machine's."""
    message: Text = "Scheduled check-in."
    """What the agent is sent each time."""


class Limits(Section):
    session_minutes: Annotated[Count, _between(1, 1_440)] = 10
    """How long a conversation takes messages, up to a day."""
    max_turns: Annotated[Count, _between(1, 1_000)] = 40
    """How many messages a conversation takes, up to 1,000."""
    cost_usd: Annotated[float, Field(strict=True, gt=0, allow_inf_nan=False)] | None = None
    """What one conversation may spend."""
    long_context: Literal["summarize", "truncate"] = "summarize"
    """Whether turns that no longer fit are kept as a line each, or dropped."""
    always_on: Flag = False
    """Drops the limits on minutes and turns, and counts the last 24 hours' cost."""


class Agent(Section):
    refused: ClassVar = _later("memories", "ui")

    id: Annotated[_Id, AfterValidator(_not_reserved)]
    """The file's name: up to 64 small letters, digits and `_`, with a letter first."""
    name: Annotated[Text, _at_most(120, "characters")]
    """What people see. Up to 120 characters."""
    description: _Blurb | None = None
    """What it is for, in up to 500 characters."""
    greeting: _Blurb | None = None
    """Shown as a chat opens. Up to 500 characters."""
    enabled: Flag = False
    """Only an enabled agent takes messages."""
    instructions: Text
    """Its system prompt."""
    project_context: Flag = False
    """Give it AGENTS.md or CLAUDE.md."""
    execution: Literal["trusted-local", "sandbox"] = "trusted-local"
    """`sandbox` confines what it runs."""
    model: AgentModel = Field(default_factory=AgentModel)
    """Its host and model."""
    tools: Tools = Field(default_factory=Tools)
    """What it is granted. By default, nothing."""
    approvals: Approvals = Field(default_factory=Approvals)
    """Which of its calls wait for a person, and for how long."""
    sub_agents: Annotated[tuple[_Id, ...], _MANY, _FEW, _ONCE] = ()
    """The ids of the agents that it may call."""
    sub_agent_depth: Annotated[Count, _between(1, 5)] = 1
    """How long a chain of agents calling agents may get, up to 5."""
    guardrails: Guardrails = Field(default_factory=Guardrails)
    """What its replies must not hold."""
    evals: Evals = Field(default_factory=Evals)
    """Scores that are given to each of its replies."""
    observability: Observability = Field(default_factory=Observability)
    """What its traces hold, and whether they are exported."""
    channel: Channel | None = None
    """Where people write to it: Slack, Telegram, e-mail or iMessage."""
    web_chat: WebChat = Field(default_factory=WebChat)
    """A public page on which to talk to it."""
    schedule: Schedule | None = None
    """When it is sent a message unasked."""
    limits: Limits = Field(default_factory=Limits)
    """How long a conversation may go on, and what it may cost."""

    def written(self) -> dict[str, Any]:
        """As it is saved: in the order above, and without defaults other than `enabled`."""
        values = super().written() | {"enabled": self.enabled}
        return {key: values[key] for key in Agent.model_fields if key in values}

    @property
    def meaning(self) -> dict[str, object]:
        """Equal for two files that differ only in how they are written."""
        values = self.model_dump(mode="json")
        values["model"]["backend"] = self.model.host
        values["approvals"]["ask_first"] = list(map(grants.canonical, self.approvals.ask_first))
        return {key: _unordered(value) for key, value in values.items()}

    @cached_property
    def builtin_tools(self) -> tuple[str, ...]:
        grouped = {name for group in self.tools.builtin for name in grants.BUILTIN_GROUPS[group]}
        held = grouped | {*self.tools.builtin_tools}
        return tuple(name for name in grants.BUILTIN_TOOLS if name in held)

    @cached_property
    def operations(self) -> tuple[str, ...]:
        """The names of those of sfg's own tools that it holds."""
        own = self.tools.sfg
        return tuple(
            name
            for name, operation in grants.OPERATIONS.items()
            if (name in own.tools or operation.group in own.groups)
            and not operation.is_for_operators
        )

    @cached_property
    def grants(self) -> frozenset[str]:
        """A server all of whose tools it holds is there as `server.*`."""
        return frozenset(
            [
                *self.builtin_tools,
                *map(grants.own_grant, self.operations),
                *map(grants.sub_agent_grant, self.sub_agents),
                *(f"{server}.{tool}" for server, tools in self.tools.mcp.items() for tool in tools),
            ]
        )

    def holds(self, grant: str) -> bool:
        return _covers(self.grants, grant)

    def must_ask(self, grant: str) -> bool:
        asked = frozenset(map(grants.canonical, self.approvals.ask_first))
        return grant == "bash" or _covers(asked, grant)


def _covers(listed: frozenset[str], grant: str) -> bool:
    grant = grants.canonical(grant)
    return grant in listed or any(g.endswith(".*") and grant.startswith(g[:-1]) for g in listed)


def _unordered(value: object) -> object:
    """No list in an agent's file has an order that matters."""
    if isinstance(value, dict):
        return {key: _unordered(item) for key, item in value.items()}
    return frozenset(value) if isinstance(value, list) else value
