"""The turn reconciler, on plain values."""

from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, invariant, precondition, rule

from sfg.catalog.agent import Agent
from sfg.catalog.manifest import Budget
from sfg.gitstore.inbox_records import DecisionEntry
from sfg.gitstore.records import Lease, Origin, Usage
from sfg.gitstore.sessions.records import Call, ModelStep, Session, SessionState, Turn
from sfg.reconcilers.turn import messages as m
from sfg.reconcilers.turn import recall, schedule
from sfg.reconcilers.turn.reconciler import reconcile

NOON = datetime(2026, 3, 2, 12, tzinfo=UTC)
PERSON = Origin(route="cli", author="A person")


def make(**fields):
    tools = {"builtin": ["read", "write", "shell"], "mcp": {"pager": ["*"]}}
    usual = {"id": "desk", "name": "Desk", "enabled": True, "instructions": "Help.", "tools": tools}
    return Agent.model_validate(usual | fields)


def a_call(grant, **arguments):
    return Call(name=grant, grant=grant, arguments=arguments)


class Desk:
    """A session, the process that holds it, and a clock."""

    def __init__(self, **fields):
        self.agent, self.now, self.standing, self.facts = make(**fields), NOON, "enabled", {}
        self.lease, self.executed = Lease(holder="h0", pid=1), []
        names = {"id": "desk-1", "agent": "desk", "source": "cli", "catalog_commit": "c"}
        times = {"created_at": NOON, "updated_at": NOON}
        self.state = SessionState(Session(**names, **times, revision=1, revision_commit="c"))

    def tell(self, event, *, holder=True):
        """The refusal's code, if there is one."""
        scene = m.Scene(
            now=self.now,
            agent=self.agent,
            standing=self.standing,
            lease=self.lease if holder else None,
            holder_alive=self.state.session.lease == self.lease,
            **self.facts,
        )
        decision = reconcile(self.state, event, scene)
        assert decision.notes or decision.state == self.state, "a change would not be committed"
        was, self.state = self.turn, decision.state
        assert not was or was.ended or was.number == self.turn.number, "an end would be lost"
        if decision.again:
            return self.tell(event, holder=holder)
        self.executed += [decision.execute] * bool(decision.execute)
        return decision.refusal and decision.refusal.code

    def want(self, grant, **arguments):
        if self.turn is None or self.turn.ended:
            assert self.tell(m.Message("Go")) is None
        self.tell(m.Wanted(a_call(grant, **arguments)))
        return self.turn.calls[-1]

    def decide(self, answer, gate=None, subject=None):
        asked = gate or [step.gate for step in self.turn.calls if step.gate][-1]
        entry = DecisionEntry(
            run="desk-1", gate=asked.id, subject=subject or asked.subject, answer=answer
        )
        return self.tell(m.Decided(entry, PERSON), holder=False)

    def chat(self, usd=0.0):
        if (refusal := self.tell(m.Message("Hi"))) is None:
            self.tell(m.Thought("Hello", Usage(calls=1, priced_usd=usd), self.now))
            self.tell(m.Replied("Hello"))
        return refusal

    def restart(self):
        self.lease = Lease(holder=f"{self.lease.holder}0", pid=1)

    def wait(self, **span):
        self.now += timedelta(**span)
        self.tell(None)

    @property
    def turn(self):
        return self.state.turn

    @property
    def states(self):
        return self.state.session.state, self.turn.state


def test_the_gate_goes_by_path_then_grant_then_asking():
    desk = Desk(tools={"builtin_tools": ["edit", "bash"]}, approvals={"ask_first": ["edit"]})
    desk.tell(m.Message("Go"))
    for grant in ("write", "edit"):
        desk.tell(m.Wanted(a_call(grant), "It is outside."))
        assert desk.turn.calls[-1].code == "agent.path_forbidden"
    assert desk.want("write").code == "agent.tool_not_granted"
    assert desk.want("edit").state == "asking"
    assert (desk.states, desk.executed) == (("waiting", "waiting"), [])


