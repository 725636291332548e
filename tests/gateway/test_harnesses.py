"""What harnesses get from the gateway and what is kept of them, through the real command."""

import json

import pytest

from support.gateway import KEY
from support.metered import counts
from support.model_server import Hang, Say, Status

pytestmark = pytest.mark.slow

CLIENTS = """\
import os
import anthropic, openai

ask = {"model": os.environ["RSIS_MODEL"]}
history = []

def say(reply):
    history.append({"role": "assistant", "content": reply})
    history.append({"role": "user", "content": f"question {len(history)}"})

history.append({"role": "user", "content": "a long brief " * 1000})
chat, responses = openai.OpenAI().chat.completions, openai.OpenAI().responses
messages = anthropic.Anthropic().messages
say(chat.create(messages=history, **ask).choices[0].message.content)
with chat.stream(messages=history, **ask) as stream:
    say(stream.get_final_completion().choices[0].message.content)
say(responses.create(input=history, **ask).output_text)
with responses.stream(input=history, **ask) as stream:
    say(stream.get_final_response().output_text)
say(messages.create(messages=history, max_tokens=9, **ask).content[0].text)
with messages.stream(messages=history, max_tokens=9, **ask) as stream:
    print(stream.get_final_text())
"""

MINI = (
    "MSWEA_CONFIGURED=true MSWEA_COST_TRACKING=ignore_errors LITELLM_LOCAL_MODEL_COST_MAP=True"
    ' LITELLM_OFFLINE_MODE=true HOME="$TMPDIR" mini -y --exit-immediately -m "$RSIS_MODEL" -t "$(cat)" >&2'
    " && cat answer.txt"
)


def test_the_official_clients_need_no_settings_and_a_resent_history_is_stored_once(project, server):
    server.speaks = ("chat", "responses")
    server.script = lambda request: f"reply to {len(request.messages)}"
    project.write({"harness/clients.py": CLIENTS})
    project.set_up(server, train=1, run="python3 clients.py", harness="timeout = 600")
    assert project.json("run")["tasks"][0]["output"] == "reply to 11\n"
    [receipt] = project.receipts()
    trajectory = project.trajectory(receipt)
    assert [call.api for call in trajectory.calls] == ["chat"] * 2 + ["responses"] * 2 + ["messages"] * 2
    for call, request in zip(trajectory.calls, server.requests, strict=True):
        prompt = [message.text for start, end in call.prompt for message in trajectory.messages[start:end]]
        assert "\n".join(prompt) == request.text
    assert project.stored_bytes().count(b"a long brief " * 1000) == 1
    assert receipt.usage.nano_usd == server.usd * 10**9


def test_an_unchanged_mini_swe_agent_is_a_harness(project, server):
    steps = ["echo 0 > answer.txt", "echo COMPLETE_TASK_AND_SUBMIT_FINAL_OUTPUT"]
    server.queue(*(Say("Next step.", [("bash", {"command": step})]) for step in steps))
    [task] = project.set_up(server, train=1, run=MINI, harness="timeout = 600").json("run")["tasks"]
    assert task["reward"] == 1, task["stderr"]
    assert steps[0] in project.run("show", task["receipt"]).stdout


def test_no_key_reaches_the_harness_or_the_store(project, server):
    other = "sk-ant-host-0123456789"
    project.env["ANTHROPIC_API_KEY"] = other
    server.queue(Status(400, f"bad request from {KEY}"))
    seen = project.root / "seen"  # outside the store, so nothing masks it
    run = f"""{{ env; ls -A; curl -s "$OPENAI_BASE_URL/chat/completions" -H "x-api-key: $OPENAI_API_KEY" \\
        -d '{{"messages": [{{"role": "user", "content": "?"}}]}}'; }} | tee {seen}; ask 0"""
    project.set_up(server, train=1, run=run).run("run")
    assert [request.key for request in server.requests] == [KEY, KEY]
    for data in (seen.read_bytes(), project.stored_bytes()):
        assert b"OPENAI_API_KEY=sk-rsis-" in data
        assert b"bad request from" in data
        assert KEY.encode() not in data
        assert other.encode() not in data


