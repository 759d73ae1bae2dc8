"""Which host and model an agent stage runs on, and whether that host can do what it needs."""

from collections.abc import Iterator

from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Position, Report
from sfg.catalog.gather import Written
from sfg.catalog.hosts import Profile
from sfg.catalog.manifest import Manifest, Placement
from sfg.catalog.pipeline import PipelineFile
from sfg.catalog.plan import Stage
from sfg.catalog.providers import HOSTS_OWN


def place(written: Written, header: PipelineFile, manifest: Manifest, report: Report) -> None:
    """Host and model each take the first that is named, from the most particular place down."""
    stage, routing = written.stage, manifest.routing
    pinned = routing.stages.get(f"{stage.id}~{stage.workstream}") or routing.stages.get(stage.id)
    pinned = pinned or Placement()
    by_role = routing.roles.get(stage.role or "") or Placement()
    usual_model = by_role.model or header.model or manifest.model
    if stage.hosts and stage.agent:
        message = f"`{stage.id}` has both `agent` and `hosts`. Keep one."
        report.error(written.body.key("agent"), "stage.invalid_agent", message)

    several = stage.hosts if pinned.host is None else ()
    host = pinned.host or stage.agent or by_role.host or header.agent or manifest.agent
    placed = []
    for index, wanted in enumerate(several or [Placement(host=host)]):
        at = written.body.at("hosts", index) if several else written.body.at("agent")
        try:
            profile = manifest.profile(str(wanted.host))
        except SfgError as error:
            report.error(at, "stage.invalid_agent", str(error))
            continue
        model = pinned.model or wanted.model
        # No one model suits a list of hosts, and a host that takes none ignores the defaults.
        for offered, binds in ((stage.model, True), (usual_model, profile.apis != ())):
            if model is None and (_serves(profile, offered, manifest) or (binds and not several)):
                model = offered
        placed.append(Placement(host=wanted.host, model=None if model == HOSTS_OWN else model))
        _check(written, placed[-1], profile, manifest, at, report)

    if several:
        written.update(hosts=tuple(placed), model=None)
    elif placed:
        written.update(hosts=(), agent=placed[0].host, model=placed[0].model)


def _serves(profile: Profile, model: str | None, manifest: Manifest) -> bool:
    if model in (None, HOSTS_OWN) or profile.apis is None:
        return True
    return manifest.api_of(str(model).partition("/")[0]) in profile.apis


def _check(
    written: Written,
    placement: Placement,
    profile: Profile,
    manifest: Manifest,
    at: Position,
    report: Report,
) -> None:
    stage, host, model = written.stage, placement.host, placement.model
    if model is None and profile.needs_model:
        message = (
            f"`{stage.id}` has no model for {host}. "
            "Set `model` here, in the pipeline or in sfg.yaml."
        )
        report.error(written.body, "stage.missing_model", message)
    elif not _serves(profile, model, manifest):
        takes = f"only {' or '.join(profile.apis)} models" if profile.apis else "no model"
        own = "" if profile.needs_model else f", or `model: {HOSTS_OWN}` to let it choose"
        message = f"`{stage.id}` has {model}, and {host} takes {takes}. Name another{own}."
        report.error(written.body.at("model"), "stage.invalid_model", message)
    for need in _unmet(stage, profile):
        message = f"`{stage.id}` has {need}, which {host} cannot honour. See `sfg hosts`."
        report.error(at, "stage.host_lacks", message)


def _unmet(stage: Stage, profile: Profile) -> Iterator[str]:
    if not profile.takes_tools:
        yield from (f"`{key}`" for key in ("gate_kinds", "mcp") if getattr(stage, key))
    if not stage.network and profile.offline is None:
        yield "`network: false`"


def check_fan_out(written: Written, report: Report) -> None:
    """A stage with legs has several envelopes, so nothing may depend on its having one."""
    stage = written.stage
    decides = stage.loop or any(edge.condition for edge in stage.edges)
    judges = stage.verdict or stage.skips or stage.on_call
    key = "workstreams" if stage.workstreams else "hosts"
    if getattr(stage, key) and (decides or judges or stage.clone_field or stage.clone_of):
        message = (
            f"`{stage.id}` runs on several {key}, so it cannot have an `if`, a loop, `verdict`, "
            "`skips` or `on_call`, nor emit or be a clone. Let a stage after it sum up the "
            "envelopes, and decide there."
        )
        report.error(written.body.key(key), "pipeline.dag_error", message)
