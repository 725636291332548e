"""A caller gets the pinned model, within its limits, and nothing else."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest

from rsistore.errors import BadInput, Stopped
from rsistore.gateway.server import REQUEST_BYTES, Gateway, OfferedModel
from rsistore.records.settings import ModelSettings
from support.gateway import APIS, HELLO, KEY, Tab, request_in
from support.model_server import Say, Status

ERROR_FIELDS = {
    "chat": {"message", "type", "param", "code"},
    "responses": {"message", "type", "param", "code"},
    "messages": {"message", "type"},
    "gemini": {"message", "code", "status"},
}
OWN_HEADER = {"messages": {"anthropic-version": "2023-06-01"}, "gemini": {"x-goog-api-key": "any"}}


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize(
    "body",
    [b"", b"\xff", b"[]", b"[" * 100_000, b'{"thinking": {"a": %b}}' % (b"[" * 100_000)],
    ids=["empty", "not text", "a list", "deep", "deep field"],
)
def test_a_request_that_is_no_object_is_the_callers_fault_and_costs_nothing(rig, api, body):
    session = rig.session_in(api)
    status, text = rig.post(session, body, APIS[api][1])
    assert (status, set(json.loads(text)["error"])) == (400, ERROR_FIELDS[api])
    calls = session.close()
    assert [(each.by, each.sent) for each in calls.failures] == [("caller", False)]
    assert (rig.tab.reserved, calls.provider_failed, calls.faults) == ([], False, ())


@pytest.mark.parametrize("api", APIS)
def test_a_field_of_any_shape_is_left_for_the_provider_to_judge(rig, api):
    rig.server.script = Status(400)
    names = "messages input contents system tools thinking max_tokens n generationConfig stream_options"
    session = rig.session_in(api, max_tokens=5000, temperature=0)
    for odd in (None, -1, "a", [1], [{"content": [1, {"type": []}], "parts": 1, "type": {}}], {"type": []}):
        assert rig.post(session, *request_in(api, **dict.fromkeys(names.split(), odd)))[0] == 400
    assert len(rig.server.requests) == 6


@pytest.mark.parametrize("api", APIS)
@pytest.mark.parametrize("what", ["size", "model", "path"])
def test_what_the_gateway_cannot_serve_is_named_in_the_apis_own_words_and_recorded(rig, api, what):
    body, path = request_in(api, model="secret" if what == "model" else "scripted")
    headers = OWN_HEADER.get(api, {}) | ({"content-length": REQUEST_BYTES + 1} if what == "size" else {})
    path = {"path": "/v1/files/secret", "model": path.replace("scripted", "secret")}.get(what, path)
    session = rig.session_in(api)
    status, _, text = rig.exchange(session, body, path, headers)
    assert (status, set(json.loads(text)["error"])) == (413 if what == "size" else 404, ERROR_FIELDS[api])

    calls = session.close()
    [fault], [failure], [call] = calls.faults, calls.failures, calls.trajectory.calls
    named = {"size": "32 MiB", "model": "a model other than", "path": "/v1/files/…"}[what]
    assert named in fault.detail and "secret" not in repr((fault, failure))
    assert call.error.startswith(fault.detail)
    assert (failure.by, failure.kind, failure.sent) == ("gateway", "unserved", False)
    assert (fault.source, calls.provider_failed, rig.server.requests) == ("plumbing", False, [])


def test_looking_for_an_optional_feature_is_recorded_and_is_no_fault(rig):
    session = rig.session()
    assert rig.exchange(session, b"", "/v1/responses", {"upgrade": "websocket"}, "GET")[0] == 426
    assert (
        json.loads(rig.exchange(session, b"", "/v1/models", method="GET")[2])["data"][0]["id"]
        == "openai/scripted"
    )
    calls = session.close()
    assert ([each.probe for each in calls.failures], calls.faults) == ([True], ())


def test_a_caller_cannot_choose_the_account_or_slip_in_a_second_model(rig):
    headers = {"x-api-key": "mine", "OpenAI-Organization": "mine", "cookie": "mine"}
    body = b'{"model": "larger", "messages": [], "model": "scripted"}'
    assert rig.exchange(rig.session(), body, "/v1/chat/completions?key=mine", headers)[0] == 200
    assert not {"mine", "larger"} & set(re.findall(r"\w+", repr(rig.server.requests)))


def test_a_server_that_ignores_the_case_of_fields_sees_only_the_pinned_model_and_limit(rig):
    body = {"model": "scripted", "max_tokens": 5, "messages": HELLO, "Model": "larger", "MAX_TOKENS": 999}
    rig.post(rig.session(), body)
    assert rig.server.requests[0].body == {"model": "scripted", "max_tokens": 5, "messages": HELLO}


@pytest.mark.parametrize(("advisor", "status"), [("scripted", 200), ("larger", 404)])
def test_only_the_model_itself_may_be_its_advisor(rig, advisor, status):
    tools = [{"type": "advisor_20260301", "name": "advisor", "model": advisor}]
    session = rig.session_in("messages")
    assert rig.post(session, *request_in("messages", tools=tools))[0] == status
    assert (len(rig.server.requests), len(session.close().faults)) == ((1, 0) if status == 200 else (0, 1))


def test_one_token_serves_several_models_by_name_and_keeps_their_usage_apart(rig):
    small = rig.server.settings(name="anthropic/small", usd_per_million={"input": 10, "output": 20})
    vectors = rig.server.settings(name="openai/vectors")
    others = [OfferedModel(small, ["claude-*haiku*", "*"]), OfferedModel(vectors)]
    session = rig.gateway.session(rig.server.settings(), "harness", others=others)
    rig.post(session, {"messages": HELLO})
    rig.post(session, *request_in("messages", model="claude-3-haiku-1"))
    rig.post(session, {"input": "a b", "model": "vectors"}, "/v1/embeddings")
    assert [request.body["model"] for request in rig.server.requests] == ["scripted", "small", "vectors"]
    calls = session.close()
    by_model = {name: usage.nano_usd for name, usage in calls.usage_by_model.items()}
    assert by_model == {"openai/scripted": 4000, "anthropic/small": 40_000, "openai/vectors": 3000}
    assert calls.usage.nano_usd == 47_000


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


@pytest.mark.parametrize(
    ("model", "named"),
    [
        (ModelSettings("anthropic/claude-sonnet-4-5"), "ANTHROPIC_API_KEY is not set"),
        (ModelSettings("openai/x", api_key_env="MY_KEY"), "MY_KEY is not set"),
        (ModelSettings("hosted_vllm/x"), "no HTTP address"),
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
    assert [request.key for request in rig.server.requests] == ["", "mine-12345"]
