"""`sfg.yaml`: the settings of a whole project. The file and every key are optional."""

import shlex
from collections.abc import Iterator
from typing import Annotated, Any, ClassVar, Literal

from pydantic import AfterValidator, BeforeValidator, Field, field_validator

from sfg.catalog.approvers import ApproversOrPath
from sfg.catalog.errors import SfgError
from sfg.catalog.hosts import PROFILES, HostName, Profile, installed_profile, plugins
from sfg.catalog.layout import REF_PREFIX, REF_PREFIX_PATTERN, REMOTE_PATTERN, RUNS
from sfg.catalog.model import (
    Amount,
    Count,
    Flag,
    Globs,
    Model,
    RepoPaths,
    Text,
    Texts,
    listed,
    matching,
)
from sfg.catalog.notify import Receivers
from sfg.catalog.providers import WELL_KNOWN, Api, ModelName, Provider, Variable
from sfg.catalog.text import hint_for
from sfg.catalog.tree import resolve

Sandbox = Literal["auto", "required", "off"]
BranchName = Annotated[
    str,
    matching(
        r"(?!HEAD$|@$|-|refs/)(?!.*(\.\.|@\{|\.lock(/|$)|\.$))"
        r"[^\x00-\x20\x7f~^:?*\[\\/.][^\x00-\x20\x7f~^:?*\[\\/]{0,199}"
        r"(/[^\x00-\x20\x7f~^:?*\[\\/.][^\x00-\x20\x7f~^:?*\[\\/]{0,199})*",
        "a branch's name, like sfg/fix-login",
    ),
]
_RemoteName = Annotated[str, matching(REMOTE_PATTERN, "a git remote's name, like origin")]
Label = Annotated[str, matching(r"(?a)\w[\w.-]{0,63}", "letters, digits, `-`, `_` or `.`")]
Labels = Annotated[tuple[Label, ...], BeforeValidator(listed)]


class Patterns(Model):
    """File names to look for; `*` is the wildcard."""

    pipeline: Text = "*.pipeline.yaml"
    """The names of pipelines' files."""
    task: Text = "*.task.yaml"
    """The names of tasks' files."""
    trigger: Text = "*.trigger.yaml"
    """The names of triggers' files."""
    eval: Text | None = None
    """Has no effect: an eval is any `*.eval.yaml`."""
    dataset: Text | None = None
    """Has no effect: each eval names its dataset."""


class Scan(Model):
    """Where the catalog's files are. Folders are searched to any depth."""

    pipelines: RepoPaths = (".",)
    """The folders and files in which to look for pipelines."""
    tasks: RepoPaths = (".",)
    """The same for tasks."""
    triggers: RepoPaths = (".",)
    """The same for triggers."""
    runs: RepoPaths = Field(RUNS, min_length=1)
    """Only the requests and decisions under these count."""
    evals: RepoPaths = ()
    """Has no effect: evals are found anywhere."""
    datasets: RepoPaths = ()
    """Has no effect: each eval names its dataset."""
    patterns: Patterns = Field(default_factory=Patterns)
    """The file names to look for there."""
    exclude: RepoPaths = ()
    """Paths to leave out."""


def _cache_paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        if not path.startswith(("~", "/")) and resolve(path) in (None, "."):
            raise ValueError(f"must hold folders in the worktree, or absolute ones; not `{path}`")
    return paths


def _outside_paths(paths: tuple[str, ...]) -> tuple[str, ...]:
    for path in paths:
        if not path.startswith(("~/", "/")):
            raise ValueError(f"must hold paths that start with ~/ or /; not `{path}`")
    return paths


OutsidePaths = Annotated[Texts, AfterValidator(_outside_paths)]


class WorktreeSettings(Model):
    setup: Text | None = None
    """A command, run once in each worktree."""
    setup_when: Globs = ()
    """Run `setup` again when these files change."""
    copies: Globs = Field((), alias="copy")
    """Ignored files to copy in from your checkout."""
    caches: Annotated[Texts, AfterValidator(_cache_paths)] = ()
    """Folders that are kept between attempts, and writable in the sandbox."""
    readable: OutsidePaths = ()
    """More paths that a stage may read in the sandbox."""


def _words(value: object) -> object:
    return shlex.split(value) if isinstance(value, str) else value


def _grantable(name: str) -> str:
    if name.startswith("SFG_"):
        raise ValueError(f"`{name}` is sfg's own, and no stage may have it.")
    return name


SecretName = Annotated[Variable, AfterValidator(_grantable)]


