"""What the controller finds out for itself, whatever an agent says."""

import json

import pytest

from support.shop import CRITERIA, DISCOUNT, DISCOUNT_TEST, blocked, gate, part_of, report

BUILT = gate(tests_passed=True, lint_passed=True)
BRIEF = {"brief.md": report("brief", **{"Acceptance Criteria": "- AC-1: One.\n- AC-2: Two."})}
BROKEN = {"shop/cart.py": "def total(prices):\n    return 0\n"}


def pre_review(desk, files, **legs):
    for name, payload in ({"shop": BUILT} | legs).items():
        desk.after(f"build~{name}", **payload)
    desk.project.commit(files)
    return desk.gate("pre-review")


@pytest.mark.parametrize(
    ("track", "stops"),
    [
        *((name, True) for name in ("quick", "nano", "loop", "config-only", "dep-update")),
        *((name, False) for name in ("full", "hotfix")),
    ],
)
def test_the_stoplist_guards_the_light_tracks(desk, track, stops):
    desk.track, desk.task = track, {"goal": "Tidy up", "context": "It is the password form."}
    desk.settings = {"test": False, "lint": False}
    assert (desk.gate("triage").get("reason") == "stoplist") == stops


def test_the_stoplist_sees_the_brief_and_the_real_paths_and_force_is_recorded(desk):
    desk.track = "quick"
    desk.after("requirements", {"brief.md": report("brief", Problem="Refunds are slow.")})
    assert desk.gate("scope")["reason"] == "stoplist"
    assert pre_review(desk, {"shop/billingApi.py": ""})["reason"] == "stoplist"
    desk.task["input"] = {"force": True}
    forced = desk.gate("pre-review")
    assert forced["status"] == "WARN"
    assert forced["warnings"][0].startswith("`force` overrode the stoplist: payments")


@pytest.mark.parametrize(
    ("settings", "task", "said"),
    [
        ({}, {}, "needs a goal"),
        ({}, {"goal": "x", "input": {"deplyo": False}}, "Did you mean `deploy`?"),
        ({}, {"goal": "x", "input": {"aera": "site"}}, "Did you mean `area`?"),
        ({}, {"goal": "x", "input": {"area": "sight"}}, "There is no area `sight`"),
        ({"reviewers": ["shop", "site"]}, {"goal": "x"}, "`shop` needs 2 approvals from others"),
    ],
)
def test_triage_stops_a_run_that_could_never_pass(desk, settings, task, said):
    desk.track, desk.settings, desk.task = "quick" if settings else "nano", settings, task
    assert said in desk.gate("triage")["said"]


def test_triage_discovers_commands_and_says_when_they_fail_already(desk):
    desk.settings, desk.task["input"] = {"test": None, "lint": False}, {"deployment": 7}
    desk.project.commit({"Makefile": "test:\n\tfalse\nlint:\n\ttrue\n"})
    found = desk.gate("triage")
    assert found["commands"] == {"test": "make test", "lint": None}
    assert (found["status"], "fails before any change" in found["warnings"][0]) == ("WARN", True)


@pytest.mark.parametrize("command", ["absent-runner", "python -m absent_runner", "make test"])
def test_triage_stops_if_the_worktree_lacks_the_test_runner(desk, command):
    desk.settings = {"test": command}
    desk.project.commit({"Makefile": "test:\n\tabsent-runner\n"})
    code, said = desk.refusal("triage")
    assert (code, "have `worktree.setup` do so" in said) == (127, True)


@pytest.mark.parametrize(
    ("named", "briefed", "idle"),
    [(None, "site", "shop"), (None, "nowhere", "site"), ("shop", "site", "site")],
)
def test_loop_builds_where_its_brief_says_unless_the_request_has_said(desk, named, briefed, idle):
    desk.track, desk.task["input"] = "loop", {"area": named}
    desk.settings = {"test": False, "lint": False}
    skipped = desk.gate("triage")["skip"]
    desk.after("intent", area=briefed)
    assert list(skipped | desk.gate("scope")["skip"]) == [f"build~{idle}"]


