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
from sfg.catalog.text import suggestion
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


Label = Annotated[str, matching(r"(?a)\w[\w.-]{0,63}", "letters, digits, `-`, `_` or `.`")]
Labels = Annotated[tuple[Label, ...], BeforeValidator(listed)]


class Patterns(Model):
    """File names to look for; `*` is the wildcard."""

    pipeline: Text = "*.pipeline.yaml"
    task: Text = "*.task.yaml"
    trigger: Text = "*.trigger.yaml"
    eval: Text | None = None
    dataset: Text | None = None


class Scan(Model):
    """Where the catalog's files are. Folders are searched to any depth."""

    pipelines: RepoPaths = (".",)
    tasks: RepoPaths = (".",)
    triggers: RepoPaths = (".",)
    runs: RepoPaths = Field(RUNS, min_length=1, description="Only requests under these count.")
    evals: RepoPaths = ()
    datasets: RepoPaths = ()
    patterns: Patterns = Field(default_factory=Patterns)
    exclude: RepoPaths = Field((), description="Paths to leave out.")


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
    setup: Text | None = Field(None, description="A command, run once in each worktree.")
    setup_when: Globs = Field((), description="Run `setup` again when these files change.")
    copies: Globs = Field((), alias="copy", description="Ignored files to bring along.")
    caches: Annotated[Texts, AfterValidator(_cache_paths)] = Field(
        (), description="Folders that are kept between attempts, and writable in the sandbox."
    )
    readable: OutsidePaths = Field((), description="What the sandbox shows, read-only, besides.")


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
    ] = Field((), description="The client program and its arguments, in place of the usual.")
    env: dict[Variable, str] = Field(default_factory=dict, description="Set for the client.")
    secrets: Annotated[tuple[SecretName, ...], BeforeValidator(listed)] = Field(
        (), description="Passed on to the client."
    )
    readable: OutsidePaths = Field((), description="What it reads in the sandbox, such as a login.")


class Placement(Model):
    host: HostName | None = None
    model: ModelName | None = None


def _placement(value: object) -> object:
    return {"host": value} if isinstance(value, str) else value


Placed = Annotated[Placement, BeforeValidator(_placement, json_schema_input_type=str | Placement)]


class Routing(Model):
    """Each value is a host's name, or a `host` and a `model`."""

    refused: ClassVar = {"default_host": "is `agent`, at the top of the manifest."}

    stages: dict[str, Placed] = Field(default_factory=dict, description="Wins over a stage's keys.")
    roles: dict[str, Placed] = Field(default_factory=dict, description="For stages that name none.")


class SecretScan(Model):
    allow: Globs = Field((), description="Files that may hold what looks like a key.")


class Concurrency(Model):
    """How much one controller does at once."""

    runs: Count = 3
    stages: Count = Field(4, description="Counted across its runs.")


class Budget(Model):
    """Spending limits. Tokens count only where their price is unknown."""

    run_usd: Amount = 10
    daily_usd: Amount = Field(50, description="For all runs in a UTC day.")
    run_tokens: Count = 5_000_000
    daily_tokens: Count = Field(25_000_000, description="For all runs in a UTC day.")


class Retries(Model):
    """For transient failures: a busy provider, a crashed host, silence."""

    limit: Annotated[int, Field(strict=True, ge=0, le=20)] = 3
    backoff_ms: Count = Field(2_000, description="Before the first retry. It doubles each time.")
    silence_ms: Count = Field(600_000, description="How long a model may take to answer.")


class Sync(Model):
    """How a controller keeps in step with the remote."""

    poll_seconds: Annotated[Amount, Field(ge=0.1, le=86_400)] = Field(
        15, description="Between two fetches."
    )
    lease_seconds: Annotated[Amount, Field(ge=2, le=86_400)] = Field(
        300, description="How long a dead holder keeps others off its run."
    )
    logs: Flag = Field(True, description="False keeps logs and conversations off the remote.")


