"""What a tool is, and what it may reach."""

import hashlib
import os
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import AliasChoices, AliasGenerator, BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from sfg.catalog import writes
from sfg.catalog.plan import Stage
from sfg.catalog.stage import JsonSchema
from sfg.controller.engine.attempts.envelopes import Shelf
from sfg.controller.engine.attempts.output import Excerpt
from sfg.gitstore.records import Exchange, Question

RESULT_BYTES = 50_000
# Providers take names of up to 64 characters, and hosts put up to 10 of their own in front.
_LONGEST_NAME = 54


class ToolError(Exception):
    """Goes back to the model, which can try again."""


class ServerGoneError(ToolError):
    """An MCP server has ended, or can no longer be reached."""


@dataclass
class ToolContext:
    stage: Stage
    worktree: Path
    run_folder: Path
    artifact_prefix: str
    library: Path
    """Further files that it may read."""
    exchanges: Sequence[Exchange] = ()
    conflicts: Sequence[str] = ()
    """Files that it has been asked to settle, and so may write."""
    asked: Question | None = None
    """The question that the stage has stopped for."""
    emitted: dict[str, Any] | None = None
    """The envelope, once one has been accepted."""
    refusals: list[str] = field(default_factory=list)
    """Why envelopes have not been."""

    @property
    def is_over(self) -> bool:
        return self.emitted is not None or self.asked is not None

    @property
    def artifacts(self) -> Path:
        return self.run_folder / self.artifact_prefix

    @property
    def shelf(self) -> Shelf:
        return Shelf(self.run_folder, self.artifact_prefix, self.artifacts)

    def readable(self, path: str) -> Path:
        """A path in the checkout, or an artifact's path from the run's folder."""
        in_checkout = self.worktree / path
        is_artifact = not os.path.lexists(in_checkout) and (self.run_folder / path).exists()
        file = self.run_folder / path if is_artifact else in_checkout
        return _confined(file, self.worktree, self.run_folder, self.library)

    def writable(self, path: str) -> Path:
        is_artifact = path.startswith(f"{self.artifact_prefix}/")
        file = _confined(
            (self.run_folder if is_artifact else self.worktree) / path,
            self.worktree,
            self.artifacts,
        )
        if file.is_relative_to(self.worktree / ".git"):
            raise ToolError(".git is git's own. Leave it alone.")
        if objection := self.trespass(str(file)):
            raise ToolError(objection)
        return file

    def trespass(self, path: str) -> str | None:
        """How writing there, or where a link there leads, would break the stage's `writes`."""
        file = Path(os.path.realpath(self.worktree / Path(path).expanduser()))
        if self.stage.writes is None or not file.is_relative_to(self.worktree):
            return None
        name = file.relative_to(self.worktree).as_posix()
        if writes.allows(self.stage.writes, name) or name in self.conflicts:
            return None
        return f"{name} may not be changed. {writes.rule(self.stage.writes)}"


def _confined(path: Path, *roots: Path) -> Path:
    real = path.resolve()
    if not any(real.is_relative_to(root) for root in roots):
        raise ToolError(f"{path} is outside {' and '.join(map(str, roots))}.")
    return real


def unreadable(arguments: dict[str, Any]) -> str | None:
    """pydantic-ai hands on what it cannot parse under this key."""
    if "INVALID_JSON" in arguments:
        return "The arguments are not a JSON object. They may have been cut short."
    return None


def shortened(result: str) -> str:
    """Its start and its end, if it is too long for a model."""
    excerpt = Excerpt(RESULT_BYTES * 3 // 4, RESULT_BYTES // 4)
    excerpt.write(result.encode())
    return excerpt.content().decode(errors="replace")


def fit_name(whole: str) -> str:
    """A tool's name, as every provider takes it."""
    plain = re.sub(r"[^A-Za-z0-9_-]", "_", whole)
    if len(plain) <= _LONGEST_NAME:
        return plain
    return f"{plain[: _LONGEST_NAME - 7]}_{hashlib.sha256(whole.encode()).hexdigest()[:6]}"


def _spellings(name: str) -> AliasChoices:
    """The first is the one that is shown. It is Stageflow's: `runId`, but `task_path`."""
    return AliasChoices(re.sub(r"_id$", "Id", name), name, to_camel(name))


class Arguments(BaseModel):
    model_config = ConfigDict(
        extra="forbid", alias_generator=AliasGenerator(validation_alias=_spellings)
    )


@dataclass(frozen=True)
class Tool:
    name: str
    description: str
    schema: Callable[[Stage], JsonSchema]
    run: Callable[[ToolContext, dict[str, Any]], str]


def tool(
    name: str, arguments: type[Arguments]
) -> Callable[[Callable[[ToolContext, Any], str]], Tool]:
    """Make a tool of a function. Its docstring is what the model is told."""

    def define(function: Callable[[ToolContext, Any], str]) -> Tool:
        def run(context: ToolContext, given: dict[str, Any]) -> str:
            try:
                parsed = arguments.model_validate(given)
            except ValidationError as error:
                faults = (f"{'.'.join(map(str, e['loc']))}: {e['msg']}" for e in error.errors())
                raise ToolError(f"Bad arguments. {'; '.join(faults)}") from None
            return function(context, parsed)

        description = " ".join(str(function.__doc__).split())
        return Tool(name, description, lambda _: arguments.model_json_schema(), run)

    return define
