"""What the gateway adds to a model call, beside calling the same server directly and through litellm alone.

The calls are made by a harness in a real `rsis run`, so each pays for its durable reservation.
Run: python benchmarks/gateway.py
"""

import json
import os
import shlex
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from http.client import HTTPConnection
from pathlib import Path
from urllib.parse import urlsplit

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from rsistore.gateway.library import load_litellm
from support.cli import Project
from support.model_server import ModelServer, Say

CALLS = 100
WARM_UP = 10
REPLY = " ".join(f"word{number}" for number in range(20))
WORD_SECONDS = 0.005
PATHS = ("/v1/chat/completions", "/v1/responses", "/v1/messages")
REQUESTS = (  # label, turns, streamed, paced
    ("1 kB", 1, False, False),
    ("41 turns, 42 kB", 41, False, False),
    (f"Streamed, a word each {WORD_SECONDS * 1000:.0f} ms", 1, True, True),
    ("Streamed, all words at once", 1, True, False),
)


def over_http(origin: str, path: str, body: dict[str, object]) -> Callable[[], None]:
    connection, data = HTTPConnection(urlsplit(origin).netloc), json.dumps(body).encode()

    def call() -> None:
        connection.request("POST", path, data, {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"})
        response = connection.getresponse()
        text = response.read()
        assert response.status == 200 and b"word19" in text, text

    return call


def medians_ms(callers: list[Callable[[], object]]) -> list[float]:
    """The callers take turns, so that a busy moment slows them all."""
    times: list[list[float]] = [[] for _ in callers]
    for _ in range(WARM_UP + CALLS):
        for samples, call in zip(times, callers, strict=True):
            began = time.perf_counter()
            call()
            samples.append((time.perf_counter() - began) * 1000)
            time.sleep(0.02)  # litellm logs after it returns, which is not the next caller's cost
    return [statistics.median(samples[WARM_UP:]) for samples in times]


def measure(api_base: str, turns: int, stream: bool, paced: bool) -> list[float]:
    text = ("slowly " if paced else "") + "some text " * 100
    messages = [{"role": ("user", "assistant")[n % 2], "content": f"{text} {n}"} for n in range(turns)]
    body = {"model": "scripted", "messages": messages, "input": messages, "stream": stream}

    def through_litellm() -> object:
        reply = load_litellm().completion(
            os.environ["RSIS_MODEL"], messages, api_base=api_base, stream=stream
        )
        return list(reply) if stream else reply

    gateway = [over_http(os.environ["OPENAI_BASE_URL"], path, body) for path in PATHS]
    return medians_ms([over_http(api_base, PATHS[0], body), through_litellm, *gateway])


def be_the_harness(api_base: str) -> None:
    print(f"Median ms of {CALLS} calls. The last four columns are what each adds to a direct call.\n")
    print("| Request | Direct | litellm alone | Gateway: chat | Responses | messages |\n" + "|---" * 6 + "|")
    for label, *kind in REQUESTS:
        direct, *others = measure(api_base, *kind)
        print(f"| {label} | {direct:.1f} | " + " | ".join(f"+{ms - direct:.1f}" for ms in others) + " |")


def main() -> None:
    server = ModelServer(lambda request: Say(REPLY, pace=WORD_SECONDS * request.last.startswith("slowly")))
    # Not in the temporary folder, which is often in memory, where a sync costs nothing.
    with server, tempfile.TemporaryDirectory(dir=".") as folder:
        run = shlex.join([sys.executable, str(Path(__file__).resolve()), server.api_base])
        project = Project(Path(folder, "experiment").resolve(), Path(folder, "home").resolve())
        toml = f"[harness]\nrun = {json.dumps(run)}\ntimeout = 900\n[model]\n{server.toml()}"
        task = json.dumps({"input": "measure", "target": "a table", "split": "train"})
        project.write({"rsis.toml": toml + '[suites.one]\ntasks = "tasks.jsonl"', "tasks.jsonl": task})
        project.commit("measure", {"README": "The harness is this benchmark."})
        [trial] = project.json("run")["tasks"]
    assert trial["ending"] == "exited", trial["stderr"]
    print(trial["output"], end="")


if __name__ == "__main__":
    be_the_harness(sys.argv[1]) if sys.argv[1:] else main()
