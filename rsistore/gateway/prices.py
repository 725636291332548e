"""What a call costs: at the price that the user gave, or by the list that ships with litellm."""

import math
import re
from collections.abc import Mapping
from decimal import Decimal
from functools import cache, lru_cache
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from rsistore.gateway.meter import CallCost
from rsistore.records.base import DOLLAR
from rsistore.records.settings import ModelSettings, Price

# Rates go by litellm's names, in dollars for one.
INPUT = "input_cost_per_token"
CACHE_READ = "cache_read_input_token_cost"
CACHE_WRITE = "cache_creation_input_token_cost"
HOUR_CACHE_WRITE = "cache_creation_input_token_cost_above_1hr"
HALF_DAY_CACHE_WRITE = "cache_creation_input_token_cost_above_12hr"
AUDIO_INPUT = "input_cost_per_audio_token"
OUTPUT = "output_cost_per_token"
REASONING = "output_cost_per_reasoning_token"
AUDIO_OUTPUT = "output_cost_per_audio_token"
IMAGE_OUTPUT = "output_cost_per_image_token"
SEARCH = "search_context_cost_per_query"

_WRITES = (CACHE_WRITE, HOUR_CACHE_WRITE, HALF_DAY_CACHE_WRITE)
_INPUT_RATES = (INPUT, CACHE_READ, *_WRITES, AUDIO_INPUT)
_OUTPUT_RATES = (OUTPUT, REASONING, AUDIO_OUTPUT, IMAGE_OUTPUT)
_MILLION = 1_000_000
_LONG_PROMPT = re.compile(r"_above_(\d+)k_tokens")
_ANTHROPIC_WRITES = {CACHE_WRITE: Decimal("1.25"), HOUR_CACHE_WRITE: Decimal(2)}  # times the input rate
_USUAL_SEARCH = Decimal("0.01")


class Consumed(NamedTuple):
    """What a provider says that a call used. `parts` are those of its tokens that have rates of their own."""

    input: int
    output: int
    cached: int | None = None
    parts: Mapping[str, int] = {}
    searches: int = 0
    tiers: tuple[str, ...] = ()  # such as "priority", or Anthropic's "fast"


class PriceList:
    """One model's rates. It has none if the model's price is unknown."""

    def __init__(self, model: ModelSettings, entry: Mapping[str, Any]) -> None:
        self._rates = _given(model, entry) if model.usd_per_million else _listed(entry)
        self._factors = {} if model.usd_per_million else _numbers(entry.get("provider_specific_entry", {}))
        self._steps = sorted({int(found[1]) for key in self._rates if (found := _LONG_PROMPT.search(key))})
        self._dearest = lru_cache(self._find_dearest)

    def cost(self, used: Consumed) -> CallCost:
        if not self._rates:
            return CallCost(used.input + used.output, None)
        parts, dollars = {CACHE_READ: used.cached or 0, **used.parts}, Decimal(0)
        for (plain, *special), left in ((_INPUT_RATES, used.input), (_OUTPUT_RATES, used.output)):
            for name in special:
                if (count := min(parts.get(name, 0), left)) and name in self._rates:
                    dollars, left = dollars + count * self._rate(name, used.input, used.tiers), left - count
            dollars += left * self._rate(plain, used.input, used.tiers)
        return self._total(used, dollars)

    def worst(self, most: Consumed) -> CallCost:
        """These tokens at the dearest rates that a call of this size and tier can meet."""
        if not self._rates:
            return CallCost(most.input + most.output, None)
        sizes = (0, *(step * 1000 + 1 for step in self._steps if step * 1000 < most.input))
        read, write = (self._dearest(names, sizes, most.tiers) for names in (_INPUT_RATES, _OUTPUT_RATES))
        return self._total(most, most.input * read + most.output * write)

    def _find_dearest(
        self, names: tuple[str, ...], sizes: tuple[int, ...], tiers: tuple[str, ...]
    ) -> Decimal:
        known = (name for name in names if name in self._rates)
        return max(self._rate(name, size, each) for name in known for size in sizes for each in {(), tiers})

    def _rate(self, name: str, prompt: int, tiers: tuple[str, ...]) -> Decimal:
        lengths = [f"_above_{step}k_tokens" for step in reversed(self._steps) if prompt > step * 1000]
        endings = [*(f"_{tier}" for tier in tiers), ""]
        keys = (name + length + ending for length in (*lengths, "") for ending in endings)
        return next(self._rates[key] for key in keys if key in self._rates)

    def _total(self, used: Consumed, dollars: Decimal) -> CallCost:
        """Rounds up, so that a priced token is never free."""
        for tier in used.tiers:
            dollars *= self._factors.get(tier, 1)
        usual = _USUAL_SEARCH if self._rates[INPUT] or self._rates[OUTPUT] else 0
        dollars += used.searches * self._rates.get(SEARCH, usual)
        return CallCost(used.input + used.output, math.ceil(dollars * DOLLAR))


