"""Reading an agent's file, and the issues that make it invalid in any project."""

from collections.abc import Iterator
from datetime import UTC, datetime
from typing import Literal, NamedTuple

import regress

from sfg.catalog import cron, grants, names
from sfg.catalog.agent import LATER, Agent
from sfg.catalog.document import Node, parse
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Finding, Position, Report
from sfg.catalog.model import Location, examine
from sfg.catalog.text import listing, one_line, suggestion

SYNTAX = "agent.yaml_syntax"
_CODES = {
    "missing": "required",
    "extra_forbidden": "unknown_field",
    "greater_than": "too_small",
    "greater_than_equal": "too_small",
    "less_than": "too_big",
    **{kind: kind for kind in ("too_small", "too_big", "invalid_format")},
}
_LATER_GROUPS = (
    "evals.write evals.cleanup connections connections.cleanup memories memories.cleanup "
    "artifacts.read artifacts.write artifacts.cleanup artifacts.refresh"
)
_LATER_TOOLS = (
    "list_catalog get_stage run_files stage_action delete_runs save_trigger set_agent_enabled "
    "decide_agent_action write_pipeline write_stage write_task"
)
# Whether a pattern is ever due must not depend on the day that it is checked.
_EPOCH = datetime(2000, 1, 1, tzinfo=UTC)


class Remark(NamedTuple):
    """A finding that has no position yet."""

    steps: Location
    code: str
    message: str

    def placed(
        self, root: Node, severity: Literal["error", "warning"], at: Position | None = None
    ) -> Finding:
        steps = _as_written(root, self.steps)
        at = at or root.at(*steps)
        code = self.code if "." in self.code else f"agent.{self.code}"
        key = ".".join(map(str, steps))
        return Finding(at.path, at.line, at.column, code, self.message, severity, key)


def _as_written(root: Node, steps: Location) -> Location:
    match steps:
        case ["tools", "sfg", *rest] if not root.at("tools").child("sfg"):
            return ["tools", "stageflow", *rest]
        case ["channel", *rest] if root.at("channels").items and not root.child("channel"):
            return ["channels", 0, *rest]
    return steps


def parse_agent(path: str, content: bytes) -> tuple[Agent | None, list[Finding]]:
    """The agent if the file is valid, and else its issues."""
    report = Report()
    root = parse(path, content, report, SYNTAX)
    agent = read_agent(root, report) if root else None
    return None if report.errors else agent, report.errors


def read_agent(root: Node, report: Report) -> Agent | None:
    """As with `bind`, there may be an agent in spite of issues, for further checks."""
    if root.fields is None:
        message = "An agent is a mapping, with `id`, `name` and `instructions` at least."
        report.add(Remark((), "invalid_shape", message).placed(root, "error"))
        return None
    agent, faults = examine(Agent, _with_one_channel(root, report))
    for at, steps, kind, message in faults:
        code = _CODES.get(kind, "invalid_type" if kind.endswith("_type") else "invalid_value")
        report.add(Remark(steps, code, message).placed(root, "error", at))
    for remark in _issues(agent, root.path) if agent else ():
        report.add(remark.placed(root, "error"))
    return agent


def _with_one_channel(root: Node, report: Report) -> Node:
    """`channels`, a list of one at most, is the older form of `channel`."""
    fields = dict(root.fields or {})
    if (old := fields.pop("channels", None)) is None or old.data() in (None, []):
        return root.with_fields(fields)
    if "channel" in fields:
        code, message = "invalid_value", "`channels` is the older form of `channel`. Keep one."
    elif old.items is None:
        code, message = "invalid_type", "`channels` must be a list. Write `channel` instead."
    elif len(old.items) > 1:
        code, message = "too_big", "An agent has one channel at most. Keep one, as `channel`."
    else:
        return root.with_fields(fields | {"channel": old.items[0]})
    report.add(Remark(["channels"], code, message).placed(root, "error", root.key("channels")))
    return root.with_fields(fields)


