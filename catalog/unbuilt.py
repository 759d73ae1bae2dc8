"""Keys that are part of the formats, and that this version of sfg cannot act on.

Such a key validates, with a warning, and a run that needs it is refused by name. Building a
feature means deleting its line here.
"""

from collections.abc import Iterator, Sequence

from sfg.catalog.document import Node
from sfg.catalog.findings import Report
from sfg.catalog.manifest import Manifest
from sfg.catalog.model import Model
from sfg.catalog.plan import Plan, Stage
from sfg.catalog.request import DecisionFile, Request

CODE = "catalog.not_built"
FILE_KINDS = ("function",)

# For each key, the values that ask for nothing beyond what sfg does anyway.
_UNSET: tuple[object, ...] = (None, False, ())
_UNBUILT: dict[type[Model], dict[str, tuple[object, ...]]] = {
    Manifest: {"approvers": _UNSET, "inbox": ("open", "off")},
    Stage: {"cache": _UNSET},
    Request: {"fork": _UNSET},
    DecisionFile: {"signature": _UNSET},
}


def unbuilt_keys(model: Model) -> Iterator[tuple[str, str]]:
    """Each key of the model that cannot be honoured, with how to name it to a person."""
    for key, harmless in _UNBUILT[type(model)].items():
        if (value := getattr(model, key)) not in harmless:
            # Where some values are fine, it is the value that stands in the way.
            by_value = any(isinstance(fine, str) for fine in harmless)
            yield key, f"`{key}: {value}`" if by_value else f"`{key}`"


def needed_by(manifest: Manifest, plan: Plan, request: Request) -> list[str]:
    """What stands in the way of this run."""
    users: list[tuple[str, Model]] = [("the manifest", manifest), ("the request", request)]
    users += [(f"stage {stage.id}", stage) for stage in plan.stages]
    return [f"{name} in {user}" for user, model in users for _, name in unbuilt_keys(model)]


def warn_of_unbuilt(model: Model, nodes: Sequence[Node], report: Report) -> None:
    for key, name in unbuilt_keys(model):
        node = next((node for node in nodes if node.child(key)), nodes[0])
        report.warn(
            node.key(key), CODE, f"{name} is not built yet. A run that needs it is refused."
        )
