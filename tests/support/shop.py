"""A small real project for the dev team, and a team that plays its parts on the scripted model."""

import shlex

from sfg.catalog.pack import built_in
from support.catalogs import compiled
from support.hosts import DONE, Host
from support.model import Reply, call, emit

TEST = "python -m unittest discover -s checks"
FILES = {
    "README.md": "# Shop\n",
    "shop/__init__.py": "",
    "shop/cart.py": "def total(prices):\n    return sum(prices)\n",
    "site/index.html": "<h1>Shop</h1>\n",
    "checks/test_cart.py": """\
        import unittest
        from shop.cart import total

        class Cart(unittest.TestCase):
            def test_total(self):
                self.assertEqual(total([1, 2]), 3)
        """,
}
SETTINGS = {
    "areas": {
        "shop": {"paths": ["shop/", "README.md"], "role": "backend"},
        "site": {"paths": ["site/"], "role": "frontend"},
    },
    "test": TEST,
    "lint": "! grep -rn 'print(' shop --include=*.py",
    "test_paths": ["checks/"],
}
GOAL = "Add a discount to the cart"
DISCOUNT = "def discounted(price, percent):\n    return price - price * percent // 100\n"
DISCOUNT_TEST = """\
import unittest
from shop.discount import discounted

class Discount(unittest.TestCase):
    def test_a_tenth_off(self):
        self.assertEqual(discounted(200, 10), 180)
"""
CRITERIA = {"Acceptance Criteria": "- AC-1: 10% off 200 is 180."}


def report(template, **sections):
    text = built_in()[f"packs/dev-team/templates/{template}.md"].read_text()
    headings = [line[3:] for line in text.splitlines() if line.startswith("## ")]
    return "".join(f"## {heading}\n{sections.get(heading, 'None.')}\n\n" for heading in headings)


def gate(status="PASS", **fields):
    return {"status": status, "blockers": [], "warnings": [], **fields}


def blocked(text, status="FAIL", **blocker):
    return {"status": status, "blockers": [{"text": text, **blocker}]}


_BUILT = {"tests_passed": True, "lint_passed": True, "this_attempt_differs_by": "Another go."}
_ROW = {"criterion": "AC-1", "file": "checks/test_discount.py", "test": "test_a_tenth_off"}
_COUNTED = {"acceptance_criteria_count": 1}
_MEASURED = {"checks_performed": ["size"], "budget_exceeded": False}
_SEEN = {"audit_method": "read", "wcag_level": "AA", "components_audited": ["index"]}
# By stage: its artifacts, its payload, and the files that it writes when all goes well.
PARTS = {
    "requirements": (
        {"brief.md": report("brief", **CRITERIA, **{"Out of Scope": "Payments."})},
        _COUNTED | {"out_of_scope_items": ["Payments"], "active_areas": ["shop"]},
    ),
    "intent": ({"brief.md": report("intent", **CRITERIA)}, _COUNTED),
    "design": (
        {"design.md": report("design")},
        {"active_areas": ["shop", "site"], "adr_count": 1, "open_questions_count": 0},
        {"docs/adr/0001-whole-cents.md": "# Prices are whole cents\n@prohibit: float\\(\n"},
    ),
    "clarification": (
        {"clarification.md": report("clarification")},
        {"open_questions_count": 0, "answered_questions_count": 1, "scope_changed": False},
    ),
    "spec": ({"spec.feature": "Feature: Discount\n  @AC-1\n  Scenario: A tenth off\n"}, {}),
    "build~shop": ({"pr-summary.md": report("pr-summary")}, _BUILT, {"shop/discount.py": DISCOUNT}),
    "build": ({"pr-summary.md": report("pr-summary")}, _BUILT),
    "security-review": (
        {"security-review.md": report("review")},
        {"security_approved": True, "veto": False},
    ),
    "red-team": (
        {"red-team.md": report("red-team")},
        {
            "surfaces_walked": ["input"],
            "severity_breakdown": dict.fromkeys(("critical", "high", "medium", "low"), 0),
            "noted_for_followup": [],
        },
        {"probe.py": "# Left lying about.\n"},
    ),
    "migration-safety": (
        {"migration-safety.md": report("migration")},
        dict.fromkeys(("breaking_change", "backfill_required", "rollback_tested", "veto"), False)
        | {"migration_files": [], "backfill_strategy": "", "rollback_plan": "Drop it."}
        | {"migration_approved": True},
    ),
    "peer-review": (
        {"review.md": report("review")},
        {"approved": ["shop", "site"], "changes_requested": []},
    ),
    "qa": (
        {"test-report.md": report("test-report", Summary="AC-1 holds.")},
        {"all_acceptance_criteria_met": True, "tests_total": 2, "tests_failed": 0}
        | {"criterion_to_test": [_ROW]},
        {"checks/test_discount.py": DISCOUNT_TEST},
    ),
    "accessibility": ({"accessibility.md": report("audit")}, _SEEN | {"serious_violations": 0}),
    "performance": ({"performance.md": report("audit")}, _MEASURED),
    "accessibility-performance": (
        {"audit.md": report("audit")},
        _MEASURED | {"serious_violations": 0},
    ),
    "observability": (
        {"observability.md": report("audit")},
        {"signals": [], "gap_count": 0, "verification_method": "Ran it."},
    ),
    "verification": (
        {"verification.md": report("verification")},
        {"methods_attempted": [{"method": "property", "command": TEST}], "methods_skipped": []},
    ),
    "runbook": (
        {"runbook.md": report("runbook")},
        {"docs_surface_affected": False, "cost_delta_multiplier": 1}
        | {"release_note": "Carts take discounts."},
    ),
    "acceptance": ({}, {"pm_signoff": True, "deploy_requested": True}),
    "retrospective": (
        {"retrospective.md": report("retrospective")},
        {"severity": "green", "lessons_promoted": ["Whole cents"], "patterns_harvested": []},
        {"docs/lessons-learned.md": "- Count in whole cents.\n"},
    ),
}


