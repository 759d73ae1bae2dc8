"""`connections.yaml`: the accounts through which agents are reached. It holds no secret."""

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Annotated, Literal, NamedTuple

from pydantic import BeforeValidator, Field

from sfg.catalog.document import parse
from sfg.catalog.findings import Report
from sfg.catalog.model import Flag, Location, Model, Name, Text, bind, matching
from sfg.catalog.text import listing
from sfg.catalog.tree import FileTree, UnreadableError, check_size

PATH, CODE = "connections.yaml", "connection.invalid"
_REFERENCE = re.compile(r"(env|store):[A-Za-z_]\w{0,127}", re.ASCII)
# Other tools have files of this name too. By the text, since theirs may not even parse.
_OURS = re.compile(rb"""\bprovider["']?\s*:\s*["']?(slack|telegram|agentmail|imessage)\b""", re.I)
_HERE = r"(127\.0\.0\.1|localhost|\[::1\])(:\d+)?(/\S*)?"


class Needs(NamedTuple):
    secrets: tuple[str, ...]
    """The first is what it sends with. A webhook is off without its `inboundSecret`."""
    config: tuple[str, ...]


CHANNELS = {
    "slack": Needs(("botToken", "inboundSecret"), ("teamId", "apiUrl")),
    "telegram": Needs(("botToken", "inboundSecret"), ("botUsername", "apiUrl")),
    "agentmail": Needs(("apiKey",), ("inbox", "region", "apiUrl", "streamUrl")),
    "imessage": Needs(("inboundSecret",), ("apiUrl",)),
}


def _named(secrets: object) -> object:
    """Before pydantic sees them, since its messages quote what they refuse."""
    if not (isinstance(secrets, dict) and all(re.fullmatch("[A-Za-z]{1,20}", k) for k in secrets)):
        raise ValueError('must be a mapping, such as {botToken: "env:DESK_TOKEN"}')
    return secrets


def _reference(value: object) -> object:
    if not (isinstance(value, str) and _REFERENCE.fullmatch(value)):
        raise ValueError(
            "must be `env:NAME` or `store:NAME`, and never the secret itself. If that has been "
            "committed, replace it at the provider"
        )
    return value


_Secrets = Annotated[
    dict[str, Annotated[str, BeforeValidator(_reference)]],
    BeforeValidator(_named),
    Field(default_factory=dict),
]
_Config = Annotated[dict[str, object], Field(default_factory=dict)]


class Settings(Model):
    """What a channel's `config` may hold. Each provider has a few of these."""

    team: Text | None = Field(None, alias="teamId")
    """For Slack: the one workspace whose messages count."""
    bot: Text | None = Field(None, alias="botUsername")
    """For Telegram: the bot's name, which is dropped from the start of a message."""
    inbox: Annotated[str, matching(r"[^\s@]+@[^\s@]+", "an e-mail address")] | None = None
    """For AgentMail: the inbox's address."""
    region: Literal["us", "eu"] = "us"
    """For AgentMail: where the account is."""
    api_url: Annotated[
        Annotated[str, matching(rf"https://\S+|http://{_HERE}", "an https URL", is_secret=True)]
        | None,
        Field(alias="apiUrl"),
    ] = None
    """In place of the provider's own address. It needs TLS, except on loopback."""
    stream_url: Annotated[
        Annotated[str, matching(rf"wss://\S+|ws://{_HERE}", "a wss URL", is_secret=True)] | None,
        Field(alias="streamUrl"),
    ] = None
    """For AgentMail: the same for its stream."""


class Credential(Model):
    id: Name
    """What a connection's `credential` names."""
    display_name: str | None = Field(None, alias="displayName")
    """A name for people."""
    provider: Literal["photon"]
    """The service."""
    config: _Config
    """Holds `projectId`."""
    secrets: _Secrets
    """Holds `projectSecret`, as `env:NAME` or `store:NAME`."""


