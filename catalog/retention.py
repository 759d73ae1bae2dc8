"""The manifest's `retention`: how long `sfg gc` lets finished runs keep their content."""

from sfg.catalog.model import Count, Model


class Retention(Model):
    logs_days: Count | None = None
    runs_days: Count | None = None
    sessions_days: Count | None = None
    evals_days: Count | None = None
