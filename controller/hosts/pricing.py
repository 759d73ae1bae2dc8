"""What a model call cost. An unknown price is unknown, never zero."""

import math

from sfg.catalog.providers import WELL_KNOWN
from sfg.controller.hosts.protocol import Endpoint, Used
from sfg.gitstore.records import Usage

UNCOUNTED = Usage(calls=1, unpriced_calls=1, uncounted_calls=1)


def usage_of(used: Used, endpoint: Endpoint) -> Usage:
    # A client's word is not taken for a count that would spoil the record, or refund the budget.
    are_counts = all(type(count) is int and 0 <= count < 2**40 for count in used[:4])
    if not (are_counts and used.input + used.output):
        return UNCOUNTED
    if (cached := used.cache_read + used.cache_write) > used.input:
        used = used._replace(input=used.input + cached)  # Some servers count them apart.
    if not (isinstance(used.usd, int | float) and 0 <= used.usd < math.inf):
        used = used._replace(usd=None)
    cost = used.usd if endpoint.key is None else _cost(used, endpoint)
    return Usage(
        calls=1,
        input_tokens=used.input,
        output_tokens=used.output,
        cache_read_tokens=used.cache_read,
        cache_write_tokens=used.cache_write,
        priced_usd=cost or 0.0,
        unpriced_calls=int(cost is None),
        unpriced_tokens=used.input + used.output if cost is None else 0,
    )


def _cost(used: Used, endpoint: Endpoint) -> float | None:
    """By the manifest's price, else by the provider's own word, else by the published price."""
    if (price := endpoint.price) is not None:
        tokens = {
            "input": used.input - used.cache_read - used.cache_write,
            "output": used.output,
            "cache_read": used.cache_read,
            "cache_write": used.cache_write,
        }
        rates = {kind: price["input"] if rate is None else rate for kind, rate in price.items()}
        return sum(count * (rates[kind] or 0) for kind, count in tokens.items()) / 1e6
    if used.usd is not None:
        return used.usd
    # Another server's `gpt-4o` need not cost what OpenAI's does.
    if endpoint.provider not in WELL_KNOWN or not (model := used.model or endpoint.model):
        return None
    import genai_prices

    counted = genai_prices.Usage(
        input_tokens=used.input,
        output_tokens=used.output,
        cache_read_tokens=used.cache_read,
        cache_write_tokens=used.cache_write,
    )
    try:
        price_of_call = genai_prices.calc_price(counted, model, provider_id=endpoint.provider)
    except (LookupError, ValueError):
        return None
    return float(price_of_call.total_price)
