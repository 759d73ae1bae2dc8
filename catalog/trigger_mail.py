"""The `config` of a trigger whose source is `email.*`."""

from sfg.catalog.model import Count, Model, Text
from sfg.catalog.providers import Variable

FIELDS = ("from", "subject", "date", "text")
"""Of its events."""


class MailConfig(Model):
    host: Text
    port: Count
    user: Text
    secretRef: Variable  # noqa: N815

    @property
    def feed(self) -> str:
        """Triggers for which this is the same share one connection."""
        return f"{self.user} {self.host.lower()}:{self.port} {self.secretRef}"
