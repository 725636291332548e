import csv
import json
import subprocess
import sys
from statistics import fmean

import pytest

from support.cli import counting_files
from support.reports import FILE_NAME, HOSTILE, SUITE, steering_characters


def git(folder, *arguments):
    command = ["git", "-c", "user.name=test", "-c", "user.email=test@localhost", "-C", folder, *arguments]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


def test_the_trials_add_up_to_the_holdouts_result(finished, tmp_path):
    assert (
        finished.json("export", "trials", "-o", tmp_path / "t.CSV")["count"]
        == finished.json("status")["trials"]
    )
    with (tmp_path / "t.CSV").open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "holdout"]
    (result,) = finished.json("export", "holdout")["rows"]
    for side in ("baseline", "candidate"):
        mean = fmean(float(row["reward"]) for row in rows if row["commit"] == finished.holdout[side])
        assert mean == pytest.approx(finished.holdout["suites"][SUITE][side], abs=1e-6) == result[side]
    assert {row["usd"] for row in rows} == {""}


def test_json_lines_are_exact_and_rounds_share_out_the_search(searched, tmp_path):
    searched.run("export", "rounds", "-o", tmp_path / "rounds.jsonl")
    rounds = [json.loads(line) for line in (tmp_path / "rounds.jsonl").read_text().splitlines()]
    assert [(row["round"], row["proposer"], row["verdict"]) for row in rounds] == [
        (1, None, "discard"),
        (2, "edits", "keep"),
        (3, "edits", "discard"),
    ]
    assert rounds[0]["hypothesis"] == HOSTILE and rounds[2]["incumbent"] == rounds[1]["candidate"]
    assert sum(row["trials"] for row in rounds) == searched.json("status")["trials"]
    decisions = searched.json("export", "decisions")["rows"]
    assert [row["decision"] for row in decisions] == [row["decision"] for row in rounds]


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        (["trials", "-o", "tasks.xlsx"], "does not name a format"),
        (["trials", "--branch", "b"], "--branch has no use"),
        (["rounds", "--campaign", "9"], "no campaign 9"),
        (["git", "--to", "edits"], "not a Git repository"),
        (["git", "--to", "new", "--branch", "a..b"], "cannot name a Git branch"),
    ],
)
def test_bad_usage_writes_nothing(searched, arguments, said):
    before = sorted(searched.root.iterdir())
    failed = searched.run("export", *arguments, code=2)
    assert said in failed.stderr and not failed.stdout
    assert sorted(searched.root.iterdir()) == before


def test_the_branch_holds_the_selected_lineage(finished, tmp_path):
    repository = tmp_path / "repository"
    assert finished.json("export", "git", "--to", repository)["count"] == 2
    tip = git(repository, "rev-parse", "rsis")
    finished.run("export", "git", "--to", repository)
    assert git(repository, "rev-parse", "rsis") == tip
    git(repository, "fsck", "--strict")
    log = git(repository, "log", "rsis")
    assert f"Rsis-Commit: {finished.holdout['selected']}" in log and not steering_characters(log)
    assert (
        "did not write"
        in finished.error("export", "git", "--to", repository, "--rev", "H0", code=2)["message"]
    )
    git(repository, "switch", "-q", "rsis")
    assert (repository / "knows").read_text() == "40\n" and (repository / FILE_NAME).is_file()
    assert "checked out" in finished.error("export", "git", "--to", repository, code=2)["message"]


def test_in_a_checkout_the_branch_is_ready_to_merge(project):
    project.write(counting_files() | {"harness/old": "a file\n"})
    git(project.root, "init", "-q")
    git(project.root, "add", ".")
    git(project.root, "commit", "-qm", "the project")
    project.commit("baseline")
    (project.root / "harness/old").unlink()
    project.commit("a file becomes a folder", {"old/new": "inside\n"})
    status = git(project.root, "status", "--porcelain")
    project.run("export", "git", "--branch", "better")
    assert (
        git(project.root, "diff", "--name-status", "HEAD...better") == "D\tharness/old\nA\tharness/old/new\n"
    )
    assert git(project.root, "status", "--porcelain") == status


READ_BACK = """
import json, sys, mlflow
client = mlflow.MlflowClient(sys.argv[1])
(run,) = client.search_runs([client.get_experiment_by_name("experiment").experiment_id])
kept = [(m.step, m.value) for m in client.get_metric_history(run.info.run_id, "kept")]
files = [file.path for file in client.list_artifacts(run.info.run_id)]
print(json.dumps([run.info.run_id, run.data.metrics, run.data.params, sorted(kept), files]))
"""


@pytest.mark.slow
def test_mlflow_reads_the_campaign_back(finished, tmp_path):
    project, uri = finished.copy(tmp_path), f"sqlite:///{tmp_path}/mlflow.db"
    project.env.pop("MLFLOW_TRACKING_URI", None)
    project.env["MLFLOW_DISABLE_TELEMETRY"] = "true"
    assert "no MLflow is named" in project.error("export", "mlflow", code=2)["message"]
    assert project.error("export", "mlflow", "--to", "nonsense://", code=2)["kind"] == "mlflow"
    runs = {project.json("export", "mlflow", "--to", uri)["run"] for _ in range(2)}
    read = subprocess.check_output([sys.executable, "-c", READ_BACK, uri], env=project.env, cwd=project.root)
    run, metrics, params, kept, files = json.loads(read)
    assert runs == {run} and params["selected"] == finished.holdout["selected"]
    assert metrics["holdout/__i_a_b.1/lift"] == finished.holdout["suites"][SUITE]["lift"]
    assert kept == [[1, 0], [2, 1], [3, 0]] and "trials.jsonl" in files


@pytest.mark.slow
def test_a_suite_may_be_the_shards_of_a_hugging_face_data_set(project):
    import pyarrow.parquet

    project.write(counting_files(more='columns = { input = "question", target = "answer" }'))
    project.edit("rsis.toml", "tasks.jsonl", "set")
    (project.root / "set/data").mkdir(parents=True)
    for shard, numbers in enumerate([range(30), range(30, 60)]):
        table = pyarrow.table({"question": [f"{n} apples" for n in numbers], "answer": list(numbers)})
        pyarrow.parquet.write_table(table, project.root / f"set/data/test-0000{shard}-of-00002.parquet")
    project.commit("baseline")
    assert sum(project.json("start")["suites"]["count"].values()) == 60
    project.commit("count further", {"knows": "60\n"})
    assert project.json("judge")["verdict"] == "keep"
