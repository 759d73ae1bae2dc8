"""Reading sfg's refs. `docs/store.md` describes the layout."""

import contextlib
import shlex
from collections.abc import Iterable
from datetime import UTC, datetime
from functools import lru_cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, TypeVar

from msgspec.structs import replace

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.layout import Layout
from sfg.catalog.names import RUN_ID
from sfg.catalog.reasons import advice_for
from sfg.catalog.text import one_line, suggestion
from sfg.gitstore import holders
from sfg.gitstore.codec import UnreadableRecordError, read_record
from sfg.gitstore.coherence import contradictions, graph_faults
from sfg.gitstore.inbox_records import DecisionEntry, InboxEntry, RequestEntry
from sfg.gitstore.index import Index, Runs
from sfg.gitstore.index_records import Folded
from sfg.gitstore.intents import Committed
from sfg.gitstore.objects import ObjectError
from sfg.gitstore.records import (
    Envelope,
    Gate,
    Home,
    Origin,
    Outline,
    RunRecord,
    RunState,
    StageRecord,
    Verification,
)
from sfg.gitstore.repository import Repository
from sfg.gitstore.trees import layout_at

if TYPE_CHECKING:
    from sfg.catalog.plan import Plan

T = TypeVar("T")


class Stored(NamedTuple):
    """A run as one commit holds it."""

    tip: str
    state: RunState


class Letter(NamedTuple):
    """An entry in an inbox."""

    ref: str
    entry: InboxEntry
    origin: Origin
    home: Home
    """Whose inbox it is in, or on its way to."""


