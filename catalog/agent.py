"""`agents/<id>.agent.yaml`: an agent that people talk to."""

from functools import cached_property
from typing import Literal

from pydantic import AliasChoices, Field

from sfg.catalog import grants
from sfg.catalog.model import Count, Flag, Model, Text, Texts


class AgentModel(Model):
    backend: Literal["pi", "builtin", "claude"] = "pi"
    id: Text | None = None
    thinking: Literal["off", "low", "medium", "high"] = "medium"

    @property
    def host(self) -> str:
        """`pi` names Stageflow's own loop, whose counterpart here is the builtin host."""
        return "claude" if self.backend == "claude" else "builtin"


class OwnTools(Model):
    groups: Texts = ()
    tools: Texts = ()


class Tools(Model):
    builtin: Texts = ()
    builtin_tools: Texts = ()
    mcp: dict[str, Texts] = Field(default_factory=dict)
    skills: Texts = ()
    browser: Flag = False
    sfg: OwnTools = Field(
        default_factory=OwnTools, validation_alias=AliasChoices(*grants.OWN_PREFIXES)
    )


class Approvals(Model):
    ask_first: Texts = ()
    timeout_minutes: Count = 30
    on_timeout: Literal["skip", "deny"] = "skip"


class Guardrails(Model):
    block_patterns: Texts = ()


class Evals(Model):
    groundedness: Flag = False


class Observability(Model):
    capture: Literal["off", "metadata", "full"] = "metadata"
    otlp: Flag = False


class Schedule(Model):
    cron: Text
    timezone: Text | None = None
    message: Text = "Scheduled check-in."


class Limits(Model):
    session_minutes: Count = 10
    max_turns: Count = 40
    cost_usd: float | None = None
    long_context: Literal["summarize", "truncate"] = "summarize"
    always_on: Flag = False


class Agent(Model):
    id: str
    name: Text
    description: str | None = None
    greeting: str | None = None
    enabled: Flag = False
    instructions: Text
    project_context: Flag = False
    execution: Literal["trusted-local", "sandbox"] = "trusted-local"
    model: AgentModel = Field(default_factory=AgentModel)
    tools: Tools = Field(default_factory=Tools)
    approvals: Approvals = Field(default_factory=Approvals)
    sub_agents: Texts = ()
    sub_agent_depth: Count = 1
    guardrails: Guardrails = Field(default_factory=Guardrails)
    evals: Evals = Field(default_factory=Evals)
    observability: Observability = Field(default_factory=Observability)
    schedule: Schedule | None = None
    limits: Limits = Field(default_factory=Limits)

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
