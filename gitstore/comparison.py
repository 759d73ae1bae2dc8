"""Two runs, stage by stage: what differs between them, and what each took."""

from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Literal

from msgspec import Struct

from sfg.catalog import limits
from sfg.catalog.errors import NotFoundError
from sfg.catalog.names import kind_of
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.text import listing, one_line, printable, spelled_out, suggestion
from sfg.gitstore import comparison_texts as texts
from sfg.gitstore import erased, queries, views
from sfg.gitstore.changes import LARGEST_COMPARED, Change, FileChange, Line, lines_between
from sfg.gitstore.git import GitError
from sfg.gitstore.objects import PARTIAL, ObjectError
from sfg.gitstore.records import Attempt, Outline, RunState, Source, StageRecord
from sfg.gitstore.stats import working_seconds
from sfg.gitstore.store import Store

_FACTS = ("state", "reason", "host", "model", "attempts")
_LONGEST_LINE = 2_000
_EMPTY_TREE = "4b825dc642cb6eb9a060e54bf8d69288fbee4904"
_Edit = tuple[Change, FileChange]


class _Room(Struct, frozen=True):
    """How much a comparison may hold."""

    lines_each: int
    lines: int
    files: int
    """Of one stage's code or artifacts."""


_OVERVIEW, _ONE_STAGE = _Room(100, 2_000, 50), _Room(5_000, 5_000, 1_000)


class Side(Struct, frozen=True, kw_only=True):
    """A stage, or the whole run, as it went in one of the two."""

    state: str
    reason: str | None
    seconds: float | None
    """Without waits for people. None until an attempt has ended."""
    cost_usd: float | None
    tokens: int
    commit: str | None
    """The code that it left."""


class StageSide(Side, frozen=True, kw_only=True):
    host: str | None
    model: str | None
    attempts: int
    source: Source | None


class RunSide(Side, frozen=True, kw_only=True):
    id: str
    pipeline: str | None
    base: str | None
    fork: dict[str, str] | None


class Difference(Struct, frozen=True, kw_only=True):
    aspect: str
    path: str | None = None
    """Of a file of the code, or an artifact."""
    added: int = 0
    removed: int = 0
    patch: str = ""
    """Unified hunks, from the first run's text to the second's."""
    lines_left_out: int = 0
    files_left_out: int = 0
    """On an entry of its own, after the files that there was room for."""
    only_in: Literal["a", "b"] | None = None
    remark: str | None = None


class StagePair(Struct, frozen=True, kw_only=True):
    id: str
    a: StageSide | None
    b: StageSide | None
    differs: list[str]
    """The facts and the aspects. Time and cost always differ, and are not among them."""
    differences: list[Difference] = []


class Comparison(Struct, frozen=True, kw_only=True):
    a: RunSide
    b: RunSide
    differs: list[str]
    differences: list[Difference]
    """In the task and in the result."""
    stages: list[StagePair]
    notices: list[str]
    """What could not be compared."""


def compare(
    store: Store, first: str, second: str, only: str | None = None, *, stat: bool = False
) -> Comparison:
    """`only` is a stage, with its clones. With `stat`, differences are counted and not spelled."""
    a, b = _Run(store, first), _Run(store, second)
    names = _in_order(a, b) if a.plan and b.plan else []
    if only is not None and names:
        known, names = names, [name for name in names if f"{name}~".startswith(f"{only}~")]
        if not names:
            hint = suggestion(only, known) or f" They have: {listing(known)}."
            raise NotFoundError(
                f"Neither {first} nor {second} has a stage `{one_line(only)}`.{hint}"
            )
    finder = _Finder(store, _OVERVIEW if only is None else _ONE_STAGE, stat=stat)
    ours, theirs, whole = a.side(), b.side(), list[Difference]()
    stages = [finder.in_stage(a, b, name) for name in names]
    if only is None and a.plan and b.plan:
        whole += finder.in_texts("task", texts.task(a.plan), texts.task(b.plan))
        if ours.commit and theirs.commit:
            whole += finder.in_files("result", ours.commit, theirs.commit)
    differs = _differing(ours, theirs, ("state", "pipeline"), whole)
    differs += ["base"] * bool(names and finder.are_apart(ours.base, theirs.base))
    notices = list(dict.fromkeys(filter(None, (a.notice(), b.notice(), *finder.notices))))
    return Comparison(
        a=ours, b=theirs, differs=differs, differences=whole, stages=stages, notices=notices
    )