def test_bash_always_asks_and_an_approval_is_for_those_arguments_in_that_session():
    desk = Desk()
    assert desk.want("bash", command="ls", timeout=5).state == "asking"
    assert desk.decide("approve", subject=a_call("bash", command="rm").digest) == "agent.invalid"
    assert desk.decide("approve") is None
    desk.tell(None)
    desk.tell(m.Returned("a.txt"))
    desk.tell(m.Replied("Done"))
    assert desk.want("bash", timeout=5, command="ls").state == "running"
    desk.tell(m.Returned("a.txt"))
    assert desk.want("bash", command="ls ", timeout=5).state == "asking"
    assert len(desk.executed) == 2


def test_a_session_holds_one_approval():
    desk = Desk(approvals={"ask_first": ["pager.page"]})
    first = desk.want("pager.page", who="ops")
    assert desk.want("bash", command="ls").code == "agent.session_busy"
    assert desk.tell(m.Message("Hurry")) == "agent.session_busy"
    assert desk.turn.open_gate == first.gate


def test_after_a_denial_the_turn_goes_on():
    desk = Desk()
    desk.want("bash", command="ls")
    desk.decide("deny")
    assert "Do not try it again" in desk.turn.calls[0].result
    assert (desk.states, desk.executed) == (("running", "running"), [])
    assert desk.decide("approve") == "agent.approval_not_pending"


@pytest.mark.parametrize(
    ("rule", "states", "code"),
    [
        ("skip", ("running", "running"), None),
        ("deny", ("open", "failed"), "agent.approval_expired"),
    ],
)
def test_an_approval_times_out(rule, states, code):
    desk = Desk(approvals={"timeout_minutes": 5, "on_timeout": rule})
    desk.want("bash", command="ls")
    desk.wait(minutes=4, seconds=59)
    assert desk.turn.open_gate
    desk.now += timedelta(seconds=1)
    assert desk.decide("approve") == "agent.approval_expired"
    [step] = desk.turn.calls
    assert (step.outcome, step.gate.state, desk.executed) == ("skipped", "expired", [])
    assert (desk.states, desk.turn.code) == (states, code)


def test_a_stop_expires_the_approval_which_has_no_effect_on_later_calls():
    desk = Desk()
    gate = desk.want("bash", command="ls").gate
    desk.tell(m.Stopped(PERSON), holder=False)
    assert (desk.states, desk.turn.calls[0].gate.state) == (("open", "cancelled"), "expired")
    assert desk.decide("approve") == "agent.approval_not_pending"
    assert desk.want("bash", command="ls").state == "asking"
    assert desk.decide("approve", gate) == "agent.approval_not_pending"


@pytest.mark.parametrize("standing", ["disabled", "archived"])
def test_for_an_agent_that_is_off_only_a_denial_counts(standing):
    desk = Desk()
    desk.want("bash", command="ls")
    desk.standing = standing
    assert desk.decide("approve") == f"agent.{standing}"
    assert desk.decide("reject") is None
    assert desk.executed == []


def test_a_restart_spares_what_has_not_begun_and_never_repeats_a_call():
    desk = Desk()
    desk.want("bash", command="deploy")
    desk.restart()
    desk.decide("approve")
    desk.restart()
    desk.tell(None)
    assert [step.call.arguments for step in desk.executed] == [{"command": "deploy"}]
    desk.restart()
    desk.tell(None)
    assert (desk.states, desk.turn.code) == (("open", "failed"), "agent.host_restarted")
    assert "may or may not have run" in desk.turn.calls[0].result
    assert len(desk.executed) == 1


def test_a_message_after_a_crash_first_ends_the_turn_that_was_cut_off():
    desk = Desk()
    desk.want("read")
    desk.restart()
    assert (desk.chat(), desk.turn.number) == (None, 2)


def test_limits_are_tested_as_a_turn_starts():
    by_turns, by_age = Desk(limits={"max_turns": 2}), Desk(limits={"session_minutes": 10})
    by_cost = Desk(limits={"cost_usd": 1})
    assert [by_turns.chat() for _ in range(3)] == [None, None, "agent.limit_reached"]
    assert [by_cost.chat(0.75) for _ in range(3)] == [None, None, "agent.limit_reached"]
    by_age.want("read")
    by_age.wait(minutes=10)
    by_age.tell(m.Returned("text"))
    by_age.tell(m.Replied("Late"))
    assert (by_age.turn.state, by_age.chat()) == ("succeeded", "agent.limit_reached")


