"""The `config` of a trigger whose source is `email.*`."""

from typing import Annotated, ClassVar, Literal

from pydantic import BeforeValidator, Field

from sfg.catalog.model import Count, Model, Text, listed, matching
from sfg.catalog.providers import SecretRef

FIELDS = ("from", "from_name", "subject", "date", "text", "message_id", "truncated")
"""Of its events."""

_Host = Annotated[str, matching(r"[\w.-]+|[\da-fA-F.]*(:[\da-fA-F.]*){2,}", "a host's name alone")]
_Sender = Annotated[str, matching(r"[^@\s<>*,]*@[^@\s<>*,]+", "like a@example.org or @example.org")]
_Path = Annotated[str, matching(r"~?/[^\0]+", "a path that starts with ~/ or /")]


class MailConfig(Model):
    refused: ClassVar = {"password": "must not be in git. Name a secret with `secretRef`."}

    host: _Host
    """The IMAP server's name."""
    port: Annotated[Count, Field(le=65_535)]
    """Its port, usually 993."""
    user: Text
    """The name to log in with."""
    secretRef: SecretRef  # noqa: N815
    """Names the password."""
    mailbox: Text = "INBOX"
    """The folder to watch."""
    senders: Annotated[tuple[_Sender, ...], BeforeValidator(listed)] = Field((), min_length=1)
    """Addresses or @domains. Default: anyone."""
    tls: Literal["implicit", "starttls"] | None = None
    """How the connection is encrypted. Default: `implicit` on ports 993 and 465."""
    ca_file: _Path | None = None
    """A private CA's certificate, as PEM."""

    @property
    def feed(self) -> str:
        """Triggers for which this is the same share one connection."""
        mailbox = "INBOX" if self.mailbox.upper() == "INBOX" else self.mailbox
        return f"{self.user} {self.host.lower()}:{self.port} {mailbox}"

    @property
    def has_implicit_tls(self) -> bool:
        return self.tls == "implicit" if self.tls else self.port in (993, 465)

    def admits(self, address: str) -> bool:
        allowed = {sender.lower() for sender in self.senders}
        return not allowed or not allowed.isdisjoint((address, address[address.rfind("@") :]))
