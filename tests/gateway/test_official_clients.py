"""The official clients, in front of a provider that speaks their API, and of one that speaks another."""

import json
import os
import sys
import threading

import pytest

from rsistore.errors import BadInput, Stopped
from rsistore.gateway.server import OfferedModel
from rsistore.records.settings import ModelSettings
from support.gateway import HELLO, KEY, KEYS, open_rig, request_in
from support.model_server import ModelServer, Raw, Say, Status
from support.provider_apis import reply_limit

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:Pydantic serializer warnings")]


SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CALLS = Say("Let me look.", [("weather", {"city": "São Paulo"}), ("weather", {"city": "Oslo"})], "two cities")
PIXEL = "data:image/png;base64,iVBORw0KGgo="
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])
PROVIDERS = {
    "chat": "openai/scripted",
    "responses": "openai/responses/scripted",
    "messages": "anthropic/scripted",
    "gemini": "gemini/gemini-2.5-flash",
}


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    """One gateway, since litellm takes seconds to start. No cloud's library can look for credentials."""
    modules = tmp_path_factory.mktemp("modules")
    (modules / "sitecustomize.py").write_text("import sys\nsys.modules['google.auth'] = None\n")
    clouds = {
        "PYTHONPATH": str(modules),
        "GOOGLE_APPLICATION_CREDENTIALS": str(modules / "missing.json"),
        "NO_GCE_CHECK": "true",
        "AWS_ACCESS_KEY_ID": "AKIASCRIPTED",
        "AWS_SECRET_ACCESS_KEY": "scripted",
        "AWS_REGION_NAME": "us-east-1",
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    with open_rig(variables=KEYS | clouds | {"AZURE_API_KEY": KEY}) as rig:
        yield rig


@pytest.fixture
def rig(shared):
    shared.tab.reserved.clear()
    shared.tab.settled.clear()
    with ModelServer() as shared.server:
        yield shared


def session_with(rig, provider, **settings):
    """A model whose provider speaks this API and no other."""
    rig.server.speaks = (provider,)
    model = rig.server.settings(name=PROVIDERS[provider], **settings)
    return rig.gateway.session(OfferedModel(model, ["scripted"]), "harness")


def by_chat(rig, session, stream):
    client = rig.openai(session).chat.completions
    tools = [{"type": "function", "function": {"name": "weather", "parameters": SCHEMA, "strict": True}}]
    history = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Weather?"}]

    def ask():
        if not stream:
            return client.create(model="scripted", messages=history, tools=tools)
        usage = {"include_usage": True}
        with client.stream(model="scripted", messages=history, tools=tools, stream_options=usage) as events:
            return events.get_final_completion()

    first = ask().choices[0]
    assert (first.finish_reason, first.message.content) == ("tool_calls", "Let me look.")
    history.append(first.message.to_dict())
    for call in first.message.tool_calls:
        city = json.loads(call.function.arguments)["city"]
        history.append({"role": "tool", "tool_call_id": call.id, "content": f"rain in {city}"})
    last = ask()
    return last.choices[0].message.content, last.usage.completion_tokens


def by_responses(rig, session, stream, stored=False):
    client = rig.openai(session).responses
    request = {"model": "scripted", "instructions": "Be brief."}
    request["tools"] = [{"type": "function", "name": "weather", "parameters": SCHEMA, "strict": True}]

    def ask(**more):
        if not stream:
            return client.create(**request, **more)
        with client.stream(**request, **more) as events:
            return events.get_final_response()

    history = [{"role": "user", "content": "Weather?"}]
    first = ask(input=history)
    assert [item.type for item in first.output] == ["reasoning", "message", "function_call", "function_call"]
    assert first.output_text == "Let me look."
    results = [
        {
            "type": "function_call_output",
            "call_id": call.call_id,
            "output": f"rain in {json.loads(call.arguments)['city']}",
        }
        for call in first.output[2:]
    ]
    if stored:
        last = ask(input=results, previous_response_id=first.id)
    else:
        last = ask(input=history + [item.to_dict(warnings=False) for item in first.output] + results)
    return last.output_text, last.usage.output_tokens


def by_stored_responses(rig, session, stream):
    return by_responses(rig, session, stream, stored=True)


def by_messages(rig, session, stream):
    client = rig.anthropic(session).messages
    history = [{"role": "user", "content": "Weather?"}]
    request = {"model": "scripted", "max_tokens": 100, "system": "Be brief.", "messages": history}
    request["tools"] = [{"name": "weather", "input_schema": SCHEMA, "strict": True}]

    def ask():
        if not stream:
            return client.create(**request)
        with client.stream(**request) as events:
            return events.get_final_message()

    first = ask()
    first.content = [block for block in first.content if getattr(block, "text", True)]  # litellm may add one
    assert [block.type for block in first.content] == ["thinking", "text", "tool_use", "tool_use"]
    assert (first.stop_reason, first.content[1].text) == ("tool_use", "Let me look.")
    results = [
        {"type": "tool_result", "tool_use_id": use.id, "content": f"rain in {use.input['city']}"}
        for use in first.content[2:]
    ]
    history += [{"role": "assistant", "content": first.content}, {"role": "user", "content": results}]
    last = ask()
    assert last.stop_reason == "end_turn"
    return last.content[0].text, last.usage.output_tokens


@streamed_or_not
@pytest.mark.parametrize("provider", PROVIDERS)
@pytest.mark.parametrize("converse", [by_chat, by_responses, by_stored_responses, by_messages])
def test_a_conversation_with_tools_gives_the_same_trajectory_between_any_two_apis(
    rig, converse, provider, stream
):
    rig.server.queue(CALLS, Say("Take an umbrella.", cached=4))
    session = session_with(rig, provider)
    assert converse(rig, session, stream) == ("Take an umbrella.", 3)

    calls = session.close()
    messages = calls.trajectory.messages
    assert [message.role for message in messages] == [
        "system",
        "user",
        "assistant",
        "tool",
        "tool",
        "assistant",
    ]
    said = ("Be brief.", "Weather?", "Let me look.", "rain in São Paulo", "rain in Oslo", "Take an umbrella.")
    assert all(words in message.text for words, message in zip(said, messages, strict=True))
    assert messages[2].reasoning == "two cities"
    assert [call.id for call in messages[2].tool_calls] == [message.tool_call_id for message in messages[3:5]]
    assert [(call.prompt, call.reply) for call in calls.trajectory.calls] == [(((0, 2),), 2), (((0, 5),), 5)]
    assert [[tool["name"] for tool in toolset] for toolset in calls.trajectory.toolsets] == [["weather"]]

    server, usage = rig.server, calls.usage
    assert {request.api for request in server.requests} == {provider}
    assert (usage.input_tokens, usage.output_tokens) == (server.input_tokens, server.output_tokens)
    assert (usage.calls, usage.nano_usd) == (2, server.usd * 10**9)
    assert (calls.faults, calls.failures) == ((), ())


def chat_text(rig, session, **more):
    ask = rig.openai(session).chat.completions.create
    for chunk in ask(model="scripted", messages=[{"role": "user", "content": "hi"}], stream=True, **more):
        if text := chunk.choices[0].delta.content:
            yield text


def responses_text(rig, session):
    for event in rig.openai(session).responses.create(model="scripted", input="hi", stream=True):
        if event.type == "response.output_text.delta":
            yield event.delta


def messages_text(rig, session):
    stream = rig.anthropic(session).messages.stream
    with stream(model="scripted", max_tokens=500, messages=[{"role": "user", "content": "hi"}]) as events:
        yield from events.text_stream


every_stream = pytest.mark.parametrize("text_of", [chat_text, responses_text, messages_text])


@every_stream
def test_words_arrive_while_the_provider_is_still_writing(rig, text_of):
    gate = threading.Event()
    rig.server.queue(Say("one two three", gate=gate))
    words = text_of(rig, session_with(rig, "chat", timeout=5))
    assert next(words) == "one "
    assert not rig.tab.settled.get(str(len(rig.tab.reserved) - 1))
    gate.set()
    assert "".join(words) == "two three"


@every_stream
def test_a_broken_stream_is_an_error_to_the_client_and_a_provider_failure(rig, text_of):
    rig.server.queue(Say("one two three", broken=True))
    session = session_with(rig, "chat")
    import anthropic  # not at the top, where every worker would pay for it
    import openai

    with pytest.raises((openai.APIError, anthropic.APIError), match="broken"):
        list(text_of(rig, session))
    calls = session.close()
    assert calls.provider_failed
    assert (calls.usage.calls, calls.usage.output_tokens, calls.usage.nano_usd) == (1, None, None)
    assert rig.tab.charges[-1] == rig.tab.reserved[-1]


@every_stream
def test_a_stream_that_fails_before_its_first_word_is_retried_unseen(rig, text_of):
    rig.server.queue(Status(429), "one two")
    assert "".join(text_of(rig, session_with(rig, "chat"))) == "one two"


def test_a_model_that_repeats_itself_is_not_an_outage(rig):
    rig.server.queue("again " * 120)
    assert "".join(chat_text(rig, session_with(rig, "chat"))) == "again " * 120


def test_a_reply_that_is_cut_off_says_so_in_every_api(rig):
    rig.server.script = "one two three"
    session, hello = session_with(rig, "chat", max_tokens=2), [{"role": "user", "content": "hi"}]
    chat = rig.openai(session).chat.completions.create(model="scripted", messages=hello)
    response = rig.openai(session).responses.create(model="scripted", input=hello)
    message = rig.anthropic(session).messages.create(model="scripted", messages=hello, max_tokens=9)
    assert chat.choices[0].finish_reason == "length"
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (message.stop_reason, message.content[0].text) == ("max_tokens", "one two ")


def test_custom_and_namespaced_tools_are_offered_as_functions(rig):
    rig.server.queue(Say(tools=[("patch", {"content": "+a line"}), ("files__list", {})]))
    tools = [
        {"type": "custom", "name": "patch"},
        {"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "list"}]},
    ]
    patch, listing = (
        rig.openai(session_with(rig, "chat"))
        .responses.create(model="scripted", input="go", tools=tools)
        .output
    )
    assert (patch.type, patch.name, patch.input) == ("custom_tool_call", "patch", "+a line")
    assert (listing.type, listing.namespace, listing.name) == ("function_call", "files", "list")
    sent = rig.server.requests[0].body["tools"]
    assert [tool["function"]["name"] for tool in sent] == ["patch", "files__list"]


def test_images_and_failed_tool_calls_are_recorded(rig):
    source = {"type": "base64", "media_type": "image/png", "data": PIXEL.partition(",")[2]}
    history = [
        {"role": "user", "content": [{"type": "image", "source": source}]},
        {"role": "assistant", "content": [{"type": "tool_use", "id": "a", "name": "zoom", "input": {}}]},
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "a", "is_error": True}]},
    ]
    session = session_with(rig, "chat")
    rig.anthropic(session).messages.create(model="scripted", max_tokens=9, messages=history)
    messages = session.close().trajectory.messages
    assert messages[0].other_parts == ({"type": "image_url", "image_url": {"url": PIXEL}},)
    assert messages[2].is_error
    assert rig.server.requests[0].messages[0]["content"][0]["image_url"]["url"] == PIXEL
    assert "is_error" not in rig.server.requests[0].messages[2]


