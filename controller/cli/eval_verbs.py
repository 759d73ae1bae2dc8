"""`sfg eval`: its verbs and their options. As in `main`, each does its own imports."""

import typer

app = typer.Typer(help="Try an agent or a stage on a dataset.", no_args_is_help=True)
