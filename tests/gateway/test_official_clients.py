"""The three APIs, as the official clients speak them, in front of a provider that speaks only one."""

import json
import threading

import pytest

from rsistore.gateway.server import Gateway
from rsistore.records.settings import ModelSettings
from support.gateway import Rig, Tab
from support.model_server import Say, Status

pytestmark = pytest.mark.slow


SCHEMA = {"type": "object", "properties": {"city": {"type": "string"}}}
CALLS = Say("Let me look.", [("weather", {"city": "São Paulo"}), ("weather", {"city": "Oslo"})], "two cities")
PIXEL = "data:image/png;base64,iVBORw0KGgo="
streamed_or_not = pytest.mark.parametrize("stream", [False, True], ids=["whole", "streamed"])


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
    from openai.types.responses import Response

    Response.model_validate(first.to_dict(warnings=False))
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
@pytest.mark.parametrize("converse", [by_chat, by_responses, by_stored_responses, by_messages])
def test_a_conversation_with_tools_gives_the_same_trajectory_in_every_api(rig, converse, stream):
    rig.server.queue(CALLS, Say("Take an umbrella.", cached=4))
    session = rig.session()
    assert converse(rig, session, stream) == ("Take an umbrella.", 3)

    calls = session.close()
    messages = calls.trajectory.messages
    assert [(message.role, message.text) for message in messages] == [
        ("system", "Be brief."),
        ("user", "Weather?"),
        ("assistant", "Let me look."),
        ("tool", "rain in São Paulo"),
        ("tool", "rain in Oslo"),
        ("assistant", "Take an umbrella."),
    ]
    assert messages[2].reasoning == "two cities"
    assert [call.id for call in messages[2].tool_calls] == [message.tool_call_id for message in messages[3:5]]
    assert [(call.prompt, call.reply) for call in calls.trajectory.calls] == [(((0, 2),), 2), (((0, 5),), 5)]
    assert calls.trajectory.toolsets == ([{"name": "weather", "parameters": SCHEMA, "strict": True}],)

    server, usage = rig.server, calls.usage
    assert [message["role"] for message in server.requests[1].messages] == [m.role for m in messages[:5]]
    assert (usage.input_tokens, usage.output_tokens) == (server.input_tokens, server.output_tokens)
    assert (usage.calls, usage.cached_tokens, usage.nano_usd) == (2, 4, server.usd * 10**9)
    assert (calls.faults, calls.provider_failed) == ((), False)


@streamed_or_not
@pytest.mark.parametrize("name", ["openai/responses/scripted", "anthropic/scripted"])
def test_a_provider_may_speak_another_api_than_the_caller(rig, name, stream):
    """A second gateway stands in for that provider."""
    rig.server.queue(CALLS, "Take an umbrella.")
    inner = rig.session()
    address = rig.variables(inner)[f"{name.partition('/')[0].upper()}_BASE_URL"]
    with Gateway(Tab(), {"INNER": inner.token}) as gateway:
        session = gateway.session(ModelSettings(name, address, "INNER"), "harness")
        assert by_chat(Rig(rig.server, gateway, Tab()), session, stream) == ("Take an umbrella.", 3)
        usage = session.close().usage
    assert (usage.input_tokens, usage.output_tokens) == (rig.server.input_tokens, rig.server.output_tokens)
    assert {call.api for call in inner.close().trajectory.calls} == {
        "responses" if "/r" in name else "messages"
    }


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
    words = text_of(rig, rig.session(timeout=5))
    assert next(words) == "one "
    assert not rig.tab.settled
    gate.set()
    assert "".join(words) == "two three"


@every_stream
def test_a_broken_stream_is_an_error_to_the_client_and_a_provider_failure(rig, text_of):
    rig.server.queue(Say("one two three", broken=True))
    session = rig.session()
    import anthropic  # not at the top, where every worker would pay for it
    import openai

    with pytest.raises((openai.APIError, anthropic.APIError), match="broken"):
        list(text_of(rig, session))
    calls = session.close()
    assert calls.provider_failed
    assert (calls.usage.calls, calls.usage.output_tokens, calls.usage.nano_usd) == (1, None, None)
    assert rig.tab.settled == {"0": None}


@every_stream
def test_a_stream_that_fails_before_its_first_word_is_retried_unseen(rig, text_of):
    rig.server.queue(Status(429), "one two")
    assert "".join(text_of(rig, rig.session())) == "one two"


def test_a_model_that_repeats_itself_is_not_an_outage(rig):
    rig.server.queue("again " * 120)
    assert "".join(chat_text(rig, rig.session())) == "again " * 120


def test_a_reply_that_is_cut_off_says_so_in_every_api(rig):
    rig.server.script = "one two three"
    session, hello = rig.session(max_tokens=2), [{"role": "user", "content": "hi"}]
    chat = rig.openai(session).chat.completions.create(model="scripted", messages=hello)
    response = rig.openai(session).responses.create(model="scripted", input=hello)
    message = rig.anthropic(session).messages.create(model="scripted", messages=hello, max_tokens=9)
    assert chat.choices[0].finish_reason == "length"
    assert (response.status, response.incomplete_details.reason) == ("incomplete", "max_output_tokens")
    assert (message.stop_reason, message.content[0].text) == ("max_tokens", "one two ")


def test_custom_and_namespaced_tools_are_offered_as_functions_and_web_search_is_not(rig):
    rig.server.queue(Say(tools=[("patch", {"input": "+a line"}), ("files__list", {})]))
    tools = [
        {"type": "custom", "name": "patch"},
        {"type": "namespace", "name": "files", "tools": [{"type": "function", "name": "list"}]},
        {"type": "web_search"},
    ]
    patch, listing = (
        rig.openai(rig.session()).responses.create(model="scripted", input="go", tools=tools).output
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
    session = rig.session()
    rig.anthropic(session).messages.create(model="scripted", max_tokens=9, messages=history)
    messages = session.close().trajectory.messages
    assert messages[0].other_parts == ({"type": "image_url", "image_url": {"url": PIXEL}},)
    assert messages[2].is_error
    assert rig.server.requests[0].messages[0]["content"][0]["image_url"]["url"] == PIXEL
    assert "is_error" not in rig.server.requests[0].messages[2]


def test_a_schema_for_the_output_reaches_the_provider(rig):
    rig.server.script = '{"city": "Oslo"}'
    session, shape = rig.session(), {"type": "json_schema", "schema": SCHEMA}
    rig.openai(session).responses.create(model="scripted", input="?", text={"format": shape | {"name": "x"}})
    rig.anthropic(session).messages.create(
        model="scripted",
        max_tokens=9,
        messages=[{"role": "user", "content": "?"}],
        output_config={"format": shape},
    )
    formats = [request.body["response_format"]["json_schema"]["schema"] for request in rig.server.requests]
    assert formats == [SCHEMA, SCHEMA]
