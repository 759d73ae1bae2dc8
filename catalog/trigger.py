"""`*.trigger.yaml`: when a pipeline is to run, and the request that is then made."""

from datetime import UTC, datetime
from typing import Annotated, Any, ClassVar, Literal, NamedTuple

from pydantic import Field

from sfg.catalog import cron, names, trigger_github, trigger_mail
from sfg.catalog.catalog import Catalog
from sfg.catalog.document import Node
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Finding, Report
from sfg.catalog.model import Flag, Model, Text, bind, matching
from sfg.catalog.providers import SecretRef
from sfg.catalog.request import Request
from sfg.catalog.text import hint_for, listing, suggestion

_SHAPE = "trigger.invalid_shape"
_ANY_MOMENT = datetime(2000, 1, 1, tzinfo=UTC)
_NOT_FOR_TRIGGERS = {
    "pipeline": "belongs at the top of the file.",
    "event": "is set by each firing.",
    "generation": "has no meaning here: each firing is a new run.",
    "cancel": "has no meaning here. Set `enabled: false`, or use `sfg cancel`.",
}
_Header = Annotated[str, matching(r"[A-Za-z0-9-]{1,100}", "a header's name, like X-Signature")]


class WebhookConfig(Model):
    secretRef: SecretRef  # noqa: N815
    """Names the secret that signs."""
    scheme: Literal["hex", "base64", "standard"] = "hex"
    """An HMAC-SHA256 of the body in that encoding, or Standard Webhooks."""
    header: _Header = "X-Hub-Signature-256"
    """Where the HMAC is."""


Config = trigger_github.GitHubConfig | trigger_mail.MailConfig | WebhookConfig
_SOURCES: dict[str, tuple[type[Config], tuple[str, ...] | None]] = {
    "github": (trigger_github.GitHubConfig, trigger_github.FIELDS),
    "email": (trigger_mail.MailConfig, trigger_mail.FIELDS),
    "webhook": (WebhookConfig, None),
}


class Schedule(Model):
    cron: Text
    """Five fields, six with seconds first, or a nickname such as `@daily`."""
    timezone: Text | None = None
    """An IANA zone. Default: the machine's; with a remote, UTC."""
    overlap: Literal["allow", "skip", "wait"] = "allow"
    """What a slot does while the run before it has not ended."""


class EventSource(Model):
    source: Text
    """Such as github.pull_request, email.message or webhook."""
    match: dict[str, Any] = Field({})
    """Fields of the event that must all be equal."""
    config: dict[str, Any] = Field({})
    """The source's own settings. They never hold a secret: `secretRef` names one."""

    @property
    def family(self) -> str:
        return self.source.partition(".")[0]


class TriggerFile(Model):
    refused: ClassVar = dict.fromkeys(
        Request.model_fields.keys() - {*_NOT_FOR_TRIGGERS, "task"},
        "is a field of the request. Put it under `request:`.",
    )

    id: Text
    """Its name in `sfg triggers`, and the start of its runs' ids."""
    pipeline: Text
    """A pipeline's id, not its path."""
    task: Text | None = None
    """A task's id. Without one, the event becomes the task's `input`."""
    kind: Literal["manual", "schedule", "event"]
    """What fires it. Any kind can also be fired by hand."""
    enabled: Flag
    """A disabled trigger cannot be fired, and what happens meanwhile never fires it."""
    schedule: Schedule | None = None
    """For `kind: schedule`: when it fires."""
    event: EventSource | None = None
    """For `kind: event`: what it listens for."""
    request: dict[str, Any] = Field({})
    """Fields of each run's request."""

    @property
    def has_task(self) -> bool:
        return self.task is not None or "task" in self.request

    @property
    def config(self) -> Config | None:
        """None unless events of a known source fire it."""
        if self.kind != "event" or self.event is None or self.event.family not in _SOURCES:
            return None
        return _SOURCES[self.event.family][0].model_validate(self.event.config)


class Declared(NamedTuple):
    id: str
    path: str
    trigger: TriggerFile | None
    """As far as it can be read."""
    errors: list[Finding]

    @property
    def live(self) -> TriggerFile | None:
        return self.trigger if self.trigger and self.trigger.enabled and not self.errors else None


def declared_in(catalog: Catalog) -> list[Declared]:
    found = []
    for name, paths in sorted(catalog.ids("trigger").items()):
        root = catalog.document(paths[0], "trigger", report := Report())
        trigger = check_trigger(catalog, root, report) if root else None
        found.append(Declared(name, paths[0], trigger, report.errors))
    return found


