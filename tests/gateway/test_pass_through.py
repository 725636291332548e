"""A request reaches the provider as it was written, and so does the reply reach the caller."""

import json
import random
import subprocess
import sys
import threading
from http.client import HTTPConnection
from itertools import pairwise

import pytest

from rsistore.records.trials import Usage
from support import provider_apis
from support.gateway import APIS, HELLO, KEY, request_in
from support.model_server import Raw, Request, Say

every_api = pytest.mark.parametrize("api", APIS)
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
THINKS = {"type": "enabled", "budget_tokens": 3000}


def anything(chance, depth=3):
    kinds = [
        lambda: chance.choice([None, True, 0, -1.5, 1e-7, 10**30, "", "\ud83d", "data: [DONE]\n\n"]),
        lambda: "".join(chance.choices('az "\\\n\u2028é😀', k=chance.randrange(8))),
        lambda: [anything(chance, depth - 1) for _ in range(chance.randrange(3))],
        lambda: unknown_fields(chance, depth - 1),
    ]
    return chance.choice(kinds if depth else kinds[:2])()


def unknown_fields(chance, depth=3):
    return {f"new_{chance.randrange(99)}é": anything(chance, depth) for _ in range(chance.randrange(4))}


def sprinkled(value, chance):
    """With unknown fields in every object, at any depth."""
    if isinstance(value, dict):
        return {key: sprinkled(each, chance) for key, each in value.items()} | unknown_fields(chance)
    return [sprinkled(each, chance) for each in value] if isinstance(value, list) else value


def unknown_headers(chance):
    prefixes = chance.choices(["anthropic", "openai", "x-goog", "x"], k=4)
    return {f"{prefix}-new-{chance.randrange(99)}": f"a={chance.random()}, b" for prefix in prefixes}


def unknown_event(chance):
    fields = {"type": f"new.{chance.randrange(9)}"} | unknown_fields(chance)
    return chance.choice(
        [provider_apis.encoded(fields), b": still here\n\n", b"id: 7\r\ndata: plain\r\n\r\n"]
    )


@pytest.mark.parametrize(
    ("api", "stream"), [*((api, stream) for api in APIS for stream in (False, True)), ("embeddings", False)]
)
def test_unknown_fields_headers_and_events_pass_both_ways(rig, api, stream):
    for seed in range(20):
        chance = random.Random(seed)
        body, path = ({"input": ["a"]}, "/v1/embeddings") if api == "embeddings" else request_in(api, stream)
        body |= {} if api == "gemini" else {"model": "scripted"}
        body |= {"stream_options": {"include_usage": True}} if api == "chat" and stream else {}
        body, headers, headers_back = (
            sprinkled(body, chance),
            unknown_headers(chance),
            unknown_headers(chance),
        )
        path += f"{'&' if '?' in path else '?'}new=a%2Fb"
        turn = provider_apis.Turn(Say(reasoning="hm"), ["one ", "two"], [("c", "f", {})], False, 7, 3)
        whole, events = getattr(provider_apis, api)(Request(body, {}), turn)
        if stream:
            pairs = (
                (unknown_event(chance), provider_apis.encoded(sprinkled(each, chance))) for each in events
            )
            written = b"".join(piece for pair in pairs for piece in pair)
            cuts = sorted({0, *chance.sample(range(len(written)), 9), len(written)})
            reply = [written[start:end] for start, end in pairwise(cuts)]
        else:
            written = provider_apis.compact(reply := sprinkled(whole, chance)).encode()
        rig.server.queue(Raw(reply, headers=headers_back))
        session = rig.session_in(api if api in APIS else "chat")
        sent = json.dumps(body, separators=(",", ":"), ensure_ascii=False).encode(errors="backslashreplace")

        status, got_headers, got = rig.exchange(session, sent, path, headers)

        request = rig.server.requests[-1]
        assert (request.data, request.key) == (sent, KEY)
        assert request.path == path.replace("/v1beta/", "/v1/")  # the version in `api_base` wins
        assert request.headers.items() >= headers.items()
        assert (status, got) == (200, written)
        assert {name: got_headers[name] for name in headers_back} == headers_back
        usage = session.close().usage
        assert (usage.input_tokens, usage.output_tokens) == (7, 0 if api == "embeddings" else 3)