@pytest.mark.parametrize("own", [False, True])
def test_gemini_is_reached_through_the_gateway_unless_the_harness_has_a_key_of_its_own(project, server, own):
    project.env["GEMINI_API_KEY"] = "its-own-key"
    run = 'echo "$RSIS_MODEL_ID ${GOOGLE_GEMINI_BASE_URL%:*} ${GEMINI_API_KEY%%-*}"'
    project.set_up(server, train=1, run=run, harness='env = ["GEMINI_API_KEY"]' * own)
    assert project.json("run")["tasks"][0]["output"] == (
        "scripted  its\n" if own else "scripted http://127.0.0.1 sk\n"
    )


def test_a_path_that_is_not_served_is_no_score_and_buys_no_second_try(project, server):
    run = 'curl -s -o /dev/null -d "{}" -H "x-api-key: $OPENAI_API_KEY" "$OPENAI_BASE_URL/files"; ask 0'
    project.set_up(server, train=1, run=run).run("run")
    [receipt] = project.receipts()
    assert (project.outcomes(), receipt.faults[0].detail) == (
        ["plumbing"],
        "the gateway does not serve /v1/files",
    )


def test_a_harness_that_leaves_a_call_open_buys_no_second_try(project, server):
    server.queue(counts, Hang())
    run = 'ask 1; curl -sm 0.3 -d {} -H "x-api-key: $OPENAI_API_KEY" $OPENAI_BASE_URL/chat/completions || :'
    project.set_up(server, train=1, run=run).run("run")
    assert project.outcomes() == ["scored"]


def test_a_candidate_whose_prompt_never_reaches_the_model_cannot_be_kept(project, server):
    project.set_up(server, model={"prompt_file": "prompt.md"}).run("start")
    project.commit("send another prompt", {"answer.sh": 'echo Count. >prompt.md; ask "$(cat)"\n'})
    judged = project.json("judge", "-j", 1)
    assert (judged["verdict"], judged["reason"]) == ("discard", "plumbing")
    assert "never reached the model" in judged["detail"]
    assert project.outcomes() == ["scored", "plumbing"]


def test_asking_for_another_model_is_plumbing_and_reaches_no_provider(project, server):
    [task] = project.set_up(server, train=1, run="RSIS_MODEL=larger; ask 0").json("run")["tasks"]
    assert (task["outcome"], server.requests) == ("plumbing", [])


def test_a_request_that_the_provider_rejects_is_the_harnesss_crash_and_says_why(project, server):
    server.script = Status(400, "this model does not support tools")
    [task] = project.set_up(server, train=1).json("run")["tasks"]
    assert task["outcome"] == "unscored"
    assert "does not support tools" in task["feedback"]


def test_an_agent_that_never_stops_ends_at_its_token_limit_with_no_score(project, server):
    run = "while :; do ask 0 >/dev/null; done"
    [task] = project.set_up(server, model={"trial_tokens": 30}, train=1, run=run).json("run")["tasks"]
    assert (task["outcome"], task["ending"], server.tokens) == ("unscored", "token_limit", 30)


def test_a_tool_call_with_a_hidden_answer_is_quarantined_unless_the_task_showed_it(project, server):
    def script(request):
        answer = f"code-word-{counts(request)}"
        return Say(answer, [("submit", {"answer": answer})])

    server.script = script
    project.set_up(server, more="[gate]\ncap = 30")
    rows = [json.loads(line) for line in (project.root / "tasks.jsonl").read_text().splitlines()]
    verdicts = []
    for shown in (False, True):
        tasks = [row | {"target": f"code-word-{row['target']}"} for row in rows]
        tasks = [row | {"input": f"{row['input']} {row['target'] * shown}"} for row in tasks]
        twin = project.copy(project.root.parent / str(shown))
        twin.write({"tasks.jsonl": "\n".join(map(json.dumps, tasks))}).run("start")
        twin.improve()
        verdicts.append(twin.json("judge")["verdict"])
    assert verdicts == ["quarantine", "keep"]
