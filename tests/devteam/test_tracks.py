"""Each track to its end, with real agents making real edits. The longer ones also go wrong."""

import threading

import pytest

from support.dashboard import dashboard, words
from support.hosts import Host, manifest_for
from support.model import emit
from support.shop import DISCOUNT, GOAL, SETTINGS, Crew, blocked, gate, open_shop

pytestmark = pytest.mark.slow
CEILING = ("--allow-stage", "sign-off", "--allow-stage", "deploy")
BANNER = {"site/banner.html": "<p>10% off</p>\n"}


@pytest.fixture
def crew(model):
    return Crew(model)


def run(project, track, *options, goal=GOAL, code=0, name="r"):
    project.sfg("run", f"dev-team/{track}", "--id", name, "--goal", goal, *options, code=code)
    return project.status(name)


def attempts(run):
    return {stage["id"]: stage["attempts"] for stage in run["stages"] if stage["attempts"]}


def payload(run, stage):
    return run["by_id"][stage]["envelope"]["payload"]


def test_full_runs_on_two_hosts_stops_at_the_ceiling_and_deploys_after_a_grant(project, server):
    crew, hosts = Crew(server), [Host("builtin"), Host("claude")]
    manifest = manifest_for(project, server, "builtin", "claude") | {"model": hosts[0].model}
    shipped = project.signal_file("shipped")
    script = {"ship.sh": '#!/bin/sh\ncp shop/discount.py "$1"\n'}
    project.write(script)
    (project.path / "ship.sh").chmod(0o755)
    deploy = {
        "adapter": "custom",
        "custom": {"script": "ship.sh", "args": [str(shipped)]},
        "smoke_commands": [f"grep -q discounted {shipped}"],
    }
    fanout = [{"host": host.name, "model": host.model} for host in hosts]
    forced = ["clarification", "observability", "verification"]
    settings = {"reviewers": ["correctness"], "review_fanout": fanout, "force_stages": forced}
    open_shop(project, manifest, deploy=deploy, **settings)
    crew.play("build~site", BANNER)

    waiting = run(project, "full", code=2)
    [grant] = waiting["gates"]
    assert (grant["id"], grant["kind"]) == ("sign-off-1", "grant")
    assert {stage["host"] for stage in waiting["stages"]} == {"builtin", "claude", None}
    assert payload(waiting, "approvals")["workstreams"] == [
        {"workstream": "correctness", "host": host.name, "status": "PASS"} for host in hosts
    ]
    skipped = {s["id"]: s["message"] for s in waiting["stages"] if s["state"] == "skipped"}
    assert skipped["security-review"] == "No changed path or line calls for it."
    assert skipped["acceptance"] == "Each criterion has its own passing test."
    assert attempts(waiting).keys() >= {"accessibility", "performance", "red-team", *forced}
    project.sfg("answer", "r", "sign-off-1", "approve", "--continue", code=2)
    assert not shipped.exists()
    project.sfg("answer", "r", "deploy-1", "approve", "--continue")

    done = project.status()
    assert shipped.read_text() == DISCOUNT
    assert payload(done, "deploy")["smoke_tests_passed"]
    for granted in done["gates"]:
        assert granted["decided_by"] == "Test User <user@example.com>"
        assert granted["decided_at"]
        assert granted["subject"] == payload(done, "sign-off")["commit"]
    assert project.changes() == [
        "A checks/test_discount.py",
        "A docs/adr/0001-whole-cents.md",
        "A docs/lessons-learned.md",
        "A shop/discount.py",
        "A site/banner.html",
    ]
    # The run's one history holds its code and its artifacts, as well as its gates.
    project.git("merge-base", "--is-ancestor", done["result"], "refs/sfg/runs/r")
    assert "AC-1" in project.git("show", "refs/sfg/runs/r:stages/spec/1/artifacts/spec.feature")
    assert "# Your role: frontend" in crew.prompts("build~site")[0]

    before = project.git("rev-parse", "HEAD")
    project.git("merge", "-q", "sfg/r")
    assert project.sfg("notes", before).stdout == "## Changes\n\n- Carts take discounts. (`r`)\n"


