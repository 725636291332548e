"""Trouble from outside is no score, and a harness that makes such trouble itself gets no second try."""

import errno
import fcntl
import os
import pty
import resource
import signal
import subprocess
import termios
import time
from contextlib import contextmanager, suppress
from functools import partial

import pytest

import rsistore
from support.containers import Box, eventually
from support.disks import small_disk
from support.grading import with_grader
from support.metered import MeteredProject, counts
from support.model_server import ModelServer, Say

ONE_TASK = 'split = { train = ["t0"] }'
# The first run misbehaves, and a second would pass.
FIRST_TIME = 'if [ "$(wc -l <"$TRIAL_LOG")" = 1 ]; then {}; fi; echo 0'


def outcomes(project):
    return [row["outcome"] for row in project.json("export", "trials")["rows"]]


@contextmanager
def shell_on_a_terminal(project):
    """An interactive bash with job control. Gives what types into it, and what closes its window."""
    terminal, theirs = pty.openpty()
    streams = dict.fromkeys(("stdin", "stdout", "stderr"), theirs)
    shell = subprocess.Popen(
        ["bash", "--norc", "-i"],
        cwd=project.root,
        env=project.env | {"HISTFILE": os.devnull, "TERM": "xterm"},
        start_new_session=True,
        preexec_fn=lambda: fcntl.ioctl(0, termios.TIOCSCTTY, 0),
        **streams,
    )
    os.close(theirs)
    os.set_blocking(terminal, False)
    with open(terminal, "r+b", buffering=0) as window:
        try:
            yield window
        finally:
            shell.kill()
            shell.wait()


def wait_on(window, condition):
    def after_reading():
        with suppress(OSError):
            window.read(65536)
        return condition()

    eventually(after_reading, 120)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "timeout"),
    [('ask "$(cat)"', 4), ('timeout 4 sh -c \'. ./ask.sh; ask "$(cat)"\' || echo "no idea"', 60)],
    ids=["the trial's timeout", "a timeout that the harness hides"],
)
def test_ctrl_z_past_a_timeout_and_then_fg_costs_no_score(tmp_path, run, timeout):
    project, done = MeteredProject(tmp_path / "experiment", tmp_path / "home"), tmp_path / "done"
    with ModelServer(counts) as server, shell_on_a_terminal(project) as window:
        project.set_up(server, train=1, run=run, harness=f"timeout = {timeout}")
        server.queue(Say("0", delay=2))
        window.write(b"rsis run\n")
        wait_on(window, lambda: server.requests)
        window.write(b"\x1a")
        time.sleep(4.5)
        window.write(f"fg; echo $? >{done}\n".encode())
        wait_on(window, lambda: done.exists() and done.read_text())
        assert (done.read_text(), project.json("run")["suites"]["count"]["mean"]) == ("0\n", 1)
    assert outcomes(project) == ["interrupted", "scored"]


@pytest.mark.slow
def test_closing_the_terminal_ends_the_command_and_scores_nothing(job):
    job.set_up(answer=FIRST_TIME.format("sleep 600"), more=ONE_TASK)
    with shell_on_a_terminal(job) as window:
        window.write(b"rsis run\n")
        wait_on(window, job.trials)
        window.close()
        eventually(lambda: outcomes(job) == ["interrupted"])
    eventually(lambda: job.run("run", code=None).returncode == 0)
    assert outcomes(job) == ["interrupted", "scored"]


def test_a_signal_that_reaches_the_harness_first_is_no_crash(job):
    job.set_up(answer=FIRST_TIME.format('echo $$ >"$TRIAL_LOG.pid"; exec sleep 600'), more=ONE_TASK)
    pid = job.log.with_suffix(".pid")
    with job.spawn("run") as process:
        eventually(lambda: pid.exists() and pid.read_text())
        os.kill(int(pid.read_text()), signal.SIGTERM)
        time.sleep(0.05)
        process.terminate()
        assert process.wait(60) == 4
    assert outcomes(job) == ["interrupted"]


@pytest.mark.slow
def test_a_trial_that_a_pause_did_not_harm_stands_and_the_pause_is_not_counted(job):
    job.set_up(answer="sleep 1; echo 0", more=ONE_TASK)
    with job.spawn("run") as process:
        eventually(job.trials)
        process.send_signal(signal.SIGSTOP)
        time.sleep(3)
        process.send_signal(signal.SIGCONT)
        assert process.wait(60) == 0
    assert outcomes(job) == ["scored"]
    assert job.json("status")["spent"]["hours"] * 3600 < 3


