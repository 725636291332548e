import subprocess

import pytest

from rsistore.exchange.exporters.tables import TABLES
from support import loops
from support.cli import counting_files

GRADER = 'verifier = { path = "grader", run = "sh grade.sh" }\n[gate]\ncap = 10\n'
LITTER = [".DS_Store", "._grade.sh", "Thumbs.db", "grade.sh~", ".grade.sh.swp", "#grade.sh#", ".idea/a.xml"]


def test_litter_beside_the_grader_changes_no_plan(project):
    project.write(counting_files(more=GRADER) | {"grader/grade.sh": "echo 1"}).commit("baseline")
    plan = project.json("start")["plan"]
    project.write({f"grader/{name}": "litter" for name in LITTER})
    (project.root / "grader/.#grade.sh").symlink_to("/someone@host.1234")
    assert project.json("amend")["plan"] == plan
    project.write({"grader/helper.sh": ""})
    assert "grader/helper.sh was added" in project.error("amend", code=3)["message"]


def test_no_output_of_ours_goes_into_a_snapshot(finished):
    for name in ("report.html", "summary.md"):
        finished.run("report", "-o", f"harness/{name}")
    for table in TABLES:
        if rows := finished.run("export", table, "--format", "jsonl").stdout:
            finished.write({f"harness/{table}.jsonl": rows})
        finished.run("export", table, "-o", f"harness/{table}.csv")
    finished.run("bundle", "-o", "harness/study.bundle")
    finished.run("push", "harness/remote")
    own = {"notes.md": "## Notes", "page.html": "<!doctype html>", "ads.csv": "campaign,clicks\n"}
    finished.write({f"harness/{name}": text for name, text in own.items()})
    assert finished.json("commit", "-m", "with outputs")["changed"] == sorted(own)
    assert "the next commit takes it in" in finished.run("bundle", "-o", "harness/evidence").stderr


@pytest.mark.slow
def test_a_proposer_keeps_a_file_that_git_tracks_and_ignores(project):
    project.write({"harness/.gitignore": "*.bin\n", "harness/weights.bin": "1"})
    for arguments in (["init", "-q"], ["add", "-f", "harness/weights.bin"]):
        subprocess.run(["git", *arguments], cwd=project.root, check=True)
    loops.start_with(project, loops.command("echo 60 >harness/knows; echo 2 >harness/scratch.bin"))
    project.run("loop", "--rounds", 1)
    assert [file["path"] for file in project.json("diff", "H0", "H1")["files"]] == ["knows"]
    assert project.run("cat", "H1:weights.bin").stdout == "1"
