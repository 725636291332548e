"""A harness that lies in the repository which its tasks come from."""

import os
from pathlib import Path

import pytest

from support.repositories import SHELL, Repo, git, shell_history, write, write_rows

SETTINGS = """\
[harness]
path = "."
agent_files = ["AGENTS.md", "/.agents"]
agent_version = "my-agent --version"
run = '''
cd "$RSIS_WORKSPACE"
git status --short; git ls-files; cat AGENTS.md
echo edited | tee AGENTS.md .agents/new.md >code.txt
'''
[suites.history]
tasks = "tasks.jsonl"
verifier = "tests"
"""


@pytest.fixture
def repository(project, tmp_path):
    older = ["AGENTS.md", "docs/AGENTS.md", ".agents/skills/gone.md", ".agents/rules", "code.txt"]
    repo = Repo(project.root, dict.fromkeys(older, "old\n"))
    test = "grep edited code.* && grep old AGENTS.md"
    splits = ("train", "validation", "holdout")
    rows = [{"input": one, "split": one, "repo": ".", "commit": repo.first, "test": test} for one in splits]
    write_rows(project.root / "tasks.jsonl", rows)
    newer = {"AGENTS.md": "new\n", "docs": None, ".agents": None, ".agents/rules/one.md": "new\n"}
    write(project.root, newer | {"rsis.toml": SETTINGS, "outside": Path("/"), "code.txt": "newer\n"})
    write(tmp_path, {"bin/my-agent": "#!/bin/sh\necho my-agent 1.0\n"})
    project.env["PATH"] = f"{tmp_path / 'bin'}{os.pathsep}{project.env['PATH']}"
    return project


def test_they_replace_the_workspaces_own_and_are_no_part_of_the_change(repository):
    assert repository.json("commit", "-m", "baseline")["changed"] == [".agents/rules/one.md", "AGENTS.md"]
    before = git(repository.root, "status", "--short")

    (trial,) = repository.json("run")["tasks"]

    assert trial["output"].split() == [".agents/rules/one.md", "AGENTS.md", "code.txt", "new"]
    assert trial["reward"] == 1 and [one["path"] for one in trial["change"]] == ["code.txt"]
    assert git(repository.root, "status", "--short") == before


def test_another_version_of_the_agent_stops_the_campaign(repository, tmp_path):
    repository.run("commit", "-m", "baseline")
    repository.run("start")
    write(tmp_path, {"bin/my-agent": "#!/bin/sh\necho my-agent 1.1\n"})
    assert "was my-agent 1.0, and is now my-agent 1.1" in repository.error("run", code=3)["message"]
    write(tmp_path, {"bin/my-agent": None})
    assert "my-agent: not found" in repository.error("run", code=2)["message"]


def test_a_template_needs_a_repository_and_leaves_its_instructions_alone(project):
    assert "Git repository" in project.error("init", "--template", "codex", code=2)["message"]
    Repo(project.root, {"AGENTS.md": "mine\n"})
    done = project.run("init", "--template", "claude-code")
    assert "rsis mine --test" in done.stdout and "Git does not ignore .env" in done.stderr
    assert git(project.root, "status", "--short") == "?? rsis.toml\n"
    assert ".env" not in project.write({".gitignore": ".env"}).run("init", "--template", "codex").stderr


@pytest.mark.slow
def test_the_command_template_runs_a_script_on_mined_tasks(project):
    shell_history(project.root, 3)
    assert project.json("init", "--template", "command")["created"] == ["agent.sh", "rsis.toml", "AGENTS.md"]
    project.write({"agent.sh": 'read n rest; echo "echo $n" >bin/say$n.sh', ".env": "OPENAI_API_KEY=unused"})
    project.run("mine", "--test", SHELL, "--by-date")
    project.run("commit", "-m", "baseline")
    assert "`group`" not in str(project.json("plan")["warnings"])
    assert project.json("run")["suites"]["history"]["mean"] == 1