def test_right_sizing_skips_with_a_reason_and_the_settings_overrule_it(desk):
    desk.after("design", {"design.md": report("design")}, active_areas=["shop"])
    assert desk.gate("questions")["skip"] == {
        "clarification": "The design leaves no question open."
    }
    assert desk.gate("scope")["skip"] == {"build~site": "The design stage calls only for shop."}
    audits = {"accessibility", "observability", "verification", "performance"}
    reviews = {"security-review", "migration-safety"}
    assert pre_review(desk, {"shop/a.py": ""})["skip"].keys() == audits | reviews
    desk.settings = {"right_sizing": False, "force_stages": ["security-review"]}
    assert desk.gate("pre-review")["skip"].keys() == {"migration-safety"}

    desk.settings = {}
    promised = {"Observability": "carts_total", "Open Technical Questions": "Round up?"}
    desk.after("design", {"design.md": report("design", **promised)}, open_questions_count=0)
    assert "skip" not in desk.gate("questions")
    assert pre_review(desk, {"site/a.html": ""})["skip"].keys() == {"verification", *reviews}


@pytest.mark.parametrize(
    ("criteria", "said"),
    [
        ("- AC-1: One.\n- AC-2: Two, as in AC-1.", ""),
        ("1. **AC-01** One.\r\n2. **AC-02** Two.", ""),
        ("| Id | Text |\n|-|-|\n| AC-1 | One |\n| AC-2 | Two |", ""),
        ("- It works.", "start a line with AC-1"),
        ("- AC-1: One.\n- AC-1: Two.", "Two criteria are numbered AC-1"),
        ("- AC-1: One.", "is 2, and the brief has AC-1"),
    ],
)
def test_criteria_are_counted_in_the_brief(desk, criteria, said):
    brief = {"brief.md": report("brief", **{"Acceptance Criteria": criteria})}
    found = desk.objection("brief", gate(acceptance_criteria_count=2), brief)
    assert said in found if said else not found


@pytest.mark.parametrize(
    ("tags", "said"),
    [
        (["@AC-1 @smoke", "@AC-2"], ""),
        (["@AC-1"], "no scenario for AC-2"),
        (["@AC-1", "@AC-2", "@AC-3"], "The brief has no AC-3"),
        (["@AC-1", "@AC-2", "@AC-2"], "more than one scenario for AC-2"),
        (["@AC-1 @AC-2"], "exactly one tag"),
        (["@AC-1", "# @AC-2"], "exactly one tag"),
    ],
)
def test_each_criterion_needs_its_own_scenario(desk, tags, said):
    desk.after("requirements", BRIEF)
    feature = "Feature: F\n" + "".join(f"  {line}\n  Scenario: S\n    Then so\n" for line in tags)
    found = desk.objection("spec", gate(), {"spec.feature": feature})
    assert said in found if said else not found


def test_a_builders_claims_are_run(desk):
    assert desk.objection("build", BUILT) == ""
    desk.project.write({"shop/noisy.py": "print('hi')\n"})
    assert "`lint_passed` is true, and" in desk.objection("build", BUILT)
    assert "A PASS needs `lint_passed`" in desk.objection("build", BUILT | {"lint_passed": False})
    assert desk.objection("build", BUILT | {"lint_passed": False, "status": "WARN"}) == ""
    desk.extra = {"recovery": {"of_attempt": 1}}
    assert "`this_attempt_differs_by`" in desk.objection("build", BUILT)


def test_qa_must_name_a_real_passing_test_for_each_criterion(desk):
    artifacts, claim, files = part_of("qa")
    desk.after("requirements", {"brief.md": report("brief", **CRITERIA)})
    assert "has no test `test_a_tenth_off`" in desk.objection("qa", claim, artifacts)
    desk.project.write(files)
    assert "exits with 1" in desk.objection("qa", claim)
    desk.project.write({"shop/discount.py": DISCOUNT})
    assert desk.objection("qa", claim) == ""
    desk.after("requirements", BRIEF)
    found = desk.objection("qa", claim)
    assert "There is no test for AC-2" in found
    assert "test-report.md says nothing of AC-2" in found


@pytest.mark.parametrize(
    ("file", "test", "said"),
    [
        ("README.md", "Shop", "not under `test_paths`"),
        ("checks/test_cart.py", "test_tot", "has no test `test_tot`"),
        ("checks/test_cart.py", "Cart::test_total[empty]", ""),
    ],
)
def test_any_word_in_any_file_is_not_a_test(desk, file, test, said):
    artifacts, claim, _ = part_of("qa")
    desk.after("requirements", {"brief.md": report("brief", **CRITERIA)})
    claim["criterion_to_test"] = [{"criterion": "AC-1", "file": file, "test": test}]
    found = desk.objection("qa", claim, artifacts)
    assert said in found if said else not found


