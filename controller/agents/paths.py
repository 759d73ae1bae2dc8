"""The path guard: where a call's arguments lead, with every link resolved."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from sfg.catalog import grants, names
from sfg.catalog.text import one_line
from sfg.gitstore.sessions.records import Call

_KEYS = ("path", "file_path", "filePath", "file", "target", "destination", "dest", "output_path")


class Grounds(NamedTuple):
    worktree: Path
    library: Path
    """Its skills' files, which it may read."""
    private: tuple[Path, ...]
    """sfg's home, and the repository's git folder."""


def trespass(call: Call, grounds: Grounds) -> str | None:
    if grants.operation_of(call.grant) and grants.only_reads(call.grant):
        return None
    for given in _paths_in(call):
        if why := _objection(call.grant, given, grounds):
            return f"`{one_line(given)}` {why}."
    return None


def _paths_in(call: Call) -> Iterator[str]:
    many = call.arguments.get("paths")
    named = [*(call.arguments.get(key) for key in _KEYS), *(many if isinstance(many, list) else ())]
    return (value for value in named if isinstance(value, str))


def _objection(grant: str, given: str, grounds: Grounds) -> str | None:
    if "\0" in given:
        return "is no path"
    root = grounds.worktree
    typed, real = Path(os.path.normpath(root / given)), _real(root / given)
    if not real.is_relative_to(root):
        if grants.only_reads(grant) and real.is_relative_to(grounds.library):
            return None
        if typed.is_relative_to(root):
            return "is a link that leads out of the project"
        # To an MCP server, `/users` may be no file at all.
        if grant in grants.BUILTIN_TOOLS or any(map(real.is_relative_to, grounds.private)):
            return "is outside the project"
    if grants.only_reads(grant):
        return None
    if real.is_relative_to(root / ".git"):
        return "is git's own"
    if _defines_an_agent(typed, root) or _defines_an_agent(real, root):
        return "defines an agent, which no agent may edit this way"
    return None


def _defines_an_agent(path: Path, root: Path) -> bool:
    folder = root / "agents"
    is_among_them = "agents" in map(str.lower, path.parts) or path.is_relative_to(_real(folder))
    if is_among_them and names.kind_of(path.name) == "agent":
        return True
    return any(path == _real(file) for file in folder.glob("*") if names.kind_of(file.name))


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
