"""The operator's verbs: cancel, retry, resume, abandon, submit and update."""

from msgspec.structs import replace

from sfg.catalog.plan import Plan
from sfg.catalog.reasons import Reason
from sfg.catalog.text import listing, suggestion
from sfg.gitstore.inbox_records import OrderEntry
from sfg.gitstore.records import Answer, Brief, Handiwork, Origin, RunState, StageRecord
from sfg.reconcilers import attempts, updates
from sfg.reconcilers.contract import verdict_in
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.failures import can_resume, starting_over
from sfg.reconcilers.messages import Ordered

_HELD_BACK = (Reason.HALTED, Reason.PARENT_FAILED, Reason.CANCELLED)


def objection(plan: Plan, state: RunState, order: OrderEntry) -> str | None:
    """Why the order cannot be carried out. The command line asks this before it posts one."""
    run, known = state.run, _current(plan, state)
    if order.stage is not None and order.stage not in known:
        return f"{run.id} has no stage `{order.stage}`.{suggestion(order.stage, known)}"
    if order.verb == "cancel":
        return f"{run.id} has ended already: it is {run.state}." if run.ended else None
    if run.cancelled_by is not None and not run.ended:
        return f"{run.id} is being cancelled."
    stage = state.stage(str(order.stage))
    if stage.state == "running" and stage.brief.order in ("abandon", "supersede"):
        return f"{stage.id} is being stopped."
    if order.verb == "abandon":
        return None if stage.state == "running" else f"{stage.id} is {stage.state}, not running."
    is_awaited = order.verb == "submit" and stage.state == "waiting"
    if not is_awaited and any(s.reason == Reason.RECOVERY_STOPPED for s in state.stages.values()):
        return f"Recovery was stopped in {run.id}, which is final. `sfg rerun` starts another run."
    against = {
        "resume": _against_resume,
        "retry": _against_retry,
        "submit": _against_submit,
        "update": updates.objection,
    }
    return against[order.verb](plan, state, order)


def _current(plan: Plan, state: RunState) -> list[str]:
    return [name for stage in plan.stages for name in (stage.id, *state.stage(stage.id).clones)]


def _against_resume(plan: Plan, state: RunState, order: OrderEntry) -> str | None:
    stage = state.stage(str(order.stage))
    if plan.definition(stage.id).kind != "agent":
        return f"{stage.id} is not an agent, so it has no conversation. Use `sfg retry`."
    if stage.state == "running":
        return None
    if stage.last is None or stage.last.reason not in (Reason.TIMEOUT, Reason.INTERRUPTED):
        return f"{stage.id} did not time out and was not interrupted: it is {stage.state}."
    if stage.given is None:
        return f"The code that {stage.id} was working on has been replaced, so it must start anew."
    if not can_resume(stage):
        return f"{stage.id} left no conversation to go on with. Use `sfg retry`."
    return _busy_after(plan, state, [stage.id])


def _against_retry(plan: Plan, state: RunState, order: OrderEntry) -> str | None:
    targets = _targets(plan, state, order)
    if not targets and (order.failed_clones or state.run.state not in ("failed", "cancelled")):
        what = "No clone" if order.failed_clones else "No stage"
        return f"{what} of {state.run.id} has failed. To run a stage again, name it."
    for stage in map(state.stage, targets):
        if stage.state not in ("failed", "succeeded", "cancelled"):
            return f"{stage.id} is {stage.state}. Only a stage that has ended can be retried."
        if (
            stage.state == "succeeded"
            and "~" in stage.id
            and not plan.definition(stage.id).workstream
        ):
            return f"{stage.id} is a clone that succeeded. Retry the stage that made it."
    return _busy_after(plan, state, targets)


def _against_submit(plan: Plan, state: RunState, order: OrderEntry) -> str | None:
    stage, work = state.stage(str(order.stage)), order.handiwork
    if work is None or order.stage is None or plan.definition(stage.id).kind == "ask":
        return f"{stage.id} takes no work. Use `sfg answer`."
    if (own := plan.definition(stage.id)).approval and own.verdict and own.agent != "manual":
        return (
            f"{stage.id} has `approval`, so no one person gives its verdict. Answer, or retry it."
        )
    if stage.state == "running":
        return f"{stage.id} is running. Wait for it, or abandon it."
    if stage.given is None or stage.given.commit != work.given or stage.state == "skipped":
        return f"{stage.id} no longer starts from the code that you worked on. Open it again."
    return _busy_after(plan, state, [stage.id])


def _busy_after(plan: Plan, state: RunState, targets: list[str]) -> str | None:
    later = _after(plan, targets)
    busy = [
        s.id
        for s in state.stages.values()
        if s.state == "running" and plan.definition(s.id).id in later
    ]
    return (
        f"{listing(busy)} is running on that result. Wait for it, or abandon it." if busy else None
    )


def _targets(plan: Plan, state: RunState, order: OrderEntry) -> list[str]:
    """The stages that a retry starts again. A failed clone child stands for its failed clones."""
    failed = [name for name in _current(plan, state) if state.stage(name).state == "failed"]
    clones = [name for name in failed if "~" in name]
    if order.stage is None and order.failed_clones:
        return clones
    if order.stage is None:
        own = (stage for stage in map(state.stage, failed) if not stage.clones)
        return [name for stage in own for name in _raised_by(plan, state, stage) or [stage.id]]
    if order.failed_clones or (order.stage in failed and state.stage(order.stage).clones):
        chain = {name: plan.definition(name) for name in clones}
        return [
            name for name, child in chain.items() if order.stage in (name, child.id, child.clone_of)
        ]
    return [order.stage]


