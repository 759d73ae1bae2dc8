"""`sfg projects` and `sfg service`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from sfg.controller.cli.syntax import parameters as p

projects = typer.Typer(help="Register repositories with the service.", no_args_is_help=True)
service = typer.Typer(help="See or stop the service.", no_args_is_help=True)


@projects.command()
def add(
    folder: Annotated[Path, Argument(help="Any folder of the repository.")] = Path(),
    name: Annotated[
        str | None, Option("--name", help="Default: its folder's.", metavar="NAME")
    ] = None,
    branch: Annotated[
        str | None, Option(help="What to watch. Default: the current one.", metavar="NAME")
    ] = None,
    as_json: p.Json = False,
) -> None:
    """Register a repository, or change its name or branch."""
    from sfg.controller.cli.verbs import projects

    projects.add(folder, name, branch, as_json=as_json)


@projects.command("list")
def list_projects(as_json: p.Json = False) -> None:
    """List the registered repositories."""
    from sfg.controller.cli.verbs import projects

    projects.list_projects(as_json=as_json)


@projects.command()
def remove(
    project: Annotated[str, Argument(help="A project's name or folder.")], as_json: p.Json = False
) -> None:
    """Take a repository off the list. Nothing in it is touched."""
    from sfg.controller.cli.verbs import projects

    projects.remove(project, as_json=as_json)


@service.command()
def status(as_json: p.Json = False) -> None:
    """Say whether the service runs, and how each project is doing."""
    from sfg.controller.cli.verbs import service

    service.status(as_json=as_json)


@service.command()
def stop(as_json: p.Json = False) -> None:
    """End the service as Ctrl-C would, and wait until its runs are saved and released."""
    from sfg.controller.cli.verbs import service

    service.stop(as_json=as_json)
