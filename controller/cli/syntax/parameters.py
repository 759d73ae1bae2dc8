"""The arguments and options that several verbs share, and how a shell completes them."""

from collections.abc import Callable, Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from typer import Argument, Context, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli.opening import open_store

if TYPE_CHECKING:
    from sfg.gitstore.store import Store


def _completing(
    *sources: "Callable[[Store, str], Iterable[str]]",
) -> Callable[[Context, str], list[str]]:
    def complete(context: Context, incomplete: str) -> list[str]:
        try:
            # While an option lacks its value, the arguments are left unparsed.
            store, run = open_store(), context.params.get("run") or next(iter(context.args), "")
            names = (name for known in sources for name in known(store, run))
            return [name for name in names if name.startswith(incomplete) and name.isprintable()]
        except SfgError:
            return []

    return complete


def _runs(store: "Store", _: str) -> Iterable[str]:
    return store.repo.refs(store.run_ref(""))


def _stages(store: "Store", run: str) -> Iterable[str]:
    from sfg.gitstore.queries import stages_in_order

    return (stage.id for stage in stages_in_order(store, store.load(run)))


def _whole_stages(store: "Store", run: str) -> Iterable[str]:
    return (stage.id for stage in store.outline(store.load(run)).stages)


def _gates(store: "Store", run: str) -> Iterable[str]:
    return (gate.id for gate in store.load(run).state.gates.values() if gate.state == "open")


def _pipelines(store: "Store", _: str) -> Iterable[str]:
    from sfg.catalog.catalog import Catalog
    from sfg.gitstore.trees import WorkingTree

    return Catalog(WorkingTree(store.repo)).ids("pipeline")


Run = Annotated[str, Argument(help="A run's id.", autocompletion=_completing(_runs))]
MaybeRun = Annotated[str | None, Argument(help="A run's id.", autocompletion=_completing(_runs))]
Stage = Annotated[str, Argument(help="A stage's id.", autocompletion=_completing(_stages))]
MaybeStage = Annotated[
    str | None, Argument(help="A stage's id.", autocompletion=_completing(_stages))
]
StageOrRun = Annotated[
    str | None,
    Argument(
        help="One of its stages or gates, or else another run.",
        autocompletion=_completing(_stages, _runs),
    ),
]
From = Annotated[
    str,
    Option(
        "--from",
        help="The first stage to run again.",
        metavar="STAGE",
        autocompletion=_completing(_whole_stages),
    ),
]
Gate = Annotated[
    str, Argument(help="As `sfg status` prints it.", autocompletion=_completing(_gates))
]
Pipeline = Annotated[
    str, Argument(help="A pipeline's id or path.", autocompletion=_completing(_pipelines))
]

Json = Annotated[bool, Option("--json", help="Print JSON.")]
Key = Annotated[
    Path | None,
    Option("--key", help="The SSH key to sign with, where `approvers` is set.", metavar="FILE"),
]
Attempt = Annotated[int | None, Option(help="Which attempt. Default: the last.", metavar="N")]
Continue = Annotated[bool, Option("--continue", help="Act on it here, and drive the run on.")]
NewId = Annotated[str | None, Option("--id", help="The new run's id.", metavar="ID")]
Task = Annotated[str | None, Option("--task", help="A task's file or id.", metavar="FILE")]
Goal = Annotated[str | None, Option("--goal", help="The task, in a sentence.", metavar="TEXT")]
Inputs = Annotated[
    list[str] | None, Option("--input", help="A value of the task's input.", metavar="KEY=VALUE")
]
Dirty = Annotated[bool, Option("--dirty", help="Use the working tree as it stands.")]
Labels = Annotated[
    list[str] | None,
    Option("--label", help="Take runs whose `runs_on` names it. Also $SFG_LABELS.", metavar="NAME"),
]
Backlog = Annotated[
    Literal["run", "skip"] | None,
    Option(help="In a clone with no state: what to do with requests older than the last commit."),
]
