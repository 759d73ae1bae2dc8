"""`sfg mcp` and its options. As in `main`, each does its own imports."""

import typer

app = typer.Typer()
