"""The differences between two texts or two trees, spelled out within limits."""

from collections.abc import Iterator, Sequence
from itertools import islice

from msgspec import Struct

from sfg.catalog import limits
from sfg.catalog.names import kind_of
from sfg.catalog.text import printable, spelled_out
from sfg.gitstore.changes import LARGEST_COMPARED, Change, FileChange, Line, lines_between
from sfg.gitstore.comparison.records import Difference
from sfg.gitstore.git import GitError
from sfg.gitstore.objects import PARTIAL, ObjectError
from sfg.gitstore.records import StageRecord
from sfg.gitstore.store import Store

_LONGEST_LINE = 2_000
_Edit = tuple[Change, FileChange]


class _Room(Struct, frozen=True):
    """How much a comparison may hold."""

    lines_each: int
    lines: int
    files: int
    """Of one stage's code or artifacts."""


OVERVIEW, ONE_STAGE = _Room(100, 2_000, 50), _Room(5_000, 5_000, 1_000)


class Finder:
    """It finds differences, and spells them out for as long as there is room."""

    def __init__(self, store: Store, room: _Room, *, stat: bool) -> None:
        self._store, self._room, self._lines_left = store, room, 0 if stat else room.lines
        self.notices: list[str] = []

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
            old, new = change.text(file.old), change.text(file.new)
            remark += _about_endings(old, new)
            patch, left_out = self._spell(lines_between(_with_lf(old), _with_lf(new)))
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


def _with_lf(text: str) -> str:
    return text.replace("\r\n", "\n")


def _about_endings(old: str, new: str) -> str:
    """A patch leaves them out, since lines that differ in nothing else look the same."""

    def style(text: str) -> str:
        long = text.count("\r\n")
        return "LF" if not long else "CRLF" if long == text.count("\n") else "mixed"

    if old != new and _with_lf(old) == _with_lf(new):
        return f" Only the line endings differ: {style(old)} → {style(new)}."
    is_changed = "\n" in old and "\n" in new and style(old) != style(new)
    return f" The line endings differ too: {style(old)} → {style(new)}." * is_changed


def _patch_line(line: Line) -> str:
    rest = len(line.text) - _LONGEST_LINE
    # Unlike `printable`, this keeps a colour's code: it may be all that differs.
    text = "\t".join(map(spelled_out, line.text[:_LONGEST_LINE].split("\t")))
    text += f" … {rest:,} more characters" * (rest > 0)
    if line.kind != "@":
        return f"{line.kind}{text}\n"
    return f"{text}\n" if text.startswith("@") else f"\\ {text}\n"
