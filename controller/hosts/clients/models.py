"""The providers' clients, for the builtin host."""

import httpx2
from pydantic_ai.exceptions import ModelAPIError, ModelHTTPError
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from sfg.catalog.providers import WELL_KNOWN
from sfg.controller.hosts import faults
from sfg.controller.hosts.protocol import AttemptError, Endpoint, Reason, Used

_LONGEST_CALL_SECONDS = 3600


def connect(endpoint: Endpoint) -> Model:
    """Only the client that is needed is imported: each takes most of a second."""
    name, url, key, http = str(endpoint.model), endpoint.base_url, endpoint.key or "none", None
    if endpoint.socket is not None:
        transport = httpx2.AsyncHTTPTransport(uds=endpoint.socket)
        http = httpx2.AsyncClient(transport=transport, timeout=_LONGEST_CALL_SECONDS)
    if endpoint.api == "anthropic":
        from pydantic_ai.models.anthropic import AnthropicModel
        from pydantic_ai.providers.anthropic import AnthropicProvider

        anthropic = AnthropicProvider(api_key=key, base_url=url, http_client=http)
        return AnthropicModel(name, provider=anthropic, settings=ModelSettings(cache=True))
    if endpoint.api == "google":
        from pydantic_ai.models.google import GoogleModel
        from pydantic_ai.providers.google import GoogleProvider

        google = GoogleProvider(api_key=key, base_url=url, http_client=http)
        return GoogleModel(name, provider=google)
    if endpoint.api == "openrouter":
        from openai import AsyncOpenAI
        from pydantic_ai.models.openrouter import OpenRouterModel
        from pydantic_ai.providers.openrouter import OpenRouterProvider

        url = url or WELL_KNOWN["openrouter"].url
        client = AsyncOpenAI(api_key=key, base_url=url, http_client=http)
        return OpenRouterModel(name, provider=OpenRouterProvider(openai_client=client))
    from pydantic_ai.models.openai import OpenAIChatModel, OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    kind = OpenAIResponsesModel if endpoint.api == "openai-responses" else OpenAIChatModel
    return kind(name, provider=OpenAIProvider(api_key=key, base_url=url, http_client=http))


def classify(error: Exception) -> AttemptError:
    if isinstance(error, ModelHTTPError):
        return faults.refusal(str(error.body), error.status_code, error.retry_after)
    reason = Reason.MODEL_UNAVAILABLE if isinstance(error, ModelAPIError) else Reason.MODEL_ERROR
    return AttemptError(reason, f"The model call failed: {error}")


def used_by(response: ModelResponse, endpoint: Endpoint) -> Used:
    usage = response.usage
    charged = usage.cost if endpoint.api == "openrouter" else None
    return Used(
        usage.input_tokens,
        usage.output_tokens,
        usage.cache_read_tokens,
        usage.cache_write_tokens,
        usd=None if charged is None else float(charged),
    )
