"""What tokens cost: the price that the user gave, or the list that ships with litellm."""

import math
import re
from decimal import Decimal
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from typing import Any

import msgspec

from rsistore.gateway.meter import CallCost
from rsistore.records.base import DOLLAR
from rsistore.records.settings import ModelSettings, Price

_MILLION = 1_000_000

# Cache writes and long prompts cost more. Other service tiers do too, but no caller can ask for one.
_INPUT_RATE = re.compile(r"(input_cost_per_token|cache_creation_input_token_cost)(_above_\d+(hr|k_tokens))*")
_OUTPUT_RATE = re.compile(r"output_cost_per_(reasoning_)?token(_above_\d+k_tokens)?")


def price_of(model: ModelSettings) -> Price | None:
    """The ordinary price, or None if it is unknown. Reads no network and does not import litellm."""
    if model.usd_per_million:
        return model.usd_per_million
    entry = listing(model.name)
    if "input_cost_per_token" not in entry or "output_cost_per_token" not in entry:
        return None
    cached = entry.get("cache_read_input_token_cost")
    return Price(
        _per_million(entry["input_cost_per_token"]),
        _per_million(entry["output_cost_per_token"]),
        None if cached is None else _per_million(cached),
    )


def worst_cost(model: ModelSettings, input_tokens: int, output_tokens: int) -> CallCost:
    """These tokens at the model's dearest rates."""
    price = price_of(model)
    if price is None:
        return CallCost(input_tokens + output_tokens, None)
    entry = {} if model.usd_per_million else listing(model.name)

    def listed(pattern: re.Pattern[str]) -> list[Decimal]:
        rates = (rate for tier in (entry, *entry.get("tiered_pricing", ())) for rate in tier.items())
        return [_per_million(rate) for key, rate in rates if pattern.fullmatch(key)]

    dearest = Price(
        max(price.input, price.cached or price.input, *listed(_INPUT_RATE)),
        max([price.output, *listed(_OUTPUT_RATE)]),
    )
    return CallCost(input_tokens + output_tokens, nano_usd(dearest, input_tokens, 0, output_tokens))


def nano_usd(price: Price, input_tokens: int, cached_tokens: int, output_tokens: int) -> int:
    """`input_tokens` includes the cached ones. Rounds up, so that a priced token is never free."""
    cached_price = price.input if price.cached is None else price.cached
    total = (input_tokens - cached_tokens) * price.input + cached_tokens * cached_price
    return math.ceil((total + output_tokens * price.output) * DOLLAR / _MILLION)


@cache
def listing(name: str) -> dict[str, Any]:
    """litellm's entry for a model: prices and token limits. Empty if there is none."""
    entries = _entries()
    if name in entries:
        return msgspec.json.decode(entries[name], type=dict[str, Any])
    provider, _, bare_name = name.partition("/")
    entry = listing(bare_name) if bare_name in entries else {}
    # A reseller's price is not the maker's. Vertex AI is listed under several longer names.
    return entry if entry.get("litellm_provider", "").split("-")[0] == provider else {}


@cache
def _entries() -> dict[str, msgspec.Raw]:
    spec = find_spec("litellm")
    assert spec and spec.origin
    path = Path(spec.origin).with_name("model_prices_and_context_window_backup.json")
    return msgspec.json.decode(path.read_bytes(), type=dict[str, msgspec.Raw])


def _per_million(per_token: float) -> Decimal:
    return Decimal(str(per_token)) * _MILLION