def _differing(a: Side, b: Side, facts: Sequence[str], found: list[Difference]) -> list[str]:
    """A fact that one side lacks, such as the model of a stage that never ran, is no news."""
    values = ((fact, getattr(a, fact), getattr(b, fact)) for fact in facts)
    named = [fact for fact, ours, theirs in values if ours and theirs and ours != theirs]
    return [*named, *dict.fromkeys(difference.aspect for difference in found)]


class _Run:
    plan: Plan | None
    """None for a run that never started, or of which only a summary is left."""

    def __init__(self, store: Store, run_id: str) -> None:
        queries.check_started(store, run_id)
        self._store, self.plan = store, None
        if summary := erased.summary(store, run_id):
            self.state, outline = RunState(summary), Outline()
        else:
            stored = store.load(run_id)
            self.state, outline = stored.state, store.outline(stored)
            self.plan = store.plan(stored) if outline.stages else None
        self.record = self.state.run
        self.detail = views.detail(self.state, outline, store.is_held(self.record))
        self.stages = {stage.id: stage for stage in self.detail.stages}

    def side(self) -> RunSide:
        run = self.detail
        return RunSide(
            id=run.id,
            pipeline=run.pipeline,
            state=run.state,
            reason=run.reason,
            seconds=round(self.record.totals.working_seconds, 3) if run.started_at else None,
            cost_usd=run.cost_usd,
            tokens=run.tokens,
            commit=run.result,
            base=run.base,
            fork=run.fork,
        )

    def notice(self) -> str | None:
        run = self.detail
        if self.plan is None:
            return f"{run.id} has no stages to compare. {run.message or f'It is {run.state}.'}"
        return None if self.record.ended else f"{run.id} has not finished: it is {run.state}."

    def definition(self, name: str) -> Stage:
        assert self.plan is not None
        return self.plan.definition(name)

    def name_for(self, name: str) -> str | None:
        """A stage that has not fanned out stands for each clone that the other run has."""
        if name in self.stages:
            return name
        whole = name.partition("~")[0]
        return whole if whole in self.stages and self.definition(whole).fans_out else None

    def stage_side(self, name: str) -> StageSide | None:
        if (own := self.name_for(name)) is None:
            return None
        view, record = self.stages[own], self.state.stage(own)
        gates = [gate for gate in self.state.gates.values() if gate.stage in (own, None)]
        ended = [attempt for attempt in record.attempts if attempt.ended_at]
        seconds = sum(working_seconds(a, gates) for a in ended if a.source is None)
        agent = next((a for a in reversed(record.attempts) if a.host), None)
        return StageSide(
            state=view.state,
            reason=view.reason,
            seconds=round(seconds, 3) if ended else None,
            cost_usd=view.cost_usd,
            tokens=view.tokens,
            commit=last.snapshot if (last := _outcome(record)) else None,
            host=agent.host if agent else None,
            model=agent.model if agent else None,
            attempts=view.attempts,
            source=view.source,
        )

    def prompt(self, name: str) -> str | None:
        """The first attempt's: later ones add what went wrong, and `attempts` tells of that."""
        for attempt in self.state.stage(name).attempts:
            if told := self._told(self.record.id, attempt):
                return texts.without_noise(told.decode(errors="replace"))
        return None

    def _told(self, run_id: str, attempt: Attempt) -> bytes | None:
        if (source := attempt.source) and source.via == "cache":
            stage = self._store.load(source.run).state.stage(source.stage)
            run_id, attempt = source.run, stage.attempts[0] if stage.attempts else attempt
        return queries.log_file(self._store, run_id, attempt, "prompt.md")


