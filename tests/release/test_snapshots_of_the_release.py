"""The first release selected other files than Git does. Its open campaigns carry on all the same."""

import subprocess

import pytest

from support.cli import counting_files
from support.release import python

pytestmark = pytest.mark.slow

GRADER = 'verifier = { path = "grader", run = "sh grade.sh" }\n[holdout]\nrepeats = 1\n'
GRADE = """read -r case; case $case in *'"no'*) echo 0 ;; *) echo 1 ;; esac\n"""
MISREAD = {".gitignore": "src/**\n!src/a.py\n", "src/a.py": "", ".DS_Store": "a window"}


def test_a_grader_and_a_harness_that_were_selected_otherwise(released, project):
    old = released(project).write(counting_files(knows=0, harness='editable = ["knows"]', more=GRADER))
    old.write(
        {f"{folder}/{name}": text for folder in ("grader", "harness") for name, text in MISREAD.items()}
    )
    subprocess.run(["git", "init", "-q"], cwd=project.root, check=True)
    old.write({"grader/grade.sh": GRADE, ".git/info/exclude": ".DS_Store\n"}).commit("baseline")
    old.run("start")
    old.run("cat", "H0:src/a.py", code=2)

    assert project.json("status")["changed"] == []
    project.write({"grader/.DS_Store": "another window", "grader/grade.sh~": ""})
    project.commit("know all", {"knows": "60\n"})
    assert project.json("judge")["verdict"] == "keep"
    project.write({"grader/grade.sh": "echo 1"})
    assert project.error("freeze", code=3)["kind"] == "plan_changed"
    project.write({"grader/grade.sh": GRADE}).run("freeze")
    assert project.json("holdout", "--once")["suites"]["count"]["finding"] == "gain"
    assert project.json("verify")["ok"]


def test_task_folders_with_litter(released, project):
    settings = '[harness]\nrun = "true"\nsandbox = "harbor"\n[suites.a]\ntasks = "tasks"\n'
    parts = {"task.toml": "", "tests/test.sh": "", "environment/Dockerfile": "FROM scratch"}
    old = released(project).write({"rsis.toml": settings})
    for n in range(16):
        litter = {"tests/.DS_Store": "a window"} if n % 2 else {}
        files = parts | litter | {"instruction.md": f"Count to {n}."}
        old.write({f"tasks/t{n}/{name}": text for name, text in files.items()})
    old.commit("baseline", {"agent.sh": ""})
    plan = old.json("start")["plan"]

    project.write({f"tasks/t{n}/tests/.DS_Store": "new" for n in range(0, 16, 2)} | {"tasks/.DS_Store": ""})
    assert project.json("amend")["plan"] == plan
    project.write({"tasks/t1/tests/test.sh": "exit 1"})
    assert "task t1" in project.error("amend", code=3)["message"]


FOLDERS = """
import sys, rsistore

tasks = [{"input": f"{n} apples", "target": n} for n in range(60)]
experiment = rsistore.Experiment("counting", "harness", run=". ./answer.sh", tasks=tasks)
print(experiment.judge(sys.argv[1], "know more").verdict)
"""


def test_an_experiment_in_python_on_such_a_folder(released, project):
    answer = counting_files()["harness/answer.sh"]
    for folder, knows in (("harness", 0), ("more", 30), ("all", 60)):
        files = MISREAD | {"answer.sh": answer, "knows": f"{knows}\n"}
        project.write({f"{folder}/{name}": text for name, text in files.items()})
    assert python(released(project), FOLDERS, "more").split() == ["keep"]
    assert python(project, FOLDERS, "all").split() == ["keep"]


CLOSURES = """
import dataclasses, sys, rsistore

@dataclasses.dataclass
class Skill:
    knows: int

def knowing(skill, more):
    return lambda trial: number if (number := int(trial.input.split()[0])) < skill.knows + more else "no"

def grading(skill):
    return lambda output, task: output == task.target and skill.knows == 0

tasks = [{"input": f"{n} apples", "target": n} for n in range(80)]
experiment = rsistore.Experiment("counting", knowing(Skill(0), 0), verifier=grading(Skill(0)), tasks=tasks)
print(experiment.judge(knowing(Skill(0), 40), "half").verdict)
if sys.argv[1:]:
    print(experiment.judge(knowing(Skill(39), 41), "all").verdict)
    print(experiment.holdout().suites["main"].finding)
"""


def test_functions_that_hold_a_dataclass(released, project):
    assert python(released(project), CLOSURES).split() == ["keep"]
    assert python(project, CLOSURES, "more").split() == ["keep", "keep", "gain"]
