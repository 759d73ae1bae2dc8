"""A pipeline with everything resolved: what a run stores, and what the reconcilers read."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, Literal

from pydantic import Field

from sfg.catalog.manifest import Placement
from sfg.catalog.model import Model
from sfg.catalog.order import parents_first
from sfg.catalog.request import Task
from sfg.catalog.routes import Route
from sfg.catalog.stage import Body, JsonSchema, Requirement, Wiring


class Stream(Model):
    """A workstream, with what it has of its own resolved."""

    role: str | None = None
    writes: tuple[str, ...] | None = None
    agent: str | None = None
    model: str | None = None
    hosts: tuple[Placement, ...] = ()


class Stage(Wiring, Body):
    """A stage with its file read, its defaults applied and its named schemas filled in.

    One with `workstreams` or `hosts` runs as several legs, one for each.
    """

    id: str
    parents: tuple[str, ...] = ()
    clone_field: str | None = None
    """On an emitter: the payload's property that lists the clones."""
    clone_of: str | None = None
    """On a clone child: its emitter."""
    writes: tuple[str, ...] | None = None
    """A leg's can also take places out: see `writes.share`."""
    streams: dict[str, Stream] = Field(default_factory=dict)
    workstream: str | None = None
    """On a leg: the workstream that it belongs to."""

    @property
    def kind(self) -> Literal["agent", "command", "ask"]:
        return "agent" if self.system_prompt else "command" if self.run else "ask"

    @property
    def legs(self) -> "dict[str, Stage]":
        """The stage as it runs for each workstream and host: `build~web`, `review~web~codex`."""
        if not self.streams:
            return self._on_each_host(self.id)
        legs: dict[str, Stage] = {}
        for name, stream in self.streams.items():
            own = dict(stream) | {"workstream": name, "workstreams": {}, "streams": {}}
            leg, leg_id = self.model_copy(update=own), f"{self.id}~{name}"
            legs |= leg._on_each_host(leg_id) or {leg_id: leg}
        return legs

    def _on_each_host(self, prefix: str) -> "dict[str, Stage]":
        legs: dict[str, Stage] = {}
        for number, placed in enumerate(self.hosts, start=1):
            name = f"{prefix}~{placed.host}"
            own = {"agent": placed.host, "model": placed.model, "hosts": ()}
            legs[f"{name}-{number}" if name in legs else name] = self.model_copy(update=own)
        return legs

    def as_stream(self) -> Stream:
        """For a leg: what it has of its own."""
        return Stream(**{key: getattr(self, key) for key in Stream.model_fields})

    @property
    def fans_out(self) -> bool:
        """Whether clones run in its place: one for each item, workstream or host."""
        return bool(self.clone_of or self.hosts or self.workstreams)

    @property
    def all_templates(self) -> list[str]:
        checked = (check.template for check in self.verify if check.template)
        return list(dict.fromkeys([*checked, *self.templates]))

    @property
    def input_schema(self) -> JsonSchema | None:
        return self.io.input.json_schema if self.io and self.io.input else None

    @property
    def output_schema(self) -> JsonSchema | None:
        return self.io.output.json_schema if self.io and self.io.output else None

    @property
    def edges(self) -> list[Route]:
        return [route for route in self.route if route.type is None]

    def edge_to(self, child: str) -> Route:
        return next(route for route in self.route if route.to == child and route.type is None)

    @property
    def loop(self) -> Route | None:
        return next((route for route in self.route if route.type == "loop"), None)


class Plan(Model):
    id: str
    path: str
    stages: tuple[Stage, ...]
    """In the order of their declaration."""
    requires: tuple[Requirement, ...] = ()
    runs_on: tuple[str, ...] = ()
    task: Task = Field(default_factory=Task)
    event: dict[str, Any] | None = None
    """What the trigger saw that started the run."""
    pack: str | None = None
    """The folder that its roles and templates are looked for in first."""
    notes: tuple[str, ...] = ()
    """Files that every agent is given, where the catalog has them."""
    settings: dict[str, Any] = Field(default_factory=dict)
    shared: tuple[str, ...] = ()
    """In a fork: the stages that it took over."""

    @cached_property
    def by_id(self) -> dict[str, Stage]:
        return {stage.id: stage for stage in self.stages}

    @cached_property
    def position(self) -> dict[str, int]:
        return {stage.id: index for index, stage in enumerate(self.stages)}

    @cached_property
    def in_order(self) -> list[Stage]:
        """Each stage after its parents."""
        return [self.by_id[s] for s in parents_first({s.id: s.parents for s in self.stages})]

    @cached_property
    def edges(self) -> dict[tuple[str, str], Route]:
        """By parent and child."""
        return {(stage.id, edge.to): edge for stage in self.stages for edge in stage.edges[::-1]}

    @cached_property
    def agents(self) -> list[Stage]:
        """Each agent stage, once for each of its hosts."""
        agents = (stage for stage in self.stages if stage.kind == "agent")
        return [leg for stage in agents for leg in stage.legs.values() or [stage]]

    def definition(self, stage: str) -> Stage:
        """For a clone, such as `review~2`, that of the stage that it is cloned from."""
        return self._legs.get(stage) or self.by_id[stage.partition("~")[0]]

    @cached_property
    def _legs(self) -> dict[str, Stage]:
        return {name: leg for stage in self.stages for name, leg in stage.legs.items()}

    @cached_property
    def skippers(self) -> list[str]:
        return [stage.id for stage in self.stages if stage.skips]

    def confined(self) -> "Plan":
        """With the sandbox required wherever it was left to the machine."""
        strict = {"sandbox": "required"}
        return self.with_stages(
            s if s.sandbox == "off" else s.model_copy(update=strict) for s in self.stages
        )

    def with_stages(self, stages: Iterable[Stage]) -> "Plan":
        # `model_copy` would keep what was cached of the old stages.
        kept = {name: getattr(self, name) for name in self.model_fields_set - {"stages"}}
        return Plan.model_construct(stages=tuple(stages), **kept)

    def ancestors(self, stage: str) -> set[str]:
        return self._reach(stage, forward=False)

    def descendants(self, stage: str) -> set[str]:
        return self._reach(stage, forward=True)

    def replayed_by(self, source: Stage) -> set[str]:
        """The stages that run again when `source` sends work back: its loop's target to itself."""
        if source.loop is None:
            return set()
        return self.span(source.loop.to, source.id)

    def span(self, first: str, last: str) -> set[str]:
        """Those two stages, and all between them."""
        return self.descendants(first) & self.ancestors(last) | {first, last}

    def _reach(self, start: str, *, forward: bool) -> set[str]:
        found: set[str] = set()
        frontier = [start]
        while frontier:
            stage = self.by_id[frontier.pop()]
            neighbours = {edge.to for edge in stage.edges} if forward else set(stage.parents)
            frontier += neighbours - found
            found |= neighbours
        return found
