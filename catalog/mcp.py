"""`.mcp.json`: the MCP servers that stages may name. Other tools read the same file."""

import re
from collections.abc import Callable, Iterable, Mapping
from typing import Annotated, Literal, NamedTuple, Self

from pydantic import AfterValidator, ConfigDict, Field, model_validator

from sfg.catalog.document import Node, load
from sfg.catalog.errors import SfgError
from sfg.catalog.findings import Report
from sfg.catalog.model import Model, bind
from sfg.catalog.text import hint_for
from sfg.catalog.tree import FileTree, is_present

PATH, CODE = ".mcp.json", "catalog.invalid_mcp"
_RESERVED = ("sfg", "stageflow")
_VARIABLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::-([^{}]*))?\}", re.ASCII)


def _fillable(text: str) -> str:
    if "${" in _VARIABLE.sub("", text):
        raise ValueError("may hold only ${NAME} and ${NAME:-default}")
    return text


Template = Annotated[str, AfterValidator(_fillable)]


class Server(Model):
    model_config = ConfigDict(extra="ignore")

    command: Template | None = None
    args: tuple[Template, ...] = ()
    env: dict[str, Template] = Field(default_factory=dict)
    cwd: Template | None = None
    url: Template | None = None
    headers: dict[str, Template] = Field(default_factory=dict)
    type: Literal["stdio", "http", "streamable-http", "sse"] | None = None
    http_transport: Literal["sse", "streamable-http"] | None = Field(None, alias="httpTransport")

    @model_validator(mode="after")
    def _of_one_kind(self) -> Self:
        if bool(self.command) == bool(self.url):
            raise ValueError("A server has either `command` or `url`.")
        return self

    @property
    def speaks_sse(self) -> bool:
        return "sse" in (self.type, self.http_transport)

    def filled(self, variables: Mapping[str, str]) -> "Server":
        """Raises KeyError for a variable that is unset and has no default."""

        def value(match: re.Match[str]) -> str:
            return variables[match[1]] if match[2] is None else variables.get(match[1], match[2])

        def fill(text: str | None) -> str | None:
            return text and _VARIABLE.sub(value, text)

        return self.model_copy(
            update={
                **{key: fill(getattr(self, key)) for key in ("command", "cwd", "url")},
                "args": tuple(map(fill, self.args)),
                "env": {name: fill(text) for name, text in self.env.items()},
                "headers": {name: fill(text) for name, text in self.headers.items()},
            }
        )


class Machine(NamedTuple):
    """What a catalog's files are checked against, beyond themselves."""

    own_servers: Callable[[], Mapping[str, Server]] = dict
    has_program: Callable[[str], bool] = bool


def declared_in(tree: FileTree, report: Report) -> dict[str, Node] | None:
    if not is_present(tree, PATH):
        return {}
    if (root := load(tree, PATH, report, CODE)) is None:
        return None
    if (servers := root.child("mcpServers")) is None or servers.fields is None:
        report.error(root.at("mcpServers"), CODE, 'The file needs {"mcpServers": {"NAME": ...}}.')
        return None
    return servers.fields


def server_names(tree: FileTree, machine: Machine) -> list[str]:
    return [*(declared_in(tree, Report()) or ()), *machine.own_servers()]


def project_server(tree: FileTree, name: str) -> Server:
    report = Report()
    node = (declared_in(tree, report) or {}).get(name)
    if node is None or (server := bind(Server, node, report, CODE)) is None:
        raise SfgError(f"It is neither in {PATH} nor among this user's own servers.")
    return server


def check_servers(named: Iterable[Node], tree: FileTree, machine: Machine, report: Report) -> None:
    """Only the servers that a stage names. The rest may be another tool's."""
    for reference in named:
        name = str(reference.spelling)
        if name in _RESERVED or not re.fullmatch(r"[\w.-]+", name, re.ASCII):
            message = f"A server cannot be named `{name}`. Rename it, in letters, digits, - and _."
            report.error(reference, "stage.invalid_mcp", message)
        elif name in machine.own_servers() or (declared := declared_in(tree, report)) is None:
            continue
        elif name not in declared:
            hint = hint_for(name, [*declared, *machine.own_servers()])
            report.error(reference, "stage.invalid_mcp", f"{PATH} has no server `{name}`.{hint}")
        elif (server := bind(Server, declared[name], report, CODE)) and _is_missing(
            server.command, machine
        ):
            message = f"`{server.command}` is not on PATH. Install it, or correct the name."
            report.error(declared[name].at("command"), "catalog.mcp_command_missing", message)


def _is_missing(command: str | None, machine: Machine) -> bool:
    """A path may be made by `worktree.setup`, and a variable is filled only when the stage runs."""
    return bool(command and not re.search(r"/|\$\{", command) and not machine.has_program(command))
