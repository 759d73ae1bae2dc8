"""What becomes of a tool call in an eval's session, where nobody is there to be asked."""

from typing import NamedTuple

from sfg.catalog import grants
from sfg.gitstore.sessions.records import Call, CallOutcome, Trial

# Each starts work that the eval's cap and its tool policy would not reach.
_NEVER = tuple(map(grants.own_grant, ("run_eval", "agent_chat", "fire_trigger")))
_ONLY_FOR_REAL = grants.own_grant("probe_project_mcp")


class Handling(NamedTuple):
    outcome: CallOutcome
    """`ran` means that the call is really to be made."""
    result: str = ""
    failed: bool = False


def handle(trial: Trial, call: Call, *, asks_first: bool) -> Handling:
    """For a call that has passed the path guard and is granted."""
    grant, is_real = grants.canonical(call.grant), trial.tools == "real"
    starts_programs = grants.callee_of(grant) is not None or grant == _ONLY_FOR_REAL
    if grant in _NEVER or (starts_programs and not is_real):
        return Handling("denied", "This tool is not available here. Do not try it again.", True)
    reads, mock = _reads(trial, grant), trial.mocks.get(grant) or trial.mocks.get(call.name)
    if asks_first and trial.approvals == "deny":
        return Handling("denied", "A person denied this call. Do not try it again.", True)
    if asks_first and not (reads and trial.approvals == "auto_approve_read"):
        if mock is not None:
            return Handling("would_ask_first", mock.text, mock.failed)
        return Handling("would_ask_first", "This call needs a person's approval, and has not run.")
    if mock is not None and not (reads and trial.tools == "read_only"):
        return Handling("mocked", mock.text, mock.failed)
    if reads or is_real:
        return Handling("ran")
    return Handling("stubbed", "The call was recorded, and has not run. There is no result.")


def _reads(trial: Trial, grant: str) -> bool:
    """An eval can vouch only for an MCP server's tool. What the others do, sfg knows."""
    server, dot, _ = grant.rpartition(".")
    if not dot or grants.operation_of(grant):
        return grants.only_reads(grant)
    return grant in trial.read_only_tools or f"{server}.*" in trial.read_only_tools
