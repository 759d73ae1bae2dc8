"""How each `validate` verb ends."""

import typer

from sfg.catalog.text import count, printable
from sfg.catalog.validation import Validation
from sfg.controller.cli.terminal import paint, say, say_json


def conclude(result: Validation, noun: str, *, as_json: bool) -> None:
    """Print the findings and their total, and exit with 1 if one is an error."""
    if as_json:
        say_json(result.as_json())
    else:
        warnings = len(result.findings) - result.errors
        total = f"{count(result.errors, 'error')} and {count(warnings, 'warning')}"
        line = (
            f"{total if result.findings else 'Nothing wrong'} in {count(len(result.files), noun)}."
        )
        say(*(printable(str(finding)).replace("\n", " ") for finding in result.findings))
        say(paint(line, "red" if result.errors else "green"))
    if result.errors:
        raise typer.Exit(1)
