"""What the gateway adds to a model call, beside calling the same server directly and through litellm alone.

Run: python benchmarks/gateway.py
"""

import json
import statistics
import sys
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from rsistore.gateway.server import Gateway
from support.gateway import Tab
from support.model_server import ModelServer

CALLS = 200
WARM_UP = 20
REPLY = " ".join(f"word{number}" for number in range(20))


def history(turns: int) -> list[dict[str, str]]:
    roles = ("user", "assistant")
    return [
        {"role": roles[turn % 2], "content": f"turn {turn} " + "some text " * 100} for turn in range(turns)
    ]


def over_http(port: int, path: str, token: str, body: dict[str, object]) -> Callable[[], None]:
    connection, data = HTTPConnection("127.0.0.1", port), json.dumps(body).encode()

    def call() -> None:
        connection.request("POST", path, data, {"authorization": f"Bearer {token}"})
        response = connection.getresponse()
        text = response.read()
        assert response.status == 200 and b"word19" in text, text

    return call


def medians_ms(callers: dict[str, Callable[[], None]]) -> dict[str, float]:
    """The callers take turns, so that a busy moment slows them all."""
    times: dict[str, list[float]] = {name: [] for name in callers}
    for _ in range(WARM_UP + CALLS):
        for name, call in callers.items():
            began = time.perf_counter()
            call()
            times[name].append((time.perf_counter() - began) * 1000)
            time.sleep(0.003)  # litellm logs after it returns, which is not the next caller's cost
    return {name: statistics.median(samples[WARM_UP:]) for name, samples in times.items()}


def measure(server: ModelServer, gateway: Gateway, turns: int, stream: bool) -> dict[str, float]:
    token = gateway.session(server.settings(), "harness").token
    import litellm  # after the gateway, which keeps it off the network

    messages = history(turns)
    body = {"model": "scripted", "messages": messages, "input": messages, "stream": stream}

    def through_litellm() -> None:
        reply = litellm.completion(
            server.name, messages, api_base=server.api_base, api_key="none", stream=stream
        )
        if stream:
            list(reply)

    paths = {"chat": "/v1/chat/completions", "responses": "/v1/responses", "messages": "/v1/messages"}
    callers = {"direct": over_http(server.port, paths["chat"], "none", body), "litellm": through_litellm}
    return medians_ms(
        callers | {api: over_http(gateway.port, path, token, body) for api, path in paths.items()}
    )


def main() -> None:
    print(f"Median ms of {CALLS} calls. The last four columns are what each adds to a direct call.\n")
    print("| Request | Direct | litellm alone | Gateway: chat | Responses | messages |\n" + "|---" * 6 + "|")
    with ModelServer(REPLY) as server, Gateway(Tab(), {}) as gateway:
        for label, turns, stream in (
            ("1 kB", 1, False),
            ("41 turns, 42 kB", 41, False),
            ("1 kB, streamed", 1, True),
        ):
            direct, *others = measure(server, gateway, turns, stream).values()
            print(f"| {label} | {direct:.1f} | " + " | ".join(f"+{ms - direct:.1f}" for ms in others) + " |")


if __name__ == "__main__":
    main()
