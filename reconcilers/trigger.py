"""What a trigger asks for, when, and under which id."""

import hashlib
from collections.abc import Mapping
from datetime import UTC, datetime
from typing import Any

from msgspec.structs import replace

from sfg.catalog.names import slug
from sfg.catalog.reasons import Reason
from sfg.catalog.trigger import Schedule, TriggerFile
from sfg.gitstore.records import RunRecord
from sfg.gitstore.trigger_records import Appointment
from sfg.reconcilers import appointments
from sfg.reconcilers.appointments import Outlook
from sfg.reconcilers.request import OF_ONE_MACHINE

_CURABLE = (Reason.INVALID_CATALOG, Reason.UNSUPPORTED, Reason.UNKNOWN_PROVIDER, *OF_ONE_MACHINE)


def look(
    kept: Appointment | None,
    schedule: Schedule,
    own_zone: str,
    before: RunRecord | None,
    now: datetime,
) -> Outlook:
    """`before` is the run of its last firing."""
    outlook = appointments.look(kept, schedule.cron, schedule.timezone or own_zone, now)
    if outlook.due is None or before is None or before.ended or schedule.overlap == "allow":
        return outlook
    return Outlook(kept if schedule.overlap == "wait" else outlook.appointment)


def slot_id(trigger: TriggerFile, slot: datetime) -> str:
    """In UTC, where no hour comes twice."""
    return f"{_stem(trigger)}-{slot.astimezone(UTC):%Y%m%dt%H%M%S}".removesuffix("00") + "z"


def event_id(trigger: TriggerFile, key: str, label: str = "") -> str:
    digest = hashlib.sha256(f"{trigger.id}\0{key}".encode(errors="replace")).hexdigest()[:12]
    return "-".join(filter(None, (_stem(trigger), label and slug(label)[:12], digest)))


def _stem(trigger: TriggerFile) -> str:
    """Short enough for what follows it. Two long ids may differ only at their ends."""
    name = slug(trigger.id)
    return (
        name if len(name) <= 50 else f"{name[:41]}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"
    )


def matches(trigger: TriggerFile, event: Mapping[str, Any]) -> bool:
    wanted = trigger.event.match if trigger.event else {}
    return all(key in event and _same(event[key], value) for key, value in wanted.items())


def _same(one: object, other: object) -> bool:
    """As in JSON, true is not 1."""
    return one == other and isinstance(one, bool) == isinstance(other, bool)


def request(
    trigger: TriggerFile, event: Mapping[str, Any] | None, supplies: Mapping[str, Any]
) -> dict[str, Any]:
    """The file's word wins over the event's."""
    fields = {"task": trigger.task or {"input": event}, **supplies, **trigger.request}
    return {"pipeline": trigger.pipeline, **fields, "event": event}


def must_wait(judged: RunRecord) -> bool:
    """Whether the fault is not the event's, so that its run can start once that is mended."""
    return judged.state == "rejected" and judged.reason in _CURABLE


def as_final(judged: RunRecord) -> RunRecord:
    """No commit can mend an event, as one can a request's file."""
    is_unfit = judged.reason == Reason.INVALID_REQUEST
    return replace(judged, reason=Reason.UNFIT_EVENT) if is_unfit else judged
