"""As in `main`, each verb does its own imports."""

import typer

app = typer.Typer()
