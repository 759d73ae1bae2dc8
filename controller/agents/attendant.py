"""What `sfg reconcile` and `sfg watch` do for agents: keep schedules, and see to idle turns."""

import contextlib
import math
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime
from functools import lru_cache

import tzlocal

from sfg.catalog.agent import Agent
from sfg.catalog.errors import SfgError
from sfg.catalog.text import one_line
from sfg.controller.agents import operating, settings
from sfg.controller.agents.caller import Registry
from sfg.controller.agents.conversation import Conversation
from sfg.controller.agents.ledger import Ledger
from sfg.controller.agents.workplace import clear_abandoned
from sfg.gitstore.codec import encode, read_record
from sfg.gitstore.definitions import Definitions
from sfg.gitstore.records import Origin
from sfg.gitstore.refs import LostRaceError, Refs, Update
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import SessionState
from sfg.gitstore.store import Store
from sfg.gitstore.trigger_records import Appointment
from sfg.reconcilers.turn import schedule

_AT_ONCE = 4


class Attendant:
    def __init__(
        self,
        store: Store,
        registry: Registry,
        notice: Callable[[str], None],
        leave: threading.Event,
    ) -> None:
        self._store, self._registry, self._notice, self._leave = store, registry, notice, leave
        self._sessions = Sessions(store)
        self._definitions = lru_cache(1)(lambda tip: Definitions(store.repo, tip))
        self._jobs: dict[str, threading.Thread] = {}
        self._every = settings.schedule_seconds()
        self._next_tick = 0.0 if self._every < math.inf else math.inf
        self.has_worked = False

    def look(self) -> None:
        self._jobs = {name: job for name, job in self._jobs.items() if job.is_alive()}
        for state in self._sessions.unfinished():
            with self._guarded():
                self._see_to(state)
        if time.monotonic() >= self._next_tick and (tip := self._store.watched_tip_if_any()):
            self._next_tick = time.monotonic() + self._every
            kept = self._store.repo.refs(f"{self._store.prefix}schedules/")
            for agent_id in dict.fromkeys([*self._definitions(tip).ids(), *kept]):
                with self._guarded():
                    self._keep_schedule(tip, agent_id)

    def finish(self) -> None:
        for job in self._jobs.values():
            job.join()

    @contextlib.contextmanager
    def _guarded(self) -> Iterator[None]:
        """One agent's trouble is no other's."""
        try:
            yield
        except LostRaceError:
            pass
        except SfgError as error:
            self._notice(str(error))

    def _see_to(self, state: SessionState) -> None:
        session, turn = state.session, state.turn
        if self._sessions.is_held(session) or turn is None:
            return
        if session.lease or (turn.expires_at and turn.expires_at <= datetime.now(UTC)):
            with contextlib.closing(Ledger.of(self._store, session.id)) as ledger:
                state = ledger.apply(None).state
                self._report(state)
                ledger.publish()
            operating.stop_callee(self._store, state, Origin(route="cli"))
            clear_abandoned(self._store.repo)
            self.has_worked = True
        root = self._sessions.outermost(state)
        if root.session.state == "open" or self._sessions.is_held(root.session):
            return
        if self._sessions.innermost(root).session.state != "waiting":
            name = root.session.id
            self._start(name, lambda store: Conversation.of(store, self._registry, name), None)

    def _keep_schedule(self, tip: str, agent_id: str) -> None:
        store, now = self._store, datetime.now(UTC)
        ref, agent = f"{store.prefix}schedules/{agent_id}", self._live(tip, agent_id)
        was = store.repo.ref(ref)
        kept = read_record(store.objects, was, "next.json", Appointment, ref) if was else None
        appointment, due = schedule.look(kept, agent, tzlocal.get_localzone_name() or "UTC", now)
        if appointment == kept or (due and len(self._jobs) >= _AT_ONCE):
            return
        commit = None
        if appointment is not None:
            tree = store.objects.write_tree({"next.json": encode(appointment)})
            commit = store.objects.write_commit(tree, [], f"Due at {appointment.at}", now)
        with contextlib.closing(Refs(store.repo)) as refs:
            refs.update([Update(ref, was, commit)])  # Of two controllers, one gets past this.
        if due and agent and agent.schedule:
            name = f"{agent_id}-{due.astimezone(UTC):%Y%m%dt%H%M%S}"

            def begin(own: Store) -> Conversation:
                return Conversation.begin(
                    own, self._registry, agent_id, source="schedule", session_id=name
                )

            self._start(name, begin, agent.schedule.message)

    def _live(self, tip: str, agent_id: str) -> Agent | None:
        with contextlib.suppress(SfgError):
            return self._definitions(tip).live(agent_id).agent
        return None

    def _start(self, name: str, opened: Callable[[Store], Conversation], text: str | None) -> None:
        @self._guarded()
        def work() -> None:
            with opened(self._store.again()) as conversation:
                conversation.leave = self._leave
                conversation.go_on() if text is None else conversation.say(text)
            self._report(conversation.state)

        if name not in self._jobs and len(self._jobs) < _AT_ONCE:
            self.has_worked = True
            self._jobs[name] = threading.Thread(target=work)
            self._jobs[name].start()

    def _report(self, state: SessionState) -> None:
        if (turn := state.turn) is not None:
            gate = turn.open_gate
            why = f": {gate.message}" if gate else f": {turn.code}" if turn.code else ""
            self._notice(one_line(f"{state.session.id}: turn {turn.number} {turn.state}{why}", 400))