@pytest.mark.parametrize("check", ["qa", "methods"])
def test_what_is_changed_after_the_review_keeps_the_old_tests_and_the_adrs(desk, check):
    desk.base = desk.project.commit({"docs/adr/1.md": "@prohibit: sleep\\(\n"})
    pre_review(desk, {"shop/a.py": "", "checks/draft.py": ""})
    for name in ("test_cart", "draft"):
        (desk.project.path / f"checks/{name}.py").unlink()
    desk.project.commit({"checks/slow.py": "sleep(1)\n"})  # As a second attempt finds it.
    found = desk.objection(check, gate(methods_attempted=[]))
    assert "Put checks/test_cart.py back" in found
    assert "prohibits `sleep" in found


@pytest.mark.parametrize(
    ("command", "file", "text"),
    [
        ("make test", "Makefile", "other:\n\t@: OTHER\n\ntest:\n\t@: TEST\n"),
        (": npm run test", "package.json", '{"scripts": {"test": "TEST", "other": "OTHER"}}'),
    ],
)
def test_a_builder_that_rewrites_the_test_command_needs_a_ruling(desk, command, file, text):
    desk.base = desk.project.commit({file: text})
    desk.after("triage", commands={"test": command})
    assert "decision_needed" not in pre_review(desk, {file: text.replace("OTHER", "x")})
    found = pre_review(desk, {file: text.replace("TEST", "nothing")})
    question = found["decision_needed"]
    assert f"runs something else in {file}" in question
    assert [(b["stage"], b["file"]) for b in found["blockers"]] == [("build", file)]
    desk.extra = {"rulings": [{"stage": "pre-review", "question": question, "by": "Someone"}]}
    assert desk.gate("pre-review")["status"] == "WARN"
    assert pre_review(desk, {file: text.replace("TEST", "less")})["status"] == "ESCALATE"


def test_config_only_warns_of_code_that_nobody_will_review(desk):
    desk.track = "config-only"
    assert pre_review(desk, {"shop/a.toml": ""})["status"] == "PASS"
    [warning] = pre_review(desk, {"shop/a.py": ""})["warnings"]
    assert "shop/a.py is code" in warning


@pytest.mark.parametrize(
    ("command", "said"), [("false", "exits with 1"), ("mutate-x", "never run")]
)
def test_a_verifiers_methods_are_run_again(desk, command, said):
    claim = gate(methods_attempted=[{"method": "mutation", "command": command}])
    assert said in desk.objection("methods", claim)


@pytest.mark.parametrize(
    ("site", "status"),
    [
        (BUILT, "PASS"),
        (gate("WARN"), "WARN"),
        (blocked("No."), "FAIL"),
        (gate(blockers=["Yet it is broken."]), "FAIL"),
        (gate("ESCALATE", decision_needed="Which?"), "ESCALATE"),
    ],
)
def test_workstreams_merge_to_the_worst(desk, site, status):
    found = pre_review(desk, {"shop/a.py": ""}, site=site)
    assert found["status"] == status
    assert found["workstreams"] == [
        {"workstream": "shop", "host": "builtin", "status": "PASS"},
        {"workstream": "site", "host": "builtin", "status": status},
    ]


def test_the_merged_code_is_tested_and_the_fault_is_laid_at_an_area(desk):
    files = {"checks/test_discount.py": DISCOUNT_TEST, "shop/discount.py": "raise KeyError\n"}
    found = pre_review(desk, files | {"site/a.html": ""}, site=BUILT)
    assert (found["tests_passed"], found["lint_passed"]) == (False, True)
    assert [blocker["workstream"] for blocker in found["blockers"]] == ["shop"]
    assert "KeyError" in desk.artifact("checks.log").read_text()
    found = pre_review(desk, BROKEN, site=gate("WARN", tests_passed=False))
    assert [blocker["workstream"] for blocker in found["blockers"]] == ["site"]


