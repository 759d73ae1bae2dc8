"""Why a message, a turn or a tool call came to nothing. Scripts match the code."""

from enum import StrEnum

from sfg.catalog.errors import SfgError


class Code(StrEnum):
    # What was asked for cannot be done.
    NOT_FOUND = "agent.not_found"
    REVISION_NOT_FOUND = "agent.revision_not_found"
    SESSION_NOT_FOUND = "agent.session_not_found"
    EXISTS = "agent.exists"
    CONFLICT = "agent.conflict"
    INVALID = "agent.invalid"
    ARCHIVED = "agent.archived"
    DISABLED = "agent.disabled"
    SESSION_BUSY = "agent.session_busy"
    LIMIT_REACHED = "agent.limit_reached"
    APPROVAL_FORBIDDEN = "agent.approval_forbidden"
    APPROVAL_NOT_PENDING = "agent.approval_not_pending"
    CHANNEL_IN_USE = "agent.channel_in_use"
    UNBOUND = "agent.unbound"

    # A turn failed.
    APPROVAL_EXPIRED = "agent.approval_expired"
    GUARDRAIL_BLOCKED = "agent.guardrail_blocked"
    MODEL_TIMEOUT = "agent.model_timeout"
    BACKEND_UNAVAILABLE = "agent.backend_unavailable"
    BACKEND_FAILED = "agent.backend_failed"
    SANDBOX_UNAVAILABLE = "agent.sandbox_unavailable"
    HOST_RESTARTED = "agent.host_restarted"
    REPLY_UNDELIVERED = "agent.reply_undelivered"

    # A call was refused.
    PATH_FORBIDDEN = "agent.path_forbidden"
    TOOL_NOT_GRANTED = "agent.tool_not_granted"
    ESCALATION = "agent.escalation"
    DELEGATE_NOT_ALLOWED = "agent.delegate_not_allowed"
    DELEGATE_DEPTH_EXCEEDED = "agent.delegate_depth_exceeded"


class AgentError(SfgError):
    def __init__(self, code: Code, message: str) -> None:
        super().__init__(f"{message} [{code}]")
        self.code, self.message = code, message