class Store:
    def __init__(self, repo: Repository, branch: str | None = None) -> None:
        """`branch` is watched in HEAD's place, whatever is checked out later."""
        self.repo, self.objects, self.branch = repo, repo.objects, branch
        head = (branch and repo.branch_tip(branch)) or repo.ref("HEAD")
        self.layout_at = lru_cache(8)(partial(layout_at, repo))
        self.layout = self.layout_at(head) if head else Layout()
        self.prefix, self.remote = self.layout.ref_prefix, self.layout.remote
        self.mirror = f"refs/sfg-remote/{self.remote}/"
        """Under this stand the remote's refs, as they were last seen."""
        self.index = Index(repo, self.prefix)
        self.own_index = Index(repo, f"{self.prefix}local/")
        """For local runs, once `index` is a remote's."""
        self._records: dict[str, tuple[str, RunRecord]] = {}
        self._archived_at = lru_cache(1)(self._read_archived)
        self._committed_at = lru_cache(2)(self._read_committed)

    def again(self) -> "Store":
        """Opened anew, for another thread."""
        return Store(Repository(self.repo.git_dir), self.branch)

    def run_ref(self, run_id: str) -> str:
        return f"{self.prefix}runs/{run_id}"

    def log_ref(self, run_id: str) -> str:
        return f"{self.prefix}logs/{run_id}"

    def mirrored(self, ref: str) -> str:
        return self.mirror + ref.removeprefix(self.prefix)

    def on_remote(self, ref: str) -> str | None:
        return self.repo.ref(self.mirrored(ref)) if self.remote else None

    @property
    def fetch_stamp(self) -> Path:
        return self.repo.private_dir / f"fetched-{self.remote}"

    def fetched_mark(self, run_id: str) -> Path:
        """Has the tip of a local run that was fetched, and so never becomes this clone's own."""
        return self.repo.private_dir / "fetched-runs" / run_id

    def fetched_at(self) -> datetime | None:
        """When the last fetch that worked began."""
        try:
            return datetime.fromtimestamp(self.fetch_stamp.stat().st_mtime, UTC)
        except OSError:
            return None

    def watched_tip(self, branch: str | None = None) -> str:
        """The commit whose requests count: the manifest's branch, else `branch`, else HEAD."""
        if self.remote:
            if (tip := self.repo.ref(f"{self.mirror}watched")) is None:
                branch = self.layout.branch or self.repo.current_branch() or "HEAD"
                raise SfgError(
                    f"The watched branch `{branch}` is not on {self.remote}. Push it, or name "
                    "another with `branch`."
                )
            return tip
        branch = branch or self.branch
        here = self._tip_of(branch) if branch else self.repo.head()
        named = self.layout_at(here).branch
        return self._tip_of(named) if named else here

    def watched_tip_if_any(self, branch: str | None = None) -> str | None:
        try:
            return self.watched_tip(branch)
        except SfgError:
            return None

    def _tip_of(self, branch: str) -> str:
        if (tip := self.repo.branch_tip(branch)) is None:
            raise SfgError(f"The watched branch `{branch}` does not exist. Fetch it, or change it.")
        return tip

    def watched_layout(self) -> Layout:
        """A clone that is behind still heeds what the team has settled since."""
        tip = self.watched_tip_if_any()
        return self.layout_at(tip) if tip else self.layout

    def is_own_affair(self, home: Home) -> bool:
        """Beside a remote, `inbox` does not bind a local run."""
        return bool(self.remote) and home == "local"

    def takes_letters(self, home: Home) -> bool:
        return self.is_own_affair(home) or self.watched_layout().inbox != "off"

    def is_marked(self) -> bool:
        """Whether the index is there, on the remote if there is one: then no state is lost."""
        if (header := self.index.header()) is None or not self.remote:
            return header is not None
        if self.repo.ref(f"{self.mirror}overwritten"):
            return False
        return header.shared and self.repo.contains(self.on_remote(self.index.ref), self.index.tip)

    def _read(self, tip: str, path: str, kind: type[T], owner: str) -> T:
        return read_record(self.objects, tip, path, kind, owner)

    def record_at(self, run_id: str, tip: str) -> RunRecord:
        known = self._records.get(run_id)
        if known is None or known[0] != tip:
            record = self._read(tip, "run.json", RunRecord, self.run_ref(run_id))
            if record.id != run_id:
                raise UnreadableRecordError(f"{self.run_ref(run_id)} holds another run.")
            known = self._records[run_id] = tip, record
        return known[1]

    def record(self, run_id: str) -> RunRecord | None:
        """Of a run with a ref, or else from the index."""
        if tip := self.live_tip(run_id):
            return self.record_at(run_id, tip)
        return folded.run if (folded := self.folded(run_id)) else None

    def record_on_remote(self, run_id: str) -> RunRecord | None:
        """None too if it cannot be read."""
        with contextlib.suppress(UnreadableRecordError):
            if tip := self.on_remote(ref := self.run_ref(run_id)):
                return self._read(tip, "run.json", RunRecord, ref)
        return None

    def folded(self, run_id: str) -> Folded | None:
        if not RUN_ID.fullmatch(run_id):
            return None
        return self.own_index.get(run_id) or self.index.get(run_id)

    def with_folded(self, runs: dict[str, RunRecord], ids: Iterable[str]) -> dict[str, RunRecord]:
        found = (self.folded(run_id) for run_id in ids if run_id not in runs)
        return {folded.run.id: folded.run for folded in found if folded} | runs

    def committed_at(self, commit: str) -> Committed:
        return self._committed_at(commit, self.index.tip, self.own_index.tip)

    def _read_committed(self, commit: str, *_tips: str | None) -> Committed:
        return Committed(self.repo, commit, (self.index, self.own_index))

    def runs(self) -> Runs:
        """The records of the runs that have a ref, oldest first."""
        records, unreadable = [], {}
        tips = self.repo.refs(self.run_ref(""))
        for run_id, tip in tips.items():
            try:
                if RUN_ID.fullmatch(run_id):
                    records.append(self.record_at(run_id, tip))
            except UnreadableRecordError as error:
                unreadable[run_id] = str(error)
        for run_id in self.repo.empty_refs(self.run_ref("")):
            file = self.repo.common_dir / self.run_ref(run_id)
            unreadable[run_id] = f"{file} is empty, as after a power cut. Restore it, or delete it."
        self._records = {name: known for name, known in self._records.items() if name in tips}
        return Runs(_by_age(records), unreadable)

    def archived(self) -> Runs:
        """The records in the indexes, oldest first. A run that was retried also has a ref."""
        return self._archived_at(self.index.tip, self.own_index.tip)

    def _read_archived(self, *_tips: str | None) -> Runs:
        shards = [*self.index.records(), *self.own_index.records()]
        records = {name: run for shard in shards for name, run in shard.records.items()}
        unreadable = {name: why for shard in shards for name, why in shard.unreadable.items()}
        return Runs(_by_age(records.values()), unreadable)

    def live_tip(self, run_id: str) -> str | None:
        return self.repo.ref(self.run_ref(run_id)) if RUN_ID.fullmatch(run_id) else None

    def tip(self, run_id: str) -> str | None:
        if (tip := self.live_tip(run_id)) is None and (folded := self.folded(run_id)):
            return folded.tip
        return tip

    def load(self, run_id: str, at: str | None = None) -> Stored:
        if (tip := at or self.tip(run_id)) is None:
            raise NotFoundError(self._why_absent(run_id))
        if tip not in self.objects and self.live_tip(run_id) is None:
            raise NotFoundError(
                f"{run_id} is in an archive that this clone has not fetched. "
                "`sfg sync --archive` fetches it."
            )
        run = self.record_at(run_id, tip)
        stages = {
            stage_id: self._stage(folder.id, f"{self.run_ref(run_id)}:stages/{stage_id}")
            for stage_id, folder in self.objects.children(tip, "stages").items()
        }
        if odd := next((name for name, stage in stages.items() if stage.id != name), None):
            raise UnreadableRecordError(f"{self.run_ref(run_id)}:stages/{odd} holds another stage.")
        return Stored(tip, RunState(run, stages, self.gates(run_id, tip)))

    def gates(self, run_id: str, tip: str) -> dict[str, Gate]:
        gates = [
            self._read(tip, f"gates/{name}", Gate, self.run_ref(run_id))
            for name in self.objects.children(tip, "gates")
            if name.endswith(".json")
        ]
        gates.sort(key=lambda gate: (gate.opened_at.timestamp(), len(gate.id), gate.id))
        return {gate.id: gate for gate in gates}

    def _why_absent(self, run_id: str) -> str:
        if folded := self.folded(run_id):
            return f"{run_id} is not here. {folded.run.message} {advice_for(folded.run.reason)}"
        hint = suggestion(run_id, self.repo.refs(self.run_ref(""))) or " `sfg status` lists them."
        return f"There is no run `{run_id}`.{hint}" + " `sfg sync` fetches more." * bool(
            self.remote
        )

    def _stage(self, tree: str, name: str) -> StageRecord:
        stage = self._read(tree, "stage.json", StageRecord, name)
        attempts = []
        for attempt in stage.attempts:
            if self.objects.entry(tree, path := f"{attempt.number}/envelope.json"):
                attempt = replace(attempt, envelope=self._read(tree, path, Envelope, name))
            if self.objects.entry(tree, path := f"{attempt.number}/verify.json"):
                attempt = replace(attempt, verify=self._read(tree, path, Verification, name))
            attempts.append(attempt)
        return replace(stage, attempts=tuple(attempts))

    def outline(self, stored: Stored) -> Outline:
        if self.objects.entry(stored.tip, "pipeline.json") is None:
            return Outline()
        ref = self.run_ref(stored.state.run.id)
        outline = self._read(stored.tip, "pipeline.json", Outline, ref)
        if why := next(graph_faults(outline.stages), None):
            raise UnreadableRecordError(f"{ref} is damaged: {why}.")
        return outline

    def plan(self, stored: Stored) -> "Plan":
        from pydantic import ValidationError

        from sfg.catalog.plan import Plan

        try:
            plan = Plan.model_validate_json(self.objects.file(stored.tip, "pipeline.json") or "")
        except ValidationError:
            message = (
                f"The pipeline.json of {stored.state.run.id} is damaged, or needs a newer sfg."
            )
            raise UnreadableRecordError(message) from None
        if why := next(contradictions(plan, stored.state), None):
            raise UnreadableRecordError(f"{self.run_ref(stored.state.run.id)} is damaged: {why}.")
        return plan

    def is_held(self, run: RunRecord) -> bool:
        """Another clone's lease is judged as of the last fetch: it may have been renewed since."""
        if run.lease is None:
            return False
        if run.lease_until is None or run.lease.clone == holders.clone_id(self.repo):
            return holders.is_alive(self.repo, run.lease.holder)
        return (self.fetched_at() or datetime.now(UTC)).timestamp() < run.lease_until.timestamp()

    def is_published(self, run: RunRecord) -> bool:
        """Whether a local run is on the remote, where it is a record that nobody works on."""
        if run.home != "local" or not self.remote:
            return False
        with contextlib.suppress(FileNotFoundError):
            if self.repo.contains(self.tip(run.id), self.fetched_mark(run.id).read_text()):
                return True
        folded = self.index.get(run.id) if self.index.is_shared else None
        tip = self.on_remote(self.run_ref(run.id)) or (folded.tip if folded else None)
        return tip is not None and self.repo.contains(self.tip(run.id), tip)

    def inbox(self) -> tuple[list[Letter], list[str]]:
        """This clone's entries and the remote's, and what is wrong with those that are unfit."""
        letters, problems = self._letters(f"{self.prefix}inbox/", "local")
        theirs = self._letters(f"{self.mirror}inbox/", "remote") if self.remote else ([], [])
        return letters + theirs[0], problems + theirs[1]

    def outbox(self) -> list[Letter]:
        """Entries for the remote's inbox that have not reached it."""
        return self._letters(f"{self.prefix}outbox/", "remote")[0] if self.remote else []

    def request_for(self, run_id: str) -> Letter | None:
        """One that is on its way."""
        letters = [*self.inbox()[0], *self.outbox()]
        requests = (letter for letter in letters if isinstance(letter.entry, RequestEntry))
        return next((letter for letter in requests if letter.entry.run == run_id), None)

    def _letters(self, folder: str, home: Home) -> tuple[list[Letter], list[str]]:
        letters, problems = [], []
        for name, tip in sorted(self.repo.refs(folder).items()):
            ref = folder + name
            try:
                entry: InboxEntry = self._read(tip, "entry.json", InboxEntry, ref)  # type: ignore[arg-type]
                author = self.objects.commit(tip).author
            except (UnreadableRecordError, ObjectError) as error:
                drop = "update-ref -d" if home == "local" else f"push {self.remote} --delete"
                named = shlex.quote(f"{self.prefix}inbox/{name}")
                problems.append(f"{error} To drop it: git {drop} {named}")
                continue
            sender = one_line(f"{author.name} <{author.email}>")
            prompted = isinstance(entry, DecisionEntry) and entry.prompted
            origin = Origin(route="prompt" if prompted else "inbox", author=sender, commit=tip)
            letters.append(Letter(ref, entry, origin, home))
        return letters, problems


def _by_age(runs: Iterable[RunRecord]) -> dict[str, RunRecord]:
    return {run.id: run for run in sorted(runs, key=lambda r: (r.created_at.timestamp(), r.id))}
