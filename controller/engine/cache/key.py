"""An attempt's cache key: a digest of each thing that it is given, joined by dots.

Whatever reaches a stage's prompt or its process belongs here, but for the run's id, attempt
numbers, commit ids and the values of secrets.
"""

import hashlib
import os
import platform
import re
from collections.abc import Iterator
from functools import cached_property, lru_cache
from importlib.metadata import version

import msgspec

from sfg.catalog import briefs, mcp, names
from sfg.catalog.caching import CacheInputs
from sfg.catalog.errors import SfgError
from sfg.catalog.pack import WithPacks
from sfg.catalog.plan import Stage
from sfg.catalog.providers import WELL_KNOWN, Provider
from sfg.catalog.stage import Wiring
from sfg.controller.engine.attempts.preparation import RunContext
from sfg.controller.engine.machine import personal
from sfg.gitstore.cache_code import Commits
from sfg.gitstore.files import files_in
from sfg.gitstore.records import RunRecord
from sfg.gitstore.snapshots import matching
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree
from sfg.reconcilers.messages import Start

PARTS = ("definition", "model", "task", "envelopes", "artifacts", "files", "base", "setup")
ARTIFACT_FOLDER = re.compile(r"stages/([\w.~-]+)/attempts/\d+/artifacts")
# Of its wiring, a stage is told only where its loop leads. `clone_cap` is in its output schema.
_UNTOLD = {*Wiring.model_fields, "parents", "timeout_ms"}
_READ_BY_GIT = ("**/.gitignore", "**/.gitattributes", ".gitmodules")


def differences(key: str, other: str) -> list[str]:
    pairs = zip(PARTS, key.split("."), other.split("."), strict=False)
    return [part for part, ours, theirs in pairs if ours != theirs]


