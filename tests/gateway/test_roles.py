"""Several models for one harness, and the gateway for a command verifier."""

import re

import pytest

from rsistore.config.loader import config_from
from rsistore.errors import BadInput
from support.gateway import KEY
from support.metered import ASK, MeteredProject
from support.model_server import ModelServer, Status

BY_ROLE_AND_ALIAS = 'ask a; RSIS_MODEL=$RSIS_MODEL_FAST ask b; RSIS_MODEL=tiny-2 ask "$RSIS_MODEL_FAST_ID"'
GRADER = (
    'verifier = { path = "grader", run = ". ./ask.sh; (RSIS_MODEL=$RSIS_MODEL_JUDGE ask x) || echo 0" }\n'
)


@pytest.fixture
def project(tmp_path):
    return MeteredProject(tmp_path / "experiment", tmp_path / "home")


@pytest.fixture
def large():
    with ModelServer("1") as server:
        yield server


@pytest.fixture
def small():
    with ModelServer("1", name="openai/small", usd_per_million=(30, 50)) as server:
        yield server


def test_each_role_is_pinned_metered_and_reported_apart(project, large, small):
    role = "[models.fast]\n" + small.toml(aliases=["tiny-*"], max_tokens=7)
    project.set_up(large, train=1, run=BY_ROLE_AND_ALIAS, more=role).run("start")

    (trial,) = project.json("run")["tasks"]

    assert [request.last for request in large.requests] == ["a"]
    assert [(one.last, one.body["model"], one.body["max_tokens"]) for one in small.requests] == [
        ("b", "small", 7),
        ("small", "small", 7),
    ]
    assert project.json("status")["spent"]["usd"] == pytest.approx(float(large.usd + small.usd))
    assert "openai/small: 2 calls" in project.run("show", trial["receipt"]).stdout
    assert re.search(
        r"Usage by model.*openai/small +2 ", project.run("campaigns", "--measures").stdout, re.DOTALL
    )
    project.edit("rsis.toml", "max_tokens = 7", "max_tokens = 8")
    assert "`models.fast.max_tokens` in rsis.toml was 7" in project.error("run", code=3)["message"]


def with_grader(project, large, small, **settings):
    project.write({"grader/ask.sh": ASK, "grader/prompt.md": "Grade.\n"})
    return project.set_up(large, train=1, more=f"{GRADER}[models.judge]\n{small.toml()}", **settings)


def test_a_command_verifier_calls_under_a_token_of_its_own(project, large, small):
    assert with_grader(project, large, small).json("run")["tasks"][0]["reward"] == 1

    receipt = project.receipts()[-1]
    assert (receipt.usage.nano_usd, receipt.verifier_usage.nano_usd) == (large.usd * 10**9, small.usd * 10**9)
    assert [call.model for call in project.trajectory(receipt).calls] == [large.name]
    assert [request.key for request in small.requests] == [KEY] and project.json("verify")["ok"]


def test_an_outage_that_the_verifier_hides_is_no_score(project, large, small):
    small.script = Status(401)
    with_grader(project, large, small).run("run", code=4)

    assert {receipt.reward for receipt in project.receipts()} == {None} and len(large.requests) == 1


def test_a_verifier_that_is_passed_a_key_keeps_it(project, large):
    grader = 'verifier = { path = "grade.sh", run = "sh grade.sh" }'
    project.write(
        {"grade.sh": 'case "$OPENAI_BASE_URL$OPENAI_API_KEY" in sk-real-*) echo 1 ;; *) echo 0 ;; esac'}
    )
    project.set_up(large, train=1, harness='env = ["OPENAI_API_KEY"]', more=grader)

    assert project.json("run")["tasks"][0]["reward"] == 1


def settings_with(**tables):
    return config_from({"harness": {"run": "true"}, "suites": {"main": {"tasks": "tasks.csv"}}, **tables})


@pytest.mark.parametrize(
    ("models", "named"),
    [
        ({"id": {"name": "openai/b"}}, "RSIS_MODEL_ID is taken"),
        ({"a-b": {"name": "openai/b"}, "A_B": {"name": "openai/c"}}, "RSIS_MODEL_A_B is taken"),
        ({"cold": {"name": "openai/a", "temperature": 0}}, "a second set of settings"),
        ({"two words": {"name": "openai/b"}}, "not a valid name"),
        ({"name": "openai/b"}, "a table with a name"),
    ],
)
def test_roles_that_cannot_be_told_apart_are_refused(models, named):
    with pytest.raises(BadInput, match=named):
        settings_with(model={"name": "openai/a"}, models=models)


def test_without_a_model_table_the_first_role_is_the_default():
    assert (
        settings_with(models={"b": {"name": "openai/b"}, "a": {"name": "openai/a"}}).model.name == "openai/b"
    )
