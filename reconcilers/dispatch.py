"""Beginning an attempt, with what it is given from the stages before it."""

from collections.abc import Iterable
from dataclasses import replace

from sfg.gitstore.records import Attempt, Envelope, Merged, artifact_folder
from sfg.reconcilers import caching, clones, escalations, recipes, updates
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.messages import Start


def parent_envelopes(draft: Draft, stage_id: str) -> dict[str, Envelope]:
    """By parent, or for a Join by clone. A skipped parent is absent; a failed one says why."""
    if (stage := draft.plan.definition(stage_id)).clone_of:
        return clones.handed_to(draft, stage_id)
    return _envelopes(draft, stage.parents)


def _before(draft: Draft, stage_id: str) -> set[str]:
    """The stages whose work it may see. One on call sees what the stage that escalated did."""
    stage, replay = draft.plan.definition(stage_id), draft.stage(stage_id).brief.replay
    vantage = replay.context["source_stage_id"] if stage.on_call and replay else stage.id
    return draft.plan.ancestors(vantage)


def _read_envelopes(draft: Draft, stage_id: str) -> dict[str, Envelope]:
    stage = draft.plan.definition(stage_id)
    visible = _before(draft, stage_id) - set(stage.parents) if stage.reads else set()
    return _envelopes(draft, (name for name in stage.reads if name in visible))


def _envelopes(draft: Draft, stages: Iterable[str]) -> dict[str, Envelope]:
    envelopes = {}
    for parent in stages:
        names = draft.stage(parent).clones if draft.plan.by_id[parent].fans_out else (parent,)
        for record in map(draft.stage, names):
            envelope = record.envelope
            if record.state == "failed" and (envelope is None or envelope.status != "failure"):
                envelope = Envelope.failure(str(record.message))
            if envelope is not None:
                envelopes[record.id] = envelope
    return envelopes


def _add_attempt(draft: Draft, stage_id: str, commit: str, given: Merged) -> None:
    stage, earlier = draft.plan.definition(stage_id), draft.stage(stage_id).attempts
    brief = draft.stage(stage_id).brief
    by_hand = brief.handiwork is not None
    attempt = Attempt(
        number=len(earlier) + 1,
        state="waiting" if stage.kind == "ask" else "running",
        holder=draft.situation.lease.holder,
        input=given.commit if by_hand else commit,
        started_at=draft.now,
        host="manual" if by_hand else None if brief.recheck else stage.agent,
        model=None if by_hand or brief.recheck else stage.model,
        rechecks=brief.recheck,
    )
    draft.edit_stage(stage_id, attempts=(*earlier, attempt), given=given)


def ask(draft: Draft, stage_id: str, given: Merged) -> None:
    _add_attempt(draft, stage_id, given.commit, given)
    draft.wait_for_person(
        "ask", stage_id, given.commit, str(draft.plan.definition(stage_id).ask).strip()
    )


def await_handiwork(draft: Draft, stage_id: str, commit: str, given: Merged) -> None:
    draft.edit_stage(stage_id, given=given)
    again = " The last try did not pass." if draft.stage(stage_id).brief.repair else ""
    draft.wait_for_person("manual", stage_id, commit, f"{stage_id} is done by hand.{again}")


def start(draft: Draft, stage_id: str, commit: str, given: Merged) -> None:
    stage, brief = draft.plan.definition(stage_id), draft.stage(stage_id).brief
    if brief.resumption and brief.resumption.same_attempt:
        holder = draft.situation.lease.holder
        draft.edit_attempt(
            stage_id, state="running", holder=holder, ended_at=None, reason=None, message=None
        )
        draft.notes.append(f"{stage_id} resumed")
    else:
        _add_attempt(draft, stage_id, commit, given)
        number = len(draft.stage(stage_id).attempts)
        draft.notes.append(f"{stage_id} started" + (f", attempt {number}" if number > 1 else ""))
    draft.edit_stage(stage_id, state="running", reason=None, message=None)
    draft.starts += 1
    if brief.granted:
        draft.edit_brief(stage_id, granted=None)
    draft.durable |= stage.consequential
    attempt = draft.stage(stage_id).attempts[-1]
    order = start_of(draft, stage_id, attempt.number, commit, given)
    log = attempt.logs.get("log.txt")
    if brief.recheck:
        rechecked = draft.stage(stage_id).attempts[brief.recheck - 1]
        order = replace(order, definition=updates.as_recheck(stage), rechecked=rechecked)
        order = replace(order, kept=(*order.kept, *filter(None, [rechecked.kept])))
    order = replace(order, cache=caching.use(draft, stage_id, given))
    draft.actions.append(replace(order, earlier_log=log, earlier_usage=attempt.usage))


def start_of(draft: Draft, stage_id: str, attempt: int, commit: str, given: Merged) -> Start:
    """All that an attempt is given. It changes nothing."""
    stage, givers = draft.plan.definition(stage_id), _givers(draft, stage_id, attempt)
    record = draft.stage(stage_id)
    earlier = (record.attempts[number - 1].envelope for number in record.sent_back)
    return Start(
        stage=stage_id,
        attempt=attempt,
        definition=stage,
        input=commit,
        given=given,
        brief=record.brief,
        parents=parent_envelopes(draft, stage_id),
        read=_read_envelopes(draft, stage_id),
        mended=recipes.mended_in(draft, stage.reads),
        base=draft.run.base,
        rulings=escalations.in_force(draft),
        sent_back=[envelope.payload for envelope in earlier if envelope],
        recipes=recipes.for_repair(draft, stage_id),
        joins_clones=any(draft.plan.by_id[parent].clone_of for parent in stage.parents),
        item=clones.item_of(draft, stage_id) if stage.clone_of else None,
        artifacts={
            artifact_folder(name, a.number): a.artifacts for name, a in givers if a.artifacts
        },
        kept=tuple(a.kept for name, a in givers if a.kept and draft.state_of(name) == "succeeded"),
    )


def _givers(draft: Draft, stage_id: str, number: int) -> list[tuple[str, Attempt]]:
    """The attempts whose files the stage may read: its ancestors', and its own earlier ones."""
    if not any(a.artifacts or a.kept for s in draft.stages.values() for a in s.attempts):
        return []
    record, own = draft.stage(stage_id), draft.plan.definition(stage_id).id
    ancestors = _before(draft, stage_id)
    names = [
        n
        for stage in draft.plan.in_order
        if stage.id in ancestors
        for n in draft.with_clones(stage.id)
    ]
    emitter = draft.plan.by_id[own].clone_of
    if emitter and draft.plan.by_id[emitter].clone_mode == "sequential":
        names += draft.stage(own).clones[: draft.stage(own).clones.index(stage_id)]
    ended = [draft.stage(name) for name in names if draft.state_of(name) in ("succeeded", "failed")]
    if (replay := record.brief.replay) and replay.context["source_stage_id"] != stage_id:
        ended.append(draft.stage(replay.context["source_stage_id"]))
    givers = [(stage.id, stage.last) for stage in ended if stage.last]
    if replay or record.brief.repair or record.brief.resumption:
        givers += [(stage_id, attempt) for attempt in record.attempts[: number - 1]]
    return givers