def test_quick_catches_a_false_claim_and_runs_only_that_builder_again(project, model, crew):
    open_shop(project, model.manifest, reviewers=["shop", "site", "third"])
    crew.play("requirements", active_areas=["shop", "site"])
    crew.play("build~shop", {"shop/cart.py": "def total(prices):\n    return 0\n"})
    mended = {"shop/cart.py": "def total(prices):\n    return sum(prices)\n"}
    crew.play("build~shop", mended | {"shop/discount.py": DISCOUNT})
    crew.play("build~site", BANNER)
    done = run(project, "quick", *CEILING)

    assert {name for name, number in attempts(done).items() if number > 1} == {"build~shop"}
    repair = crew.prompts("build~shop")[1]
    assert "`tests_passed` is true, and" in repair
    assert "AssertionError: 0 != 3" in repair
    assert payload(done, "approvals")["approvals"] == {
        "shop": ["peer-review~site", "peer-review~third"],
        "site": ["peer-review~shop", "peer-review~third"],
    }
    assert [granted["authority"] for granted in done["gates"]] == ["allow_stages"] * 2
    assert "accessibility-performance" in attempts(done)
    looking_back = crew.prompts("retrospective")[0].partition("# Mended so far")[2]
    assert "`tests_passed` is true, and" in looking_back


def test_loop_sends_a_failure_to_its_owner_and_a_later_run_learns_from_it(project, model, crew):
    open_shop(project, model.manifest, {"docs/lessons-learned.md": "- Mind the cents."})
    wrong = {"shop/discount.py": DISCOUNT.replace(" - ", " + ")}
    failure = blocked("It gives 220, not 180.", file="shop/discount.py", kind="wrong-sign")
    crew.play("build~shop", wrong)
    crew.play("qa", **failure)
    done = run(project, "loop")
    twice = {name for name, number in attempts(done).items() if number == 2}
    assert twice == {"build~shop", "pre-review", "qa"}
    assert "It gives 220, not 180." in crew.prompts("build~shop")[1]
    assert "Mind the cents." in crew.prompts("intent")[0]
    assert "`--input area=NAME`" in done["by_id"]["build~site"]["message"]
    roles = {
        g["name"]: g["first_try_rate"] for g in project.json("stats", "--by", "role")["groups"]
    }
    assert roles == {"pm": 1, "backend": 0, "qa": 0, "reviewer": 1}
    with dashboard(project) as web:
        assert "FAIL shop/discount.py It gives 220" in words(
            web.get("/runs/r/stages/qa/attempts/1")
        )
        assert "build, by workstream" in words(web.get("/runs/r"))
        assert "on call" in words(web.get("/catalog/packs/dev-team/loop.pipeline.yaml"))
    assert done["by_id"]["peer-review~maintainability"]["state"] == "skipped"

    project.commit({"shop/later.py": ""})
    project.sfg("update", "r", "--continue")
    assert "shop/later.py" in project.git("ls-tree", "-r", "sfg/r")

    crew.play("build~shop", wrong)
    crew.play("qa", **failure)
    run(project, "loop", "--until", "qa", name="later", code=2)
    recipe = crew.prompts("build~shop")[3].partition("# What worked before")[2]
    assert '"kind": "qa/wrong-sign"' in recipe
    assert len(crew.prompts("peer-review~correctness")) == 1


def test_one_builders_blocker_goes_to_another_and_a_third_keeps_its_work(project, model, crew):
    areas = SETTINGS["areas"] | {"rest": {"paths": ["."], "role": "platform"}}
    open_shop(project, model.manifest, areas=areas, lint=False)
    crew.play("build~rest", {"ops.cfg": "on\n"})
    crew.play("build~shop", {})
    crew.play("build~site", BANNER, **blocked("I need a discount.", file="shop/discount.py"))
    waiting = run(project, "hotfix", "--until", "pre-review", code=2)
    assert [attempts(waiting)[f"build~{area}"] for area in areas] == [2, 2, 1]
    assert "I need a discount." in crew.prompts("build~shop")[1]
    merged = project.changes(waiting["gates"][0]["subject"])
    assert merged == ["A ops.cfg", "A shop/discount.py", "A site/banner.html"]


