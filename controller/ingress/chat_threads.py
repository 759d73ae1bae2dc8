"""A visitor's threads with an agent. A thread is a session."""

import hashlib
import os
import re
import threading
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime
from itertools import islice
from typing import Any

from sfg.catalog.agent import Agent
from sfg.catalog.errors import SfgError
from sfg.controller.ingress.chat_guard import ChatError
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import Session, Turn
from sfg.gitstore.store import Store

Json = dict[str, Any]
_THREAD = re.compile(r"[0-9a-f]{10}")
_MOST_THREADS = 50
_MOST_TURNS_SHOWN = 200
_MOST_EMPTY = 10_000


class EmptyThreads:
    """The threads with no message yet. No session is written before its first."""

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.since: dict[str, datetime] = {}
        """By the id that the session will have, oldest first."""

    def forget(self, session_id: str) -> None:
        with self.lock:
            self.since.pop(session_id, None)


class Threads:
    """One visitor's. Their sessions' ids begin alike, so no thread's id can name another's."""

    def __init__(self, store: Store, agent: Agent, visitor: str, empty: EmptyThreads) -> None:
        digest = hashlib.sha256(f"{agent.id} {visitor}".encode()).hexdigest()
        self.agent, self.author = agent, f"visitor {digest[:8]}"
        self._sessions, self._empty = Sessions(store), empty
        self._stem = f"{agent.id}-{digest[:22]}"

    def listed(self) -> list[Json]:
        """The one that changed last comes first."""
        with self._empty.lock:
            found = {name: self._summary(name, "", at) for name, at in self._empty_ones().items()}
        for name, tip in self._written().items():
            with suppress(SfgError):  # One that is damaged hides no other.
                found[name] = self._summary_of(self._sessions.record(name, tip))
        return sorted(found.values(), key=lambda thread: thread["updatedAt"], reverse=True)

    def create(self) -> Json:
        name, now, since = self._stem + os.urandom(5).hex(), datetime.now(UTC), self._empty.since
        with self._empty.lock:
            if len({*self._empty_ones(), *self._written()}) >= _MOST_THREADS:
                said = f"You have {_MOST_THREADS} conversations here, which is the limit."
                raise ChatError("limit_reached", said)
            since[name] = now
            if len(since) > _MOST_EMPTY:
                del since[next(iter(since))]
        return self._summary(name, "", now)

    def session_id(self, thread: str) -> str:
        name = self._stem + thread
        if _THREAD.fullmatch(thread) and (name in self._empty.since or self._sessions.tip(name)):
            return name
        raise ChatError("unavailable", "There is no such conversation.")

    def read(self, thread: str) -> Json:
        name = self.session_id(thread)
        if (since := self._empty.since.get(name)) and self._sessions.tip(name) is None:
            return {"thread": self._summary(name, "", since), "status": "open", "messages": []}
        stored = self._sessions.load(name)
        turns = list(islice(self._sessions.turns_backwards(stored), _MOST_TURNS_SHOWN))
        return {
            "thread": self._summary_of(stored.state.session),
            "status": stored.state.session.state,
            "messages": [message for turn in reversed(turns) for message in _messages(turn)],
        }

    def turn(self, thread: str, number: int) -> Turn:
        name = self.session_id(thread)
        return self._sessions.turn(name, self._sessions.load(name).tip, number)

    def _empty_ones(self) -> dict[str, datetime]:
        return {name: at for name, at in self._empty.since.items() if name.startswith(self._stem)}

    def _written(self) -> dict[str, str]:
        tips = self._sessions.store.repo.refs(f"{self._sessions.ref(self._stem)}*")
        return {ref.rpartition("/")[2]: tip for ref, tip in tips.items()}

    def _summary_of(self, session: Session) -> Json:
        return self._summary(session.id, session.title, session.updated_at)

    def _summary(self, name: str, title: str, at: datetime) -> Json:
        return {"id": name.removeprefix(self._stem), "title": title, "updatedAt": _spelled(at)}


def _messages(turn: Turn) -> Iterator[Json]:
    yield _message(turn, "user", turn.message, turn.started_at)
    if turn.state == "succeeded":
        yield reply_of(turn)


def reply_of(turn: Turn) -> Json:
    return _message(turn, "assistant", turn.reply or "", turn.ended_at or turn.started_at)


def _message(turn: Turn, role: str, text: str, at: datetime) -> Json:
    return {"id": f"{turn.number}-{role}", "role": role, "text": text, "createdAt": _spelled(at)}


def _spelled(at: datetime) -> str:
    return at.astimezone(UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
