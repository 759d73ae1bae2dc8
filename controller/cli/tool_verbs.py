"""`sfg tools`: its verbs and their options. As in `main`, each does its own imports."""

import typer

app = typer.Typer(help="List or call sfg's own tools.", no_args_is_help=True)
