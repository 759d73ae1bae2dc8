"""`sfg agents`: its verbs and their options."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Annotated

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli.opening import open_fetched, open_store
from sfg.controller.cli.syntax import parameters as p
from sfg.controller.cli.terminal import say_json

app = typer.Typer(help="Define agents, and talk to them.", no_args_is_help=True)


def _complete(incomplete: str) -> list[str]:
    from sfg.gitstore.definitions import Definitions

    try:
        store = open_store()
        known = Definitions(store.repo, store.watched_tip()).ids()
    except SfgError:
        return []
    return [name for name in known if name.startswith(incomplete) and name.isprintable()]


AgentId = Annotated[str, Argument(help="An agent's id.", metavar="AGENT", autocompletion=_complete)]
NoCommit = Annotated[bool, Option("--no-commit", help="Change the file, and leave it at that.")]


@contextmanager
def coded_errors(as_json: bool) -> Iterator[None]:
    """With `--json`, an error that has a code is the command's output."""
    from sfg.catalog.agent_codes import AgentError

    try:
        yield
    except AgentError as error:
        if not as_json:
            raise
        issues = [issue.as_json() for issue in getattr(error, "issues", ())]
        told = {"code": error.code, "message": error.message}
        say_json(told | {"issues": issues} if issues else told)
        raise typer.Exit(1) from None


@app.command("list")
def list_(as_json: p.Json = False) -> None:
    """List the agents, and the files that do not count yet."""
    from sfg.controller.cli.verbs.agents import definitions

    definitions.listing(open_fetched(), as_json=as_json)


@app.command()
def validate(
    paths: Annotated[
        list[str] | None, Argument(help="Files, folders or ids. Default: all.")
    ] = None,
    as_json: p.Json = False,
) -> None:
    """Check agents' files as they are on disk, wherever they lie."""
    from sfg.controller.cli.verbs.agents import definitions

    definitions.validate(open_store(), paths or [], as_json=as_json)


@app.command("get", hidden=True)
@app.command()
def show(
    agent: AgentId,
    revision: Annotated[int | None, Option(help="Default: the live one.", metavar="N")] = None,
    as_json: p.Json = False,
) -> None:
    """Show an agent's state, grants and definition."""
    from sfg.controller.cli.verbs.agents import definitions

    with coded_errors(as_json):
        definitions.show(open_fetched(), agent, revision, as_json=as_json)


@app.command()
def history(agent: AgentId, as_json: p.Json = False) -> None:
    """List an agent's revisions: the commits that changed its meaning."""
    from sfg.controller.cli.verbs.agents import definitions

    with coded_errors(as_json):
        definitions.history(open_fetched(), agent, as_json=as_json)


@app.command()
def enable(agent: AgentId, no_commit: NoCommit = False, as_json: p.Json = False) -> None:
    """Set `enabled: true` in an agent's file, and commit that file."""
    from sfg.controller.cli.verbs.agents import edits

    with coded_errors(as_json):
        edits.switch(open_fetched(), agent, True, commit=not no_commit, as_json=as_json)


@app.command()
def disable(agent: AgentId, no_commit: NoCommit = False, as_json: p.Json = False) -> None:
    """Set `enabled: false` in an agent's file, and commit that file."""
    from sfg.controller.cli.verbs.agents import edits

    with coded_errors(as_json):
        edits.switch(open_fetched(), agent, False, commit=not no_commit, as_json=as_json)


@app.command()
def restore(
    agent: AgentId,
    revision: Annotated[int, Argument(help="As `sfg agents history` numbers it.", metavar="REV")],
    base: Annotated[
        int | None, Option(help="Refuse unless this is its last revision.", metavar="REV")
    ] = None,
    no_commit: NoCommit = False,
    as_json: p.Json = False,
) -> None:
    """Put back an earlier revision of an agent, and commit that file."""
    from sfg.controller.cli.verbs.agents import edits

    with coded_errors(as_json):
        store = open_fetched()
        edits.restore(store, agent, revision, base, commit=not no_commit, as_json=as_json)