class HostSettings(Model):
    """Under a name that no host has, these define an Agent Client Protocol program."""

    command: Annotated[
        tuple[Text, ...], BeforeValidator(_words, json_schema_input_type=str | list[str])
    ] = ()
    """The client program and its arguments, in place of the usual."""
    env: dict[Variable, str] = Field(default_factory=dict)
    """Set for the client."""
    secrets: Annotated[tuple[SecretName, ...], BeforeValidator(listed)] = ()
    """Passed on to the client."""
    readable: OutsidePaths = ()
    """What it reads in the sandbox, such as a login."""


class Placement(Model):
    host: HostName | None = None
    """A host's name, as `sfg hosts` lists them."""
    model: ModelName | None = None
    """As provider/name, or `default` to let the host choose."""


def _placement(value: object) -> object:
    return {"host": value} if isinstance(value, str) else value


Placed = Annotated[Placement, BeforeValidator(_placement, json_schema_input_type=str | Placement)]


class Routing(Model):
    """Each value is a host's name, or a `host` and a `model`."""

    refused: ClassVar = {"default_host": "is `agent`, at the top of the manifest."}

    stages: dict[str, Placed] = Field(default_factory=dict)
    """By stage's id. It wins over the stage's own keys."""
    roles: dict[str, Placed] = Field(default_factory=dict)
    """By role, for stages that name no host or model."""


class SecretScan(Model):
    allow: Globs = ()
    """Files that may hold what looks like a key."""


class Concurrency(Model):
    """How much one controller does at once."""

    runs: Count = 3
    """The most runs that it works on."""
    stages: Count = 4
    """The most attempts that it runs, counted across those runs."""


class Budget(Model):
    """Spending limits. Tokens count only where their price is unknown."""

    run_usd: Amount = 10
    """What one run may spend, unless its request says otherwise."""
    daily_usd: Amount = 50
    """What all runs may spend in a UTC day."""
    run_tokens: Count = 5_000_000
    """The same, in tokens of unknown price."""
    daily_tokens: Count = 25_000_000
    """The same, in tokens of unknown price."""


class Retries(Model):
    """For transient failures: a busy provider, a crashed host, silence."""

    limit: Annotated[int, Field(strict=True, ge=0, le=20)] = 3
    """How often one is tried again, up to 20."""
    backoff_ms: Count = 2_000
    """Before the first retry. It doubles each time."""
    silence_ms: Count = 600_000
    """How long a model may take to answer."""


class Sync(Model):
    """How a controller keeps in step with the remote."""

    poll_seconds: Annotated[Amount, Field(ge=0.1, le=86_400)] = 15
    """The time between two fetches."""
    lease_seconds: Annotated[Amount, Field(ge=2, le=86_400)] = 300
    """How long a dead holder keeps others off its run."""
    logs: Flag = True
    """False keeps logs and conversations off the remote."""


class Retention(Model):
    """How many days `sfg gc` keeps each kind of content. Without a number, for good."""

    logs_days: Count | None = None
    """For output, prompts and hosts' conversations."""
    runs_days: Count | None = None
    """For all of a run but its summary."""
    sessions_days: Count | None = None
    """For conversations that are idle."""
    evals_days: Count | None = None
    """For all results but each eval's last."""


class Temporal(Model):
    """Temporal's own variables and profiles win over these, and give its credentials."""

    address: Text = "localhost:7233"
    """The server, as HOST:PORT."""
    namespace: Text = "default"
    """The Temporal namespace."""
    queue: Label = "sfg"
    """The task queue of stages that name none."""
    heartbeat_seconds: Annotated[Amount, Field(ge=2, le=3_600)] = 30
    """A worker that is silent for this long counts as dead."""


class GitHub(Model):
    """In Actions, and for a remote on github.com, the first two are found by themselves."""

    repository: Annotated[str, matching(r"(?a)[\w-]+/[\w.-]*\w[\w.-]*", "owner/name")] | None = None
    """As owner/name."""
    api_url: Annotated[str, matching(r"https?://\S+", "an http or https URL")] | None = None
    """The address of the REST API, for GitHub Enterprise."""
    approvers: Texts = ()
    """Logins that may answer gates without write access."""


