"""The tools that run a program."""

import os
import shutil
from glob import escape
from pathlib import Path

from pydantic import Field

from sfg.controller.engine.attempts.host import deadline_in
from sfg.controller.engine.attempts.output import Excerpt
from sfg.controller.engine.attempts.processes import DeadlineError, Process, describe_exit
from sfg.controller.tools import globs
from sfg.controller.tools.tool import RESULT_BYTES, Arguments, ToolContext, ToolError, tool

_SECONDS = 600


def _run(argv: list[str], cwd: Path, seconds: float) -> tuple[int, str]:
    output = Excerpt(RESULT_BYTES // 4, RESULT_BYTES * 3 // 4)
    try:
        process = Process(argv, cwd, os.environ)
        code = process.wait(output.write, deadline_in(int(seconds * 1000)), leave_background=True)
    except DeadlineError:
        so_far = output.content().decode(errors="replace")
        raise ToolError(f"It was stopped after {seconds:g} seconds.\n{so_far}") from None
    return code, output.content().decode(errors="replace")


class Bash(Arguments):
    command: str
    timeout: float = Field(_SECONDS, gt=0, le=1e6, description="In seconds.")


@tool("bash", Bash)
def bash(context: ToolContext, args: Bash) -> str:
    """Run a shell command in the checkout, with no terminal. Each call is a new shell. A process
    left in the background lives until the stage ends, if its output goes to a file."""
    shell = shutil.which("bash") or "sh"
    code, output = _run([shell, "-c", "--", args.command], context.worktree, args.timeout)
    if code:
        return f"{output}\n[It {describe_exit(code)}.]".lstrip("\n")
    return output or "[No output.]"


class Grep(Arguments):
    pattern: str = Field(description="An extended regular expression.")
    path: str = "."
    glob: str | None = Field(None, description="Only in files that match, such as `*.py`.")
    ignore_case: bool = False


@tool("grep", Grep)
def grep(context: ToolContext, args: Grep) -> str:
    """Search files, and list the matches as path:line:text. Ignored files are left out."""
    target = context.readable(args.path)
    if not target.exists():
        raise ToolError(f"There is no {args.path}.")
    in_checkout = target.is_relative_to(context.worktree)
    root = next(
        filter(target.is_relative_to, (context.worktree, context.run_folder, context.library))
    )
    where = target.relative_to(root)
    specs = [f":(literal){where}"]
    if args.glob and target.is_dir():
        specs = [f":(glob){Path(escape(str(where)), glob)}" for glob in globs.plain(args.glob)]
    command = [
        *("git", "-c", "core.quotePath=false", "grep", "--no-color", "-nIE"),
        "--untracked" if in_checkout else "--no-index",
        *(["-i"] if args.ignore_case else []),
    ]
    code, output = _run([*command, "-e", args.pattern, "--", *specs], root, _SECONDS)
    if code > 1:
        raise ToolError(output.strip())
    return output or "[No match.]"
