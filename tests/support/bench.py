"""The run reconciler on a bench: the test plays the clock, the executor and the people."""

from datetime import UTC, datetime, timedelta

from sfg.catalog.manifest import Manifest
from sfg.gitstore import records
from sfg.gitstore.inbox_records import DecisionEntry, OrderEntry
from sfg.gitstore.records import CheckResult, Envelope, LoopVerdict, Merged, Usage, Verification
from sfg.reconcilers import messages as m
from sfg.reconcilers.run import PATIENCE, decide
from support.catalogs import compiled, pipeline_file

PERSON = records.Origin(route="inbox", author="Test User")
BASE = "b" * 40
ITEM = {"$ref": "#/schemas/Item"}
SCHEMAS = {"Item": {"type": "object"}}


def clone_chain(mode="parallel", command="true", child="true", join="true", **keys):
    items = {"type": "object", "properties": {"items": {"type": "array", "items": dict(ITEM)}}}
    emitter = {"clone_cap": 3, "clone_mode": mode, "io": {"output": {"schema": items}}, **keys}
    return [
        {"id": "list", "entry": True, "run": command, "route": [{"to": "each"}], **emitter},
        {"id": "each", "run": child, "io": {"input": {"schema": ITEM}}, "route": [{"to": "join"}]},
        {"id": "join", "run": join},
    ]


def loop(to, max_replays=1, then="require_continue", session="new_session"):
    keys = {"max_replays": max_replays, "on_max_replays": then, "replay_session": session}
    return {"type": "loop", "to": to, **keys}


class Bench:
    def __init__(self, stages, request=None, slots=4, home="local", **manifest):
        """`stages` may be a whole plan."""
        self.plan = stages
        if isinstance(stages, list):
            self.plan = compiled(pipeline_file(stages, schemas=SCHEMAS, model="openai/m"))
        self.manifest = Manifest.model_validate(manifest)
        self.now = datetime(2026, 3, 1, 12, tzinfo=UTC)
        self.lease = records.Lease(holder="first", pid=1)
        self.slots, self.others_today, self.conflicts = slots, Usage(), ()
        self.running, self.starts, self.actions, self.notes = {}, [], [], []
        self.ancestry = {BASE: {BASE}}
        self._merges, self.offline, self.recipes = {}, False, {}
        run = records.RunRecord(
            id="r",
            state="queued",
            request=request,
            origin=PERSON,
            home=home,
            catalog_commit=BASE,
            base=BASE,
            created_at=self.now,
        )
        self.state = records.RunState(run)
        self.tell()

    @property
    def run(self):
        return self.state.run

    @property
    def states(self):
        return {stage.id: self.state.stage(stage.id).state for stage in self.plan.stages}

    @property
    def open_gates(self):
        return [gate for gate in self.state.gates.values() if gate.state == "open"]

    def commit(self, *parents):
        made = f"{len(self.ancestry):07x}".ljust(40, "0")
        self.ancestry[made] = {made}.union(*(self.ancestry[parent] for parent in parents))
        return made

    def _merge(self, action):
        if action.commits not in self._merges:
            self._merges[action.commits] = Merged(
                commit=self.commit(*action.commits), conflicts=self.conflicts
            )
        return self._merges[action.commits]

    def tell(self, *events):
        situation = m.Situation(
            now=self.now,
            manifest=self.manifest,
            lease=self.lease,
            may_work=True,
            slots=self.slots - len(self.running),
            patience=PATIENCE,
            offline=self.offline,
            others_today=self.others_today,
            recipes=self.recipes,
        )
        decision = decide(
            self.plan, self.state, events, situation, self._merge, lambda _: m.Published(True, None)
        )
        self.state, self.actions = decision.state, decision.actions
        self.notes += decision.notes
        for action in decision.actions:
            if isinstance(action, m.Start):
                assert action.stage not in self.running
                self.running[action.stage] = action
                self.starts.append(action)
        return decision

    def end(self, stage, state, **fields):
        start = self.running.pop(stage)
        fields.setdefault("snapshot", self.commit(start.input))
        self.ended = m.Ended(stage, start.attempt, m.Outcome(state=state, **fields))
        return self.tell(self.ended)

    def succeed(self, stage, payload=None, *, back=False, **fields):
        edge, verdict = self.plan.definition(stage).loop, None
        if edge is not None:
            verdict = (
                LoopVerdict(action="send_back", target=edge.to)
                if back
                else LoopVerdict(action="continue")
            )
        envelope = Envelope(
            status="success",
            summary=stage,
            artifacts=(),
            payload=payload or {},
            feedback_loop=verdict,
        )
        return self.end(stage, "succeeded", envelope=envelope, **fields)

    def fail(self, stage, reason="command_failed", **fields):
        return self.end(stage, "failed", reason=reason, message="It broke.", **fields)

    def miss(self, stage, evidence="", **fields):
        check = CheckResult(
            id="c", type="command", state="failed", message="Missed.", evidence=evidence
        )
        return self.fail(
            stage, "verify_failed", verify=Verification(state="failed", checks=(check,)), **fields
        )

    def finish(self):
        while self.running:
            self.succeed(next(iter(self.running)))

    def spend(self, stage, **usage):
        self.tell(m.Spent(stage, self.running[stage].attempt, Usage(calls=1, **usage)))

    def answer(self, gate, answer, note=None, subject=None):
        subject = subject or self.state.gates[gate].subject
        entry = DecisionEntry(run="r", gate=gate, subject=subject, answer=answer, note=note)
        return self.tell(m.Decided(entry, PERSON))

    def order(self, verb, stage=None, **fields):
        return self.tell(m.Ordered(OrderEntry(run="r", verb=verb, stage=stage, **fields), PERSON))

    def submit(self, stage):
        given = self.state.stage(stage).given.commit
        code = self.commit(given)
        work = records.Handiwork(given=given, code=code, parcel=code)
        return self.order("submit", stage, handiwork=work)

    def wait(self, **duration):
        self.now += timedelta(**duration)
        return self.tell()

    def crash(self):
        """Another controller takes over, and salvages what was running."""
        self.lease = records.Lease(holder=f"{self.lease.holder}+", pid=1)
        orphans = list(self.running)
        assert {a.stage for a in self.tell().actions if isinstance(a, m.Salvage)} == set(orphans)
        for stage in orphans:
            self.end(stage, "interrupted", reason="interrupted")
