"""The manifest's `retention`: how long `sfg gc` lets finished runs keep their content."""

from pydantic import Field

from sfg.catalog.model import Count, Model


class Retention(Model):
    logs_days: Count | None = Field(None, description="For output, prompts and conversations.")
    runs_days: Count | None = Field(None, description="For all of a run but its summary.")
    sessions_days: Count | None = Field(None, description="For conversations that are idle.")
    evals_days: Count | None = Field(None, description="For all results but each eval's last.")