def _outcome(stage: StageRecord) -> Attempt | None:
    """The attempt whose work stands."""
    return stage.last if stage.state in ("succeeded", "failed") else None


def _in_order(a: _Run, b: _Run) -> list[str]:
    """The first run's stages, and the second's own where they stand in it."""
    names, place = list(a.stages), 0
    for name in b.stages:
        if name not in a.stages:
            names.insert(place, name)
        place = names.index(name) + 1
    unfolded = {
        other.name_for(name) for other in (a, b) for name in names if name not in other.stages
    }
    return [name for name in names if name not in unfolded]


class _Finder:
    """It finds differences, and spells them out for as long as there is room."""

    def __init__(self, store: Store, room: _Room, *, stat: bool) -> None:
        self._store, self._room, self._lines_left = store, room, 0 if stat else room.lines
        self.notices: list[str] = []

    def in_stage(self, a: _Run, b: _Run, name: str) -> StagePair:
        ours, theirs = a.stage_side(name), b.stage_side(name)
        if ours is None or theirs is None:
            return StagePair(id=name, a=ours, b=theirs, differs=["presence"])
        stages = [run.definition(name) for run in (a, b)]
        found = self.in_texts("prompt", *self._prompts(a, b, name))
        found += self.in_texts("settings", *map(texts.settings, stages))
        records = a.state.stage(name), b.state.stage(name)
        if (old := _outcome(records[0])) and (new := _outcome(records[1])):
            found += self.in_texts("envelope", texts.envelope(old), texts.envelope(new))
            found += self.in_texts("checks", texts.checks(old), texts.checks(new))
            found += self.in_files(
                "artifacts", old.artifacts or _EMPTY_TREE, new.artifacts or _EMPTY_TREE
            )
            if old.snapshot and new.snapshot:
                found += self.in_files("code", old.snapshot, new.snapshot, records)
        differs = _differing(ours, theirs, _FACTS, found)
        return StagePair(id=name, a=ours, b=theirs, differs=differs, differences=found)

    def _prompts(self, a: _Run, b: _Run, name: str) -> tuple[str, str]:
        """All that each agent was told. Failing that, what each pipeline says."""
        stages = a.definition(name), b.definition(name)
        try:
            are_agents = all(stage.kind == "agent" for stage in stages)
            if are_agents and (ours := a.prompt(name)) and (theirs := b.prompt(name)):
                return ours, theirs
        except NotFoundError as error:
            self.notices.append(f"Of some prompts, only the `system_prompt` is compared. {error}")
        return texts.own_prompt(stages[0]), texts.own_prompt(stages[1])

    def in_texts(self, aspect: str, old: str, new: str) -> list[Difference]:
        if old == new:
            return []
        lines = lines_between(old, new)
        added, removed = (sum(line.kind == kind for line in lines) for kind in "+-")
        patch, left_out = self._spell(lines)
        return [
            Difference(
                aspect=aspect, added=added, removed=removed, patch=patch, lines_left_out=left_out
            )
        ]

    def in_files(
        self, aspect: str, old: str, new: str, stages: Sequence[StageRecord] = ()
    ) -> list[Difference]:
        """With `stages`, only in the files that those two did not change alike."""
        if old == new:
            return []
        try:
            change = Change(self._store.repo, old, new)
            files = self._not_alike(change, stages) if stages else self._apart(change)
            found = [self._in_file(aspect, change, f) for f in islice(files, self._room.files)]
            if rest := sum(1 for _ in files):
                found.append(Difference(aspect=aspect, files_left_out=rest))
        except (GitError, ObjectError) as error:
            why = PARTIAL if self._store.objects.is_partial else error
            self.notices.append(f"Not all files are compared. {why}")
            return []
        return found

    def _not_alike(self, change: Change, stages: Sequence[StageRecord]) -> Iterator[FileChange]:
        """What an earlier stage did differently is that stage's difference."""
        ours, theirs = (self._edits(stage) if change.files else {} for stage in stages)
        for file in change.files:
            mine, yours = (
                edits.get(file.old.path) or edits.get(file.new.path, []) for edits in (ours, theirs)
            )
            if not _are_alike(mine, yours):
                yield file

    def _edits(self, stage: StageRecord) -> dict[str, list[_Edit]]:
        edits: dict[str, list[_Edit]] = {}
        for attempt in stage.attempts:
            if attempt.snapshot and attempt.snapshot != attempt.input:
                change = Change(self._store.repo, attempt.input, attempt.snapshot)
                for file in change.files:
                    for path in {file.old.path, file.new.path}:
                        edits.setdefault(path, []).append((change, file))
        return edits

    def _in_file(self, aspect: str, change: Change, file: FileChange) -> Difference:
        patch, left_out, remark = "", 0, _about(file)
        if file.is_binary:
            remark += " A binary file."
        elif change.is_too_large(file):
            remark += f" Larger than {limits.size(LARGEST_COMPARED)}."
        elif self._lines_left:
            patch, left_out = self._spell(change.lines(file))
        else:
            left_out = file.added + file.removed
        return Difference(
            aspect=aspect,
            path=printable(file.new.path),
            added=file.added,
            removed=file.removed,
            patch=patch,
            lines_left_out=left_out,
            only_in="a" if file.status == "D" else "b" if file.status == "A" else None,
            remark=remark.strip() or None,
        )

    def _spell(self, lines: list[Line]) -> tuple[str, int]:
        """The patch, and how many changed lines there was no room for."""
        shown = lines[: min(self._room.lines_each, self._lines_left)]
        self._lines_left -= len(shown)
        left_out = sum(line.kind in "+-" for line in lines[len(shown) :])
        return "".join(map(_patch_line, shown)), left_out

    def are_apart(self, old: str | None, new: str | None) -> bool:
        if not (old and new) or old == new:
            return False
        try:
            return any(self._apart(Change(self._store.repo, old, new)))
        except (GitError, ObjectError):
            return True

    def _apart(self, change: Change) -> Iterator[FileChange]:
        """A later run's code has the files that asked for it, and they are no news."""
        for file in change.files:
            path, layout = file.new.path, self._store.layout
            if not (kind_of(path) in ("run", "decision") and layout.holds_requests(path)):
                yield file


