"""Conversations kept warm, so that a second message does not pay for a worker's start."""

import contextlib
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple

from sfg.catalog.agent_codes import AgentError, Code
from sfg.controller.agents.caller import Registry
from sfg.controller.agents.conversation import Conversation
from sfg.controller.agents.ledger import Ledger
from sfg.controller.agents.listener import Listener
from sfg.controller.engine.attended import Attended
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import agent_of

AT_ONCE = 8
_KEPT_WARM = 4


class _Warm(NamedTuple):
    ledger: Ledger
    conversation: Conversation


class Pool:
    """For any number of threads."""

    def __init__(self, project: Attended, registry: Registry) -> None:
        self._project, self._registry = project, registry
        self._changed = threading.Condition()
        self._held: set[str] = set()
        self._warm: dict[str, _Warm] = {}
        """The one that was used last comes last."""
        self._is_closed = False

    @contextlib.contextmanager
    def holding(self, session_id: str, **opening: Any) -> Iterator[Conversation]:
        """With `opening`, as for `Ledger.begin`, a session that does not exist is begun.

        A turn that still waits at the end is let go of. The attendant takes it up when it can.
        """
        with self._changed:
            if session_id in self._held or len(self._held) >= AT_ONCE or self._is_closed:
                raise AgentError(Code.SESSION_BUSY, f"{session_id} cannot be taken up just now.")
            self._held.add(session_id)
            warm = self._warm.pop(session_id, None)
        try:
            if warm is None or not _catch_up(warm.ledger):
                _close(warm)
                warm = None
                warm = self._open(session_id, opening)
            conversation = warm.conversation
            conversation.stop, conversation.listener = threading.Event(), Listener()
            conversation.author = conversation.state.session.author
            yield conversation
        finally:
            self._put_back(session_id, warm)

    def _open(self, session_id: str, opening: dict[str, Any]) -> _Warm:
        store = self._project.open_store()
        if opening and Sessions(store).tip(session_id) is None:
            ledger = Ledger.begin(store, agent_of(session_id), session_id=session_id, **opening)
        else:
            ledger = Ledger.of(store, session_id)
        conversation = Conversation(ledger, self._registry)
        conversation.leave = self._project.leave
        return _Warm(ledger, conversation)

    def _put_back(self, session_id: str, warm: _Warm | None) -> None:
        try:
            with self._changed:
                if warm and warm.ledger.stored.tip and warm.ledger.state.session.lease is None:
                    self._warm[session_id] = warm
                    is_full = len(self._warm) > _KEPT_WARM
                    warm = self._warm.pop(next(iter(self._warm))) if is_full else None
            _close(warm)
        finally:
            with self._changed:
                self._held.remove(session_id)
                self._changed.notify_all()

    def close(self) -> None:
        """Waits for those that are held, which let go once the project's `leave` is set."""
        with self._changed:
            self._is_closed = True
            self._changed.wait_for(lambda: not self._held)
            kept, self._warm = self._warm, {}
        with contextlib.ExitStack() as stack:
            for warm in kept.values():
                stack.callback(_close, warm)


def _catch_up(ledger: Ledger) -> bool:
    """With what others have written. False if the session was deleted meanwhile."""
    session_id = ledger.state.session.id
    tip = ledger.sessions.tip(session_id)
    if tip != ledger.stored.tip:
        if tip is None or not ledger.store.repo.contains(tip, ledger.stored.tip):
            return False
        ledger.stored = ledger.sessions.load(session_id)
    return True


def _close(warm: _Warm | None) -> None:
    if warm is not None:
        warm.conversation.close()
