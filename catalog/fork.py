"""A request's `fork`: which run it shares its earlier stages with."""

from pydantic import Field

from sfg.catalog.hosts import HostName
from sfg.catalog.model import Model, Text
from sfg.catalog.providers import ModelName


class Fork(Model):
    run: Text = Field(description="The run whose stages are shared.")
    stage: Text = Field(alias="from", description="The first stage that runs again.")
    agent: HostName | None = Field(None, description="The host for that stage and those after it.")
    model: ModelName | None = Field(None, description="The model for the same stages.")
