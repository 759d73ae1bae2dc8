import math

import pytest

from sfg.controller.hosts.pricing import usage_of
from sfg.controller.hosts.protocol import Endpoint, Used

PRICE = {"input": 10.0, "output": 20.0, "cache_read": 1.0, "cache_write": None}


@pytest.mark.parametrize("key", [None, "key"])
@pytest.mark.parametrize("charged", [-1200.0, math.nan, math.inf, "0.1"])
def test_a_charge_that_is_no_sum_of_money_leaves_the_cost_unknown(key, charged):
    usage = usage_of(Used(100, 20, usd=charged), Endpoint(provider="local", key=key))
    assert (usage.priced_usd, usage.cost_usd, usage.unpriced_tokens) == (0, None, 120)


@pytest.mark.parametrize("read", [1_100, 100])
def test_cached_tokens_cost_the_same_whether_or_not_the_input_includes_them(read):
    endpoint = Endpoint(provider="local", key="key", price=PRICE)
    usage = usage_of(Used(read, 10, cache_read=1_000), endpoint)
    assert (usage.input_tokens, usage.priced_usd) == (1_100, pytest.approx(0.0022))