def check_trigger(catalog: Catalog, root: Node, report: Report) -> TriggerFile | None:
    if (trigger := bind(TriggerFile, root, report, _SHAPE)) is None:
        return None
    _check_names(catalog, trigger, root, report)
    if trigger.kind != "manual" and getattr(trigger, trigger.kind) is None:
        report.error(root.at("kind"), _SHAPE, f"`kind: {trigger.kind}` needs `{trigger.kind}`.")
    for key in ("schedule", "event"):
        if key != trigger.kind and getattr(trigger, key):
            message = f"`{key}` has no effect without `kind: {key}`."
            report.warn(root.key(key), "trigger.unused_key", message)
    if trigger.kind == "schedule" and not trigger.has_task:
        report.error(root.at("kind"), _SHAPE, "`kind: schedule` needs `task`.")
    if schedule := trigger.schedule:
        try:
            cron.next_after(schedule.cron, schedule.timezone or "UTC", _ANY_MOMENT)
        except SfgError as error:
            report.error(root.at("schedule"), _SHAPE, str(error))
    event = trigger.event and _checked_event(trigger.event, root.at("event"), report)
    request = _checked_request(trigger, root, report)
    return trigger.model_copy(update={"event": event, "request": request})


def _check_names(catalog: Catalog, trigger: TriggerFile, root: Node, report: Report) -> None:
    ids = catalog.ids("trigger", [root.path])
    # Its ref and its runs go by the slug.
    paths = [p for name in ids if names.slug(name) == names.slug(trigger.id) for p in ids[name]]
    if len(paths) > 1:
        message = f"The trigger id `{trigger.id}` is in {' and '.join(paths)}. Rename one."
        report.error(root.at("id"), "catalog.duplicate_trigger_id", message)
    pipelines = catalog.ids("pipeline", catalog.pipelines_of(trigger.pipeline.partition("/")[0]))
    for key, known in (("pipeline", pipelines), ("task", catalog.ids("task"))):
        if (name := getattr(trigger, key)) is not None and name not in known:
            message = f"No {key} has the id `{name}`.{hint_for(name, known)}"
            report.error(root.at(key), f"trigger.unknown_{key}", message)


def _checked_event(event: EventSource, node: Node, report: Report) -> EventSource:
    if event.family not in _SOURCES:
        known = (f"{name}.*" if fields else name for name, (_, fields) in _SOURCES.items())
        hint = suggestion(event.family, _SOURCES) or f" Known: {listing(known)}."
        message = f"Nothing sends `{event.source}`, so this fires only by hand.{hint}"
        report.warn(node.at("source"), "trigger.unknown_source", message)
        return event
    kind, fields = _SOURCES[event.family]
    for key in event.match if fields else ():
        if fields and key not in fields:
            hint = suggestion(key, fields) or f" They have: {', '.join(fields)}."
            message = f"Its events have no `{key}`, so none will match.{hint}"
            report.warn(node.at("match").key(key), "trigger.unknown_field", message)
    if event.family == "github":
        for key, why in trigger_github.doubts(event.source, event.match):
            report.warn(node.at("match").key(key), "trigger.unknown_field", why)
    if event.family == "email" and isinstance(address := event.match.get("from"), str):
        event = event.model_copy(update={"match": event.match | {"from": address.lower()}})
    if not event.config:
        needed = [f"`{name}`" for name, field in kind.model_fields.items() if field.is_required()]
        message = f"`source: {event.source}` needs a `config` with {listing(needed)}."
        report.error(node.at("source"), _SHAPE, message)
    elif config := bind(kind, node.at("config"), report, _SHAPE):
        return event.model_copy(update={"config": config.written()})
    return event


def _checked_request(trigger: TriggerFile, root: Node, report: Report) -> dict[str, Any]:
    if not trigger.request:
        return {}
    node = root.at("request")
    unfit = _NOT_FOR_TRIGGERS | ({"task": "is set at the top already."} if trigger.task else {})
    for key in trigger.request.keys() & unfit:
        report.error(node.key(key), _SHAPE, f"`{key}` {unfit[key]}")
    whole = Node.of({**(node.fields or {}), "pipeline": root.at("pipeline")}, root.path)
    whole.keys = node.keys
    request = bind(Request, whole, report, _SHAPE)
    return {k: v for k, v in request.written().items() if k != "pipeline"} if request else {}
