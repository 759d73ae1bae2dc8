"""The tools that work in a checkout or end a stage, and the one way to call any tool."""

from collections.abc import Mapping
from typing import Any

from sfg.catalog.errors import SfgError
from sfg.catalog.plan import Stage
from sfg.controller.tools import files, shell, stage
from sfg.controller.tools.tool import Tool, ToolContext, ToolError, unreadable

CODING = (files.read, files.write, files.edit, shell.bash, shell.grep, files.find, files.ls)
STAGE = (stage.write_stage_artifact, stage.emit_stage_envelope)


def tools_for(definition: Stage, *, coding: bool = True) -> dict[str, Tool]:
    asking = (stage.ask_operator,) if definition.gate_kinds else ()
    return {tool.name: tool for tool in (*(CODING if coding else ()), *STAGE, *asking)}


def call(
    tools: Mapping[str, Tool], name: str, arguments: dict[str, Any], context: ToolContext
) -> str:
    if context.emitted is not None:
        raise ToolError("The stage is over, so this was not run.")
    if context.asked is not None:
        raise ToolError("This was not run, because a question came before it. Call it again.")
    if name not in tools:
        raise ToolError(f"There is no tool `{name}`. There are: {', '.join(tools)}.")
    if why := unreadable(arguments):
        raise ToolError(why)
    try:
        result = tools[name].run(context, arguments)
    except (OSError, ValueError, RuntimeError, SfgError) as error:
        raise ToolError(str(error)) from None
    return result.encode(errors="replace").decode()
