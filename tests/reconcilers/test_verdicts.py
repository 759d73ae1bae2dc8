"""Verdicts, targeted repair, escalations, skips, recipes and `until`, on pipelines of no pack."""

from datetime import timedelta

import pytest
from msgspec.structs import replace

from sfg.catalog.approvers import Approval
from sfg.reconcilers import recipes
from sfg.reconcilers.forecast import next_steps
from support.bench import Bench
from support.shop import blocked, gate

STREAMS = {"api": {"paths": ["api/"]}, "web": {"paths": ["web/"]}}
ASKS = gate("ESCALATE", decision_needed="Tabs or spaces?")
RULING = {"decision": "Spaces.", "class": "formatting"}


def stages(**verdict):
    verdict = {"repair": "make", "escalate_to": "rule"} | verdict
    make = {"run": "x", "workstreams": STREAMS, "writes": "tests/"}
    return [
        {"id": "size", "entry": True, "run": "x", "skips": True, "route": [{"to": "make"}]},
        {"id": "make", **make, "route": [{"to": "lint"}]},
        {"id": "lint", "run": "x", "route": [{"to": "judge"}]},
        {"id": "judge", "run": "x", "verdict": verdict, "route": [{"to": "ship"}]},
        {"id": "ship", "run": "x", "consequential": True},
        {"id": "rule", "run": "x", "on_call": True},
    ]


def at_the_verdict(request=None, skip=None, **verdict):
    bench = Bench(stages(**verdict), request)
    bench.succeed("size", {"skip": skip or {}})
    return mended(bench)


def mended(bench):
    while bench.running and "judge" not in bench.running:
        bench.succeed(next(iter(bench.running)))
    return bench


def told(bench):
    """The blockers that each running attempt was given."""
    replays = {name: start.brief.replay for name, start in bench.running.items()}
    return {name: [b["text"] for b in r.context["blockers"]] for name, r in replays.items()}


def forecast(bench):
    return next_steps(bench.plan, bench.state, is_held=bool(bench.run.lease), has_mail=False)


@pytest.mark.parametrize("status", ["PASS", "WARN"])
def test_pass_and_warn_advance(status):
    bench = at_the_verdict()
    bench.succeed("judge", gate(status))
    bench.answer("ship-1", "approve")
    assert bench.states["rule"] == "pending"
    bench.finish()
    assert (bench.run.state, bench.states["rule"]) == ("succeeded", "skipped")


@pytest.mark.parametrize(
    "payload",
    [
        {},
        gate("FAILED"),
        gate("pass"),
        gate("FAIL"),
        gate("ESCALATE"),
        gate(blockers=["It is broken."]),
        gate(blockers="none"),
        gate(failures=1),
        gate(),
    ],
)
def test_a_verdict_that_is_malformed_or_contradicts_itself_advances_nothing(payload):
    bench = at_the_verdict(pass_if={"field": "failures", "op": "eq", "value": 0})
    bench.succeed("judge", payload)
    assert (bench.run.state, bench.run.reason) == ("failed", "invalid_envelope")
    assert not bench.state.gates


@pytest.mark.parametrize(
    ("blocker", "owners"),
    [
        ({"file": "api/a.py"}, ["api"]),
        ({"file": "./web\\a.js"}, ["web"]),
        ({"file": "api/a.py", "workstream": "web"}, ["api"]),
        ({"workstream": "web"}, ["web"]),
        ({"file": "tests/a.py", "workstream": "web"}, ["web"]),
        ({"file": "tests/a.py"}, ["api", "web"]),
        ({"workstream": "nobody"}, ["api", "web"]),
        ({}, ["api", "web"]),
    ],
)
def test_a_blocker_goes_to_whoever_owns_it(blocker, owners):
    bench = at_the_verdict()
    bench.succeed("judge", blocked("Wrong.", **blocker))
    assert told(bench) == {f"make~{name}": ["Wrong."] for name in owners}


def test_the_others_keep_their_results_and_the_checks_run_again():
    bench = at_the_verdict()
    [kept] = bench.state.stage("make~web").passes
    bench.succeed("judge", gate("FAIL", blockers=[{"text": "A", "file": "api/a"}, "B"]))
    assert told(bench) == {"make~api": ["A", "B"]}
    assert bench.running["make~api"].input == bench.state.stage("judge").last.snapshot
    mended(bench)
    assert [start.stage for start in bench.starts[5:]] == ["make~api", "lint", "judge"]
    assert bench.state.stage("make~web").passes == (kept,)
    assert kept in bench.ancestry[bench.running["judge"].input]


@pytest.mark.parametrize(
    ("payload", "reason"),
    [
        (blocked("Wrong.", file="docs/a.md"), "no_owner"),
        (blocked("Wrong.", file="../a.md"), "no_owner"),
        (blocked("Sign the contract.", needs_person=True), "external_blocked"),
        (blocked("Too risky.") | {"reason": "stoplist"}, "stoplist"),
        (gate(veto=True), "vetoed"),
        (gate("FAIL", veto=True, blockers=["A", {"text": "B", "needs_person": True}]), "vetoed"),
    ],
)
def test_what_no_repair_can_clear_halts(payload, reason):
    bench = at_the_verdict({"allow_stages": ["ship"]})
    bench.succeed("judge", payload)
    assert (bench.run.state, bench.run.reason, len(bench.starts)) == ("failed", reason, 5)
    assert forecast(bench)[0].failure_class == "external-blocked"


