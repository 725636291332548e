import json
import subprocess

import pytest

from support.cli import COUNTING_HARNESS

TASKS = "input,target\n" + "".join(f"{n} apples,{n}\n" for n in range(1, 61))
ASK = ("--run", ". ./answer.sh", "--tasks", "tasks.csv")


@pytest.fixture
def two(project):
    versions = {"old/knows": "0\n", "new/knows": "99\n", "tasks.csv": TASKS}
    return project.write(versions | {f"{name}/answer.sh": COUNTING_HARNESS for name in ("old", "new")})


def git(project, *arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com"]
    return subprocess.check_output(["git", *identity, *arguments], cwd=project.root, text=True)


def test_one_command_gives_a_verdict_names_its_store_and_leaves_a_holdout(two):
    printed = two.run("compare", "old", "new", *ASK, "--check").stdout
    again = two.json("compare", "old", "new", *ASK)
    assert printed.startswith("KEEP") and f"evidence: {again['store']}\n" in printed
    assert (again["verdict"], again["recorded"], again["ran"]) == ("keep", True, 0)
    assert two.json("-C", again["store"], "verify")["ok"]

    two.write({"rsis.toml": '[harness]\nrun = "true"\npath = "new"\n[suites.s]\ntasks = "tasks.csv"\n'})
    two.commit("baseline")
    assert two.json("start")["suites"]["s"]["holdout"] == again["sealed_tasks"] > 0


def test_a_budget_stops_it_and_a_higher_one_carries_on(two):
    stopped = two.json("compare", "old", "new", *ASK, "--set", "budget.trials=10", code=4)
    assert (stopped["verdict"], stopped["ran"], stopped["error"]["kind"]) == ("undecided", 10, "budget")
    done = two.json("compare", "old", "new", *ASK, "--set", "budget.trials=100", "-j", 1)
    assert (done["verdict"], done["store"], done["ran"]) == ("keep", stopped["store"], done["trials"] - 10)


def test_a_revision_is_compared_with_the_work_folder_without_the_tasks_and_git_is_left_alone(project):
    grader = 'grep -q \'"output":"[0-9]\' && echo 1 || echo 0'
    files = {"answer.sh": COUNTING_HARNESS, "knows": "99\n", "tasks.csv": TASKS, "grade.sh": grader}
    project.write(files | {".gitattributes": "knows export-ignore\n", ".env": "TOKEN=hidden-value-1234\n"})
    git(project, "init", "-q", "-b", "main")
    git(project, "add", ".")
    git(project, "commit", "-q", "-m", "first")
    project.write({"knows": "0\n", "tasks.csv": TASKS + "61 apples,61\n"})
    options = [
        "--verifier",
        "sh grade.sh",
        "--grader",
        "grade.sh",
        "--set",
        "harness.env=TOKEN",
        "--all-tasks",
    ]

    worse = project.json("compare", "main", ".", *ASK, *options, "--check", code=6)
    assert (worse["verdict"], worse["incumbent_score"], worse["candidate_score"]) == ("discard", 1, 0)
    assert (worse["compared_tasks"], worse["sealed_tasks"]) == (61, 0)
    assert git(project, "status", "--short") == " M knows\n M tasks.csv\n"
    restored = project.json("-C", worse["store"], "restore", "H0", "--to", project.home / "H0")
    assert restored["changed"] == [".gitattributes", "answer.sh", "knows"]
    assert project.json("compare", "main", ".", *ASK, *options)["recorded"]

    project.write({"main/knows": "1\n"})
    assert (
        "both a folder and a Git revision" in project.error("compare", "main", ".", *ASK, code=2)["message"]
    )
    assert "main has no folder bot" in project.error("compare", "main:bot", ".", *ASK, code=2)["message"]


def test_a_command_that_cannot_run_is_pointed_out(two):
    ended = two.run(
        "compare",
        "old",
        "new",
        "--run",
        "sh absent.sh",
        "--tasks",
        "tasks.csv",
        "--set",
        "gate.cap=2",
        "--json",
    )
    assert json.loads(ended.stdout)["verdict"] == "discard"
    assert "every trial of the incumbent failed" in ended.stderr and "absent.sh" in ended.stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["old", "nwe"], "'nwe' is no folder or Git revision"),
        (["old", "new", "--set", "timeout"], "is not KEY=VALUE"),
        (["old", "new", "--set", "harness.timout=9"], "harness.timout"),
        (["old", "new", "--verifier", "sh grade.sh"], "--grader"),
        (["old", "new", "--tasks", "absent.csv"], "absent.csv"),
    ],
)
def test_bad_input_is_named_and_nothing_is_written(two, arguments, cause):
    assert cause in two.error("compare", *ASK, *arguments, code=2)["message"]
    assert not (two.root / ".rsis-compare").exists()