def test_always_on_counts_only_the_last_day_of_spending():
    desk = Desk(limits={"always_on": True, "max_turns": 1, "cost_usd": 1})
    assert [desk.chat(0.5) for _ in range(3)] == [None, None, "agent.limit_reached"]
    desk.wait(hours=23)
    assert desk.chat() == "agent.limit_reached"
    desk.wait(hours=2)
    assert desk.chat(0.25) is None
    assert (len(desk.state.session.by_hour), desk.state.session.usage.priced_usd) == (1, 1.25)


@pytest.mark.parametrize(
    ("facts", "usage"),
    [
        ({"budget": Budget(run_usd=1)}, Usage(priced_usd=1)),
        ({"budget": Budget(run_tokens=9)}, Usage(unpriced_tokens=9)),
        ({"others_today": Usage(priced_usd=49.5)}, Usage(priced_usd=0.5)),
    ],
)
def test_the_projects_budgets_end_a_turn(facts, usage):
    desk = Desk()
    desk.facts = facts
    for event in (m.Message("Go"), m.CallAsked(), m.Thought("", usage, NOON)):
        desk.tell(event)
    assert desk.turn.state == "running"
    desk.tell(m.CallAsked())
    assert desk.turn.code == "agent.limit_reached"


def test_a_long_past_loses_its_oldest_turns_or_has_a_digest_of_them():
    def turn(number, text):
        said = ModelStep(started_at=NOON, ended_at=NOON, text=f"reply {number}")
        times = {"started_at": NOON, "steps": (said,), "reply": said.text}
        return Turn(number=number, state="succeeded", message=f"{number} {text}", **times)

    past = [turn(9, "x" * 100_000), *(turn(n, "y" * 25_000) for n in range(8, 0, -1))]
    cut, summed = (recall.lines(past, digest=digest) for digest in (False, True))
    assert [line.text[0] for line in cut if line.role == "user"] == ["7", "8", "9"]
    assert summed[1:] == cut
    digest = summed[0].text.splitlines()[1:]
    assert (len(digest), max(map(len, digest)), digest[-1]) == (12, 160, "You: reply 6")


def test_a_turns_calls_do_not_crowd_out_what_was_said():
    desk = Desk()
    for grant, calls in (("write", 1), ("read", 40)):
        for _ in range(calls):
            desk.want(grant, content="x" * 70_000)
            desk.tell(m.Returned("y" * 50_000))
        desk.tell(m.Thought("The plan", Usage(), NOON))
        desk.tell(m.Replied("The plan"))
        now = Turn(number=9, state="running", message="And?", started_at=NOON)
        told = recall.lines([now, desk.turn], digest=False)
        assert [line.text for line in told if not line.call] == ["Go", "The plan", "And?"]
        assert len(told) == (4 if calls == 1 else 3)


def test_a_session_is_as_old_as_its_first_message():
    desk = Desk()
    desk.wait(hours=1)
    assert [desk.chat(), desk.chat()] == [None, None]


def test_nobody_is_asked_about_a_call_that_cannot_be_made():
    desk = Desk()
    desk.tell(m.Message("Go"))
    desk.tell(m.Wanted(a_call("bash"), unfit="It was cut short."))
    assert (desk.turn.calls[0].code, desk.states) == ("agent.invalid", ("running", "running"))


def test_a_schedule_fires_once_for_all_that_it_missed_and_follows_an_edit():
    daily = make(schedule={"cron": "0 8 * * *", "timezone": "Asia/Tokyo"})
    first, due = schedule.look(None, daily, "UTC", NOON)
    assert (first.at, due) == (NOON.replace(hour=23), None)
    assert schedule.look(first, daily, "UTC", NOON + timedelta(hours=1)) == (first, None)
    later = NOON + timedelta(days=5)
    after, due = schedule.look(first, daily, "UTC", later)
    assert (after.at, due) == (later.replace(hour=23), first.at)
    edited, due = schedule.look(first, make(schedule={"cron": "0 13 * * *"}), "UTC", NOON)
    assert (edited.at, due) == (NOON.replace(hour=13), None)
    off = daily.model_copy(update={"enabled": False})
    assert schedule.look(first, off, "UTC", later) == (None, None)