def test_a_builder_that_blames_another_area_runs_again_beside_it(desk):
    found = pre_review(desk, {"site/a.html": ""}, site=blocked("No total.", file="shop/cart.py"))
    whose = [(blocker.get("file"), blocker.get("workstream")) for blocker in found["blockers"]]
    assert whose == [("shop/cart.py", None), (None, "site")]
    found = pre_review(desk, {"site/b.html": ""}, site=blocked("No key.", needs_person=True))
    assert found["said"] == "No key."


def test_a_build_must_change_something_and_tests_alone_will_do(desk):
    assert "No builder has changed" in pre_review(desk, {"docs/adr/1.md": "# One"})["said"]
    assert pre_review(desk, {"checks/more.py": ""})["changed"] == {"shop": ["checks/more.py"]}


def test_the_reviews_are_chosen_by_the_diff_and_not_by_the_builder(desk):
    desk.base = desk.project.commit({"shop/view.py": "@login_required\ndef view(): ...\n"})
    files = {"shop/view.py": "def view(): ...\n", "shop/m.py": 'run("ALTER TABLE t ADD c")\n'}
    hidden = files | {".gitattributes": "*.py -diff\n", "ship": ""}
    desk.settings = {"deploy": {"adapter": "custom", "custom": {"script": "./ship"}}}
    found = pre_review(desk, hidden, shop=BUILT | {"security_review_required": False})
    assert found["triggering_conditions"] == {
        "security-review": ["ship", "shop/view.py: login_required"],
        "migration-safety": ["shop/m.py: ALTER TABLE"],
    }


def test_pre_review_refuses_what_needs_no_judgment(desk):
    def lock(**licenses):
        packages = {f"node_modules/{name}": {"license": text} for name, text in licenses.items()}
        return json.dumps({"packages": packages})

    desk.track, desk.settings = "hotfix", {"audit": ["echo vulnerable; false"]}
    rules = {"docs/adr/1.md": "@prohibit: float\\(\n", ".gitignore": "*.log\n"}
    desk.base = desk.project.commit(rules | {"site/package-lock.json": lock(old="GPL-2.0")})
    desk.project.write({"shop/a.log": "x"})
    desk.project.git("add", "-f", "shop/a.log")
    files = {
        "docs/adr/1.md": "The rule is gone.",
        "shop/a.py": "half = float(1) / 2\n",
        "site/package-lock.json": lock(old="GPL-2.0", new="AGPL-3.0", dual="(MIT OR GPL-3.0)"),
    }
    assert [(b["kind"], b.get("file")) for b in pre_review(desk, files)["blockers"]] == [
        ("ignored-file", "shop/a.log"),
        ("adr-prohibits", "shop/a.py"),
        ("denied-license", "site/package-lock.json"),
        ("audit", None),
    ]


@pytest.mark.parametrize("content", [b"\0\1", b""])
def test_an_ignored_file_is_refused_whatever_it_holds(desk, content):
    desk.base = desk.project.commit({".gitignore": "*.bin\n"})
    desk.project.write({"shop/a.bin": content})
    desk.project.git("add", "-f", "shop/a.bin")
    assert "shop/a.bin is committed" in pre_review(desk, {"shop/a.py": ""})["said"]


APPROVED = "Classifier: License :: OSI Approved"


@pytest.mark.parametrize(
    ("stated", "is_denied"),
    [
        ("License-Expression: GPL-3.0-only", True),
        (f"{APPROVED} :: GNU Affero General Public License v3", True),
        (f"{APPROVED}\n{APPROVED} :: GNU General Public License (GPL)", True),
        ("License: GNU LESSER GENERAL PUBLIC LICENSE\n        Version 3", True),
        (f"{APPROVED}\nLicense: GPLv2", True),
        (f"{APPROVED} :: MIT License\n{APPROVED} :: GNU General Public License (GPL)", False),
    ],
)
def test_a_python_packages_licence_is_read_from_the_worktrees_environment(desk, stated, is_denied):
    metadata = ".venv/lib/python3.11/site-packages/a_b-1.dist-info/METADATA"
    files = {".gitignore": ".venv\n", metadata: f"Name: A_B\n{stated}\n"}
    found = pre_review(desk, files | {"requirements.txt": "a.b==1\n"})
    assert ("a-b is under " in found["said"]) == is_denied


