"""`rsis run`: what a harness is given, how it is graded, and what is kept of it."""

import json
from concurrent.futures import Future
from pathlib import Path

import pytest

from rsistore.campaign.run import run
from rsistore.errors import Stopped
from rsistore.experiment.handle import Experiment
from rsistore.records.base import ONE
from rsistore.records.trials import Isolation
from rsistore.trials.base import TrialResult
from support.forgery import objects_of

ONE_TASK = 'split = { train = ["t0"] }'


def test_two_suites_may_each_have_a_task_0(job):
    job.set_up(tasks=1, more=f'{ONE_TASK}\n[suites.more]\ntasks = "more.csv"\n{ONE_TASK}')
    ran = job.write({"more.csv": "id,input,target\nt0,99 pears,99\n"}).json("run")
    assert {(row["task"], row["reward"]) for row in ran["tasks"]} == {("count/t0", 1), ("more/t0", 0)}


def test_five_repeats_run_five_times_and_then_never(job):
    job.set_up(more=ONE_TASK)
    assert [job.json("run", "--repeats", 5)["ran"] for _ in range(2)] == [5, 0]
    assert len(set(job.trials())) == len(job.trials()) == 5
    assert [row["draw"] for row in job.json("run", "--fresh")["tasks"]] == [5]


def test_what_runs_is_the_commit_and_it_never_sees_the_target(job):
    job.set_up(answer="cat; env; ls", more=ONE_TASK).edit("tasks.jsonl", '"target": "0"', '"target": "MARK"')
    job.write({"harness/answer.sh": "echo uncommitted"}).env["UNLISTED"] = "MARK"
    output = job.json("run")["tasks"][0]["output"]
    assert output.startswith("0 apples") and "RSIS_TASK_ID=t0\n" in output
    assert "MARK" not in output


@pytest.mark.parametrize(
    ("verifier", "target", "right", "wrong"),
    [
        ("exact", "Paris", " Paris\n", "paris"),
        ("contains", "Paris", "It is PARIS.", "It is Rome."),
        ("regex", "^P.*s$", "Paris", "in Paris"),
        ("number", "1200", "2 times 600 is 1,200.0", "1200 minus 1 is 1199"),
    ],
)
def test_a_built_in_verifier(job, verifier, target, right, wrong):
    job.set_up(answer="cat", more=f'verifier = "{verifier}"\nsplit = {{ train = 1 }}')
    rows = ({"id": name, "input": text, "target": target} for name, text in (("a", right), ("b", wrong)))
    ran = job.write({"tasks.jsonl": "\n".join(map(json.dumps, rows))}).json("run")
    assert [row["reward"] for row in ran["tasks"]] == [1, 0]


def test_a_timeout_ends_every_child_and_counts_as_0(job):
    script = 'setsid sleep 600 & echo $! >"$TRIAL_LOG.child"; sleep 600'
    ran = job.set_up(answer=script, harness="timeout = 1", more=ONE_TASK).json("run")
    assert (ran["tasks"][0]["ending"], ran["suites"]["count"]["mean"]) == ("timeout", 0)
    assert not Path("/proc", job.log.with_suffix(".child").read_text().strip()).exists()


def test_a_key_that_the_harness_prints_is_kept_nowhere_and_the_rest_is_unharmed(job):
    key = "made-up-0123456789abcdef"
    script = 'echo "a $SHOP_KEY b $DEBUG 1"; echo "$SHOP_KEY" >&2\n'
    script += 'echo "c $SHOP_KEY" >"$RSIS_OUTPUT/$SHOP_KEY.txt"'
    job.set_up(answer=script, more=ONE_TASK).edit(
        "rsis.toml", '"TRIAL_LOG"', '"TRIAL_LOG", "SHOP_KEY", "DEBUG"'
    )
    (trial,) = job.write({".env": f"SHOP_KEY={key}\nDEBUG=1\n"}).json("run")["tasks"]
    assert (trial["output"], trial["stderr"]) == ("a [redacted:SHOP_KEY] b 1 1\n", "[redacted:SHOP_KEY]\n")
    assert job.run("cat", f"{trial['receipt']}:[redacted:SHOP_KEY].txt").stdout == "c [redacted:SHOP_KEY]\n"

    assert job.write({"harness/notes": key}).refusal("commit", code=2)["kind"] == "secret"
    (job.root / "harness" / "notes").unlink()
    job.run("commit", "-m", f"with {key}")
    stored = [data for _, _, data in objects_of(job)]
    stored += [path.read_bytes() for path in (job.root / ".rsis").rglob("*") if path.is_file()]
    assert not any(key.encode() in data for data in stored)


def test_a_finished_trial_is_kept_though_two_workers_fail_before_it(job):
    class Workers:
        jobs, submitted = 3, 0

        def submit(self, trial):
            self.submitted, future = self.submitted + 1, Future()
            if self.submitted < self.jobs:
                future.set_exception(Stopped("infra", "a worker lost touch", "run it again"))
            else:
                future.set_result(TrialResult(Isolation("process"), 0, 1, "exited", 0, ONE))
            return future

        def close(self): ...

    job.set_up()
    with pytest.raises(Stopped, match="lost touch"):
        run(Experiment(job.root, job.home, job.env, runner=lambda *_: Workers()))
    assert job.json("status")["trials"] == 1


def test_what_a_trial_writes_in_node_modules_is_gone_in_the_next(job):
    script = "ls node_modules; cat node_modules/index; echo new | tee node_modules/index >node_modules/b"
    job.set_up(
        answer=script, harness='setup = "mkdir node_modules; echo made >node_modules/index"', more=ONE_TASK
    )
    ran = job.json("run", "--repeats", 3, "--jobs", 1)
    assert [trial["output"] for trial in ran["tasks"]] == ["index\nmade\n"] * 3


def test_the_next_command_removes_the_temporary_folders_of_a_killed_one(job, tmp_path):
    (temporary := tmp_path / "tmp").mkdir()
    job.set_up(more=ONE_TASK).env["TMPDIR"] = str(temporary)
    with job.held("run", after=0):
        assert list(temporary.rglob("answer.sh"))
    job.run("run")
    assert list(temporary.iterdir()) == []
