"""The one way to list and call sfg's own tools. This module is an `agents.caller.Registry`."""

import json
import pkgutil
from collections.abc import Iterable, Mapping
from functools import cache
from importlib import import_module
from typing import TYPE_CHECKING, Any

import msgspec

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.grants import OPERATIONS, Operation
from sfg.catalog.text import listing, one_line, suggestion
from sfg.controller.operations import tools

if TYPE_CHECKING:
    from sfg.controller.agents.caller import Caller
    from sfg.controller.operations.operation import Implementation
    from sfg.controller.tools.toolbox import Offer


@cache
def implemented() -> Mapping[str, "Implementation"]:
    from sfg.controller.operations.operation import IMPLEMENTED

    for module in pkgutil.iter_modules(tools.__path__):
        import_module(f"{tools.__name__}.{module.name}")
    return IMPLEMENTED


def _find(name: str) -> "Implementation":
    if name not in OPERATIONS or name not in implemented():
        hint = suggestion(name, implemented()) or " `sfg tools list` lists them."
        raise NotFoundError(f"sfg has no tool `{one_line(name)}`.{hint}")
    return implemented()[name]


def offers(names: Iterable[str]) -> list["Offer"]:
    from sfg.controller.tools.toolbox import Offer

    found = ((name, _find(name)) for name in names)
    return [
        Offer(name, " ".join(str(function.__doc__).split()), arguments.model_json_schema())
        for name, (arguments, function) in found
    ]


def _may_call(tool: Operation, caller: "Caller") -> bool:
    from sfg.controller.operations.calling import is_person

    is_reserved = tool.decides_a_gate if caller.client else tool.is_for_operators
    return not is_reserved or is_person(caller)


def call(name: str, arguments: dict[str, Any], caller: "Caller") -> Any:
    """A JSON value of bounded size. Whether an agent was granted the tool is not judged here."""
    from pydantic import ValidationError

    from sfg.controller.operations.bounds import fitted

    if name in OPERATIONS and not _may_call(OPERATIONS[name], caller):
        message = f"Only a person may call {name}: no agent, and nothing inside a stage."
        raise AgentError(Code.APPROVAL_FORBIDDEN, message)
    model, function = _find(name)
    try:
        json.dumps(arguments, ensure_ascii=False, allow_nan=False).encode()
    except (ValueError, RecursionError):
        raise SfgError("Bad arguments. They must be plain JSON, in valid UTF-8.") from None
    try:
        parsed = model.model_validate(arguments)
    except ValidationError as error:
        faults = (
            one_line(f"{'.'.join(map(str, fault['loc'])) or 'arguments'}: {fault['msg']}")
            for fault in error.errors()[:10]
        )
        takes = listing(model.model_json_schema().get("properties", ()), 20) or "none"
        raise SfgError(f"Bad arguments. {'; '.join(faults)}. {name} takes: {takes}.") from None
    return fitted(msgspec.to_builtins(function(caller, parsed)))
