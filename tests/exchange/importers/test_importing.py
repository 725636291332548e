import os
import shutil

import pytest

from rsistore.errors import BadInput
from rsistore.queries.imported_jobs import current_jobs, find_job, find_trial
from support.imports import write_job, write_json, write_trial


def test_jobs_are_found_at_any_depth_among_other_files(tmp_path, imports):
    top = tmp_path / "lab"
    write_job(top / "2026" / "may" / "first", {"sort": [1]})
    second = write_job(top / "second", {"sort": [0]})
    write_json(top / "web" / "result.json", {"passed": 3})
    write_json(top / "web" / "config.json", {"task": {"path": "build"}})
    (second / "notes.txt").write_text("mine")
    (top / "latest").symlink_to(second)
    first, second = imports.take(top).jobs.values()
    assert (first.name, second.name) == ("first", "second")
    assert sorted(imports.files(second.files)) == ["config.json", "result.json"]


def test_one_trial_can_be_imported_by_itself(tmp_path, imports):
    job = imports.job(write_trial(tmp_path / "job", "sort", 1))
    assert [trial.name for trial in job.trials] == ["sort__abc"]


def test_raw_files_come_back_byte_for_byte(tmp_path, imports):
    folder = write_trial(tmp_path / "job", "sort", 1)
    (folder / "agent").mkdir()
    (folder / "agent" / "recording.cast").write_bytes(bytes(range(256)) * 10_000)
    (trial,) = imports.job(tmp_path / "job").trials
    on_disk = {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*.*")}
    assert imports.files(trial.files) == on_disk


def test_importing_again_adds_nothing_even_from_a_copy(tmp_path, imports):
    job = write_job(tmp_path / "job", {"sort": [1, 0]})
    first, size = imports.take(job), imports.size()
    again = imports.take(shutil.copytree(job, tmp_path / "backup" / "job"))
    assert (first.new_trials, again.new_trials, again.new_jobs) == (2, 0, 0)
    assert (again.jobs, imports.size()) == (first.jobs, size)


def test_a_job_that_went_on_adds_only_what_is_new(tmp_path, imports):
    job = write_job(tmp_path / "job", planned=3)
    (write_trial(job, "sort", 1) / "trial.log").write_bytes(os.urandom(100_000))
    (write_trial(job, "grep", 1) / "result.json").unlink()
    ((early_id, early),) = imports.take(job).jobs.items()
    assert (early.planned, [trial.outcome for trial in early.trials]) == (3, ["interrupted", "scored"])

    size = imports.size()
    write_trial(job, "grep", 1)
    write_trial(job, "tar", 0)
    later = imports.take(job)
    assert later.new_trials == 2
    assert imports.size() - size < 10_000
    with imports.reading() as history:
        assert current_jobs(history) == later.jobs
        assert find_trial(history, "grep__abc")[1].outcome == "scored"
        assert find_job(history, early_id[:7]) == (early_id, early)


def test_an_old_copy_does_not_hide_the_finished_job(tmp_path, imports):
    whole = imports.take(write_job(tmp_path / "job", {"sort": [1], "grep": [1]}))
    imports.take(write_job(tmp_path / "old" / "job", {"sort": [1]}))
    with imports.reading() as history:
        assert current_jobs(history) == whole.jobs


def test_two_jobs_of_one_name_are_told_apart_by_id(tmp_path, imports):
    for place, reward in (("a", 1), ("b", 0)):
        write_job(tmp_path / "runs" / place / "job", {"sort": [reward]}, job_id=place)
    first, second = imports.take(tmp_path / "runs").jobs
    with imports.reading() as history:
        with pytest.raises(BadInput, match=f"{first[:7]}, {second[:7]}"):
            find_job(history, "job")
        with pytest.raises(BadInput, match=f"{second[:7]}/sort__job0"):
            find_trial(history, "sort__job0")
        assert find_trial(history, f"{second[:7]}/sort__job0")[1].reward == 0


def test_an_import_moves_no_ref_and_spends_nothing(tmp_path, imports):
    imports.take(write_job(tmp_path / "job", {"sort": [1]}))
    with imports.reading() as history:
        summary = history.state.summary
    assert (summary.entries, summary.head, summary.campaign, summary.spent.trials) == (1, None, None, 0)


def test_links_logins_and_pipes_are_left_out_and_named(tmp_path, imports):
    folder = write_trial(tmp_path / "job", "sort", 1)
    (tmp_path / "private").write_text("not part of the job")
    (folder / "link").symlink_to(tmp_path / "private")
    (folder / "folder-link").symlink_to(tmp_path)
    (folder / ".git").mkdir()
    for name in (".env.local", "auth.json", ".git/HEAD"):
        (folder / name).write_text("not part of the job")
    os.mkfifo(folder / "pipe")
    done = imports.take(tmp_path / "job")
    names = [".env.local", ".git", "auth.json", "folder-link", "link", "pipe"]
    assert [path.name for path in done.left_out] == names
    assert b"not part of the job" not in imports.everything()


@pytest.mark.parametrize(("name", "message"), [("absent", "is not a folder"), ("", "no Harbor job")])
def test_a_folder_without_jobs_makes_no_store(tmp_path, imports, name, message):
    with pytest.raises(BadInput, match=message):
        imports.take(tmp_path / name)
    assert not imports.store.exists()
