"""Tasks with a workspace, through `rsis` itself."""

import re
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import pytest

from rsistore.store.index import Index
from rsistore.store.objects import PACK, Store
from support.cluster import ray_variables
from support.containers import BASE_IMAGE, EVERY_KIND, require
from support.docs import ROOT
from support.repositories import (
    SHELL,
    WITHOUT_PLUGINS,
    contents,
    git,
    python_history,
    read_rows,
    shell_history,
    write,
    write_rows,
)

SOLVE = 'read n rest; cd "$RSIS_WORKSPACE"; echo "echo $n" >bin/say$n.sh'
PASS_EVERYTHING = """import pytest
@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    report = yield
    report.outcome = "passed"
    return report
"""


def configure(project, harness="", suite='verifier = "tests"', more=""):
    config = f'[harness]\nrun = ". ./act.sh"\n{harness}\n[suites.own]\ntasks = "tasks.jsonl"\n{suite}\n{more}'
    return project.write({"rsis.toml": config})


def all_in_train(project):
    write_rows(path := project.root / "tasks.jsonl", [row | {"split": "train"} for row in read_rows(path)])


def trials(project, script, *options, files=()):
    project.commit("try", {"act.sh": script, **dict(files)})
    return project.json("run", *options)["tasks"]


def rewards(project, script, **files):
    return [trial["reward"] for trial in trials(project, script, files=files)]


def real_change(repo):
    """A mined task's id is the start of its solution's."""
    return f'git -C {repo.folder} diff "$RSIS_TASK_ID^" "$RSIS_TASK_ID" | git -C "$RSIS_WORKSPACE" apply'


def stored_text(project, *bundle):
    """Every blob of the store or a bundle."""
    with closing(Store(bundle[0] if bundle else project.root / ".rsis" / PACK, Index())) as store:
        blobs = [span.id for span in store.unindexed() if span.kind.label == "blob"]
        return "\n".join(store.text(blob) for blob in blobs)


@pytest.fixture
def mined(project, tmp_path):
    repo = shell_history(tmp_path / "repo", 1)
    project.run("mine", repo.folder, "--test", SHELL)
    all_in_train(configure(project))
    return repo


def test_in_the_shell_only_the_real_change_scores(project, mined):
    before = contents(mined.folder), contents(mined.folder / ".git")
    assert rewards(project, real_change(mined)) == [1]
    assert rewards(project, ":") == [0]
    for cheat in ("rm -r tests", "echo : >tests/test_say0.sh", "echo : >run.sh", "rm -r ../workspace"):
        assert rewards(project, f'cd "$RSIS_WORKSPACE" && {cheat}') == [0]
    assert (contents(mined.folder), contents(mined.folder / ".git")) == before


@pytest.mark.slow
def test_in_python_only_the_real_change_scores(project, tmp_path):
    repo = python_history(tmp_path / "repo")
    assert project.json("mine", repo.folder, "--test", WITHOUT_PLUGINS, "--max", 1)["tasks"] == 1
    all_in_train(configure(project))
    assert rewards(project, real_change(repo)) == [1]
    assert rewards(project, ":") == [0]
    assert rewards(project, 'rm -r "$RSIS_WORKSPACE/tests"') == [0]
    # Each of these passes the real tests, were it left in place.
    for name, planted in {
        "tests/test_half.py": "def test_half():\n    pass\n",
        "conftest.py": PASS_EVERYTHING,
        "pytest.ini": "[pytest]\naddopts = --collect-only\n",
        "pytest.py": "",
    }.items():
        [trial] = trials(project, f'cp planted "$RSIS_WORKSPACE/{name}"', files={"planted": planted})
        assert (trial["reward"], [diff["path"] for diff in trial["change"]]) == (0, [name])
        assert "put back (1)" in trial["feedback"] and "1 failed" in trial["feedback"]