def _raised_by(plan: Plan, state: RunState, judge: StageRecord) -> list[str]:
    """The legs whose call for a person it has passed on. Until they run again, that stands."""
    rule, last = plan.definition(judge.id).verdict, judge.last
    if rule is None or last is None or judge.reason not in (Reason.EXTERNAL_BLOCKED, Reason.VETOED):
        return []
    raised = {(b.stage, b.workstream) for b in verdict_in(last.envelope).blockers if b.needs_person}
    return [
        name
        for stage in rule.repair
        for name, leg in plan.by_id[stage].legs.items()
        if (stage, leg.workstream) in raised and state.stage(name).state == "succeeded"
    ]


def _after(plan: Plan, stages: list[str]) -> set[str]:
    return {name for stage in stages for name in plan.descendants(plan.definition(stage).id)}


def record_order(draft: Draft, event: Ordered) -> None:
    order, who = event.order, event.by.author or event.by.path or "Someone"
    if event.by.proof:
        if (nonce := str(order.nonce)) in draft.run.nonces:
            draft.notes.append(f"(replayed) A copy of {who}'s order to {order.verb} was dropped")
            return
        draft.edit_run(nonces=(*draft.run.nonces, nonce))
    if why := objection(draft.plan, draft.state, order):
        if event.by.route != "file":
            draft.notes.append(f"{who} asked to {order.verb}, to no effect: {why}")
        return
    draft.notes.append(f"{who} asked to {order.verb} {order.stage or 'the run'}")
    stage_id = str(order.stage)
    if order.verb == "cancel":
        draft.edit_run(cancelled_by=event.by)
    elif order.verb == "abandon":
        draft.edit_brief(stage_id, order="abandon")
    elif order.upstream is not None and order.verb == "update":
        updates.begin(draft, order.upstream)
        _reopen(draft, [])
    elif order.handiwork is not None and order.verb == "submit":
        _take_handiwork(draft, stage_id, order.handiwork, event.by)
    elif order.verb == "resume" and draft.state_of(stage_id) == "running":
        draft.edit_brief(stage_id, order="resume")
    elif order.verb == "resume":
        attempts.resume(draft, stage_id)
        draft.edit_brief(stage_id, despite_halt=True)
        _reopen(draft, [stage_id])
    else:
        targets = _targets(draft.plan, draft.state, order)
        for target in targets:
            _start_again(draft, draft.stage(target))
            draft.edit_brief(target, despite_halt=order.stage is not None)
        _reopen(draft, targets)


def _take_handiwork(draft: Draft, stage_id: str, work: Handiwork, by: Origin) -> None:
    """The person's code and envelope become a new attempt, which is checked like any other."""
    for gate in draft.open_gates():
        if (gate.stage, gate.kind) == (stage_id, "manual"):
            draft.close_gate(gate.id, Answer(choice="approve", commit=work.code), by)
    stage = draft.stage(stage_id)
    brief = Brief(
        start_from=work.code,
        handiwork=work,
        replay=stage.brief.replay,
        exchanges=stage.brief.exchanges,
        despite_halt=stage.ended or stage.brief.despite_halt,
    )
    draft.reset(stage_id, brief)
    draft.edit_stage(stage_id, given=stage.given)
    draft.durable = True
    if stage.ended:
        _reopen(draft, [stage_id])


def _start_again(draft: Draft, stage: StageRecord) -> None:
    if stage.reason == Reason.BUDGET_SPENT:
        draft.again(stage.id, starting_over(stage))  # What it has done so far is paid for.
    else:
        # A stage that failed in a loop's replay is still in that replay.
        draft.reset(stage.id, Brief(replay=stage.brief.replay))
        draft.edit_stage(stage.id, replays=0, extra_replays=0, sent_back=())


def _reopen(draft: Draft, restarted: list[str]) -> None:
    """Set aside what followed from those stages, and let what was held back go on."""
    plan = draft.plan
    later = _after(plan, restarted)
    in_replay = any(draft.stage(stage).brief.replay for stage in restarted)
    for stage_id in sorted(later & draft.stages.keys(), key=plan.position.__getitem__):
        replay = draft.stage(stage_id).brief.replay if in_replay else None
        draft.reset(stage_id, Brief(replay=replay and replace(replay, start_from=None)))
        if not in_replay:
            draft.edit_stage(stage_id, replays=0, extra_replays=0, sent_back=())
    cloned = {plan.definition(stage).id for stage in restarted if "~" in stage}
    for stage in map(draft.stage, _current(plan, draft.state)):
        held_back = stage.state in ("skipped", "cancelled") and stage.reason in _HELD_BACK
        if held_back or (stage.id in cloned and stage.ended):
            draft.again(stage.id, starting_over(stage))
    for gate in draft.open_gates():
        if gate.stage is None and gate.kind in ("conflict", "until"):
            draft.edit_gate(gate.id, state="expired")
    draft.edit_run(budget_refused=False, cancelled_by=None, result=None, published=False)
    if draft.run.ended:
        draft.edit_run(state="queued", reason=None, message=None, ended_at=None)
