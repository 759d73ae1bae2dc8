"""A run's records while a decision is being made. The phases edit this, and nothing else."""

from itertools import pairwise
from typing import Any

from msgspec.structs import replace

from sfg.catalog.plan import Plan
from sfg.catalog.reasons import Reason
from sfg.gitstore.records import (
    Answer,
    Brief,
    Gate,
    GateKind,
    Merged,
    Origin,
    Quorum,
    RunState,
    StageRecord,
    StageStatus,
)
from sfg.reconcilers.messages import Action, Decision, Merge, Situation

# A spent loop and a ruling could each let past what the stage's own gate would not.
_UNDER_APPROVAL = ("ask", "grant", "loop", "escalation")


class Draft:
    def __init__(self, plan: Plan, state: RunState, situation: Situation) -> None:
        self.plan, self.situation, self.now = plan, situation, situation.now
        self.before = state
        self.run = state.run
        self.stages = dict(state.stages)
        self.gates = dict(state.gates)
        self.notes: list[str] = []
        self.actions: list[Action] = []
        self.durable = False
        self.ready: list[str] = []
        """The pending stages and clones that their parents let run."""
        self.starts = 0
        self.needs_remote = False
        """Something was left undone because the remote is out of reach."""
        self._edited = False

    @property
    def state(self) -> RunState:
        return RunState(self.run, self.stages, self.gates)

    @property
    def changed(self) -> bool:
        return self._edited or self.run is not self.before.run

    def stage(self, stage_id: str) -> StageRecord:
        return self.stages.get(stage_id) or StageRecord(id=stage_id, state="pending")

    def state_of(self, stage_id: str) -> StageStatus:
        return stage.state if (stage := self.stages.get(stage_id)) else "pending"

    def in_state(self, *states: StageStatus) -> list[StageRecord]:
        return [stage for stage in self.stages.values() if stage.state in states]

    def with_clones(self, stage_id: str) -> tuple[str, ...]:
        return (*self.stage(stage_id).clones, stage_id)

    def edit_run(self, **fields: Any) -> None:
        if any(getattr(self.run, name) != value for name, value in fields.items()):
            self.run = replace(self.run, **fields)

    def edit_totals(self, **fields: Any) -> None:
        self.edit_run(totals=replace(self.run.totals, **fields))

    def edit_stage(self, stage_id: str, **fields: Any) -> None:
        self.stages[stage_id] = replace(self.stage(stage_id), **fields)
        self._edited = True

    def edit_brief(self, stage_id: str, **fields: Any) -> None:
        self.edit_stage(stage_id, brief=replace(self.stage(stage_id).brief, **fields))

    def edit_attempt(self, stage_id: str, **fields: Any) -> None:
        """Edit the stage's last attempt."""
        *earlier, last = self.stage(stage_id).attempts
        self.edit_stage(stage_id, attempts=(*earlier, replace(last, **fields)))

    def edit_gate(self, gate_id: str, **fields: Any) -> None:
        self.gates[gate_id] = replace(self.gates[gate_id], **fields)
        self._edited = True

    def close_gate(self, gate_id: str, answer: Answer, by: Origin) -> None:
        self.edit_gate(gate_id, state="answered", answer=answer, decided=by, decided_at=self.now)
        self.edit_gate(gate_id, verified=by.route == "github" or by.proof is not None)

    def inputs(self, stage_id: str) -> tuple[str, ...]:
        """The code commits that the stage is to start from the merge of."""
        stage, replay = self.plan.definition(stage_id), self.stage(stage_id).brief.replay
        if replay and replay.start_from:
            return (replay.start_from,)
        parents = stage.parents
        if stage.clone_of and self.plan.by_id[stage.clone_of].clone_mode == "sequential":
            siblings = self.with_clones(stage.id)
            parents = tuple(a for a, b in pairwise(siblings) if b == stage_id) or parents
        passed = [commit for parent in parents for commit in self.stage(parent).passes]
        passed += filter(None, [self.run.updated])
        return tuple(dict.fromkeys(passed)) or (str(self.run.base),)

    def why_not_needed(self, stage_id: str) -> str | None:
        """What an earlier stage with `skips` has said of this stage, or of a leg's workstream."""
        stage = self.plan.definition(stage_id)
        name = f"{stage.id}~{stage.workstream}" if stage.workstream else stage_id
        for skipper in map(self.stage, self.plan.skippers):
            envelope = skipper.envelope if skipper.state == "succeeded" else None
            why = (envelope.payload.get("skip") or {}).get(name) if envelope else None
            if why and skipper.id in self.plan.ancestors(stage.id):
                return str(why)
        return None

    def succeed(self, stage_id: str, passes: tuple[str, ...]) -> None:
        fresh = {
            "brief": Brief(),
            "replays": 0,
            "extra_replays": 0,
            "reason": None,
            "message": None,
        }
        self.edit_stage(stage_id, state="succeeded", passes=passes, **fresh)
        self.notes.append(f"{stage_id} succeeded")

    def end_stage(
        self, stage_id: str, state: StageStatus, reason: str | None, message: str | None
    ) -> None:
        """End a stage other than by success. It passes on what it was given."""
        self._stop_waiting(stage_id)
        passes = self.inputs(stage_id)
        self.edit_stage(stage_id, state=state, reason=reason, message=message, passes=passes)
        if reason not in (Reason.HALTED, Reason.CANCELLED):
            self.notes.append(f"{stage_id} {state}: {message}")

    def again(self, stage_id: str, brief: Brief, **fields: Any) -> None:
        """Make the stage pending once more."""
        self._expire_gates(stage_id)
        fields = {"reason": None, "message": None, "passes": ()} | fields
        self.edit_stage(stage_id, state="pending", brief=brief, **fields)

    def reset(self, stage_id: str, brief: Brief) -> None:
        """Set aside all that the stage has come to, its clones too, so that it starts over.

        An attempt that still runs is called off, and its stage is reset once it has ended.
        """
        for name in self.with_clones(stage_id):
            if self._has_live_attempt(name):
                self.edit_brief(name, order="supersede")
            elif name != stage_id and not self.stage(name).ended:
                self.end_stage(
                    name, "cancelled", Reason.SUPERSEDED, "Its list is being made again."
                )
        if not self._has_live_attempt(stage_id):
            self._stop_waiting(stage_id)
            self.again(stage_id, brief, clones=(), given=None)

    def _has_live_attempt(self, stage_id: str) -> bool:
        return (last := self.stage(stage_id).last) is not None and last.state == "running"

    def _stop_waiting(self, stage_id: str) -> None:
        if (last := self.stage(stage_id).last) and last.state == "waiting":
            self.edit_attempt(stage_id, state="cancelled", ended_at=last.ended_at or self.now)
        self._expire_gates(stage_id)

    def _expire_gates(self, stage_id: str) -> None:
        """A stage's gate is open only while the stage waits at it."""
        for gate in self.open_gates():
            if gate.stage == stage_id:
                self.edit_gate(gate.id, state="expired")

    def open_gates(self) -> list[Gate]:
        return [gate for gate in self.gates.values() if gate.state == "open"]

    def add_gate(
        self, kind: GateKind, stage_id: str | None, subject: str, message: str, **fields: Any
    ) -> str:
        name, number = stage_id or (kind if kind in ("budget", "until") else "result"), 1
        while (gate_id := f"{name}-{number}") in self.gates:
            number += 1
        self.gates[gate_id] = Gate(
            id=gate_id,
            stage=stage_id,
            kind=kind,
            subject=subject,
            message=message,
            opened_at=self.now,
            state="answered" if "answer" in fields else "open",
            artifacts=self._artifacts_up_to(stage_id),
            quorum=self._quorum(stage_id) if stage_id and kind in _UNDER_APPROVAL else None,
            **fields,
        )
        self._edited = self.durable = True
        return gate_id

    def _artifacts_up_to(self, stage_id: str | None) -> dict[str, str]:
        """The stage's own, and the finished ones of the stages before it."""
        made = [(s, s.last) for s in self.stages.values() if s.last and s.last.artifacts]
        own = self.plan.definition(stage_id).id if stage_id and made else None
        before = self.plan.ancestors(own) if own else self.plan.by_id.keys()
        return {
            f"{stage.id}/{last.number}": str(last.artifacts)
            for stage, last in made
            if stage.id == stage_id
            or (stage.state == "succeeded" and stage.id.partition("~")[0] in before)
        }

    def _quorum(self, stage_id: str) -> Quorum | None:
        if (rule := self.plan.definition(stage_id).approval) is None:
            return None
        proof = self.run.origin.proof if rule.not_requester else None
        return Quorum(**dict(rule), requester=proof.names if proof else ())

    def add_granted(
        self,
        kind: GateKind,
        stage_id: str,
        subject: str,
        message: str,
        key: str,
        answer: Answer,
        **fields: Any,
    ) -> str:
        """A gate that a key of the request has answered, in the name of the request's author."""
        decided = {"decided": self.run.origin, "decided_at": self.now, "authority": key}
        fields["verified"] = self.run.origin.proof is not None
        return self.add_gate(kind, stage_id, subject, message, answer=answer, **decided, **fields)

    def wait_for_person(
        self, kind: GateKind, stage_id: str | None, subject: str, message: str, **fields: Any
    ) -> None:
        gate_id = self.add_gate(kind, stage_id, subject, message, **fields)
        self.notes.append(f"{gate_id} opened: {message}")
        if stage_id is not None:
            self.edit_stage(stage_id, state="waiting", reason=Reason.GATE_OPEN, message=message)

    def merged(self, commits: tuple[str, ...], subject: str) -> Merged | None:
        """The merge of the commits, or a person's settlement. None if it had to be asked for."""
        if len(commits) == 1:
            return Merged(commit=commits[0])
        for gate in self.gates.values():
            if gate.answer and gate.answer.commit and set(gate.merging) == set(commits):
                return Merged(commit=gate.answer.commit)
        if commits not in self.situation.merges:
            self.actions.append(Merge(commits, subject))
        return self.situation.merges.get(commits)

    def decision(self) -> Decision:
        if self._edited:
            stages = self.stages.values()
            self.edit_totals(
                stages_ended=sum(stage.ended and "~" not in stage.id for stage in stages),
                attempts=sum(len(stage.attempts) for stage in stages),
            )
        state = self.state if self.changed else self.before
        return Decision(state, self.notes, self.actions, self.durable)