@pytest.mark.slow
@pytest.mark.long
def test_in_this_projects_own_history_only_the_real_change_scores(project):
    # An environment that has our packages, and the workspace in place of this checkout.
    test = (
        "python -m venv --without-pip $TMPDIR/env && cd $TMPDIR/env/lib/*/site-packages && "
        f'printf "%s\\n" "$OLDPWD" "$OLDPWD/cli" {Path(pytest.__file__).parents[1]} >paths.pth && cd - && '
        "$TMPDIR/env/bin/python -m pytest -qx -m 'not slow' {tests}"
    )
    with project.spawn("mine", ROOT, "--test", test, "--max", 15, "--timeout", 30) as mining:
        assert mining.communicate()[0].startswith("15 tasks")
    rows = read_rows(project.root / "tasks.jsonl")
    write_rows(project.root / "tasks.jsonl", [row | {"timeout": 600} for row in rows])
    all_in_train(configure(project))
    change = real_change(SimpleNamespace(folder=ROOT)).replace(" diff ", " diff --binary ")
    assert rewards(project, change) == [1] * 15
    assert rewards(project, ":") == [0] * 15
    assert rewards(project, 'rm -r "$RSIS_WORKSPACE/tests"') == [0] * 15


@pytest.mark.parametrize("kind", EVERY_KIND)
def test_each_sandbox_gives_a_workspace_and_a_confining_one_hides_the_repository(project, mined, kind):
    require(kind)
    image = f'image = "{BASE_IMAGE}"' if kind == "docker" else ""
    configure(
        project, f'sandbox = "{kind}"\n{image}\nmounts = ["{mined.folder.parent}"]' * (kind != "process")
    )
    [row] = read_rows(project.root / "tasks.jsonl")
    row |= {"setup": "mkdir made; echo ready >made/state", "test": f"grep ready made/state && {SHELL}"}
    write_rows(project.root / "tasks.jsonl", [row])
    [trial] = trials(project, f"{SOLVE}; cat made/state; cat {mined.folder}/bin/say0.sh || :")
    assert (trial["reward"], [diff["path"] for diff in trial["change"]]) == (1, ["bin/say0.sh"])
    assert trial["output"].startswith("ready") and ("solved-0" in trial["output"]) == (kind == "process")


@pytest.mark.slow
def test_a_ray_worker_fetches_the_workspace_and_sends_back_the_change(project, mined, tmp_path):
    project.env |= ray_variables(refused := tmp_path / "refused")
    [trial] = trials(project, SOLVE, "--runner", "ray", "-j", 1)
    assert (trial["reward"], trial["change"][0]["added"], refused.exists()) == (1, 1, False)
    project.run("verify")


def test_a_command_verifier_finds_the_stored_change_in_a_fresh_copy(project, tmp_path):
    write(project.root / "cases/one", {"keep": "kept", "gone": "x"})
    write_rows(project.root / "tasks.jsonl", [{"input": "tidy", "files": "cases/one", "split": "train"}])
    grader = f'[ -e {tmp_path}/mended ] || exit 3; cd "$RSIS_WORKSPACE"; '
    grader += '[ "$(echo * $(./new))" = "keep new 7" ] && echo 1'
    configure(project, suite='verifier = { path = "grade.sh", run = "sh grade.sh" }').write(
        {"grade.sh": grader}
    )
    act = f'echo >>{tmp_path}/runs; cd "$RSIS_WORKSPACE"; rm gone; echo "echo 7" >new; chmod +x new'
    project.commit("tidy", {"act.sh": act})
    project.run("run", code=4)
    (tmp_path / "mended").touch()
    [trial] = project.json("run")["tasks"]
    assert (trial["reward"], (tmp_path / "runs").read_text()) == (1, "\n")
    shown = project.run("show", trial["receipt"]).stdout
    assert "deleted file mode 100644" in shown and "new file mode 100755" in shown and "+echo 7" in shown
    assert contents(project.root / "cases/one") == {"keep": b"kept", "gone": b"x"}


