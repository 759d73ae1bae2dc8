"""Ways in which a team of agents has been seen to go wrong, each on the pack itself."""

import signal
import subprocess

import pytest

from support.bench import Bench
from support.catalogs import findings
from support.model import call
from support.project import is_running, until
from support.shop import FILES, SETTINGS, Crew, blocked, gate, open_shop, part_of, track

NANO = ("run", "dev-team/nano", "--goal", "Add a discount", "--id")
BY_HAND = {"agent": "manual"}


def on_the_bench(stage, request=None, **manifest):
    """The hotfix track, once that stage has started."""
    return worked_to(Bench(track("hotfix"), request, **manifest), stage)


def worked_to(bench, stage):
    while stage not in bench.running and bench.running:
        name, start = next(iter(bench.running.items()))
        payload = part_of(name)[1] if start.definition.kind == "agent" else gate()
        bench.succeed(
            name, payload, **{"snapshot": start.input} if start.definition.discard else {}
        )
    return bench


@pytest.mark.parametrize("stage", ["triage", "build~site", "peer-review~correctness", "qa"])
@pytest.mark.parametrize("status", [None, "FAILED"])
def test_only_a_valid_pass_or_warn_advances(stage, status):
    bench = on_the_bench(stage)
    usual = gate() if stage == "triage" else part_of(stage)[1]
    bench.succeed(stage, usual | {"status": status} if status else {})
    worked_to(bench, "runbook")
    assert (bench.run.state, bench.run.reason) == ("failed", "invalid_envelope")


@pytest.mark.parametrize("payload", [{}, gate("FAILED")])
def test_nor_does_anything_else_in_a_merge(desk, payload):
    desk.after("build~shop", **gate())
    desk.after("build~site", **payload)
    desk.project.commit({"shop/a.py": ""})
    assert "build~site did not pass" in desk.gate("pre-review")["said"]


def test_a_gate_holds_for_one_run_and_the_code_that_it_saw():
    bench = on_the_bench("sign-off")
    reviewed = bench.open_gates[0].subject
    bench.order("retry", "build~site")
    assert {bench.states[name] for name in ("security-review", "approvals", "qa")} == {"pending"}
    assert bench.state.gates["sign-off-1"].state == "expired"
    worked_to(bench, "sign-off").answer("sign-off-2", "approve", subject=reviewed)
    assert (bench.run.state, len(bench.state.stage("qa").attempts)) == ("waiting", 2)


def test_every_attempts_cost_counts_before_each_dispatch():
    bench = on_the_bench("build~shop", {"budget_usd": 0.65})
    bench.spend("build~shop", priced_usd=0.4)
    bench.miss("build~shop")
    bench.spend("build~shop", priced_usd=0.4)
    worked_to(bench, "red-team")
    assert bench.run.totals.usage.cost_usd == pytest.approx(0.8)
    assert ([gate.kind for gate in bench.open_gates], bench.running) == (["budget"], {})


@pytest.mark.slow
def test_a_killed_controllers_host_is_ended_and_its_late_work_is_lost(project, model):
    open_shop(project, model.manifest, test=False, lint=False)
    model.script("build~shop", call("bash", command=f"{project.blocking()}; touch shop/late"))
    Crew(model)
    controller = project.start(*NANO, "r", "--until", "build")
    host = project.await_blocked()
    controller.send_signal(signal.SIGKILL)
    controller.wait()
    assert project.status()["state"] == "interrupted"
    assert project.json("next", "r")["next"][0]["command"] == "sfg reconcile"
    project.sfg("reconcile", code=2)
    until(lambda: not is_running(host))
    assert project.changes(project.gates()["until-1"]["subject"]) == ["A shop/discount.py"]


def test_an_id_is_taken_by_one_of_two_runs_at_once_and_a_later_run_inherits_nothing(project):
    open_shop(project, BY_HAND, test=False, lint=False)
    rivals = [project.start(*NANO, "r") for _ in range(2)]
    assert sorted(rival.wait() for rival in rivals) == [1, 2]
    project.sfg("answer", "r", "build~shop-1", "reject", "--continue", code=1)
    later = project.json(*NANO, "later", code=2)
    assert (later["stages"][0]["attempts"], later["gates"][0]["state"]) == (1, "open")


