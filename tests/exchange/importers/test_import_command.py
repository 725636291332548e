"""`rsis import`, and `show` and `cat` of what it brought, in a folder that has no experiment."""

import json

import pytest

from support.cli import Project, counting_files, shared_data
from support.imports import exported, recorded_trajectory, write_job, write_json, write_trial


@pytest.fixture(scope="module")
def imported(tmp_path_factory):
    top = tmp_path_factory.mktemp("imported")
    project = Project(top / "work", top / "home")
    jobs = project.root / "jobs"
    write_job(jobs / "old", {f"task{n}": [int(n < 2)] for n in range(12)})
    write_job(jobs / "nested/new", {f"task{n}": [int(n > 0)] for n in range(12)})
    trial = write_trial(jobs / "odd", "talker", {"speed": 0.5}, error="AgentTimeoutError")
    write_json(trial / "agent/trajectory.json", exported(recorded_trajectory()))
    write_trial(jobs / "odd", "outage", 1, error="ApiRateLimitError", agent_result=None)
    project.write({"jobs/notes.txt": "", trial / "verifier/test-stdout.txt": "\x1b[2J1 failed\n"})
    return project, project.json("import", "harbor", "jobs")


def test_json_lists_each_trial_with_null_where_unknown(imported):
    _, done = imported
    keys = ("name", "task", "outcome", "rewards", "reward", "usd", "input_tokens", "output_tokens")
    assert [[trial[key] for key in keys] for trial in done["trials"] if trial["job"] == "odd"] == [
        ["outage__abc", "outage", "infra", {"reward": 1}, None, None, None, None],
        ["talker__abc", "talker", "scored", {"speed": 0.5}, 0.5, 0.25, 100, 20],
    ]
    assert (done["new_jobs"], done["new_trials"]) == (3, 26)


def test_importing_again_from_a_subfolder_lists_the_same_trials_and_adds_nothing(imported):
    project, done = imported
    head = project.json("verify")["head"]
    again = project.json("-C", "jobs", "import", "harbor", ".")
    assert (again["trials"], again["new_jobs"], again["store"]) == (done["trials"], 0, "../.rsis")
    assert project.json("verify")["head"] == head


def test_jobs_and_trials_are_listed(imported):
    project, _ = imported
    assert project.json("status")["next"].startswith("rsis import list")
    jobs = [line[9:] for line in project.run("import", "list").stdout.splitlines()]
    assert jobs == [
        "job  trials  mean     cost  not scored",
        "new      12  0.92    $3.00",
        "odd       2  0.50  ≥ $0.25  1 infra",
        "old      12  0.17    $3.00",
    ]
    assert project.run("import", "list", "odd").stdout.splitlines()[:3] == [
        "trial        reward  tokens in  out   cost  note",
        "outage__abc   infra                         provider: ApiRateLimitError",
        "talker__abc    0.50        100   20  $0.25  AgentTimeoutError",
    ]
    assert project.error("import", "list", "olde", code=2)["hint"] == "did you mean old?"


def test_two_jobs_are_compared_task_by_task(imported):
    project, _ = imported
    compared = project.json("import", "compare", "old", "new")
    assert (compared["lift"], compared["finding"], compared["paired"]) == (0.75, "gain", 12)
    assert 0 < compared["interval"][0] < 0.75 < compared["interval"][1] <= 1
    assert compared["tasks"][0] == {"task": "task0", "baseline": 1, "candidate": 0}
    assert "10 won, 1 lost, 1 tied" in project.run("import", "compare", "old", "new").stdout


def test_a_trial_is_shown_as_a_conversation_and_its_files_are_at_hand(imported):
    project, _ = imported
    shown = project.run("show", "talker__abc").stdout
    assert "outcome  scored · AgentTimeoutError\n" in shown
    assert "  user\n    Count the lines.\n" in shown
    assert shown.endswith("feedback\n  \\x1b[2J1 failed\n")
    document = json.loads(project.run("show", "odd/talker__abc", "--atif").stdout)
    assert [step["source"] for step in document["steps"]] == ["system", "user", "agent", "agent"]
    raw = (project.root / "jobs/odd/talker__abc/result.json").read_text()
    assert project.run("cat", "talker__abc:result.json").stdout == raw
    assert "no trajectory" in project.error("show", "outage__abc", "--atif", code=2)["message"]
    assert "rsis import list odd" in project.error("show", "odd", code=2)["hint"]


def test_a_folder_without_jobs_is_refused_and_no_store_is_made(project):
    project.write({"jobs/notes.txt": ""})
    assert "no Harbor job" in project.error("import", "harbor", "jobs", code=2)["message"]
    assert "not a folder" in project.error("import", "harbor", "absent", code=2)["message"]
    assert "rsis import harbor" in project.error("import", "list", code=2)["hint"]
    assert not (project.root / ".rsis").exists()


def test_an_import_into_a_campaign_moves_no_ref_and_spends_nothing(project):
    project.write(counting_files()).commit("baseline")
    project.run("start")
    before = project.json("status")
    project.run("import", "harbor", write_job(project.root / "job", {"t1": [1]}))
    after = project.json("status")
    assert [after[key] for key in ("refs", "trials", "spent")] == [
        before[key] for key in ("refs", "trials", "spent")
    ]


def test_real_jobs_agree_with_their_expected_values(project):
    samples = shared_data("harbor-jobs")
    trials = {trial["name"]: trial for trial in project.json("import", "harbor", samples)["trials"]}
    rows = json.loads((samples / "expected.json").read_text())
    assert len(rows) > 80
    for row in rows:
        trial = trials[row["dir"].rpartition("/")[2]]
        ours = [trial[key] for key in ("task", "rewards", "input_tokens", "output_tokens")]
        assert ours == [row[key] for key in ("task", "rewards", "n_input_tokens", "n_output_tokens")]
        assert trial["usd"] == pytest.approx(row["cost_usd"], abs=1e-9)