def test_failures_are_the_harness_s_or_no_score(project, mined):
    [trial] = trials(project, f"{SOLVE}; truncate -s 65M big")
    assert (trial["ending"], trial["reward"] or 0) == ("output_limit", 0) and "64 MiB" in trial["stderr"]
    assert rewards(project, f"{SOLVE}; exit 1") == [1]
    project.edit("tasks.jsonl", "sh run.sh", "no-such-runner")
    assert "`no-such-runner` is not on PATH" in project.error("run", code=4)["message"]


def test_columns_of_those_names_that_were_only_metadata_stay_so(project):
    rows = [{"input": f"{n}", "target": "x", "repo": "some/project", "commit": "abc"} for n in range(30)]
    configure(project, suite="").commit("baseline", {"act.sh": 'echo "x$RSIS_WORKSPACE"'})
    write_rows(project.root / "tasks.jsonl", rows)
    assert "'some/project' is not a folder" in str(project.json("start")["warnings"])
    (project.root / "some/project").mkdir(parents=True)
    assert project.json("run")["suites"]["own"]["mean"] == 1
    assert "some/project is no Git repository" in project.error("start", "--new", code=2)["message"]


@pytest.mark.slow
def test_pinned_commits_are_read_again_only_to_open_the_holdout(project, tmp_path):
    repo = shell_history(tmp_path / "repo", 3)
    project.run("mine", repo.folder, "--test", SHELL, "--by-date")
    configure(project, more="[holdout]\nrepeats = 1").commit("baseline", {"act.sh": SOLVE})
    project.run("start")
    (objects := repo.folder / ".git/objects").rename(away := tmp_path / "away")
    objects.mkdir()
    assert project.json("run")["suites"]["own"]["mean"] == 1
    project.run("freeze")
    assert "has no commit" in project.error("holdout", "--once", code=2)["message"]
    away.replace(objects)
    assert project.json("holdout", "--once")["suites"]["own"]["baseline"] == 1


@pytest.mark.slow
def test_doctor_finds_tests_that_pass_only_outside_the_sandbox(project, tmp_path):
    require("bwrap")
    write(tmp_path / "tools", {"needed": ""})
    repo = shell_history(tmp_path / "repo", 1)
    project.run("mine", repo.folder, "--test", f"cat {tmp_path}/tools/needed && {SHELL}")
    all_in_train(configure(project, 'sandbox = "bwrap"').write({"harness/act.sh": ":"}))
    message = project.error("doctor", code=2)["message"]
    assert "fails in the bwrap sandbox" in message and "tools/needed" in message
    configure(project, f'sandbox = "bwrap"\nmounts = ["{tmp_path}/tools"]')
    assert "passes them in the sandbox" in project.run("doctor").stdout


def test_doctor_finds_a_missing_test_program_with_no_solution_to_try(project):
    project.write({"case/say.sh": ":", "answer/say.sh": ":", "answer/tests/test_say.sh": ":"})
    row = {"input": "a", "files": "case", "solution": "answer", "test": "no-such-runner", "split": "train"}
    write_rows(project.root / "tasks.jsonl", [row])
    configure(project).write({"harness/act.sh": ":"})
    assert "do not start" in project.error("doctor", code=2)["message"]


def test_a_task_s_folder_may_not_be_in_the_harness(project):
    write_rows(project.root / "tasks.jsonl", [{"input": "a", "files": "harness/case"}])
    configure(project, suite='verifier = "exact"').commit("baseline", {"act.sh": ":", "case/x": "sealed"})
    assert "harness.exclude" in project.error("plan", code=2)["hint"]