@pytest.mark.parametrize(
    ("rounds", "reason"),
    [
        ([("Took 3s", "1"), ("Took 4s", "2")], "not_converging"),
        ([("A", "same"), ("B", "same")], "not_converging"),
        ([("A", "1"), ("B", "2"), ("C", "3")], "repairs_exhausted"),
    ],
)
def test_repairs_are_bounded_and_a_person_can_grant_more(rounds, reason):
    bench = at_the_verdict({"auto_rule": ["formatting"]})
    for text, files in rounds:
        mended(bench).succeed("judge", blocked(text, file="api/a"), blamed=files)
    assert (bench.run.reason, bench.state.gates) == (reason, {})
    assert forecast(bench)[0].failure_class == "convergence-exhausted"
    bench.order("retry")
    bench.succeed("judge", blocked("D", file="api/a"))
    assert told(bench) == {"make~api": ["D"]}


def test_a_skipped_stage_says_why_and_the_work_goes_on_past_it():
    bench = at_the_verdict(skip={"make~web": "No page changes.", "lint": "Only prose."})
    assert [start.stage for start in bench.starts] == ["size", "make~api", "judge"]
    assert bench.state.stage("lint").message == "Only prose."
    assert bench.state.stage("make~api").passes == (bench.running["judge"].input,)
    bench.succeed("judge", blocked("The page is wrong after all.", file="web/a"))
    assert list(bench.running) == ["make~web"]


def test_only_a_stage_with_skips_can_skip_another():
    bench = Bench(stages())
    bench.succeed("size")
    for name in ("make~api", "make~web", "lint"):
        bench.succeed(name, {"skip": {"judge": "Trust me."}})
    assert list(bench.running) == ["judge"]


def escalated(ruling, request=None):
    bench = at_the_verdict(request)
    bench.succeed("judge", ASKS)
    assert bench.running["rule~1"].input == bench.state.stage("judge").last.snapshot
    bench.succeed("rule~1", ruling)
    return bench


@pytest.mark.parametrize(("answer", "decision"), [("approve", "Spaces."), ("Tabs.", "Tabs.")])
def test_a_ruling_waits_for_a_person_and_passes_nothing_by_itself(answer, decision):
    bench = escalated(RULING)
    [step] = forecast(bench)
    assert (step.failure_class, step.why) == (
        "judgment-gate",
        "Tabs or spaces? Proposed (formatting): Spaces.",
    )
    assert step.then == ("judge",)
    bench.answer("judge-1", "No")
    assert "ambiguous" in bench.open_gates[0].refusals[0]
    bench.answer("judge-1", answer)
    [ruling] = bench.running["judge"].rulings
    assert (ruling["decision"], ruling["by"]) == (decision, "Test User")


def test_a_rulings_fixes_go_to_their_owner_and_a_refusal_stops_the_run():
    ruling = RULING | {"fixes": [{"text": "Indent it.", "file": "web/a"}]}
    taken, refused = escalated(ruling), escalated(ruling)
    taken.answer("judge-1", "approve")
    refused.answer("judge-1", "reject")
    assert (told(taken), refused.run.reason) == ({"make~web": ["Indent it."]}, "declined")


def test_auto_rule_applies_a_listed_class_once_for_a_stage_and_never_the_ceiling():
    bench = escalated(RULING, {"auto_rule": ["formatting"]})
    first = bench.state.gates["judge-1"]
    assert (first.authority, first.decided.author) == ("auto_rule", "Test User")
    assert (first.ruling.category, first.decided_at) == ("formatting", bench.now)
    bench.succeed("judge", ASKS)
    bench.succeed("rule~2", RULING)
    assert [waiting.id for waiting in bench.open_gates] == ["judge-2"]
    bench.answer("judge-2", "approve")
    bench.succeed("judge", gate())
    assert [waiting.kind for waiting in bench.open_gates] == ["grant"]


def test_neither_auto_rule_nor_handiwork_gets_round_an_approval():
    bench = at_the_verdict({"auto_rule": ["formatting"]})
    two = {"approval": Approval(count=2)}
    bench.plan = bench.plan.with_stages(
        stage.model_copy(update=two) if stage.id == "judge" else stage
        for stage in bench.plan.stages
    )
    bench.succeed("judge", ASKS)
    bench.succeed("rule~1", RULING)
    bench.answer("judge-1", "approve")
    bench.submit("judge")
    [waiting] = bench.open_gates
    assert (waiting.id, waiting.quorum.count, bench.running) == ("judge-1", 2, {})


@pytest.mark.parametrize("ruling", [{"decision": "Spaces."}, RULING | {"class": "scope"}])
def test_auto_rule_leaves_other_classes_to_a_person(ruling):
    assert escalated(ruling, {"auto_rule": ["formatting"]}).run.state == "waiting"


