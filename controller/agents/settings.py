"""The `SFG_*` variables that tune agents, and the names of all the others."""

import math
import os
from collections.abc import Iterator

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line, suggestion

_DEFAULTS = {
    "SFG_AGENT_SESSION_IDLE_MINUTES": 30,
    "SFG_AGENT_STALL_SECONDS": 180,
    "SFG_AGENT_SCHEDULE_TICK_INTERVAL_MS": 30_000,
}
SESSION = "SFG_SESSION"
_OTHERS = (
    *("SFG_HOME", "SFG_LABELS", "SFG_MCP_ENV_ALLOW", "SFG_WEB_TOKEN"),
    *("SFG_PUSH_TOKEN", "SFG_SIGNING_SECRET", "SFG_RETIRED_SECRETS", "SFG_APP_ID", "SFG_APP_KEY"),
    *("SFG_CONNECTIONS_FILE", "SFG_PUBLIC_CHAT_ORIGINS", "SFG_MCP_TOKEN", "SFG_SERVICE"),
)
_IN_A_STAGE = "SFG_PROCESS_TAG"


def _number(name: str) -> float:
    """Zero, or nothing, switches off what it times."""
    typed = os.environ.get(name, str(_DEFAULTS[name])).strip() or "0"
    try:
        if 0 <= (value := float(typed)) < 1e9:
            return value or math.inf
    except ValueError:
        pass
    raise SfgError(f"{name} must be a number, or 0 for never, not `{one_line(typed, 40)}`.")


def idle_seconds() -> float:
    return _number("SFG_AGENT_SESSION_IDLE_MINUTES") * 60


def stall_seconds() -> float:
    return _number("SFG_AGENT_STALL_SECONDS")


def schedule_seconds() -> float:
    return _number("SFG_AGENT_SCHEDULE_TICK_INTERVAL_MS") / 1000


def for_servers() -> dict[str, str]:
    """The variables that an MCP server's `${NAME}` may take."""
    names = os.environ.get("SFG_MCP_ENV_ALLOW", "").replace(",", " ").split()
    return {name: os.environ[name] for name in names if name in os.environ}


def is_in_a_stage() -> bool:
    """Whether a stage, or an agent's shell, has started this process."""
    return _IN_A_STAGE in os.environ


def unknown() -> Iterator[str]:
    """A warning for each variable that looks like a setting and has no effect."""
    known = [*_DEFAULTS, *_OTHERS]
    for name in () if is_in_a_stage() else sorted(os.environ):
        ours = name.replace("STAGEFLOW_", "SFG_", 1)
        if name.startswith("SFG_") and name not in known:
            yield f"{one_line(name)} is no setting of sfg's.{suggestion(name, known)}"
        elif name != ours and ours in known:
            yield f"{name} has no effect here. Set {ours}."
