"""The command with which a person sends what a tool may not."""

import json
import shlex
from collections.abc import Iterator, Mapping
from typing import Any

from sfg.gitstore.inbox_records import DecisionEntry, InboxEntry, OrderEntry

_Option = tuple[str, Any]
"""True stands for a flag. None and False leave the option out."""


def command_for(entry: InboxEntry) -> str:
    match entry:
        case DecisionEntry():
            options = [("--subject", entry.subject[:12]), ("--note", entry.note)]
            return _command("answer", [entry.run, entry.gate, _typed(entry.answer)], options)
        case OrderEntry():
            return _command(
                entry.verb, [entry.run, entry.stage], [("--failed", entry.failed_clones)]
            )
    asked = entry.request
    terms = [("--detach", True), ("--id", entry.run), *_terms(asked)]
    if fork := asked.get("fork"):
        return _command("fork", [fork["run"]], [*_fork(asked), *terms])
    task = asked.get("task") or {}
    is_only_a_goal = task.keys() <= {"goal"}
    given = ("--goal", task.get("goal")) if is_only_a_goal else ("--task", "FILE")
    return _command("run", [asked.get("pipeline")], [*terms, given])


def _terms(asked: Mapping[str, Any]) -> Iterator[_Option]:
    yield "--until", asked.get("until")
    yield "--budget-usd", asked.get("budget_usd")
    yield from (("--allow-stage", stage) for stage in asked.get("allow_stages", ()))
    yield from (("--auto-rule", kind) for kind in asked.get("auto_rule", ()))


def _fork(asked: Mapping[str, Any]) -> Iterator[_Option]:
    fork, task = asked["fork"], asked.get("task") or {}
    yield from ((f"--{key}", fork.get(key)) for key in ("from", "agent", "model"))
    yield "--today", bool(asked.get("pipeline"))
    yield "--goal", task.get("goal")
    for key, value in (task.get("input") or {}).items():
        yield "--input", f"{key}={_typed(value)}"


def _typed(value: object) -> str:
    return value if isinstance(value, str) else json.dumps(value)


def _command(verb: str, arguments: list[str | None], options: list[_Option]) -> str:
    plain, named = [word for word in arguments if word is not None], []
    for name, value in options:
        if value is not None and value is not False:
            named += [name] if value is True else [name, str(value)]
    if any(word.startswith("-") for word in plain):
        return shlex.join(["sfg", verb, *named, "--", *plain])
    return shlex.join(["sfg", verb, *plain, *named])
