"""What comes next in a run, and why: for a person who steps it by hand."""

from collections.abc import Iterator

from msgspec import Struct

from sfg.catalog.plan import Plan
from sfg.catalog.reasons import Reason, advice_for
from sfg.catalog.text import listing, one_line
from sfg.gitstore import answers
from sfg.gitstore.records import Gate, RunState, StageRecord
from sfg.reconcilers.failures import TRANSIENT

_CLASSES = {
    "judgment-gate": (Reason.ESCALATED,),
    "external-blocked": (
        *(Reason.EXTERNAL_BLOCKED, Reason.STOPLIST, Reason.NO_OWNER, Reason.VETOED, Reason.BAD_KEY),
        *(Reason.MISSING_PROGRAM, Reason.MISSING_SECRET, Reason.BUDGET_SPENT, Reason.DECLINED),
    ),
    "code-defect": (
        *(Reason.VERDICT_FAILED, Reason.VERIFY_FAILED, Reason.FORBIDDEN_WRITE),
        *(Reason.COMMAND_FAILED, Reason.REPORTED_FAILURE, Reason.SECRET_IN_RESULT),
    ),
    "convergence-exhausted": (
        *(Reason.NOT_CONVERGING, Reason.REPAIRS_EXHAUSTED, Reason.LOOP_EXHAUSTED),
    ),
    "transient": (*TRANSIENT, Reason.USAGE_LIMIT, Reason.TIMEOUT, Reason.INTERRUPTED),
    "structural-input": (Reason.MISSING_ENVELOPE, Reason.INPUT_MISMATCH, Reason.HOST_GARBLED),
    "state-corruption": (Reason.INVALID_ENVELOPE, Reason.CONDITION_ERROR),
}


class Step(Struct, frozen=True, kw_only=True):
    action: str
    """work, answer, wait, reconcile, mend or done."""
    why: str
    stage: str | None = None
    command: str | None = None
    failure_class: str | None = None
    then: tuple[str, ...] = ()
    """The stages that it leads to."""


def failure_class(reason: str | None) -> str | None:
    return next((name for name, reasons in _CLASSES.items() if reason in reasons), None)


def next_steps(plan: Plan | None, state: RunState, *, is_held: bool, has_mail: bool) -> list[Step]:
    """`has_mail`: an answer or an order waits in the inbox. A rejected run has no plan."""
    run = state.run
    if has_mail and not is_held:
        why = "What was handed in waits for a controller."
        return [Step(action="reconcile", why=why, command="sfg reconcile")]
    if run.state == "succeeded":
        where = f"The result is on {run.branch}." if run.published else "Nothing changed."
        command = f"sfg diff {run.id}" if run.published else None
        return [Step(action="done", why=run.message or where, command=command)]
    if run.ended or plan is None:
        return list(_endings(state))
    steps = [_at_gate(plan, state, gate) for gate in state.gates.values() if gate.state == "open"]
    if is_held:
        steps += _under_way(state)
        return steps or [Step(action="wait", why=run.message or "A controller has the run.")]
    if run.state != "waiting":
        why, kind = run.message or "No controller has the run.", failure_class(run.reason)
        steps.append(Step(action="reconcile", why=why, command="sfg reconcile", failure_class=kind))
    return steps


def _under_way(state: RunState) -> Iterator[Step]:
    for stage in state.stages.values():
        if stage.state == "running":
            command = f"sfg log {state.run.id} {stage.id} -f"
            yield Step(action="wait", stage=stage.id, why="It is running.", command=command)
        elif stage.state == "pending" and stage.brief.not_before:
            kind = failure_class(stage.reason)
            yield Step(action="wait", stage=stage.id, why=str(stage.message), failure_class=kind)


def _endings(state: RunState) -> Iterator[Step]:
    run = state.run
    failed = [s for s in state.stages.values() if s.state == "failed" and not s.clones]
    endings = [(stage.id, stage.reason, stage.message) for stage in failed]
    for stage, reason, message in endings or [("", run.reason, run.message)]:
        kind = failure_class(reason)
        yield Step(
            action="mend",
            stage=stage or None,
            why=f"{message} {advice_for(reason)}".strip(),
            command=f"sfg show {run.id} {stage}" if stage else None,
            # It has been retried, or the run would not have ended.
            failure_class="structural-input" if reason in TRANSIENT else kind,
        )


def _at_gate(plan: Plan, state: RunState, gate: Gate) -> Step:
    stage, kind = state.stage(gate.stage or ""), None
    then = tuple(edge.to for edge in plan.definition(gate.stage).edges) if gate.stage else ()
    if gate.kind == "escalation":
        kind, then = "judgment-gate", (stage.id,)  # A ruling passes nothing by itself.
    elif gate.kind == "recovery" or (gate.kind == "manual" and _fault(stage)):
        kind = "code-defect"
    return Step(
        action="work" if gate.kind == "manual" else "answer",
        stage=gate.stage,
        why=_why_now(plan, state, stage) if gate.kind == "manual" else gate.message,
        command=answers.command(state.run.id, gate),
        failure_class=kind,
        then=then,
    )


def _fault(stage: StageRecord) -> str | None:
    replay = stage.brief.replay
    if stage.brief.repair and stage.last:
        return f"The last try did not pass. {stage.last.message}"
    if replay and replay.start_from and "escalation" not in replay.context:
        texts = (one_line(blocker["text"], 300) for blocker in replay.context.get("blockers", ()))
        return f"{replay.context['source_stage_id']} sent it back. {' '.join(texts)}".strip()
    return None


def _why_now(plan: Plan, state: RunState, stage: StageRecord) -> str:
    definition, replay = plan.definition(stage.id), stage.brief.replay
    role = f" Your role is {definition.role}." if definition.role else ""
    if fault := _fault(stage):
        return fault
    if definition.on_call and replay:
        return f"{replay.context['source_stage_id']} has escalated.{role}"
    ended = [f"{name} {state.stage(name).state}" for name in definition.parents]
    return f"It is due: {listing(ended) or 'the run starts here'}.{role}"
