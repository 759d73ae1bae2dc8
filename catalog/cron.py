"""When a schedule is due. Stageflow's files are in croner's dialect, and cronsim reads Debian's."""

import re
from datetime import UTC, datetime
from zoneinfo import ZoneInfo, available_timezones

from cronsim import CronSim, CronSimError

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line, suggestion

_NICKNAMES = {
    "@YEARLY": "0 0 1 1 *",
    "@ANNUALLY": "0 0 1 1 *",
    "@MONTHLY": "0 0 1 * *",
    "@WEEKLY": "0 0 * * 0",
    "@DAILY": "0 0 * * *",
    "@MIDNIGHT": "0 0 * * *",
    "@HOURLY": "0 * * * *",
}
_DAYS = ("SUN", "MON", "TUE", "WED", "THU", "FRI", "SAT")


def zone(name: str) -> ZoneInfo:
    """As in JavaScript, case makes no difference."""
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        known = {other.lower(): other for other in available_timezones()}
    if name.lower() not in known:
        hint = suggestion(name[:80], known.values()) or " Name an IANA one, like Europe/London."
        raise SfgError(f"There is no time zone `{one_line(name, 80)}`.{hint}")
    return ZoneInfo(known[name.lower()])


def next_after(cron: str, timezone: str, moment: datetime) -> datetime | None:
    """The first time, in UTC, that it is due after the moment. None if it never is."""
    try:
        times = CronSim(_for_cronsim(cron), moment.astimezone(zone(timezone)))
    except CronSimError as error:
        raise SfgError(
            f"`{one_line(cron, 80)}` is not a cron pattern: {str(error).lower()}. Give minute, "
            "hour, day, month and weekday, as in `0 8 * * 1-5`, or a nickname such as `@daily`."
        ) from None
    # In the hour that the clocks repeat, the next time on the wall may have passed.
    return next((due for due in (time.astimezone(UTC) for time in times) if due > moment), None)


def _for_cronsim(cron: str) -> str:
    text = cron.strip().upper()
    fields = ["*" if field == "?" else field for field in _NICKNAMES.get(text, text).split()]
    if len(fields) not in (5, 6):
        return text
    *clock, day, month, weekday = fields
    weekday = re.sub(r"(?<!SUN)-SUN", "-7", weekday).replace("#L", "L")
    weekday = re.sub("|".join(_DAYS), lambda name: str(_DAYS.index(name[0])), weekday)
    # Either of the two days is enough unless one is `*`. Debian takes `*/2` for `*` in this.
    day, weekday = re.sub(r"^\*/", "1-31/", day), re.sub(r"^\*/", "0-6/", weekday)
    return " ".join([*clock, day, month, weekday])
