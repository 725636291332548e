"""What the driver costs: beside a bare command, with many workers, and as the history grows.

Run `.venv/bin/python benchmarks/driver.py`. Every trial is stored, signed and synced as in a real run.
"""

import os
import resource
import subprocess
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from rsistore.campaign import judging, scoring, start, work
from rsistore.campaign.experiment import Experiment
from support.cli import Project, counting_files

TRAIN_TASKS = 1000
PASSES = 10
JOBS = 64


def cpu_seconds():
    usages = map(resource.getrusage, (resource.RUSAGE_SELF, resource.RUSAGE_CHILDREN))
    return sum(usage.ru_utime + usage.ru_stime for usage in usages)


def measured(run_trials):
    """The number of trials, with their seconds on the clock and of processor time."""
    clock, cpu = time.perf_counter(), cpu_seconds()
    trials = run_trials()
    return trials, time.perf_counter() - clock, cpu_seconds() - cpu


def report_each(name, trials, seconds, cpu):
    print(f"  {name:34} {1000 * seconds / trials:6.2f} ms   {1000 * cpu / trials:6.2f} ms of CPU", flush=True)


def report_rate(name, trials, seconds, cpu):
    print(f"  {name:34} {trials / seconds:6.1f} a second   {trials} trials, {cpu:.1f} s of CPU", flush=True)


@contextmanager
def experiment_of(script, jobs, *, tasks, more):
    with tempfile.TemporaryDirectory() as scratch:
        project = Project(Path(scratch, "experiment"), Path(scratch, "home"))
        project.write(counting_files(tasks=tasks, more=more) | {"harness/answer.sh": script})
        experiment = Experiment(project.root, project.home, os.environ, jobs)
        work.commit(experiment, "baseline")
        yield experiment


def overhead():
    print(f"One trial of a shell that prints a word, --jobs 1, in passes of {TRAIN_TASKS:,}")

    def bare():
        for _ in range(TRAIN_TASKS):
            subprocess.run("echo no", shell=True, input=b"1 apples", capture_output=True, check=True)
        return TRAIN_TASKS

    report_each("subprocess.run", *measured(bare))
    with experiment_of("echo no", 1, tasks=TRAIN_TASKS, more="split = { train = 1 }") as experiment:
        for done in range(PASSES):
            figures = measured(lambda: scoring.run(experiment, fresh=True).ran)
            if done in (0, 1, PASSES // 2, PASSES - 1):
                report_each(f"rsis run, after {done * TRAIN_TASKS:,} trials", *figures)


def throughput():
    print(f"Trials that wait one second, --jobs {JOBS}, with the start of the command and of its workers")
    # A target this small keeps the gate from giving up on a tie before its cap.
    more = "[gate]\ncap = 640\ntarget = 0.001"
    with experiment_of("sleep 1; echo no", JOBS, tasks=2000, more=more) as experiment:
        report_rate("rsis run", *measured(lambda: scoring.run(experiment, repeats=2).ran))
        start.start(experiment)
        (experiment.root / "harness" / "note").write_text("another tree")
        work.commit(experiment, "no change in behaviour")
        report_rate("rsis judge", *measured(lambda: judging.judge(experiment).ran))


if __name__ == "__main__":
    overhead()
    throughput()
