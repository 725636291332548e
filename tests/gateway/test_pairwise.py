"""A judge that is shown both arms' outputs."""

import json
import re

import pytest

from support.cli import WarmProject, counting_files
from support.gateway import KEY
from support.model_server import ModelServer


def prefers_numbers(request):
    outputs = dict(re.findall(r"<output-?(\w?)-\w{8}>\n(.*)\n", request.last))
    if "" in outputs:
        return json.dumps({"feedback": "alone", "reward": outputs[""].isdigit() * 1})
    better = [place for place, output in outputs.items() if output.isdigit()]
    return json.dumps({"feedback": "a number is better", "winner": better[0] if len(better) == 1 else "tie"})


@pytest.fixture
def server():
    with ModelServer(prefers_numbers) as server:
        yield server


def judged_by(server, folder, more="", harness=""):
    judge = '[suites.count.verifier]\nrubric = "Better?"\npairwise = true\n[suites.count.verifier.model]\n'
    files = counting_files(tasks=30, knows=0, harness=harness, more=f"{judge}{server.toml()}\n{more}")
    project = WarmProject(folder / "experiment", folder / "home")
    project.write(files | {".env": f"OPENAI_API_KEY={KEY}\n"}).commit("baseline")
    return project


@pytest.mark.slow
@pytest.mark.parametrize(("policy", "jobs"), [("kelly", 4), ("paired", 1)])
def test_a_preferred_harness_is_kept_and_gains_on_the_holdout(server, tmp_path, policy, jobs):
    project = judged_by(server, tmp_path, f'[gate]\npolicy = "{policy}"\n[holdout]\nrepeats = 1')
    project.run("start")
    project.commit("know all", {"knows": "99\n"})
    server.queue("B is nicer")  # an unreadable reply is asked for again, and the harness is not
    judged = project.json("judge", "--jobs", jobs)
    assert (judged["verdict"], judged["incumbent_score"], judged["candidate_score"]) == ("keep", 0.5, 1)
    assert {row["attempt"] for row in project.json("export", "trials")["rows"]} == {0}
    assert project.json("regrade")["suites"]["count"]["changed"] <= 2 * (jobs - 1)  # those that ran ahead

    project.commit("a note", {"notes": "one\n"})
    assert project.json("judge", "--no-worse", "--margin", 0.4)["reason"] == "no_worse"
    project.commit("forget", {"knows": "0\n"})
    third_arm = project.json("judge", "--no-worse", "--margin", 0.4)
    assert (third_arm["verdict"], third_arm["incumbent_score"], third_arm["candidate_score"]) == (
        "discard",
        0.5,
        0,
    )

    assert project.error("freeze", "--control", code=2)["kind"] == "usage"
    project.run("freeze", "--checkpoints")
    lift = project.json("holdout", "--once", "--jobs", jobs)["suites"]["count"]
    assert (lift["baseline"], lift["candidate"], lift["finding"]) == (0.5, 1, "gain")
    assert project.json("verify")["ok"]


@pytest.mark.slow
def test_a_judge_that_goes_by_position_gives_ties_and_a_run_is_graded_alone(server, tmp_path):
    project = judged_by(server, tmp_path, "[gate]\ncap = 12")
    project.run("start")
    project.commit("know all", {"knows": "99\n"})
    assert project.json("run")["suites"]["count"]["mean"] == 1
    assert "pairwise" in project.error("judge", "--reuse", code=2)["message"]
    server.script = '{"feedback": "the first", "winner": "A"}'
    judged = project.json("judge")
    assert (judged["verdict"], judged["candidate_score"], judged["figures"]["won"]) == ("discard", 0.5, 0)

    server.script = prefers_numbers
    assert project.json("regrade")["suites"]["count"]["after"] == 1
    project.write({"rsis.toml": (project.root / "rsis.toml").read_text() + "\n[budget]\ntokens = 1\n"})
    calls = len(server.requests)
    assert (project.error("regrade", code=4)["kind"], len(server.requests)) == ("budget", calls)


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"more": '[gate]\npolicy = "bank"'}, "gate.policy"),
        ({"harness": "deterministic = true"}, "harness.deterministic"),
    ],
)
def test_what_needs_absolute_scores_is_refused(server, tmp_path, settings, named):
    assert named in judged_by(server, tmp_path, **settings).error("start", code=2)["message"]
