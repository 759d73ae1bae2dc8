"""`sfg blame`."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from msgspec.structs import asdict

from sfg.catalog.errors import SfgError
from sfg.catalog.text import count, listing, one_line
from sfg.controller.cli.terminal import paint, say, say_json
from sfg.controller.cli.verbs.verify_commit import results_in
from sfg.controller.cli.verbs.verify_run import PROOFS
from sfg.controller.engine.machine.personal import sealing_keys
from sfg.gitstore.provenance.blame import Authorship, Blame, Lines
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store

_WITH_LINES = re.compile(r"(?s)(.+):([0-9]{1,9})(?:[-,]([0-9]{1,9}))?")
_VIA = {
    "trailer": "a copy, confirmed by the run's own commits",
    "patch": "a copy, known by its patch",
}


def blame(store: Store, typed: str, *, as_json: bool) -> None:
    # A file that really has such a name comes first.
    asked = None if os.path.lexists(typed) else _WITH_LINES.fullmatch(typed)
    name = asked[1] if asked else typed
    path, size = _find(store.repo, name)
    first, last = (int(asked[2]), int(asked[3] or asked[2])) if asked else (1, size)
    if asked and not 1 <= first <= min(last, size):
        raise SfgError(
            f"{one_line(name)} has {count(size, 'line')}. Give one, such as :1, or several, such "
            f"as :1-{max(size, 2)}."
        )
    found = (
        Blame(results_in(store), sealing_keys()).of(path, first, min(last, size)) if size else []
    )
    if as_json:
        ranges = [{"first": part.first, "last": part.last, **asdict(part.by)} for part in found]
        say_json({"path": path, "lines": ranges})
    else:
        say(*_account(found) if found else [f"{one_line(name)} is empty."])


def _find(repo: Repository, name: str) -> tuple[str, int]:
    """Its path from the top of the checkout, and how many lines it has."""
    root, head, given = repo.needs_checkout(), repo.head(), Path(name).absolute()
    file, shown = given.parent.resolve() / given.name, one_line(name)
    if file.is_dir() and not file.is_symlink():
        raise SfgError(f"{shown} is a folder. Name a file in it.")
    if not os.path.lexists(file):
        raise SfgError(f"There is no file {shown}. Give FILE, FILE:12 or FILE:10-20.")
    if not file.is_relative_to(root):
        raise SfgError(f"{shown} is outside this repository.")
    path = file.relative_to(root).as_posix()
    if not (repo.objects.entry(head, path) or repo.git.text("ls-files", "--", f":(literal){path}")):
        raise SfgError(f"{shown} has never been committed here, so it has no history.")
    content = b"a link" if file.is_symlink() else file.read_bytes()
    return path, content.count(b"\n") + (content[-1:] not in (b"", b"\n"))


def _account(found: list[Lines]) -> Iterator[str]:
    """Lines of the same origin stand together, wherever they are in the file."""
    spans = defaultdict(list)
    for first, last, by in found:
        spans[tuple(_about(by))].append(f"{first}-{last}" if last > first else str(first))
    for (title, *details), numbers in spans.items():
        noun = "Line" if len(numbers) == 1 and numbers[0].isdecimal() else "Lines"
        yield f"{paint(f'{noun} {listing(numbers, 1000)}', 'bold')}: {one_line(title, 500)}"
        yield from (f"  {one_line(detail, 1000)}" for detail in details)


def _about(by: Authorship) -> Iterator[str]:
    if by.commit is None:
        yield "not committed yet"
    elif by.run is None:
        yield "no run" if by.unknown == "no_run" else "cannot tell"
        yield f"Commit {by.commit[:7]}. {by.message}"
    else:
        worker = "by hand" if by.host == "manual" else ", ".join(filter(None, (by.host, by.model)))
        yield f"run {by.run}, stage {by.stage}, attempt {by.attempt} ({worker or 'a command'})"
        if source := by.source:
            how = "Shared with" if source.via == "fork" else "Taken from the cache of"
            yield f"{how} run {source.run}, stage {source.stage}, attempt {source.attempt}."
        for said in by.approvers:
            gate = said.gate + f" of {said.run}" * (said.run != by.run)
            yield f"Approved at {gate} by {said.by or 'someone'} ({PROOFS[said.proof]})."
        if not by.approvers:
            yield "No approval came after it."
        yield f"Commit {by.commit[:7]}" + (f", {_VIA[by.via]}." if by.via in _VIA else ".")
        yield from filter(None, [by.message])
