"""The verbs of `sfg agents` that are about conversations. Each does its own imports."""

import typer

app = typer.Typer()
