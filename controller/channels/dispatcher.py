"""What `sfg watch` and `sfg reconcile` do for channels: give messages their turns, send replies.

What there is to do follows from the sessions' refs alone.
"""

import math
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cached_property, lru_cache

from sfg.catalog.agent import Agent
from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.controller.agents.pool import Pool
from sfg.controller.channels import courier
from sfg.controller.channels.agentmail import AgentMail
from sfg.controller.channels.agentmail_reader import InboxReader, Streams
from sfg.controller.channels.demand import agents_with_channels
from sfg.controller.channels.directory import Directory
from sfg.controller.channels.reception import Reception
from sfg.controller.engine.attended import Attended
from sfg.gitstore import holders
from sfg.gitstore.sessions.reader import Sessions, StoredSession
from sfg.gitstore.sessions.records import Turn
from sfg.reconcilers.turn.admission import next_in_queue

# A message starts its own turn. A scan is for retries, restarts and what others have done.
_SCAN_SECONDS, _REPEAT_SECONDS = 3, 300
# Half of the pool's places, so that the web chat keeps some.
_TURNS_AT_ONCE, _JOBS_AT_ONCE = 4, 16


class Dispatcher:
    """`look`, `once` and `close` are for one thread, and the rest for any."""

    def __init__(self, project: Attended, pool: Pool) -> None:
        self._project, self._pool = project, pool
        self.reception = Reception(self._start)
        self._lock, self._turns = threading.Lock(), threading.Semaphore(_TURNS_AT_ONCE)
        self._jobs: dict[str, threading.Thread] = {}
        self._streams = Streams(self._follow)
        self._told: dict[str, float] = {}
        self._agents = lru_cache(1)(lambda _: agents_with_channels(self._sessions.store))
        self._next_scan, self._steps, self._is_closed = 0.0, 0, False

    @cached_property
    def _sessions(self) -> Sessions:
        return Sessions(self._project.open_store())

    def look(self) -> None:
        if time.monotonic() >= self._next_scan:
            self._next_scan = time.monotonic() + _SCAN_SECONDS
            with self._guarded():
                self._streams.keep(self._inboxes())
            self._scan()

    def once(self) -> bool:
        """A retry that is not due yet is left for the next time."""
        with self._guarded():
            for name, provider in self._inboxes().items():
                with self._guarded(f"{name}: "):
                    InboxReader(self._sessions.store, provider, self.reception).catch_up()
        steps = -1
        while steps != self._steps and not self._project.leave.is_set():
            steps = self._steps
            self._scan()
            self._join()
        return self._steps > 0

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
        self._streams.keep({})
        self._join()

    def tell(self, problem: str) -> None:
        """Every scan finds a lasting problem again, so it is repeated only now and then."""
        now = time.monotonic()
        with self._lock:
            self._told = {said: at for said, at in self._told.items() if now - at < _REPEAT_SECONDS}
            is_news = problem not in self._told
            self._told.setdefault(problem, now)
        if is_news:
            self._project.notice(problem)

    @contextmanager
    def _guarded(self, about: str = "") -> Iterator[None]:
        """One channel's trouble is no other's."""
        try:
            yield
        except (SfgError, OSError) as error:
            if not (isinstance(error, AgentError) and error.code == Code.SESSION_BUSY):
                self.tell(f"{about}{error}")

    def _served(self) -> list[tuple[str, Agent]]:
        return self._agents(self._sessions.store.watched_tip_if_any())

    def _inboxes(self) -> dict[str, AgentMail]:
        found = {}
        if served := self._served():
            directory = Directory(self._sessions.store, served)
            for name, agent in served:
                with self._guarded(f"{agent.id}: "):
                    provider = directory.provider(name)
                    if isinstance(provider, AgentMail) and directory.agent(name):
                        found[name] = provider
        return found

    def _follow(self, provider: AgentMail, stop: threading.Event) -> None:
        InboxReader(self._project.open_store(), provider, self.reception).follow(stop, self.tell)

    def _scan(self) -> None:
        enabled = {agent.id for _, agent in self._served()}
        for session in reversed(self._sessions.listed().sessions):
            has_queue = bool(session.queue) and session.agent in enabled
            with self._guarded():
                if session.owed or (has_queue and session.state == "open"):
                    stored = self._sessions.load(session.id)
                    waits = [wait for _, wait in _waits(self._sessions, stored)]
                    wait = min(waits, default=math.inf)
                    if wait <= 0 or (has_queue and next_in_queue(stored.state)):
                        self._start(session.id)
                    else:
                        self._next_scan = min(self._next_scan, time.monotonic() + wait)

    def _start(self, session_id: str) -> None:
        with self._lock:
            self._jobs = {name: job for name, job in self._jobs.items() if job.is_alive()}
            if not (
                self._is_closed or session_id in self._jobs or len(self._jobs) >= _JOBS_AT_ONCE
            ):
                self._jobs[session_id] = threading.Thread(target=self._serve, args=(session_id,))
                self._jobs[session_id].start()

    def _join(self) -> None:
        for job in list(self._jobs.values()):
            job.join()

    def _serve(self, session_id: str) -> None:
        with self._guarded(f"{session_id}: "):
            sessions = Sessions(self._project.open_store())
            while not self._project.leave.is_set() and self._step(sessions, session_id):
                self._steps += 1
                self._next_scan = 0

    def _step(self, sessions: Sessions, session_id: str) -> bool:
        """One reply that is due, or else one message."""
        stored = sessions.load(session_id)
        if number := next((number for number, wait in _waits(sessions, stored) if wait <= 0), 0):
            turn = courier.deliver(sessions.store, session_id, number, self._project.leave)
        elif (key := next_in_queue(stored.state)) and self._turns.acquire(blocking=False):
            try:
                said = sessions.incoming(stored, key)
                with self._pool.holding(session_id) as conversation:
                    turn = conversation.say(said.text, author=said.sender, incoming=key)
            finally:
                self._turns.release()
            self._project.wake()  # It may have asked for a run.
        else:
            return False
        if turn.state != "delivering" or (turn.delivery and turn.delivery.problem):
            self._project.notice(one_line(f"{session_id}: turn {turn.number} {_news(turn)}", 600))
        return True


def _waits(sessions: Sessions, stored: StoredSession) -> Iterator[tuple[int, float]]:
    """Each turn whose reply is pending, or whose sender died, and the seconds until it is due."""
    session, now = stored.state.session, datetime.now(UTC)
    for number in session.owed:
        if delivery := sessions.turn(session.id, stored.tip, number).delivery:
            if delivery.state == "pending":
                yield number, ((delivery.due_at or now) - now).total_seconds()
            elif delivery.lease and not holders.is_alive(
                sessions.store.repo, delivery.lease.holder
            ):
                yield number, 0


def _news(turn: Turn) -> str:
    gate, delivery = turn.open_gate, turn.delivery
    why = gate.message if gate else turn.problem or (delivery and delivery.problem)
    if turn.state == "succeeded" and delivery is None:
        why = "The reply was empty, so nothing was sent."
    return f"{turn.state}: {why}" if why else turn.state
