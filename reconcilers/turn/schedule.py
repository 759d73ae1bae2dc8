"""When an agent's schedule opens a session."""

from datetime import datetime

from sfg.catalog.agent import Agent
from sfg.gitstore.trigger_records import Appointment
from sfg.reconcilers import appointments
from sfg.reconcilers.appointments import Outlook


def look(kept: Appointment | None, agent: Agent | None, own_zone: str, now: datetime) -> Outlook:
    if agent is None or not agent.enabled or agent.schedule is None:
        return Outlook(None)
    return appointments.look(kept, agent.schedule.cron, agent.schedule.timezone or own_zone, now)
