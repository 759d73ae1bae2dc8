"""No escalation: an agent cannot hand out more than it holds."""

from sfg.catalog import grants
from sfg.catalog.agent import Agent


def excess(target: Agent, holder: Agent) -> list[str]:
    """What the target may do and the holder may not, each in a few words."""
    # Servers are compared by name: as grants, `a.*` would seem to cover the server `a.b`.
    found = [
        *(f"the tool {name}" for name in target.builtin_tools if name not in holder.builtin_tools),
        *(
            f"the tool {grants.own_grant(name)}"
            for name in target.operations
            if name not in holder.operations
        ),
        *(
            f"all the tools of {server}" if tool == "*" else f"the tool {server}.{tool}"
            for server, tools in target.tools.mcp.items()
            for tool in tools
            if not {tool, "*"} & {*holder.tools.mcp.get(server, ())}
        ),
        *(f"the sub-agent {name}" for name in target.sub_agents if name not in holder.sub_agents),
        *(f"the skill {name}" for name in target.tools.skills if name not in holder.tools.skills),
    ]
    # The holder may have to ask about one tool of a server, all of which the target has.
    named = target.grants | {*map(grants.canonical, holder.approvals.ask_first)}
    found += [
        f"{grant} without asking first"
        for grant in sorted(named)
        if target.holds(grant)
        and holder.holds(grant)
        and holder.must_ask(grant)
        and not target.must_ask(grant)
    ]
    if target.tools.browser and not holder.tools.browser:
        found.append("the browser")
    if target.sub_agents and target.sub_agent_depth > holder.sub_agent_depth:
        found.append(f"a `sub_agent_depth` of {target.sub_agent_depth}")
    if holder.execution == "sandbox" and target.execution != "sandbox":
        found.append("execution outside the sandbox")
    return found