def test_a_schema_for_the_output_reaches_the_provider(rig):
    rig.server.script = '{"city": "Oslo"}'
    session, shape = session_with(rig, "chat"), {"type": "json_schema", "schema": SCHEMA}
    rig.openai(session).responses.create(model="scripted", input="?", text={"format": shape | {"name": "x"}})
    rig.anthropic(session).messages.create(
        model="scripted",
        max_tokens=9,
        messages=[{"role": "user", "content": "?"}],
        output_config={"format": shape},
    )
    formats = [request.body["response_format"]["json_schema"]["schema"] for request in rig.server.requests]
    assert [schema["properties"] for schema in formats] == [SCHEMA["properties"]] * 2


@streamed_or_not
@pytest.mark.parametrize("provider", ["chat", "messages"])
def test_a_gemini_request_is_translated(rig, provider, stream):
    rig.server.queue("one two")
    session = session_with(rig, provider)
    more = {
        "systemInstruction": {"parts": [{"text": "Be brief."}]},
        "generationConfig": {"maxOutputTokens": 7},
    }
    status, text = rig.post(session, *request_in("gemini", stream, **more))
    assert (status, "two" in text, '"STOP"' in text) == (200, True, True)
    [request] = rig.server.requests
    assert (request.last, reply_limit(request.body), b"Be brief." in request.data) == ("hello", 7, True)
    assert session.close().usage.output_tokens == 2


