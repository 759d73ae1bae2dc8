"""What an agent can be granted, and what each grant is called."""

from typing import Literal, NamedTuple

Risk = Literal["read", "write", "destructive", "external"]

BUILTIN_GROUPS = {
    "read": ("read", "grep", "find", "ls"),
    "write": ("write", "edit"),
    "shell": ("bash",),
}
BUILTIN_TOOLS = tuple(name for group in BUILTIN_GROUPS.values() for name in group)
OWN_PREFIXES = ("sfg", "stageflow")
"""Both name sfg's own tools. The first is the one that is stored and shown."""
_RECOVERIES = ("recover_manual_stage", "stop_manual_recovery")


class Operation(NamedTuple):
    """One of sfg's own tools. What it does is in `controller/operations`."""

    name: str
    group: str
    risk: Risk

    @property
    def decides_a_gate(self) -> bool:
        """Wider than `is_for_operators`: an agent may be granted the two for a recovery."""
        return self.group == "gates.decide" or self.name in _RECOVERIES

    @property
    def is_for_operators(self) -> bool:
        return self.group == "gates.decide" or self.name == "get_started"


_TABLE: dict[str, dict[Risk, str]] = {
    "discover": {
        "read": "get_started list_skills list_pipelines list_tasks list_models list_providers "
        "get_health preflight validate describe_pipeline list_project_mcp",
        "external": "probe_project_mcp",
    },
    "runs.read": {
        "read": "list_runs get_run export_run read_artifact wait_run list_stage_events "
        "tail_stage_log get_stage_verification get_envelope list_checkout_changes get_run_diff "
        "read_checkout_file compare_runs"
    },
    "runs.control": {
        "write": "start_run run_stage rerun fork_run retry_stage resume_stage "
        "recover_manual_stage stop_manual_recovery"
    },
    "runs.cleanup": {"destructive": "cancel_run abandon_stage delete_run gc_runs"},
    "gates.read": {"read": "list_waiting get_waiting_summary"},
    "gates.decide": {
        "write": "answer_gate decide_feedback_loop approve_agent_action deny_agent_action"
    },
    "triggers": {
        "read": "list_triggers get_trigger",
        "write": "create_trigger update_trigger set_trigger_enabled",
        "external": "fire_trigger",
    },
    "agents.read": {
        "read": "list_agents get_agent validate_agent list_agent_revisions get_agent_session "
        "list_agent_sessions"
    },
    "agents.manage": {
        "write": "create_agent save_agent enable_agent disable_agent restore_agent_revision"
    },
    "agents.cleanup": {"destructive": "archive_agent"},
    "agents.converse": {"external": "agent_chat", "write": "stop_agent_session"},
    "evals.read": {
        "read": "list_evals get_eval validate_eval get_eval_run list_eval_runs get_eval_results "
        "get_eval_result compare_eval_runs"
    },
    "evals.run": {"external": "run_eval sort_eval_failures", "write": "cancel_eval_run"},
    "pipelines.author": {
        "read": "read_pipeline",
        "write": "create_pipeline edit_pipeline create_stage edit_stage create_task edit_task",
    },
}
GROUPS = tuple(_TABLE)
OPERATIONS = {
    name: Operation(name, group, risk)
    for group, risks in _TABLE.items()
    for risk, names in risks.items()
    for name in names.split()
}


def own_grant(operation: str) -> str:
    return f"{OWN_PREFIXES[0]}.{operation}"


def sub_agent_grant(agent_id: str) -> str:
    return f"agent:{agent_id}"


def canonical(grant: str) -> str:
    """`sfg.get_run` for `stageflow.get_run`. Any other grant is itself."""
    prefix, dot, name = grant.partition(".")
    return own_grant(name) if dot and prefix in OWN_PREFIXES else grant


def meant_by(name: str) -> str:
    """The grant, for the other ways that people write a tool: `shell`, `get_run`, `sfg_get_run`."""
    prefix, _, rest = name.partition("_")
    if (operation := rest if prefix in OWN_PREFIXES else name) in OPERATIONS:
        return own_grant(operation)
    return "bash" if name == "shell" else canonical(name)


def operation_of(grant: str) -> Operation | None:
    prefix, _, name = grant.partition(".")
    return OPERATIONS.get(name) if prefix in OWN_PREFIXES else None


def callee_of(grant: str) -> str | None:
    return grant.removeprefix("agent:") if grant.startswith("agent:") else None


def only_reads(grant: str) -> bool:
    """False for an MCP server's tool, of which sfg cannot know."""
    operation = operation_of(grant)
    return operation.risk == "read" if operation else grant in BUILTIN_GROUPS["read"]
