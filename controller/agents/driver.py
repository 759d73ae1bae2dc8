"""Between a turn and its worker: its reports become events, and decisions become its orders."""

import json
import math
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from queue import Empty, SimpleQueue
from typing import NamedTuple

import msgspec

from sfg.catalog import grants
from sfg.catalog.agent_codes import AgentError, Code
from sfg.catalog.errors import SfgError
from sfg.catalog.reasons import Reason
from sfg.catalog.text import listing, one_line
from sfg.controller.agents import connections, groundedness, paths, patterns, settings, wire
from sfg.controller.agents.caller import Caller, Registry
from sfg.controller.agents.ledger import Ledger, unfit_model
from sfg.controller.agents.listener import Listener
from sfg.controller.agents.workplace import Setting, Workplace, has_files
from sfg.controller.engine.attempts.environment import known_secrets
from sfg.controller.tools.tool import fit_name, shortened
from sfg.gitstore.records import Lease, Usage
from sfg.gitstore.redaction import SHORTEST_CERTAIN
from sfg.gitstore.sessions.records import Call, Score, ToolStep, Turn
from sfg.reconcilers.turn import messages as m
from sfg.reconcilers.turn import recall

News = wire.Report | m.Returned
# A live host keeps whole tool results. Past this it is rebuilt, and so gets only the window.
_MOST_HELD_CHARACTERS = 4 * recall.CHARACTERS
_CODES = {
    Reason.NO_SANDBOX: Code.SANDBOX_UNAVAILABLE,
    **dict.fromkeys(
        (Reason.BAD_KEY, Reason.MISSING_HOST, Reason.MISSING_SECRET, Reason.MISSING_SKILL),
        Code.BACKEND_UNAVAILABLE,
    ),
    **dict.fromkeys((Reason.MCP_FAILED, Reason.SETUP_FAILED), Code.BACKEND_UNAVAILABLE),
}


class Caps(NamedTuple):
    deadline: float = math.inf
    """On the monotonic clock."""
    usd: float | None = None


