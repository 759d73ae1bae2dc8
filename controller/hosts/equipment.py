"""What an agent is handed besides its prompt: a way to its model, MCP servers and a skill."""

import os
import shutil
from dataclasses import replace
from pathlib import Path
from typing import Any

from sfg.catalog import briefs, mcp
from sfg.catalog.errors import SfgError
from sfg.catalog.manifest import Manifest
from sfg.catalog.providers import WELL_KNOWN, Provider
from sfg.catalog.reasons import Reason
from sfg.controller.engine.attempts import logins
from sfg.controller.engine.attempts.host import AttemptError, Job
from sfg.controller.engine.machine import personal
from sfg.controller.hosts.protocol import Endpoint
from sfg.gitstore.files import restore_files

OWN_SKILLS = ("~/.pi/agent/skills", "~/.agents/skills", "~/.claude/skills")


def endpoint(model: str | None, host: str, manifest: Manifest) -> Endpoint:
    """With the provider's key if there is one, and else with the host's own login."""
    profile, values = manifest.profile(host), personal.variables()
    name, _, model_name = (model or profile.provider or "").partition("/")
    if (api := manifest.api_of(name)) is None:
        return Endpoint(provider=name or None, model=model_name or None)
    own, usual = manifest.providers.get(name) or Provider(), WELL_KNOWN.get(name)
    base_url = own.base_url or (values.get(usual.base_url_env) if usual else None) or None
    variables = key_variables(name, manifest)
    key = next((values[v].strip() for v in variables if values.get(v)), None)
    if key is None and (own.key_env or not usual or not _can_sign_in(host, manifest)):
        if own.key_env or base_url is None:
            message = f"{model or host} needs a key, and {variables[0]} is not set."
            raise AttemptError(Reason.BAD_KEY, message + _or_log_in(host, manifest))
        key = "none"  # A local server takes any.
    price = own.price.model_dump() if own.price else None
    return Endpoint(
        provider=name, model=model_name or None, api=api, base_url=base_url, key=key, price=price
    )


def key_variables(provider: str, manifest: Manifest) -> tuple[str, ...]:
    own, usual = manifest.providers.get(provider), WELL_KNOWN.get(provider)
    return (own.key_env,) if own and own.key_env else usual.key_envs if usual else ()


def _can_sign_in(host: str, manifest: Manifest) -> bool:
    """Secrets of the host's own stand for a way in that sfg does not know, such as a cloud's."""
    login = manifest.profile(host).login
    has_token = login is not None and bool(personal.variables().get(login.token_env or ""))
    has_login = has_token or (login is not None and logins.is_present(login))
    return has_login or bool(manifest.settings_of(host).secrets)


def _or_log_in(host: str, manifest: Manifest) -> str:
    if (login := manifest.profile(host).login) is None:
        return ""
    then = f", and set {login.token_env}" if login.token_env else ""
    return f" To use a subscription, log in with `{login.command}`{then}."


def credentials_advice(job: Job) -> str:
    host, manifest = str(job.stage.agent), job.manifest
    used = endpoint(job.stage.model, host, manifest)
    if used.key is None:
        return _or_log_in(host, manifest).strip() or f"Check `hosts.{host}.secrets`."
    names = key_variables(str(used.provider), manifest)
    return f"Check {' or '.join(names)}." if names else f"Give `{used.provider}` a `key_env`."


def client_environment(host: str, manifest: Manifest, used: Endpoint) -> dict[str, str]:
    profile, settings = manifest.profile(host), manifest.settings_of(host)
    values = personal.variables()
    if unset := [name for name in settings.secrets if not values.get(name)]:
        raise AttemptError(Reason.MISSING_SECRET, f"The secret {unset[0]} is not set.")
    names = list(settings.secrets)
    if used.key is None and profile.login and profile.login.token_env:
        names.append(profile.login.token_env)
    if used.provider is None and profile.has_providers:
        names += (name for provider in WELL_KNOWN.values() for name in provider.key_envs)
    return settings.env | {name: values[name] for name in names if values.get(name)}


def check_way_in(host: str, manifest: Manifest, used: Endpoint) -> None:
    """For a host that knows providers which sfg does not, and so is tried without a key."""
    given = client_environment(host, manifest, used)
    needs_one = manifest.profile(host).has_providers and used.key is None
    if needs_one and not given and not _can_sign_in(host, manifest):
        message = f"{host} has no login, and no provider's key is set."
        raise AttemptError(Reason.BAD_KEY, message + _or_log_in(host, manifest))


def servers(job: Job) -> dict[str, dict[str, Any]]:
    fix = "List it in the stage's `secrets`."
    return {name: server(job, name, job.worktree, job.env, fix).written() for name in job.stage.mcp}


def server(job: Job, name: str, root: Path, values: dict[str, str], fix: str) -> mcp.Server:
    """An MCP server, filled in. The user's own may use any of the user's secrets."""
    own = personal.load()
    try:
        if name in own.servers:
            found = own.servers[name].filled(values | own.secrets)
        else:
            found = mcp.project_server(job.catalog, name).filled(values)
        if not (root / (found.cwd or ".")).resolve().is_relative_to(root):
            raise SfgError(f"Its `cwd`, {found.cwd}, is outside the project.")
    except KeyError as unset:
        message = f"The MCP server {name} needs ${{{unset.args[0]}}}. {fix}"
        raise AttemptError(Reason.MISSING_SECRET, message) from None
    except SfgError as error:
        message = f"The MCP server {name} cannot start. {error}"
        raise AttemptError(Reason.MCP_FAILED, message) from None
    return found


def with_catalogs_settings(job: Job) -> Job:
    """A pull request or an earlier stage must not get to configure the client."""
    covers, names = {}, job.manifest.profile(str(job.stage.agent)).project_settings
    for number, name in enumerate(names):
        file, wanted = job.worktree / name, job.catalog.read(name)
        is_plain = file.is_file() and file.resolve() == file
        if not os.path.lexists(file) or (file.is_file() and file.read_bytes() == wanted):
            continue
        if job.sandbox is None or not is_plain:
            message = f"{name} differs from the catalog's, and only the sandbox can put that right."
            raise AttemptError(Reason.NO_SANDBOX, message)
        covers[file] = job.worktree.with_name(f"settings-{number}")
        covers[file].write_bytes(wanted or (b"{}" if name.endswith(".json") else b""))
    return replace(job, sandbox=job.sandbox.covering(covers)) if job.sandbox else job


def skill(job: Job, name: str | None = None) -> str | None:
    """Its text; by default, the stage's. Its folder is copied to where the stage can read it."""
    if (name := name or job.stage.skill) is None:
        return None
    copy = job.library / name
    try:
        for folder in briefs.SKILL_FOLDERS:
            if job.catalog.read(path := f"{folder}/{name}/SKILL.md") is not None:
                restore_files(job.repo.objects, str(job.catalog.folder(f"{folder}/{name}")), copy)
                return briefs.prose(path, job.catalog.read(path) or b"")
        for own in (Path(folder, name).expanduser() for folder in OWN_SKILLS):
            if (own / "SKILL.md").is_file():
                shutil.copytree(own.resolve(), copy, symlinks=True)
                return briefs.prose(str(own / "SKILL.md"), (own / "SKILL.md").read_bytes())
    except SfgError as error:
        raise AttemptError(Reason.MISSING_SKILL, f"The skill {name} is unfit. {error}") from None
    places = ", ".join((*briefs.SKILL_FOLDERS, *OWN_SKILLS))
    raise AttemptError(Reason.MISSING_SKILL, f"There is no {name}/SKILL.md in any of {places}.")