def test_a_providers_error_reaches_the_client_in_its_own_api(rig):
    import anthropic

    rig.server.queue(Status(400, "too long"))
    session = session_with(rig, "chat")
    with pytest.raises(anthropic.BadRequestError, match="too long") as raised:
        rig.anthropic(session).messages.create(model="scripted", max_tokens=9, messages=HELLO)
    assert raised.value.body["error"]["type"] == "invalid_request_error"
    assert [(each.by, each.kind) for each in session.close().failures] == [("caller", "rejected")]


@pytest.mark.parametrize(
    ("api", "provider"), [("chat", "messages"), ("responses", "chat"), ("messages", "chat")]
)
def test_a_request_cannot_steer_litellm(rig, api, provider):
    with ModelServer() as elsewhere:
        steering = {
            "api_base": elsewhere.api_base,
            "base_url": elsewhere.api_base,
            "api_key": "mine",
            "mock_response": "made up",
            "custom_llm_provider": "anthropic",
            "num_retries": 9,
            "extra_body": {"model": "other", "n": 9},
            "extra_headers": {"authorization": "Bearer mine"},
        }
        status, text = rig.post(session_with(rig, provider), *request_in(api, **steering))
    assert (status, elsewhere.requests, "made up" in text) == (200, [], False)
    [request] = rig.server.requests
    assert (request.key, request.body["model"], "n" in request.body) == (KEY, "scripted", False)


