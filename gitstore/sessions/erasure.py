"""Deleting conversations, for good if need be.

`git gc --prune=now` would also destroy what the user may yet want back, such as a dropped stash,
and the objects of a commit that is being made. So only a conversation's own objects are picked out.
"""

import contextlib
import fcntl
from collections.abc import Collection, Iterator, Sequence

import msgspec

from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing
from sfg.gitstore.git import Git
from sfg.gitstore.objects import SFG, SUBMODULE, TREE, ObjectError, Objects
from sfg.gitstore.refs import Refs, Update
from sfg.gitstore.sessions import packfiles
from sfg.gitstore.sessions.reader import SESSION_ID, Sessions
from sfg.gitstore.store import Store

_EVERY_ROOT = ("--all", "--reflog")


class _Named(msgspec.Struct):
    id: str


def drop(store: Store, session_ids: Sequence[str]) -> None:
    """Only the refs, all or none. Git prunes the objects in its own time."""
    _move(store, _removals(store, session_ids))


def _removals(store: Store, session_ids: Sequence[str]) -> list[Update]:
    names = dict.fromkeys(ref for name in session_ids for ref in _refs_of(store, name))
    return [Update(ref, tip, None) for ref in names if (tip := store.repo.ref(ref))]


def _move(store: Store, updates: Sequence[Update]) -> None:
    if updates:
        with contextlib.closing(Refs(store.repo)) as refs:
            refs.update(updates, durable=True)


def _refs_of(store: Store, session_id: str) -> Iterator[str]:
    if SESSION_ID.fullmatch(session_id):
        yield (ref := Sessions(store).ref(session_id))
        if store.remote:
            yield store.mirrored(ref)
        if store.remote and ref.startswith("refs/heads/"):
            yield f"refs/remotes/{store.remote}/{ref.removeprefix('refs/heads/')}"


def erase(store: Store, session_ids: Sequence[str]) -> None:
    """The refs and the objects. The refs may be gone already, as after `drop`."""
    repo, wanted = store.repo, frozenset(session_ids)
    # Nothing that a partial clone lacks is fetched, and no replacement hides an object.
    env = {"GIT_DIR": str(repo.git_dir), "GIT_ALLOW_PROTOCOL": "", "GIT_NO_REPLACE_OBJECTS": "1"}
    git = Git(repo.git_dir, env)
    objects, removals = Objects(repo.git_dir), _removals(store, session_ids)
    # First, so that their own reflogs have gone when the other holders are looked for.
    _move(store, removals)
    if why := _why_held(git, objects, wanted):
        _move(store, [Update(ref, None, tip) for ref, tip, _ in removals])
        raise SfgError(f"Nothing is deleted here, since the text would stay. {why}")
    repo.private_dir.mkdir(exist_ok=True)
    with (repo.private_dir / "erasure").open("w") as turn:
        fcntl.flock(turn, fcntl.LOCK_EX)
        if doomed := _own_objects(git, objects, wanted):
            packfiles.remove(git, repo.common_dir, doomed)
            if not _every_object(git).keys().isdisjoint(doomed):
                raise SfgError(
                    "The conversation is deleted, but git still has some of its text: in a "
                    "repository that this one borrows objects from, or because `git gc` ran "
                    "meanwhile. Delete it there, or run `git gc --prune=now`."
                )


def _every_object(git: Git) -> dict[str, str]:
    """The type of each, by id."""
    shown = "--batch-check=%(objectname) %(objecttype)"
    words = git.text("cat-file", "--batch-all-objects", "--unordered", shown).split()
    return dict(zip(words[::2], words[1::2], strict=True))


def _own_objects(git: Git, objects: Objects, wanted: Collection[str]) -> list[str]:
    """Found by what commits hold, not from the refs: a writer that lost a race left some too."""
    present = _every_object(git)
    listed = ("--objects", "--no-object-names", "--indexed-objects", "--missing=allow-any")
    kept = set(git.text("rev-list", *listed, *_EVERY_ROOT).split())
    strays = [name for name, kind in present.items() if kind == "commit" and name not in kept]
    own = dict.fromkeys(commit for commit in strays if _session_in(objects, commit) in wanted)
    if not own:
        return []
    unseen = present.keys() - kept

    def claim(commit: str) -> Iterator[str]:
        unseen.discard(commit)
        yield from _claim(objects, objects.tree_id(commit), unseen)
        yield commit

    # What the user's own unreachable commits need stays.
    others = [commit for commit in strays if commit not in own]
    while others:
        if (commit := others.pop()) in unseen:
            kept.update(claim(commit))
            others += objects.parents(commit)
    # Any conversation with the agent has this blob, also one whose first commit is being made.
    for commit in own:
        if definition := objects.entry(commit, "agent.json"):
            unseen.discard(definition.id)
    return [name for commit in own if commit in unseen for name in claim(commit)]


def _claim(objects: Objects, tree: str, unseen: set[str]) -> Iterator[str]:
    """Take a tree's objects out of `unseen`, in the order in which to delete them.

    `session.json` comes last, since after a crash it is all that tells whose the rest is.
    """
    if tree in unseen:
        unseen.remove(tree)
        children = objects.children(tree)
        for name in sorted(children, key=lambda name: name == "session.json"):
            entry = children[name]
            if entry.mode == TREE:
                yield from _claim(objects, entry.id, unseen)
            elif entry.mode != SUBMODULE and entry.id in unseen:
                unseen.remove(entry.id)
                yield entry.id
        yield tree


def _session_in(objects: Objects, commit: str) -> str | None:
    with contextlib.suppress(ObjectError, msgspec.MsgspecError):
        if objects.commit(commit).committer.raw_email == SFG.email.encode():
            return msgspec.json.decode(objects.file(commit, "session.json") or b"", type=_Named).id
    return None


def _why_held(git: Git, objects: Objects, wanted: Collection[str]) -> str | None:
    """Whatever reaches any commit of a conversation reaches its first, which has no parent."""
    for first in git.text("rev-list", "--max-parents=0", *_EVERY_ROOT).split():
        if (name := _session_in(objects, first)) in wanted:
            refs = git.text("for-each-ref", "--format=%(refname)", "--contains", first).split()
            if refs:
                return f"{name} is also reached from {listing(refs)}. Delete that first."
            return (
                f"{name} is also reached from a HEAD or a reflog. Check something else out, and "
                "use `git reflog delete` on the entries that move to it and from it."
            )
    return None
