"""A change as pages of highlighted lines. Only the files on the page are compared."""

from collections.abc import Iterator
from typing import NamedTuple

from markupsafe import Markup

from sfg.catalog import limits
from sfg.gitstore.changes import LARGEST_COMPARED, Change, FileChange, Line, Side
from sfg.web.content import paging
from sfg.web.content.highlight import Highlighter, language_of, plain

_FILE_WEIGHT = 20
_LARGEST_COLOURED = 256 * limits.KIB
_STATUS = {"A": "added", "D": "deleted", "R": "renamed", "T": "changed type"}


class Part(NamedTuple):
    """A file, or one of the shares in which a long file is shown."""

    place: int
    share: int = 0
    shares: int = 1


class Shown(NamedTuple):
    part: Part
    file: FileChange
    status: str
    lines: list[tuple[Line, Markup]]
    remark: str


class Diff:
    def __init__(self, change: Change) -> None:
        self._change, self.files = change, change.files
        self.old, self.new = change.old, change.new
        self.added = sum(file.added for file in self.files)
        self.removed = sum(file.removed for file in self.files)
        self._pages = list(self._divide())
        self.page_of = {
            part.place: number
            for number, parts in enumerate(self._pages, start=1)
            for part in parts
            if not part.share
        }
        """Where each file begins, by its place in `files`."""
        self._latest: paging.Page[Shown] | None = None

    def _divide(self) -> Iterator[list[Part]]:
        page, room = list[Part](), paging.LINES
        for place, file in enumerate(self.files):
            lines = file.added + file.removed
            if lines > paging.LINES and self._change.is_too_large(file):
                lines = 0
            shares = max(-(-lines // paging.LINES), 1)
            weight = lines // shares + _FILE_WEIGHT
            for share in range(shares):
                if page and weight > room:
                    yield page
                    page, room = [], paging.LINES
                page.append(Part(place, share, shares))
                room -= weight
        yield page

    def page(self, number: int) -> paging.Page[Shown]:
        paging.check(number, len(self._pages))
        if self._latest is None or self._latest.number != number:
            colours = Highlighter()
            shown = [self._show(part, colours) for part in self._pages[number - 1]]
            self._latest = paging.Page(shown, number, len(self._pages))
        return self._latest

    def _show(self, part: Part, colours: Highlighter) -> Shown:
        file = self.files[part.place]
        status = _STATUS.get(file.status, "")
        if file.status in "MR" and file.old.mode != file.new.mode:
            status += f" mode {file.old.mode:o} → {file.new.mode:o}"
        if file.is_binary:
            return Shown(part, file, status, [], "A binary file.")
        if self._change.is_too_large(file):
            remark = f"Larger than {limits.size(LARGEST_COMPARED)}. `sfg diff` prints it."
            return Shown(part, file, status, [], remark)
        every = self._change.lines(file)
        start, stop = (len(every) * n // part.shares for n in (part.share, part.share + 1))
        lines = every[start:stop]
        old = self._coloured(file.old, [x.old or 0 for x in lines if x.kind == "-"], colours)
        new = self._coloured(file.new, [x.new or 0 for x in lines], colours)
        marked = [
            (line, _marked(line, new.get(line.new) if line.new else old.get(line.old)))
            for line in lines
        ]
        return Shown(part, file, status, marked, "" if every else "No line differs.")

    def _coloured(
        self, side: Side, wanted: list[int], colours: Highlighter
    ) -> dict[int | None, Markup]:
        """From the top of the file, since a hunk may begin inside a string or a comment."""
        if not any(wanted) or len(text := self._change.text(side)) > _LARGEST_COLOURED:
            return {}
        lines = [line.removesuffix("\r") for line in text.split("\n")[: max(wanted)]]
        return dict(enumerate(colours.lines(lines, language_of(side.path)), start=1))


def _marked(line: Line, coloured: Markup | None) -> Markup:
    if (rest := len(line.text) - paging.LONGEST_LINE) <= 0:
        return coloured or plain(line.text)
    note = Markup('<i class="muted"> … {:,} more characters</i>').format(rest)
    return plain(line.text[: paging.LONGEST_LINE]) + note
