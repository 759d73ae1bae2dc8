"""Holding a session: taking its messages, and keeping its worker from one turn to the next."""

import math
import threading
import time
from contextlib import closing, suppress
from typing import Any, Self

from sfg.catalog.agent_codes import AgentError
from sfg.controller.agents import operating, settings
from sfg.controller.agents.caller import Registry
from sfg.controller.agents.driver import Caps, Driver
from sfg.controller.agents.ledger import Ledger
from sfg.controller.agents.listener import Listener
from sfg.gitstore.holders import Holder
from sfg.gitstore.records import Origin
from sfg.gitstore.sessions.records import SessionState, ToolStep, Turn
from sfg.gitstore.store import Store
from sfg.reconcilers.turn import messages as m

_LOOK_SECONDS = 0.1


class Conversation:
    """For one thread at a time. Setting `stop` cancels the turn."""

    def __init__(
        self,
        ledger: Ledger,
        registry: Registry,
        stop: threading.Event | None = None,
        caller: "Conversation | None" = None,
    ) -> None:
        self._ledger, self._registry, self._caller = ledger, registry, caller
        self.stop, self.leave = stop or threading.Event(), threading.Event()
        """Setting `leave` only lets go of the turn, which goes on later if it can."""
        self.listener, self.author = Listener(), ledger.state.session.author
        self._idle_seconds = settings.idle_seconds()
        self._holder = Holder(ledger.store.repo)
        self._driver = Driver(ledger, registry, self._holder.lease)
        self._callee: Conversation | None = None
        self._in_use = threading.Lock()
        self._idle: threading.Timer | None = None
        self._concluded = 0

    @classmethod
    def begin(
        cls,
        store: Store,
        registry: Registry,
        agent_id: str,
        *,
        stop: threading.Event | None = None,
        **opening: Any,
    ) -> Self:
        """`opening` is as for `Ledger.begin`."""
        return cls(Ledger.begin(store, agent_id, **opening), registry, stop)

    @classmethod
    def of(
        cls,
        store: Store,
        registry: Registry,
        session_id: str,
        *,
        stop: threading.Event | None = None,
    ) -> Self:
        return cls(Ledger.of(store, session_id), registry, stop)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def state(self) -> SessionState:
        return self._ledger.state

    @property
    def id(self) -> str:
        return self.state.session.id

    @property
    def greeting(self) -> str | None:
        return self._ledger.agent.greeting

    @property
    def _turn(self) -> Turn:
        assert self.state.turn is not None
        return self.state.turn

    def say(
        self,
        text: str,
        *,
        author: str | None = None,
        wait: bool = False,
        seconds: float | None = None,
        usd: float | None = None,
        incoming: str | None = None,
    ) -> Turn:
        """The turn, once it has ended or, unless `wait`, needs a person."""
        with self._in_use:
            said = m.Message(
                self._driver.redactor.text(text),
                author or self.author,
                self._ledger.base(),
                incoming,
            )
            self._driver.caps = Caps(time.monotonic() + (seconds or math.inf), usd)
            self._driver.apply(said)
        return self.go_on(wait=wait)

    def go_on(self, *, wait: bool = False) -> Turn:
        """Take the last turn as far as it can go, unless another process has it."""
        while True:
            with self._in_use:
                self._work()
            if self._turn.ended or not wait or self.leave.is_set():
                return self._turn
            time.sleep(_LOOK_SECONDS)

    def _work(self) -> None:
        driver = self._driver
        driver.listener, before = self.listener, self._ledger.stored.tip
        while self._look():
            if self._turn.state == "running":
                self._cancel_idle()
            step = self._turn.open_call
            if step is not None and step.child and step.state == "running":
                self._delegate(step)
            elif self._turn.state == "running":
                driver.advance(_LOOK_SECONDS)
            if self._turn.state == "waiting":
                break
        if self.leave.is_set():
            self._let_go()
        if self._turn.ended and self._concluded < self._turn.number:
            self._concluded = self._turn.number
            self._conclude()
        if self._idle is None or before != self._ledger.stored.tip:
            self._rest()

    def _look(self) -> bool:
        """Whether there is a turn that this process may work on."""
        if self._must_stop():
            self._driver.apply(m.Stopped(Origin(route="cli", author=self.author)))
        elif not self.leave.is_set():
            self._driver.apply(None)
        return self._driver.holds_turn and not self.leave.is_set()

    def _must_stop(self) -> bool:
        caller = self._caller
        return self.stop.is_set() or (caller is not None and not caller._wants_callee())

    def _wants_callee(self) -> bool:
        return self._look() or self.leave.is_set()

    def _delegate(self, step: ToolStep) -> None:
        """Take a sub-agent's call a step further. Its own records say how far it is."""
        name, child = step.call.grant.removeprefix("agent:"), str(step.child)
        try:
            callee = self._callee = self._callee or self._open_callee(name, child)
            if callee.state.turn is None:
                callee.say(str(step.call.arguments.get("message") or ""))
            else:
                callee._look()
                inner = self._ledger.sessions.innermost(callee.state)
                self._driver.apply(m.CalleeWaits(inner.session.state == "waiting"))
                callee.go_on()
            turn = callee._turn
            code, reply, theirs = turn.code or turn.state, turn.reply, callee.state.session
            if not turn.ended:
                self._driver.apply(m.CalleeWaits(turn.state == "waiting"))
                if turn.state == "running":  # In another process.
                    time.sleep(_LOOK_SECONDS)
                return
            if theirs.published:
                where = f"{name}'s changes are on the branch {theirs.branch}."
                self.listener.notice(where)
                reply = reply and f"{reply}\n\n[{where}]"
        except AgentError as error:
            code, reply = error.code, None
        self._let_callee_go()
        told = f"Sub-agent {name} failed: {code}" if reply is None else reply
        self._driver.apply(m.Returned(told, failed=reply is None))

    def _open_callee(self, name: str, child: str) -> "Conversation":
        store, session = self._ledger.store, self.state.session
        if self._ledger.sessions.tip(child):
            ledger = Ledger.of(store, child)
        else:
            ledger = Ledger.begin(
                store,
                name,
                source="agent",
                author=session.agent,
                commit=self._ledger.base(),
                trial=session.trial,
                parent=session,
                session_id=child,
            )
        callee = Conversation(ledger, self._registry, caller=self)
        callee.leave = self.leave
        return callee

    def _let_callee_go(self) -> None:
        callee, self._callee = self._callee, None
        if callee is not None:
            callee.close()

    def _conclude(self) -> None:
        ledger, turn = self._ledger, self._turn
        operating.stop_callee(ledger.store, self.state, turn.stopped_by or Origin(route="cli"))
        self._let_callee_go()
        if not turn.has_replied:
            self._driver.release()
        elif self._driver.saw_through(turn):
            if ledger.agent.evals.groundedness and self.state.session.trial is None:
                self._driver.score(turn, self.stop)
            ledger.trace(self._turn if self._turn.number == turn.number else turn)
        if obstacle := ledger.publish():
            self.listener.notice(obstacle)

    def _rest(self) -> None:
        self._cancel_idle()
        if self._idle_seconds < math.inf:
            self._idle = threading.Timer(self._idle_seconds, self._release)
            self._idle.daemon = True
            self._idle.start()

    def _cancel_idle(self) -> None:
        idle, self._idle = self._idle, None
        if idle is not None:
            idle.cancel()

    def _release(self) -> None:
        with self._in_use:
            if self._idle is threading.current_thread():
                self._driver.release()

    def _let_go(self) -> None:
        try:
            self._let_callee_go()
            self._driver.release()
        finally:
            with suppress(AgentError):  # It may have been deleted.
                if self._driver.holds_turn:
                    self._driver.apply(m.Left())
                    self._ledger.publish()

    def close(self) -> None:
        with self._in_use, closing(self._ledger), closing(self._holder):
            self._cancel_idle()
            self._let_go()
