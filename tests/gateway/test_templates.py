"""The two templates that call a model, as a new user takes them up, with a stand-in for the provider."""

import calendar
import csv
import io
import re
import sqlite3

import pytest

from rsis.templates import template_files
from support.gateway import KEY
from support.model_server import Say

MEASURES = {
    "whatever became": ("count(*)", "1"),
    "fell through": ("count(*)", "status IN ('cancelled', 'returned')"),
    "units": ("sum(quantity)", "status = 'paid'"),
    "revenue": ("sum(quantity * price) / 100", "status = 'paid'"),
    "largest": ("max(quantity * price) / 100", "status = 'paid'"),
}


def answers_of(template):
    rows = csv.DictReader(io.StringIO(template_files(template)["tasks.csv"].decode()))
    return {row["input"]: row["target"] for row in rows}


def sql_for(question, accounts="account = 'retail'"):
    value, condition = next(measure for words, measure in MEASURES.items() if words in question)
    month = next((n for n in range(1, 13) if calendar.month_name[n] in question), 0)
    named = " OR ".join(f"instr('{question}', {column})" for column in ("town", "name", "department"))
    return (
        f"SELECT coalesce({value}, 0) FROM orders JOIN customers c ON c.id = customer JOIN products p"
        f" ON p.id = product WHERE {condition} AND {accounts} AND (day LIKE '%-{month:02}-%' OR {named})"
    )


def take_up(project, server, template, rule):
    """From `init` to a kept round, in which the proposer adds `rule` to the prompt."""
    answer = server.script
    edit = f'<hypothesis>state the rule</hypothesis>\n<file path="prompt.md">\n{rule}\n</file>'
    server.script = lambda request: edit if "<hypothesis>" in request.last else answer(request)
    project.run("init", "--template", template)
    project.run("commit", "-m", "baseline")
    assert project.json("plan")["warnings"] == [
        "the cost of a trial is not measured yet: run `rsis plan --pilot 10`"
    ]
    project.edit("rsis.toml", "[model]\n", f'[model]\napi_base = "{server.api_base}"\n')
    project.write({".env": f"OPENAI_API_KEY={KEY}\n"})
    plan = project.json("plan", "--pilot", 4)
    assert 0 < plan["comparison"]["usd"] < plan["left"]["usd"]
    project.run("start")
    [kept] = project.json("loop", "--rounds", 1)["rounds"]
    assert (kept["verdict"], kept["candidate_score"]) == ("keep", 1)
    assert set(project.outcomes()) == {"scored"}
    assert {request.key for request in server.requests} == {KEY}


@pytest.mark.slow
def test_the_prompt_template_is_improved_by_its_own_model(project, server):
    answers = answers_of("prompt")
    server.script = lambda request: answers[request.last] if "Route well." in request.text else "urgent"
    take_up(project, server, "prompt", "Route well.")


@pytest.mark.slow
@pytest.mark.long
def test_the_agent_template_uses_its_tools_and_is_improved(project, server):
    def script(request):
        prompt, question, *steps = (message.get("content") for message in request.messages)
        if not steps:
            sql = sql_for(question) if "Leave out the staff." in prompt else sql_for(question, "1")
            return Say(tools=[("schema", {}), ("query", {"sql": sql})])
        assert "CREATE TABLE orders" in steps[1]
        return f"It is {re.search(r'[0-9]+', request.last).group()}"

    server.script = script
    take_up(project, server, "agent", "Leave out the staff.")


def test_every_answer_of_the_agent_template_follows_from_its_database():
    database = sqlite3.connect(":memory:")
    database.executescript(template_files("agent")["harness/shop.sql"].decode())
    answers = answers_of("agent")
    assert {
        question: str(database.execute(sql_for(question)).fetchone()[0]) for question in answers
    } == answers
