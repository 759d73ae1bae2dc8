"""`sfg agents delete`, `push` and `fetch`: where a conversation is kept."""

from collections.abc import Sequence

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.catalog.text import listing, printable
from sfg.controller.agents import operating
from sfg.controller.agents.ledger import sole_writer
from sfg.controller.cli.terminal import say, say_json, warn
from sfg.controller.cli.verbs.agents.transcripts import session_in
from sfg.gitstore.records import Origin
from sfg.gitstore.remote import RemoteError
from sfg.gitstore.sessions import erasure as session_erasure
from sfg.gitstore.sessions import sharing as session_sharing
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import Session
from sfg.gitstore.store import Store


def _family(store: Store, names: Sequence[str]) -> list[Session]:
    """The session, and those of the agents that it called, which hold what it told them."""
    sessions = Sessions(store)
    family, every = [sessions.load(session_in(names)).state.session], sessions.listed().sessions
    for member in family:
        family += [s for s in every if s.parent == member.id and s not in family]
    return family


def delete(store: Store, names: Sequence[str], *, here: bool, as_json: bool) -> None:
    family = _family(store, names)
    ids, sessions = [session.id for session in family], Sessions(store)
    if (caller := sessions.outermost(sessions.load(ids[0]).state).session.id) != ids[0]:
        message = f"{caller} is waiting for {ids[0]}. Stop it first: sfg agents stop {caller}"
        raise AgentError(Code.SESSION_BUSY, message)
    for session in (session for session in family if session.state != "open"):
        operating.stop(store, session.id, Origin(route="cli", author=str(store.repo.user())))
    try:
        unpublished = session_sharing.unpublish(store, ids) if store.remote and not here else []
    except RemoteError as error:
        raise SfgError(f"{error}\nNothing is deleted. --here leaves the remote alone.") from None
    with sole_writer(store):
        session_erasure.erase(store, ids)
    branches = (name for s in family for name in (s.branch, s.proposal_branch))
    kept = [name for name in branches if store.repo.ref(f"refs/heads/{name}")]
    if as_json:
        return say_json({"deleted": ids, "unpublished": unpublished, "branches": kept})
    lines = [f"Deleted {listing(ids)}."]
    lines += [f"Its ref is off {store.remote}. Other clones keep their copies."] * bool(unpublished)
    lines += [f"Its work is yours, and stays on {listing(kept)}."] * bool(kept)
    return say(*map(printable, lines))


def push(store: Store, names: Sequence[str], *, as_json: bool) -> None:
    pushed = session_sharing.push(store, [session.id for session in _family(store, names)])
    said = f"Pushed {listing(pushed)}." if pushed else f"{store.remote} has it already."
    say_json({"pushed": pushed}) if as_json else say(printable(said))


def fetch(store: Store, *, as_json: bool) -> None:
    fetched, left = session_sharing.fetch(store)
    for why in left.values():
        warn(why)
    said = f"Fetched {listing(fetched)}." if fetched else "Nothing new."
    say_json({"fetched": fetched, "left": left}) if as_json else say(printable(said))
