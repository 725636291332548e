"""SmolLM2-135M under ollama, on ten intents of BANKING77."""

import json
import os
import urllib.request

import pytest

from support.banking import OLLAMA, banking_files, json_lines, read_splits
from support.cli import shared_data
from support.gateway import open_rig
from support.model_server import ModelServer, Raw

pytestmark = pytest.mark.slow


@pytest.fixture
def splits():
    try:
        urllib.request.urlopen(f"{OLLAMA}/models/smol135", timeout=60).close()
    except OSError:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no model is served: run `make model-start`")
    return read_splits(shared_data("banking10") / "banking10.jsonl")


def test_showing_the_nearest_examples_is_kept_and_receipts_hold_ollamas_counts(project, splits):
    counted = []

    def relay(request):
        """Passes the call on as it is, and notes what ollama says that it used."""
        sent = urllib.request.Request(f"{OLLAMA}/chat/completions", json.dumps(request.body).encode())
        with urllib.request.urlopen(sent) as response:
            reply = json.load(response)
        counted.append((reply["usage"]["prompt_tokens"], reply["usage"]["completion_tokens"]))
        return Raw(reply)

    with ModelServer(relay) as server:
        project.write(banking_files(splits, api_base=server.api_base, more="[gate]\ncap = 40"))
        project.commit("list the labels")
        project.run("start")
        project.commit("show the nearest examples", {"examples.jsonl": json_lines(splits["train"])})
        judged = project.json("judge", "-j", 1)
    assert judged["verdict"] == "keep"
    assert judged["candidate_score"] > judged["incumbent_score"] + 0.15
    usages = [receipt.usage for receipt in project.receipts()]
    assert [(usage.input_tokens, usage.output_tokens) for usage in usages] == counted
    assert {usage.nano_usd for usage in usages} == {None}
    spent = project.json("status")["spent"]
    assert (spent["tokens"], spent["usd"]) == (sum(map(sum, counted)), None)
    assert project.json("verify")["ok"]


def test_an_anthropic_client_reaches_it_by_translation_and_gets_the_same_answer(splits):
    question = {"model": "smol135", "max_tokens": 8, "messages": [{"role": "user", "content": "Say hello."}]}
    with open_rig() as rig:
        session = rig.session(name="openai/smol135", api_base=OLLAMA, temperature=0, timeout=600)
        direct = rig.openai(session).chat.completions.create(**question)
        client = rig.anthropic(session).messages
        with client.stream(**question) as events:
            replies = [events.get_final_message(), client.create(**question)]
        calls = session.close()
    assert direct.choices[0].message.content
    assert {reply.content[0].text for reply in replies} == {direct.choices[0].message.content}
    assert [call.api for call in calls.trajectory.calls] == ["chat", "messages", "messages"]
    assert {call.usage.input_tokens for call in calls.trajectory.calls} == {direct.usage.prompt_tokens}


def test_a_loop_with_it_as_proposer_ends_cleanly_whatever_it_writes(project, splits):
    model = f'{{ name = "openai/smol135", api_base = "{OLLAMA}", max_tokens = 60, timeout = 600 }}'
    more = f"[gate]\ncap = 6\n[proposer]\nmodel = {model}"
    files = banking_files(splits | {"train": splits["train"][:2]}, more=more)
    project.write(files).edit("rsis.toml", ', "examples.jsonl"]', "]").commit("list the labels")
    project.run("start")
    looped = project.json("loop", "--rounds", 2, "-j", 1)
    assert (looped["stopped"], len(looped["rounds"])) == ("rounds", 2)
    by_trials = sum(each.usage.input_tokens + each.usage.output_tokens for each in project.receipts())
    assert looped["spent"]["tokens"] > by_trials, "the proposer's calls are metered too"
    assert project.json("verify")["ok"]
