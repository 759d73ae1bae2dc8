"""An agent's definition, as far as the dashboard may show it."""

from typing import Any, NamedTuple

import yaml

from sfg.catalog import grants
from sfg.catalog.agent import Agent
from sfg.gitstore.definitions import Definition, Revision


class Held(NamedTuple):
    grant: str
    risk: str
    asks_first: bool


def held_by(agent: Agent) -> list[Held]:
    """One tool of a server that is granted whole has a row too, if it asks first."""
    singled_out = filter(agent.holds, map(grants.canonical, agent.approvals.ask_first))
    found = (Held(g, _risk(g), agent.must_ask(g)) for g in {*agent.grants, *singled_out})
    return sorted(found, key=lambda held: (not held.asks_first, held.risk == "read", held.grant))


def _risk(grant: str) -> str:
    if operation := grants.operation_of(grant):
        return operation.risk
    if grants.callee_of(grant):
        return "external"
    group = next((name for name, tools in grants.BUILTIN_GROUPS.items() if grant in tools), None)
    return group or "unknown"


def public(agent: Agent) -> dict[str, Any]:
    """Without the slug, since whoever knows that can open the web chat."""
    values = agent.written()
    values.get("web_chat", {}).pop("slug", None)
    return values


def settings(agent: Agent) -> str:
    """As YAML, without the instructions."""
    values = {key: value for key, value in public(agent).items() if key != "instructions"}
    return yaml.safe_dump(values, sort_keys=False, allow_unicode=True)


def state_of(definition: Definition) -> str:
    if definition.live is None:
        return "archived" if definition.archived else "invalid"
    return "enabled" if definition.live.agent.enabled else "disabled"


def summary(definition: Definition) -> dict[str, Any]:
    agent = definition.live.agent if definition.live else None
    return {
        "id": definition.id,
        "name": agent and agent.name,
        "state": state_of(definition),
        "path": definition.path,
        "revision": definition.live.number if definition.live else None,
        "model": agent and agent.model.id,
        "schedule": agent and public(agent).get("schedule"),
        "findings": [str(finding) for finding in definition.findings],
    }


def revision_json(revision: Revision) -> dict[str, Any]:
    return {key: value for key, value in revision._asdict().items() if key != "agent"}