def _issues(agent: Agent, path: str) -> Iterator[Remark]:
    if names.kind_of(path) == "agent" and names.stem(path) != agent.id:
        message = f"The id `{agent.id}` must be the file's name. Name it {agent.id}.agent.yaml."
        yield Remark(["id"], "id_mismatch", message)
    if agent.id in agent.sub_agents:
        steps: Location = ["sub_agents", agent.sub_agents.index(agent.id)]
        yield Remark(steps, "sub_agent_self", "An agent cannot be its own sub-agent. Remove it.")
    for i, sender in enumerate(agent.channel.allow_from if agent.channel else ()):
        if sender.isdecimal():
            message = f"A numeric Telegram id {LATER} Give an @name, or a phone number with `+`."
            yield Remark(["channel", "allow_from", i], "invalid_format", message)
    for check in (_servers, _own_tools, _approvals, _patterns, _schedule):
        yield from check(agent)


def _servers(agent: Agent) -> Iterator[Remark]:
    for server, tools in agent.tools.mcp.items():
        steps = ["tools", "mcp", server]
        if server.partition(".")[0] in grants.OWN_PREFIXES:
            message = f"`{server}` names sfg's own tools. Grant those under `tools.sfg`."
            yield Remark(steps, "mcp_name_reserved", message)
        elif not tools:
            yield Remark(steps, "too_small", f'List the tools of `{server}`, or "*" for all.')


def _own_tools(agent: Agent) -> Iterator[Remark]:
    own, every = agent.tools.sfg, grants.OPERATIONS.values()
    open_to_agents = [operation for operation in every if not operation.is_for_operators]
    for noun, named, known, grantable, later in (
        ("group", own.groups, grants.GROUPS, [o.group for o in open_to_agents], _LATER_GROUPS),
        ("tool", own.tools, grants.OPERATIONS, [o.name for o in open_to_agents], _LATER_TOOLS),
    ):
        for i, name in enumerate(named):
            steps: Location = ["tools", "sfg", f"{noun}s", i]
            if name in later.split():
                message = f"The {noun} `{name}` {LATER} `sfg tools list` shows what there is."
                yield Remark(steps, f"stageflow_{noun}_unknown", message)
            elif name not in known:
                shown = one_line(name, 80)
                hint = suggestion(shown, grantable) or " `sfg tools list` shows what there is."
                yield Remark(steps, f"stageflow_{noun}_unknown", f"No {noun} is `{shown}`.{hint}")
            elif name not in grantable:
                message = f"`{name}` is for people alone, and no agent may have it. Remove it."
                yield Remark(steps, "stageflow_operator_only", message)


def _approvals(agent: Agent) -> Iterator[Remark]:
    for i, asked in enumerate(agent.approvals.ask_first):
        prefix = grants.canonical(asked).removesuffix("*") if asked.endswith(".*") else None
        if not (agent.holds(asked) or (prefix and any(g.startswith(prefix) for g in agent.grants))):
            shown, held = one_line(asked, 80), sorted(agent.grants)
            hint = suggestion(shown, held) or f" It has: {listing(held) or 'no tools'}."
            message = f"`{shown}` is not granted, so there is nothing to ask about.{hint}"
            yield Remark(["approvals", "ask_first", i], "ask_first_not_granted", message)
    if not (agent.approvals.approvers.operators or agent.approvals.approvers.channel_ids):
        message = "Nobody could approve a call. Remove `operators: false`."
        yield Remark(["approvals", "approvers", "operators"], "invalid_value", message)


def _patterns(agent: Agent) -> Iterator[Remark]:
    for i, pattern in enumerate(agent.guardrails.block_patterns):
        steps: Location = ["guardrails", "block_patterns", i]
        if not pattern:
            yield Remark(steps, "too_small", "An empty pattern would block every reply.")
        try:
            regress.Regex(pattern)
        except (regress.RegressError, UnicodeError) as error:
            message = f"This is not a JavaScript regex without flags: {one_line(str(error))}."
            yield Remark(steps, "invalid_value", message)


def _schedule(agent: Agent) -> Iterator[Remark]:
    if (schedule := agent.schedule) is None:
        return
    try:
        if cron.next_after(schedule.cron, "UTC", _EPOCH) is None:
            yield Remark(["schedule", "cron"], "invalid_value", "No day fits this pattern.")
    except SfgError as error:
        yield Remark(["schedule", "cron"], "invalid_value", str(error))
    try:
        cron.zone(schedule.timezone or "UTC")
    except SfgError as error:
        yield Remark(["schedule", "timezone"], "invalid_value", str(error))
