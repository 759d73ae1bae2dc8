"""An agent in its project: what it names that is not there, and what its owner should know."""

from collections.abc import Iterator

from sfg.catalog import agent_builtins, briefs, connections, mcp
from sfg.catalog.agent import Agent, id_at
from sfg.catalog.agent_rules import Remark, read_agent
from sfg.catalog.catalog import Catalog
from sfg.catalog.connections_senders import FORMS, can_match
from sfg.catalog.document import Node
from sfg.catalog.findings import NOT_BUILT, Report
from sfg.catalog.providers import HOSTS_OWN
from sfg.catalog.text import one_line, suggestion
from sfg.catalog.tree import is_present, resolve

_READS_SESSIONS = {"get_agent_session", "list_agent_sessions"}


def agent_files(catalog: Catalog) -> dict[str, str]:
    """By id. Of two for one id, `.yaml` counts before `.yml`."""
    placed = ((id_at(path), path) for path in sorted(catalog.paths, reverse=True))
    return {agent_id: path for agent_id, path in placed if agent_id is not None}


def check_agent(catalog: Catalog, root: Node, report: Report) -> Agent | None:
    """Report every issue and warning. There may be an agent in spite of issues."""
    if (agent := read_agent(root, report)) is None:
        return None
    for remark in _clashes(agent, catalog, root.path):
        report.add(remark.placed(root, "error"))
    for remarks in (
        _model(agent, catalog),
        _names(agent, catalog),
        _channel(agent, catalog),
        _link(agent, catalog),
        _exposure(agent),
        _unbuilt(agent),
    ):
        for remark in remarks:
            report.add(remark.placed(root, "warning"))
    return agent


def _clashes(agent: Agent, catalog: Catalog, path: str) -> Iterator[Remark]:
    files = agent_files(catalog)
    if id_at(path) == agent.id and files.get(agent.id, path) != path:
        yield Remark(["id"], "exists", f"{files[agent.id]} defines this agent too. Keep one.")
    if agent.channel is None:
        return
    name, known = agent.channel.connection_id, _connections(catalog)
    if (found := known.get(name)) and found.provider not in connections.CHANNELS:
        message = f"A {found.provider} connection cannot be a channel. Choose another."
        yield Remark(["channel", "connection_id"], "invalid_value", message)
    for other, theirs in _channels(catalog).items():
        if other != agent.id and known.outlet(theirs) == known.outlet(name):
            message = (
                f"A connection, inbox or line serves one agent, and {files[other]} has it too."
            )
            yield Remark(["channel", "connection_id"], "channel_in_use", message)


def _readable(catalog: Catalog) -> Iterator[Agent]:
    roots = (catalog.document(file, "agent", Report()) for file in agent_files(catalog).values())
    return filter(None, (read_agent(root, Report()) for root in roots if root))


def _channels(catalog: Catalog) -> dict[str, str]:
    """The connection of each agent that has one."""
    return {agent.id: agent.channel.connection_id for agent in _readable(catalog) if agent.channel}


def _connections(catalog: Catalog) -> connections.ConnectionsFile:
    return connections.in_project(catalog.tree, Report()) or connections.ConnectionsFile()


def check_connections(catalog: Catalog, report: Report) -> None:
    """The root's connections.yaml. Its faults only warn while no agent has a channel."""
    own = Report()
    connections.in_project(catalog.tree, own)
    is_used = bool(own.findings and _channels(catalog))
    for finding in own.findings:
        report.add(finding if is_used else finding._replace(severity="warning"))


def _model(agent: Agent, catalog: Catalog) -> Iterator[Remark]:
    model = agent.model.id or catalog.manifest.model or HOSTS_OWN
    provider = one_line(model.partition("/")[0], 80)
    if provider == "cursor":
        message = (
            "`cursor/*` models have file and shell tools of their own, which no grant or approval "
            "holds back. Its sessions are refused: choose another model."
        )
        yield Remark(["model", "id"], "model_native_tools", message)
    elif model != HOSTS_OWN and catalog.manifest.api_of(provider) is None:
        message = f"sfg knows no provider `{provider}`. Add it to the manifest's `providers`."
        yield Remark(["model", "id"], "model_unknown", message)


