"""What a stage's envelope must hold. A missing or malformed verdict is never a success."""

from collections.abc import Iterator, Sequence
from typing import Any, Literal

import msgspec

from sfg.catalog.checks import Check
from sfg.catalog.conditions import UndecidableError, describe, holds
from sfg.catalog.payloads import mismatches
from sfg.catalog.plan import Stage
from sfg.gitstore.records import Blocker, Envelope, Exchange, Ruling, as_blockers


class Verdict(msgspec.Struct, frozen=True, kw_only=True):
    """As much of a `verdict` stage's payload as the controller acts on."""

    status: Literal["PASS", "WARN", "FAIL", "ESCALATE"]
    listed: tuple[str | Blocker, ...] = msgspec.field(default=(), name="blockers")
    veto: bool = False
    reason: Literal["stoplist", "external_blocked"] | None = None
    escalation_reason: str = ""
    decision_needed: str = ""
    options: tuple[str, ...] = ()

    @property
    def blockers(self) -> list[Blocker]:
        return as_blockers(self.listed)

    @property
    def advances(self) -> bool:
        return self.status in ("PASS", "WARN") and not self.veto


def verdict_in(envelope: Envelope | None) -> Verdict:
    """Of an envelope that has been accepted."""
    assert envelope is not None
    return msgspec.convert(envelope.payload, Verdict)


def as_json(value: object) -> Any:
    """Records as they read back from the store. `msgspec.to_builtins` would keep tuples."""
    return msgspec.json.decode(msgspec.json.encode(value))


def breach(stage: Stage, envelope: Envelope) -> str | None:
    """What is wrong with the envelope, in words for whoever can correct it."""
    return next(_breaches(stage, envelope), None)


def _breaches(stage: Stage, envelope: Envelope) -> Iterator[str]:
    verdict, loop = envelope.feedback_loop, stage.loop
    if not envelope.summary.strip():
        yield "`summary` must not be empty."
    if verdict is not None and (loop is None or envelope.status == "failure"):
        yield "`feedback_loop` is only for the success of a stage that has a loop."
    if envelope.status == "failure":
        return
    if problems := mismatches(stage.output_schema, envelope.payload, "payload"):
        yield f"It does not fit the output schema. {'; '.join(problems)}"
    try:
        yield from _unfit_to_act_on(stage, envelope.payload)
    except (msgspec.ValidationError, UndecidableError) as error:
        yield f"Its payload cannot be acted on: {error}."
    if loop and (verdict is None or (verdict.action == "send_back" and verdict.target != loop.to)):
        yield (
            '`feedback_loop` must be {"action": "continue"}, or '
            f'{{"action": "send_back", "target": "{loop.to}"}}.'
        )


def _unfit_to_act_on(stage: Stage, payload: dict[str, Any]) -> Iterator[str]:
    if stage.skips:
        msgspec.convert(payload.get("skip", {}), dict[str, str])
    if stage.on_call:
        ruling = msgspec.convert(payload, Ruling)
        if not (ruling.question if ruling.cannot_decide else ruling.decision).strip():
            yield "A ruling has a `decision`, or else `cannot_decide` and a `question`."
    if stage.verdict:
        verdict = msgspec.convert(payload, Verdict)
        if verdict.advances and verdict.blockers:
            yield f"A {verdict.status} has no `blockers`. Make them warnings, or make it a FAIL."
        if verdict.advances and (needed := stage.verdict.pass_if) and not holds(needed, payload):
            yield f"A {verdict.status} needs {describe(needed)}. If that is not so, it is a FAIL."
        if verdict.status == "FAIL" and not verdict.blockers:
            yield "A FAIL needs `blockers` that say what to put right."
        if verdict.status == "ESCALATE" and not verdict.decision_needed.strip():
            yield "An ESCALATE needs `decision_needed`: the question to be settled."


def missed_at_emit(stage: Stage, envelope: Envelope, exchanges: Sequence[Exchange]) -> str | None:
    """The first of the stage's `emit` checks that a success does not pass."""
    for check in stage.verify if envelope.status == "success" else ():
        if "emit" in check.phases and (need := _unmet(check, envelope, exchanges)):
            return f"The check `{check.id}` does not pass: {need}."
    return None


def _unmet(check: Check, envelope: Envelope, exchanges: Sequence[Exchange]) -> str | None:
    if check.type == "artifact":
        name = check.basename or check.artifact
        listed = any(f"/{path}".endswith(f"/{name}") for path in envelope.artifacts)
        return None if listed else f"write the artifact {name}, and list it in `artifacts`"
    asked = [exchange for exchange in exchanges if exchange.kind == check.kind]
    if asked and asked[-1].accepted:
        return None
    return f"call ask_operator with the kind {check.kind}, and go on only once it is accepted"