@pytest.mark.parametrize(
    ("ruling", "said"),
    [
        (RULING | {"cannot_decide": "authority", "question": "May I?"}, "a permission"),
        (RULING | {"cannot_decide": "information", "question": "Is it?"}, "a fact"),
        (RULING | {"cannot_decide": "value", "question": "Which?"}, "a trade-off"),
        ({"class": "formatting"}, "Tabs or spaces?"),
    ],
)
def test_with_no_decision_only_a_persons_own_words_go_on(ruling, said):
    bench = escalated(ruling, {"auto_rule": ["formatting"]})
    bench.answer("judge-1", "approve")
    [waiting] = bench.open_gates
    assert said in waiting.message
    assert "No ruling is proposed" in waiting.refusals[0]
    bench.answer("judge-1", "Tabs.")
    bench.succeed("judge", gate())
    bench.answer("ship-1", "approve")
    bench.finish()
    assert bench.run.state == "succeeded"


@pytest.mark.parametrize(
    ("most", "text", "is_applied"), [(1, "B", False), (2, "A", False), (2, "B", True)]
)
def test_auto_rule_does_not_prolong_repairs_that_are_getting_nowhere(most, text, is_applied):
    bench = at_the_verdict({"auto_rule": ["formatting"]}, max_repairs=most)
    bench.succeed("judge", blocked("A"))
    mended(bench).succeed("judge", ASKS | {"blockers": [text]})
    bench.succeed("rule~1", RULING)
    assert (bench.state.gates["judge-1"].state == "answered") == is_applied


@pytest.mark.parametrize(("answer", "state"), [("approve", "running"), ("reject", "cancelled")])
def test_until_stops_after_a_stage(answer, state):
    bench = at_the_verdict({"until": "make"})
    assert (bench.run.state, bench.states["lint"]) == ("waiting", "pending")
    assert set(bench.state.stage("make").passes) <= bench.ancestry[bench.open_gates[0].subject]
    bench.answer("until-1", answer)
    assert bench.run.state == state


def test_a_retry_starts_at_the_workstream_that_called_for_a_person():
    bench = at_the_verdict()
    bench.succeed("judge", blocked("No key.", needs_person=True, stage="make", workstream="web"))
    bench.order("retry")
    mended(bench)
    assert [start.stage for start in bench.starts[5:]] == ["make~web", "lint", "judge"]


@pytest.mark.parametrize("first", [blocked("A hole.") | {"veto": True}, blocked("A hole.")])
def test_a_judge_that_asked_for_a_repair_is_not_skipped_until_it_has_accepted_one(first):
    size, make, lint, *rest = stages()
    bench = Bench([size, make, lint | {"skips": True}, *rest])
    mended(bench).succeed("judge", first)
    for leg in list(bench.running):
        bench.succeed(leg)
    bench.succeed("lint", {"skip": {"judge": "Nothing calls for it now."}})
    assert list(bench.running) == ["judge"]


def test_until_lets_the_stages_own_repairs_finish():
    bench = at_the_verdict({"until": "judge", "allow_stages": ["ship"]})
    bench.succeed("judge", blocked("A"))
    mended(bench).succeed("judge", gate())
    assert (list(bench.state.gates), bench.running) == (["until-1"], {})


def test_a_repair_that_worked_is_shown_to_later_runs_that_fail_in_the_same_way():
    first = at_the_verdict({"allow_stages": ["ship"]})
    first.succeed("judge", blocked("A", file="api/a", kind="off-by-one"))
    assert first.run.recipes == ()
    mended(first).succeed("judge", gate())
    first.finish()

    shown = {}
    for kind in ("Off by one", "leak"):
        later = at_the_verdict()
        later.recipes = recipes.known_to(later.run, [first.run])
        later.succeed("judge", blocked("B", file="web/b", kind=kind))
        shown[kind] = [(r.problem, r.commit) for r in later.running["make~web"].recipes]
    assert shown == {"Off by one": [("A", first.state.stage("make~api").last.snapshot)], "leak": []}

    assert not recipes.known_to(later.run, [replace(first.run, state="failed")])
    assert not recipes.known_to(replace(later.run, home="remote"), [first.run])
    alongside = replace(later.run, created_at=first.now - timedelta(seconds=1))
    assert not recipes.known_to(alongside, [first.run])


def test_next_says_what_is_running_what_failed_and_when_it_is_done():
    bench = Bench(stages(), {"allow_stages": ["ship"]})
    assert [(step.action, step.stage) for step in forecast(bench)] == [("wait", "size")]
    bench.fail("size", "missing_envelope")
    assert [(s.action, s.failure_class) for s in forecast(bench)] == [("mend", "structural-input")]
    bench.order("retry")
    bench.fail("size", "host_crashed")
    assert [(s.action, s.failure_class) for s in forecast(bench)] == [("wait", "transient")]
    bench.wait(minutes=1)
    mended(bench).succeed("judge", gate())
    bench.finish()
    assert [step.action for step in forecast(bench)] == ["done"]