def test_a_repair_counts_only_once_it_is_dispatched():
    bench = on_the_bench("qa", {"budget_usd": 1})
    bench.spend("qa", priced_usd=2)
    bench.succeed("qa", part_of("qa")[1] | blocked("A", file="shop/a"))
    for _ in range(5):
        bench.wait(minutes=1)
        bench.crash()
    assert len(bench.state.stage("build~shop").attempts) == 1
    bench.answer("budget-1", "9")
    worked_to(bench, "qa").succeed("qa", part_of("qa")[1] | blocked("B", file="shop/a"))
    assert bench.running["build~shop"].attempt == 3


@pytest.mark.slow
def test_a_write_outside_the_area_is_seen_although_the_user_has_that_file_dirty(project, model):
    areas = SETTINGS["areas"] | {"shop": {"paths": ["."], "role": "backend"}}
    open_shop(project, model.manifest, areas=areas, test=False, lint=False, max_attempts=1)
    project.write({"site/index.html": "<h1>Half done</h1>\n"})
    Crew(model).play("build~shop", {"site/index.html": "<h1>Overwritten</h1>\n"})
    run = project.json(*NANO, "r", "--dirty", code=1)
    assert (run["reason"], "site/index.html" in run["message"]) == ("forbidden_write", True)
    assert (project.path / "site/index.html").read_text() == "<h1>Half done</h1>\n"


@pytest.mark.parametrize("allowed", [[], ["sign-off"]])
def test_a_grant_records_who_when_and_for_which_commit(allowed):
    bench = on_the_bench("sign-off", {"allow_stages": allowed})
    if not allowed:
        bench.answer("sign-off-1", "approve")
    grant = bench.state.gates["sign-off-1"]
    assert (grant.decided.author, grant.decided_at) == ("Test User", bench.now)
    assert grant.subject == bench.running["sign-off"].input
    assert grant.authority == ("allow_stages" if allowed else None)


@pytest.mark.slow
def test_one_chain_of_hashes_covers_gates_code_and_artifacts(project, model):
    open_shop(project, model.manifest, test=False, lint=False)
    Crew(model)
    project.sfg(*NANO, "r", "--until", "build", code=2)
    chained = project.git("rev-list", "--objects", "refs/sfg/runs/r").split()
    code = project.gates()["until-1"]["subject"]
    for name in (
        f"{code}:shop/discount.py",
        "refs/sfg/runs/r:stages/build~shop/1/artifacts/pr-summary.md",
        "refs/sfg/runs/r:stages/build~shop/1/envelope.json",
    ):
        assert project.git("rev-parse", name) in chained


def test_init_writes_few_files(project):
    project.commit(FILES)
    project.sfg("init", "--pack", "dev-team", "--host", "claude,codex,gemini,pi")
    assert 1 <= len(project.git("status", "--porcelain", "-uall").splitlines()) <= 5
    project.sfg("validate", "--strict")


@pytest.mark.parametrize(
    ("settings", "said"),
    [
        ({"tset": "x"}, "Unknown key `tset`. Did you mean `test`?"),
        ({"areas": {"a": {"paths": ".", "rol": "x"}}}, "Unknown key `rol`. Did you mean `role`?"),
        ({"deploy": {"custom": {"arg": "x"}}}, "Unknown key `arg`. Did you mean `args`?"),
    ],
)
def test_an_unknown_setting_is_refused_by_name(settings, said):
    manifest = BY_HAND | {"packs": {"dev-team": settings}}
    assert [finding.message for finding in findings({"sfg.yaml": manifest})] == [said]


def test_a_closed_pipe_is_no_error(project):
    open_shop(project, BY_HAND, test=False, lint=False)
    project.sfg(*NANO, "r", code=2)
    commands = "sfg status r | true; sfg next r | true; sfg notes HEAD | true; sfg eject | true"
    shell = ["bash", "-eo", "pipefail", "-c", commands]
    done = subprocess.run(shell, cwd=project.path, env=project.env, capture_output=True)
    assert (done.returncode, done.stderr) == (0, b"")
