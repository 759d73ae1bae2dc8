"""Walking a pipeline on the real reconciler, with made-up outcomes. Nothing runs."""

from collections import Counter, deque
from datetime import datetime, timedelta
from typing import Any, NamedTuple

from msgspec.structs import replace

from sfg.catalog.manifest import Manifest
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.reasons import Reason
from sfg.catalog.samples import sample
from sfg.catalog.scenario import Scenario, Scene
from sfg.gitstore import answers, records
from sfg.gitstore.inbox_records import DecisionEntry, OrderEntry
from sfg.gitstore.records import Envelope, Gate, LoopVerdict, Merged, Origin, RunState
from sfg.reconcilers import messages as m
from sfg.reconcilers.run import decide

_COMMIT = "0" * 40
_SIMULATOR = Origin(route="cli", author="the simulation")
# Unless the scenario says otherwise, people agree, and a simulation comes to an end.
_USUAL_ANSWERS = {"recovery": "stop", "loop": "continue"}
_UNOPPOSED = {"blockers": [], "veto": False}
_MOST_ATTEMPTS = 10_000


class Simulation(NamedTuple):
    state: RunState
    timeline: list[str]


def simulate(plan: Plan, manifest: Manifest, scenario: Scenario, now: datetime) -> Simulation:
    totals = records.Totals(stages=len(plan.stages))
    state = RunState(
        records.RunRecord(
            id="simulation",
            pipeline=plan.id,
            state="queued",
            origin=_SIMULATOR,
            catalog_commit=_COMMIT,
            base=_COMMIT,
            totals=totals,
            created_at=now,
        )
    )
    lease, timeline = records.Lease(holder="simulation", pid=0), list[str]()
    running, asked = deque[m.Start](), Counter[str]()
    events: list[m.Event] = []
    while True:
        slots = manifest.concurrency.stages - len(running)
        situation = m.Situation(
            now=now,
            manifest=manifest,
            lease=lease,
            may_work=True,
            slots=slots,
            patience=timedelta.max,
        )
        decision = decide(
            plan,
            state,
            events,
            situation,
            lambda _: Merged(commit=_COMMIT),
            lambda _: m.Published(False, None),
        )
        state = decision.state
        timeline += decision.notes
        running += (action for action in decision.actions if isinstance(action, m.Start))
        gate = next((gate for gate in state.gates.values() if gate.state == "open"), None)
        if state.run.totals.attempts > _MOST_ATTEMPTS or asked.total() > _MOST_ATTEMPTS:
            return Simulation(state, [*timeline, "The scenario never lets the run end."])
        if running:
            start = running.popleft()
            events = [
                m.Ended(
                    start.stage,
                    start.attempt,
                    _outcome(start, _scene(scenario, start.stage, start.attempt)),
                )
            ]
        elif gate is not None and not (gate.refusals or state.run.ended):
            asked[gate.id] += 1
            events = [_decision(state, gate, scenario)]
            # One answer stands for all the people whom the gate asks for.
            state = replace(state, gates={**state.gates, gate.id: replace(gate, quorum=None)})
        else:
            return Simulation(state, timeline)


def _scene(scenario: Scenario, stage: str, attempt: int) -> Scene:
    scenes = scenario.get(stage) or scenario.get(stage.partition("~")[0]) or [Scene()]
    return scenes[min(max(attempt, 1), len(scenes)) - 1]


def _outcome(start: m.Start, scene: Scene) -> m.Outcome:
    stage, verdict = start.definition, None
    if scene.feedback_loop is not None:
        verdict = LoopVerdict(**dict(scene.feedback_loop))
    elif stage.loop is not None and scene.status == "success":
        verdict = LoopVerdict(action="continue")
    payload = _usual_payload(stage) if scene.payload is None else scene.payload
    envelope = Envelope(
        status=scene.status,
        summary=scene.summary,
        artifacts=(),
        payload=payload,
        feedback_loop=verdict,
    )
    if scene.status == "failure":
        return m.Outcome(
            state="failed",
            reason=Reason.REPORTED_FAILURE,
            message=scene.summary,
            envelope=envelope,
            snapshot=_COMMIT,
        )
    if not scene.failed_checks:
        return m.Outcome(state="succeeded", envelope=envelope, snapshot=_COMMIT)
    # Each attempt differs from the last, or every repair would count as getting nowhere.
    said = f"Simulated in attempt {start.attempt}."
    misses = [
        records.CheckResult(id=name, type="simulated", state="failed", message=said)
        for name in scene.failed_checks
    ]
    return m.Outcome(
        state="failed",
        reason=Reason.VERIFY_FAILED,
        message=f"Check {', '.join(scene.failed_checks)} failed.",
        envelope=envelope,
        verify=records.Verification(state="failed", checks=tuple(misses)),
        snapshot=f"{start.attempt:040x}",
    )


def _usual_payload(stage: Stage) -> dict[str, Any]:
    """One that fits the schema, and that lets the work go on where the controller acts on it."""
    payload = sample(stage.output_schema)
    payload = payload if isinstance(payload, dict) else {}
    if stage.verdict:
        status = "WARN" if payload.get("status") == "WARN" else "PASS"
        unopposed = {key: value for key, value in _UNOPPOSED.items() if key in payload}
        return payload | unopposed | {"status": status}
    return {"decision": "Simulated."} | payload if stage.on_call else payload


def _decision(state: RunState, gate: Gate, scenario: Scenario) -> m.Event:
    stage = state.stage(gate.stage or "")
    if gate.kind == "manual" and stage.given is not None:
        work = records.Handiwork(given=stage.given.commit, code=_COMMIT, parcel=_COMMIT)
        order = OrderEntry(run=state.run.id, verb="submit", stage=stage.id, handiwork=work)
        return m.Ordered(order, _SIMULATOR)
    # A grant comes before its attempt, and every other gate after.
    scene = _scene(scenario, stage.id, len(stage.attempts) + (gate.kind == "grant"))
    # An `ask` stage's answer is for its question, and not for a loop's gate that follows.
    is_second = gate.kind == "loop" and scene.answer not in ("extend", "continue", "abandon")
    usual = _USUAL_ANSWERS.get(gate.kind, answers.example(gate))
    answer = usual if scene.answer is None or is_second else scene.answer
    entry = DecisionEntry(run=state.run.id, gate=gate.id, subject=gate.subject, answer=answer)
    return m.Decided(entry, _SIMULATOR)
