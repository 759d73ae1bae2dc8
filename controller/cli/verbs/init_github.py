"""`sfg init --github`: the manifest's `remote`, and a workflow that fits the project."""

import contextlib
import json
import os
import re
from collections.abc import Iterator
from importlib.metadata import distribution
from importlib.resources import files

from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.layout import manifests_in
from sfg.catalog.manifest import Manifest
from sfg.catalog.names import RETIRED_SECRETS, SIGNING_SECRET
from sfg.catalog.providers import WELL_KNOWN
from sfg.catalog.trigger import TriggerFile, WebhookConfig, declared_in
from sfg.catalog.trigger_github import USUAL_TOKEN, GitHubConfig, Subject, interest
from sfg.gitstore.addresses import host_and_path
from sfg.gitstore.remote import Remote, RemoteError
from sfg.gitstore.repository import Repository
from sfg.gitstore.trees import WorkingTree

PATH = ".github/workflows/sfg.yml"
# No account can have this name, so nobody can put an action there.
_NOBODY = "YOUR.ORG"
# A change of a pull request's base is an edit.
_TO_VERIFY = ("opened", "reopened", "synchronize", "edited")
_NOT_FOR_PULLS = "\n      && github.event_name != 'pull_request_target'"
# GitHub takes only UTC here, and nothing more often than every five minutes.
_PLAIN_TIME = re.compile(r"([1-5]?[0-9]|\*/(?:5|10|15|20|30)) +([0-9*,/-]+)(?: +\S+){3}")


def check_action(action: str | None) -> None:
    if action and not re.fullmatch(r"(?a)[\w.-]+/[\w./-]+@[\w./-]+|\./[\w./-]*", action):
        raise SfgError("--action takes OWNER/REPO@REF, or a path in this repository such as ./sfg.")


def set_up(repo: Repository, action: str | None) -> list[str]:
    """Gives the files that it wrote to. A workflow that is there is left as it is."""
    root, catalog, written = repo.needs_checkout(), Catalog(WorkingTree(repo)), []
    if errors := catalog.manifest_report.errors:
        raise SfgError(str(errors[0]))
    workflow = _workflow(repo, catalog, action)
    if catalog.manifest.remote is None:
        name = manifests_in(catalog.tree)[0]
        _set_remote(repo, name)
        written.append(name)
    if not os.path.lexists(root / PATH):
        (root / PATH).parent.mkdir(parents=True, exist_ok=True)
        (root / PATH).write_text(workflow, "utf-8")
        written.append(PATH)
    return written


def _set_remote(repo: Repository, name: str) -> None:
    """By adding to the text, so that comments stay. If that is not enough, nothing is changed."""
    file = repo.needs_checkout() / name
    before = file.read_bytes()
    after, found = re.subn(rb"(?m)^# (?=remote: origin\r?$)", b"", before, count=1)
    newline = b"\r\n" if b"\r\n" in before else b"\n"
    file.write_bytes(after if found else newline.join([before.rstrip(), b"remote: origin", b""]))
    if Catalog(WorkingTree(repo)).manifest.remote is None:
        file.write_bytes(before)
        raise SfgError(f"Add `remote: origin` to {name}, and run this again.")