CLAUDE_CODE = {
    "context_management": {"edits": [{"type": "clear_thinking_20251015"}]},
    "top_k": 5,
    "thinking": {"type": "adaptive"},
    "tools": [
        {"name": "Read", "input_schema": {"type": "object"}, "defer_loading": True},
        {"type": "web_search_20250305", "name": "web_search", "max_uses": 2},
    ],
    "messages": [
        *HELLO,
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "first", "signature": "a"},
                {"type": "text", "text": "between"},
                {"type": "thinking", "thinking": "second", "signature": "b"},
                {"type": "tool_use", "id": "t", "name": "ToolSearch", "input": {}},
            ],
        },
        {
            "role": "user",
            "content": [
                {
                    "type": "tool_result",
                    "tool_use_id": "t",
                    "is_error": True,
                    "content": [{"type": "tool_reference", "tool_name": "Read"}],
                }
            ],
        },
    ],
}
CODEX = {
    "store": False,
    "include": ["reasoning.encrypted_content"],
    "tools": [{"type": "tool_search", "execution": "client"}, {"type": "web_search"}],
    "input": [
        {
            "type": "additional_tools",
            "role": "developer",
            "tools": [{"type": "custom", "name": "apply_patch"}],
        },
        *HELLO,
        {"type": "reasoning", "summary": [], "encrypted_content": "sealed"},
    ],
}
VLLM = {"top_k": 20, "chat_template_kwargs": {"enable_thinking": False}, "n": 2}


@pytest.mark.parametrize(
    ("api", "name", "fields"),
    [
        ("messages", "anthropic/claude-sonnet-4-5", CLAUDE_CODE),
        ("responses", "openai/gpt-5.4", CODEX),
        ("chat", "hosted_vllm/Qwen/Qwen3-8B", VLLM),
    ],
    ids=["Claude Code", "Codex", "vLLM"],
)
def test_what_real_agents_send_arrives_with_only_the_name_changed(rig, api, name, fields):
    body, path = request_in(api, model=name, **fields)
    session = rig.session(name=name)
    assert rig.exchange(session, body, path, {"anthropic-beta": "one,two"})[0] == 200
    [request] = rig.server.requests
    assert request.body == body | {"model": name.partition("/")[2]}
    assert request.headers["anthropic-beta"] == "one,two"
    assert session.close().faults == ()


@streamed_or_not
@pytest.mark.parametrize(
    ("api", "ending", "recorded"),
    [
        ("messages", "stop_sequence", "stop"),
        ("messages", "pause_turn", "pause_turn"),
        ("messages", "refusal", "content_filter"),
        ("chat", "content_filter", "content_filter"),
        ("gemini", "RECITATION", "recitation"),
    ],
)
def test_the_reason_why_a_reply_ended_is_not_changed(rig, api, ending, recorded, stream):
    rig.server.queue(Say("no", finish=ending))
    session = rig.session_in(api)
    assert f'"{ending}"' in rig.post(session, *request_in(api, stream))[1]
    assert [call.finish for call in session.close().trajectory.calls] == [recorded]


def test_a_refusal_reaches_the_caller_and_the_trajectory(rig):
    reply = {"choices": [{"message": {"content": None, "refusal": "I won't."}, "finish_reason": "stop"}]}
    rig.server.queue(Raw(reply))
    session = rig.session()
    assert json.loads(rig.post(session, {"messages": HELLO})[1]) == reply
    assert session.close().trajectory.messages[-1].text == "I won't."


@every_api
@streamed_or_not
def test_each_api_is_recorded_and_priced_alike(rig, api, stream):
    rig.server.queue(Say("Let me look.", [("weather", {"city": "São Paulo"})], "a city", cached=1))
    session = rig.session_in(api)
    assert rig.post(session, *request_in(api, stream))[0] == 200
    calls = session.close()
    question, answer = calls.trajectory.messages
    assert (question.role, question.text, answer.text, answer.reasoning) == (
        "user",
        "hello",
        "Let me look.",
        "a city",
    )
    assert [(call.name, json.loads(call.arguments)) for call in answer.tool_calls] == [
        ("weather", {"city": "São Paulo"})
    ]
    assert calls.usage == Usage(1, 2, 1, 4, 10_000)
    assert (calls.trajectory.calls[0].api, calls.failures, calls.answers) == (api, (), 1)


@every_api
def test_events_arrive_while_the_provider_is_still_writing(rig, api):
    gate = threading.Event()
    rig.server.queue(Say("one two three", gate=gate))
    body, path = request_in(api, stream=True)
    connection = HTTPConnection(rig.gateway.host, rig.gateway.port, timeout=20)
    connection.request("POST", path, json.dumps(body), {"x-api-key": rig.session_in(api).token})
    response = connection.getresponse()
    assert any(b"one " in line for line in response)
    assert not rig.tab.settled
    gate.set()
    assert b"three" in response.read()


def test_a_chat_stream_is_counted_without_showing_the_count_to_a_caller_that_did_not_ask(rig):
    session = rig.session()
    text = rig.post(session, {"messages": HELLO, "stream": True})[1]
    assert text.endswith("data: [DONE]\n\n") and "usage" not in text
    assert session.close().usage.output_tokens == 1


