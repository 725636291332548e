"""Paid work survives: a command that was stopped carries on, and no recorded trial runs again."""

import signal
import subprocess
import sys
from collections import Counter
from itertools import count

import pytest

from rsistore.records.base import Kind
from support.forgery import records_of
from support.job import Job


def repeated(job):
    return [trial for trial, times in Counter(job.trials()).items() for _ in range(times - 1)]


def outcome(judged):
    return [judged[key] for key in ("verdict", "trials", "figures", "incumbent_score", "candidate_score")]


def test_judge_killed_twice_loses_only_the_trials_in_flight(started, tmp_path):
    unbroken = started.copy(tmp_path / "unbroken").json("judge")
    in_flight = []
    for _ in range(2):
        with started.held("judge", after=5):
            in_flight.append(started.trials()[-1])
    assert started.json("status")["trials"] == 10
    assert outcome(started.json("judge", "--jobs", 1)) == outcome(unbroken)
    assert repeated(started) == in_flight
    assert started.json("verify")["ok"]


def test_judge_killed_with_four_workers_loses_at_most_four(started):
    with started.held("judge", after=10, jobs=4):
        pass
    recorded = started.json("status")["trials"]
    assert len(started.trials()) - 4 <= recorded <= 10
    resumed = started.json("judge", "--jobs", 4)
    assert (resumed["verdict"], len(repeated(started)) <= 4) == ("keep", True)
    assert started.json("status")["trials"] == recorded + resumed["ran"] == len(set(started.trials()))


def test_a_holdout_killed_halfway_resumes_with_only_the_missing_trials(frozen, finished, tmp_path):
    with frozen.held("holdout", "--once", after=9):
        in_flight = frozen.trials()[-1]
    assert frozen.error("holdout", "--once", code=3)["kind"] == "holdout_spent"
    *_, receipt = records_of(frozen, Kind.RECEIPT)
    assert frozen.error("show", receipt, code=3)["kind"] == "holdout_open"
    assert frozen.copy(tmp_path / "copy", home=tmp_path / "new").error("holdout", "--resume", code=3)
    frozen.commit("another candidate", {"knows": "60\n"})
    assert frozen.refusal("judge")["kind"] == "frozen"

    report = frozen.json("holdout", "--resume")
    assert repeated(frozen) == [in_flight]
    assert {trial.split()[-1] for trial in frozen.trials()} == {"15", "55"}
    assert report["suites"] == finished.json("holdout", "--resume")["suites"]
    assert frozen.json("verify")["ok"]


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_exits_4_and_scores_nothing_that_it_cut_short(started, number):
    with started.held("judge", after=3) as process:
        process.send_signal(number)
        assert process.wait(60) == 4
    assert started.json("status")["trials"] == 3
    assert started.json("judge")["verdict"] == "keep"


def test_readers_go_on_and_a_second_writer_is_refused_while_trials_run(started):
    with started.held("judge", after=3):
        assert started.json("status")["trials"] == 3
        assert started.json("verify")["ok"]
        assert started.error("judge", code=3)


# The command, with a kill in place of its Nth write or sync of the pack. The write is left half done.
DYING = """
import os, signal, sys
from rsis.main import main

left, pwrite = int(sys.argv.pop(1)), os.pwrite

def dying(call):
    def counted(fd, *rest):
        global left
        if not (left := left - 1):
            if rest:
                pwrite(fd, rest[0][: len(rest[0]) // 2], rest[1])
            os.kill(os.getpid(), signal.SIGKILL)
        return call(fd, *rest)
    return counted

os.pwrite, os.fsync = dying(os.pwrite), dying(os.fsync)
main()
"""


def killed_at(job, write, *arguments):
    command = [sys.executable, "-c", DYING, str(write), *arguments, "--jobs", "1"]
    ended = subprocess.run(command, cwd=job.root, env=job.env, capture_output=True, text=True)
    assert ended.returncode in (0, -signal.SIGKILL), ended.stderr
    return ended.returncode != 0


@pytest.mark.slow
@pytest.mark.parametrize("stage", ["judge", "holdout"])
@pytest.mark.long
def test_a_kill_at_every_write_and_again_in_the_resume(tmp_path, stage):
    split = 'split = { train = ["t0"], validation = ["t1", "t2"], holdout = ["t3", "t4"] }'
    origin = Job(tmp_path / "experiment", tmp_path / "home")
    origin.set_up(tasks=5, knows=0, more=f"{split}\n[gate]\ncap = 12\n[holdout]\nrepeats = 1").run("start")
    origin.commit("know all", {"knows": "5\n"})
    if stage == "holdout":
        origin.run("judge")
        origin.run("freeze")

    def command(job):
        opened = stage == "holdout" and job.json("status")["refs"]["holdout_consumed"]
        return [stage, *(["--resume" if opened else "--once"] if stage == "holdout" else [])]

    def finish(job):
        result = job.json(*command(job), "--jobs", 1)
        return result.get("verdict"), result.get("suites"), job.json("status")["trials"]

    unbroken = finish(origin.copy(tmp_path / "unbroken"))
    for write in count(1):
        job = origin.copy(tmp_path / str(write))
        if not killed_at(job, write, *command(job)):
            break
        kills = 1 + killed_at(job, 1 + write % 4, *command(job))
        assert finish(job) == unbroken, write
        assert len(repeated(job)) <= kills, write
        assert job.json("verify")["ok"], write
    assert write > 10
