"""Telling whether a commit has settled a merge conflict."""

import re
from collections.abc import Iterable, Sequence

from sfg.catalog.text import listing
from sfg.gitstore.objects import Objects
from sfg.gitstore.records import Gate
from sfg.gitstore.repository import Repository

_MARKER = re.compile(rb"^(?:<{7,}|>{7,})(?: |\r?$)", re.MULTILINE)


def still_marked(
    objects: Objects, commit: str, paths: Iterable[str], sides: Sequence[str]
) -> list[str]:
    """The files with more conflict markers than any side of the merge had of its own."""

    def markers(revision: str, path: str) -> int:
        return len(_MARKER.findall(objects.file(revision, path) or b""))

    return [p for p in paths if markers(commit, p) > max(markers(side, p) for side in sides)]


def why_unsettled(repo: Repository, gate: Gate, commit: str) -> str | None:
    for side in gate.merging:
        if not repo.contains(commit, side):
            return (
                f"The commit {commit[:7]} leaves out {side[:7]}, one side of the merge. "
                f"Start from `git switch --detach {gate.subject[:12]}`."
            )
    if marked := still_marked(repo.objects, commit, gate.conflicts, gate.merging):
        return f"The commit {commit[:7]} still has conflict markers, in {listing(marked)}."
    return None
