"""`rsis mine` on small histories."""

import re
import signal
import venv

import pytest

from support.cli import WarmProject
from support.containers import eventually
from support.model_server import ModelServer
from support.repositories import SHELL, Repo, contents, git, read_rows, shell_history, write_rows


def mend(name, message="Make the script print one, as it should"):
    test = f'[ "$(sh {name}.sh)" = 1 ]\n'
    return message, {f"{name}.sh": "echo 1\n", f"tests/test_{name}.sh": test}


def test_each_commit_is_a_task_or_is_counted_by_its_reason(project, tmp_path):
    repo = shell_history(project.root, 0)
    good = repo.commit(*mend("good", "Make good.sh print one, not nothing\n\nSigned-off-by: test"))
    repo.commit("source", {"a.sh": ":"})
    repo.commit("tests", {"tests/test_a.sh": ":", "README.md": "prose"})
    repo.commit("both", {"a.sh": "true", "tests/test_a.sh": "true"})
    repo.commit("broken", {"a.sh": ":", "tests/test_a.sh": "false"})
    repo.commit("flaky", {"b.sh": ":", "tests/test_b.sh": f"[ -e b.sh ] && mkdir {tmp_path}/once"})
    repo.commit("large", {"c.sh": ":\n" * 2001, "tests/test_c.sh": ":"})
    repo.commit(*mend("silent", ""))
    git(repo.folder, "checkout", "-qb", "side")
    vague = repo.commit("wip", {"d.sh": "greet() {\n:\n}", "tests/test_d.sh": ". ./d.sh; greet"})
    git(repo.folder, "checkout", "-q", "main")
    git(repo.folder, "merge", "--no-ff", "-m", "merge", "side")
    before = contents(repo.folder), contents(repo.folder / ".git")

    mined = project.json("mine", "--test", SHELL, "-o", tmp_path / "rows.jsonl")

    reasons = "no_parent merge no_test_change no_source_change no_message too_large"
    reasons += " passes_without_change fails_with_change flaky"
    assert (mined["tasks"], mined["skipped"]) == (2, dict.fromkeys(reasons.split(), 1))
    first, second = read_rows(tmp_path / "rows.jsonl")
    assert first == {
        "id": good[:12],
        "input": "Make good.sh print one, not nothing",
        "repo": "experiment",
        "commit": repo.first,
        "solution": good,
        "test": SHELL,
        "tests": ["tests/test_good.sh"],
        "timeout": 600,
        "group": good[:12],
    }
    assert (second["solution"], second["flags"]) == (vague, ["vague", "unstated_names"])
    assert (contents(repo.folder), contents(repo.folder / ".git")) == before


def test_a_second_run_adds_to_the_rows_and_groups_related_commits(project):
    repo = shell_history(project.root, 2)
    repo.commit("zero", {"bin/say0.sh": "echo zero", "tests/test_say0.sh": "sh bin/say0.sh | grep zero"})
    assert project.json("mine", "--test", SHELL, "--max", 1)["tasks"] == 1
    [newest] = read_rows(project.root / "tasks.jsonl")
    write_rows(project.root / "tasks.jsonl", [newest | {"input": "edited"}])
    assert project.json("mine", "--test", SHELL)["tasks"] == 3
    rows = read_rows(project.root / "tasks.jsonl")
    assert rows[2]["input"] == "edited" and rows[0]["group"] == rows[2]["group"] != rows[1]["group"]
    assert "holds other rows" in project.error("mine", "--test", "true", code=2)["message"]
    assert read_rows(project.root / "tasks.jsonl") == rows


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGINT])
def test_it_carries_on_after_a_kill(project, tmp_path, number):
    shell_history(project.root, 2)
    log, go = tmp_path / "log", tmp_path / "go"
    test = f"echo {{tests}} >>{log}; [ -e {go} ] || [ {{tests}} != tests/test_say0.sh ] || sleep 60; {SHELL}"
    with project.spawn("mine", "--test", test, "-j", 1) as process:
        eventually(lambda: log.exists() and "say0" in log.read_text())
        process.send_signal(number)
    assert process.returncode
    go.touch()
    assert project.json("mine", "--test", test)["tasks"] == 2
    assert log.read_text().count("say1") == 4  # twice with the change and twice without, before the kill