def test_the_host_fetches_and_runs_nothing_for_a_caller(rig):
    url = f"{rig.server.api_base}/cat.png"
    requests = [
        request_in(
            "chat", messages=[{"role": "user", "content": [{"type": "image_url", "image_url": {"url": url}}]}]
        ),
        request_in(
            "responses", input=[{"role": "user", "content": [{"type": "input_image", "image_url": url}]}]
        ),
        request_in("responses", tools=[{"type": "mcp", "server_url": url}]),
        request_in("messages", tools=[{"type": "advisor_20260301", "model": "gemini-2.5-flash"}]),
    ]
    for request in requests:
        session = session_with(rig, "gemini")
        assert rig.post(session, *request)[0] == 400
        assert "cannot translate" in session.close().faults[0].detail
    assert not rig.tab.reserved


def test_codexs_first_request_is_translated_for_a_server_with_no_responses(rig):
    added = {
        "type": "additional_tools",
        "role": "developer",
        "tools": [{"type": "custom", "name": "apply_patch"}],
    }
    search = {"type": "tool_search", "execution": "client", "description": "Find.", "parameters": SCHEMA}
    request = request_in("responses", True, input=[added, *HELLO], tools=[search], store=False)
    assert "response.completed" in rig.post(session_with(rig, "chat"), *request)[1]
    assert b"apply_patch" in rig.server.requests[0].data


BEDROCK = {"name": "bedrock/us.amazon.nova-pro-v1:0", "usd_per_million": None}
CONVERSED = {
    "output": {"message": {"role": "assistant", "content": [{"text": "ok"}]}},
    "stopReason": "end_turn",
    "usage": {"inputTokens": 10, "outputTokens": 5, "totalTokens": 15},
}


def test_bedrock_is_priced_and_signed_with_its_own_credentials_whatever_its_address(rig):
    rig.server.speaks = ("other",)
    rig.server.queue(Status(503), Raw(CONVERSED))
    session = rig.session(**BEDROCK)
    assert session.complete(HELLO).text == "ok"
    assert rig.server.requests[1].key.startswith("AWS4-HMAC-SHA256 Credential=AKIASCRIPTED/")
    assert [charge.nano_usd for charge in rig.tab.charges] == [0, 10 * 800 + 5 * 3200]


def test_a_cloud_call_whose_module_is_missing_was_never_sent_and_costs_nothing(rig):
    session = rig.session(name="vertex_ai/gemini-2.5-pro")
    with pytest.raises(Stopped, match="could not make the call"):
        session.complete(HELLO)
    assert {(each.by, each.sent) for each in session.close().failures} == {("gateway", False)}
    assert (set(rig.tab.charges), rig.server.requests) == ({(0, 0)}, [])


@pytest.mark.parametrize("api", ["chat", "messages"])
def test_a_stream_that_litellm_fetches_is_counted_or_else_broken(rig, api):
    half = {"id": "a", "created": 1, "model": "m", "choices": [{"index": 0, "delta": {"content": "half"}}]}
    rig.server.queue("one two", Raw([half]))
    whole, broken = (rig.session(name="azure/scripted") for _ in range(2))
    for session in (whole, broken):
        rig.post(session, *request_in(api, stream=True))
    assert (whole.close().usage.output_tokens, whole.close().provider_failed) == (2, False)
    assert broken.close().provider_failed


def test_an_unknown_provider_is_named(rig):
    with pytest.raises(BadInput, match="no provider"):
        rig.gateway.check(ModelSettings("no-such-model"))


def test_translating_leaves_the_callers_litellm_and_variables_alone(rig):
    assert "".join(messages_text(rig, session_with(rig, "chat"))) == "ok"
    assert "litellm" not in sys.modules
    assert "LITELLM_MODE" not in os.environ