def part_of(stage):
    artifacts, payload, *files = PARTS.get(stage) or PARTS[stage.partition("~")[0]]
    return artifacts, gate(**payload), files[0] if files else {}


def turns(request):
    return sum(message["role"] == "assistant" for message in request.messages)


class Crew:
    """Each stage does its usual part, unless it has been given another for that attempt."""

    def __init__(self, server):
        self.server, self.files = server, {}
        server.otherwise = self._usual

    def play(self, stage, files=None, **fields):
        self.server.script(stage, *self._replies(stage, files, fields))

    def _replies(self, stage, files, fields):
        artifacts, payload, usual = part_of(stage)
        host = Host("claude" if stage.endswith("~claude") else "builtin")
        writes = [
            f"mkdir -p $(dirname {path}) && printf %s {shlex.quote(text)} > {path}"
            for path, text in (usual if files is None else files).items()
        ]
        calls = [call("write_stage_artifact", path=n, content=c) for n, c in artifacts.items()]
        calls += [host.shell(" && ".join(writes))] if writes else []
        work = [Reply(calls=[c for reply in calls for c in reply.calls])] if calls else []
        ending = emit(payload | fields, artifacts=list(artifacts), summary=f"{stage} is done")
        return [*work, ending, *([DONE] if host.name == "claude" else [])]

    def _usual(self, request):
        """By how far the conversation is, since two runs may be in the same stage."""
        replies = self._replies(request.stage, self.files.get(request.stage), {})
        assert turns(request) < len(replies), f"{request.stage} was refused: {request.last}"
        return replies[turns(request)]

    def prompts(self, stage):
        """What each of its attempts was first told."""
        return [r.text for r in self.server.asked_by(stage) if not turns(r)]


def open_shop(project, manifest, files=None, **settings):
    manifest = manifest | {"packs": {"dev-team": SETTINGS | settings}}
    return project.commit(FILES | (files or {}) | {"sfg.yaml": manifest})


def track(name, manifest=None, **settings):
    """The plan of one of the pack's pipelines, for the shop."""
    manifest = {"model": "openai/m", "packs": {"dev-team": SETTINGS | settings}} | (manifest or {})
    return compiled({"sfg.yaml": manifest}, f"packs/dev-team/{name}.pipeline.yaml")