def test_setup_runs_once_for_each_content_of_the_lock_files_and_sees_no_source(project, tmp_path):
    repo = shell_history(project.root, 0)
    for version, names in (("1", "ab"), ("2", "c")):
        repo.commit("lock", {"tools.lock": version})
        for name in names:
            repo.commit(*mend(name))
    setup = f"echo $(ls) $(cat tools.lock) >>{tmp_path}/log; mkdir vendor; cp tools.lock vendor"
    mined = project.json("mine", "--setup", setup, "--test", f"cmp tools.lock vendor/tools.lock && {SHELL}")
    assert mined["tasks"] == 3
    assert sorted((tmp_path / "log").read_text().splitlines()) == ["tools.lock 1", "tools.lock 2"]


@pytest.mark.slow
def test_a_setup_that_needs_the_source_gets_that_of_its_own_commit(project):
    shell_history(project.root, 2)
    test = f"! grep -r solved-1 built && {SHELL}"
    assert project.json("mine", "--setup", "cp -r bin built", "--test", test)["tasks"] == 2


@pytest.mark.slow
def test_bad_input_names_the_cause_and_writes_nothing(project, tmp_path):
    repo = shell_history(tmp_path / "repo", 12)
    git(tmp_path, "clone", "-q", "--depth=1", f"file://{repo.folder}", "shallow")
    Repo(tmp_path / "empty")
    for arguments, cause in [
        (["../repo", "--test", "no-such-program"], "fails on every commit that was tried.*no-such-program"),
        (["../repo", "--test", SHELL, "--setup", "echo no registry >&2; false", "--max", 1], "no registry"),
        (["../shallow", "--test", SHELL], "shallow clone.*--unshallow"),
        (["../empty", "--test", SHELL], "has no commit yet"),
        (["--test", SHELL], "is no Git repository"),
        (["../repo", "--test", SHELL, "-o", "rows.csv"], r"\.jsonl"),
    ]:
        assert re.search(f"(?s){cause}", project.run("mine", *arguments, code=2).stderr)
    assert contents(project.root) == {}


@pytest.mark.slow
def test_a_file_that_was_not_fetched_is_named_with_what_to_do(project):
    repo = shell_history(project.root, 1)
    repo.commit("Add data", {"data.bin": f"version https://git-lfs.github.com/spec/v1\noid sha256:{1:064}\n"})
    repo.commit(*mend("one"))
    [warning] = project.json("mine", "--test", SHELL)["warnings"]
    assert "data.bin" in warning and "git lfs fetch" in warning


@pytest.mark.slow
def test_a_test_that_hangs_is_counted_as_that(project):
    shell_history(project.root, 1).commit("hang", {"a.sh": ":", "tests/test_a.sh": "sleep 60"})
    assert project.json("mine", "--test", SHELL, "--timeout", 3)["skipped"]["timeout"] == 1


@pytest.mark.slow
def test_a_model_writes_the_input_and_is_asked_again_if_it_quotes_the_change(tmp_path):
    project, line = WarmProject(tmp_path / "repo", tmp_path / "home"), "echo 1 # the line that mends it"
    shell_history(project.root, 0).commit("fix", mend("one")[1] | {"one.sh": line})
    with ModelServer("one.sh must print the number one when it is run.") as server:
        server.queue(f"Write `{line}`.")
        project.env |= {"OPENAI_API_BASE": server.api_base, "OPENAI_BASE_URL": server.api_base}
        project.write({".env": "OPENAI_API_KEY=not-a-real-key"})
        project.run("mine", "--test", SHELL, "--model", server.name)
    [row] = read_rows(project.root / "tasks.jsonl")
    assert (row["input"], "flags" in row) == ("one.sh must print the number one when it is run.", False)
    assert len(server.requests) == 2 and line in server.requests[0].text
    assert server.requests[0].key == "not-a-real-key"


@pytest.mark.slow
@pytest.mark.parametrize("top", ["", "src/"])
def test_the_tests_import_the_copy_although_the_project_is_installed(project, tmp_path, top):
    repo = Repo(tmp_path / "calc", {"pyproject.toml": "", f"{top}calc/__init__.py": "two = 1\n"})
    test = "import calc\nassert calc.two == 2\n"
    repo.commit(
        "Make two what its name says", {f"{top}calc/__init__.py": "two = 2\n", "tests/test_two.py": test}
    )
    venv.create(tmp_path / "env")
    [packages] = (tmp_path / "env").glob("lib/*/site-packages")
    (packages / "calc.pth").write_text(f"{repo.folder / top}\n")  # as `pip install -e .` writes it
    assert project.json("mine", repo.folder, "--test", f"{tmp_path}/env/bin/python {{tests}}")["tasks"] == 1
