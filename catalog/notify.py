"""`notify` in the manifest: who is told that a gate has opened, or that a run has ended."""

from typing import Annotated, ClassVar, Literal, Self

from pydantic import BeforeValidator, Field, model_validator

from sfg.catalog.model import Model, listed
from sfg.catalog.providers import SecretRef

Occasion = Literal["gate", "succeeded", "failed", "cancelled", "rejected", "approval"]


class Receiver(Model):
    refused: ClassVar = {
        "url": "must not be in git. Give it to `sfg secrets set NAME`, and write `url_env: NAME`."
    }

    to: Literal["webhook", "slack", "desktop"]
    """How the news is sent."""
    url_env: SecretRef | None = None
    """The secret that holds the URL."""
    key_env: SecretRef | None = None
    """The secret that signs a webhook's body."""
    events: Annotated[
        tuple[Occasion, ...],
        BeforeValidator(listed),
    ] = Field(("gate", "succeeded", "failed", "cancelled", "rejected"), min_length=1)
    """What it is told of. `approval` is for a conversation's tool calls."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.to != "desktop" and self.url_env is None:
            raise ValueError(f"`to: {self.to}` needs `url_env`, the secret that holds its URL.")
        if self.to == "desktop" and self.url_env:
            raise ValueError("`to: desktop` takes no `url_env`.")
        if self.to != "webhook" and self.key_env:
            raise ValueError("Only `to: webhook` takes a `key_env`.")
        return self

    @property
    def label(self) -> str:
        """What tells it from the others, in git and in messages."""
        return f"{self.to} {self.url_env}" if self.url_env else self.to

    @property
    def secrets(self) -> list[str]:
        return [name for name in (self.url_env, self.key_env) if name]


def _receivers(value: object) -> object:
    """One stands for a list of one, and `desktop` for `{to: desktop}`."""
    items = value if isinstance(value, list | tuple) else [value]
    return [{"to": item} if isinstance(item, str) else item for item in items]


Receivers = Annotated[
    tuple[Receiver, ...],
    BeforeValidator(_receivers, json_schema_input_type=str | Receiver | list[str | Receiver]),
]
