"""Stagecraft's `.devteam/config.yml`, as keys of sfg's manifest. Pure."""

import re
from collections.abc import Iterator
from typing import Any

from sfg.catalog.hosts import PROFILES, STAGECRAFT_NAMES

PATH = ".devteam/config.yml"
Steps = tuple[str, ...]

_STAGES = {
    "01": "requirements",
    "02": "design",
    "03": "clarification",
    "03b": "spec",
    "04": "build",
    "04b": "security-review",
    "04c": "red-team",
    "04d": "migration-safety",
    "05": "peer-review",
    "06": "qa",
    "06b": "accessibility",
    "06c": "observability",
    "06d": "verification",
    "06e": "performance",
    "06x": "accessibility-performance",
    "07": "acceptance",
    "08": "deploy",
    "09": "retrospective",
    "executable-spec": "spec",
    "accessibility-audit": "accessibility",
    "observability-gate": "observability",
    "verification-beyond-tests": "verification",
    "performance-budget": "performance",
    "sign-off": "acceptance",
}
_PACK = ("packs", "dev-team")
_COMPATIBLE = "openai-compat"
_RENAMED: dict[Steps, Steps] = {
    ("pipeline", "right_sizing"): (*_PACK, "right_sizing"),
    ("autonomy", "max_retries"): (*_PACK, "max_repairs"),
    ("autonomy", "max_parallel_stages"): ("concurrency", "stages"),
    ("hosts", _COMPATIBLE, "base_url"): ("providers", _COMPATIBLE, "base_url"),
    ("hosts", _COMPATIBLE, "api_key_env"): ("providers", _COMPATIBLE, "key_env"),
}


def entries(config: Any, above: Steps = ()) -> Iterator[tuple[Steps, Any]]:
    """Each value, after the keys that lead to it. A route's `{host, model}` is one value."""
    is_route = above[:1] == ("routing",) and isinstance(config, dict) and "host" in config
    if isinstance(config, dict) and not is_route:
        for key, value in config.items():
            yield from entries(value, (*above, key))
    else:
        yield above, config


def translated(steps: Steps, value: Any, areas: dict[str, Any]) -> list[tuple[Steps, Any]]:
    """Where the value goes in the manifest. Empty if it has no place there."""
    match steps:
        case ("pipeline", "verify", "test_command" | "lint_command" as key):
            return [((*_PACK, key.removesuffix("_command")), value or False)]
        case ("routing", "default_host"):
            route = _route(value)
            return [(("agent" if key == "host" else key,), route[key]) for key in route]
        case ("routing", "roles", role):
            return [((*steps[:2], role, key), item) for key, item in _route(value).items()]
        case ("routing", "stages", stage) if _stage(stage) in {*_STAGES.values()} - {"deploy"}:
            return [((*steps[:2], _stage(stage), key), v) for key, v in _route(value).items()]
        case ("routing", "review_fanout"):
            return [((*_PACK, "review_fanout"), [_route(item) for item in _listed(value)])]
        case ("pipeline", "skip_stages" | "force_stages" as key):
            return [((*_PACK, key), [_stage(str(item)) for item in _listed(value)])]
        case ("pipeline", "loop_build_role"):
            fitting = [name for name, area in areas.items() if area["role"] == value]
            return [((*_PACK, "solo_area"), name) for name in fitting[:1]]
        case ("hosts", "openai-compat", "models", role):
            at = ("model",) if role == "default" else ("routing", "roles", role, "model")
            return [(at, f"{_COMPATIBLE}/{value}")]
        case ("deploy", *_, "timeout_s" | "smoke_commands" | "environment" as key):
            return [((*_PACK, "deploy", key), value)]
        case ("deploy", "docker_compose", key):
            return [((*_PACK, "deploy", "docker-compose", key), value)]
        case ("deploy", _, *_):
            return [((*_PACK, *steps), value)]
    return [(_RENAMED[steps], value)] if steps in _RENAMED else []


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _stage(name: str) -> str:
    return _STAGES.get(re.sub(r"^stage-", "", name.lower()), name)


def _route(value: Any) -> dict[str, str]:
    given = value if isinstance(value, dict) else {"host": value}
    named = str(given.get("host"))
    route = {"host": STAGECRAFT_NAMES.get(named, named)}
    if model := given.get("model"):
        profile = PROFILES.get(route["host"])
        provider = _COMPATIBLE if named == _COMPATIBLE else profile and profile.provider
        route["model"] = f"{provider}/{model}" if provider else str(model)
    return route
