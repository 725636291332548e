"""Results of other tools. inspect-ai itself wrote the logs, with its mock model."""

import json
import zipfile
from pathlib import Path

import pytest

from rsistore.errors import BadInput
from rsistore.exchange.importers.inspect_logs import read_logs
from rsistore.exchange.importers.table import read_table

LOGS = Path(__file__).parent / "inspect_logs"


def rewards(jobs):
    return {job.name: {trial.name: trial.reward for trial in job.trials} for job in jobs}


def edited_log(folder, value):
    log = json.loads((LOGS / "candidate.json").read_text())
    log["samples"][0]["scores"]["includes"]["value"] = value
    (folder / "log.json").write_text(json.dumps(log))
    return folder / "log.json"


def test_logs_of_both_formats_are_compared(project):
    jobs = project.json("import", "inspect", LOGS)["jobs"]
    assert [(job["name"], job["mean"], job["outcomes"]) for job in jobs] == [
        ("baseline", 0.5, {"scored": 4, "infra": 2}),
        ("candidate", 1, {"scored": 4, "infra": 2}),
    ]
    compared = project.json("import", "compare", "baseline", "candidate")
    assert (compared["paired"], compared["lift"]) == (2, 0.5)
    assert not any("checksum" in warning for warning in compared["warnings"])
    assert "the tool is down" in project.run("show", "baseline/broken_epoch_2").stdout
    assert project.json("import", "inspect", LOGS / "baseline.eval")["new_jobs"] == 0
    assert project.json("verify")["ok"]


def test_another_scorer_and_the_usage():
    (job,) = read_logs(LOGS / "candidate.json", scorer="match")
    assert [trial.reward for trial in job.trials] == [0, 0, 1, 1, None, None]
    usage = job.trials[0].usage
    assert (usage.input_tokens, usage.cached_tokens, usage.output_tokens, usage.nano_usd) == (8, 3, 2, None)
    with pytest.raises(BadInput, match="includes, match"):
        read_logs(LOGS / "candidate.json", scorer="f1")


@pytest.mark.parametrize(
    ("value", "reward"), [("P", 0.5), ("N", 0), (True, 1), ("No", 0), ("0.25", 0.25), (float("nan"), None)]
)
def test_a_score_is_read_as_inspect_reads_it(tmp_path, value, reward):
    assert read_logs(edited_log(tmp_path, value))[0].trials[0].reward == reward


@pytest.mark.parametrize("value", [7, "good", [1, 0]])
def test_a_score_that_is_no_reward_is_named(tmp_path, value):
    with pytest.raises(BadInput, match="sample 1 has"):
        read_logs(edited_log(tmp_path, value))


def test_a_run_that_was_killed_and_deflated_as_earlier_versions_do(tmp_path):
    log = json.loads((LOGS / "candidate.json").read_text())
    with zipfile.ZipFile(tmp_path / "log.eval", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("_journal/start.json", json.dumps({"eval": log["eval"]}))
        archive.writestr("samples/1_epoch_1.json", json.dumps(log["samples"][0]))
    (tmp_path / "listing.json").write_text("{}")
    (job,) = read_logs(tmp_path)
    assert (rewards([job]), job.planned) == ({"log": {"1_epoch_1": 1}}, 6)


@pytest.mark.parametrize("name", ["baseline.eval", "candidate.json"])
def test_a_log_that_is_cut_off_is_named(tmp_path, name):
    (tmp_path / name).write_bytes((LOGS / name).read_bytes()[:-300])
    with pytest.raises(BadInput, match=f"{name} cannot be read"):
        read_logs(tmp_path)


def test_a_table_of_two_jobs_is_compared(project):
    project.write({"scores.csv": "job,id,score\nold,a,0\nold,b,50\nold,b,100\nnew,a,100\nnew,b,75\nnew,c,\n"})
    assert "--set task=NAME" in project.error("import", "table", "scores.csv", code=2)["hint"]
    error = project.error("import", "table", "scores.csv", "--set", "task=id", code=2)
    assert error["message"] == 'scores.csv, line 3: the score is "50", which is not from 0 to 1'
    project.run("import", "table", "scores.csv", "--set", "task=id", "--set", "out_of=100")
    compared = project.json("import", "compare", "old", "new")
    assert (compared["paired"], compared["baseline"], compared["lift"]) == (2, 0.375, 0.5)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("s.csv", "\ufeffResults of May\r\n\r\nTask;Score\r\n1;0,5\r\n2 ;TRUE\r\n;\r\n3;N/A\r\n"),
        ("s.tsv", "split\tid\ttask\tscore\nx\t1\t1\t50 %\nx\t1\t2\tpass\nx\t1\t3\t\n"),
        (
            "s.jsonl",
            '{"task": 1, "score": 0.5}\n{"task": "2", "score": true}\n{"task": 3.0, "score": null}\n',
        ),
        ("s.yaml", "- {task: 1, score: 0.5}\n- {task: 2, score: yes}\n- {task: 3}\n"),
    ],
)
def test_a_table_as_people_save_it(tmp_path, name, text):
    (tmp_path / name).write_bytes(text.encode())
    assert rewards(read_table(tmp_path / name)) == {"s": {"1": 0.5, "2": 1, "3": None}}


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ('j,a,"1,000"', "cannot be read as a number"),
        (",a,1", "no job"),
        ("j,,1", "no task"),
        ("J,a,1", "misspelling"),
        ("j,Average,1", "may sum up the others"),
        ("j,\x1b[32ma,1", "control"),
    ],
)
def test_a_doubtful_row_is_named(tmp_path, row, cause):
    (tmp_path / "s.csv").write_text(f"job,task,score\nj,b,1\n{row}\n")
    with pytest.raises(BadInput, match=f"line 3.*{cause}"):
        read_table(tmp_path / "s.csv")
