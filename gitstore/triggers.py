"""Reading what is known of each trigger: its file on the watched branch, and its record."""

import contextlib
from datetime import datetime
from typing import NamedTuple

from msgspec import Struct

from sfg.catalog import names
from sfg.catalog.catalog import Catalog
from sfg.catalog.trigger import Declared, declared_in
from sfg.gitstore.codec import UnreadableRecordError, read_record
from sfg.gitstore.store import Store
from sfg.gitstore.trigger_records import TriggerRecord

FILE = "trigger.json"


class Kept(NamedTuple):
    tip: str | None
    record: TriggerRecord


class TriggerView(Struct, frozen=True, kw_only=True):
    id: str
    path: str
    pipeline: str | None = None
    kind: str | None = None
    enabled: bool = False
    when: str = ""
    """The cron pattern or the source, in a few words."""
    next_at: datetime | None = None
    """None until a controller has seen the schedule."""
    last_at: datetime | None = None
    last_run: str | None = None
    last_state: str | None = None
    errors: tuple[str, ...] = ()
    """What is wrong with its file, or what a controller last met."""


def ref_of(store: Store, trigger_id: str) -> str:
    return f"{store.prefix}triggers/{names.slug(trigger_id)}"


def recorded(store: Store) -> set[str]:
    """The slugs of the triggers that have a record."""
    folders = [store.prefix, *([store.mirror] if store.remote else [])]
    return {name for folder in folders for name in store.repo.refs(f"{folder}triggers/")}


def kept(store: Store, trigger_id: str) -> Kept:
    """The remote's record counts, if it has one."""
    ref = ref_of(store, trigger_id)
    if (tip := store.on_remote(ref) or store.repo.ref(ref)) is None:
        return Kept(None, TriggerRecord(id=trigger_id))
    return Kept(tip, read_record(store.objects, tip, FILE, TriggerRecord, ref))


def views(store: Store, catalog: Catalog) -> list[TriggerView]:
    return [view(store, declared) for declared in declared_in(catalog)]


def view(store: Store, declared: Declared) -> TriggerView:
    trigger, errors = declared.trigger, [str(finding) for finding in declared.errors]
    try:
        record = kept(store, declared.id).record
    except UnreadableRecordError as error:
        record = TriggerRecord(id=declared.id)
        errors.append(str(error))
    if declared.live and (problem := record.problem):
        errors.append(problem.message)
    last, run = record.last, None
    with contextlib.suppress(UnreadableRecordError):
        run = store.record(last.run) if last else None
    return TriggerView(
        id=declared.id,
        path=declared.path,
        pipeline=trigger.pipeline if trigger else None,
        kind=trigger.kind if trigger else None,
        enabled=bool(trigger and trigger.enabled),
        when=_when(declared),
        next_at=record.appointment.at if declared.live and record.appointment else None,
        last_at=last.at if last else None,
        last_run=last.run if last else None,
        last_state=run.state if run else None,
        errors=tuple(errors),
    )


def _when(declared: Declared) -> str:
    if (trigger := declared.trigger) is None:
        return ""
    if trigger.kind == "schedule" and (schedule := trigger.schedule):
        return f"{schedule.cron} {schedule.timezone or ''}".strip()
    return trigger.event.source if trigger.kind == "event" and trigger.event else "by hand"
