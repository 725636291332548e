"""A caller gets the pinned model, within its limits, and nothing else."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from rsistore.errors import BadInput, Stopped
from rsistore.gateway.server import REQUEST_BYTES, Gateway
from rsistore.records.settings import ModelSettings
from support.gateway import HELLO, KEY, Tab
from support.model_server import ModelServer, Say

PATHS = ["/v1/chat/completions", "/v1/responses", "/v1/messages"]


@pytest.mark.parametrize("path", PATHS)
def test_a_request_cannot_steer_litellm(rig, path):
    with ModelServer() as elsewhere:
        steering = {
            "api_base": elsewhere.api_base,
            "base_url": elsewhere.api_base,
            "api_key": "mine",
            "mock_response": "made up",
            "custom_llm_provider": "anthropic",
            "fallbacks": ["openai/other"],
            "num_retries": 9,
            "service_tier": "priority",
            "input_cost_per_token": 0,
            "extra_body": {"model": "other", "n": 9},
            "extra_headers": {"authorization": "Bearer mine"},
        }
        status, text = rig.post(rig.session(), {"messages": HELLO, "input": HELLO} | steering, path)
    assert (status, elsewhere.requests) == (200, [])
    assert "made up" not in text
    [request] = rig.server.requests
    assert (request.key, request.body) == (KEY, {"model": "scripted", "messages": HELLO, "max_tokens": 4096})


def test_the_host_fetches_no_url_for_a_caller(rig):
    url = f"{rig.server.api_base}/cat.png"
    pictures = {
        "/v1/chat/completions": {"type": "image_url", "image_url": {"url": url}},
        "/v1/responses": {"type": "input_image", "image_url": url},
        "/v1/messages": {"type": "image", "source": {"type": "url", "url": url}},
    }
    for path, picture in pictures.items():
        history = [{"role": "user", "content": [picture]}]
        assert rig.post(rig.session(), {"messages": history, "input": history}, path)[0] == 400
    assert not rig.tab.reserved


@pytest.mark.parametrize("path", PATHS)
@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\xff",
        b"[" * 100_000,
        b'{"thinking": {"a": %b}}' % (b"[" * 100_000),
        {"messages": [], "input": []},
        {"messages": [{"role": "king"}], "input": [{"type": "item_reference"}]},
        {"messages": HELLO, "input": HELLO, "max_tokens": -1, "max_output_tokens": -1},
        {"messages": HELLO, "input": HELLO, "tools": [{"type": "mcp", "name": "a"}]},
    ],
    ids=["empty", "not text", "deep", "deep field", "no turn", "unknown turn", "negative", "hosted tool"],
)
def test_a_malformed_request_gets_a_400_and_costs_nothing(rig, path, body):
    session = rig.session()
    status, text = rig.post(session, body, path)
    assert status == 400
    assert "cannot serve" in json.loads(text)["error"]["message"]
    assert not rig.tab.reserved
    assert not session.close().provider_failed


def test_several_choices_and_huge_requests_are_refused(rig):
    assert rig.post(rig.session(), {"messages": HELLO, "n": 8})[0] == 400
    assert rig.post(rig.session(), b" " * (REQUEST_BYTES + 1))[0] == 413
    assert rig.post(rig.session(), {"input": "a"}, "/v1/embeddings")[0] == 404


def test_a_token_ends_with_its_session(rig):
    session = rig.session()
    session.close()
    assert rig.post(session, {"messages": HELLO})[0] == 401
    assert not rig.server.requests


@pytest.mark.parametrize("name", ["scripted", "openai/scripted", "anthropic/openai/scripted"])
def test_the_model_answers_to_its_name_with_any_prefix(rig, name):
    assert rig.post(rig.session(), {"messages": HELLO, "model": name})[0] == 200


def test_asking_for_another_model_is_a_plumbing_fault(rig):
    session = rig.session()
    assert rig.post(session, {"messages": HELLO, "model": "secret task text"})[0] == 404
    [fault] = session.close().faults
    assert (fault.source, fault.detail) == (
        "plumbing",
        "the harness asked for a model other than openai/scripted",
    )
    assert not rig.server.requests


def test_the_plan_overrides_temperature_and_caps_the_reply(rig):
    session = rig.session(temperature=0, max_tokens=50)
    for asked in ({"max_tokens": 20}, {"max_completion_tokens": 900}, {}):
        rig.post(session, {"messages": HELLO, "temperature": 1.5} | asked)
    sent = [(request.body["temperature"], request.body["max_tokens"]) for request in rig.server.requests]
    assert sent == [(0, 20), (0, 50), (0, 50)]


def test_a_trial_stops_at_its_token_limit(rig):
    rig.server.script = "one two three four five six"
    session = rig.session(trial_tokens=11)
    assert [session.complete(HELLO).finish for _ in range(2)] == ["stop", "length"]
    assert rig.post(session, {"messages": HELLO})[0] == 400
    calls = session.close()
    assert (calls.token_limit, calls.provider_failed, len(rig.server.requests)) == (True, False, 2)


@pytest.mark.parametrize(
    ("prompt", "reached"),
    [
        ("Sort this\r\nticket:\n", True),
        ("Sort this ticket: {input}\nBe brief.", True),
        ("Sort this {{ kind }}: $input Be brief.", True),
        ("Sort this ticket: {input}\nBe polite.", False),
    ],
)
def test_the_prompt_file_must_reach_the_model(rig, prompt, reached):
    session = rig.session(prompt)
    session.complete([{"role": "user", "content": "Sort this ticket: lost card. Be brief."}])
    details = [fault.detail for fault in session.close().faults]
    assert details == ([] if reached else ["the prompt file never reached the model"])


def test_eight_callers_never_pass_the_cap(rig):
    rig.tab.cap, rig.server.script = 3000, Say("word " * 500, delay=0.01)

    def spend(session):
        with pytest.raises(Stopped, match="budget is spent"):
            while True:
                session.complete(HELLO)
        return session.close()

    with ThreadPoolExecutor(8) as threads:
        ends = list(threads.map(spend, [rig.session(max_tokens=200) for _ in range(8)]))
    assert 2500 < rig.server.tokens <= 3000
    assert all(calls.stopped and not calls.provider_failed for calls in ends)


def test_the_worst_case_covers_a_token_for_every_byte(rig):
    text = "\N{GRINNING FACE}" * 1000
    rig.session(max_tokens=10).complete([{"role": "user", "content": text}])
    [worst] = rig.tab.reserved
    assert 4010 < worst.tokens < 4300
    assert worst.nano_usd == (worst.tokens - 10) * 1000 + 10 * 2000


def test_a_long_conversation_is_stored_once(rig):
    session, history = rig.session(), []
    for _ in range(20):
        history.append({"role": "user", "content": "go on"})
        history.append({"role": "assistant", "content": session.complete(history).text})
    trajectory = session.close().trajectory
    assert [message.text for message in trajectory.messages] == ["go on", "ok"] * 20
    assert [call.prompt for call in trajectory.calls] == [((0, 2 * turn + 1),) for turn in range(20)]


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (ModelSettings("anthropic/claude-sonnet-4-5"), "ANTHROPIC_API_KEY is not set"),
        (ModelSettings("openai/x", api_key_env="MY_KEY"), "MY_KEY is not set"),
        (ModelSettings("no-such-model"), "no provider"),
    ],
)
def test_a_missing_key_or_provider_is_named_before_any_call(model, named, monkeypatch):
    monkeypatch.delenv("ANTHROPIC_API_KEY", raising=False)
    with Gateway(Tab(), {"OPENAI_API_KEY": KEY}) as gateway, pytest.raises(BadInput, match=named):
        gateway.check(model)


def test_a_local_server_needs_no_key_and_a_named_key_wins(rig):
    with Gateway(Tab(), {"MY_KEY": "mine-12345"}) as gateway:
        for name in (None, "MY_KEY"):
            gateway.session(rig.server.settings(api_key_env=name), "harness").complete(HELLO)
        assert gateway.keys() == {"MY_KEY": "mine-12345"}
    assert [request.key for request in rig.server.requests] == ["no-key-needed", "mine-12345"]