class Manifest(Model):
    version: Literal[1] = 1
    """The format's version."""
    model: ModelName | None = None
    """The default model, as provider/name."""
    agent: HostName = "builtin"
    """The default host for agent stages."""
    providers: dict[str, Provider] = Field(default_factory=dict)
    """Model servers beside the well-known ones."""
    catalog: Scan = Field(default_factory=Scan)
    """Where the pipelines, tasks, triggers and requests are."""
    branch: BranchName | None = None
    """The watched branch. Default: HEAD."""
    ref_prefix: Annotated[str, matching(REF_PREFIX_PATTERN, "like refs/sfg/")] = REF_PREFIX
    """Where sfg's refs are."""
    worktree: WorktreeSettings = Field(default_factory=WorktreeSettings)
    """How a fresh worktree is made ready for work."""
    concurrency: Concurrency = Field(default_factory=Concurrency)
    """How much one controller does at once."""
    budget: Budget = Field(default_factory=Budget)
    """What runs may spend."""
    retries: Retries = Field(default_factory=Retries)
    """How transient failures are tried again."""
    hosts: dict[HostName, HostSettings] = Field(default_factory=dict)
    """Each host's settings."""
    routing: Routing = Field(default_factory=Routing)
    """Hosts and models by stage and role."""
    packs: dict[str, Any] = Field(default_factory=dict)
    """Each pack's settings."""
    project_context: Flag = False
    """Give agents AGENTS.md or CLAUDE.md."""
    sandbox: Sandbox = "auto"
    """Whether stages are confined. `auto` confines them where the machine can."""
    secret_scan: SecretScan = Field(default_factory=SecretScan)
    """Exceptions to the search for keys in what a stage has changed."""
    isolation: Literal["worktree", "in-place"] = "worktree"
    """Where stages work: in worktrees of their own, or in your checkout."""

    remote: _RemoteName | None = None
    """Where state is shared. Without it, nothing is fetched or pushed."""
    sync: Sync = Field(default_factory=Sync)
    """How a controller keeps in step with the remote."""
    github: GitHub = Field(default_factory=GitHub)
    """The repository that results and gates are delivered to."""
    notify: Receivers = ()
    """Who is told of gates, and of runs that end."""
    keep_runs: Count = 200
    """Older finished runs fold into the archive."""
    retention: Retention = Field(default_factory=Retention)
    """How long `sfg gc` keeps logs, runs, conversations and evals' results."""
    inbox: Literal["open", "signed", "off"] = "open"
    """Which requests and answers count without a commit: all, signed ones, or none."""
    approvers: ApproversOrPath | None = None
    """The only people whose decisions count: a signers file's path, or a mapping."""
    executor: Literal["local", "temporal"] = "local"
    """Where attempts run."""
    temporal: Temporal = Field(default_factory=Temporal)
    """Where Temporal is, for `executor: temporal`."""

    @field_validator("providers")
    @classmethod
    def _reachable(cls, providers: dict[str, Provider]) -> dict[str, Provider]:
        for name, provider in providers.items():
            if name not in WELL_KNOWN and provider.base_url is None:
                raise ValueError(f"The provider `{name}` needs a `base_url`.")
        return providers

    def unfit_for_workers(self) -> str | None:
        """What stands in the way of `executor: temporal`, if that is set."""
        needs = {
            "`remote`, through which code and results travel": self.remote is None,
            "`sync.logs`, since logs come back through the remote": not self.sync.logs,
            "`isolation: worktree`": self.isolation != "worktree",
        }
        unmet = (need for need, lacking in needs.items() if lacking and self.executor != "local")
        return next((f"`executor: temporal` needs {need}." for need in unmet), None)

    def gaps_in_trust(self) -> Iterator[tuple[str, str]]:
        """Settings that would promise more than they keep, each after its key."""
        if self.approvers and self.remote and self.inbox == "open":
            yield (
                "approvers",
                "With `remote`, whoever can push could still start and steer runs. "
                "Add `inbox: signed`, or `inbox: off`.",
            )
        if self.approvers and self.github.approvers:
            yield "github", "With `approvers`, move `github.approvers` to `approvers.logins`."
        if self.inbox == "signed" and not (self.approvers and self.approvers.signers):
            yield "inbox", "`inbox: signed` needs keys: name a signers file in `approvers`."

    def api_of(self, provider: str) -> Api | None:
        """None for a provider that sfg does not know."""
        own, usual = self.providers.get(provider), WELL_KNOWN.get(provider)
        return (own and own.api) or (usual and usual.api) or ("openai-chat" if own else None)

    def settings_of(self, host: str) -> HostSettings:
        return self.hosts.get(host) or HostSettings()

    def profile(self, host: str) -> Profile:
        profile = installed_profile(host)
        if profile is None and host not in self.hosts:
            hint = hint_for(host, dict.fromkeys([*PROFILES, *plugins(), *self.hosts]), most=50)
            raise SfgError(f"There is no host `{host}`.{hint}")
        if (profile is None or host == "acp") and not self.settings_of(host).command:
            raise SfgError(f"Say which ACP program `{host}` is, in `hosts.{host}.command`.")
        return profile or PROFILES["acp"]

    def named_hosts(self) -> Iterator[tuple[tuple[str, ...], str]]:
        """Each host that the manifest names, after the keys that lead to it."""
        yield ("agent",), self.agent
        yield from ((("hosts", name), name) for name in self.hosts)
        for table in ("stages", "roles"):
            for key, placement in getattr(self.routing, table).items():
                if placement.host is not None:
                    yield ("routing", table, key), placement.host
