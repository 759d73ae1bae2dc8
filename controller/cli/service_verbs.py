"""`sfg projects` and `sfg service`. As in `main`, each does its own imports."""

import typer

projects = typer.Typer(help="Register repositories with the service.", no_args_is_help=True)
service = typer.Typer(help="See or stop the service.", no_args_is_help=True)
