"""A request's `fork`: which run it shares its earlier stages with."""

from pydantic import Field

from sfg.catalog.model import Model, Text


class Fork(Model):
    run: Text
    stage: Text = Field(alias="from", description="The first stage that runs again.")
