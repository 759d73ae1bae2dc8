"""The dashboard's view of a repository. What it remembers goes by object id, so is never stale."""

import contextlib
import hashlib
from collections.abc import Callable, Iterable, Iterator
from datetime import UTC, datetime
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from sfg.catalog import names
from sfg.catalog.agent_codes import AgentError
from sfg.catalog.catalog import Catalog
from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.findings import Finding, Report
from sfg.catalog.layout import Layout
from sfg.catalog.manifest import Manifest
from sfg.catalog.mcp import Machine
from sfg.catalog.plan import Plan
from sfg.catalog.text import one_line
from sfg.catalog.validation import Validation, validate
from sfg.gitstore import queries, triggers
from sfg.gitstore.addresses import GITHUB, host_and_path
from sfg.gitstore.changes import Change
from sfg.gitstore.definitions import Definition, Definitions
from sfg.gitstore.git import GitError
from sfg.gitstore.history import History
from sfg.gitstore.objects import PARTIAL
from sfg.gitstore.records import Attempt, RunRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.retention import erased
from sfg.gitstore.store import Store
from sfg.gitstore.trees import CommitTree
from sfg.web.content import paging
from sfg.web.content.diffs import Diff
from sfg.web.talks import Talks

_REDRAW_SECONDS = 5
LiveLog = Callable[[str, str, Attempt], Path | None]
"""Where an attempt of a run's stage writes while it runs on this machine."""


def etag_of(signs: object) -> str:
    return f'"{hashlib.sha256(ascii(signs).encode()).hexdigest()[:20]}"'


class Checked(NamedTuple):
    commit: str
    catalog: Catalog
    validation: Validation

    def compiled(self, path: str) -> tuple[Plan | None, list[Finding]]:
        report = Report()
        return self.catalog.pipeline(path, report), report.findings


class _WithoutRequests(CommitTree):
    """There may be thousands, and the list of runs tells what became of each."""

    def __init__(self, store: Store, commit: str) -> None:
        super().__init__(store.repo, commit)
        self._layout = store.layout_at(commit)

    def paths(self) -> list[str]:
        return [
            path
            for path in super().paths()
            if not (
                names.kind_of(path) in ("run", "decision") and self._layout.holds_requests(path)
            )
        ]


