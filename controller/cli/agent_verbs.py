"""`sfg agents`: its verbs and their options. As in `main`, each does its own imports."""

import typer

app = typer.Typer(help="Define agents, and talk to them.", no_args_is_help=True)
