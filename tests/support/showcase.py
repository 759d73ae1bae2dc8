"""A project whose runs show every part of the dashboard. All of them really ran."""

import shutil

from support.model import KEY, Reply, call, emit
from support.project import ROOT, chain

FEATURE = """\
id: feature
schemas:
  Area: {type: object, required: [name], properties: {name: {type: string}}}
stages:
  - id: plan
    entry: true
    role: architect
    system_prompt: Plan the change, and split it by area.
    io:
      output:
        schema:
          required: [areas]
          properties: {areas: {type: array, items: {$ref: "#/schemas/Area"}}}
    clone_cap: 4
    clone_mode: parallel
    route: [{to: build}]
  - id: build
    role: builder
    system_prompt: Build your area of the plan.
    io: {input: {schema: {$ref: "#/schemas/Area"}}}
    verify: [{id: tests, type: command, run: python3 -m unittest}]
    on_verify_fail: {mode: repair, retry_safety: idempotent, max_attempts: 3}
    route: [{to: integrate}]
  - {id: integrate, run: python3 -m unittest, route: [{to: assess}]}
  - id: assess
    run: echo '{"summary":"Low risk","payload":{"risk":"low"}}' > "$SFG_OUTPUT"
    io: {output: {schema: {required: [risk], properties: {risk: {enum: [low, high]}}}}}
    route: [{to: review}, {to: security, if: {field: risk, op: eq, value: high}}]
  - id: review
    role: reviewer
    system_prompt: Review the change.
    route:
      - {to: sign-off}
      - type: loop
        to: assess
        max_replays: 2
        on_max_replays: wait_for_human
        replay_session: new_session
  - id: security
    system_prompt: Look for ways to abuse the change.
    route: [{to: sign-off, on: [succeeded, skipped]}]
  - {id: sign-off, ask: "Merge this change?", route: [{to: publish}]}
  - {id: publish, run: echo Published}
"""
PLAN = """\
# Fold accents in slugs

`slugify("Crème brûlée")` gives `cr-me-br-l-e`. It should give `creme-brulee`.

| Area | Change | Risk |
|---|---|--:|
| code | Decompose, and drop the marks | low |
| tests | One case with accents | none |
| docs | A line of usage | none |

![The steps](steps.svg)

```python
unicodedata.normalize("NFKD", title)
```
"""
STEPS = """\
<svg xmlns="http://www.w3.org/2000/svg" width="320" height="40" font-family="sans-serif">
<text x="12" y="26">decompose → drop marks → join words</text></svg>
"""


def build(project, model):
    """Leaves `fold-accents` waiting, `release-1-1` succeeded, and `nightly` failed."""
    shutil.copytree(ROOT / "examples" / "demo", project.path, dirs_exist_ok=True)
    provider = {"base_url": f"{model.url}/v1", "key_env": "LOCAL_KEY"}
    project.env["LOCAL_KEY"] = KEY
    failing = {"id": "audit", "run": "echo Reading the lock file"} | {
        "verify": [{"id": "pinned", "type": "command", "run": "ls requirements.lock"}]
    }
    project.commit(
        {
            "sfg.yaml": {
                "model": "local/scripted",
                "providers": {"local": provider | {"price": {"input": 3.0, "output": 15.0}}},
            },
            "feature.pipeline.yaml": FEATURE,
            "nightly.pipeline.yaml": {
                "id": "nightly",
                "stages": chain(
                    {"id": "test", "run": "python3 -m unittest"},
                    failing,
                    {"id": "report", "run": "true"},
                ),
            },
            "broken.pipeline.yaml": "id: broken\nstages: [{id: a, run: make, rout: []}]\n",
            **{
                f"roles/{role}.md": f"You are the team's {role}.\n"
                for role in ("architect", "builder", "reviewer")
            },
            "runs/release-1-1.run.yaml": {"pipeline": "release"},
            "runs/nightly.run.yaml": {"pipeline": "nightly"},
            "runs/fold-accents.run.yaml": {
                "pipeline": "feature",
                "task": {"goal": "Fold accented letters in slugs, and do not drop them"},
                "budget_usd": 2,
            },
        }
    )
    _script(model)
    project.sfg("reconcile", code=None)
    project.sfg("answer", "release-1-1", "sign-off-1", "approve")
    project.sfg("reconcile", code=None)
    assert project.states() == {
        "fold-accents": "waiting",
        "nightly": "failed",
        "release-1-1": "succeeded",
    }, project.sfg("status", "fold-accents").stdout


def _script(model):
    def script(stage, *replies):
        for number, reply in enumerate(replies):
            reply.tokens = (9_000 + 2_300 * number, 640)
        model.script(stage, *replies)

    def edit(path, old, new):
        return call("edit", path=path, old_text=old, new_text=new)

    areas = [{"name": name} for name in ("code", "tests", "docs")]
    script(
        "plan",
        Reply("I will read the code and its tests first.", [("read", {"path": "slugify.py"})]),
        call("read", path="tests.py"),
        call("bash", command="python3 -m unittest"),
        call("write_stage_artifact", path="steps.svg", content=STEPS),
        call("write_stage_artifact", path="plan.md", content=PLAN),
        emit({"areas": areas}, summary="Three areas: the code, its tests and the docs"),
    )
    folding = (
        '    title = unicodedata.normalize("NFKD", title).encode("ascii", "ignore").decode()\n'
    )
    script(
        "build~1",
        edit("slugify.py", "    return", f"{folding}    return"),
        emit(summary="Fold accents before the words are split"),
        edit("slugify.py", "import re\n", "import re\nimport unicodedata\n"),
        emit(summary="Fold accents before the words are split"),
    )
    case = '    def test_gives_ascii(self):\n        assert slugify("Crème").isascii()\n\n'
    script(
        "build~2",
        edit("test_slugify.py", "    def test_keeps", f"{case}    def test_keeps"),
        emit(summary="Test a title with accents"),
    )
    script(
        "build~3",
        call("write", path="USAGE.md", content="# Usage\n\nAccents are folded: `é` is `e`.\n"),
        emit(summary="Say that accents are folded"),
    )
    script(
        "review",
        emit(summary="Run it again", feedback_loop={"action": "send_back", "target": "assess"}),
        emit(summary="Small and tested. Approved.", feedback_loop={"action": "continue"}),
    )