@every_api
def test_no_limit_is_added_that_the_plan_does_not_set(rig, api):
    body, path = request_in(api)
    rig.post(rig.session_in(api), body, path)
    assert rig.server.requests[0].body == body | ({} if api == "gemini" else {"model": "scripted"})


@every_api
def test_the_plan_overrides_temperature_and_caps_the_reply(rig, api):
    rig.server.script = "word " * 80
    session = rig.session_in(api, temperature=0, max_tokens=50)
    rig.post(session, *request_in(api, generationConfig={"temperature": 1, "topK": 3}, temperature=1))
    body = rig.server.requests[0].body
    assert (body["generationConfig"] if api == "gemini" else body)["temperature"] == 0
    assert body["generationConfig"]["topK"] == 3
    [call] = session.close().trajectory.calls
    assert (call.usage.output_tokens, call.finish) == (50, "length")


@pytest.mark.parametrize(
    ("name", "asked", "sent"),
    [
        ("openai/scripted", {"max_tokens": 20}, {"max_tokens": 20}),
        ("openai/scripted", {"max_completion_tokens": 900}, {"max_completion_tokens": 50}),
        ("openai/scripted", {}, {"max_tokens": 50}),
        ("openai/gpt-5", {}, {"max_completion_tokens": 50}),
    ],
)
def test_a_limit_goes_by_the_name_that_the_provider_takes(rig, name, asked, sent):
    rig.post(rig.session(name=name, max_tokens=50), {"messages": HELLO} | asked)
    assert {key: value for key, value in rig.server.requests[0].body.items() if "max_" in key} == sent


def test_the_plans_limits_leave_a_thinking_request_valid(rig):
    request = request_in("messages", thinking=THINKS, max_tokens=8000)
    rig.post(rig.session_in("messages", temperature=0, max_tokens=2000), *request)
    [sent] = (each.body for each in rig.server.requests)
    assert (sent["max_tokens"], sent["thinking"]["budget_tokens"], "temperature" in sent) == (
        2000,
        1999,
        False,
    )

    session = rig.session_in("messages", max_tokens=1000)
    assert rig.post(session, *request)[0] == 400
    assert "`max_tokens` above 1,024" in session.close().faults[0].detail
    assert len(rig.server.requests) == 1


def test_a_reasoning_model_is_sent_no_temperature(rig):
    rig.post(rig.session(name="openai/gpt-5", temperature=0), {"messages": HELLO})
    assert "temperature" not in rig.server.requests[0].body


@pytest.mark.parametrize(
    ("api", "path"),
    [
        ("messages", "/v1/messages/count_tokens?beta=true"),
        ("responses", "/v1/responses/input_tokens"),
        ("gemini", "/v1beta/models/gemini/scripted:countTokens"),
    ],
)
def test_counting_tokens_is_passed_on_and_costs_nothing(rig, api, path):
    session = rig.session_in(api, max_tokens=5)
    status, text = rig.post(session, request_in(api)[0], path)
    assert (status, list(json.loads(text).values())) == (200, [2])
    assert (rig.tab.reserved, session.close().trajectory.calls) == ([], ())


def test_another_providers_count_is_an_estimate(rig):
    status, text = rig.post(rig.session(), {"messages": HELLO}, "/v1/messages/count_tokens")
    assert (status, rig.server.requests) == (200, [])
    assert 2 < json.loads(text)["input_tokens"] < 20


@every_api
def test_rsistores_own_calls_use_the_providers_api(rig, api):
    name = "openai/responses/scripted" if api == "responses" else APIS[api][0]
    reply = rig.session(name=name).complete([{"role": "system", "content": "Be brief."}, *HELLO])
    [request] = rig.server.requests
    assert (reply, request.api, request.last) == (("ok", "stop"), api, "hello")
    assert b"Be brief." in request.data


def test_a_pass_through_neither_imports_litellm_nor_starts_a_process_nor_sets_a_variable():
    code = """
import os, sys
from support.gateway import APIS, open_rig, request_in
started, before = [], dict(os.environ)
sys.addaudithook(lambda event, details: event == "subprocess.Popen" and started.append(details))
with open_rig() as rig:
    for api, name in (("responses", "gpt-5"), ("messages", "anthropic/claude-sonnet-4-5")):
        session = rig.session(name=name, usd_per_million=None)
        assert rig.post(session, *request_in(api))[0] == 200 and session.close().usage.nano_usd
assert "litellm" not in sys.modules and not started and os.environ == before
"""
    ran = subprocess.run(
        [sys.executable, "-c", f"import sys; sys.path = {sys.path!r}{code}"], capture_output=True
    )
    assert ran.returncode == 0, ran.stderr
