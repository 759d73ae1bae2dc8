"""Traces of turns and of runs. They are derived from the records, and never stored.

Their ids are derived too, so a trace that is sent twice is the same trace.
"""

import hashlib
import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Literal

import msgspec
from msgspec import Struct

from sfg.catalog import grants
from sfg.catalog.agent_codes import Code
from sfg.gitstore.records import Attempt, Gate, RunState, Usage
from sfg.gitstore.sessions.records import ModelStep, Session, ToolStep, Turn

Kind = Literal["agent", "model", "tool", "sub_agent", "gate", "guardrail", "run", "stage", "check"]
Value = str | int | float | bool
Attributes = Mapping[str, Value | None]

_MOST_CHARACTERS = 32_000
_TOOL_NAME = re.compile(r"[\w.:-]{1,128}", re.ASCII)


class Span(Struct, frozen=True, kw_only=True):
    trace_id: str
    id: str
    parent: str | None
    name: str
    kind: Kind
    started_at: datetime
    ended_at: datetime
    attributes: dict[str, Value]
    error: str | None = None
    """A code, never a sentence."""
    message: str | None = None
    """The error in words, where text is captured."""


class _Trace:
    """Spans in the order in which they were added, so a parent precedes its children."""

    def __init__(self, *identity: object) -> None:
        self._id = _digest(identity)[:32]
        self.spans: list[Span] = []

    def add(
        self,
        parent: Span | None,
        name: str,
        kind: Kind,
        during: tuple[datetime, datetime],
        attributes: Attributes,
        error: str | None = None,
        message: str | None = None,
    ) -> Span:
        stated = {"stageflow.span.kind": kind, **attributes, "error.type": error}
        span = Span(
            trace_id=self._id,
            id=_digest((self._id, len(self.spans)))[:16],
            parent=parent.id if parent else None,
            name=name,
            kind=kind,
            started_at=during[0],
            ended_at=max(during),  # A clock can be set back.
            attributes={key: value for key, value in stated.items() if value is not None},
            error=error,
            message=message,
        )
        self.spans.append(span)
        return span


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value)).hexdigest()


def _usage(usage: Usage) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cost_usd": usage.cost_usd,
    }


def of_turn(session: Session, turn: Turn) -> list[Span]:
    """Of a turn that has not ended, the trace so far."""
    if session.capture == "off":
        return []
    trace, is_full = _Trace(session.id, session.created_at, turn.number), session.capture == "full"
    end = turn.ended_at or max(_moments(turn))
    root = trace.add(
        None,
        f"invoke_agent {session.agent}",
        "agent",
        (turn.started_at, end),
        {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": session.agent,
            "gen_ai.conversation.id": session.id,
            "gen_ai.request.model": session.model,
            "stageflow.agent.revision": session.revision,
            "sfg.turn.number": turn.number,
            "sfg.turn.state": turn.state,
            "sfg.session.parent": session.parent,
            **(_said(turn) if is_full else {}),
        },
        (turn.code or "failed") if turn.state == "failed" else None,
        turn.problem if is_full and turn.state == "failed" else None,
    )
    for step in turn.steps:
        if isinstance(step, ModelStep):
            during = step.started_at, step.ended_at
            trace.add(root, "chat", "model", during, _chat(session, step))
        else:
            _add_call(trace, root, turn, step, is_full)
    if turn.guarded or turn.blocked_by is not None:
        hit = None if turn.blocked_by is None else Code.GUARDRAIL_BLOCKED.value
        pattern = {"stageflow.guardrail.pattern": turn.blocked_by}
        trace.add(root, "guardrail", "guardrail", (end, end), pattern, hit)
    if score := turn.groundedness:
        rated: Attributes = {
            "gen_ai.evaluation.name": "groundedness",
            "gen_ai.evaluation.score.value": score.value,
        }
        trace.add(root, "eval groundedness", "guardrail", (score.started_at, score.ended_at), rated)
    return trace.spans


def _moments(turn: Turn) -> Iterator[datetime]:
    yield turn.started_at
    for step in turn.steps:
        yield step.ended_at or step.started_at
        if isinstance(step, ToolStep) and step.gate:
            yield step.gate.decided_at or step.gate.opened_at


def _chat(session: Session, step: ModelStep) -> Attributes:
    provider, slash, _ = (session.model or "").partition("/")
    return {
        "gen_ai.operation.name": "chat",
        "gen_ai.system": provider if slash else session.backend,
        "gen_ai.request.model": session.model,
        **_usage(step.usage),
    }


