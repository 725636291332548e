"""What the gateway adds to a model call and to a command's start, and what a long conversation stores.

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

import msgspec

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from support.cli import Project
from support.gateway import APIS, open_rig, request_in
from support.model_server import ModelServer, Say

CALLS = 60
WARM_UP = 10
REPLY = " ".join(f"word{number}" for number in range(20))
WORD_SECONDS = 0.001
REQUESTS = (  # label, turns, streamed, paced
    ("1 kB", 1, False, False),
    ("41 turns, 42 kB", 41, False, False),
    ("Stream, all at once", 1, True, False),
    (f"Stream, a word each {WORD_SECONDS * 1000:.0f} ms", 1, True, True),
)


def over_http(origin: str, body: dict[str, object], path: str) -> Callable[[], tuple[float, float]]:
    """A call gives the milliseconds until its first bytes, and until its last."""
    connection, data = HTTPConnection(urlsplit(origin).netloc), json.dumps(body).encode()
    headers = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}"}

    def call() -> tuple[float, float]:
        began = time.perf_counter()
        connection.request("POST", path, data, headers)
        response = connection.getresponse()
        text, first = response.read(1), time.perf_counter()
        text, last = text + response.read(), time.perf_counter()
        assert response.status == 200 and b"word19" in text, text
        return (first - began) * 1000, (last - began) * 1000

    return call


def be_the_harness(api: str, api_base: str) -> None:
    """The two callers take turns, so that a busy moment slows both."""
    rows = {}
    for label, turns, stream, paced in REQUESTS:
        texts = [f"{'slowly ' * paced}{'some text ' * 100}{n}" for n in range(turns)]
        history = [
            {"role": "user", "parts": [{"text": text}]}
            if api == "gemini"
            else {"role": "user", "content": text}
            for text in texts
        ]
        field = {"responses": "input", "gemini": "contents"}.get(api, "messages")
        request = request_in(api, stream, **{field: history})
        callers = [over_http(origin, *request) for origin in (api_base, os.environ["OPENAI_BASE_URL"])]
        rounds = [[call() for call in callers] for _ in range(WARM_UP + CALLS)][WARM_UP:]
        for event, name in ((0, ": first event"), (1, ": last event")) if stream else ((1, ""),):
            rows[label + name] = [statistics.median(pair[side][event] for pair in rounds) for side in (0, 1)]
    print(json.dumps(rows))


def run(folder: Path, command: str, model: str) -> tuple[str, float]:
    """One trial's output, and the seconds that the whole command took."""
    project = Project(folder / "experiment", folder / "home")
    toml = (
        f'[harness]\nrun = {json.dumps(command)}\ntimeout = 900\n{model}[suites.one]\ntasks = "tasks.jsonl"'
    )
    task = json.dumps({"input": "measure", "target": "a table", "split": "train"})
    project.write({"rsis.toml": toml, "tasks.jsonl": task})
    project.commit("measure", {"README": "The harness is this benchmark."})
    began = time.perf_counter()
    ran = project.spawn("run", "--json").communicate()[0]
    seconds, [trial] = time.perf_counter() - began, json.loads(ran)["tasks"]
    assert trial["ending"] == "exited", trial["stderr"]
    return trial["output"], seconds


def calls(folder: Path) -> None:
    def script(request):
        return Say(REPLY, pace=WORD_SECONDS * request.last.startswith("slowly"))

    columns = []
    for api, (name, _, _) in APIS.items():
        with ModelServer(script, name=name, speaks=APIS) as server:
            command = shlex.join([sys.executable, str(Path(__file__).resolve()), api, server.api_base])
            columns.append(json.loads(run(folder / api, command, f"[model]\n{server.toml()}")[0]))
    print(f"Median ms of {CALLS} calls: direct, and what the gateway adds.\n")
    print(f"| Request | {' | '.join(APIS)} |\n" + "|---" * 5 + "|")
    for label in columns[0]:
        cells = (
            f"{direct:.1f} + {through - direct:.1f}" for direct, through in (each[label] for each in columns)
        )
        print(f"| {label} | {' | '.join(cells)} |")
    worst = max(through / direct for each in columns for direct, through in each.values())
    print(f"\nThe slowest takes {worst:.1f} times as long as its direct call.")


def start(folder: Path) -> None:
    with ModelServer(name="openai/gpt-5-mini", usd_per_million=None) as server:
        models = {"none": "", "listed": f"[model]\n{server.toml()}"}
        times = [
            [run(folder / f"{name}{n}", "true", model)[1] for name, model in models.items()] for n in range(3)
        ]
    without, with_model = map(statistics.median, zip(*times, strict=True))
    print(f"`rsis run` of one trial: {without:.2f} s with no model, {with_model:.2f} s with one.")


def space() -> None:
    for turns in (50, 100, 200):
        with open_rig("an answer " * 50) as rig:
            session, history = rig.session(), []
            for turn in range(turns):
                history.append({"role": "user", "content": f"{turn} " + "a question " * 50})
                reply = session.complete([{"role": "system", "content": f"It is turn {turn}."}, *history])
                history.append({"role": "assistant", "content": reply.text})
            size = len(msgspec.json.encode(session.close().trajectory))
        print(f"{turns} turns with a changing system prompt: {size / 1000:.0f} kB before compression.")


def main() -> None:
    # Not in the temporary folder, which is often in memory, where a sync costs nothing.
    with tempfile.TemporaryDirectory(dir=".") as folder:
        calls(Path(folder).resolve())
        start(Path(folder).resolve())
    space()


if __name__ == "__main__":
    be_the_harness(*sys.argv[1:]) if sys.argv[1:] else main()