class Reader:
    """For one thread at a time."""

    def __init__(self, path: Path, machine: Machine, live_log: LiveLog) -> None:
        self._repo = Repository(path, offline=True)
        self._machine, self._live_log = machine, live_log
        self.folder = folder = self._repo.common_dir
        self.name = (folder.parent if folder.name == ".git" else folder).name.removesuffix(".git")
        self.diff = lru_cache(8)(lambda old, new: Diff(Change(self._repo, old, new)))
        self.manifest_at = lru_cache(8)(self._read_manifest)
        self._checked_at = lru_cache(1)(self._check)
        self._open()

    def _open(self) -> None:
        self.store = Store(self._repo)
        self.history = History(self.store)
        self.talks = Talks(self.store)

    def pulse(self, following: str | None = None) -> str:
        """The ETag of every page. `following` is a run whose live logs count too."""
        head = self._repo.ref("HEAD")
        if self.store.layout != (self.store.layout_at(head) if head else Layout()):
            self._open()
        store, now = self.store, datetime.now(UTC)
        tips = store.repo.refs(store.prefix)
        signs: list[object] = [head, tips, store.watched_tip_if_any(), now.date()]
        signs += self.talks.look(tips)
        if store.remote:
            signs += [store.repo.refs(store.mirror), store.fetched_at()]
        for run in self._unfinished(tips):
            is_held = store.is_held(run)
            signs += [is_held and now.timestamp() // _REDRAW_SECONDS]
            signs += self._log_sizes(run) if is_held and run.id == following else ()
        return etag_of(signs)

    def _unfinished(self, tips: dict[str, str]) -> Iterator[RunRecord]:
        for name, tip in tips.items():
            with contextlib.suppress(SfgError):
                folder, _, run_id = name.partition("/")
                if folder == "runs" and not (run := self.store.record_at(run_id, tip)).ended:
                    yield run

    def _log_sizes(self, run: RunRecord) -> Iterator[object]:
        with contextlib.suppress(SfgError):
            for stage in self.store.load(run.id).state.stages.values():
                if stage.last and (file := self._live_file(run.id, stage.id, stage.last)):
                    with contextlib.suppress(OSError):
                        yield file.stat().st_size

    def _live_file(self, run_id: str, stage: str, attempt: Attempt) -> Path | None:
        return self._live_log(run_id, stage, attempt) if attempt.state == "running" else None

    def log(self, run_id: str, stage: str, attempt: Attempt) -> bytes:
        """Empty for an attempt that runs on another machine."""
        if file := self._live_file(run_id, stage, attempt):
            with contextlib.suppress(OSError):
                return file.read_bytes()
        return queries.log_file(self.store, run_id, attempt, "log.txt") or b""

    def last_output(self, run_id: str, stage: str, attempt: Attempt | None, lines: int) -> str:
        try:
            return paging.tail(self.log(run_id, stage, attempt), lines) if attempt else ""
        except SfgError as error:
            return f"[{error}]"

    def can_load(self, run_id: str) -> bool:
        """Whether a link into that run's stages leads somewhere."""
        with contextlib.suppress(SfgError):
            tip = self.store.tip(run_id)
            return bool(tip and tip in self.store.objects) and not erased.summary(
                self.store, run_id
            )
        return False

    def _read_manifest(self, commit: str) -> Manifest:
        return Catalog(CommitTree(self._repo, commit)).manifest

    def checked(self) -> Checked | None:
        return self._checked_at(commit) if (commit := self._catalog_commit()) else None

    def pipeline(self, path: str) -> tuple[Plan | None, list[Finding]]:
        """Only a file that the catalog takes for a pipeline can be named."""
        checked = self.checked()
        if checked is None or path not in checked.catalog.files("pipeline"):
            raise NotFoundError(f"The catalog has no pipeline `{one_line(path)}`.")
        return checked.compiled(path)

    def _catalog_commit(self) -> str | None:
        """The watched branch's, or else HEAD. None before the first commit."""
        return self.store.watched_tip_if_any() or self._repo.ref("HEAD")

    def definitions(self) -> Definitions:
        if (commit := self._catalog_commit()) is None:
            raise NotFoundError("The repository has no commits yet.")
        return Definitions(self._repo, commit)

    def agents(self, also: Iterable[str] = ()) -> list[Definition]:
        """The project's own first. Those in `also` are listed even if they are archived."""
        found = []
        with contextlib.suppress(NotFoundError):
            definitions = self.definitions()
            for agent_id in sorted({*definitions.ids(), *also}):
                with contextlib.suppress(AgentError):
                    found.append(definitions.get(agent_id))
        return sorted(found, key=lambda each: (each.archived, each.path is None))

    def triggers(self) -> list[triggers.TriggerView]:
        return triggers.views(self.store, found.catalog) if (found := self.checked()) else []

    def usual_model(self) -> str | None:
        """For an agent that names none."""
        return self.manifest_at(commit).model if (commit := self._catalog_commit()) else None

    def _check(self, commit: str) -> Checked:
        catalog = Catalog(_WithoutRequests(self.store, commit), self._machine)
        return Checked(commit, catalog, validate(catalog))

    def why(self, error: SfgError) -> str:
        """Git is kept from fetching, and its own words for that would mislead."""
        is_lack = isinstance(error, GitError) and self._repo.objects.is_partial
        return PARTIAL if is_lack else str(error)

    def on_github(self, manifest: Manifest) -> str | None:
        """The address of the repository's pages, if it is on a GitHub."""
        url = self._repo.remote_url(self.store.remote or "origin")
        host, path = host_and_path(url) or (None, None)
        if host in GITHUB:
            return f"https://github.com/{path}"
        return f"https://{host}/{path}" if host and manifest.github.api_url else None
