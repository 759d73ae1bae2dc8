"""Making the commits of the index and the archive. As in `writer`, no ref moves here."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from msgspec.structs import replace

from sfg.catalog.text import count
from sfg.gitstore.codec import decode, encode, encode_over
from sfg.gitstore.index import HEADER, Index, entry_path, erased_path, settled_keys, settled_path
from sfg.gitstore.index_records import Folded, IndexHeader
from sfg.gitstore.objects import Entry, Objects
from sfg.gitstore.refs import Update
from sfg.gitstore.repository import Repository
from sfg.gitstore.retention.erased import marks_in

_FOLD, _LOGS_OF = "Fold in more", "Keep the logs of "


def header(objects: Objects, base: str | None, **changes: object) -> bytes:
    previous = objects.file(base, HEADER) if base else None
    known = decode(previous, IndexHeader, HEADER) if previous else IndexHeader()
    return encode_over(previous, replace(known, **changes))


def entry_files(entries: Iterable[Folded]) -> dict[str, Entry | bytes]:
    files: dict[str, Entry | bytes] = {}
    for entry in entries:
        files[entry_path(entry.run.id)] = encode(entry)
        files |= dict.fromkeys(map(settled_path, settled_keys(entry.run)), b"")
    return files


def index_commit(
    objects: Objects, base: str | None, entries: Sequence[Folded], now: datetime, *, shared: bool
) -> str:
    files = entry_files(entries) | {HEADER: header(objects, base, shared=shared)}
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


def pinning(
    repo: Repository, ref: str, commits: Iterable[str], now: datetime, logs_of: str | None = None
) -> Update:
    """An archive has no files. What it keeps are its parents.

    `logs_of` names the run of logs that no index names.
    """
    tip = repo.ref(ref)
    parents = [*filter(None, [tip]), *commits]
    empty = repo.objects.write_tree({})
    subject = _LOGS_OF + logs_of if logs_of else _FOLD
    return Update(ref, tip, repo.objects.write_commit(empty, parents, subject, now))


def owner_in(message: str) -> str | None:
    return message.removeprefix(_LOGS_OF).strip() if message.startswith(_LOGS_OF) else None


def chain(objects: Objects, tip: str) -> Iterator[tuple[str, list[str], list[str]]]:
    """An archive's own commits, oldest first, each with those before it and those that it keeps."""
    empty, seen, stack = objects.write_tree({}), set[str](), [tip]
    while stack:
        parents = objects.parents(commit := stack[-1])
        earlier = [parent for parent in parents if objects.tree_id(parent) == empty]
        if waiting := [parent for parent in earlier if parent not in seen]:
            stack += waiting
        elif stack.pop() not in seen:
            seen.add(commit)
            yield commit, earlier, [parent for parent in parents if parent not in earlier]


def combined(repo: Repository, theirs: str | None, ours: str, now: datetime) -> str:
    """An index or an archive with all that two of them have. Where both have a run, theirs wins."""
    if theirs is None or repo.contains(ours, theirs):
        return ours
    if repo.contains(theirs, ours):
        return theirs
    tree = repo.objects.write_tree(dict(repo.objects.walk(theirs)), ours)
    return repo.objects.write_commit(tree, [theirs, ours], "Join two stores", now)


def combined_index(repo: Repository, theirs: Index, ours: Index, now: datetime) -> str:
    """As `combined`, but a run that either has erased stays erased."""
    both, objects = combined(repo, theirs.tip, str(ours.tip), now), repo.objects
    if both in (theirs.tip, ours.tip):
        return both
    rewrites = max(found.rewrites for found in (theirs.header(), ours.header()) if found)
    files: dict[str, Entry | bytes] = {HEADER: header(objects, both, rewrites=rewrites)}
    for run_id, mark in marks_in([theirs, ours]).items():
        if mark != theirs.mark(run_id):
            files[erased_path(run_id)] = ours.mark_file(run_id) or b""
    tree = objects.write_tree(files, both)
    return objects.write_commit(tree, objects.parents(both), "Join two stores", now)
