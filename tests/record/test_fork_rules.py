"""Which stages a fork shares, told from plain records."""

import pytest
from msgspec.structs import replace

from sfg.catalog import fork_plan
from sfg.catalog.briefs import ROLES
from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.manifest import Manifest
from sfg.catalog.request import Fork, Task
from sfg.catalog.submission import from_node
from sfg.gitstore import stats
from sfg.gitstore.records import Totals, Usage
from sfg.reconcilers import forking
from sfg.reconcilers.forking import CannotForkError
from support.bench import Bench, clone_chain, loop
from support.catalogs import compiled, pipeline_file
from support.project import chain, diamond

AGENT = {"system_prompt": "Work."}
FLAG = {"type": "object", "properties": {"go": {"type": "boolean"}}, "required": ["go"]}


def forked(source, start, changes=None, run_id="f", **keys):
    """A bench with the fork on it."""
    unchanged = dict.fromkeys(source.plan.by_id, ())
    plan = forking.with_shared(
        source.state, source.plan, start, unchanged | (changes or {}), **keys
    )
    fork = Bench(plan, slots=0)
    run = replace(fork.run, id=run_id, totals=Totals())
    fork.state = forking.taken_over(run, source.state, plan, with_logs=True)
    fork.remarks = " ".join(forking.remarks(run_id, source.state, source.plan, plan, start))
    fork.slots, fork.ancestry = 4, source.ancestry
    fork.tell()
    return fork


def finished(stages):
    bench = Bench(stages)
    bench.finish()
    return bench


def test_shared_stages_cost_nothing_and_name_the_run_that_did_the_work():
    source = Bench(chain(AGENT, AGENT, AGENT))
    source.spend("s1", input_tokens=5, priced_usd=1.0)
    source.finish()
    fork = forked(source, "s2")
    assert fork.running["s2"].input == source.state.stage("s1").last.snapshot
    assert list(fork.running["s2"].parents) == ["s1"]
    fork.finish()
    assert fork.state.stage("s1").last.usage == fork.run.totals.usage == Usage()
    counted = [sample.names.get("stage") for sample in stats.samples_of(fork.state, {})]
    assert [name[-2:] for name in counted if name] == ["s2", "s3"]
    again = forked(fork, "s3", run_id="g").state
    assert [again.stage(name).last.source.run for name in ("s1", "s2")] == ["r", "f"]


def test_a_side_branch_is_shared_only_if_it_ended_well_and_is_unchanged():
    source = finished(diamond("true", "true"))
    assert list(forked(source, "left").running) == ["left"]
    changed = forked(source, "left", {"right": ["`run`"]})
    assert (list(changed.running), "right" in changed.remarks) == (["left", "right"], True)
    with pytest.raises(CannotForkError, match=r"right has changed since r, in `run`.*from right"):
        forked(source, "join", {"right": ["`run`"]})

    source = Bench(diamond("true", "true"))
    source.succeed("start")
    with pytest.raises(CannotForkError, match="left is still running in r"):
        forked(source, "join")
    source.fail("right")
    source.succeed("left")
    assert list(forked(source, "left").running) == ["left", "right"]
    with pytest.raises(CannotForkError, match="right failed in r"):
        forked(source, "join")


def test_routes_that_were_taken_stay_taken():
    stages = diamond("true", "true")
    stages[0] |= {"io": {"output": {"schema": FLAG}}}
    stages[0]["route"][0]["if"] = {"field": "go", "op": "eq", "value": True}
    source = Bench(stages)
    source.succeed("start", {"go": False})
    source.finish()
    assert forked(source, "join").states["left"] == "skipped"
    with pytest.raises(CannotForkError, match="left would be skipped: it runs only if"):
        forked(source, "left")

    stages = chain("false", "true")
    stages[0]["route"] = [{"to": "s2", "on": ["failed"]}]
    source = Bench(stages)
    source.fail("s1")
    assert forked(source, "s2").running["s2"].parents["s1"].status == "failure"


def test_clones_are_shared_with_their_stage_or_made_again():
    source = Bench(clone_chain())
    source.succeed("list", {"items": [{}, {}]})
    source.finish()
    assert list(forked(source, "join").running["join"].parents) == ["each~1", "each~2"]
    assert list(forked(source, "each").running) == ["each~1", "each~2"]
    with pytest.raises(CannotForkError, match="Fork from all of `each`"):
        forking.check_start(source.plan, Fork.model_validate({"run": "r", "from": "each~1"}))