def price_of(model: ModelSettings) -> Price | None:
    """The ordinary price, or None if it is unknown. Reads no network and does not import litellm."""
    if model.usd_per_million:
        return model.usd_per_million
    if not (rates := _listed(listing(model.name))):
        return None
    cached = rates[CACHE_READ] * _MILLION if CACHE_READ in rates else None
    return Price(rates[INPUT] * _MILLION, rates[OUTPUT] * _MILLION, cached)


@cache
def listing(name: str) -> dict[str, Any]:
    """litellm's entry for a model: prices and token limits. Empty if there is none."""
    entries = _entries()
    if name in entries:
        return msgspec.json.decode(entries[name], type=dict[str, Any])
    provider, *rest = name.split("/")
    # Between the provider and the model may stand a route, such as Bedrock's "converse", or a region.
    for bare_name in ("/".join(rest[start:]) for start in range(len(rest))):
        entry = listing(bare_name) if bare_name in entries else {}
        # A reseller's price is not the maker's. Vertex AI and Bedrock are listed under longer names.
        if entry.get("litellm_provider", "").split("-")[0].removesuffix("_converse") == provider:
            return entry
        if rest[0] not in ("responses", "chat_completions") and provider != "bedrock":
            break
    return {}


@cache
def _entries() -> dict[str, msgspec.Raw]:
    path = distribution("litellm").locate_file("litellm/model_prices_and_context_window_backup.json")
    return msgspec.json.decode(Path(str(path)).read_bytes(), type=dict[str, msgspec.Raw])


def _listed(entry: Mapping[str, Any]) -> dict[str, Decimal]:
    rates = _numbers(entry)
    for tier in entry.get("tiered_pricing", ()):
        start = int(tier.get("range", [0])[0]) // 1000
        rates |= {key + f"_above_{start}k_tokens" * bool(start): rate for key, rate in _numbers(tier).items()}
    if isinstance(fees := entry.get(SEARCH), dict) and fees:
        rates[SEARCH] = max(_numbers(fees).values())
    return rates if INPUT in rates and OUTPUT in rates else {}


def _given(model: ModelSettings, entry: Mapping[str, Any]) -> dict[str, Decimal]:
    """A given price says nothing of cache writes and searches, so those follow the list."""
    price, listed = model.usd_per_million, _listed(entry)
    assert price
    given = {INPUT: price.input, OUTPUT: price.output, CACHE_READ: price.cached}
    rates = {name: rate / _MILLION for name, rate in given.items() if rate is not None}
    writes = _ANTHROPIC_WRITES if model.name.startswith("anthropic/") else {}
    if listed.get(INPUT):
        writes = writes | {name: listed[name] / listed[INPUT] for name in _WRITES if name in listed}
    if SEARCH in listed and (price.input or price.output):
        rates[SEARCH] = listed[SEARCH]
    return rates | {name: rates[INPUT] * factor for name, factor in writes.items()}


def _numbers(table: Mapping[str, Any]) -> dict[str, Decimal]:
    return {key: Decimal(str(value)) for key, value in table.items() if type(value) in (int, float)}
