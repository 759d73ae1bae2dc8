"""`*.trigger.yaml`: when a pipeline is to run. The file can be checked, and nothing fires it."""

from datetime import UTC, datetime
from typing import Any, Literal

from pydantic import Field

from sfg.catalog import cron
from sfg.catalog.catalog import Catalog
from sfg.catalog.document import Node
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.model import Flag, Model, Text, bind
from sfg.catalog.text import listing, suggestion

_SHAPE = "trigger.invalid_shape"
_NEEDED_CONFIG = {"github": ("repo",), "email": ("host", "port", "user", "secretRef")}
_ANY_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)


class Schedule(Model):
    cron: Text
    timezone: Text | None = None


class Event(Model):
    source: Text = Field(description="Such as github.pull_request or email.message.")
    match: dict[str, Any] = Field({}, description="Fields of the event that must all be equal.")
    config: dict[str, Any] = Field({}, description="Its `secretRef` names a secret.")


class TriggerFile(Model):
    id: Text
    pipeline: Text = Field(description="A pipeline's id, not its path.")
    task: Text | None = Field(None, description="A task's id.")
    kind: Literal["manual", "schedule", "event"]
    enabled: Flag
    schedule: Schedule | None = None
    event: Event | None = None


def check_trigger(catalog: Catalog, root: Node, report: Report) -> TriggerFile | None:
    if (trigger := bind(TriggerFile, root, report, _SHAPE)) is None:
        return None
    if len(paths := catalog.ids("trigger", [root.path])[trigger.id]) > 1:
        message = f"The trigger id `{trigger.id}` is in {' and '.join(paths)}. Rename one."
        report.error(root.at("id"), "catalog.duplicate_trigger_id", message)
    pipelines = catalog.ids("pipeline", catalog.pipelines_of(trigger.pipeline.partition("/")[0]))
    for key, known in (("pipeline", pipelines), ("task", catalog.ids("task"))):
        if (name := getattr(trigger, key)) is not None and name not in known:
            hint = suggestion(name, known) or (f" Known: {listing(known)}." if known else "")
            message = f"No {key} has the id `{name}`.{hint}"
            report.error(root.at(key), f"trigger.unknown_{key}", message)
    needs = {"manual": (), "schedule": ("schedule", "task"), "event": ("event",)}[trigger.kind]
    for key in (key for key in needs if getattr(trigger, key) is None):
        report.error(root.at("kind"), _SHAPE, f"`kind: {trigger.kind}` needs `{key}`.")
    if schedule := trigger.schedule:
        try:
            cron.next_after(schedule.cron, schedule.timezone or "UTC", _ANY_MOMENT)
        except SfgError as error:
            report.error(root.at("schedule"), _SHAPE, str(error))
    if event := trigger.event:
        for key in _NEEDED_CONFIG.get(event.source.partition(".")[0], ()):
            if event.config.get(key) is None:
                message = f"`source: {event.source}` needs `config.{key}`."
                report.error(root.at("event", "config"), _SHAPE, message)
    return trigger