def _add_call(trace: _Trace, root: Span, turn: Turn, step: ToolStep, is_full: bool) -> None:
    # A model can write anything where a tool's name belongs.
    tool = step.call.grant if _TOOL_NAME.fullmatch(step.call.grant) else "unknown"
    start, end = step.started_at, step.ended_at or root.ended_at
    if gate := step.gate:
        outcome, start = approval_outcome(turn, step), gate.decided_at or end
        decided = {"gen_ai.tool.name": tool, "stageflow.approval.outcome": outcome}
        trace.add(root, f"approval {tool}", "gate", (gate.opened_at, start), decided)
        if outcome != "approved":
            return
    callee = grants.callee_of(tool)
    trace.add(
        root,
        f"invoke_agent {callee}" if callee else f"execute_tool {tool}",
        "sub_agent" if callee else "tool",
        (start, end),
        {
            "gen_ai.operation.name": "invoke_agent" if callee else "execute_tool",
            "gen_ai.tool.name": tool,
            "sfg.tool.outcome": step.outcome,
            "sfg.session.child": step.child,
            **(_called(step) if is_full else {}),
        },
        step.code or ("tool_error" if step.failed else None),
    )


def approval_outcome(turn: Turn, step: ToolStep) -> str:
    """What became of a call's gate: pending, approved, denied, expired or aborted."""
    gate = step.gate
    if gate is None or gate.state == "open":
        return "pending"
    if gate.state == "answered":
        return "approved" if gate.answer and gate.answer.choice == "approve" else "denied"
    ended_the_turn = turn.code == Code.APPROVAL_EXPIRED and step is turn.calls[-1]
    return "expired" if step.outcome == "skipped" or ended_the_turn else "aborted"


def _said(turn: Turn) -> Attributes:
    reply = None if turn.reply is None else _message("assistant", "text", content=turn.reply)
    return {
        "gen_ai.input.messages": _message("user", "text", content=turn.message),
        "gen_ai.output.messages": reply,
    }


def _called(step: ToolStep) -> Attributes:
    arguments = msgspec.json.encode(step.call.arguments).decode()
    return {
        "gen_ai.input.messages": _message(
            "assistant", "tool_call", name=step.call.name, arguments=arguments
        ),
        "gen_ai.output.messages": _message("tool", "tool_call_response", response=step.result),
    }


def _message(role: str, kind: str, **texts: str) -> str:
    """Each text is cut by itself, so that the whole is still JSON."""
    cut = {
        key: text[:_MOST_CHARACTERS] + "…" * (len(text) > _MOST_CHARACTERS)
        for key, text in texts.items()
    }
    return msgspec.json.encode([{"role": role, "parts": [{"type": kind, **cut}]}]).decode()


def of_run(state: RunState) -> list[Span]:
    """Of a run that has ended. One that is retried ends again, and that is another trace."""
    run = state.run
    if run.ended_at is None:
        return []
    trace = _Trace(run.id, run.created_at, run.ended_at)
    root = trace.add(
        None,
        f"run {run.pipeline}" if run.pipeline else "run",
        "run",
        (run.started_at or run.created_at, run.ended_at),
        {
            "sfg.run.id": run.id,
            "sfg.run.state": run.state,
            "sfg.run.result": run.result,
            "sfg.pipeline": run.pipeline,
        },
        (run.reason or run.state) if run.state in ("failed", "rejected") else None,
    )
    attempts = [(stage.id, each) for stage in state.stages.values() for each in stage.attempts]
    for stage_id, attempt in sorted(attempts, key=lambda pair: (pair[1].started_at, pair[0])):
        _add_attempt(trace, root, stage_id, attempt)
    for gate in sorted(state.gates.values(), key=lambda gate: (gate.opened_at, gate.id)):
        during = gate.opened_at, gate.decided_at or run.ended_at
        trace.add(root, f"gate {gate.kind}", "gate", during, _gate(gate))
    return trace.spans


def _add_attempt(trace: _Trace, root: Span, stage_id: str, attempt: Attempt) -> None:
    end = attempt.ended_at or root.ended_at
    span = trace.add(
        root,
        f"stage {stage_id}",
        "stage",
        (attempt.started_at, end),
        {
            "sfg.stage.id": stage_id,
            "sfg.attempt.number": attempt.number,
            "sfg.attempt.state": attempt.state,
            "sfg.attempt.host": attempt.host,
            "process.exit.code": attempt.exit_code,
            "gen_ai.request.model": attempt.model,
            **(_usage(attempt.usage) if attempt.usage.calls else {}),
        },
        (attempt.reason or attempt.state) if attempt.state in ("failed", "interrupted") else None,
    )
    # A check's own times are not recorded. Checks are the last thing that an attempt does.
    for check in attempt.verify.checks if attempt.verify else ():
        found = {"sfg.check.type": check.type, "sfg.check.state": check.state}
        missed = None if check.state == "passed" else f"check_{check.state}"
        trace.add(span, f"check {check.id}", "check", (end, end), found, missed)


def _gate(gate: Gate) -> Attributes:
    return {
        "sfg.gate.id": gate.id,
        "sfg.gate.state": gate.state,
        "sfg.gate.choice": gate.answer.choice if gate.answer else None,
        "sfg.stage.id": gate.stage,
    }
