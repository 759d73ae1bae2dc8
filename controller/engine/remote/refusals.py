"""A run with content that the remote will never take, such as a file that is too large.

Left alone, its lease would lapse, and one controller after another would do the same work again.
"""

import contextlib
from datetime import UTC, datetime, timedelta

from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.controller.engine.observer import Observer
from sfg.controller.engine.remote.sync import Sync
from sfg.gitstore import standing
from sfg.gitstore.mirror import Mirror
from sfg.gitstore.records import Lease
from sfg.gitstore.refs import Update
from sfg.gitstore.remote import RefusedError
from sfg.gitstore.store import Store
from sfg.gitstore.writer import Writer
from sfg.reconcilers import conclusion
from sfg.reconcilers.draft import Draft
from sfg.reconcilers.messages import Situation


def fail_if_final(store: Store, sync: Sync, observer: Observer, run_id: str) -> None:
    """The failure is recorded on top of what the remote has, and the work is set aside here."""
    with contextlib.suppress(SfgError), sync.mirror.turn():
        ahead = next((d for d in standing.differences(store) if d.run_id == run_id), None)
        if not (ahead and ahead.kind == "ahead" and ahead.record) or store.is_held(ahead.record):
            return
        if (refusal := _refusal_of(sync.mirror, ahead)) is not None:
            stored, now = store.load(run_id, ahead.theirs), datetime.now(UTC)
            situation = Situation(
                now=now,
                manifest=Manifest(),
                lease=Lease(holder="", pid=0),
                may_work=False,
                slots=0,
                patience=timedelta(),
            )
            draft = Draft(store.plan(stored), stored.state, situation)
            conclusion.give_up(draft, refusal, ahead.record.totals)
            writer = Writer(store, sealing_keys())
            step = writer.save(stored, draft.decision().state, draft.notes, now)
            sync.mirror.push([Update(store.run_ref(run_id), ahead.theirs, step.stored.tip)])
            sync.mirror.follow()
            observer.recorded(step.stored, draft.notes)
        sync.forgive(run_id)


def _refusal_of(mirror: Mirror, ahead: standing.Difference) -> str | None:
    """It has been refused once. It is final if the remote takes another push, and not this one."""
    assert ahead.record is not None
    probe = f"{mirror.store.prefix}jobs/{ahead.run_id}/probe.{str(ahead.ours)[:12]}"
    mirror.remote.push([Update(probe, None, ahead.theirs)])
    mirror.remote.push([Update(probe, ahead.theirs, None)])
    run = Update(mirror.store.run_ref(ahead.run_id), ahead.theirs, ahead.ours)
    try:
        mirror.push([run, *mirror.logs_of(ahead.record)])
    except RefusedError as error:
        return str(error)
    return None
