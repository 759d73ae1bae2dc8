"""A session's records while one decision changes them."""

from typing import Any

from msgspec.structs import replace

from sfg.catalog.agent_codes import Code
from sfg.gitstore.records import Usage
from sfg.gitstore.sessions.records import (
    CallOutcome,
    Delivery,
    SessionState,
    Step,
    ToolStep,
    Turn,
    TurnStatus,
)
from sfg.gitstore.sessions.views import hour_of, last_day
from sfg.reconcilers.turn.messages import Scene

# For strangers, and so without the figures.
_LIMIT_NOTICE = "This conversation has reached a limit, so your message cannot be answered."


class Draft:
    def __init__(self, state: SessionState, scene: Scene) -> None:
        self.session, self.last = state.session, state.turn
        self.scene, self.agent, self.now = scene, scene.agent, scene.now
        self.notes: list[str] = []
        self.execute: ToolStep | None = None
        self.durable = False

    @property
    def turn(self) -> Turn:
        assert self.last is not None
        return self.last

    @property
    def is_busy(self) -> bool:
        return self.last is not None and not self.last.ended

    @property
    def is_mine(self) -> bool:
        return self.scene.lease is not None and self.session.lease == self.scene.lease

    def edit_session(self, **fields: Any) -> None:
        self.session = replace(self.session, updated_at=self.now, **fields)

    def edit_turn(self, **fields: Any) -> None:
        """The session's state follows its turn's."""
        self.last = turn = replace(self.turn, **fields)
        self.edit_session(state="open" if turn.ended else turn.state)

    def add(self, step: Step) -> None:
        self.edit_turn(steps=(*self.turn.steps, step))

    def edit_call(self, **fields: Any) -> None:
        step = self.turn.open_call
        assert step is not None
        edited = replace(step, **fields)
        self.edit_turn(steps=tuple(edited if s is step else s for s in self.turn.steps))

    def close_call(self, outcome: CallOutcome, result: str, **fields: Any) -> None:
        fields.setdefault("failed", True)
        self.edit_call(state="done", ended_at=self.now, outcome=outcome, result=result, **fields)
        self.edit_turn(state="running", expires_at=None)

    def expire_gate(self) -> None:
        if gate := self.turn.open_gate:
            self.edit_call(gate=replace(gate, state="expired"))

    def spend(self, usage: Usage) -> None:
        hours, hour = last_day(self.session, self.now), hour_of(self.now)
        by_hour = hours | {hour: hours.get(hour, Usage()) + usage}
        self.edit_session(usage=self.session.usage + usage, by_hour=by_hour)

    def end(self, state: TurnStatus, **fields: Any) -> None:
        """The one way for a turn to end, so that none leaves an approval or a call open."""
        if step := self.turn.open_call:
            self.expire_gate()
            fate = "may or may not have run" if step.state == "running" else "did not run"
            self.close_call("aborted", f"The turn ended, and this {fate}.")
        self.edit_turn(state=state, ended_at=self.now, **fields)
        self.edit_session(lease=None)
        code = f": {self.turn.code}" if self.turn.code else ""
        self.notes.append(f"turn {self.turn.number} {state}{code}")

    def fail(self, code: Code, problem: str, **fields: Any) -> None:
        self.end("failed", code=str(code), problem=problem, **fields)
        if code == Code.LIMIT_REACHED:
            self.owe(_LIMIT_NOTICE)

    def owe(self, notice: str | None = None) -> None:
        """If a channel sent the turn's message, it is to get the reply, or else the notice."""
        if self.turn.incoming:
            self.edit_turn(delivery=Delivery(state="pending", notice=notice))
            self.edit_session(owed=(*self.session.owed, self.turn.number))
