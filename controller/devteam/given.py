"""What a command of the pack is told, in `$SFG_INPUT`. `pack.yaml` has the settings' defaults."""

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct, field

from sfg.catalog import writes
from sfg.gitstore.records import Envelope


class Track(Struct, frozen=True):
    """What a pipeline of the pack says of itself."""

    stoplist: bool = True
    approvals: int = 2
    solo: bool = False


class Area(Struct, frozen=True):
    paths: tuple[str, ...]


class Compose(Struct, frozen=True):
    build_no_cache: bool
    project_name: str = ""
    compose_file: str | None = None


class Kubernetes(Struct, frozen=True):
    strategy: str
    manifests_dir: str
    chart_dir: str
    release: str
    values_files: tuple[str, ...]
    context: str = ""
    namespace: str | None = None


class Terraform(Struct, frozen=True):
    program: str
    working_dir: str
    var_files: tuple[str, ...]
    auto_approve: bool
    workspace: str | None = None


class Custom(Struct, frozen=True):
    args: tuple[str, ...]
    script: str = ""


class Deploy(Struct, frozen=True, kw_only=True):
    adapter: str
    environment: str
    smoke_commands: tuple[str, ...]
    timeout_s: int
    compose: Compose = field(name="docker-compose")
    kubernetes: Kubernetes
    terraform: Terraform
    custom: Custom


class Settings(Struct, frozen=True, kw_only=True):
    track: Track = Track()
    areas: dict[str, Area]
    solo_area: str | None = None
    test: str | bool | None = None
    lint: str | bool | None = None
    test_paths: tuple[str, ...]
    audit: tuple[str, ...]
    denied_licenses: tuple[str, ...]
    adrs: str
    reviewers: tuple[str, ...]
    review_fanout: tuple[Any, ...]
    right_sizing: bool
    skip_stages: tuple[str, ...]
    force_stages: tuple[str, ...]
    deploy: Deploy

    def area_of(self, path: str) -> str | None:
        return writes.owner({name: _plain(area.paths) for name, area in self.areas.items()}, path)

    def is_test(self, path: str) -> bool:
        return writes.allows(_plain(self.test_paths), path)

    def may_review(self, reviewer: str, area: str) -> bool:
        return reviewer != area or self.track.solo


def _plain(patterns: tuple[str, ...]) -> list[str]:
    return [os.path.normpath(pattern.replace("\\", "/")) for pattern in patterns]


class Task(Struct, frozen=True):
    goal: str | None = None
    context: str | None = None
    constraints: str | None = None
    input: dict[str, Any] = {}


class Leg(Struct, frozen=True):
    workstream: str
    host: str | None = None


class Given(Struct, frozen=True, kw_only=True):
    run: str
    stage: str
    attempt: int
    task: Task
    settings: Settings
    stages: tuple[str, ...]
    base: str
    commit: str
    parents: dict[str, Envelope] = {}
    reads: dict[str, Envelope] = {}
    legs: dict[str, Leg] = {}
    rulings: tuple[dict[str, Any], ...] = ()
    sent_back: tuple[dict[str, Any], ...] = ()
    feedback_loop: dict[str, Any] | None = None
    recovery: dict[str, Any] | None = None

    def payload(self, stage: str) -> dict[str, Any]:
        """Empty for a stage that was skipped, or that this track lacks."""
        envelope = self.parents.get(stage) or self.reads.get(stage)
        return envelope.payload if envelope else {}

    def command(self, kind: Literal["test", "lint"]) -> str | None:
        """As triage settled it, on code that no builder had touched."""
        command: str | None = self.payload("triage").get("commands", {}).get(kind)
        return command

    def artifact(self, name: str, *stages: str) -> str:
        """From the first of those stages that handed one in. Empty if none did."""
        return next((read_text(file) for stage in stages for file in self._files(stage, name)), "")

    def _files(self, stage: str, name: str) -> Iterator[Path]:
        envelope = self.parents.get(stage) or self.reads.get(stage)
        listed = envelope.artifacts if envelope else ()
        return (Path(os.environ["SFG_RUN_DIR"], p) for p in listed if p.endswith(f"/{name}"))

    @property
    def brief(self) -> str:
        return self.artifact("brief.md", "clarification", "requirements", "intent")

    @property
    def own_rulings(self) -> list[dict[str, Any]]:
        return [ruling for ruling in self.rulings if ruling["stage"] == self.stage]

    def ruling_on(self, question: str) -> dict[str, Any] | None:
        return next((r for r in reversed(self.own_rulings) if question in r["question"]), None)

    def skips(self, unneeded: dict[str, str]) -> dict[str, str]:
        """Those of the stages that this track has, and that the settings do not force."""
        return {
            name: why
            for name, why in unneeded.items()
            if name.partition("~")[0] in self.stages and name not in self.settings.force_stages
        }


def read_text(file: Path) -> str:
    return file.read_text("utf-8-sig", errors="replace") if file.is_file() else ""


def own_artifact(name: str) -> Path:
    return Path(os.environ["SFG_ARTIFACTS"], name)
