"""A 400 is the harness's failure, unless the provider gives it to any request, or to every arm."""

import pytest

from support.metered import counts
from support.model_server import Status

pytestmark = pytest.mark.slow


def test_a_key_that_expires_midway_is_an_outage_whatever_the_providers_words(project, server):
    project.set_up(server, run='(ask "$(cat)") || echo "no idea"').run("start")
    project.improve()
    server.queue(*[counts] * 3)
    server.script = Status(400, "nope")
    assert "refuses even a plain request" in project.error("judge", "-j", 1, code=4)["message"]
    assert project.outcomes()[3:] == ["infra", "infra"]
    server.script = counts
    assert project.json("judge", "-j", 1)["candidate_score"] == 1


@pytest.mark.parametrize(
    ("command", "harness"), [("eval", ""), ("eval", "deterministic = true"), ("run", "deterministic = true")]
)
def test_an_expired_key_leaves_no_zero_that_a_later_verdict_would_take(project, server, command, harness):
    project.set_up(server, harness=harness).run("start")
    server.script = Status(400, "nope")
    assert "refuses even a plain request" in project.error(command, "-j", 1, code=4)["message"]
    assert project.outcomes() == ["infra", "infra"]


def test_a_400_for_both_arms_gives_no_verdict_and_for_one_is_its_own_failure(project, server):
    project.set_up(server).run("start")
    project.improve()
    server.script = lambda request: Status(400, "no apples") if "apples" in request.text else "hello"
    stopped = project.json("judge", "-j", 1, code=4)
    assert (stopped["verdict"], stopped["ran"]) == ("undecided", 6)
    assert "every model call of every arm" in stopped["error"]["message"]
    assert "no apples" in stopped["error"]["message"]

    server.script = lambda request: Status(400) if "Count" in request.text else counts(request)
    judged = project.json("judge", "-j", 1)
    assert (judged["verdict"], judged["candidate_score"]) == ("discard", 0)
    assert set(project.outcomes()) == {"scored", "unscored"}