def _workflow(repo: Repository, catalog: Catalog, action: str | None) -> str:
    manifest = catalog.manifest
    branch = manifest.branch or _default_branch(repo) or repo.current_branch() or "main"
    if not re.fullmatch(r"\w[\w./-]*", branch):
        raise SfgError(
            f"A workflow cannot watch the branch `{branch}`. Name another with `branch`."
        )
    plans = list(filter(None, (catalog.pipeline(p, Report()) for p in catalog.files("pipeline"))))
    used = [(str(stage.agent), stage.model) for plan in plans for stage in plan.agents]
    used = used or [(manifest.agent, manifest.model)]
    granted = (grant.name for plan in plans for stage in plan.stages for grant in stage.secrets)
    secrets = {*granted, *(name for pair in used for name in _keys(manifest, *pair))}
    triggers = [each.trigger for each in declared_in(catalog) if each.trigger and not each.errors]
    # No webhook reaches a job, and the action has the job's token already.
    polled = (t.config for t in triggers if t.config and not isinstance(t.config, WebhookConfig))
    secrets |= {config.secretRef for config in polled} - {USUAL_TOKEN}
    secrets |= {name for receiver in manifest.notify for name in receiver.secrets}
    secrets |= {SIGNING_SECRET, RETIRED_SECRETS}
    pulls = _types(triggers, "pull")
    profiles = {host: manifest.profile(host) for host, _ in used}
    installs = sorted(p.install for p in profiles.values() if p.install.startswith("npm "))
    extras = {"claude"} & profiles.keys() | {p.module for p in profiles.values()} & {"acp"}
    values = {
        "ACTION": action or _own_action() or f"{_owner(repo)}/sfg@main",
        "BRANCH": json.dumps(branch),
        "CRONS": "".join(f'\n    - cron: "{cron}"' for cron in sorted({*_crons(triggers)})),
        "ISSUES": ", ".join(sorted({"opened", "labeled", *_types(triggers, "issue")})),
        "PULLS": ", ".join(sorted({*_TO_VERIFY, *pulls})),
        "UNLESS": "" if pulls else _NOT_FOR_PULLS,
        "EXTRAS": json.dumps(",".join(sorted(map(str, extras)))),
        "INSTALLS": "".join(f"\n      - run: {command}" for command in installs),
        "SECRETS": "".join(f"\n          {n}: ${{{{ secrets.{n} }}}}" for n in sorted(secrets)),
    }
    template = (files("sfg.catalog") / "starter" / "workflow.yml.in").read_text("utf-8")
    return re.sub(r"@([A-Z]+)@", lambda name: values[name[1]], template)


def _types(triggers: list[TriggerFile], subject: Subject) -> list[str]:
    """The activity types that they need. Reviews wake the job anyway."""
    events = (t.event for t in triggers if t.event and isinstance(t.config, GitHubConfig))
    wanted = (interest(event.source, event.match) for event in events)
    kinds = {kind for each in wanted if subject in each.subjects for kind in each.actions}
    return sorted({"closed" if kind == "merged" else kind for kind in kinds} - {"submitted"})


def _crons(triggers: list[TriggerFile]) -> Iterator[str]:
    """The hourly job catches up with the other schedules."""
    for schedule in (t.schedule for t in triggers if t.kind == "schedule" and t.schedule):
        if schedule.timezone in (None, "UTC") and (time := _PLAIN_TIME.fullmatch(schedule.cron)):
            yield f"{time[1]} {time[2]} * * *"


def _default_branch(repo: Repository) -> str | None:
    """A repository that was not cloned has no note of it."""
    if known := repo.default_branch("origin"):
        return known
    with contextlib.suppress(RemoteError):
        head = Remote(repo, "origin").tips("HEAD").get("HEAD", "")
        if head.startswith("refs/heads/"):
            return head.removeprefix("refs/heads/")
    return None


def _keys(manifest: Manifest, host: str, model: str | None) -> Iterator[str]:
    profile = manifest.profile(host)
    provider = (model or profile.provider or "anthropic").partition("/")[0]
    own, usual = manifest.providers.get(provider), WELL_KNOWN.get(provider)
    yield from filter(
        None, [(own and own.key_env) or (usual or WELL_KNOWN["anthropic"]).key_envs[-1]]
    )
    yield from manifest.settings_of(host).secrets
    if profile.login and profile.login.token_env:
        yield profile.login.token_env


def _own_action() -> str | None:
    """The very commit that this sfg was installed from, if that is on GitHub."""
    source = json.loads(distribution("sfg").read_text("direct_url.json") or "{}")
    host, path = host_and_path(source.get("url")) or (None, None)
    commit = source.get("vcs_info", {}).get("commit_id")
    return f"{path}@{commit}" if host == "github.com" and commit else None


def _owner(repo: Repository) -> str:
    _, path = host_and_path(repo.remote_url("origin")) or (None, _NOBODY)
    return path.partition("/")[0]


def next_steps(repo: Repository) -> Iterator[str]:
    text = (repo.needs_checkout() / PATH).read_text("utf-8")
    action = re.findall(r"uses: (\S+)", text)[-1]
    yield f"\nBefore you push {PATH}:"
    yield f"- See that {re.findall(r'ref: (.+)', text)[0]} is the branch that you merge into."
    yield f"- See that {action} has sfg's source, or change its `uses` lines."
    if names := sorted({*re.findall(r"secrets\.(\w+)", text)} - {"GITHUB_TOKEN", RETIRED_SECRETS}):
        yield f"- Add the repository secrets that you use, of {', '.join(names)}."
    yield "- In Settings > Actions > General, allow Actions to create pull requests."
    if "task: verify" in text:
        yield "- To hold back a run's pull request that does not verify, require `sfg/verify`."
