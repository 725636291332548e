"""A campaign that the first release began carries on here to its holdout, with no drift."""

import pytest

from support import loops
from support.cli import counting_files
from support.gateway import KEY
from support.metered import ASK, counts
from support.model_server import ModelServer
from support.release import python

pytestmark = pytest.mark.slow

HOLDOUT = "[holdout]\nrepeats = 1\n"
GRADER = 'verifier = { path = "grader", run = "sh grade.sh" }\n'
GRADE = """read -r case; case $case in *'"no'*) echo 0 ;; *) echo 1 ;; esac\n"""
PROPOSER = """[ ! -d candidates ] || { cd candidates/1; echo more >hypothesis.md; }
echo $((8 + 24 * RSIS_ROUND)) >harness/knows"""


def begin(old, files):
    old.write(files).commit("baseline")
    old.run("start")


def finish(project):
    project.run("freeze")
    project.run("holdout", "--once")
    assert project.json("status")["refs"]["holdout_consumed"] and project.json("verify")["ok"]


@pytest.mark.parametrize(
    "settings",
    [GRADER, 'verifier = "number"\n[gate]\npolicy = "thorough"\n'],
    ids=["command verifier", "policy"],
)
def test_a_judged_campaign(released, project, settings):
    old = released(project)
    begin(old, counting_files(knows=0, more=settings + HOLDOUT) | {"grader/grade.sh": GRADE})
    old.commit("know more", {"knows": "30\n"})
    assert old.json("judge")["verdict"] == "keep"
    project.commit("know all", {"knows": "60\n"})
    assert project.json("judge")["verdict"] == "keep"
    finish(project)


@pytest.mark.parametrize("policy", ["paired", "noise-band", "frontier"])
def test_a_loop_with_a_proposer(released, project, policy):
    old, proposer = released(project), loops.command(PROPOSER)
    more = f'[gate]\npolicy = "{policy}"\n{HOLDOUT}'
    loops.start_with(old, proposer, harness='editable = ["knows"]', more=more)
    old.run("loop", "--rounds", 1)
    kept = project.json("status")["refs"]["last_kept"]
    project.run("loop", "--rounds", 2)
    assert project.json("status")["refs"]["last_kept"] != kept
    finish(project)


def test_a_campaign_with_a_model(released, project):
    with ModelServer(counts) as server:
        files = counting_files(tasks=50, more=f"{HOLDOUT}[budget]\nusd = 40\n[model]\n{server.toml()}")
        harness = {"harness/answer.sh": ASK + 'ask "$(cat)"\n', "harness/prompt.md": "Answer.\n"}
        begin(released(project), files | harness | {".env": f"OPENAI_API_KEY={KEY}\n"})
        project.commit("tell it to count", {"prompt.md": "Count.\n"})
        assert project.json("judge")["verdict"] == "keep"
        finish(project)


PROGRAM = """
import sys, rsistore

def count(prompts, trial):
    number = int(trial.input.split()[0])
    return number if number < int(prompts["knows"]) else "no"

def grade(output, task):
    return output == task.target, "a number was expected"

tasks = [{"input": f"{n} apples", "target": n} for n in range(80)]
experiment = rsistore.Experiment("counting", {"knows": "0"}, run=count, verifier=grade, tasks=tasks)
print(experiment.judge({"knows": sys.argv[1]}, "know more").verdict)
if sys.argv[2:]:
    print(experiment.holdout().suites["main"].finding, experiment.verify().ok)
"""


def test_a_campaign_of_python_functions(released, project):
    project.write({"program.py": PROGRAM})
    script = "import runpy; runpy.run_path('program.py', run_name='__main__')"
    assert python(released(project), script, "40").split() == ["keep"]
    assert python(project, script, "80", "holdout").split() == ["keep", "gain", "True"]
