"""The dashboard's view of the conversations."""

import contextlib
from functools import lru_cache
from typing import NamedTuple

from sfg.catalog.errors import NotFoundError, SfgError
from sfg.catalog.text import count
from sfg.gitstore.sessions import views as session_views
from sfg.gitstore.sessions.reader import Sessions, StoredSession, Undelivered
from sfg.gitstore.sessions.records import Session, SessionState, Turn
from sfg.gitstore.store import Store
from sfg.web.content import paging

TURNS_ON_A_PAGE = 10


class Overview(NamedTuple):
    sessions: list[Session]
    """The one that changed last comes first."""
    unreadable: list[str]
    asking: list[SessionState]
    """Those that wait for an approval, the one that has waited longest first."""
    undelivered: list[Undelivered]
    """Oldest first."""


NOTHING = Overview([], [], [], [])


class Talks:
    def __init__(self, store: Store) -> None:
        self.sessions = Sessions(store)
        self._overview_at = lru_cache(1)(self._read)
        self.overview = NOTHING
        """As of the last `look`."""

    def look(self, tips: dict[str, str]) -> list[bool]:
        """Catch up with these refs. Gives whether each busy session's holder is still alive."""
        own = tuple(tip for name, tip in tips.items() if name.startswith("sessions/"))
        self.overview = self._overview_at(own) if own else NOTHING
        return [self.sessions.is_held(s) for s in self.overview.sessions if s.state != "open"]

    def _read(self, _tips: tuple[str, ...]) -> Overview:
        listed, asking = self.sessions.listed(), []
        for session in reversed(listed.sessions):
            with contextlib.suppress(SfgError):  # Its own page says what is wrong.
                state = self.sessions.load(session.id).state if session.state == "waiting" else None
                if state and state.turn and state.turn.open_gate:
                    asking.append(state)
        owed = self.sessions.undelivered() if any(s.owed for s in listed.sessions) else []
        # One that is on its way for the first time is no news.
        late = [each for each in owed if each.turn.delivery and each.turn.delivery.problem]
        return Overview(listed.sessions, listed.unreadable, asking, late)

    def summary(self, session: Session) -> dict[str, object]:
        return session_views.summary(session, self.sessions.is_held(session))

    def turns(self, stored: StoredSession, page: int) -> paging.Page[Turn]:
        """The first page has the latest. Only its turns are read, and they stand oldest first."""
        session = stored.state.session
        numbers = paging.page_of(range(session.turns, 0, -1), page, TURNS_ON_A_PAGE)
        turns = [self.sessions.turn(session.id, stored.tip, n) for n in reversed(numbers.items)]
        return paging.Page(turns, numbers.number, numbers.last, numbers.offset)

    def turn(self, stored: StoredSession, number: int) -> Turn:
        session = stored.state.session
        if not 1 <= number <= session.turns:
            raise NotFoundError(f"{session.id} has {count(session.turns, 'turn')}, not {number}.")
        return self.sessions.turn(session.id, stored.tip, number)
