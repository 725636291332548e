"""Each framework in its ordinary use, with nothing but the gateway's variables. Prints the answers."""

import json
import os
import sys

MODEL = os.environ["RSIS_MODEL_ID"]
QUESTION = "Weather in Oslo?"


def weather(city: str) -> str:
    """The weather in a city."""
    return f"rain in {city}"


def google_genai(provider):
    from google import genai

    client, config = genai.Client(), {"tools": [weather]}
    assert client.models.count_tokens(model=MODEL, contents=QUESTION).total_tokens
    yield client.models.generate_content(model=MODEL, contents=QUESTION, config=config).text
    pieces = client.models.generate_content_stream(model=MODEL, contents=QUESTION, config=config)
    yield "".join(piece.text or "" for piece in pieces)


def pydantic_ai(provider):
    from pydantic_ai import Agent

    agent = Agent(f"{provider.replace('gemini', 'google')}:{MODEL}", tools=[weather])
    yield agent.run_sync(QUESTION).output
    with agent.run_stream_sync(QUESTION) as stream:
        yield stream.get_output()


def langchain(provider):
    if provider == "openai":
        from langchain_openai import ChatOpenAI as Chat
    elif provider == "anthropic":
        from langchain_anthropic import ChatAnthropic as Chat
    else:
        from langchain_google_genai import ChatGoogleGenerativeAI as Chat
    model, history = Chat(model=MODEL).bind_tools([weather]), [("user", QUESTION)]
    history.append(model.invoke(history))
    for call in history[-1].tool_calls:
        history.append({"role": "tool", "tool_call_id": call["id"], "content": weather(**call["args"])})
    yield "".join(piece.text for piece in model.stream(history))


def dspy(provider):
    import dspy

    with dspy.context(lm=dspy.LM(os.environ["RSIS_MODEL"], cache=False)):
        yield dspy.Predict("question -> answer")(question=QUESTION).answer


def stay_on_loopback(event, details):
    """A framework that ignored the variables would otherwise call a real provider."""
    if event in ("socket.getaddrinfo", "socket.connect"):
        host = details[0] if event == "socket.getaddrinfo" else details[1][0]
        if host not in ("127.0.0.1", b"127.0.0.1"):
            raise PermissionError(f"{host} is not the gateway")


if __name__ == "__main__":
    sys.addaudithook(stay_on_loopback)
    provider = os.environ["RSIS_MODEL"].partition("/")[0]
    print(json.dumps({name: list(globals()[name](provider)) for name in sys.argv[1:]}))
