"""A stage's `cache`: true, or the files that its result depends on."""

from typing import Annotated, ClassVar

from pydantic import AfterValidator, Discriminator, Field, Tag

from sfg.catalog import writes
from sfg.catalog.model import Flag, Globs, Model


class CacheInputs(Model):
    refused: ClassVar = {"paths": "is `inputs` here: the files that the stage reads."}

    inputs: Annotated[Globs, AfterValidator(writes.plain), Field(min_length=1)]
    """All the files that the stage and its checks read. No others count."""


def _form(value: object) -> str | None:
    if isinstance(value, bool):
        return "[flag]"
    return "[inputs]" if isinstance(value, dict | CacheInputs) else None


Cache = Annotated[
    Annotated[Flag, Tag("[flag]")] | Annotated[CacheInputs, Tag("[inputs]")],
    Discriminator(
        _form,
        custom_error_type="value_error",
        custom_error_context={"error": "must be true, false, or like {inputs: [src, Makefile]}"},
    ),
]