class Connection(Model):
    id: Name
    """What an agent's `channel.connection_id` names. It is in the webhook's address."""
    display_name: str | None = Field(None, alias="displayName")
    """A name for people."""
    provider: Literal["slack", "telegram", "agentmail", "imessage", "whatsapp", "imap"]
    """The service. `whatsapp` and `imap` load, and cannot be channels."""
    enabled: Flag = True
    """False takes it out of service."""
    config: _Config
    """The provider's settings, such as `teamId` or `inbox`."""
    secrets: _Secrets
    """The provider's secrets, such as `botToken`, each as `env:NAME` or `store:NAME`."""
    credential: str | None = None
    """For iMessage: an id in `credentials`."""

    @property
    def settings(self) -> Settings:
        return Settings.model_validate(self.config)


class ConnectionsFile(Model):
    version: Literal[1] = 1
    """The format's version."""
    connections: tuple[Connection, ...] = ()
    """The accounts through which agents are reached."""
    credentials: tuple[Credential, ...] = ()
    """The Photon projects that iMessage connections use."""

    def get(self, name: str) -> Connection | None:
        return next((each for each in self.connections if each.id == name), None)

    def credential_of(self, connection: Connection) -> Credential | None:
        return next((each for each in self.credentials if each.id == connection.credential), None)

    def outlet(self, name: str) -> tuple[str, str]:
        """Equal for connections that get the same messages."""
        found = self.get(name)
        if found and found.provider == "agentmail":
            return "inbox", str(found.settings.inbox).lower()
        if found and found.provider == "imessage":
            return "line", str(found.credential)
        return "connection", name


def in_project(tree: FileTree, report: Report) -> ConnectionsFile | None:
    """None if the root has no such file, or another tool's, or one with errors."""
    content = None
    with suppress(UnreadableError):
        check_size(len(read := tree.read(PATH) or b""))
        content = read
    is_ours = content and _OURS.search(content.replace(b"\0", b""))  # UTF-16 too.
    return read_connections(PATH, content, report) if content and is_ours else None


def read_connections(path: str, content: bytes, report: Report) -> ConnectionsFile | None:
    own = Report()
    root = parse(path, content, own, CODE)
    if root and (file := bind(ConnectionsFile, root, own, CODE)):
        for steps, message in _faults(file):
            own.error(root.at(*steps), CODE, message)
        for i, connection in enumerate(file.connections):
            if connection.provider in CHANNELS and connection.config:
                bind(Settings, root.at("connections", i, "config"), own, CODE)
    report.absorb(own)
    return file if root and not own.errors else None


def _faults(file: ConnectionsFile) -> Iterator[tuple[Location, str]]:
    for key, entries in (("connections", file.connections), ("credentials", file.credentials)):
        ids = [entry.id for entry in entries]
        for i in (i for i, name in enumerate(ids) if name in ids[:i]):
            yield [key, i, "id"], f"Two {key} have the id `{ids[i]}`. Rename one."
    for i, credential in enumerate(file.credentials):
        if "projectSecret" not in credential.secrets or "projectSecret" in credential.config:
            yield ["credentials", i], "Give the project's API key as `secrets.projectSecret`."
        if "projectId" not in credential.secrets and not credential.config.get("projectId"):
            yield ["credentials", i], "`config.projectId` is required."
    for i, connection in enumerate(file.connections):
        if connection.provider in CHANNELS:
            for steps, message in _channel_faults(file, connection):
                yield ["connections", i, *steps], message


def _channel_faults(file: ConnectionsFile, each: Connection) -> Iterator[tuple[Location, str]]:
    needs = CHANNELS[each.provider]
    anyones = {key for theirs in CHANNELS.values() for key in theirs.config}
    for section, given, known in (
        ("secrets", each.secrets, needs.secrets),
        ("config", each.config.keys() & anyones, needs.config),
    ):
        for key in (key for key in given if key not in known):
            yield [section, key], f"{each.provider} has no `{key}`. Known: {listing(known)}."
    if each.provider == "imessage":
        if file.credential_of(each) is None:
            yield ["credential"], "`credential` must be the id of an entry in `credentials`."
    elif needs.secrets[0] not in each.secrets:
        yield ["secrets"], f"`secrets.{needs.secrets[0]}` is required."
    if each.provider == "agentmail" and not each.config.get("inbox"):
        yield ["config"], "`config.inbox` is required: the inbox's address."
