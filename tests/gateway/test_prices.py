"""What a call is booked at."""

from decimal import Decimal

import pytest

from rsistore.gateway.apis.chat import openai_usage
from rsistore.gateway.prices import CACHE_WRITE, INPUT, OUTPUT, PriceList, price_of
from rsistore.records.settings import ModelSettings, Price
from rsistore.records.trials import Usage
from support.gateway import HELLO, request_in
from support.model_server import Raw, Say

CLAUDE = "anthropic/claude-sonnet-4-5"
FREE = "gemini/gemma-3-27b-it"


def test_a_given_price_wins_and_an_unknown_one_is_none():
    given = Price(Decimal(1), Decimal(2))
    assert price_of(ModelSettings(CLAUDE, usd_per_million=given)) == given
    assert price_of(ModelSettings(CLAUDE)) == Price(Decimal(3), Decimal(15), Decimal("0.3"))
    assert price_of(ModelSettings("openai/smol135")) is None
    assert price_of(ModelSettings("hosted_vllm/claude-sonnet-4-5")) is None


def test_an_unpriced_model_has_tokens_and_no_cost(rig):
    session = rig.session(usd_per_million=None)
    session.complete(HELLO)
    assert session.close().usage == Usage(1, 2, 0, 1, None)
    assert rig.tab.charges[0].nano_usd is None


def test_cached_tokens_have_their_own_price(rig):
    rig.server.queue(Say("ok", cached=1))
    session = rig.session(usd_per_million={"input": 10, "output": 100, "cached": 1})
    session.complete(HELLO)
    assert session.close().usage.nano_usd == 111_000


@pytest.mark.parametrize(("price", "faults"), [(None, 1), ({"input": 0, "output": 0}, 0)])
def test_tokens_at_no_cost_are_a_fault_unless_the_plan_says_so(rig, price, faults):
    session = rig.session(name=FREE, usd_per_million=price)
    session.complete(HELLO)
    assert len(session.close().faults) == faults


@pytest.mark.parametrize("route", ["", "converse/", "invoke/"])
def test_a_bedrock_model_has_its_listed_price(route):
    price = price_of(ModelSettings(f"bedrock/{route}us.anthropic.claude-sonnet-4-5-20250929-v1:0"))
    assert (price.input, price.output) == (Decimal("3.3"), Decimal("16.5"))


def claude(**usage):
    return {
        "content": [],
        "stop_reason": "end_turn",
        "usage": {"input_tokens": 10, "output_tokens": 5} | usage,
    }


def chat(**usage):
    counts = {"prompt_tokens": 10, "completion_tokens": 5} | usage
    return {"choices": [{"message": {"content": "ok"}, "finish_reason": "stop"}], "usage": counts}


def gemini(**usage):
    counts = {"promptTokenCount": 10, "candidatesTokenCount": 5} | usage
    return {"candidates": [{"finishReason": "STOP"}], "usageMetadata": counts}


WRITES = {"cache_creation_input_tokens": 20, "cache_creation": {"ephemeral_1h_input_tokens": 8}}
COMPACTED = [{"type": "compaction", "input_tokens": 100, "output_tokens": 7}, {"type": "message"}]
SEARCHED = {"status": "completed", "output": [{"type": "web_search_call"}] * 2}
GIVEN = {"usd_per_million": {"input": 3, "output": 15}}
PLAIN = 10 * 3000 + 5 * 15_000
BOOKED = {
    "cache reads and writes": (
        "messages",
        {"name": CLAUDE},
        claude(**WRITES, cache_read_input_tokens=30),
        PLAIN + 12 * 3750 + 8 * 6000 + 30 * 300,
    ),
    "writes at a given price": ("messages", GIVEN, claude(**WRITES), PLAIN + 12 * 3750 + 8 * 6000),
    "searches": (
        "messages",
        {"name": CLAUDE},
        claude(server_tool_use={"web_search_requests": 2}),
        PLAIN + 2 * 10**7,
    ),
    "compaction": (
        "messages",
        {"name": CLAUDE},
        claude(iterations=COMPACTED),
        PLAIN + 100 * 3000 + 7 * 15_000,
    ),
    "advice": (
        "messages",
        {"name": CLAUDE},
        claude(iterations=[{"type": "advisor_message", "input_tokens": 100, "output_tokens": 7}]),
        PLAIN + 100 * 3000 + 7 * 15_000,
    ),
    "a region": ("messages", {"name": "anthropic/claude-opus-4-6"}, claude(inference_geo="us"), 192_500),
    "reasoning only in the total": ("chat", GIVEN, chat(total_tokens=115), PLAIN + 100 * 15_000),
    "a service tier": ("chat", {"name": "openai/gpt-5"}, chat() | {"service_tier": "priority"}, 125_000),
    "a long prompt": (
        "chat",
        {"name": "openai/gpt-5.4"},
        chat(prompt_tokens=300_000),
        300_000 * 5000 + 5 * 22_500,
    ),
    "OpenAI's searches": (
        "responses",
        GIVEN,
        SEARCHED | {"usage": {"input_tokens": 10, "output_tokens": 5}},
        PLAIN + 2 * 10**7,
    ),
    "Gemini's thoughts": (
        "gemini",
        {"name": "gemini/gemini-2.5-pro"},
        gemini(thoughtsTokenCount=100),
        1_062_500,
    ),
}


@pytest.mark.parametrize("case", BOOKED)
def test_all_that_the_provider_charges_for_is_booked(rig, case):
    api, settings, reply, nano_usd = BOOKED[case]
    rig.server.queue(Raw(reply))
    session = rig.session_in(api, **{"usd_per_million": None} | settings)
    body, path = request_in(api)
    rig.post(session, body, path.replace("scripted", session.model.name))
    assert session.close().usage.nano_usd == rig.tab.charges[0].nano_usd == nano_usd


def test_a_cache_write_for_twelve_hours_is_reserved_and_booked_at_its_own_rate():
    rates = {INPUT: 1e-6, OUTPUT: 0, CACHE_WRITE: 2e-6, "cache_creation_input_token_cost_above_12hr": 3e-6}
    listed = PriceList(ModelSettings("openai/any"), rates)
    written = {"cache_write_tokens": 7, "cache_write_tokens_details": {"ttl_12h_tokens": 4}}
    used = openai_usage(chat(prompt_tokens_details=written), "prompt_tokens", "completion_tokens")
    assert (listed.cost(used).nano_usd, listed.worst(used).nano_usd) == (3000 + 3 * 2000 + 4 * 3000, 30_000)