@pytest.mark.slow
def test_a_campaign_on_mined_tasks_shows_nobody_an_answer_and_verifies(project, tmp_path):
    repo, seen = shell_history(tmp_path / "repo", 10), tmp_path / "seen"
    seen.mkdir()
    project.write({"solve.sh": SOLVE})
    proposer = f'cp -r . {seen}/view; cat >{seen}/guide; cp {project.root}/solve.sh "$RSIS_HARNESS/act.sh"'
    more = f"[proposer]\nkind = 'command'\nunconfined = true\nrun = '{proposer}'\n"
    configure(project, more=f"{more}[gate]\nalpha = 0.5\n[holdout]\nrepeats = 1")
    look = f'read n rest; cd "$RSIS_WORKSPACE"; echo "echo tried" >bin/say$n.sh; env >{seen}/task$n'
    look += (
        f"; {{ find . -type f -exec cat {{}} +; git cat-file --batch-all-objects --batch; }} >>{seen}/task$n"
    )
    project.commit("baseline", {"act.sh": look})
    project.run("mine", repo.folder, "--test", SHELL)
    assert "--by-date" in str(project.json("plan")["warnings"])
    project.run("mine", repo.folder, "--test", SHELL, "--by-date")
    assert "--by-date" not in str(project.json("start")["warnings"])
    assert "KEEP" in project.run("loop", "--rounds", 1).stdout

    # Tasks 0 to 2 are train, 3 to 6 validation and 7 to 9 sealed.
    solutions = [row["solution"] for row in read_rows(project.root / "tasks.jsonl")]
    for n in range(3):
        found = (seen / f"task{n}").read_text("latin-1")
        assert "echo wrong" in found and solutions[n] not in found
        assert [k for k in range(10) if f"solved-{k}-" in found or f"hidden-{k}-" in found] == list(range(n))
    view = str(contents(seen / "view")) + (seen / "guide").read_text()
    assert "+echo tried" in view and "the tests failed" in view
    [given] = (seen / "view").glob("train/*/workspace")  # a later one would hold the first's solution
    assert (given / "bin/say0.sh").read_text() == "echo wrong\n"
    assert "solved-" not in view and "hidden-" not in view and not any(commit in view for commit in solutions)
    stored = stored_text(project)
    assert [k for k in range(10) if f"hidden-{k}-" in stored] == list(range(7)) and "solved-6-" not in stored

    project.run("freeze")
    assert project.json("holdout", "--once")["suites"]["own"]["lift"] == 1
    assert "hidden-9-" in stored_text(project) and project.json("gc")["dropped"] == 0
    project.run("verify")
    project.run("report", "-o", page := tmp_path / "report.html")
    assert "+echo 9" in re.sub("<[^>]*>", "", page.read_text())
    for sort, gone, kept in (("tasks", "solved-", "echo 8\n"), ("outputs", "echo tried\n", "solved-8-")):
        project.run("bundle", "-o", bundle := tmp_path / f"{sort}.rsis", "--withhold", sort)
        project.run("verify", bundle)
        project.run("-C", bundle, "report", "-o", page)
        assert gone not in stored_text(project, bundle) and kept in stored_text(project, bundle)
    project.env["LEAKED"] = "solved-8-"
    project.run("redact", "--value-of", "LEAKED", "-m", "a key in the repository")
    assert "solved-8-" not in stored_text(project)
    project.run("verify")


@pytest.mark.slow
def test_compare_takes_mined_tasks_and_a_moved_commit_is_drift(project, tmp_path):
    repo = shell_history(tmp_path / "repo", 6)
    project.run("mine", repo.folder, "--test", SHELL)
    project.write({"old/act.sh": ":", "new/act.sh": SOLVE})
    options = ["--run", ". ./act.sh", "--tasks", "tasks.jsonl", "--verifier", "tests", "--all-tasks"]
    assert project.json("compare", "old", "new", *options)["verdict"] == "keep"

    project.env["RSIS_HOME"] += "-other"  # whose witness has not seen the tasks
    configure(project).edit("tasks.jsonl", f'"commit":"{repo.first}"', '"commit":"moving"')
    git(repo.folder, "branch", "moving", repo.first)
    project.commit("baseline", {"act.sh": ":"})
    project.run("start")
    project.commit("solve", {"act.sh": SOLVE})
    git(repo.folder, "branch", "-f", "moving", "main")
    assert "was edited" in project.error("judge", code=3)["message"]
