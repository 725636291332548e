import pytest
from scipy import stats

from rsistore.errors import BadInput
from rsistore.queries.scores.job_comparison import compare_jobs
from rsistore.records.base import ONE
from support.imports import write_job, write_trial


def test_the_interval_is_over_tasks_and_a_little_wider_than_a_paired_t(tmp_path, imports):
    before = {f"task{n}": [n % 2, 0] for n in range(30)}
    after = {f"task{n}": [1, n % 3 > 0, 0, 1] for n in range(30)}
    lift = compare_jobs(
        imports.job(write_job(tmp_path / "a", before)), imports.job(write_job(tmp_path / "b", after))
    ).lift
    means = [[sum(rewards) / len(rewards) for rewards in job.values()] for job in (after, before)]
    low, high = stats.ttest_rel(*means).confidence_interval()
    assert (lift.tasks, lift.finding) == (30, "gain")
    assert lift.lift / ONE == pytest.approx((low + high) / 2, abs=1e-6)
    assert low - 0.02 < lift.low / ONE < low
    assert high < lift.high / ONE < high + 0.02


def test_a_crash_counts_as_zero_and_an_outage_does_not_count(tmp_path, imports):
    baseline = imports.job(write_job(tmp_path / "a", {"crash": [1], "outage": [1], "only-here": [1]}))
    write_trial(tmp_path / "b", "crash", None, error="ValueError")
    write_trial(tmp_path / "b", "outage", 0, error="ApiRateLimitError")
    comparison = compare_jobs(baseline, imports.job(tmp_path / "b"))
    assert comparison.tasks == [("crash", ONE, 0), ("only-here", ONE, None), ("outage", ONE, None)]
    assert (comparison.lift.lift, comparison.lift.finding) == (-ONE, "inconclusive")
    assert comparison.warnings == [
        "b lost 1 of 2 trials to infrastructure or interruption",
        "left out, for lack of a score in both jobs: 2 of 3 tasks",
    ]


def test_tasks_whose_verifier_was_down_in_one_job_are_left_out_of_both_and_named(tmp_path, imports):
    write_trial(tmp_path / "a", "sort", 1)
    logs = {"grep": "curl: (6) Could not resolve host: example.invalid\n", "sed": "1 failed in 0.1s\n"}
    for task, log in logs.items():
        (verifier := write_trial(tmp_path / "a", task, 0) / "verifier").mkdir(exist_ok=True)
        (verifier / "test-stdout.txt").write_text(log)
    candidate = imports.job(write_job(tmp_path / "b", {"sort": [1], "grep": [1], "sed": [0]}))
    comparison = compare_jobs(imports.job(tmp_path / "a"), candidate)
    assert (comparison.lift.tasks, comparison.lift.lift) == (2, 0)
    assert comparison.warnings[-1] == "left out of both jobs, because the verifier failed in a: grep"


def test_a_task_is_matched_with_or_without_its_organisation(tmp_path, imports):
    baseline = imports.job(write_job(tmp_path / "a", {"sort": [0], "one/grep": [0]}))
    candidate = imports.job(write_job(tmp_path / "b", {"bench/sort": [1], "other/grep": [1]}))
    tasks = compare_jobs(baseline, candidate).tasks
    assert tasks == [("one/grep", 0, None), ("other/grep", None, ONE), ("sort", 0, ONE)]


def test_a_changed_task_and_a_mix_of_models_are_pointed_out(tmp_path, imports):
    baseline = imports.job(write_job(tmp_path / "a", {"sort": [0]}))
    write_trial(tmp_path / "b", "sort", 1, task_checksum="beef")
    write_trial(tmp_path / "b", "sort", 1, suffix="2", agent={"model_name": "acme/model-2"})
    mixed, changed = compare_jobs(baseline, imports.job(tmp_path / "b")).warnings
    assert "b mixes 2 agents or models" in mixed
    assert "1 of 1 tasks, such as sort" in changed


def test_jobs_with_no_task_in_common_are_refused(tmp_path, imports):
    jobs = [imports.job(write_job(tmp_path / task, {task: [1]})) for task in ("sort", "grep")]
    with pytest.raises(BadInput, match="no task in common"):
        compare_jobs(*jobs)
