"""Typer builds every verb before it runs one, which takes a sixth of `sfg status`."""

import copy
from collections.abc import Sequence

from typer import Typer
from typer.main import get_command_name
from typer.models import CommandInfo, TyperInfo


def narrowed(app: Typer, arguments: Sequence[str]) -> Typer:
    """With only the verb that is asked for. For help, completion or a typo, it stays whole."""
    while arguments and arguments[0] == "-C":
        arguments = arguments[2:]
    return (_with_only(app, arguments[0]) if arguments else None) or app


def _with_only(app: Typer, verb: str) -> Typer | None:
    narrow = copy.copy(app)
    narrow.registered_commands = [c for c in app.registered_commands if _name_of(c) == verb]
    narrow.registered_groups = list(filter(None, (_group(g, verb) for g in app.registered_groups)))
    return narrow if narrow.registered_commands or narrow.registered_groups else None


def _name_of(command: CommandInfo) -> str:
    return command.name or get_command_name(getattr(command.callback, "__name__", ""))


def _group(group: TyperInfo, verb: str) -> TyperInfo | None:
    """The verbs of a group with no name count as its parent's."""
    if isinstance(group.name, str):
        return group if group.name == verb else None
    narrow = copy.copy(group)
    narrow.typer_instance = group.typer_instance and _with_only(group.typer_instance, verb)
    return narrow if narrow.typer_instance else None
