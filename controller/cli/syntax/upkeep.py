"""The verbs that keep the history small."""

from typing import Annotated, Any

import typer
from typer import Option

from sfg.controller.cli.opening import open_store
from sfg.controller.cli.syntax import parameters as p

app = typer.Typer()


def _days(what: str) -> Any:
    return Option(help=f"Keep {what} this long, whatever the policy.", metavar="N", min=0)


@app.command()
def gc(
    dry_run: Annotated[bool, Option("--dry-run", help="Only say what would go.")] = False,
    logs_days: Annotated[int | None, _days("logs")] = None,
    runs_days: Annotated[int | None, _days("finished runs")] = None,
    sessions_days: Annotated[int | None, _days("idle conversations")] = None,
    evals_days: Annotated[int | None, _days("eval results")] = None,
    as_json: p.Json = False,
) -> None:
    """Fold old runs away, and let what is past the manifest's `retention` expire."""
    from sfg.controller.cli.verbs import gc

    given = {
        "logs_days": logs_days,
        "runs_days": runs_days,
        "sessions_days": sessions_days,
        "evals_days": evals_days,
    }
    gc.gc(open_store(), given, dry_run=dry_run, as_json=as_json)


@app.command()
def purge(
    run: p.Run,
    branch: Annotated[
        bool, Option("--branch", help="Also delete its branch sfg/RUN, if nobody has moved it.")
    ] = False,
    undelivered: Annotated[
        bool, Option("--undelivered", help="Even if it has yet to be delivered to GitHub.")
    ] = False,
    yes: Annotated[bool, Option("--yes", "-y", help="Do not ask at a terminal.")] = False,
    as_json: p.Json = False,
) -> None:
    """Remove a finished run's content for good, as after a leak, and say what remains."""
    from sfg.controller.cli.verbs import purge

    purge.purge(open_store(), run, branch=branch, undelivered=undelivered, yes=yes, as_json=as_json)
