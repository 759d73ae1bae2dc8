"""What one of sfg's own tools is. Its group and its risk are in `catalog/grants.py`."""

from collections.abc import Callable
from typing import Any, NamedTuple

from sfg.controller.agents.caller import Caller
from sfg.controller.tools.tool import Arguments


class Implementation(NamedTuple):
    arguments: type[Arguments]
    function: Callable[[Caller, Any], Any]


IMPLEMENTED: dict[str, Implementation] = {}


def operation(
    arguments: type[Arguments] = Arguments,
) -> Callable[[Callable[[Caller, Any], Any]], Callable[[Caller, Any], Any]]:
    """Register a function under its name. Its docstring is what the model is told."""

    def register(function: Callable[[Caller, Any], Any]) -> Callable[[Caller, Any], Any]:
        IMPLEMENTED[function.__name__] = Implementation(arguments, function)
        return function

    return register
