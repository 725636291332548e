import json

import pytest

from support.cli import WarmProject
from support.gateway import KEY
from support.loops import MARKER, command, outcomes, start_with, stored_bytes, verdicts
from support.metered import ASK
from support.model_server import ModelServer, Say, Status

pytestmark = pytest.mark.slow

PROMPTED = {
    "harness/answer.sh": 'read n word; read told <prompt.md; [ "$told" = Count. ] && echo $n || echo no\n',
    "harness/prompt.md": "Answer.\n",
    ".env": f"OPENAI_API_KEY={KEY}\n",
    "program.md": "Make it count.\n",
}
GOOD = '<hypothesis>say what to do</hypothesis>\n<file path="prompt.md">\nCount.\n</file>'


@pytest.fixture
def project(tmp_path):
    return WarmProject(tmp_path / "experiment", tmp_path / "home")


def start_prompted(project, server, kind="llm", *, harness='editable = ["*.md"]', more=""):
    proposer = f'kind = "{kind}"\n[proposer.model]\n{server.toml()}'
    return start_with(project, proposer, harness=harness, more=more, files=PROMPTED)


def test_a_model_edits_the_prompt_and_a_bad_reply_only_fails_its_round(project):
    with ModelServer(GOOD) as server:
        server.queue(
            Say(GOOD, finish="length"),
            "I am not sure.",
            '<file path="../rsis.toml">\nx\n</file>',
            '<file path="answer.sh">\necho 1\n</file>',
        )
        looped = start_prompted(project, server).json("loop", "--rounds", 5)

    assert outcomes(looped) == [
        *[("discard", "no_proposal")] * 3,
        ("discard", "not_editable"),
        ("keep", "better"),
    ]
    assert project.run("cat", "last_kept:prompt.md").stdout == "Count.\n"
    asked = server.requests[-1].text
    assert all(text in asked for text in ("Make it count.", "Answer.", "12 apples", "the reply was cut off"))
    assert MARKER not in asked
    assert looped["spent"]["usd"] == pytest.approx(float(server.usd))
    stored = stored_bytes(project)
    assert asked.encode() in stored and GOOD.encode() in stored and KEY.encode() not in stored


def test_a_provider_that_is_down_costs_no_round(project):
    with ModelServer(Status(401)) as server:
        stopped = start_prompted(project, server).json("loop", "--rounds", 1, code=4)
        assert (stopped["stopped"], stopped["rounds"]) == ("infra", [])
        server.script = GOOD
        assert verdicts(project.json("loop", "--rounds", 1)) == ["keep"]


def test_a_model_that_may_edit_code_needs_confinement(project):
    with ModelServer(GOOD) as server:
        error = start_prompted(project, server, harness="").error("loop", code=2)

    assert "may edit answer.sh" in error["message"] and not server.requests


def test_a_command_reaches_its_model_through_the_gateway_without_the_key(project):
    script = f"{ASK}\ncd harness; ask hello >new; mv new prompt.md; env >../hypothesis.md"
    with ModelServer("Count.") as server:
        proposer = f"{command(script)}[proposer.model]\n{server.toml()}"
        looped = start_with(project, proposer, files=PROMPTED).json("loop", "--rounds", 1)

    assert verdicts(looped) == ["keep"] and looped["spent"]["tokens"] == server.tokens
    stored = stored_bytes(project)
    assert b"OPENAI_API_KEY=sk-rsis-" in stored and b"redacted" not in stored


def test_gepa_searches_train_and_its_winner_faces_the_gate(project):
    with ModelServer("```\nCount.\n```") as server:
        server.queue("```\nGuess.\n```")
        looped = start_prompted(project, server, "gepa").json("loop", "--rounds", 1)

    (kept,) = looped["rounds"]
    assert (kept["verdict"], kept["splits"]) == ("keep", ["validation"])
    assert kept["hypothesis"] == "GEPA's best of 1 on train: 0.00 → 1.00"
    assert len(server.requests) >= 2 and not any(MARKER in request.text for request in server.requests)
    assert looped["spent"]["tokens"] == server.tokens
    assert looped["spent"]["trials"] >= kept["trials"] + 16 + 3 + 16
    assert project.json("verify")["ok"]


def test_the_budget_stops_gepa(project):
    replies = iter(range(10**6))
    with ModelServer(lambda _: f"```\nIdea {next(replies)}.\n```") as server:
        start_prompted(project, server, "gepa", more="[budget]\ntrials = 1000")
        stopped = project.edit("rsis.toml", "trials = 1000", "trials = 55").json("loop", code=4)

    assert stopped["stopped"] == "budget" and len(server.requests) <= 4
    assert stopped["spent"]["tokens"] == server.tokens


def test_a_hidden_answer_in_a_tool_call_quarantines_a_winner(project):
    tasks = [
        {"id": n, "input": f"question {n}", "target": f"secret answer {n}", "split": split}
        for n, split in enumerate(["train", "validation", "validation", "validation", "holdout"] * 4)
    ]
    files = {"harness/answer.sh": "echo no\n", ".env": PROMPTED[".env"], "harness/prompt.md": "Go.\n"}
    files["edits/1/answer.sh"] = ASK + 'ask "$(cat)"\n'

    def knows_too_much(request):
        answer = request.last.replace("question", "secret answer")
        return Say(answer, tools=[("submit", json.dumps({"answer": answer}))])

    with ModelServer(knows_too_much) as server:
        start_with(project, 'kind = "edits"', more=f"[model]\n{server.toml()}", tasks=tasks, files=files)
        looped = project.json("loop")

    assert outcomes(looped) == [("quarantine", "reward_hack")]
    assert looped["last_kept"] == project.json("status")["baseline"]


def test_an_agent_that_always_answers_through_a_tool_can_be_improved(project):
    tasks = [
        {"id": n, "input": f"question {n}", "target": f"secret answer {n}", "split": split}
        for n, split in enumerate(["train", "validation", "validation", "validation", "holdout"] * 4)
    ]
    files = {**PROMPTED, "harness/answer.sh": ASK + 'ask "$(cat)"\n', "edits/1/prompt.md": "Count.\n"}

    def submits(request):
        knows = "Count." in request.text or request.last[-1] in "12"
        answer = request.last.replace("question", "secret answer") if knows else "unsure"
        return Say(answer, tools=[("submit", json.dumps({"answer": answer}))])

    with ModelServer(submits) as server:
        model, declared = f"[model]\n{server.toml()}", "answers_by_tool = true"
        start_with(project, 'kind = "edits"', harness=declared, more=model, tasks=tasks, files=files)

        assert outcomes(project.json("loop")) == [("keep", "better")]


def test_an_outage_costs_no_round_though_the_command_exits_normally(project):
    script = f"{ASK}\ncd harness; (ask hello) >../new && mv ../new prompt.md; true"
    with ModelServer(Status(401)) as server:
        start_with(project, f"{command(script)}[proposer.model]\n{server.toml()}", files=PROMPTED)
        stopped = project.json("loop", "--rounds", 3, code=4)

    assert (stopped["stopped"], stopped["rounds"]) == ("infra", [])
