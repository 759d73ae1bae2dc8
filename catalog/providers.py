"""Where models are served."""

from typing import Annotated, Literal, NamedTuple

from sfg.catalog.model import Amount, Model, matching

Api = Literal["openai-chat", "openai-responses", "anthropic", "google", "openrouter"]
_VARIABLE = r"[A-Za-z_][A-Za-z0-9_]*"
Variable = Annotated[str, matching(_VARIABLE, "a variable's name, like API_KEY")]
SecretRef = Annotated[
    str, matching(_VARIABLE, "the name given to `sfg secrets set`, not the value", is_secret=True)
]
"""For where people are apt to paste the secret itself, which no message may then quote."""
HOSTS_OWN = "default"
"""As a model: the host chooses, whatever a wider setting says."""
ModelName = Annotated[str, matching(rf"[^/\s]+/\S+|{HOSTS_OWN}", "provider/name")]


class Price(Model):
    """US dollars for a million tokens. Cached tokens cost as much as others unless stated."""

    input: Amount
    """For the prompt."""
    output: Amount
    """For the reply."""
    cache_read: Amount | None = None
    """For what is read from the provider's prompt cache."""
    cache_write: Amount | None = None
    """For what is written to it."""


class Provider(Model):
    api: Api | None = None
    """The protocol. Default: openai-chat."""
    base_url: Annotated[str, matching(r"https?://\S+", "an http or https URL")] | None = None
    """The API's address. Required, unless the provider is a well-known one."""
    key_env: Variable | None = None
    """The variable that holds the key."""
    price: Price | None = None
    """What its models cost, so that a budget in dollars holds."""


class WellKnown(NamedTuple):
    api: Api
    key_envs: tuple[str, ...]
    base_url_env: str
    url: str


WELL_KNOWN = {
    "anthropic": WellKnown(
        "anthropic", ("ANTHROPIC_API_KEY",), "ANTHROPIC_BASE_URL", "https://api.anthropic.com"
    ),
    "google": WellKnown(
        "google",
        ("GOOGLE_API_KEY", "GEMINI_API_KEY"),
        "GOOGLE_GEMINI_BASE_URL",
        "https://generativelanguage.googleapis.com",
    ),
    "openai": WellKnown(
        "openai-responses", ("OPENAI_API_KEY",), "OPENAI_BASE_URL", "https://api.openai.com/v1"
    ),
    "openrouter": WellKnown(
        "openrouter", ("OPENROUTER_API_KEY",), "OPENROUTER_BASE_URL", "https://openrouter.ai/api/v1"
    ),
}