class Retention(Model):
    """How many days `sfg gc` keeps each kind of content. Without a number, for good."""

    logs_days: Count | None = Field(None, description="For output, prompts and conversations.")
    runs_days: Count | None = Field(None, description="For all of a run but its summary.")
    sessions_days: Count | None = Field(None, description="For conversations that are idle.")
    evals_days: Count | None = Field(None, description="For all results but each eval's last.")


class Temporal(Model):
    """Temporal's own variables and profiles win over these, and give its credentials."""

    address: Text = Field("localhost:7233", description="As HOST:PORT.")
    namespace: Text = "default"
    queue: Label = Field("sfg", description="The task queue of stages that name none.")
    heartbeat_seconds: Annotated[Amount, Field(ge=2, le=3_600)] = Field(
        30, description="A worker that is silent for this long counts as dead."
    )


class GitHub(Model):
    """In Actions, and for a remote on github.com, the first two are found by themselves."""

    repository: Annotated[str, matching(r"(?a)[\w-]+/[\w.-]*\w[\w.-]*", "owner/name")] | None = None
    api_url: Annotated[str, matching(r"https?://\S+", "an http or https URL")] | None = None
    approvers: Texts = Field((), description="Logins that may answer gates without write access.")


class Manifest(Model):
    version: Literal[1] = 1
    model: ModelName | None = Field(None, description="The default model, as provider/name.")
    agent: HostName = Field("builtin", description="The default host for agent stages.")
    providers: dict[str, Provider] = Field(
        default_factory=dict, description="Model servers beside the well-known ones."
    )
    catalog: Scan = Field(default_factory=Scan)
    branch: BranchName | None = Field(None, description="The watched branch. Default: HEAD.")
    ref_prefix: Annotated[str, matching(REF_PREFIX_PATTERN, "like refs/sfg/")] = Field(
        REF_PREFIX, description="Where sfg's refs are."
    )
    worktree: WorktreeSettings = Field(default_factory=WorktreeSettings)
    concurrency: Concurrency = Field(default_factory=Concurrency)
    budget: Budget = Field(default_factory=Budget)
    retries: Retries = Field(default_factory=Retries)
    hosts: dict[HostName, HostSettings] = Field(
        default_factory=dict, description="Each host's settings."
    )
    routing: Routing = Field(
        default_factory=Routing, description="Hosts and models by stage and role."
    )
    packs: dict[str, Any] = Field(default_factory=dict, description="Each pack's settings.")
    project_context: Flag = Field(False, description="Give agents AGENTS.md or CLAUDE.md.")
    sandbox: Sandbox = Field("auto", description="`auto` uses it where it works.")
    secret_scan: SecretScan = Field(default_factory=SecretScan)
    isolation: Literal["worktree", "in-place"] = Field(
        "worktree", description="`in-place` uses your checkout."
    )

    remote: Annotated[str, matching(REMOTE_PATTERN, "a git remote's name, like origin")] | None = (
        Field(None, description="Where state is shared. Without it, nothing is fetched or pushed.")
    )
    sync: Sync = Field(default_factory=Sync)
    github: GitHub = Field(default_factory=GitHub)
    notify: Receivers = Field((), description="Who is told of gates, and of runs that end.")
    keep_runs: Count = Field(200, description="Older finished runs fold into the archive.")
    retention: Retention = Field(default_factory=Retention)
    inbox: Literal["open", "signed", "off"] = Field(
        "open", description="Which uncommitted intents count."
    )
    approvers: ApproversOrPath | None = Field(None, description="Only their decisions count.")
    executor: Literal["local", "temporal"] = Field("local", description="Where attempts run.")
    temporal: Temporal = Field(default_factory=Temporal)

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
            known = [*PROFILES, *plugins(), *self.hosts]
            hint = suggestion(host, known) or f" Known: {', '.join(dict.fromkeys(known))}."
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
