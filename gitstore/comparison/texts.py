"""What a stage was told and what it said, as texts in which only a real difference shows."""

import re
from typing import Any

import msgspec
import yaml

from sfg.catalog.plan import Plan, Stage
from sfg.gitstore.records import Attempt

_DESK = r"""(?<![^\s"'`(=:])/[^\s"'`]{0,1000}?-[0-9a-f]{8}/[\w.-]+/[0-9a-f]{12}/"""
"""The folder in which one controller worked on one run."""
_NOISE = [
    (re.compile(pattern, re.MULTILINE), stand_in)
    for pattern, stand_in in (
        (r"^Task id: .*(?=\nStage id: )", "Task id: …"),
        (r"^(Project checkout|Run folder|The skill's files): /.*", r"\1: …"),
        (_DESK + r"run\b", "<run folder>"),
        (_DESK + r"\d+/worktree\b", "<checkout>"),
        (_DESK + r"\d+[\w-]*", "<scratch>"),
        (r"/attempts/\d+/artifacts\b", "/attempts/N/artifacts"),
    )
]
_SHOWN_ELSEWHERE = {"id", "system_prompt", "run", "ask", "agent", "model", "parents", "streams"}


def without_noise(text: str) -> str:
    """With a stand-in for each id and folder that no two runs share.

    A run's id is left wherever sfg did not put it: runs are often named after how they differ.
    """
    for pattern, stand_in in _NOISE:
        text = pattern.sub(stand_in, text)
    return text.rstrip("\n") + "\n"


def own_prompt(stage: Stage) -> str:
    """Its `system_prompt`, its command or its question."""
    return without_noise(stage.system_prompt or stage.run or stage.ask or "")


def settings(stage: Stage) -> str:
    return _spelled({k: v for k, v in stage.written().items() if k not in _SHOWN_ELSEWHERE})


def task(plan: Plan) -> str:
    return _spelled(plan.task.written() | ({"event": plan.event} if plan.event else {}))


def envelope(attempt: Attempt) -> str:
    return _spelled(msgspec.to_builtins(attempt.envelope or {}))


def checks(attempt: Attempt) -> str:
    """Without their evidence, which is full of times and process ids."""
    return _spelled({c.id: c.state for c in attempt.verify.checks} if attempt.verify else {})


class _Dumper(yaml.SafeDumper):
    def ignore_aliases(self, data: object) -> bool:
        return True

    def represent_scalar(self, tag: str, value: Any, style: str | None = None) -> yaml.ScalarNode:
        """A text keeps its lines."""
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _spelled(value: dict[str, Any]) -> str:
    """A line for each value, with no comma to differ, whatever order the keys came in."""
    text = yaml.dump(value, Dumper=_Dumper, allow_unicode=True, width=float("inf"))
    return without_noise(text) if value else ""
