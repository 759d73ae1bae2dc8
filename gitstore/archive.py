"""Making the commits of the index and the archive. As in `writer`, no ref moves here."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime

from sfg.catalog.text import count
from sfg.gitstore.codec import encode, encode_over
from sfg.gitstore.index import HEADER, Index, entry_path, mark_path, marks_of
from sfg.gitstore.index_records import Folded, IndexHeader
from sfg.gitstore.objects import Entry, Objects
from sfg.gitstore.refs import Update
from sfg.gitstore.repository import Repository


def index_commit(
    objects: Objects, base: str | None, entries: Sequence[Folded], now: datetime, *, shared: bool
) -> str:
    previous = objects.file(base, HEADER) if base else None
    files: dict[str, Entry | bytes] = {HEADER: encode_over(previous, IndexHeader(shared=shared))}
    for entry in entries:
        files[entry_path(entry.run.id)] = encode(entry)
        files |= dict.fromkeys(map(mark_path, marks_of(entry.run)), b"")
    subject = f"Take in {count(len(entries), 'run')}" if entries else "Start the sfg store"
    return objects.write_commit(
        objects.write_tree(files, base), [base] if base else [], subject, now
    )


def folding(
    repo: Repository, index: Index, entries: Sequence[Folded], now: datetime
) -> list[Update]:
    """The updates that put the runs in the index, and their commits in its archives."""
    pinned: dict[str, list[str]] = defaultdict(list)
    for entry in entries:
        refs = index.archive_refs(str(entry.month))
        for ref, commit in zip(refs, (entry.tip, entry.logs), strict=True):
            pinned[ref] += [commit] if commit else []
    tip = index.tip
    indexed = index_commit(repo.objects, tip, entries, now, shared=index.is_shared)
    archives = [pinning(repo, ref, commits, now) for ref, commits in pinned.items() if commits]
    return [*archives, Update(index.ref, tip, indexed)]


def pinning(repo: Repository, ref: str, commits: Iterable[str], now: datetime) -> Update:
    """An archive has no files. What it keeps are its parents."""
    tip = repo.ref(ref)
    parents = [*filter(None, [tip]), *commits]
    empty = repo.objects.write_tree({})
    return Update(ref, tip, repo.objects.write_commit(empty, parents, "Fold in more", now))


def combined(repo: Repository, theirs: str | None, ours: str, now: datetime) -> str:
    """An index or an archive with all that two of them have. Where both have a run, theirs wins."""
    if theirs is None or repo.contains(ours, theirs):
        return ours
    if repo.contains(theirs, ours):
        return theirs
    tree = repo.objects.write_tree(dict(repo.objects.walk(theirs)), ours)
    return repo.objects.write_commit(tree, [theirs, ours], "Join two stores", now)