def _are_alike(ours: list[_Edit], theirs: list[_Edit]) -> bool:
    """Whether the same lines were added and removed, in a file that differed already."""

    def changed(edits: list[_Edit]) -> list[tuple[str, str]]:
        lines = (line for change, file in edits for line in change.lines(file))
        return [(line.kind, line.text) for line in lines if line.kind in "+-"]

    if not (ours and theirs):
        return ours == theirs
    if ours[0][1].old == theirs[0][1].old:
        return False
    if any(file.is_binary or change.is_too_large(file) for change, file in ours + theirs):
        return False
    return changed(ours) == changed(theirs)


def _about(file: FileChange) -> str:
    if file.status in "AD":
        return ""
    said = f"Was {printable(file.old.path)}." * (file.status == "R")
    return said + f" Mode {file.old.mode:o} → {file.new.mode:o}." * (file.old.mode != file.new.mode)


def _patch_line(line: Line) -> str:
    rest = len(line.text) - _LONGEST_LINE
    # Unlike `printable`, this keeps a colour's code: it may be all that differs.
    text = "\t".join(map(spelled_out, line.text[:_LONGEST_LINE].split("\t")))
    text += f" … {rest:,} more characters" * (rest > 0)
    if line.kind != "@":
        return f"{line.kind}{text}\n"
    return f"{text}\n" if text.startswith("@") else f"\\ {text}\n"