def test_a_loop_starts_anew_on_the_work_as_it_stood_last():
    source = Bench(chain("true", {"run": "true", "route": [loop("s1")]}, "true"))
    source.succeed("s1")
    source.succeed("s2", back=True)
    source.finish()
    fork = forked(source, "s2")
    assert fork.running["s2"].input == source.state.stage("s1").attempts[1].snapshot
    assert "s1 is shared as it stood last, after s2 sent it back" in fork.remarks
    fork.succeed("s2", back=True)
    fork.finish()
    assert (fork.run.state, fork.state.stage("s1").last.source) == ("succeeded", None)


def test_no_grant_or_approval_counts_again():
    ship = {"run": "true", "consequential": True}
    source = Bench(chain({"ask": "Go?"}, ship, ship), request={"allow_stages": ["s2", "s3"]})
    source.answer("s1-1", "approve")
    source.finish()
    fork = forked(source, "s3")
    assert (fork.running, [gate.id for gate in fork.open_gates]) == ({}, ["s3-1"])
    assert fork.state.gates["s1-1"] == replace(source.state.gates["s1-1"], given_in="r")
    assert "no approval of this run" in fork.remarks
    fork.order("retry", "s2")
    assert (fork.running, [gate.id for gate in fork.open_gates]) == ({}, ["s2-2"])
    assert [gate.id for gate in forked(source, "s1").open_gates] == ["s1-1"]
    with pytest.raises(CannotForkError, match="s1 was answered with no approver's proof"):
        forked(source, "s3", has_approvers=True)


def test_a_host_and_a_model_reach_every_later_agent_and_must_fit():
    plan = Bench(chain(AGENT, AGENT | {"hosts": ["builtin", "pi"]}, AGENT, "true")).plan

    def restaffed(start, **keys):
        fork, report = Fork.model_validate({"run": "r", "from": start, **keys}), Report()
        made = fork_plan.restaffed(plan, fork, Node("f"), Manifest(), report)
        return " ".join(map(str, report.errors)) or [(s.agent, s.model) for s in made.agents]

    old, new = ("builtin", "openai/m"), ("builtin", "openai/n")
    assert restaffed("s2", model="openai/n") == [old, new, ("pi", "openai/n"), new]
    assert restaffed("s2", agent="pi", model="openai/n") == [old, *[("pi", "openai/n")] * 2]
    assert "claude takes only" in restaffed("s3", agent="claude")
    assert "no effect" in restaffed("s4", model="openai/n")


def test_a_model_reaches_every_workstream():
    streams = {"api": {"paths": ["api/"]}, "web": {"paths": ["web/"]}}
    roles = {f"{ROLES}/{name}.md": "Build." for name in streams}
    plan = compiled(
        pipeline_file(chain(AGENT | {"workstreams": streams}), model="openai/m") | roles
    )
    fork = Fork.model_validate({"run": "r", "from": "s1", "model": "openai/n"})
    made = fork_plan.restaffed(plan, fork, Node("f"), Manifest(), Report())
    assert [leg.model for leg in made.by_id["s1"].legs.values()] == ["openai/n"] * 2


def test_a_request_needs_only_what_differs():
    def submitted(**fields):
        return from_node("f", Node.of(fields, "f"))

    assert "`pipeline` is required" in str(submitted(task={"goal": "A"}).errors[0])
    assert [e.message for e in submitted(fork={"run": "r"}).errors] == ["`from` is required."]
    task = Task(goal="Old", input={"a": 1, "b": 2})
    plan = Bench(chain("true")).plan.model_copy(update={"task": task})
    earlier = {"base": "v1", "allow_stages": ["s1"], "auto_rule": ["x"], "budget_usd": 99}
    fork = {"run": "r", "from": "s1"}
    asked = submitted(fork=fork, task={"goal": None, "input": {"b": None}})
    whole = fork_plan.completed(asked.node, earlier, plan)
    changed = {"goal": "Old", "input": {"a": 1, "b": None}}
    assert whole.data() == {"fork": fork, "base": "v1", "task": changed}
    assert fork_plan.completed(whole, earlier, plan).data() == whole.data()