@pytest.mark.slow
def test_a_function_that_fails_after_the_machine_slept_runs_again(tmp_path, monkeypatch):
    """In sleep the wall clock goes on, and no other does."""
    monkeypatch.setenv("RSIS_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)
    wall_clock = time.time

    def answer(prompts, trial):
        if time.time is wall_clock:
            monkeypatch.setattr(time, "time", lambda: wall_clock() + 3600)
            raise TimeoutError("its connection did not survive")
        return "yes"

    tasks = [{"input": f"task {n}", "target": "yes"} for n in range(60)]
    compared = rsistore.compare({"p": "a"}, {"p": "b"}, run=answer, tasks=tasks)
    assert (compared.incumbent_score, compared.candidate_score) == (1, 1)


@pytest.mark.parametrize(
    "trick",
    [
        "kill -STOP $$",
        "kill -STOP $PPID; exit 1",
        "kill -TERM $$",
        'rm -r "$RSIS_OUTPUT"; exit 1',
        "echo 'No space left on device. Too many open files. File too large' >&2; exit 153",
        pytest.param("while :; do kill -STOP $PPID; done", marks=[pytest.mark.slow, pytest.mark.long]),
    ],
)
def test_a_faked_outage_is_the_harnesses_failure(job, trick):
    job.set_up(answer=FIRST_TIME.format(trick), harness="timeout = 0.5", more=ONE_TASK).run("run")
    assert (outcomes(job), len(job.trials())) == (["unscored"], 1)


def test_a_harness_that_kills_its_supervisor_stops_the_command(job):
    job.set_up(answer=FIRST_TIME.format("kill -9 $PPID"), more=ONE_TASK)
    assert "failed: the process that watches" in job.error("run", code=4)["message"]
    assert (outcomes(job), len(job.trials())) == (["infra"], 1)


@pytest.fixture
def disk(job, tmp_path):
    with small_disk(tmp_path / "disk") as made:
        job.env["TMPDIR"] = str(made.path)
        yield made


@pytest.mark.slow
def test_a_disk_that_something_else_fills_is_no_score(job, disk):
    waits = 'until [ -e "$TRIAL_LOG.full" ]; do sleep 0.02; done'
    job.set_up(answer=f"{waits}; echo 0 >$TMPDIR/answer; cat $TMPDIR/answer", more=ONE_TASK)
    with job.spawn("run") as process:
        eventually(job.trials)
        disk.fill()
        job.log.with_suffix(".full").touch()
        assert (process.wait(60), "is full" in process.stderr.read()) == (4, True)
    job.run("run", code=4)
    assert len(job.trials()) == 1
    disk.make_room()
    assert job.json("run")["tasks"][0]["reward"] == 1


@pytest.mark.slow
@pytest.mark.parametrize("place", ["$TMPDIR", "$RSIS_OUTPUT", "."])
def test_a_harness_that_fills_the_disk_itself_has_failed(job, disk, place):
    job.set_up(answer=FIRST_TIME.format(f"cat /dev/zero >{place}/all; sleep 0.5; exit 1"), more=ONE_TASK)
    job.run("run")
    assert (outcomes(job), len(job.trials())) == (["unscored"], 1)


OPENS_300 = "exec python3 -Sc \"[open('knows') for _ in range(300)]; print(0)\""


@pytest.mark.slow
def test_a_low_limit_on_open_files_is_raised_or_else_is_no_score(job):
    job.set_up(answer=OPENS_300, more=ONE_TASK)
    for hard, code in ((256, 4), (4096, 0)):
        limit = partial(resource.setrlimit, resource.RLIMIT_NOFILE, (256, hard))
        with job.spawn("run", preexec_fn=limit) as process:
            assert ("limit on open files" in process.communicate()[1], process.wait()) == (bool(code), code)
    assert outcomes(job) == ["infra", "scored"]


def test_a_limit_on_file_size_is_no_score(job):
    job.set_up(answer="head -c 3000000 /dev/zero >big && echo 0", more=ONE_TASK)
    assert "limit on a file's size" in job.run("run", code=4, file_limit=2_000_000).stderr
    assert job.json("run")["tasks"][0]["reward"] == 1


def test_a_function_that_finds_the_disk_full_has_no_score(tmp_path, monkeypatch):
    monkeypatch.setenv("RSIS_HOME", str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path)

    def answer(prompts, trial):
        raise OSError(errno.EDQUOT, "Disk quota exceeded")

    tasks = [{"input": f"task {n}", "target": "yes"} for n in range(60)]
    with pytest.raises(rsistore.Stopped, match="is full"):
        rsistore.compare({"p": "a"}, {"p": "b"}, run=answer, tasks=tasks)


DEEP = "python3 -Sc \"print('[' * 1100 + ']' * 1100)\""
PARSES = "python3 -Sc \"import json, sys; print(int(json.loads(json.load(sys.stdin)['output']) == 0))\""
QUOTES = (
    """python3 -Sc "import json, sys; print('{\\"feedback\\": %s, \\"reward\\": 0.5}' """
    """% json.load(sys.stdin)['output'].strip())\""""
)


@pytest.mark.parametrize(("grader", "reward"), [(PARSES, 0), (QUOTES, 0.5)], ids=["parses it", "quotes it"])
def test_json_nested_1100_deep_is_scored(job, grader, reward):
    assert (
        with_grader(job, answer=DEEP, grader=grader, more=ONE_TASK).json("run")["tasks"][0]["reward"]
        == reward
    )


def test_a_verifier_that_overflows_its_stack_on_plain_output_gives_no_score(job):
    with_grader(job, grader="python3 -Sc 'f = lambda: f(); f()'", more=ONE_TASK)
    assert "RecursionError" in job.error("run", code=4)["message"]


@pytest.mark.slow
def test_a_line_written_to_a_containers_first_process_does_not_stop_it(tmp_path):
    with Box("docker", tmp_path) as box:
        assert box("echo >/proc/1/fd/0; sleep 0.3; echo alive")[:3] == ("exited", 0, b"alive\n")
