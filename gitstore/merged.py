"""Which runs a range of commits has taken in, whether by a merge, a rebase or a squash."""

import re
from collections.abc import Iterator
from typing import NamedTuple

from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.gitstore.records import RunRecord
from sfg.gitstore.repository import Repository
from sfg.gitstore.store import Store

# A squash indents the messages that it quotes.
_TRAILER = re.compile(r"(?m)^[ \t]*Sfg-Run: (\S+)")
_RAW = ("--raw", "--no-abbrev", "--no-renames", "--no-color")


class Commit(NamedTuple):
    id: str
    is_merge: bool
    message: str
    change: str


class Contents(NamedTuple):
    runs: list[RunRecord]
    others: list[Commit]
    """Those that no run accounts for. Both lists have the oldest first."""


def contents(store: Store, typed: str) -> Contents:
    """`typed` is `A..B`, or `A` for all since then."""
    repo, found, others = store.repo, dict[str, RunRecord](), []
    start, _, end = typed.replace("...", "..").partition("..")
    start, end = (_commit(repo, name or "HEAD") for name in (start, end))
    known = store.archived().records | store.runs().records
    # A run that began before the range may end in it, but one that it already had is not news.
    by_change = {
        change: run
        for run in known.values()
        if run.result and run.base and run.result in store.objects and run.base in store.objects
        if not repo.contains(start, run.result) and not repo.contains(end, run.result)
        if (change := repo.git.text("diff", *_RAW, run.base, run.result).strip())
    }
    for commit in _commits(repo, start, end):
        runs = [known[name] for name in _TRAILER.findall(commit.message) if name in known]
        runs += filter(None, [by_change.get(commit.change)])
        found |= {run.id: run for run in runs}
        if not (runs or commit.is_merge):
            others.append(commit)
    return Contents(list(found.values()), others)


def _commit(repo: Repository, name: str) -> str:
    if (commit := repo.resolve(name)) is None:
        raise SfgError(f"There is no commit `{one_line(name)}`. Give a range such as v1.2..HEAD.")
    return commit


def _commits(repo: Repository, start: str, end: str) -> Iterator[Commit]:
    options = ("--reverse", "--no-show-signature", "--format=%x00%H %P%x00%B%x00", *_RAW)
    fields = repo.git.text("log", *options, f"{start}..{end}", "--").split("\0")[1:]
    for ids, message, change in zip(fields[::3], fields[1::3], fields[2::3], strict=True):
        yield Commit(ids.split()[0], len(ids.split()) > 2, message, change.strip())