def test_two_features_run_at_once_on_nano_and_share_nothing(project, model, crew):
    open_shop(project, model.manifest)
    both_building, usual = threading.Barrier(2, timeout=120), model.otherwise

    def in_step(request):
        if request.stage.startswith("build"):
            both_building.wait()
        return usual(request)

    model.otherwise, crew.files = in_step, {"qa": {}, "build~site": BANNER}
    project.commit(
        {
            f"runs/{area}.run.yaml": {
                "pipeline": "dev-team/nano",
                "task": {"goal": f"Tidy the {area}", "input": {"area": area}},
            }
            for area in ("shop", "site")
        }
    )
    project.sfg("reconcile")
    assert project.changes("sfg/shop") == ["A shop/discount.py"]
    assert project.changes("sfg/site") == ["A site/banner.html"]
    assert not any("Tidy the shop" in r.text and "Tidy the site" in r.text for r in model.requests)
    assert [len(crew.prompts(stage)) for stage in ("peer-review~correctness", "qa")] == [2, 2]


def test_hotfix_obeys_a_veto_although_the_reviewer_approves(project, model, crew):
    open_shop(project, model.manifest, skip_stages=["red-team"])
    table = {"shop/db/001.sql": "create table refunds (id int);\n"}
    crew.play("build~shop", {"shop/discount.py": DISCOUNT, "shop/auth.py": "OPEN = True\n"} | table)
    crew.play("security-review", security_approved=True, veto=True)
    vetoed = run(project, "hotfix", *CEILING, goal="Mend the login", code=1)
    assert (vetoed["reason"], vetoed["gates"], vetoed["branch"]) == ("vetoed", [], None)
    assert payload(vetoed, "pre-review")["triggering_conditions"] == {
        "security-review": ["shop/auth.py"],
        "migration-safety": ["shop/db/001.sql", "shop/db/001.sql: create table"],
    }
    assert project.json("next", "r")["next"][0]["failure_class"] == "external-blocked"
    project.sfg("retry", "r", "--continue")
    assert project.status()["by_id"]["red-team"]["message"] == "`skip_stages` lists it."


def test_a_reviewers_veto_stops_the_run_until_a_person_asks_again(project, model, crew):
    open_shop(project, model.manifest)
    crew.play("peer-review~correctness", veto=True, approved=[])
    assert run(project, "nano", code=1)["reason"] == "vetoed"
    project.sfg("retry", "r", "--continue")
    twice = {name for name, number in attempts(project.status()).items() if number == 2}
    assert twice == {"peer-review~correctness", "approvals"}


def test_dep_update_applies_a_ruling_of_a_granted_class(project, model, crew):
    areas = {"shop": {"paths": ["."], "role": "backend"}}
    open_shop(project, model.manifest, areas=areas)
    crew.play("build~shop", {}, status="ESCALATE", decision_needed="Pin it, or give a range?")
    model.script("ruling~1", emit({"decision": "Pin it.", "class": "dependency"}))
    crew.play("build~shop", {"requirements.txt": "six==1.17.0\n", "shop/discount.py": DISCOUNT})
    options = ("--auto-rule", "naming,dependency", "--input", "deploy=false", *CEILING[:2])
    done = run(project, "dep-update", *options, goal="Update six")

    ruled = done["gates"][0]
    assert (ruled["authority"], ruled["ruling"]["class"]) == ("auto_rule", "dependency")
    assert "Pin it, or give a range?" in crew.prompts("ruling~1")[0]
    assert '"decision": "Pin it."' in crew.prompts("build~shop")[1]
    assert done["by_id"]["deploy"]["message"].startswith("Nothing shipped")
    assert payload(done, "pre-review")["status"] == "WARN"


def test_config_only_advances_on_nothing_but_a_gate(project, model, crew):
    open_shop(project, model.manifest, areas={"shop": {"paths": ["."], "role": "platform"}})
    built = {"tests_passed": True, "lint_passed": True}
    model.script("build~shop", emit({}), emit(gate("FAILED", **built)))
    crew.play("build~shop")
    done = run(project, "config-only", *CEILING)
    first, second = (request.last for request in model.asked_by("build~shop")[1:3])
    assert "'status' is a required property" in first
    assert "'FAILED' is not one of" in second
    assert not any(stage["id"].startswith("peer-review") for stage in done["stages"])
    assert "only verifies" in done["by_id"]["deploy"]["envelope"]["summary"]


def test_a_payments_change_is_refused_on_quick_before_any_model_call(project, model):
    open_shop(project, model.manifest)
    refused = run(project, "quick", goal="Retry failed payments", code=1)
    assert (refused["reason"], attempts(refused), model.requests) == ("stoplist", {"triage": 1}, [])
    assert 'payments ("Retry failed payments")' in refused["message"]
