"""The `config` of a trigger whose source is `github.*`."""

from sfg.catalog.model import Model, Text
from sfg.catalog.providers import Variable

FIELDS = ("action", "number", "title", "url", "author", "repo", "updatedAt")
"""Of its events."""


class GitHubConfig(Model):
    repo: Text
    secretRef: Variable = "GITHUB_TOKEN"  # noqa: N815

    @property
    def feed(self) -> str:
        """Triggers for which this is the same share one poll."""
        return f"{self.repo.lower()} {self.secretRef}"