@pytest.mark.parametrize(
    "lock", ['{"lockfileVersion": 1, "dependencies": {"a": {}}}', "{", '{"packages": [1]}']
)
def test_a_lock_file_that_states_no_licences_gives_a_warning(desk, lock):
    found = pre_review(desk, {"site/package-lock.json": lock})
    assert any("No licence could be checked" in warning for warning in found["warnings"])


def reviewed(desk, **reviews):
    desk.settings = {"reviewers": list(reviews)}
    desk.after("pre-review", changed={"shop": [], "site": []})
    for name, fields in reviews.items():
        review = gate(approved=["shop", "site"], changes_requested=[]) | fields
        desk.after(f"peer-review~{name}", **review)
    return desk.gate("approvals")


def test_a_self_review_does_not_count_and_too_few_approvals_repeat_only_the_review(desk):
    found = reviewed(desk, shop={}, one={}, two={"approved": ["site"]})
    assert found["approvals"]["shop"] == ["peer-review~one"]
    assert found["failure_reason"] == "INSUFFICIENT_APPROVALS"
    assert [(b["stage"], b["workstream"]) for b in found["blockers"]] == [("peer-review", "two")]


def test_one_request_for_changes_outweighs_enough_approvals_and_a_second_is_escalated(desk):
    objection = {"status": "FAIL", "blockers": ["No label."], "changes_requested": ["site"]}
    found = reviewed(desk, one={}, two={}, three=objection)
    assert (found["status"], found["failure_reason"]) == ("FAIL", "CHANGES_REQUESTED")
    assert {blocker.get("workstream") for blocker in found["blockers"]} == {None, "site"}
    desk.extra = {"sent_back": [found]}
    assert "site is rejected a second time" in desk.gate("approvals")["decision_needed"]


def test_a_veto_outweighs_approvals(desk):
    assert reviewed(desk, one={}, two={}, three={})["status"] == "PASS"
    found = reviewed(desk, one={}, two={}, three={"veto": True})
    assert (found["status"], found["veto"]) == ("FAIL", True)
    assert all(len(names) == 3 for names in found["approvals"].values())


@pytest.mark.parametrize(
    "review",
    [
        {"veto": True},
        blocked("Legal must agree.", needs_person=True) | {"changes_requested": ["shop"]},
    ],
)
def test_a_reviewer_who_calls_for_a_person_is_not_asked_again(desk, review):
    [blocker] = reviewed(desk, one={}, two=review | {"approved": []})["blockers"]
    assert (blocker["needs_person"], blocker["workstream"]) == (True, "two")


def test_a_request_for_changes_under_an_unknown_name_is_no_approval(desk):
    found = reviewed(desk, one={}, two={"changes_requested": ["Shop"]})
    assert found["approvals"]["shop"] == ["peer-review~one"]
    assert "naming no areas but shop" in found["said"]


def test_acceptance_needs_no_model_only_when_nothing_is_left_to_judge(desk):
    row = {"criterion": "AC-1", "file": "f", "test": "t"}
    desk.after("requirements", BRIEF)
    desk.after("qa", criterion_to_test=[row, row | {"criterion": "AC-2"}])
    assert "skip" not in desk.gate("readiness")
    desk.after("qa", criterion_to_test=[row, row | {"criterion": "AC-2", "test": "u"}])
    assert "acceptance" in desk.gate("readiness")["skip"]
    desk.after("runbook", docs_surface_affected=True)
    assert "skip" not in desk.gate("readiness")
    desk.after("pre-review", docs_updated=True)
    assert "acceptance" in desk.gate("readiness")["skip"]

    desk.after("acceptance", pm_signoff=True, deploy_requested=False)
    assert "the PM asked for no deploy" in desk.gate("sign-off")["skip"]["deploy"]


def test_a_tenfold_running_cost_needs_a_persons_reason(desk):
    desk.after("runbook", cost_delta_multiplier=10)
    question = desk.gate("readiness")["decision_needed"]
    ruling = {"stage": "readiness", "question": question, "decision": "Budgeted.", "by": "Someone"}
    desk.extra = {"rulings": [ruling]}
    assert desk.gate("readiness")["cost_gate_override"] == ruling
    desk.after("runbook", cost_delta_multiplier=50)
    assert desk.gate("readiness")["status"] == "ESCALATE"
