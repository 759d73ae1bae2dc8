"""The file that `sfg plan --simulate` reads: by stage, what each of its attempts comes to."""

from typing import Any, Literal

from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.model import Model, Texts, bind
from sfg.catalog.payloads import scalars_wanted_as_text
from sfg.catalog.plan import Plan
from sfg.catalog.text import suggestion

CODE = "simulation.invalid_shape"


class Verdict(Model):
    action: Literal["continue", "send_back"]
    """Whether the work goes on, or back."""
    target: str | None = None
    """For `send_back`: the stage that the loop leads to."""


class Scene(Model):
    """One attempt. What is left out is generated from the stage's schema, and succeeds."""

    status: Literal["success", "failure"] = "success"
    """How the attempt ends."""
    summary: str = "Simulated."
    """The envelope's summary."""
    payload: dict[str, Any] | None = None
    """The envelope's payload. Default: one that is made from the output schema."""
    feedback_loop: Verdict | None = None
    """For a stage with a loop: whether it sends the work back."""
    artifacts: Texts = ()
    """Accepted so that a real envelope can be pasted in."""
    failed_checks: Texts = ()
    """The ids of the `after` checks that fail."""
    answer: str | None = None
    """The answer to the gate that this attempt leads to."""


Scenario = dict[str, list[Scene]]
"""The last scene of a stage stands for all its later attempts."""


def read_scenario(root: Node, plan: Plan, report: Report) -> Scenario:
    if root.fields is None:
        report.error(root, CODE, "This must map each stage's id to an envelope, or a list of them.")
    scenario: Scenario = {}
    for name, node in (root.fields or {}).items():
        stage = plan.by_id.get(name.partition("~")[0])
        if stage is None or ("~" in name and not (stage.clone_of or name in stage.legs)):
            hint = suggestion(name, plan.by_id)
            report.error(root.key(name), CODE, f"`{plan.id}` has no stage `{name}`.{hint}")
            continue
        scenario[name] = []
        for item in [node] if node.items is None else node.items:
            if (scene := bind(Scene, item, report, CODE)) is None:
                continue
            for key in sorted(scene.model_fields_set - {"answer"}) if stage.kind == "ask" else ():
                report.error(item.key(key), CODE, f"`{name}` asks a person. Give only `answer`.")
            for check in set(scene.failed_checks) - {check.id for check in stage.verify}:
                report.error(item.at("failed_checks"), CODE, f"`{name}` has no check `{check}`.")
            if stage.output_schema and (payload := item.child("payload")):
                as_text = scalars_wanted_as_text(stage.output_schema, payload)
                scene = scene.model_copy(update={"payload": payload.data(as_text)})
            scenario[name].append(scene)
    return scenario
