"""The whole job on `rsis init --template terminal`, in real containers."""

import json
import re

import pytest

from support.cli import Project
from support.containers import require
from support.harbor import harbor_accepts
from support.model_server import ModelServer, text_of

pytestmark = pytest.mark.slow

ADVICE = "Never give up."


def model_for(tasks):
    """It gives up unless its prompt has the advice, and then types in the task's own solution."""
    solutions = {
        (task / "instruction.md").read_text().strip(): (task / "solution/solve.sh").read_text()
        for task in tasks.iterdir()
    }

    def reply(request):
        prompt, instruction, *later = map(text_of, request.messages)
        if later or ADVICE not in prompt:
            return "That is all."
        return f"```bash\n{solutions[instruction.strip()]}```"

    return reply


@pytest.fixture(scope="module")
def job(tmp_path_factory):
    require("docker")
    top = tmp_path_factory.mktemp("terminal")
    project = Project(top / "experiment", top / "home")
    project.run("init", "--template", "terminal")
    config, prompt = project.root / "rsis.toml", project.root / "harness/prompt.md"
    with ModelServer(model_for(project.root / "tasks")) as server:
        settings = re.sub(r"(?m)^name = .*", server.toml(), config.read_text())
        config.write_text(f"{settings}\n[holdout]\nrepeats = 1\n")
        project.commit("baseline")
        project.run("start")
        said = {"before": project.json("run")}
        project.commit("keep trying", {"prompt.md": prompt.read_text() + ADVICE})
        said["after"], said["judge"] = project.json("run"), project.json("judge")
        project.run("freeze")
        said["holdout"] = project.json("holdout", "--once")
    return project, server, said


def test_a_real_gain_is_kept_measured_and_verified(job):
    project, server, said = job
    assert (said["judge"]["verdict"], said["holdout"]["selected"]) == ("keep", said["judge"]["candidate"])
    assert (said["holdout"]["sandbox"], said["holdout"]["confined"]) == ("docker", True)
    assert project.json("status")["spent"]["usd"] == pytest.approx(float(server.usd))
    assert project.json("verify")["ok"]


def test_every_task_fails_untouched_and_passes_with_its_solution(job):
    project, _, said = job
    judged, sealed = project.json("show", said["judge"]["decision"]), said["holdout"]["suites"]["terminal"]
    assert [said[key]["suites"]["terminal"]["mean"] for key in ("before", "after")] == [0, 1]
    assert {(task["incumbent"], task["candidate"]) for task in judged["won"]} == {(0, 1)}
    assert (sealed["baseline"], sealed["candidate"]) == (0, 1)
    assert len(said["after"]["tasks"]) + len(judged["won"]) + sealed["tasks"] == 12


def test_a_trial_reads_as_a_conversation_and_exports_as_valid_atif(job, tmp_path):
    project, _, said = job
    receipt = said["after"]["tasks"][0]["receipt"]
    shown = project.run("show", receipt).stdout
    assert re.findall(r"(?m)^  (system|user|assistant)\b", shown) == ["system", *["user", "assistant"] * 2]
    assert project.run("cat", f"{receipt}:verifier/reward.txt").stdout == "1\n"
    document = json.loads(project.run("show", receipt, "--atif").stdout)
    assert harbor_accepts([document, document | {"steps": document["steps"][1:]}], tmp_path) == [True, False]
