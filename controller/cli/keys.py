"""The option of every verb that may have to sign."""

from pathlib import Path
from typing import Annotated

from typer import Option

Key = Annotated[
    Path | None,
    Option("--key", help="The SSH key to sign with, where `approvers` is set.", metavar="FILE"),
]
