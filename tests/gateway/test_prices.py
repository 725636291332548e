"""Listed prices, and a provider that speaks Anthropic's API."""

import subprocess
import sys
from decimal import Decimal

import pytest

from rsistore.gateway.prices import price_of
from rsistore.records.settings import ModelSettings, Price
from rsistore.records.trials import Usage
from support.gateway import HELLO
from support.model_server import Raw, Say

CLAUDE = "anthropic/claude-sonnet-4-5"
THOUGHT = {"type": "thinking", "thinking": "a greeting", "signature": "signed"}
USAGE = {
    "input_tokens": 10,
    "cache_creation_input_tokens": 20,
    "cache_read_input_tokens": 30,
    "output_tokens": 5,
}
MESSAGE = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-haiku-4-5", "usage": USAGE}
WHOLE = MESSAGE | {"content": [THOUGHT, {"type": "text", "text": "hi"}], "stop_reason": "end_turn"}
EVENTS = [
    {"type": "message_start", "message": MESSAGE | {"content": [], "usage": USAGE | {"output_tokens": 1}}},
    {"type": "content_block_start", "index": 0, "content_block": {"type": "thinking", "thinking": ""}},
    {
        "type": "content_block_delta",
        "index": 0,
        "delta": {"type": "thinking_delta", "thinking": "a greeting"},
    },
    {"type": "content_block_delta", "index": 0, "delta": {"type": "signature_delta", "signature": "signed"}},
    {"type": "content_block_stop", "index": 0},
    {"type": "content_block_start", "index": 1, "content_block": {"type": "text", "text": ""}},
    {"type": "content_block_delta", "index": 1, "delta": {"type": "text_delta", "text": "hi"}},
    {"type": "content_block_stop", "index": 1},
    {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 5}},
    {"type": "message_stop"},
]


def claude(rig):
    return rig.session(name=CLAUDE, api_base=rig.server.api_base.removesuffix("/v1"), usd_per_million=None)


def test_a_given_price_wins_and_an_unknown_one_is_none():
    given = Price(Decimal(1), Decimal(2))
    assert price_of(ModelSettings(CLAUDE, usd_per_million=given)) == given
    assert price_of(ModelSettings(CLAUDE)) == Price(Decimal(3), Decimal(15), Decimal("0.3"))
    assert price_of(ModelSettings("openai/smol135")) is None
    assert price_of(ModelSettings("hosted_vllm/claude-sonnet-4-5")) is None


def test_a_price_is_found_without_importing_litellm():
    code = f"""
import sys
from rsistore.gateway.prices import ModelSettings, price_of
assert price_of(ModelSettings({CLAUDE!r})) and "litellm" not in sys.modules
"""
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0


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
    session = rig.session(name="mistral/labs-leanstral-1-5", usd_per_million=price)
    session.complete(HELLO)
    assert len(session.close().faults) == faults


@pytest.mark.parametrize("stream", [False, True])
def test_claude_is_priced_by_its_pinned_name_with_cache_writes_and_gets_its_thoughts_back(rig, stream):
    rig.server.script = lambda request: Raw(EVENTS if request.body.get("stream") else WHOLE)
    session = claude(rig)
    client = rig.anthropic(session).messages
    system = [{"type": "text", "text": "Be brief.", "cache_control": {"type": "ephemeral"}}]
    request = {"model": CLAUDE, "max_tokens": 2000, "system": system}
    request["thinking"] = {"type": "enabled", "budget_tokens": 1024}
    if stream:
        with client.stream(messages=HELLO, **request) as events:
            first = events.get_final_message()
    else:
        first = client.create(messages=HELLO, **request)
    client.create(messages=[*HELLO, {"role": "assistant", "content": first.content}, *HELLO], **request)

    sent = rig.server.requests[1].body
    assert sent["messages"][1]["content"] == [THOUGHT, {"type": "text", "text": "hi"}]
    assert (sent["system"], sent["thinking"], sent["max_tokens"]) == (system, request["thinking"], 2000)
    usage = session.close().trajectory.calls[0].usage
    assert usage == Usage(1, 60, 30, 5, 10 * 3000 + 20 * 3750 + 30 * 300 + 5 * 15_000)
    worst = rig.tab.reserved[0]
    assert worst.nano_usd >= (worst.tokens - 2000) * 6000 + 2000 * 15_000


@pytest.mark.parametrize("stream", [False, True])
def test_claudes_thoughts_survive_the_responses_api(rig, stream):
    rig.server.queue(Raw(EVENTS if stream else WHOLE), Raw(WHOLE))
    client = rig.openai(claude(rig)).responses
    first = client.create(model=CLAUDE, input=HELLO, stream=stream)
    output = (list(first)[-1].response if stream else first).output
    client.create(model=CLAUDE, input=[*HELLO, *output, *HELLO])
    assert rig.server.requests[1].messages[1]["content"] == [THOUGHT, {"type": "text", "text": "hi"}]


def test_a_claude_stream_that_stops_early_is_broken(rig):
    rig.server.queue(Raw(EVENTS[:-2]))
    session = claude(rig)
    rig.post(session, {"messages": HELLO, "stream": True})
    calls = session.close()
    assert (calls.provider_failed, calls.usage) == (True, Usage(calls=1))