def _names(agent: Agent, catalog: Catalog) -> Iterator[Remark]:
    servers = mcp.server_names(catalog.tree, catalog.machine) if agent.tools.mcp else []
    for server in (server for server in agent.tools.mcp if server not in servers):
        message = f"{mcp.PATH} has no server `{server}`.{suggestion(server, servers)}"
        yield Remark(["tools", "mcp", server], "mcp_server_unknown", message)
    for i, skill in enumerate(agent.tools.skills):
        places = (resolve(f"{folder}/{skill}/SKILL.md") for folder in briefs.SKILL_FOLDERS)
        if not any(place and is_present(catalog.tree, place) for place in places):
            message = (
                f"There is no {one_line(skill, 80)}/SKILL.md in {', '.join(briefs.SKILL_FOLDERS)}. "
                "Its sessions fail, unless the user has a skill of that name."
            )
            yield Remark(["tools", "skills", i], "skill_unknown", message)
    agents = [*agent_files(catalog), *agent_builtins.IDS]
    for i, callee in enumerate(agent.sub_agents):
        if callee not in agents:
            message = f"There is no agent `{callee}`.{suggestion(callee, agents)}"
            yield Remark(["sub_agents", i], "sub_agent_unknown", message)
    if agent.id in agent_builtins.IDS:
        message = f"This takes the place of the `{agent.id}` that comes with sfg."
        yield Remark(["id"], "builtin_replaced", message)


def _channel(agent: Agent, catalog: Catalog) -> Iterator[Remark]:
    if agent.channel is None:
        return
    known, name = _connections(catalog), one_line(agent.channel.connection_id, 80)
    if (found := known.get(name)) is None:
        hint = suggestion(name, [each.id for each in known.connections]) or (
            " Add it there, or to the one that SFG_CONNECTIONS_FILE names or $SFG_HOME holds."
        )
        message = f"The project's {connections.PATH} has no valid `{name}`.{hint}"
        yield Remark(["channel", "connection_id"], "connection_unknown", message)
    elif found.provider in FORMS:
        for i, sender in enumerate(agent.channel.allow_from):
            if not can_match(found.provider, sender):
                message = f"This admits nobody. Give {FORMS[found.provider].description}."
                yield Remark(["channel", "allow_from", i], "invalid_format", message)


def _link(agent: Agent, catalog: Catalog) -> Iterator[Remark]:
    """Also while either is disabled: enabling it would close the other's chat."""
    if not (agent.web_chat.enabled and (slug := agent.web_chat.slug)):
        return
    for other in _readable(catalog):
        if other.id != agent.id and other.web_chat.enabled and other.web_chat.slug == slug:
            message = f"`{other.id}` has this slug too. While both are enabled, the link is closed."
            yield Remark(["web_chat", "slug"], "web_chat_slug_shared", message)


def _exposure(agent: Agent) -> Iterator[Remark]:
    if agent.holds("bash") and agent.execution != "sandbox":
        key = "builtin" if "shell" in agent.tools.builtin else "builtin_tools"
        message = "`bash` reaches all that the user can. `execution: sandbox` confines it."
        yield Remark(["tools", key], "shell_not_path_confined", message)
    if agent.channel and not agent.channel.allow_from:
        message = "With nobody in `allow_from`, every message is dropped."
        yield Remark(["channel", "allow_from"], "channel_nobody_allowed", message)
    if agent.channel and "*" in agent.channel.allow_from:
        message = "`*` lets anybody talk to this agent, and spend on it."
        yield Remark(["channel", "allow_from"], "channel_open_to_anyone", message)
    if agent.approvals.approvers.channel_ids:
        message = "`channel_ids` has no effect: a call is never approved through a channel."
        yield Remark(["approvals", "approvers", "channel_ids"], "channel_approvers_unused", message)
    if agent.web_chat.enabled and not agent.web_chat.slug:
        message = "The web chat has no link without a `slug` of 16 to 32 random letters and digits."
        yield Remark(["web_chat", "slug"], "web_chat_slug_missing", message)
    if agent.web_chat.enabled and _READS_SESSIONS & {*agent.operations}:
        message = "It can read sessions, so a visitor could have it quote other people's messages."
        yield Remark(["web_chat", "enabled"], "web_chat_reads_conversations", message)


def _unbuilt(agent: Agent) -> Iterator[Remark]:
    if not agent.approvals.approvers.operators:
        message = "`operators: false` is not built yet. Operators still decide."
        yield Remark(["approvals", "approvers", "operators"], NOT_BUILT, message)
