"""Reading agents' conversations. `docs/store.md` describes the layout."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.text import one_line, suggestion
from sfg.gitstore import holders
from sfg.gitstore.codec import UnreadableRecordError, read_record
from sfg.gitstore.sessions import views
from sfg.gitstore.sessions.records import Incoming, Session, SessionState, Step, Turn, agent_of
from sfg.gitstore.store import Store

if TYPE_CHECKING:
    from sfg.catalog.agent import Agent

SESSION_ID = re.compile(r"[a-z][a-z0-9_]{0,63}-[a-z0-9]{1,32}")


class StoredSession(NamedTuple):
    tip: str
    state: SessionState


class Listed(NamedTuple):
    sessions: list[Session]
    """The one that changed last comes first."""
    unreadable: list[str]


class Undelivered(NamedTuple):
    session: Session
    turn: Turn


def incoming_file(key: str) -> str:
    return f"incoming/{key[:2]}/{key[2:]}.json"


def turn_folder(number: int) -> str:
    """In hundreds, so that a commit costs the same however long the conversation is."""
    return f"turns/{number // 100:03d}/{number % 100:02d}"


def step_file(turn: int, index: int) -> str:
    return f"{turn_folder(turn)}/steps/{index + 1:04d}.json"


class Sessions:
    def __init__(self, store: Store) -> None:
        self.store, self._objects = store, store.objects
        self.prefix = f"{store.prefix}sessions/"
        self._known: dict[str, Session] = {}

    def ref(self, session_id: str) -> str:
        return f"{self.prefix}{agent_of(session_id)}/{session_id}"

    def tip(self, session_id: str) -> str | None:
        is_id = SESSION_ID.fullmatch(session_id)
        return self.store.repo.ref(self.ref(session_id)) if is_id else None

    def tips(self, since: datetime | None = None) -> dict[str, str]:
        """By id. With `since`, of those that have changed since then."""
        shown = "--format=%(objectname) %(committerdate:unix) %(refname)"
        rows = map(
            str.split, self.store.repo.git.text("for-each-ref", shown, self.prefix).splitlines()
        )
        earliest = int(since.timestamp()) if since else 0
        named = ((row[-1].rpartition("/")[2], *row) for row in rows if len(row) == 3)
        return {
            name: tip
            for name, tip, changed, ref in named
            if SESSION_ID.fullmatch(name) and ref == self.ref(name) and int(changed) >= earliest
        }

    def record(self, session_id: str, tip: str) -> Session:
        session = read_record(self._objects, tip, "session.json", Session, self.ref(session_id))
        if session.id != session_id:
            raise UnreadableRecordError(f"{self.ref(session_id)} holds another session.")
        return session

    def listed(self, agent: str | None = None, since: datetime | None = None) -> Listed:
        """Those of evals are left out."""
        found, unreadable = {}, []
        for session_id, tip in self.tips(since).items():
            try:
                if agent in (None, agent_of(session_id)):
                    found[tip] = self._known.get(tip) or self.record(session_id, tip)
            except UnreadableRecordError as error:
                unreadable.append(str(error))
        self._known = found
        shown = (session for session in found.values() if session.trial is None)
        return Listed(sorted(shown, key=lambda s: -s.updated_at.timestamp()), unreadable)

    def load(self, session_id: str) -> StoredSession:
        if (tip := self.tip(session_id)) is None:
            hint = suggestion(session_id, self.tips()) or " `sfg agents sessions` lists them."
            message = f"There is no session `{one_line(session_id)}`.{hint}"
            raise AgentError(Code.SESSION_NOT_FOUND, message)
        session = self.record(session_id, tip)
        turn = self.turn(session_id, tip, session.turns) if session.turns else None
        return StoredSession(tip, SessionState(session, turn))

    def turn(self, session_id: str, tip: str, number: int) -> Turn:
        folder, owner = turn_folder(number), self.ref(session_id)
        turn = read_record(self._objects, tip, f"{folder}/turn.json", Turn, owner)
        steps: Iterator[Step] = (
            read_record(self._objects, tip, step_file(number, index), Step, owner)  # type: ignore[arg-type]
            for index in range(len(self._objects.children(tip, f"{folder}/steps")))
        )
        return replace(turn, steps=tuple(steps))

    def incoming(self, stored: StoredSession, key: str) -> Incoming:
        owner = self.ref(stored.state.session.id)
        return read_record(self._objects, stored.tip, incoming_file(key), Incoming, owner)

    def undelivered(self) -> list[Undelivered]:
        """The replies that have not reached their channels, oldest first."""
        found = []
        for session in reversed(self.listed().sessions):
            with suppress(UnreadableRecordError):
                if session.owed and (tip := self.tip(session.id)):
                    turns = (self.turn(session.id, tip, number) for number in session.owed)
                    found += [Undelivered(session, turn) for turn in turns]
        return found

    def turns_backwards(self, stored: StoredSession) -> Iterator[Turn]:
        session = stored.state.session
        return (self.turn(session.id, stored.tip, n) for n in range(session.turns, 0, -1))

    def pinned(self, stored: StoredSession) -> "Agent":
        """The definition that the session began on."""
        from pydantic import ValidationError

        from sfg.catalog.agent import Agent

        try:
            return Agent.model_validate_json(self._objects.file(stored.tip, "agent.json") or "")
        except ValidationError:
            name = stored.state.session.id
            message = f"The agent.json of {name} is damaged, or needs a newer sfg."
            raise UnreadableRecordError(message) from None

    def is_held(self, session: Session) -> bool:
        return session.lease is not None and holders.is_alive(self.store.repo, session.lease.holder)

    def unfinished(self) -> Iterator[SessionState]:
        """The sessions with a turn that runs or waits, oldest first."""
        for session in reversed(self.listed().sessions):
            try:
                if session.state != "open":
                    yield self.load(session.id).state
            except (UnreadableRecordError, AgentError):
                continue

    def innermost(self, state: SessionState) -> SessionState:
        """The sub-agent that works for the session now, at any depth, or else itself."""
        seen = {state.session.id}
        while (step := state.turn and state.turn.open_call) and step.child not in (None, *seen):
            if self.tip(child := str(step.child)) is None:
                break
            seen.add(child)
            state = self.load(child).state
        return state

    def outermost(self, state: SessionState) -> SessionState:
        """The session whose turn this one's is a part of. It is that one that is driven."""
        while (parent := state.session.parent) and self.tip(parent):
            above = self.load(parent).state
            step = above.turn.open_call if above.turn else None
            is_caller = step is not None and step.child == state.session.id
            if not is_caller or above.session.depth >= state.session.depth:
                break
            state = above
        return state

    def awaited_by(self, state: SessionState) -> dict[str, Any] | None:
        inner = self.innermost(state)
        return views.approval(inner.session, inner.turn)

    def approvals(self) -> list[dict[str, Any]]:
        """All that are pending, oldest first."""
        asked = (views.approval(state.session, state.turn) for state in self.unfinished())
        return [approval for approval in asked if approval is not None]

    def outcome(self, state: SessionState) -> dict[str, Any]:
        """The last turn, as whoever sent its message is told of it."""
        session = state.session
        return {
            "session": session.id,
            "agent": session.agent,
            "revision": session.revision,
            **(views.turn_json(state.turn, session.id) if state.turn else {}),
            "branch": session.branch if session.published else None,
            "approval": self.awaited_by(state),
        }

    def detail(self, stored: StoredSession, last: int | None) -> dict[str, Any]:
        session = stored.state.session
        turns = list(islice(self.turns_backwards(stored), last))
        return views.summary(session, self.is_held(session)) | {
            "transcript": [views.turn_json(turn, session.id) for turn in reversed(turns)],
            "approval": self.awaited_by(stored.state),
        }
