"""When a schedule is due, be it a trigger's or an agent's."""

from datetime import datetime
from typing import NamedTuple

from sfg.catalog.cron import next_after
from sfg.gitstore.trigger_records import Appointment


class Outlook(NamedTuple):
    appointment: Appointment | None
    due: datetime | None = None
    """The time that is to be kept now. All that were missed count as one."""


def look(kept: Appointment | None, cron: str, zone: str, now: datetime) -> Outlook:
    """A schedule that is new, edited or enabled again only looks ahead."""
    stands = kept is not None and (kept.cron, kept.timezone) == (cron, zone)
    if kept is not None and stands and now < kept.at:
        return Outlook(kept)
    coming = next_after(cron, zone, now)
    appointment = Appointment(cron=cron, timezone=zone, at=coming) if coming else None
    return Outlook(appointment, kept.at if kept and stands else None)
