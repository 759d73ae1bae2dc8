"""The verbs that set a project up and check it."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sfg.catalog.errors import SfgError
from sfg.controller.cli.opening import open_store
from sfg.controller.cli.syntax import parameters as p

app = typer.Typer()


@app.command()
def init(
    hosts: Annotated[
        list[str] | None,
        Option("--host", help="Add a skill to these tools: claude,codex.", metavar="NAMES"),
    ] = None,
    pack: Annotated[
        str | None, Option(help="Propose settings for a pack: dev-team.", metavar="NAME")
    ] = None,
    github: Annotated[bool, Option("--github", help="Set `remote`, and write a workflow.")] = False,
    action: Annotated[
        str | None, Option(help="With --github: where sfg's action is.", metavar="OWNER/REPO@REF")
    ] = None,
    as_json: p.Json = False,
) -> None:
    """Write a manifest and a first pipeline. Nothing is overwritten."""
    from sfg.controller.cli.verbs import init

    if action and not github:
        raise SfgError("--action goes with --github.")
    init.init(open_store(), hosts or [], pack, github=github, action=action, as_json=as_json)


@app.command()
def eject(
    pack: Annotated[str, Argument(help="A pack that comes with sfg.")] = "dev-team",
    paths: Annotated[
        list[str] | None, Argument(help="Such as roles/pm.md or templates. Default: all.")
    ] = None,
    as_json: p.Json = False,
) -> None:
    """Copy a pack's files into the project, to change them. Nothing is overwritten."""
    from sfg.controller.cli.verbs import eject

    eject.eject(open_store(), pack, paths or [], as_json=as_json)


@app.command()
def doctor(as_json: p.Json = False) -> None:
    """Check git, the hosts, the keys and the sandbox, and give the fix for each miss."""
    from sfg.controller.cli.verbs import machine

    machine.doctor(as_json=as_json)


@app.command()
def hosts(as_json: p.Json = False) -> None:
    """List the hosts, with what each can do and where it enforces each rule."""
    from sfg.controller.cli.verbs import machine

    machine.hosts(as_json=as_json)


@app.command()
def validate(
    paths: Annotated[list[str] | None, Argument(help="Files or folders. Default: all.")] = None,
    strict: Annotated[bool, Option("--strict", help="Fail on what would have no effect.")] = False,
    as_json: p.Json = False,
) -> None:
    """Check the catalog in the working tree, and list every finding."""
    from sfg.controller.cli.verbs import validate

    validate.check(open_store(), paths or [], strict=strict, as_json=as_json)


@app.command()
def schema(
    kind: Annotated[
        str | None,
        Argument(help="manifest, pipeline, stage, task, request, agent, eval and so on."),
    ] = None,
    as_json: Annotated[bool, Option("--json", hidden=True)] = True,
) -> None:
    """Print a file format's JSON Schema, for an editor. Default: all of them, by name."""
    from sfg.controller.cli.verbs import validate

    validate.schema(kind)


@app.command()
def plan(
    pipeline: p.Pipeline,
    file: Annotated[Path | None, Argument(help="With --simulate: envelopes by stage.")] = None,
    simulate: Annotated[
        bool, Option("--simulate", help="Walk the scheduler. Nothing runs.")
    ] = False,
    mermaid: Annotated[bool, Option("--mermaid", help="Print the graph for Mermaid.")] = False,
    as_json: p.Json = False,
) -> None:
    """Show a pipeline's graph, its hosts and models, and where it needs a person."""
    from sfg.controller.cli.verbs import plan

    if (file and not simulate) or (mermaid and (simulate or as_json)):
        raise SfgError("A file goes with --simulate, and --mermaid with no other option.")
    loaded, catalog = plan.load(open_store(), pipeline)
    if simulate:
        plan.walk(loaded, catalog, file, as_json=as_json)
    else:
        plan.show(loaded, mermaid=mermaid, as_json=as_json)