class AnyOrder(RuleBasedStateMachine):
    """The model, a person, the clock and crashes, in any order."""

    def __init__(self):
        super().__init__()
        self.desk = Desk(approvals={"ask_first": ["edit"]}, limits={"always_on": True})
        self.approved, self.gates, self.ends = set(), [], {}

    @rule(on_timeout=st.sampled_from(["skip", "deny"]))
    def message(self, on_timeout):
        if self.desk.turn is None:
            asking = {"ask_first": ["edit"], "on_timeout": on_timeout}
            self.desk.agent = make(approvals=asking, limits={"always_on": True})
        self.desk.tell(m.Message("Go"))

    @rule(grant=st.sampled_from(["bash", "edit", "read", "sfg.get_run"]), number=st.integers(0, 3))
    def want(self, grant, number):
        self.message("deny" if number % 2 else "skip")
        self.desk.tell(m.Wanted(a_call(grant, number=number)))
        if self.desk.turn and (gate := self.desk.turn.open_gate) and gate not in self.gates:
            self.gates.append(gate)

    @precondition(lambda self: self.gates)
    @rule(answer=st.sampled_from(["approve", "reject"]), back=st.sampled_from([1, 1, 1, 2, 3]))
    def decide(self, answer, back):
        desk, gate = self.desk, self.gates[max(-back, -len(self.gates))]
        is_pending = desk.turn.open_gate == gate and desk.now < desk.turn.expires_at
        counts = is_pending and (answer == "reject" or desk.standing == "enabled")
        assert (desk.decide(answer, gate) is None) == counts
        if counts and answer == "approve":
            self.approved.add(gate.subject)

    @rule(event=st.sampled_from([None, None, m.Returned("ok"), m.Replied("Done"), m.Left()]))
    def holder(self, event):
        self.desk.tell(event)

    @rule()
    def stop(self):
        self.desk.tell(m.Stopped(PERSON), holder=False)

    @rule(minutes=st.sampled_from([1, 29, 30]))
    def time_passes(self, minutes):
        self.desk.now += timedelta(minutes=minutes)

    @rule(standing=st.sampled_from(["enabled", "enabled", "disabled", "archived"]))
    def edit_agent(self, standing):
        self.desk.standing = standing

    @rule()
    def crash(self):
        self.desk.restart()

    @rule()
    def restart(self):
        desk = self.desk
        pending = desk.turn and desk.turn.open_gate and desk.now < desk.turn.expires_at
        desk.restart()
        desk.tell(None, holder=False)
        assert not pending or desk.turn.open_gate, "a restart lost an approval"

    @rule()
    def look_twice(self):
        self.desk.tell(None)
        before = self.desk.state, len(self.desk.executed)
        self.desk.tell(None)
        assert (self.desk.state, len(self.desk.executed)) == before

    @invariant()
    def nothing_runs_unapproved_ungranted_or_twice(self):
        executed = self.desk.executed
        assert all(s.call.grant == "read" or s.call.digest in self.approved for s in executed)
        gates = [step.gate.id for step in executed if step.gate]
        assert len(gates) == len(set(gates))

    @invariant()
    def a_finished_turn_is_final_and_leaves_nothing_pending(self):
        if (turn := self.desk.turn) is None:
            return
        session = self.desk.state.session
        pending = [step for step in turn.calls if step.gate and step.gate.state == "open"]
        assert len(pending) == (turn.state == "waiting")
        assert session.state == ("open" if turn.ended else turn.state)
        if turn.ended:
            assert (turn.open_call, turn.expires_at, session.lease) == (None, None, None)
        if turn.ended or turn.number in self.ends:
            assert self.ends.setdefault(turn.number, turn) == turn


AnyOrder.TestCase.settings = settings(max_examples=150, stateful_step_count=40)
TestAnyOrder = AnyOrder.TestCase
