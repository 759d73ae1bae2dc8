"""Trying an agent on a case: a hidden session, with a script or a model in the user's place."""

import threading
from collections.abc import Iterator
from typing import Any

from sfg.catalog.agent_codes import Code
from sfg.catalog.datasets import Case, Scenario
from sfg.catalog.errors import SfgError
from sfg.controller.agents.caller import Registry
from sfg.controller.agents.conversation import Conversation
from sfg.controller.engine.attempts.processes import StoppedError
from sfg.controller.evals.judge import Judge, JudgeError
from sfg.controller.evals.meter import Meter
from sfg.controller.evals.planning import EvalPlan
from sfg.controller.evals.subject import Tried, usage_json
from sfg.gitstore.codec import UnreadableRecordError
from sfg.gitstore.records import Usage
from sfg.gitstore.sessions import erasure as session_erasure
from sfg.gitstore.sessions.reader import Sessions
from sfg.gitstore.sessions.records import Mock, SessionState, Trial, Turn
from sfg.gitstore.store import Store
from sfg.reconcilers.evals.checks import as_text

_RESULT_CHARS = 4000
_NO_FAULT_OF_A_CASE = (Code.BACKEND_UNAVAILABLE, Code.SANDBOX_UNAVAILABLE)
_PLAY_THE_USER = (
    "You play a user who chats with an assistant, in order to test it. <user> says who you are, "
    "what you want and what you know. <conversation> is the chat so far. Write the user's next "
    "message, short and in their voice. Give a fact only when it is asked for or needed, and make "
    "none up. Never do the assistant's work. Once the goal is reached, or plainly will not be, "
    "set `done` and write no message."
)


class _Family:
    """A session and its sub-agents' sessions, whose spending no caller's record includes."""

    def __init__(self, conversation: Conversation, store: Store) -> None:
        self._conversation, self._lock = conversation, threading.Lock()
        self._callees: dict[str, Usage] = {}
        # Other threads ask, and a store is for one at a time.
        self._sessions = Sessions(store.again())

    def usage(self) -> Usage:
        state = self._conversation.state
        with self._lock:
            self._follow(state)
            return sum(self._callees.values(), state.session.usage)

    def _follow(self, state: SessionState) -> None:
        for step in state.turn.calls if state.turn else ():
            if step.child and self._sessions.tip(step.child):
                callee = self._sessions.load(step.child).state
                self._callees[step.child] = callee.session.usage
                self._follow(callee)

    def ids(self) -> list[str]:
        return [self._conversation.id, *self._callees]


class AgentSubject:
    def __init__(self, store: Store, registry: Registry, plan: EvalPlan, meter: Meter) -> None:
        assert plan.agent is not None
        self._store, self._registry, self._plan, self._meter = store, registry, plan, meter
        self._agent, self._rules = plan.agent, plan.eval.file.conversation
        self._overhead, self._stop_reason = Usage(), ""

    def attempt(self, case: Case) -> Tried:
        scenario, rules = Scenario.model_validate(case.input), self._rules
        mocks = {
            grant: Mock(text=mock.error or as_text(mock.result), failed=mock.error is not None)
            for grant, mock in scenario.tool_mocks.items()
        }
        conversation = Conversation.begin(
            self._store,
            self._registry,
            self._agent.id,
            source="eval",
            commit=self._plan.record.commit,
            trial=Trial(
                tools=rules.tools,
                approvals=rules.approvals,
                read_only_tools=rules.read_only_tools,
                mocks=mocks,
            ),
            model=self._plan.model,
            stop=self._meter.stop,
        )
        turns: list[Turn] = []
        self._overhead, family = Usage(), _Family(conversation, self._store)
        try:
            with self._meter.counting(family.usage), conversation:
                problem = self._talk(conversation, scenario, turns)
        finally:
            usage = family.usage()
            session_erasure.drop(self._store, family.ids())
        seconds = sum(((t.ended_at or t.started_at) - t.started_at).total_seconds() for t in turns)
        return Tried(self._output(turns, usage), problem, seconds, usage, self._overhead)

    def _talk(
        self, conversation: Conversation, scenario: Scenario, turns: list[Turn]
    ) -> str | None:
        """Why it failed, if it did."""
        meter, rules, user = self._meter, self._rules, self._plan.user
        messages = iter(scenario.script)
        self._stop_reason = "script_done"
        if user is not None and scenario.is_simulated(rules.mode):
            messages, self._stop_reason = self._simulate(user, scenario, turns), "user_done"
        try:
            for message in messages:
                if len(turns) == rules.max_turns:
                    self._stop_reason = "max_turns"
                    break
                meter.check()
                seconds = rules.turn_timeout_ms / 1000
                turns.append(turn := conversation.say(message, seconds=seconds, usd=meter.usd_left))
                if turn.state != "succeeded":
                    return self._failure(turn)
        except JudgeError as error:
            if error.is_lasting:
                raise
            self._stop_reason = "user_failed"
            return f"The simulated user failed. {error}"
        return None

    def _failure(self, turn: Turn) -> str:
        self._meter.check()
        if turn.state == "cancelled":
            raise StoppedError
        problem = f"{turn.problem} [{turn.code}]"
        if turn.code in _NO_FAULT_OF_A_CASE:
            raise SfgError(problem)
        self._stop_reason = str(turn.code)
        return problem

    def _simulate(self, user: Judge, scenario: Scenario, turns: list[Turn]) -> Iterator[str]:
        who = scenario.model_dump(include={"persona", "goal", "facts"}, exclude_none=True)
        if scenario.opening:
            yield scenario.opening
        while True:
            self._meter.check()
            data = self._plan.redactor.value({"user": who, "conversation": _messages(turns)})
            shape = '{"message": "...", "done": false}'
            answer = user.ask(_PLAY_THE_USER, shape, data, self._report, self._meter.stop)
            if answer.get("done") is True and turns:
                return
            if not (isinstance(message := answer.get("message"), str) and message.strip()):
                raise JudgeError(f"{user.model} wrote no message.")
            yield self._plan.redactor.text(message)

    def _report(self, usage: Usage) -> None:
        self._overhead += usage
        self._meter.add(usage)

    def _output(self, turns: list[Turn], usage: Usage) -> dict[str, Any]:
        calls = [
            {
                "name": step.call.grant,
                "called_as": step.call.name,
                "args": step.call.arguments,
                "policy_outcome": step.outcome,
                "asked_first": self._agent.must_ask(step.call.grant),
                "result": step.result[:_RESULT_CHARS],
                "turn": turn.number,
            }
            for turn in turns
            for step in turn.calls
        ]
        return {
            "messages": _messages(turns),
            "tool_calls": calls,
            "final_reply": (turns[-1].reply or "") if turns else "",
            "turns": len(turns),
            "stop_reason": self._stop_reason,
            "usage": usage_json(usage),
        }

    def close(self) -> None:
        """Each attempt has cleared up after itself."""


def _messages(turns: list[Turn]) -> list[dict[str, Any]]:
    return [
        {"role": role, "text": text, "turn": turn.number}
        for turn in turns
        for role, text in (("user", turn.message), ("assistant", turn.reply))
        if text is not None
    ]


def drop_hidden(store: Store) -> None:
    """Those that a killed run left. Only while no other eval runs."""
    sessions, hidden = Sessions(store), []
    for session_id, tip in sessions.tips().items():
        try:
            if sessions.record(session_id, tip).trial is not None:
                hidden.append(session_id)
        except UnreadableRecordError:
            continue
    if hidden:
        session_erasure.drop(store, hidden)
