"""`sfg triggers`: its verbs and their options. As in `main`, each does its own imports."""

import typer

app = typer.Typer(help="List triggers, or fire one.", no_args_is_help=True)
