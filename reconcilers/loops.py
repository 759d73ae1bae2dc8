"""Feedback loops: a stage that has done its work sends the work back, or lets it go on."""

from msgspec.structs import replace

from sfg.catalog.reasons import Reason
from sfg.catalog.text import count
from sfg.gitstore.records import Brief, Envelope, Replay
from sfg.reconcilers.contract import as_json
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.messages import CONVERSATION


def sends_back(envelope: Envelope | None) -> bool:
    verdict = envelope.feedback_loop if envelope else None
    return verdict is not None and verdict.action != "continue"


def after_success(draft: Draft, stage_id: str) -> None:
    """What the stage's last attempt, which succeeded, means for the stage."""
    stage, loop = draft.stage(stage_id), draft.plan.definition(stage_id).loop
    assert stage.last is not None
    snapshot = str(stage.last.snapshot)
    if loop is None or not sends_back(stage.last.envelope):
        draft.succeed(stage_id, (snapshot,))
    elif stage.replays < (loop.max_replays or 0) + stage.extra_replays:
        send_back(draft, stage_id)
    else:
        message = (
            f"It sends the work back to {loop.to} again, after {count(stage.replays, 'replay')}."
        )
        if loop.on_max_replays == "wait_for_human":
            draft.wait_for_person("loop", stage_id, snapshot, message)
        else:
            draft.end_stage(stage_id, "failed", Reason.LOOP_EXHAUSTED, message)


def send_back(draft: Draft, stage_id: str) -> None:
    source, definition = draft.stage(stage_id), draft.plan.by_id[stage_id]
    loop, replayed = definition.loop, draft.plan.replayed_by(definition)
    assert loop is not None
    assert source.last is not None
    if other := _in_the_way(draft, stage_id, replayed):
        message = f"It sends the work back while {other} is in a loop or still at work."
        draft.end_stage(stage_id, "failed", Reason.LOOP_CONFLICT, message)
        return
    number, most = source.replays + 1, (loop.max_replays or 0) + source.extra_replays
    context = {
        "loop_id": f"{stage_id}->{loop.to}",
        "source_stage_id": stage_id,
        "target_stage_id": loop.to,
        "feedback_envelope": as_json(source.last.envelope),
        "replay_number": number,
        "max_replays": most,
        "remaining_replays": most - number,
        "is_final_replay": number >= most,
    }
    for member in sorted(replayed, key=draft.plan.position.__getitem__):
        last = draft.stage(member).last
        resumed = last.logs.get(CONVERSATION) if last and loop.replay_session == "resume" else None
        start_from = source.last.snapshot if member == loop.to else None
        replay = Replay(context=context, start_from=start_from, conversation=resumed)
        draft.reset(member, Brief(replay=replay))
    set_aside_branches(draft, draft.plan.descendants(loop.to) - replayed)
    draft.edit_stage(stage_id, replays=number)
    draft.notes.append(f"{stage_id} sent the work back to {loop.to}, replay {number} of {most}")


def set_aside_branches(draft: Draft, branches: set[str]) -> None:
    """What branched off the old code says nothing of the new: its approvals and skips go too."""
    for name in sorted(branches & draft.stages.keys(), key=draft.plan.position.__getitem__):
        stage, record = draft.plan.by_id[name], draft.stage(name)
        has_run = record.state in ("running", "succeeded", "failed")
        if has_run and (stage.consequential or not stage.replay_safe):
            continue
        if record.reason != Reason.RECOVERY_STOPPED:
            replay = record.brief.replay and replace(record.brief.replay, start_from=None)
            draft.reset(name, Brief(replay=replay))
        if record.ended:
            draft.edit_stage(name, replays=0, extra_replays=0)


def _in_the_way(draft: Draft, source: str, replayed: set[str]) -> str | None:
    """One loop is active at a time. A person's does not count, inside another or around it."""

    def counts(stage_id: str) -> bool:
        return draft.plan.definition(stage_id).kind != "ask"

    for other in draft.stages.values():
        if other.id == source or other.ended:
            continue
        if other.id in replayed or (other.replays and counts(other.id) and counts(source)):
            return other.id
    return None
