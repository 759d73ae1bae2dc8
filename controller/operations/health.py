"""What stands in the way of running here, for `sfg doctor` and the tools that ask the same."""

import os
import stat
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from pathlib import Path
from typing import Literal, NamedTuple

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.manifest import Manifest
from sfg.catalog.names import SIGNING_SECRET
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.text import count, listing
from sfg.catalog.validation import validate
from sfg.controller.agents import settings
from sfg.controller.engine.admission import programs
from sfg.controller.engine.attempts import sandbox
from sfg.controller.engine.attempts.environment import base_environment
from sfg.controller.engine.attempts.host import AttemptError
from sfg.controller.engine.executors import need_temporal
from sfg.controller.engine.machine import personal
from sfg.controller.hosts import equipment
from sfg.gitstore import submodules
from sfg.gitstore.git import Git
from sfg.gitstore.objects import SFG
from sfg.gitstore.remote import Remote, RemoteError
from sfg.gitstore.repository import Repository
from sfg.gitstore.signing.seal import key_id

_SHORTEST_SECRET = 32


class Check(NamedTuple):
    subject: str
    state: Literal["ok", "note", "miss"]
    message: str


def checks(open_catalog: Callable[[], tuple[Repository, Catalog]]) -> Iterator[Check]:
    """That the project cannot be opened is a finding too. A check may come more than once."""
    subject = "git"
    try:
        git = Git(Path("/"))
        git.check_version()
        yield Check(subject, "ok", git.text("version"))
        subject = "secrets"
        yield from _secrets_file()
        yield from (Check("settings", "note", warning) for warning in settings.unknown())
        subject = "project"
        repo, catalog = open_catalog()
        found = (catalog.pipeline(path, Report()) for path in catalog.files("pipeline"))
        plans = [plan for plan in found if plan is not None]
        yield from _project(repo, catalog, plans)
    except SfgError as error:
        yield Check(subject, "miss", str(error))
        yield _sandbox(required=False)
        return
    manifest, stages = catalog.manifest, [stage for plan in plans for stage in plan.stages]
    yield _sandbox(required="required" in (manifest.sandbox, *(s.sandbox for s in stages)))
    if unboxed := sorted({stage.id for stage in stages if stage.sandbox == "off"}):
        yield Check(
            "sandbox", "note", f"It is off for {listing(unboxed)}, which can do all you can."
        )
    used = [(str(stage.agent), stage.model) for plan in plans for stage in plan.agents]
    if not used and (manifest.model or manifest.agent != "builtin"):
        used = [(manifest.agent, manifest.model)]
    if not used:
        fix = "Set `model` in sfg.yaml, or an `agent` that has its own, such as claude."
        yield Check("builtin", "note", f"An agent stage would have no model. {fix}")
    yield from _needs(used, stages, manifest)


def of_plan(plan: Plan, manifest: Manifest) -> Iterator[Check]:
    """Whether its hosts, keys and secrets are here."""
    return _needs([(str(stage.agent), stage.model) for stage in plan.agents], plan.stages, manifest)


def _needs(
    used: list[tuple[str, str | None]], stages: Sequence[Stage], manifest: Manifest
) -> Iterator[Check]:
    for host, model in dict.fromkeys(used):
        yield from _host(host, model, manifest)
    values = personal.variables()
    for name in sorted(
        {g.name for stage in stages for g in stage.secrets if not values.get(g.name)}
    ):
        yield Check(name, "miss", f"A stage needs it. Export it, or run: sfg secrets set {name}")


def _secrets_file() -> Iterator[Check]:
    personal.load()
    file = personal.path()
    if file.exists() and file.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO):
        yield Check("secrets", "miss", f"Others can read your secrets. Run: chmod 600 {file}")


def _project(repo: Repository, catalog: Catalog, plans: list[Plan]) -> Iterator[Check]:
    if errors := [finding for finding in validate(catalog).findings if finding.severity == "error"]:
        more = f" `sfg validate` lists all {len(errors)}." if errors[1:] else ""
        yield Check("project", "miss", f"{errors[0]}{more}")
    elif plans:
        yield Check("project", "ok", count(len(plans), "pipeline"))
    else:
        yield Check("project", "note", "There is no pipeline. `sfg init` writes a first one.")
    if (head := repo.ref("HEAD")) and (lack := submodules.obstacle(repo, head)):
        yield Check("project", "miss", lack)
    if name := catalog.manifest.remote:
        try:
            Remote(repo, name).tips("HEAD")
            yield Check(name, "ok", "can be read (no push was tried)")
        except RemoteError as error:
            yield Check(name, "miss", str(error))
    yield from _sealing(catalog.manifest)
    if catalog.manifest.executor == "temporal":
        yield _temporal(catalog.manifest)
    for plan in plans:
        if lack := programs.first_unmet(plan.requires, base_environment(SFG)):
            yield Check(plan.id, "miss", f"{lack} Install it.")


def _sealing(manifest: Manifest) -> Iterator[Check]:
    if (secret := personal.sealing_keys().current) is None:
        if manifest.approvers and manifest.remote:
            yield Check(
                "seal", "note", f"Without {SIGNING_SECRET}, remote runs are left to others."
            )
    elif len(secret) < _SHORTEST_SECRET:
        fix = f"Use {_SHORTEST_SECRET} random characters or more."
        yield Check("seal", "note", f"{SIGNING_SECRET} is short, and could be guessed. {fix}")
    else:
        yield Check("seal", "ok", f"runs are sealed with {key_id(secret)}")


def _temporal(manifest: Manifest) -> Check:
    try:
        need_temporal()
        from sfg.controller.engine.temporal.dispatcher import Dispatcher

        with closing(Dispatcher(manifest.temporal)) as dispatcher:
            dispatcher.submit(dispatcher.check()).result()
    except SfgError as error:
        return Check("temporal", "miss", str(error))
    return Check("temporal", "ok", "answers. Run `sfg doctor` where the workers are too.")


def _sandbox(*, required: bool) -> Check:
    if (lack := sandbox.obstacle()) is None:
        return Check("sandbox", "ok", "bubblewrap works")
    risk = "Until then, stages share your account: they can read your keys and move your refs."
    if sys.platform != "linux":
        lack = "There is none on this system. Use a Linux container or machine."
    return Check("sandbox", "miss" if required else "note", lack if required else f"{lack} {risk}")


def _host(host: str, model: str | None, manifest: Manifest) -> Iterator[Check]:
    try:
        profile = manifest.profile(host)
        if lack := programs.missing_client(host, manifest):
            raise SfgError(lack)
        if profile.program:
            argv = [programs.client_of(host, manifest)[0], "--version"]
            version = programs.version_of(argv, os.environ)
            yield Check(host, "ok", f"version {'.'.join(map(str, version or ('unknown',)))}")
        endpoint = equipment.endpoint(model, host, manifest)
        equipment.check_way_in(host, manifest, endpoint)
    except (SfgError, AttemptError) as error:
        yield Check(host, "miss", str(error))
        return
    if model and endpoint.api is None and not profile.has_providers:
        yield Check(host, "miss", f"Add `{endpoint.provider}` under `providers:` in sfg.yaml.")
    elif profile.apis != ():
        way = "a key" if endpoint.key else "its own login, counted in tokens"
        if profile.has_providers and not endpoint.key:
            way = "a login or key of its own choosing"
        yield Check(host, "ok", f"{model or 'its default model'}, with {way} (not tried)")
    else:
        yield Check(host, "ok", "ready")