class Driver:
    def __init__(self, ledger: Ledger, registry: Registry, lease: Lease) -> None:
        self._ledger, self._registry, self._lease = ledger, registry, lease
        self._stall_seconds = settings.stall_seconds()
        self._patterns = ledger.agent.guardrails.block_patterns
        known = known_secrets(ledger.store.repo, ledger.manifest)
        lent = [*settings.for_servers().values(), *connections.every_secret(ledger.store)]
        self.redactor = known.plus(value for value in lent if len(value) >= SHORTEST_CERTAIN)
        self.listener, self.caps = Listener(), Caps()
        self._workplace: Workplace | None = None
        self._news: SimpleQueue[News] = SimpleQueue()
        self._due: ToolStep | None = None
        """The call that has been recorded as running, and has yet to be made."""
        self._talking = self._finished = 0
        """The number of the turn that the host is in, and of the last that it has finished."""
        self._awaited: int | None = None
        """The place of the step whose result the host waits for."""
        self._held_characters = 0
        self._unshown, self._checked = b"", ""
        self._asked_at, self._heard_at = datetime.now(UTC), math.inf
        """`_heard_at` is infinite while the model owes no answer, which stops the stall's clock."""

    @property
    def _turn(self) -> Turn:
        assert self._ledger.state.turn is not None
        return self._ledger.state.turn

    @property
    def holds_turn(self) -> bool:
        return self._ledger.state.session.lease == self._lease

    def saw_through(self, turn: Turn) -> bool:
        return self._finished == turn.number

    def apply(self, event: m.Event | None) -> None:
        self._due = self._ledger.apply(event, self._lease).execute or self._due

    def advance(self, seconds: float) -> None:
        """Do what the records call for, and then hear one report, if one comes in time."""
        turn = self._turn
        if fault := self._overdue() or self._set_up(turn):
            return self.apply(fault)
        due, self._due = self._due, None
        if due is not None and due == turn.open_call:
            self._make(due.call)
        elif turn.open_call is None:
            self._prompt(turn)
        with suppress(Empty):
            self._hear(self._news.get(timeout=seconds))
        return None

    def _overdue(self) -> m.Faulted | None:
        now = time.monotonic()
        if now > self.caps.deadline:
            return m.Faulted(Code.MODEL_TIMEOUT, "The turn has run out of time.")
        is_models_move = self._awaited is None and self._news.empty()
        if is_models_move and now - self._heard_at > self._stall_seconds:
            silence = f"Nothing came from the model for {self._stall_seconds:g}s."
            return m.Faulted(Code.MODEL_TIMEOUT, silence)
        return None

    def _set_up(self, turn: Turn) -> m.Faulted | None:
        ledger, session = self._ledger, self._ledger.state.session
        base = session.code or str(turn.base)
        has_other_files = self._workplace and self._workplace.base != base
        is_in_another_turn = self._talking not in (turn.number, self._finished)
        if (has_other_files and has_files(ledger.agent)) or is_in_another_turn:
            self.release()
        if self._workplace is None:
            if fault := unfit_model(session, ledger.manifest):
                return fault
            setting = Setting(session, ledger.agent, ledger.manifest, self._registry)
            holder, report = self._lease.holder, self._news.put
            self._workplace = Workplace(ledger.store.repo, setting, holder, base, report)
        return None

    def _send(self, order: wire.Order) -> None:
        assert self._workplace is not None
        self._workplace.send(order)

    def _prompt(self, turn: Turn) -> None:
        if self._awaited is not None:
            step, self._awaited = turn.steps[self._awaited], None
            assert isinstance(step, ToolStep)
            self.listener.called(step)
            self._held_characters += len(step.result) + len(str(step.call.arguments))
            self._heard_at = time.monotonic()
            self._send(wire.Told(step.result, step.failed))
        elif self._talking != turn.number:
            self._begin_talking(turn)

    def _begin_talking(self, turn: Turn) -> None:
        ledger, past = self._ledger, None
        ledger.count_others()
        has_room = self._held_characters < _MOST_HELD_CHARACTERS
        follows_on = has_room and 0 < self._finished == turn.number - 1
        if turn.steps or not follows_on:
            digest = ledger.agent.limits.long_context == "summarize"
            past = recall.lines(ledger.sessions.turns_backwards(ledger.stored), digest=digest)
            self._held_characters = sum(len(line.text) for line in past)
        self._talking = turn.number
        self._held_characters += len(turn.message)
        if turn.steps:
            self.listener.called(turn.calls[-1])
            self._send(wire.Converse(None, past))
        else:
            self._send(wire.Converse(turn.message, past and past[:-1]))

    def _hear(self, news: News) -> None:
        if self._heard_at < math.inf or isinstance(news, wire.MayCall):
            self._heard_at = time.monotonic()
        match news:
            case wire.MayCall():
                self.apply(m.CallAsked(self.caps.usd))
                self._asked_at = datetime.now(UTC)
                if self.holds_turn:
                    self._send(wire.Told())
            case wire.Delta(text) if text and not self._patterns:
                shown, self._unshown = self.redactor.split(self._unshown + text.encode())
                self._show(shown)
            case wire.Thought(text, usage):
                self._think(self.redactor.text(text), usage)
            case wire.Wants(call, unfit):
                self._consider(call, unfit)
            case wire.Pauses():
                self._heard_at = math.inf
            case wire.Ran(text, failed):
                self.apply(self._with_changes(self.redactor.text(text), failed))
            case m.Returned():
                self.apply(news._replace(text=self.redactor.text(news.text)))
            case wire.Done(reply):
                self._finished, self._heard_at = self._talking, math.inf
                reply = self.redactor.text(reply)
                self.apply(m.Replied(reply, self._guard(reply)))
            case wire.GaveUp(reason, message):
                problem = one_line(self.redactor.text(message), 1000)
                self.apply(m.Faulted(_CODES.get(Reason(reason), Code.BACKEND_FAILED), problem))

    def _show(self, text: bytes) -> None:
        if text:
            self.listener.text(text.decode(errors="replace"))

    def _guard(self, text: str) -> m.Blocked | None:
        if text in ("", self._checked):
            return None
        if hit := patterns.search(self._patterns, text):
            return m.Blocked(*hit)
        self._checked = text
        return None

    def _think(self, text: str, usage: Usage) -> None:
        blocked = self._guard(text)
        self._held_characters += len(text)
        self.apply(m.Thought(text, usage, self._asked_at, blocked))
        unshown, self._unshown = self._unshown, b""
        if blocked is None:
            self._show(text.encode() if self._patterns else self.redactor.data(unshown))

    def _consider(self, wanted: Call, unfit: str | None) -> None:
        """What is stored is what a person is shown, and is exactly what runs."""
        assert self._workplace is not None
        call = Call(
            name=fit_name(self.redactor.text(wanted.name)) or "_",
            grant=one_line(self.redactor.text(wanted.grant)),
            arguments=self.redactor.value(wanted.arguments),
        )
        self._awaited = len(self._turn.steps)
        self.apply(m.Wanted(call, paths.trespass(call, self._workplace.grounds), unfit))

    def _make(self, call: Call) -> None:
        assert self._workplace is not None
        if (operation := grants.operation_of(call.grant)) is None:
            return self._send(wire.Run(call))
        ledger, stop, tell = self._ledger, self._workplace.stop, self._news.put
        session = ledger.state.session

        def work() -> object:
            caller = Caller(ledger.store.again(), ledger.agent, session, stop)
            return self._registry.call(operation.name, call.arguments, caller)

        # On a thread, so that a stop is seen while it waits for a run.
        return threading.Thread(target=lambda: tell(_outcome_of(work))).start()

    def _with_changes(self, text: str, failed: bool) -> m.Returned:
        step = self._turn.open_call
        if step is None or self._workplace is None or grants.only_reads(step.call.grant):
            return m.Returned(text, failed)
        taken = self._workplace.snapshot(self._turn)
        if taken.leaked:
            text += f"\n[{listing(taken.leaked)} holds a secret, and so is left out of the branch.]"
        elif not failed and step.call.grant in grants.BUILTIN_GROUPS["write"]:
            path = str(step.call.arguments.get("path"))
            if not self._workplace.has_committed(path):
                text += "\n[Git ignores that file, so it is not on the branch and will not last.]"
        return m.Returned(text, failed, code=taken.commit)

    def score(self, turn: Turn, stop: threading.Event) -> None:
        """A judge that fails leaves no score, and the turn as it is."""
        if self._workplace is None or (question := groundedness.question(turn)) is None:
            return
        began, usage, answer = datetime.now(UTC), Usage(), None
        deadline = time.monotonic() + min(self._stall_seconds, 600)
        self._send(wire.Judge(groundedness.INSTRUCTIONS, question))
        while answer is None and time.monotonic() < deadline and not stop.is_set():
            with suppress(Empty):
                match self._news.get(timeout=0.1):
                    case wire.MayCall():
                        self._send(wire.Told())
                    case wire.Thought(_, used):
                        usage += used
                    case wire.Done(reply):
                        answer = reply
                    case wire.GaveUp() | wire.Wants():
                        break
        if answer is None:
            self.release()
        value, now = groundedness.score_in(answer or ""), datetime.now(UTC)
        score = None if value is None else Score(value=value, started_at=began, ended_at=now)
        if usage.calls:
            self.apply(m.Scored(turn.number, score, usage))

    def release(self) -> None:
        """End the worker and its MCP servers. The next need rebuilds them from the transcript."""
        workplace, self._workplace, self._news = self._workplace, None, SimpleQueue()
        self._talking = self._finished = 0
        self._awaited, self._heard_at, self._unshown = None, math.inf, b""
        if workplace is not None:
            workplace.close()


def _outcome_of(work: Callable[[], object]) -> m.Returned:
    try:
        return m.Returned(shortened(json.dumps(msgspec.to_builtins(work()), ensure_ascii=False)))
    except AgentError as error:
        if error.code in (Code.ESCALATION, Code.APPROVAL_FORBIDDEN, Code.PATH_FORBIDDEN):
            return m.Returned(error.message, refusal=error.code)
        return m.Returned(str(error), failed=True)
    except Exception as error:  # Whatever it is, the turn must hear of it, or wait for good.
        return m.Returned(str(error) if isinstance(error, SfgError) else repr(error), failed=True)