class KeyMaker:
    def __init__(
        self, store: Store, run: RunRecord, context: RunContext, *, on_workers: bool
    ) -> None:
        self._run, self._context, self._on_workers = run, context, on_workers
        self._plan, self._manifest = context.plan, context.manifest
        self._catalog = CommitTree(store.repo, run.catalog_commit)
        self._layout, self._commits = store.layout_at(run.catalog_commit), Commits(store.repo)
        self._files = lru_cache(64)(self._digest_files)

    def key(self, start: Start) -> str:
        """Raises SfgError, with the cause, where no key would describe the attempt."""
        stage = start.definition
        patterns = self._patterns(stage, start.input)
        task = self._plan.task.model_dump(include={"id", "goal", "context", "constraints", "input"})
        parts = {
            "definition": [start.stage, *self._definition(start), *self._briefing(stage)],
            "model": self._model(stage),
            "task": [task, self._plan.event],
            "envelopes": _envelopes(start),
            "artifacts": [
                {_unnumbered(f): tree for f, tree in start.artifacts.items()},
                start.kept,
            ],
            "files": self._files(start.input, patterns),
            # A stage may well ask git what has changed since.
            "base": self._files(str(start.base), patterns),
            "setup": [*self._setup(stage)],
        }
        return ".".join(_digest(parts[name]) for name in PARTS)

    def _definition(self, start: Start) -> Iterator[object]:
        stage, plan = start.definition, self._plan
        written = stage.written()
        yield {key: written[key] for key in written.keys() - _UNTOLD - {"agent", "model"}}
        yield stage.loop and stage.loop.to
        yield plan.settings
        if stage.run or any(check.run for check in stage.verify):  # These read $SFG_INPUT.
            yield list(plan.by_id)
            yield [plan.definition(name).agent for name in start.parents if "~" in name]

    def _briefing(self, stage: Stage) -> Iterator[object]:
        """What is read from the catalog, which need not be the code that it works on."""
        catalog, pack, host = self._catalog, self._plan.pack, str(stage.agent)
        tree = WithPacks(catalog)
        yield [briefs.template(tree, name, pack) for name in stage.all_templates]
        if stage.kind != "agent":
            return
        yield stage.project_context and briefs.project_notes(catalog)
        yield briefs.notes(tree, self._plan.notes)
        yield stage.role and briefs.role_brief(tree, stage.role, host, pack)
        yield stage.skill and self._skill(stage.skill)
        yield [catalog.read(name) for name in self._manifest.profile(host).project_settings]
        own = personal.load().servers
        servers = [own.get(name) or mcp.project_server(catalog, name) for name in stage.mcp]
        yield self._context.redactor.value([server.written() for server in servers])

    def _skill(self, name: str) -> object:
        for folder in (f"{skills}/{name}" for skills in briefs.SKILL_FOLDERS):
            if (text := self._catalog.read(f"{folder}/SKILL.md")) is not None:
                return text, self._catalog.folder(folder)
        raise SfgError(f"its skill, {name}, is not in the repository")

    def _model(self, stage: Stage) -> object:
        if stage.agent is None:
            return None
        manifest = self._manifest
        name = (stage.model or manifest.profile(stage.agent).provider or "").partition("/")[0]
        url, usual = (manifest.providers.get(name) or Provider()).base_url, WELL_KNOWN.get(name)
        url = url or (usual and personal.variables().get(usual.base_url_env)) or ""
        served = manifest.api_of(name), self._context.redactor.text(url)
        return stage.agent, stage.model, served, manifest.settings_of(stage.agent).written()

    def _patterns(self, stage: Stage, commit: str) -> tuple[str, ...]:
        """No patterns stand for all files. A misspelt one would make every change go unnoticed."""
        if not isinstance(stage.cache, CacheInputs):
            return ()
        for pattern in stage.cache.inputs:
            if not self._commits.files(commit, [pattern]):
                raise SfgError(f"its `cache.inputs` has `{pattern}`, which matches no file in git")
        notes = (f"**/{name}" for name in briefs.PROJECT_NOTES if stage.kind == "agent")
        return *stage.cache.inputs, *self._manifest.worktree.setup_when, *_READ_BY_GIT, *notes

    def _digest_files(self, commit: str, patterns: tuple[str, ...]) -> str:
        """Unless they are listed, requests and decisions are left out: each run adds its own."""
        return _digest(
            [
                (os.fsencode(path), content)
                for path, content in self._commits.files(commit, patterns).items()
                if patterns or not self._is_intent(path)
            ]
        )

    def _is_intent(self, path: str) -> bool:
        return names.kind_of(path) in ("run", "decision") and self._layout.holds_requests(path)

    def _setup(self, stage: Stage) -> Iterator[object]:
        manifest = self._manifest
        yield version("sfg"), manifest.worktree.written(), manifest.isolation, self._run.runs_on
        if self._on_workers:
            yield "What a worker's machine has is not known here."
        else:
            yield self._copied
            yield stage.keep and (platform.system(), platform.machine())

    @cached_property
    def _copied(self) -> list[object]:
        """Without their secrets, so that no key can be used to test a guess at one."""
        root, hide = self._context.repo.checkout, self._context.redactor.data
        return [
            (os.fsencode(path), hashlib.sha256(hide((root / path).read_bytes())).hexdigest())
            for root in filter(None, [root])
            for match in matching(root, self._manifest.worktree.copies)
            for path in files_in(root, match, links=True)
            if (root / path).is_file()
        ]


def _envelopes(start: Start) -> str:
    """As lists, since a Join is given its clones in their order."""
    envelopes = [list(start.parents.items()), list(start.read.items()), start.joins_clones]
    mended = [(recipe.kind, recipe.problem, recipe.fix) for recipe in start.mended]
    told = [*envelopes, start.item, mended, start.rulings, start.sent_back]
    return _unnumbered(msgspec.json.encode(told).decode())


def _unnumbered(text: str) -> str:
    return ARTIFACT_FOLDER.sub(r"stages/\1/artifacts", text)


def _digest(value: object) -> str:
    return hashlib.sha256(msgspec.json.encode(value, order="deterministic")).hexdigest()[:32]
