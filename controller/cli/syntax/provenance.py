"""The verbs that say where code came from, and `action`, which checks that on GitHub."""

from typing import Annotated, Literal

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli.opening import open_run, open_store
from sfg.controller.cli.syntax import parameters as p

app = typer.Typer()
_RequireSigned = Annotated[
    bool, Option("--require-signed", help="Also fail on a commit that has no seal.")
]


@app.command()
def verify(
    run: p.MaybeRun = None,
    commit: Annotated[
        str | None, Option(help="Ask whether this code is a run's result.", metavar="REV")
    ] = None,
    require_signed: _RequireSigned = False,
    as_json: p.Json = False,
) -> None:
    """Check a run's record and decisions, or that a commit is the result of a good run."""
    if commit is not None:
        from sfg.controller.cli.verbs import verify_commit

        verify_commit.verify(
            open_run(run), commit, run, require_signed=require_signed, as_json=as_json
        )
    elif run is not None:
        from sfg.controller.cli.verbs import verify_run

        verify_run.verify(open_run(run), run, require_signed=require_signed, as_json=as_json)
    else:
        raise SfgError("Name a run, or a commit with --commit, such as `sfg verify --commit HEAD`.")


@app.command()
def seal(
    run: p.Run,
    restore: Annotated[
        bool, Option("--restore", help="Go back to its last commit whose seal holds.")
    ] = False,
    as_json: p.Json = False,
) -> None:
    """Vouch for a run as it stands, with the present secret."""
    from sfg.controller.cli.verbs import verify_run

    verify_run.seal(open_run(run, fresh=True), run, restore=restore, as_json=as_json)


@app.command()
def blame(
    file: Annotated[
        str, Argument(help="With :12 or :10-20 for only those lines.", metavar="FILE[:LINE]")
    ],
    as_json: p.Json = False,
) -> None:
    """Say which run, stage and model wrote a file's lines, and who approved them."""
    from sfg.controller.cli.verbs import blame

    blame.blame(open_store(), file, as_json=as_json)


@app.command()
def action(
    task: Annotated[
        Literal["reconcile", "check", "verify"],
        Argument(help="A job's pass, a check of the catalog, or the required check."),
    ],
    minutes: Annotated[
        float, Option(help="Save and release the runs after this long.", min=0, max=100_000)
    ] = 170,
    backlog: p.Backlog = None,
    labels: p.Labels = None,
    verify: Annotated[
        bool, Option("--verify", help="After a pass, verify the runs' pull requests.")
    ] = False,
    require_signed: _RequireSigned = False,
) -> None:
    """What the GitHub action runs."""
    from sfg.controller.cli.verbs import action

    if task == "check":
        action.check()
    elif task == "verify":
        action.verify(require_signed=require_signed)
    else:
        action.reconcile(
            backlog, labels or (), minutes, verify=verify, require_signed=require_signed
        )
