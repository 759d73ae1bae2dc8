"""The real tracks on the pure reconciler, with random verdicts, crashes and people. Seeded."""

import random
from collections import Counter

import pytest

from sfg.reconcilers.messages import Start, Stop
from support.bench import Bench
from support.shop import PARTS, blocked, gate, part_of, track

TRACKS = ("full", "quick", "nano", "loop", "config-only", "dep-update", "hotfix")
OPTIONAL = ("build~site", "security-review", "verification", "acceptance", "plan-approval")
RULINGS = (
    {"decision": "So.", "class": "naming"},
    {"decision": "So.", "class": "naming", "fixes": [{"text": "Do.", "file": "site/a"}]},
    {"cannot_decide": "value", "question": "Which?"},
)


class History(Bench):
    def tell(self, *events):
        decision = super().tell(*events)
        assert self.running or self.run.ended or self.open_gates, "it neither ends nor waits"
        assert super().tell().state is decision.state, "a second pass changed something"
        self.actions = decision.actions
        for start in (action for action in decision.actions if isinstance(action, Start)):
            if start.stage == "sign-off":
                self.check_all_have_judged(start)
        return decision

    def check_all_have_judged(self, start):
        """Nothing is signed off on a verdict that failed, or that saw an older build."""
        built = set(self.state.stage("build").passes)
        assert built <= self.ancestry[start.input]
        for name in self.plan.ancestors("sign-off") & self.plan.descendants("build"):
            for stage in map(self.state.stage, self.state.stage(name).clones or [name]):
                if stage.reason != "not_needed":
                    assert stage.state == "succeeded"
                    assert stage.envelope.payload["status"] == "PASS"
                    assert built <= self.ancestry[stage.last.input], f"{stage.id} is stale"


def payload_for(stage, name, rng):
    if stage.on_call:
        return rng.choice(RULINGS)
    usual = part_of(name)[1] if {name, stage.id} & PARTS.keys() else gate()
    if stage.skips:
        usual = usual | {"skip": dict.fromkeys(rng.sample(OPTIONAL, rng.randint(0, 1)), "Why.")}
    if stage.verdict is None or rng.random() < 0.8:
        return usual
    whose = rng.choice([{"file": "shop/a"}, {"file": "site/a"}, {}, {"stage": "peer-review"}])
    asks = {"status": "ESCALATE", "decision_needed": "Which?"}
    fails = blocked(rng.choice("ABCDEF"), **whose)
    return usual | rng.choice([asks, fails | asks, *[fails] * 3 * bool(stage.verdict.repair)])


def play(plan, seed):
    rng = random.Random(seed)
    request = {"auto_rule": ["naming"], "until": rng.choice([None, "build", "qa"])}
    bench = History(plan, request, slots=rng.randint(1, 4))
    for step in range(1000):
        if step < 60 and rng.random() < 0.05:
            ended = sorted(s.id for s in bench.state.stages.values() if s.ended)
            bench.order("retry", rng.choice(ended)) if ended and step % 2 else bench.crash()
        elif bench.open_gates and (not bench.running or rng.random() < 0.3):
            waiting = rng.choice(bench.open_gates)
            bench.answer(waiting.id, rng.choice(["approve", "Like this."]))
        elif bench.running:
            name = rng.choice(sorted(bench.running))
            stage = plan.definition(name)
            if Stop(name) in bench.actions:
                bench.end(name, "interrupted")
            else:
                unchanged = {"snapshot": bench.running[name].input} if stage.discard else {}
                bench.succeed(name, payload_for(stage, name, rng), **unchanged)
        else:
            break
    assert bench.run.ended, "it never ends"
    assert bench.run.reason in (None, "not_converging", "repairs_exhausted"), bench.run.message
    return bench


@pytest.mark.parametrize("name", TRACKS)
def test_any_history_ends_and_signs_off_only_what_all_have_passed(name):
    plan, seen = track(name), Counter()
    for seed in range(25):
        try:
            bench = play(plan, seed)
        except Exception as error:
            error.add_note(f"seed {seed}")
            raise
        seen.update([bench.run.state, *(g.authority for g in bench.state.gates.values())])
        seen["repair"] += any(stage.sent_back for stage in bench.state.stages.values())
    assert all(seen[what] for what in ("succeeded", "auto_rule", "repair"))
