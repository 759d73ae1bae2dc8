"""Sharing conversations through the manifest's remote. Only on request: `mirror` passes them by.

As for runs, `Store.on_remote` tells where the remote was last seen to have one.
"""

import contextlib
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.mirror import Mirror
from sfg.gitstore.refs import LostRaceError, Refs, Update
from sfg.gitstore.sessions.reader import SESSION_ID, Sessions
from sfg.gitstore.store import Store


class Fetched(NamedTuple):
    updated: list[str]
    """The conversations that are new here, or have more turns."""
    left: dict[str, str]
    """Those that stay as they are here, each with the reason."""


@contextlib.contextmanager
def _reaching(store: Store) -> Iterator[tuple[Mirror, Refs]]:
    if not store.remote:
        raise SfgError("Sharing a conversation needs a remote. Add `remote: origin` to sfg.yaml.")
    with contextlib.closing(Refs(store.repo)) as refs:
        mirror = Mirror(store, refs, lambda _: None)
        with mirror.turn():
            yield mirror, refs


def push(store: Store, session_ids: Sequence[str]) -> list[str]:
    """All or none, and only forward. Gives those that the remote did not have as they are now."""
    sessions = Sessions(store)
    ours = {name: sessions.load(name) for name in session_ids}
    for name, stored in ours.items():
        # Another clone would take the turn for one that was cut off, and carry it on.
        if stored.state.session.state != "open":
            message = f"{name} is in the middle of a turn. Push it when that has ended."
            raise AgentError(Code.SESSION_BUSY, message)
        if stored.state.session.queue or stored.state.session.owed:
            message = f"{name} owes its channel a reply. Push it when that has been delivered."
            raise AgentError(Code.SESSION_BUSY, message)
    with _reaching(store) as (mirror, _):
        theirs, moves = mirror.remote.tips(f"{sessions.prefix}*"), {}
        for name, stored in ours.items():
            there = theirs.get(ref := sessions.ref(name))
            if not store.repo.contains(stored.tip, there):
                raise AgentError(
                    Code.CONFLICT,
                    f"{store.remote} has turns of {name} that this clone lacks, so nothing was "
                    "pushed. `sfg agents fetch` gets them.",
                )
            if there != stored.tip:
                moves[name] = Update(ref, there, stored.tip)
        mirror.remote.push(list(moves.values()))
        mirror.set_refs({store.mirrored(sessions.ref(n)): each.tip for n, each in ours.items()})
    return list(moves)


def unpublish(store: Store, session_ids: Sequence[str]) -> list[str]:
    """Delete their refs on the remote. Gives those that were there."""
    sessions = Sessions(store)
    with _reaching(store) as (mirror, _):
        theirs = mirror.remote.tips(f"{sessions.prefix}*")
        refs = {name: ref for name in session_ids if (ref := sessions.ref(name)) in theirs}
        mirror.remote.push([Update(ref, theirs[ref], None) for ref in refs.values()])
        mirror.set_refs({store.mirrored(sessions.ref(name)): None for name in session_ids})
    return list(refs)


def fetch(store: Store) -> Fetched:
    """Every conversation on the remote. One that is here only ever moves forward."""
    sessions, fetched = Sessions(store), Fetched([], {})
    landing = store.mirrored(sessions.prefix)
    with _reaching(store) as (mirror, refs):
        mirror.remote.fetch([f"+{sessions.prefix}*:{landing}*"])
        for path, theirs in store.repo.refs(landing).items():
            name = path.rpartition("/")[2]
            if SESSION_ID.fullmatch(name) and sessions.ref(name) == sessions.prefix + path:
                try:
                    if _follow(sessions, refs, name, theirs):
                        fetched.updated.append(name)
                except (AgentError, LostRaceError, UnreadableRecordError) as error:
                    fetched.left[name] = str(error)
    return fetched


def _follow(sessions: Sessions, refs: Refs, name: str, theirs: str) -> bool:
    store, ours = sessions.store, sessions.tip(name)
    if store.repo.contains(ours, theirs):
        return False
    if not store.repo.contains(theirs, ours):
        message = f"{name} has gone another way on {store.remote}. To take that, delete it here."
        raise AgentError(Code.CONFLICT, message)
    if sessions.record(name, theirs).state != "open":
        message = f"{name} is in the middle of a turn on {store.remote}. Have it pushed again."
        raise AgentError(Code.SESSION_BUSY, message)
    refs.update([Update(sessions.ref(name), ours, theirs)])
    return True
